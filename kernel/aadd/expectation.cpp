#include "aadd/expectation.hpp"

#include <optional>

#include "aadd/arithmetic.hpp"
#include "add/traversal.hpp"

namespace planner::aadd {

namespace {

constexpr size_t kWide = 32;  // values, from which a table's own tests are followed first

// The row of whether a value lies in [middle, end), given that it lies in [begin, end).
double halved_row(Rows& rows, double row, uint32_t begin, uint32_t middle, uint32_t end) {
  if (Rows::is_certain(row)) return row >= middle;
  const auto outcomes = rows.outcomes(row);
  double masses[] = {0, 0};
  for (auto next = std::ranges::lower_bound(outcomes, begin, {}, &Outcome::value);
       next != outcomes.end() && next->value < end; ++next)
    masses[next->value >= middle] += next->probability;
  if (masses[0] == 0 || masses[1] == 0) return masses[1] > 0;
  const double total = masses[0] + masses[1];
  return rows.number({{0, masses[0] / total}, {1, masses[1] / total}});
}

// Applies `halved_row` to each row of a table.
Ref halved(Store& store, Ref table, uint32_t begin, uint32_t middle, uint32_t end) {
  Rows& rows = store.adds().rows();
  if (table.is_leaf()) return Ref::leaf(halved_row(rows, table.value(), begin, middle, end));
  const add::Pair key{table, Ref::node(begin, end)};
  if (const Ref* known = store.halved_tables.find(key)) return *known;
  std::vector<double> leaves = add::leaves(store.adds(), table);
  for (double& row : leaves) row = halved_row(rows, row, begin, middle, end);
  return store.halved_tables.store(key, add::relabel(store.adds(), table, leaves));
}

// A draw among many values is a tree of draws between two, whose cache keys are small.
Result mix_range(Store& store, Ref table, std::span<const Result> cases, uint32_t begin,
                 uint32_t end) {
  if (end - begin == 1) return cases[begin];
  if (end - begin >= kWide) store.budget().tick();
  const uint32_t middle = (begin + end) / 2;
  const Ref half = cases.size() == 2 ? table : halved(store, table, begin, middle, end);
  if (half.is(0)) return mix_range(store, table, cases, begin, middle);
  if (half.is(1)) return mix_range(store, table, cases, middle, end);
  const Result f = mix_range(store, table, cases, begin, middle);
  const Result g = mix_range(store, table, cases, middle, end);
  Result mean = mix(store, half, f.edge, g.edge);
  const double size = std::max(f.edge.magnitude(), g.edge.magnitude());
  mean.error += std::max(f.error, g.error) + 8 * kRounding * size;
  return mean;
}

// A transition, laid out for one operation.
struct TablesByLevel {
  TablesByLevel(add::Store& store, const add::Transition& transition)
      : tables(store.order().size()), suffixes(store.order().size()) {
    for (const auto& [variable, table] : transition.tables)
      tables[store.order().level(variable)] = table.edge_in(store);
    Ref suffix;
    for (uint32_t level = store.order().size(); level-- > 0; suffixes[level] = suffix) {
      if (!tables[level]) continue;
      const Ref link[] = {Ref::tag(level), *tables[level], suffix};
      suffix = store.tuple(link);
      unchanged_from = std::max(unchanged_from, level + 1);
    }
  }

  std::vector<std::optional<Ref>> tables;
  // Each names the tables at and below its level, which are all that a node's expectation depends
  // on. With this in its memo key, actions that differ only further up share the result.
  std::vector<Ref> suffixes;
  uint32_t unchanged_from = 0;  // no variable at or below this level is drawn anew
};

// The expectation of a node, which its edges then scale.
Result expect_node(Store& store, Ref node, TablesByLevel& tables) {
  if (node.level() >= tables.unchanged_from) return {{0, node.is_leaf() ? 0.0 : 1.0, node}};
  const add::Pair key{node, tables.suffixes[node.level()]};
  if (const Result* known = store.expectations.find(key)) return *known;
  store.budget().tick();
  auto& known_table = tables.tables[node.level()];
  if (!known_table) known_table = add::identity(store.adds(), node.level());
  const Ref table = *known_table;
  const auto case_for = [&](uint32_t value) {
    const Edge child = store.child(node, value);
    return expect_node(store, child.node, tables).mapped(child.offset, child.scale);
  };
  if (table.is_leaf() && Rows::is_certain(table.value())) {
    Result only = case_for(uint32_t(table.value()));
    only.error += 2 * kRounding;
    return store.expectations.store(key, only);
  }
  Scratch<Result> cases(store.order().arity(node.level()));
  for (uint32_t value = 0; value < cases.view().size(); ++value) cases[value] = case_for(value);
  return store.expectations.store(key, mix(store, table, cases.view()));
}

}  // namespace

Result mix(Store& store, Ref table, std::span<const Result> cases) {
  const uint32_t count = uint32_t(cases.size());
  if (count < kWide || table.is_leaf()) return mix_range(store, table, cases, 0, count);
  // Halving a whole table once for each value would cost the square of its width.
  uint32_t top = Ref::kLevels;
  for (const Result& each : cases) top = std::min(top, each.edge.level());
  Memo<Ref, Result> done(store.budget());
  const auto visit = [&](const auto& self, Ref part) -> Result {
    if (part.is_leaf() && Rows::is_certain(part.value())) return cases[size_t(part.value())];
    if (const Result* known = done.find(part)) return *known;
    if (part.level() >= top) return done.store(part, mix_range(store, part, cases, 0, count));
    const auto child_for = [&](uint32_t v) { return self(self, store.adds().child(part, v)); };
    return done.store(part, store.node(part.level(), child_for));
  };
  return visit(visit, table);
}

Result expect(Store& store, Edge f, const add::Transition& transition) {
  TablesByLevel tables(store.adds(), transition);
  return expect_node(store, f.node, tables).mapped(f.offset, f.scale);
}

}  // namespace planner::aadd
