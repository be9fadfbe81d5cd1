#include <nanobind/stl/tuple.h>

#include "add/arithmetic.hpp"
#include "add/dense.hpp"
#include "add/expectation.hpp"
#include "add/maximiser.hpp"
#include "add/sets.hpp"
#include "add/sums.hpp"
#include "add/traversal.hpp"
#include "core/sifting.hpp"
#include "python/bindings.hpp"

namespace planner::python {

using namespace add;

namespace {

// Runs one top-level operation. Nodes may move before it, so it must read the handles itself.
template <class Operation>
Add run(Store& store, Operation operation) {
  store.begin_operation();
  return Add(store, operation(store));
}

// Python numbers stand for constant diagrams on either side of an operator.
template <Ref (*Operation)(Store&, Ref, Ref)>
void bind_operator(nb::class_<Add>& type, const char* name, const char* reflected = nullptr) {
  type.def(name, [](const Add& f, const Add& g) {
    return run(f.store(), [&](Store& s) { return Operation(s, f.edge(), g.edge_in(s)); });
  });
  type.def(name, [](const Add& f, double g) {
    return run(f.store(), [&](Store& s) { return Operation(s, f.edge(), Ref::leaf(g)); });
  });
  if (!reflected) return;
  type.def(reflected, [](const Add& f, double g) {
    return run(f.store(), [&](Store& s) { return Operation(s, Ref::leaf(g), f.edge()); });
  });
}

template <class Number>
Add diagram_of_table(Store& store, const std::vector<uint32_t>& variables, ArrayIn<Number> table) {
  return run(store, [&](Store& s) { return from_dense<Number>(s, variables, view(table)); });
}

nb::tuple arrays_of(Flat flat) {
  return nb::make_tuple(to_array(std::move(flat.tests)), to_array(std::move(flat.children)),
                        to_array(std::move(flat.leaves)));
}

void bind_store(nb::module_& module) {
  nb::class_<Store>(module, "AddStore")
      .def(nb::new_([](std::shared_ptr<Budget> budget, const std::vector<uint32_t>& arities,
                       std::vector<uint32_t> order) {
        return std::make_shared<Store>(std::move(budget), Order(arities, std::move(order)));
      }))
      .def("constant", [](Store& store, double value) { return Add(store, Ref::leaf(value)); })
      .def("index",
           [](Store& store, uint32_t variable) {
             return Add(store, identity(store, store.order().level(variable)));
           })
      .def("row",
           [](Store& store, const std::vector<std::pair<uint32_t, double>>& pairs) {
             return store.rows().number(outcomes_of(pairs));
           })
      .def("outcomes",
           [](Store& store, double row) {
             std::vector<std::pair<uint32_t, double>> pairs;
             if (Rows::is_certain(row)) return decltype(pairs){{uint32_t(row), 1.0}};
             for (auto [value, p] : store.rows().outcomes(row)) pairs.emplace_back(value, p);
             return pairs;
           })
      .def("from_dense", diagram_of_table<double>)
      .def("from_dense", diagram_of_table<int32_t>)
      .def("load",
           [](Store& store, ArrayIn<int32_t> tests, ArrayIn<int32_t> children,
              ArrayIn<double> leaves, const std::vector<uint32_t>& variables) {
             return run(store, [&](Store& s) {
               return load(s, {copied(tests), copied(children), copied(leaves)}, variables);
             });
           })
      .def("reorder",
           [](Store& store, std::vector<uint32_t> order) { reorder(store, std::move(order)); })
      .def("sweep", &Store::sweep)
      .def_prop_ro("node_count", [](Store& store) { return store.nodes().count(); })
      .def_prop_ro("order", [](const Store& store) { return store.order().variables(); });
}

void bind_algebra(nb::class_<Add>& type) {
  bind_operator<plus>(type, "__add__", "__radd__");
  bind_operator<minus>(type, "__sub__", "__rsub__");
  bind_operator<times>(type, "__mul__", "__rmul__");
  bind_operator<maximum>(type, "maximum");
  bind_operator<restrict>(type, "restrict");
  type.def("max_out", [](const Add& f, const std::vector<uint32_t>& variables) {
    return run(f.store(), [&](Store& s) { return max_out(s, f.edge(), variables); });
  });
  type.def("sum_out", [](const Add& f, const std::vector<uint32_t>& variables) {
    return run(f.store(), [&](Store& s) { return sum_out(s, f.edge(), variables); });
  });
  type.def("sums_by_value", [](const Add& f, const std::vector<uint32_t>& variables) {
    return to_array(sums_by_value(f.store(), f.edge(), variables));
  });
  type.def("mix",
           [](const Add& table, const std::vector<const Add*>& cases) {
             return run(table.store(), [&](Store& s) {
               std::vector<Ref> edges;
               for (const Add* f : cases) edges.push_back(f->edge_in(s));
               return mix(s, table.edge(), edges);
             });
           })
      .def("expect",
           [](const Add& f, const Transition& transition) {
             return run(f.store(), [&](Store& s) { return expect(s, f.edge(), transition); });
           })
      .def("relabel",
           [](const Add& f, ArrayIn<double> values) {
             return run(f.store(), [&](Store& s) { return relabel(s, f.edge(), view(values)); });
           })
      .def("merge_ties", [](const Add& f) {
        const auto [merged, moved] = merge_ties(f.store(), f.edge());
        return std::pair(Add(f.store(), merged), moved);
      });
}

void bind_inspection(nb::class_<Add>& type) {
  type.def("same_as", [](const Add& f, const Add& g) { return f.edge() == g.edge_in(f.store()); })
      .def("equals", [](const Add& f, double value) { return f.edge().is(value); })
      .def("bounds", [](const Add& f) { return bounds(f.store(), f.edge()); })
      .def("leaves", [](const Add& f) { return to_array(leaves(f.store(), f.edge())); })
      .def("add_to_dense",
           [](const Add& f, const std::vector<uint32_t>& variables, ArrayOut table) {
             add_to_dense(f.store(), f.edge(), variables, view(table));
           })
      .def("support",
           [](const Add& f) {
             std::vector<int32_t> tests = flatten(f.store(), f.edge()).tests;
             std::ranges::sort(tests);
             tests.erase(std::unique(tests.begin(), tests.end()), tests.end());
             return tests;
           })
      .def("log_share", [](const Add& f) { return log_share(f.store(), f.edge()); })
      .def("witness", [](const Add& f) { return witness(f.store(), f.edge()); })
      .def("size", [](const Add& f) { return flatten(f.store(), f.edge()).size(); })
      .def("sifted",
           [](const Add& f) {
             return sift(flatten(f.store(), f.edge()), f.store().order(), f.store().budget());
           })
      .def("flatten", [](const Add& f) { return arrays_of(flatten(f.store(), f.edge())); });
}

}  // namespace

void bind_add(nb::module_& module) {
  module.attr("TIE") = kTie;
  bind_store(module);
  module.def("merged_ties", [](ArrayIn<double> values) {
    std::vector<double> merged = copied(values);
    merge_ties(merged);
    return to_array(std::move(merged));
  });
  module.def("flatten_table", [](Budget& budget, const std::vector<uint32_t>& arities,
                                 const std::vector<uint32_t>& variables, ArrayIn<double> table) {
    return arrays_of(flat_of_table(budget, arities, variables, view(table)));
  });
  nb::class_<Add> type(module, "Add");
  nb::class_<Transition>(module, "Transition")
      .def("__init__", [](Transition* self, const std::vector<uint32_t>& variables,
                          const std::vector<const Add*>& tables, const Add& care,
                          std::vector<uint32_t> grouped) {
        std::vector<std::pair<uint32_t, Add>> pairs;
        for (size_t i = 0; i < variables.size(); ++i)
          pairs.emplace_back(variables[i], *tables.at(i));
        new (self) Transition(std::move(pairs), care, std::move(grouped));
      });
  using ActionIn = std::tuple<std::vector<const Transition*>, const Add*, const Add*>;
  nb::class_<Maximiser>(module, "Maximiser")
      .def("__init__",
           [](Maximiser* self, const std::vector<ActionIn>& listed, const Add& fallback,
              const Add& care, double tie_floor, size_t threads) {
             std::vector<Action> actions;
             for (const auto& [step, reward, legal] : listed) {
               actions.push_back({{}, *reward, *legal});
               for (const Transition* transition : step) actions.back().step.push_back(*transition);
             }
             new (self) Maximiser(std::move(actions), fallback, care, tie_floor, threads);
           })
      .def("best", &Maximiser::best);
  bind_algebra(type);
  bind_inspection(type);
}

}  // namespace planner::python
