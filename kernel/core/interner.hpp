// Numbers distinct values, so that equal ones are compared and hashed as one small integer.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "core/buffer.hpp"
#include "core/hash.hpp"

namespace planner {

// Never 0, which stands for nothing.
using Id = uint32_t;

// A short list. This is a string because up to three then need no allocation.
using Ids = std::u32string;

inline uint64_t hash_of_ids(const Ids& ids, uint64_t hash = 1) {
  for (Id id : ids) hash = hash_step(hash, id);
  return hash;
}

// T has `==`, `hash()`, and `bytes()` for what it holds outside itself. Values never move.
template <class T>
class Interner {
 public:
  explicit Interner(Budget& budget) : slots_(Buffer<Slot>::zeroed(budget, 256)), items_(1) {}
  ~Interner() { slots_.budget().release(bytes_); }

  const T& operator[](Id id) const { return items_[id]; }
  size_t id_limit() const { return items_.size(); }
  size_t bytes() const { return bytes_; }

  Id intern(T value) {
    return intern(std::move(value), [](T&) {});
  }

  // `complete` fills in what follows from the value, and is called only if that is new.
  template <class Complete>
  Id intern(T value, Complete complete) {
    const uint32_t hash = uint32_t(value.hash());
    if (2 * (items_.size() - free_.size()) > slots_.size())
      rehash(4 * slots_.size(), [](Id) { return true; });
    size_t i = hash & (slots_.size() - 1);
    for (; slots_[i].id != 0; i = (i + 1) & (slots_.size() - 1))
      if (slots_[i].hash == hash && items_[slots_[i].id] == value) return slots_[i].id;
    complete(value);
    const size_t size = footprint(value);
    slots_.budget().reserve(size);
    bytes_ += size;
    if (free_.empty()) free_.push_back(Id(items_.size())), items_.emplace_back();
    slots_[i] = {hash, free_.back()};
    items_[free_.back()] = std::move(value);
    free_.pop_back();
    return slots_[i].id;
  }

  // Forgets all other values, whose ids will be used again.
  void keep(const std::vector<bool>& is_live) {
    rehash(slots_.size(), [&](Id id) {
      if (is_live[id]) return true;
      const size_t size = std::min(bytes_, footprint(items_[id]));
      slots_.budget().release(size);
      bytes_ -= size;
      [[maybe_unused]] const T dead = std::exchange(items_[id], T());
      free_.push_back(id);
      return false;
    });
  }

 private:
  struct Slot {
    uint32_t hash;
    Id id;
  };

  static constexpr size_t kAllocatorOverhead = 32;
  static size_t footprint(const T& value) { return sizeof(T) + value.bytes() + kAllocatorOverhead; }

  template <class Keeps>
  void rehash(size_t size, Keeps keeps) {
    const auto old = std::exchange(slots_, Buffer<Slot>::zeroed(slots_.budget(), size));
    for (const Slot& slot : old) {
      if (slot.id == 0 || !keeps(slot.id)) continue;
      size_t i = slot.hash & (size - 1);
      while (slots_[i].id != 0) i = (i + 1) & (size - 1);
      slots_[i] = slot;
    }
  }

  Buffer<Slot> slots_;
  std::deque<T> items_;
  std::vector<Id> free_;
  size_t bytes_ = 0;
};

}  // namespace planner
