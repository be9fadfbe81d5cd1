#include "add/dense.hpp"

namespace planner::add {

namespace {

struct Axis {
  uint32_t level, arity;
  size_t stride;
};

// The axes, and then one that lies below every level.
std::vector<Axis> axes_of(const Order& order, const std::vector<uint32_t>& variables, size_t size) {
  std::vector<Axis> axes(variables.size() + 1, {Ref::kLevels, 1, 1});
  for (size_t i = variables.size(); i-- > 0;) {
    const uint32_t level = order.level(variables[i]);
    if (level >= axes[i + 1].level) throw std::invalid_argument("the variables are out of order");
    axes[i] = {level, order.arity(level), axes[i + 1].stride * axes[i + 1].arity};
  }
  if (axes[0].stride * axes[0].arity != size) throw std::invalid_argument("wrong size of table");
  return axes;
}

void fill(const Store& store, Ref f, const Axis* axis, double* table) {
  if (f.is_leaf()) return void(std::fill_n(table, axis->arity * axis->stride, f.value()));
  if (f.level() < axis->level) throw std::invalid_argument("the diagram tests another variable");
  const bool is_tested = f.level() == axis->level;
  for (uint32_t value = 0; value < axis->arity; ++value) {
    double* part = table + value * axis->stride;
    if (is_tested || value == 0) {
      fill(store, store.cofactor(f, axis->level, value), axis + 1, part);
    } else {
      std::copy_n(table, axis->stride, part);
    }
  }
}

Ref build(Store& store, const Axis* axis, const double* table) {
  // Policies are constant over long stretches.
  const double* end = table + axis->arity * axis->stride;
  if (std::all_of(table + 1, end, [&](double x) { return x == *table; })) return Ref::leaf(*table);
  store.budget().tick();
  return store.node(axis->level, [&](uint32_t value) {
    if (axis->stride == 1) return Ref::leaf(table[value]);
    return build(store, axis + 1, table + value * axis->stride);
  });
}

}  // namespace

void to_dense(const Store& store, Ref f, const std::vector<uint32_t>& variables,
              std::span<double> table) {
  fill(store, f, axes_of(store.order(), variables, table.size()).data(), table.data());
}

Ref from_dense(Store& store, const std::vector<uint32_t>& variables,
               std::span<const double> table) {
  return build(store, axes_of(store.order(), variables, table.size()).data(), table.data());
}

}  // namespace planner::add
