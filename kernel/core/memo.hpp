// A hash map that never forgets, for results that are too dear to compute twice.
#pragma once

#include "core/buffer.hpp"
#include "core/hash.hpp"

namespace planner {

// The all-zero key marks an empty slot and cannot be stored.
template <class Key, class Value>
class Memo {
 public:
  explicit Memo(Budget& budget) : slots_(Buffer<Slot>::zeroed(budget, 64)) {}

  // The pointer is good until the next `store`.
  const Value* find(const Key& key) const {
    const Slot& slot = slot_for(key);
    return is_empty(slot) ? nullptr : &slot.value;
  }

  // The key must be new.
  Value store(const Key& key, Value value) {
    if (2 * count_ >= slots_.size()) grow();
    slot_for(key) = {key, value};
    ++count_;
    return value;
  }

  void clear() {
    if (count_ > 0) slots_.zero();
    count_ = 0;
  }

  size_t size() const { return count_; }

 private:
  struct Slot {
    Key key;
    Value value;
  };

  static bool is_empty(const Slot& slot) { return same_bits(slot.key, Key{}); }

  Slot& slot_for(const Key& key) const {
    const size_t mask = slots_.size() - 1;
    size_t i = hash_of(key) & mask;
    while (!is_empty(slots_[i]) && !same_bits(slots_[i].key, key)) i = (i + 1) & mask;
    return slots_[i];
  }

  void grow() {
    const auto old =
        std::exchange(slots_, Buffer<Slot>::zeroed(slots_.budget(), 4 * slots_.size()));
    for (const Slot& slot : old)
      if (!is_empty(slot)) slot_for(slot.key) = slot;
  }

  Buffer<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace planner
