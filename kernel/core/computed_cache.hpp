// The results of recent operations: a direct-mapped array in which a collision overwrites.
#pragma once

#include "core/buffer.hpp"
#include "core/hash.hpp"

namespace planner {

// The all-zero key marks an empty entry and must not be asked for.
template <class Key, class Value>
class ComputedCache {
 public:
  explicit ComputedCache(Budget& budget) : entries_(Buffer<Entry>::zeroed(budget, 1 << 10)) {}

  // The remembered result for `key`, or else that of `compute()`, which may use this cache.
  template <class Compute>
  Value get(const Key& key, Compute compute) {
    const uint64_t hash = hash_of(key);
    if (const Entry& entry = entry_for(hash); same_bits(entry.key, key)) return entry.value;
    entries_.budget().tick();
    const Value value = compute();
    if (++stores_ > kStoresPerEntry * entries_.size()) [[unlikely]]
      grow();
    entry_for(hash) = {key, value};
    return value;
  }

  // The cache is sized for one top-level operation, as hits across operations are rare and a
  // small cache stays in the processor's own.
  void begin_operation() { stores_ = 0; }

  void clear() { entries_.zero(); }

 private:
  struct Entry {
    Key key;
    Value value;
  };
  static constexpr size_t kStoresPerEntry = 16;
  static constexpr size_t kMostBytes = size_t{256} << 20;

  Entry& entry_for(uint64_t hash) const { return entries_[hash & (entries_.size() - 1)]; }

  [[gnu::noinline]] void grow() {
    stores_ = 0;
    Budget& budget = entries_.budget();
    if (2 * entries_.bytes() > kMostBytes || 8.0 * entries_.bytes() > budget.bytes_left()) return;
    const auto old = std::exchange(entries_, Buffer<Entry>::zeroed(budget, 2 * entries_.size()));
    for (const Entry& entry : old) entry_for(hash_of(entry.key)) = entry;
  }

  Buffer<Entry> entries_;
  size_t stores_ = 0;
};

}  // namespace planner
