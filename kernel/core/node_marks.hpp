// A number for each node that a traversal has met, found without hashing.
#pragma once

#include "core/memo.hpp"

namespace planner {

// One array lasts for all traversals of a store, each of which has its own stamp.
class NodeMarks {
 public:
  explicit NodeMarks(Budget& budget) : marks_(Buffer<Mark>::zeroed(budget, 0)), others_(budget) {}

  // Forgets all marks. Every node's children start below `edge_count`.
  void begin(size_t edge_count) {
    if (marks_.size() <= edge_count / 2 || ++stamp_ == kStamps) {
      marks_ =
          Buffer<Mark>::zeroed(marks_.budget(), std::max(marks_.size(), edge_count / 4 * 3 + 2));
      stamp_ = 1;
    }
    others_.clear();
  }

  // The node's number, which `compute()` gives the first time.
  template <class Compute>
  int32_t get(uint32_t level, uint32_t start, Compute compute) {
    const uint32_t owner = level * kStamps + stamp_;
    if (marks_[start / 2].owner == owner) return marks_[start / 2].number;
    // Nodes of different levels may have the same children, and then the later ones overflow.
    const uint64_t key = uint64_t(level) << 32 | start;
    const auto is_taken = [&] { return marks_[start / 2].owner % kStamps == stamp_; };
    if (const int32_t* known = is_taken() ? others_.find(key) : nullptr) return *known;
    const int32_t number = compute();
    if (is_taken()) return others_.store(key, number);
    marks_[start / 2] = {owner, number};
    return number;
  }

 private:
  static constexpr uint32_t kStamps = 1 << 12;

  struct Mark {
    uint32_t owner;
    int32_t number;
  };

  Buffer<Mark> marks_;  // a node has at least two children
  Memo<uint64_t, int32_t> others_;
  uint32_t stamp_ = 0;
};

}  // namespace planner
