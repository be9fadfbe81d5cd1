#include "core/sifting.hpp"

#include <algorithm>
#include <span>

#include "core/hash.hpp"

namespace planner {

namespace {

constexpr double kMostGrowth = 1.2;  // a variable turns back once the diagram has grown this much

class Sifter {
 public:
  Sifter(const Flat& diagram, const Order& order, Budget& budget)
      : budget_(budget), layers_(order.size()), size_(diagram.size()) {
    for (uint32_t level = 0; level < order.size(); ++level)
      layers_[order.variable(level)].arity = order.arity(level);
    const int32_t* children = diagram.children.data();
    for (int32_t variable : diagram.tests) {
      const uint32_t arity = layers_[variable].arity;
      nodes_.emplace_back();
      place(int32_t(nodes_.size() - 1), variable, {children, arity});
      for (uint32_t value = 0; value < arity; ++value) count(*children++, +1);
    }
    count(int32_t(nodes_.size()) - 1, +1);
    for (uint32_t variable : order.variables())
      if (!layers_[variable].nodes.empty()) used_.push_back(variable);
  }

  void sift_all() {
    std::vector<uint32_t> widest_first = used_;
    std::ranges::stable_sort(widest_first, std::greater{},
                             [&](uint32_t variable) { return layers_[variable].nodes.size(); });
    for (uint32_t variable : widest_first) sift(variable);
  }

  // The variables that the diagram does not test keep their levels.
  std::vector<uint32_t> variables(const Order& order) const {
    std::vector<uint32_t> result = order.variables();
    auto next = used_.begin();
    for (uint32_t& variable : result)
      if (!layers_[variable].nodes.empty()) variable = *next++;
    return result;
  }

  size_t size() const { return size_; }

 private:
  struct Node {
    uint32_t variable, first_child;
    int32_t parents = 0;
  };
  struct Layer {
    uint32_t arity;
    std::vector<int32_t> nodes, children;
  };

  void sift(uint32_t variable) {
    size_t at = std::ranges::find(used_, variable) - used_.begin(), best_at = at, best = size_;
    const auto step_towards = [&](size_t goal) { swap(at < goal ? at++ : --at); };
    const size_t start = at, last = used_.size() - 1, nearer_end = 2 * at < last ? 0 : last;
    for (size_t goal : {nearer_end, last - nearer_end}) {
      while (at != start) step_towards(start);
      while (at != goal && double(size_) <= kMostGrowth * double(best)) {
        step_towards(goal);
        if (size_ < best) best = size_, best_at = at;
      }
    }
    while (at != best_at) step_towards(best_at);
  }

  // Exchanges x with the y below it. Each node keeps its function, so those above need no change.
  void swap(size_t position) {
    const uint32_t x = used_[position], y = used_[position + 1];
    std::swap(used_[position], used_[position + 1]);
    std::swap(layers_[x].nodes, old_x_.nodes), std::swap(layers_[x].children, old_x_.children);
    std::swap(layers_[y].nodes, old_y_.nodes), std::swap(layers_[y].children, old_y_.children);
    for (uint32_t v : {x, y}) layers_[v].nodes.clear(), layers_[v].children.clear();
    const uint32_t x_arity = layers_[x].arity, y_arity = layers_[y].arity;
    const auto tests_y = [&](int32_t f) { return f >= 0 && nodes_[f].variable == y; };
    slots_.assign(std::bit_ceil(2 * old_x_.nodes.size() * y_arity), -1);
    row_.resize(x_arity), column_.resize(y_arity);

    tangled_.clear();
    for (int32_t f : old_x_.nodes) {
      const std::span children(&old_x_.children[nodes_[f].first_child], x_arity);
      if (std::ranges::any_of(children, tests_y)) {
        tangled_.push_back(f);
      } else {
        slot_for(x, children) = f;
        place(f, x, children);
      }
    }
    for (int32_t f : tangled_) {
      budget_.tick(1 + uint64_t{x_arity} * y_arity / 64);
      const std::span children(&old_x_.children[nodes_[f].first_child], x_arity);
      for (uint32_t j = 0; j < y_arity; ++j) {
        for (uint32_t i = 0; i < x_arity; ++i) {
          const int32_t g = children[i];
          row_[i] = tests_y(g) ? old_y_.children[nodes_[g].first_child + j] : g;
        }
        count(column_[j] = find_or_add(x), +1);
      }
      for (int32_t g : children) count(g, -1);
      place(f, y, column_);
    }
    // Only nodes of y can have lost their last parent: their children passed to the new nodes.
    for (int32_t g : old_y_.nodes) {
      const std::span children(&old_y_.children[nodes_[g].first_child], y_arity);
      if (nodes_[g].parents > 0) {
        place(g, y, children);
        continue;
      }
      for (int32_t child : children) count(child, -1);
      free_.push_back(g);
      --size_;
    }
  }

  // The node of x whose children are `row_`.
  int32_t find_or_add(uint32_t x) {
    if (std::ranges::all_of(row_, [&](int32_t f) { return f == row_[0]; })) return row_[0];
    int32_t& slot = slot_for(x, row_);
    if (slot >= 0) return slot;
    if (free_.empty()) {
      free_.push_back(int32_t(nodes_.size()));
      nodes_.emplace_back();
    }
    slot = free_.back();
    free_.pop_back();
    place(slot, x, row_);
    for (int32_t child : row_) count(child, +1);
    ++size_;
    return slot;
  }

  int32_t& slot_for(uint32_t x, std::span<const int32_t> children) {
    uint64_t hash = 1;
    for (int32_t child : children) hash = hash_step(hash, uint32_t(child));
    for (;; ++hash) {
      int32_t& slot = slots_[hash & (slots_.size() - 1)];
      if (slot < 0) return slot;
      const int32_t* stored = &layers_[x].children[nodes_[slot].first_child];
      if (std::equal(children.begin(), children.end(), stored, std::equal_to{})) return slot;
    }
  }

  void place(int32_t f, uint32_t variable, std::span<const int32_t> children) {
    Layer& layer = layers_[variable];
    nodes_[f].variable = variable;
    nodes_[f].first_child = uint32_t(layer.children.size());
    layer.nodes.push_back(f);
    for (int32_t child : children) layer.children.push_back(child);
  }

  void count(int32_t f, int32_t change) {
    if (f >= 0) nodes_[f].parents += change;
  }

  Budget& budget_;
  std::vector<Node> nodes_;
  std::vector<Layer> layers_;   // by variable
  std::vector<uint32_t> used_;  // the variables that the diagram tests, from the root down
  size_t size_;

  // Working space of `swap`.
  Layer old_x_, old_y_;
  std::vector<int32_t> slots_, tangled_, row_, column_, free_;
};

}  // namespace

std::pair<std::vector<uint32_t>, size_t> sift(const Flat& diagram, const Order& order,
                                              Budget& budget) {
  Sifter sifter(diagram, order, budget);
  sifter.sift_all();
  return {sifter.variables(order), sifter.size()};
}

}  // namespace planner
