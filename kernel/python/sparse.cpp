#include <nanobind/stl/tuple.h>

#include "python/bindings.hpp"
#include "sparse/explorer.hpp"

namespace planner::python {

using namespace sparse;
using add::Add;

namespace {

using Numbers = std::vector<uint32_t>;
using Pairs = std::vector<std::pair<uint32_t, uint32_t>>;

std::vector<Draw> draws_of(const Pairs& pairs) {
  std::vector<Draw> draws;
  for (auto [variable, table] : pairs) draws.push_back({variable, table});
  return draws;
}

void bind_states(nb::module_& module) {
  nb::class_<States>(module, "States")
      .def(nb::new_([](const Add& first, Numbers variables) {
        auto states =
            std::make_shared<States>(first.store().shared_from_this(), std::move(variables));
        states->add_all(first.edge());
        return states;
      }))
      .def("as_set",
           [](States& states, uint32_t count) {
             states.store().begin_operation();
             return Add(states.store(), states.as_set(std::min(count, states.size())));
           })
      .def("to_diagram",
           [](States& states, ArrayIn<double> values) {
             if (values.size() == 0 || values.size() > states.size())
               throw nb::value_error("there are not that many states");
             states.store().begin_operation();
             return Add(states.store(), states.to_diagram(view(values)));
           })
      .def("evaluate", [](const States& states, const Add& f, uint32_t count) {
        std::vector<double> values(std::min(count, states.size()));
        states.evaluate(f.edge_in(states.store()), values);
        return to_array(std::move(values));
      });
}

void bind_explorer(nb::module_& module) {
  using Actions = std::vector<std::tuple<uint32_t, Numbers, Pairs, Pairs>>;
  nb::class_<Explorer>(module, "Explorer")
      .def("__init__",
           [](Explorer* self, std::shared_ptr<States> states,
              const std::vector<const Add*>& diagrams, uint32_t terminal, Numbers shared_rewards,
              const Pairs& usual, const Actions& actions) {
             Rules rules{{}, terminal, std::move(shared_rewards), draws_of(usual), {}};
             for (const Add* f : diagrams)
               rules.diagrams.emplace_back(states->store(), f->edge_in(states->store()));
             for (const auto& [legal, rewards, linked, changes] : actions)
               rules.actions.push_back({legal, rewards, draws_of(linked), draws_of(changes)});
             new (self) Explorer(std::move(states), std::move(rules));
           })
      .def("expand", &Explorer::expand)
      .def("finish", &Explorer::finish)
      .def("within", &Explorer::within)
      .def_prop_ro("depth", &Explorer::depth)
      .def("best",
           [](const Explorer& explorer, ArrayIn<double> future, ArrayOut chances, ArrayOut values,
              ArrayOut choices, double floor, size_t threads) {
             Backup{explorer.graph(), view(future), view(chances), view(values), threads}.best(
                 view(choices), floor);
           })
      .def("follow", [](const Explorer& explorer, ArrayIn<double> future, ArrayOut chances,
                        ArrayOut values, ArrayIn<double> choices, size_t threads) {
        Backup{explorer.graph(), view(future), view(chances), view(values), threads}.follow(
            view(choices));
      });
}

}  // namespace

void bind_sparse(nb::module_& module) {
  bind_states(module);
  bind_explorer(module);
}

}  // namespace planner::python
