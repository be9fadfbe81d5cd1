#include "aadd/store.hpp"

namespace planner::aadd {

Store::Store(std::shared_ptr<add::Store> adds)
    : adds_(std::move(adds)),
      nodes_(budget()),
      cache_(budget()),
      expectations(budget()),
      halved_tables(budget()) {}

Result Store::normalised(uint32_t level, std::span<Edge> children, double noise) {
  budget().tick(children.size() / 16);  // a wide node is the work of many steps
  double low = INFINITY, high = -INFINITY, spread = 0;
  for (const Edge& child : children) {
    low = std::min(low, child.offset), high = std::max(high, child.top());
    spread =
        std::max(spread, child.node == children[0].node ? distance(child, children[0]) : INFINITY);
  }
  const double range = high - low, rounding = 4 * kRounding * (std::abs(low) + range);
  if (!std::isfinite(range)) throw std::domain_error("an affine diagram must be finite");
  // Subtracting the offset cancels digits, so the tolerance grows with it.
  noise += 16 * kRounding * std::abs(low);
  if (range <= noise + kSnap * std::abs(low)) return {Edge::constant(low), range + rounding};
  if (spread <= noise + kSnap * range) return {children[0], spread + rounding};

  for (Edge& child : children) child = child.in_units(low, range);
  const double slop = noise / range;
  uint64_t misses = 0;
  const auto is_close = [&](const Edge& f, const Edge& g) {
    const bool is = f.node == g.node && std::abs(f.offset - g.offset) <= kSnap * f.offset + slop &&
                    std::abs(f.scale - g.scale) <= kSnap * f.scale + slop;
    misses += !is;
    return is;
  };
  const Ref node = nodes_.intern(level, std::span<const Edge>(children), is_close);
  budget().tick(misses / 8);  // nodes that differ only in late digits have the same hash
  double snapped = 0;
  for (uint32_t value = 0; value < children.size(); ++value)
    snapped = std::max(snapped, distance(children[value], child(node, value)));
  return {{low + 0.0, range, node}, snapped * range + rounding};
}

void Store::begin_operation() {
  adds_->begin_operation();
  collect_if_crowded(true);
  cache_.begin_operation();
}

void Store::sweep() {
  adds_->sweep();
  collect_if_crowded(false);
}

void Store::follow_adds() {
  if (std::exchange(generation_of_adds_, adds_->generation()) != adds_->generation())
    forget_results();
}

void Store::collect_if_crowded(bool within_backup) {
  follow_adds();
  if (!nodes_.is_crowded(within_backup)) return;
  nodes_.collect_garbage(order());
  forget_results();
}

void Store::forget_results() {
  cache_.clear();
  expectations.clear();
  halved_tables.clear();
}

}  // namespace planner::aadd
