#include "xadd/traversal.hpp"

namespace planner::xadd {

Parts parts_of(const Store& store, Edge f) {
  Parts parts;
  Memo<uint64_t, bool> seen(store.budget());
  const auto visit = [&](const auto& self, Edge f) -> void {
    if (seen.find(f)) return;
    seen.store(f, true);
    if (is_leaf(f)) return parts.leaves.push_back(f);
    for (Edge child : store.node(f).children) self(self, child);
    parts.nodes.push_back(f);
  };
  visit(visit, f);
  return parts;
}

void for_each_cell(Store& store, Edge f, Mask also_read, FunctionRef<void(Edge, Region)> visit) {
  const Operation name = store.new_operation();
  const auto walk = [&](const auto& self, Edge f, Region region) -> void {
    store.cached(name, {f}, region, store.mask(f) | also_read, [&](Region region) {
      if (is_leaf(f)) return visit(f, region), f;
      const Node& node = store.node(f);
      const auto parts = is_finite(node.test) ? std::array{region, region}
                                              : store.regions().split(region, node.test);
      for (size_t value = 0; value < node.children.size(); ++value)
        if (parts[value > 0]) self(self, node.children[value], parts[value > 0]);
      return f;
    });
  };
  walk(walk, f, Regions::kWhole);
}

Extent extent_of(Store& store, Edge f) {
  Extent extent;
  for_each_cell(store, f, 0, [&](Edge leaf, Region region) {
    if (const int sign = store.leaf(leaf).infinity) {
      (sign < 0 ? extent.has_minus_infinity : extent.has_plus_infinity) = true;
      return;
    }
    const geometry::Range range = store.regions().range(store.value(leaf), region);
    extent.finite.include(range.low);
    extent.finite.include(range.high);
    extent.finite.is_exact &= range.is_exact;
  });
  return extent;
}

std::optional<Example> example_of(Store& store, Edge f) {
  Example example;
  const auto search = [&](const auto& self, Edge f, Region region) -> bool {
    if (f == store.zero() || !region) return false;
    store.budget().tick();
    if (is_leaf(f)) return example.real = store.regions().example(region), true;
    const Node& node = store.node(f);
    const auto parts = is_finite(node.test) ? std::array{region, region}
                                            : store.regions().split(region, node.test);
    for (uint32_t value = 0; value < node.children.size(); ++value) {
      if (!self(self, node.children[value], parts[value > 0])) continue;
      if (is_finite(node.test)) example.finite[node.test - kFinite] = value;
      return true;
    }
    return false;
  };
  return search(search, f, Regions::kWhole) ? std::optional(example) : std::nullopt;
}

}  // namespace planner::xadd
