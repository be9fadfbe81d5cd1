#include "add/expectation.hpp"

#include "add/sets.hpp"

namespace planner::add {

namespace {

constexpr size_t kWideRow = 16;  // outcomes, from which a row's mean is worth remembering

[[gnu::noinline]] Ref mix_two_nodes(Store& store, Ref table, Ref f, Ref g);

// The case of two values, where nearly all of a solver's time goes.
[[gnu::always_inline]] inline Ref mix_two(Store& store, Ref table, Ref f, Ref g) {
  if (f == g) return f;
  if (table.is_leaf()) {
    if (Rows::is_certain(table.value())) return table.is(0) ? f : g;
    if (f.is_leaf() && g.is_leaf()) {
      const auto row = store.rows().outcomes(table.value());
      return Ref::leaf(row[0].probability * f.value() + row[1].probability * g.value());
    }
  }
  return mix_two_nodes(store, table, f, g);
}

[[gnu::flatten]] Ref mix_two_nodes(Store& store, Ref table, Ref f, Ref g) {
  const auto step = [&](Ref table, Ref f, Ref g) { return mix_two(store, table, f, g); };
  const auto compute = [&] { return store.branch(step, table, f, g); };
  if (store.is_last_level(table, f, g)) return compute();
  return store.cache.get({table, f, g}, compute);
}

uint32_t top_level(std::span<const Ref> diagrams) {
  return std::ranges::min(diagrams, {}, &Ref::level).level();
}

bool all_same(std::span<const Ref> diagrams) {
  return std::ranges::all_of(diagrams, [&](Ref f) { return f == diagrams[0]; });
}

// The weighted sum of `terms`, one for each outcome of the row.
Ref blend(Store& store, Ref row, std::span<const Ref> terms) {
  store.budget().tick(terms.size() / kWideRow);
  if (all_same(terms)) return terms[0];
  const uint32_t level = top_level(terms);
  if (level >= Ref::kLevels) {
    const auto outcomes = store.rows().outcomes(row.value());
    double sum = 0;
    for (size_t i = 0; i < terms.size(); ++i) sum += outcomes[i].probability * terms[i].value();
    return Ref::leaf(sum);
  }
  return store.cache.get({Ref::tag(kMixMany), row, store.tuple(terms)}, [&] {
    Scratch<Ref> below(terms.size());
    return store.node(level, [&](uint32_t value) {
      for (size_t i = 0; i < terms.size(); ++i) below[i] = store.cofactor(terms[i], level, value);
      return blend(store, row, below.view());
    });
  });
}

// Reads only the cases that a row can reach, so a sparse table over k values costs O(k), not k^2.
template <class CaseFor>
Ref mix_row(Store& store, Ref row, CaseFor case_for) {
  if (Rows::is_certain(row.value())) return case_for(uint32_t(row.value()));
  const auto outcomes = store.rows().outcomes(row.value());
  Scratch<Ref> terms(outcomes.size());
  for (size_t i = 0; i < outcomes.size(); ++i) terms[i] = case_for(outcomes[i].value);
  return blend(store, row, terms.view());
}

Ref mix_many(Store& store, Ref table, std::span<const Ref> cases);

// What is worked out once for a list of cases, so that a node of the table need not read them all.
struct Cases {
  std::span<const Ref> all;
  uint32_t top;  // their highest level
  Ref tuple;
};

Ref mix_node(Store& store, Ref table, const Cases& cases) {
  const uint32_t level = std::min(table.level(), cases.top);
  const auto child_for = [&](uint32_t value) {
    const auto case_for = [&](uint32_t v) { return store.cofactor(cases.all[v], level, value); };
    const Ref rest = store.cofactor(table, level, value);
    if (rest.is_leaf()) {
      const auto mean = [&] { return mix_row(store, rest, case_for); };
      if (Rows::is_certain(rest.value()) || store.rows().outcomes(rest.value()).size() < kWideRow)
        return mean();
      return store.cache.get({cases.tuple, rest, Ref::tag(level < cases.top ? 0 : value + 1)},
                             mean);
    }
    if (level < cases.top) return mix_node(store, rest, cases);
    Scratch<Ref> below(cases.all.size());
    for (uint32_t v = 0; v < cases.all.size(); ++v) below[v] = case_for(v);
    return mix_many(store, rest, below.view());
  };
  return store.cache.get({Ref::tag(kMixMany), table, cases.tuple},
                         [&] { return store.node(level, child_for); });
}

Ref mix_many(Store& store, Ref table, std::span<const Ref> cases) {
  if (table.is_leaf()) return mix_row(store, table, [&](uint32_t v) { return cases[v]; });
  store.budget().tick(cases.size() / kWideRow);
  if (all_same(cases)) return cases[0];
  return mix_node(store, table, {cases, top_level(cases), store.tuple(cases)});
}

// E[f] at a node is the mix of its children's expectations, by the table of the node's variable.
// Parents that lie above the node are tested first. Then many tables are constant or the identity,
// and the mixes need not go through those tests again at each node.
struct Expectation {
  using Tables = Transition::Tables;

  Store& store;
  const Transition& transition;

  [[gnu::always_inline]] Ref of(Ref f, Tables* tables) const {
    if (f.is_leaf()) return f;
    while (tables->level < f.level()) tables = tables->rest;
    return tables->rest ? of_node(f, *tables) : f;
  }

  [[gnu::noinline]] Ref of_node(Ref f, Tables& tables) const {
    const Pair key{f, transition.name_of(tables)};
    if (const Ref* known = store.expectations.find(key)) return *known;
    store.budget().tick();
    const bool splits = tables.first_test <= f.level() && transition.split(tables);
    return store.expectations.store(key, splits ? by_parent(f, tables) : by_children(f, tables));
  }

  // A value that the care set rules out takes the result of its neighbour.
  Ref by_parent(Ref f, Tables& tables) const {
    const uint32_t level = tables.first_test;
    const auto case_for = [&](uint32_t value) {
      return of(tables.level == level ? f : store.cofactor(f, level, value), tables.cases[value]);
    };
    uint32_t first = 0;
    while (!tables.cases[first]) ++first;
    Ref last = case_for(first);
    return store.node(level, [&](uint32_t value) {
      return value > first && tables.cases[value] ? last = case_for(value) : last;
    });
  }

  Ref by_children(Ref f, Tables& tables) const {
    const uint32_t level = f.level(), arity = store.order().arity(level);
    const auto case_for = [&](uint32_t value) { return of(store.child(f, value), &tables); };
    const bool is_kept = tables.level != level;
    if (is_kept && tables.first_test > level) return store.node(level, case_for);
    const Ref table = is_kept ? identity(store, level) : tables.table.edge();
    if (table.is_leaf() && (arity != 2 || Rows::is_certain(table.value())))
      return mix_row(store, table, case_for);
    Scratch<Ref> cases(arity);
    for (uint32_t value = 0; value < arity; ++value) cases[value] = case_for(value);
    const Ref mixed = mix(store, table, cases.view());
    if (tables.first_test > level || !transition.is_grouped(level)) return mixed;
    const Tables* last = &tables;
    while (last->rest) last = last->rest;
    return restrict(store, mixed, last->table.edge());
  }
};

}  // namespace

Ref mix(Store& store, Ref table, std::span<const Ref> cases) {
  if (cases.size() == 2) return mix_two(store, table, cases[0], cases[1]);
  return mix_many(store, table, cases);
}

Ref identity(Store& store, uint32_t level) {
  return store.node(level, [](uint32_t value) { return Ref::leaf(value); });
}

Ref expect(Store& store, Ref f, const Transition& transition) {
  transition.care.edge_in(store);
  return Expectation{store, transition}.of(f, transition.whole());
}

}  // namespace planner::add
