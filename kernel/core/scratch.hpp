// Room for the children of one many-valued node, while a recursion fills them in.
#pragma once

#include <array>
#include <span>
#include <vector>

namespace planner {

template <class T>
class Scratch {
 public:
  explicit Scratch(size_t size) : size_(size) {
    if (size > few_.size()) many_.resize(size);
    data_ = size > few_.size() ? many_.data() : few_.data();
  }
  Scratch(const Scratch&) = delete;

  T& operator[](size_t i) { return data_[i]; }
  std::span<const T> view() const { return {data_, size_}; }

 private:
  std::array<T, 6> few_;
  std::vector<T> many_;
  T* data_;
  size_t size_;
};

}  // namespace planner
