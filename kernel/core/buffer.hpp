// A large array of plain data, charged to a budget.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/budget.hpp"

namespace planner {

template <class T>
class Buffer {
 public:
  // The contents start undefined.
  Buffer(Budget& budget, size_t size) : budget_(&budget), size_(size) {
    budget.reserve(bytes());
    const size_t alignment = bytes() >= kHugePage ? kHugePage : kCacheLine;
    void* memory = nullptr;
    if (posix_memalign(&memory, alignment, std::max(bytes(), kCacheLine)) != 0) {
      budget.release(bytes());
      throw std::bad_alloc();
    }
#ifdef MADV_HUGEPAGE
    // Hash tables are read at random, so with small pages most reads would miss the TLB.
    if (alignment == kHugePage) madvise(memory, bytes(), MADV_HUGEPAGE);
#endif
    data_ = static_cast<T*>(memory);
  }

  static Buffer zeroed(Budget& budget, size_t size) {
    Buffer buffer(budget, size);
    buffer.zero();
    return buffer;
  }

  Buffer(Buffer&& other) noexcept
      : budget_(other.budget_),
        size_(std::exchange(other.size_, 0)),
        data_(std::exchange(other.data_, nullptr)) {}

  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(size_, other.size_);
    std::swap(data_, other.data_);
    return *this;
  }

  ~Buffer() {
    budget_->release(bytes());
    std::free(data_);
  }

  void zero() { std::memset(static_cast<void*>(data_), 0, bytes()); }

  // Keeps the first `used` elements.
  void resize(size_t size, size_t used) {
    Buffer resized(*budget_, size);
    std::copy_n(data_, used, resized.data_);
    *this = std::move(resized);
  }

  T& operator[](size_t i) const { return data_[i]; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  size_t bytes() const { return size_ * sizeof(T); }
  Budget& budget() const { return *budget_; }

 private:
  static constexpr size_t kHugePage = size_t{2} << 20;
  static constexpr size_t kCacheLine = 64;

  Budget* budget_;
  size_t size_;
  T* data_ = nullptr;
};

}  // namespace planner
