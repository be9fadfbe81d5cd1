#include "add/dense.hpp"

#include <map>

namespace planner::add {

namespace {

constexpr size_t kPartEntries = 256, kMostParts = 1024;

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

void add_to(const Store& store, Ref f, const Axis* axis, double* table) {
  if (f.is_leaf()) {
    const double value = f.value();
    for (size_t i = 0, size = value ? axis->arity * axis->stride : 0; i < size; ++i)
      table[i] += value;
    return;
  }
  if (f.level() < axis->level) throw std::invalid_argument("the diagram tests another variable");
  for (uint32_t value = 0; value < axis->arity; ++value)
    add_to(store, store.cofactor(f, axis->level, value), axis + 1, table + value * axis->stride);
}

// The parts that the last axes span are worked out once for each node, and then added whole.
void add_by_parts(const Store& store, Ref f, const Axis* axis, double* table,
                  std::map<Ref, std::vector<double>>& parts) {
  const size_t size = axis->arity * axis->stride;
  if (f.is_leaf() || f.level() < axis->level || parts.size() > kMostParts)
    return add_to(store, f, axis, table);
  if (size <= kPartEntries) {
    const auto [entry, is_new] = parts.try_emplace(f, size);
    if (is_new) add_to(store, f, axis, entry->second.data());
    for (double value : entry->second) *table++ += value;
    return;
  }
  for (uint32_t value = 0; value < axis->arity; ++value)
    add_by_parts(store, store.cofactor(f, axis->level, value), axis + 1,
                 table + value * axis->stride, parts);
}

template <class Number>
Ref build(Store& store, const Axis* axis, const Number* table) {
  // Policies are constant over long stretches.
  const Number* end = table + axis->arity * axis->stride;
  if (std::all_of(table + 1, end, [&](Number x) { return x == *table; })) return Ref::leaf(*table);
  store.budget().tick();
  return store.node(axis->level, [&](uint32_t value) {
    if (axis->stride == 1) return Ref::leaf(table[value]);
    return build(store, axis + 1, table + value * axis->stride);
  });
}

}  // namespace

void add_to_dense(const Store& store, Ref f, const std::vector<uint32_t>& variables,
                  std::span<double> table) {
  std::map<Ref, std::vector<double>> parts;
  add_by_parts(store, f, axes_of(store.order(), variables, table.size()).data(), table.data(),
               parts);
}

template <class Number>
Ref from_dense(Store& store, const std::vector<uint32_t>& variables,
               std::span<const Number> table) {
  return build(store, axes_of(store.order(), variables, table.size()).data(), table.data());
}

template Ref from_dense(Store&, const std::vector<uint32_t>&, std::span<const double>);
template Ref from_dense(Store&, const std::vector<uint32_t>&, std::span<const int32_t>);

}  // namespace planner::add
