#include <nanobind/stl/array.h>

#include "python/bindings.hpp"
#include "table/contraction.hpp"
#include "table/pointwise.hpp"

namespace planner::python {

using namespace table;

void bind_table(nb::module_& module) {
  using Pairs = std::vector<std::pair<uint32_t, double>>;
  nb::class_<Contraction>(module, "Contraction")
      .def("__init__",
           [](Contraction* self, const std::vector<std::array<size_t, 3>>& triples,
              size_t value_stride, ArrayIn<uint32_t> choices, const std::vector<Pairs>& pairs) {
             std::vector<Axis> axes;
             for (auto [size, source, choice] : triples) axes.push_back({size, source, choice});
             std::vector<std::vector<Outcome>> rows;
             for (const Pairs& row : pairs) rows.push_back(outcomes_of(row));
             new (self) Contraction(std::move(axes), value_stride, view(choices), rows);
           })
      .def("run", [](const Contraction& self, ArrayIn<double> source, ArrayOut result,
                     size_t threads) { self.run(view(source), view(result), threads); });

  module.def("gather",
             [](ArrayIn<double> source, ArrayIn<uint32_t> places, ArrayOut result, size_t threads) {
               gather(view(source), view(places), view(result), threads);
             });
  module.def("contest", [](ArrayOut best, ArrayOut choice, ArrayIn<double> challenger,
                           double number, double floor, size_t threads) {
    contest(view(best), view(choice), view(challenger), number, floor, threads);
  });
}

}  // namespace planner::python
