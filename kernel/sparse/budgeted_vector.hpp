// Arrays that grow at their end, and a set of keys that are each a few words long.
#pragma once

#include <span>

#include "core/buffer.hpp"
#include "core/hash.hpp"

namespace planner::sparse {

template <class T>
class BudgetedVector {
 public:
  explicit BudgetedVector(Budget& budget) : items_(budget, 256) {}

  void push(const T& item) {
    if (size_ == items_.size()) [[unlikely]] {
      if (size_ >= UINT32_MAX / 2) throw std::bad_alloc();  // its users count in 31 bits
      items_.resize(size_ + size_ / 2, size_);
    }
    items_[size_++] = item;
  }
  void cut_to(size_t size) { size_ = size; }

  T& operator[](size_t i) const { return items_[i]; }
  uint32_t size() const { return uint32_t(size_); }

 private:
  Buffer<T> items_;
  size_t size_ = 0;
};

// Numbers keys from 0, in the order in which they are added.
class KeySet {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  KeySet(Budget& budget, size_t width)
      : width_(width), words_(budget), slots_(Buffer<Slot>::zeroed(budget, 256)) {}

  uint32_t size() const { return size_; }
  const uint64_t* operator[](uint32_t number) const { return &words_[number * width_]; }

  uint32_t find(const uint64_t* key) const { return slot_for(key, hash(key)).number_plus_one - 1; }

  // The key must be new.
  uint32_t add(const uint64_t* key) {
    if (2 * size_t(size_) > slots_.size()) grow();
    words_.cut_to(size_ * width_);
    for (size_t i = 0; i < width_; ++i) words_.push(key[i]);
    slot_for(key, hash(key)) = {hash(key), ++size_};
    return size_ - 1;
  }

 private:
  struct Slot {
    uint32_t hash, number_plus_one;
  };

  uint32_t hash(const uint64_t* key) const {
    uint64_t hash = 0x2545F4914F6CDD1DULL;
    for (size_t i = 0; i < width_; ++i) hash = hash_step(hash, key[i]);
    return uint32_t(hash_step(hash, 0));
  }

  Slot& slot_for(const uint64_t* key, uint32_t hash) const {
    for (size_t i = hash;; ++i) {
      Slot& slot = slots_[i & (slots_.size() - 1)];
      if (!slot.number_plus_one ||
          (slot.hash == hash && std::equal(key, key + width_, (*this)[slot.number_plus_one - 1])))
        return slot;
    }
  }

  void grow() {
    const auto old =
        std::exchange(slots_, Buffer<Slot>::zeroed(slots_.budget(), 2 * slots_.size()));
    for (const Slot& slot : old) {
      if (!slot.number_plus_one) continue;
      size_t i = slot.hash;
      while (slots_[i & (slots_.size() - 1)].number_plus_one) ++i;
      slots_[i & (slots_.size() - 1)] = slot;
    }
  }

  size_t width_;
  BudgetedVector<uint64_t> words_;
  Buffer<Slot> slots_;
  uint32_t size_ = 0;
};

}  // namespace planner::sparse
