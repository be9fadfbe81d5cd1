// Expectations over a step, as a chain of sparse matrices that each act on a few axes of an array.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/budget.hpp"
#include "core/parallel.hpp"

namespace planner::array {

// A place in the one vector that holds the values of all states, and then of all chance nodes.
using Node = uint32_t;

// Calls `work(begin, end)` for parts of [0, count), and checks the limits between large parts.
template <class Work>
void in_slabs(const Budget& budget, size_t count, size_t entries_each, size_t threads, Work work) {
  const size_t slab = std::max<size_t>(threads, (size_t{1} << 26) / (entries_each + 1));
  for (size_t first = 0; first < count; first += slab) {
    if (first) budget.poll();
    in_parallel(std::min(slab, count - first), entries_each / 4 + 1, threads,
                [&](size_t begin, size_t end) { work(first + begin, first + end); });
  }
}

// The chance nodes of one draw, as an array of the shape (bases, rows, inner). The node (b, r, i)
// leads to `bases[b] + offset + i` for each entry of row r. Those nodes come before `first`.
class Average {
 public:
  // `offsets` has `width` entries for each row. So has `probabilities`, or for one row only.
  Average(Node first, std::span<const Node> bases, size_t inner, size_t width,
          std::span<const Node> offsets, std::span<const double> probabilities);

  Node first() const { return first_; }
  Node end() const { return first_ + Node(bases_.size()) * row_count() * inner_; }
  // The work of `apply`, in products.
  size_t entries() const { return needed_entries_ * bases_.size() * inner_; }

  void apply(double* values, const Budget& budget, size_t threads) const;

  // From now on, `apply` skips the rows in which no node is marked.
  void keep(const uint8_t* is_marked);

  // Calls `each(successor, probability)`.
  template <class Each>
  void for_outcomes(Node node, Each each) const {
    const Node line = (node - first_) / inner_, row = line % row_count();
    const Node base = bases_[line / row_count()] + (node - first_) % inner_;
    const Node* offsets = offsets_.data();
    const double* probabilities = probabilities_.data();
    for (size_t e = starts_[row], end = starts_[row + 1]; e < end; ++e)
      each(base + offsets[e], probabilities[e]);
  }

 private:
  Node row_count() const { return Node(starts_.size() - 1); }

  Node first_, inner_;
  std::vector<Node> bases_, offsets_, needed_rows_;
  std::vector<size_t> starts_{0};
  std::vector<double> probabilities_;
  size_t needed_entries_;
};

}  // namespace planner::array
