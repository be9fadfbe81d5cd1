#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include <cmath>

#include "python/bindings.hpp"
#include "python/exact.hpp"
#include "search/and_or.hpp"
#include "search/ssat.hpp"

namespace planner::python {

using namespace search;

namespace {

using Numbers = std::vector<uint32_t>;

// The tables and the budget must outlive the search.
void bind_and_or(nb::module_& module) {
  nb::enum_<Role>(module, "Role")
      .value("CHOICE", Role::kChoice)
      .value("SMALL_SUM", Role::kSmallSum)
      .value("LARGE_SUM", Role::kLargeSum);
  nb::enum_<Method>(module, "Method")
      .value("BEST_FIRST", Method::kBestFirst)
      .value("LEARNING_DIVES", Method::kLearningDives)
      .value("STOCHASTIC_BEST_FIRST", Method::kStochasticBestFirst);
  using SiteIn = std::tuple<Role, uint32_t, Numbers, Numbers, Numbers, Numbers>;
  using TableIn = std::pair<Numbers, nb::ndarray<const double, nb::device::cpu>>;
  using SummerIn = std::function<std::pair<double, double>(uint32_t, Values, uint32_t)>;
  const auto create = [](AndOr* self, const std::vector<SiteIn>& listed,
                         const std::vector<TableIn>& arrays, SummerIn summer, uint64_t seed,
                         Budget& budget) {
    std::vector<Site> sites;
    for (const SiteIn& site : listed) sites.push_back(std::make_from_tuple<Site>(site));
    std::vector<LogTable> tables;
    for (const auto& [scope, array] : arrays) {
      tables.push_back({array.data(), {}});
      for (size_t axis = 0; axis < array.ndim(); ++axis)
        tables.back().strides.emplace_back(scope.at(axis), array.stride(axis));
    }
    const auto sum = [summer](uint32_t variable, const Values& context, uint32_t visits) {
      return std::make_from_tuple<Range>(summer(variable, context, visits));
    };
    new (self) AndOr(std::move(sites), std::move(tables), sum, seed, budget);
  };
  nb::class_<AndOr>(module, "AndOr")
      .def("__init__", create, nb::keep_alive<1, 3>(), nb::keep_alive<1, 6>())
      .def("search",
           [](AndOr& graph, Method method, uint64_t work, double known) {
             const Range range = graph.search(method, work, known);
             return std::pair(range.lower, range.upper);
           })
      .def("best", &AndOr::best);
}

template <class Number>
void bind_ssat(nb::module_& module, const char* name, Number (*from_python)(nb::handle),
               nb::object (*to_python)(const Number&)) {
  using Solver = Ssat<Number>;
  using VariableIn = std::tuple<uint32_t, uint32_t, nb::object>;
  const auto create = [=](Solver* self, const std::vector<VariableIn>& listed,
                          std::vector<Numbers> clauses, Budget& budget) {
    std::vector<typename Solver::Variable> variables;
    for (const auto& [block, quantifier, chance] : listed)
      variables.push_back({block, Quantifier(quantifier), from_python(chance)});
    new (self) Solver(std::move(variables), std::move(clauses), budget);
  };
  nb::class_<Solver>(module, name)
      .def("__init__", create, nb::keep_alive<1, 4>())
      .def("solve",
           [=](Solver& solver, nb::handle low, nb::handle high) {
             const auto [lower, upper, choices] = solver.solve(from_python(low), from_python(high));
             return nb::make_tuple(to_python(lower), to_python(upper),
                                   Numbers(choices.begin(), choices.end()));
           })
      .def("raise_stop", &Solver::raise_stop);
}

}  // namespace

void bind_search(nb::module_& module) {
  bind_and_or(module);
  bind_ssat<double>(
      module, "Ssat", [](nb::handle x) { return nb::cast<double>(x); },
      [](const double& x) -> nb::object { return nb::float_(x); });
  bind_ssat<exact::Rational>(
      module, "ExactSsat", [](nb::handle x) { return to_extended(x).value; },
      [](const exact::Rational& x) { return from_extended({x}); });
}

}  // namespace planner::python
