#include "add/dense.hpp"

#include <map>

#include "add/traversal.hpp"

namespace planner::add {

namespace {

constexpr size_t kPartEntries = 256, kMostParts = 1024, kEntriesInAStep = 4;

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
  // Policies are constant over long stretches, and repeat themselves.
  const size_t stride = axis->stride;
  const auto repeats = [&](const Number* part, size_t distance, size_t count) {
    return part[0] == part[distance] && !std::memcmp(part, part + distance, count * sizeof(Number));
  };
  const size_t size = axis->arity * stride;
  if (size == 1 || repeats(table, 1, size - 1)) return Ref::leaf(*table);
  store.budget().tick();
  Ref last;
  return store.node(axis->level, [&](uint32_t value) {
    if (stride == 1) return Ref::leaf(table[value]);
    if (value > 0 && repeats(table + (value - 1) * stride, stride, stride)) return last;
    return last = build(store, axis + 1, table + value * stride);
  });
}

// Gives the distinct values, and writes the place of each value among them.
std::vector<double> distinct(Budget& budget, std::span<const double> values, int32_t* places) {
  std::vector<double> found;
  Memo<uint64_t, int32_t> known(budget);
  for (size_t i = 0; i < values.size(); ++i) {
    const Ref leaf = Ref::leaf(values[i]);
    const uint64_t key = ~std::bit_cast<uint64_t>(leaf);  // which is never 0
    const int32_t* place = known.find(key);
    places[i] = place ? *place : known.store(key, int32_t(found.size()));
    if (!place) found.push_back(leaf.value());
    if (i % kEntriesInAStep == 0) budget.tick();
  }
  return found;
}

// Replaces each run of `arity` references by one to their node, and gives the number of those.
size_t add_level(Budget& budget, Flat& flat, uint32_t variable, uint32_t arity,
                 std::span<int32_t> references) {
  UniqueTable<int64_t> nodes(budget);
  std::vector<int32_t> numbers;  // of the nodes, by half of where their children start
  Scratch<int64_t> children(arity);
  for (size_t i = 0; i < references.size() / arity; ++i) {
    const auto run = references.subspan(i * arity, arity);
    if (std::ranges::all_of(run, [&](int32_t child) { return child == run[0]; })) {
      references[i] = run[0];
      continue;
    }
    budget.tick();
    uint64_t hash = arity;
    for (uint32_t value = 0; value < arity; ++value)
      hash = hash_step(hash, uint32_t(children[value] = run[value]));
    const size_t place = nodes.intern(children.view(), hash, SameBits()) / 2;
    if (place >= numbers.size()) {
      numbers.resize(place + 1, int32_t(flat.tests.size()));
      flat.tests.push_back(int32_t(variable));
      flat.children.insert(flat.children.end(), run.begin(), run.end());
    }
    references[i] = numbers[place];
  }
  return references.size() / arity;
}

}  // namespace

Flat flat_of_table(Budget& budget, const std::vector<uint32_t>& arities,
                   const std::vector<uint32_t>& variables, std::span<const double> table) {
  size_t count = 1;
  for (uint32_t variable : variables) count *= arities.at(variable);
  if (count != table.size()) throw std::invalid_argument("wrong size of table");
  Buffer<int32_t> references(budget, count);
  Flat flat{{}, {}, distinct(budget, table, references.begin())};
  if (merge_ties(flat.leaves) > 0) {
    Buffer<int32_t> merged(budget, flat.leaves.size());
    flat.leaves = distinct(budget, flat.leaves, merged.begin());
    for (int32_t& place : references) place = merged[place];
  }
  for (int32_t& place : references) place = ~place;
  for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable)
    count = add_level(budget, flat, *variable, arities[*variable], {references.begin(), count});
  return flat;
}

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
