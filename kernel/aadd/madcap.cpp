#include "aadd/madcap.hpp"

#include <map>
#include <numeric>

#include "aadd/traversal.hpp"

namespace planner::aadd {

namespace {

// Replacing a node with another that has the same children moves the root's function by at most
//
//     MaxRange * max over the edges of (|difference of offsets| + |difference of scales|),
//
// where MaxRange is the largest product of scales on a path to the node. `distance` is the exact
// form of the second factor, and never larger. Errors add up along a path, so each node carries
// the error below it, and a merge is allowed only while MaxRange times the total stays in budget.
class Merger {
 public:
  Merger(Store& store, Edge f, double allowed, double each, double share)
      : store_(store),
        allowed_(allowed),
        each_(each),
        share_(share),
        nodes_(nodes_of(store, f)),
        indices_(store.budget()),
        max_ranges_(nodes_.size()),
        heights_(nodes_.size(), INFINITY),
        replacements_(nodes_.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) indices_.store(nodes_[i], i);
    max_ranges_.back() = f.scale;
    heights_.back() = std::abs(f.offset) / f.scale;
    for (size_t i = nodes_.size(); i-- > 0;) {
      for (const Edge& child : children(nodes_[i])) {
        if (child.is_constant()) continue;
        const size_t j = *indices_.find(child.node);
        max_ranges_[j] = std::max(max_ranges_[j], max_ranges_[i] * child.scale);
        heights_[j] = std::min(heights_[j], (heights_[i] + child.offset) / child.scale);
      }
    }
  }

  // The replacement of the root node.
  Result run() {
    // Within a level, the nodes that matter most come first, and so keep their weights.
    std::vector<size_t> queue(nodes_.size());
    std::iota(queue.begin(), queue.end(), 0);
    std::ranges::stable_sort(queue, std::greater{}, [&](size_t i) {
      return std::pair(nodes_[i].level(), max_ranges_[i]);
    });
    uint32_t level = Ref::kLevels;
    for (size_t i : queue) {
      if (std::exchange(level, nodes_[i].level()) != nodes_[i].level()) kept_.clear();
      store_.budget().tick();
      replacements_[i] = simplified(rebuilt(nodes_[i]), level, max_ranges_[i], heights_[i]);
    }
    return replacements_.back();
  }

 private:
  static constexpr int kNeighbours = 8;  // on each side

  // The children's nodes, hashed, and then a projection of the weights: similar nodes are near.
  using Place = std::pair<uint64_t, double>;

  std::span<const Edge> children(Ref node) const {
    return {store_.nodes().children(node), store_.order().arity(node.level())};
  }

  Result rebuilt(Ref node) {
    return store_.node(node.level(), [&](uint32_t value) -> Result {
      const Edge child = store_.child(node, value);
      if (child.is_constant()) return {child};
      return replacements_[*indices_.find(child.node)].mapped(child.offset, child.scale);
    });
  }

  Result simplified(const Result& f, uint32_t level, double max_range, double height) {
    if (f.edge.level() != level) return f;
    const double left = std::min(each_ / max_range, allowed_ / max_range - f.error);
    const double room = std::min(share_ * (1 + height), left) / f.edge.scale;
    Result best = without_test(f.edge.node);
    if (!(best.error <= room)) best = nearest_kept(f.edge.node);
    if (!(best.error <= room)) {
      kept_.emplace(place_of(f.edge.node), f.edge.node);
      return f;
    }
    best = best.mapped(f.edge.offset, f.edge.scale);
    return {best.edge, best.error + f.error + 4 * kRounding};
  }

  // The best stand-in that skips the node's test: its one child halfway, or else a constant.
  Result without_test(Ref node) const {
    Ref only;
    double bottoms[] = {1, 0}, tops[] = {1, 0};
    for (const Edge& child : children(node)) {
      if (only.is_leaf()) only = child.node;
      if (!child.is_constant() && child.node != only) return {Edge::constant(0.5), 0.5};
      bottoms[0] = std::min(bottoms[0], child.offset),
      bottoms[1] = std::max(bottoms[1], child.offset);
      tops[0] = std::min(tops[0], child.top()), tops[1] = std::max(tops[1], child.top());
    }
    const double bottom = std::midpoint(bottoms[0], bottoms[1]),
                 top = std::midpoint(tops[0], tops[1]);
    const Edge halfway = top > bottom ? Edge{bottom, top - bottom, only} : Edge::constant(bottom);
    return {halfway, std::max(bottoms[1] - bottom, tops[1] - top)};
  }

  Result nearest_kept(Ref node) const {
    const Place place = place_of(node);
    Result best{{}, INFINITY};
    const auto search = [&](auto next, auto end) {
      for (int i = 0; i < kNeighbours && next != end && next->first.first == place.first;
           ++i, ++next) {
        double furthest = 0;
        for (uint32_t value = 0; value < children(node).size(); ++value) {
          const Edge own = store_.child(node, value), other = store_.child(next->second, value);
          furthest = std::max(furthest, own.node == other.node ? distance(own, other) : INFINITY);
        }
        if (furthest < best.error) best = {{0, 1, next->second}, furthest};
      }
    };
    const auto middle = kept_.lower_bound(place);
    search(middle, kept_.end());
    search(std::make_reverse_iterator(middle), kept_.rend());
    return best;
  }

  Place place_of(Ref node) const {
    Place place{1, 0};
    double sign = 1;
    for (const Edge& child : children(node)) {
      place = {hash_of(child.node, place.first),
               place.second + sign * (child.offset + child.top())};
      sign *= -0.9;
    }
    return place;
  }

  Store& store_;
  double allowed_, each_, share_;
  std::vector<Ref> nodes_;
  Memo<Ref, size_t> indices_;
  std::vector<double> max_ranges_;
  std::vector<double> heights_;  // the least offset on a path to the node, in units of its scale
  std::vector<Result> replacements_;
  std::map<Place, Ref> kept_;  // of the current level
};

}  // namespace

Result madcap(Store& store, Edge f, double allowed, double each, double share) {
  if (f.is_constant()) return {f};
  return Merger(store, f, allowed, each, share).run().mapped(f.offset, f.scale);
}

}  // namespace planner::aadd
