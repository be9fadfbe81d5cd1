#include <nanobind/stl/tuple.h>

#include "aadd/arithmetic.hpp"
#include "aadd/expectation.hpp"
#include "aadd/madcap.hpp"
#include "aadd/traversal.hpp"
#include "python/bindings.hpp"

namespace planner::python {

using namespace aadd;
using add::Add;

namespace {

// Adds the rounding of the last affine map, whose inputs are no larger than `size`, and that of
// taking a node to span exactly [0, 1].
std::pair<Aadd, double> finish(Store& store, const Result& result, double size) {
  const double rounding = kRounding * (4 * size + 2 * store.order().size() * result.edge.scale);
  return {Aadd(store, result.edge), result.error + rounding};
}

Store& begin(const Aadd& f) {
  f.store().begin_operation();
  return f.store();
}

double magnitude(const Aadd& f) { return f.edge().magnitude(); }

void bind_store(nb::module_& module) {
  nb::class_<Store>(module, "AaddStore")
      .def(nb::new_(
          [](add::Store& adds) { return std::make_shared<Store>(adds.shared_from_this()); }))
      .def("constant",
           [](Store& store, double value) { return Aadd(store, Edge::constant(value)); })
      .def("from_add",
           [](Store& store, const Add& f) {
             store.begin_operation();
             const Result result = from_add(store, f.edge_in(store.adds()));
             return finish(store, result, 0);
           })
      .def("reorder", &reorder)
      .def("sweep", &Store::sweep);
}

void bind_algebra(nb::class_<Aadd>& type) {
  type.def("plus",
           [](const Aadd& f, const Aadd& g) {
             Store& store = begin(f);
             return finish(store, plus(store, f.edge(), g.edge_in(store)),
                           magnitude(f) + magnitude(g));
           })
      .def("times",
           [](const Aadd& f, const Aadd& g) {
             Store& store = begin(f);
             return finish(store, times(store, f.edge(), g.edge_in(store)),
                           magnitude(f) * magnitude(g));
           })
      .def("where",
           [](const Aadd& f, const Add& mask, const Aadd& otherwise) {
             Store& store = begin(f);
             const Result cases[] = {{otherwise.edge_in(store)}, {f.edge()}};
             return finish(store, mix(store, mask.edge_in(store.adds()), cases), 0);
           })
      .def("expect",
           [](const Aadd& f, const add::Transition& transition) {
             Store& store = begin(f);
             return finish(store, expect(store, f.edge(), transition), magnitude(f));
           })
      .def("challenged",
           [](const Aadd& f, const Aadd& g, double tie) {
             Store& store = begin(f);
             const auto [result, wins] = contest(store, f.edge(), g.edge_in(store), tie);
             const auto [best, error] = finish(store, result, std::max(magnitude(f), magnitude(g)));
             return std::tuple(best, error, Add(store.adds(), wins));
           })
      .def("madcap", [](const Aadd& f, double allowed, double each, double share) {
        Store& store = begin(f);
        return finish(store, madcap(store, f.edge(), allowed, each, share), magnitude(f));
      });
}

void bind_inspection(nb::class_<Aadd>& type) {
  type.def("bounds", [](const Aadd& f) { return std::pair(f.edge().offset, f.edge().top()); })
      .def("size", [](const Aadd& f) { return nodes_of(f.store(), f.edge()).size() + 1; })
      .def("to_dense", [](const Aadd& f, const std::vector<uint32_t>& variables,
                          ArrayOut table) { to_dense(begin(f), f.edge(), variables, view(table)); })
      .def("to_add",
           [](const Aadd& f) {
             Store& store = begin(f);
             return Add(store.adds(), to_add(store, f.edge()));
           })
      .def("flatten", [](const Aadd& f, const Add& infinite) {
        AffineFlat flat = flatten(f.store(), f.edge(), infinite.edge_in(f.store().adds()));
        return nb::make_tuple(to_array(std::move(flat.tests)), to_array(std::move(flat.children)),
                              to_array(std::move(flat.leaves)), to_array(std::move(flat.offsets)),
                              to_array(std::move(flat.scales)));
      });
}

}  // namespace

void bind_aadd(nb::module_& module) {
  bind_store(module);
  nb::class_<Aadd> type(module, "Aadd");
  bind_algebra(type);
  bind_inspection(type);
}

}  // namespace planner::python
