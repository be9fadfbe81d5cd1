#include <nanobind/stl/array.h>

#include "python/bindings.hpp"
#include "table/pointwise.hpp"
#include "table/program.hpp"

namespace planner::python {

using namespace table;

namespace {

using Pairs = std::vector<std::pair<uint32_t, double>>;
using PlaceIn = std::pair<uint32_t, Strides>;
using Places = nb::ndarray<uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Choices = nb::ndarray<int32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Place place_of(PlaceIn place) { return {place.first, std::move(place.second)}; }

void bind_program(nb::module_& module) {
  nb::class_<Draw>(module, "TableDraw")
      .def(nb::new_([](ArrayIn<uint32_t> choices, const std::vector<Pairs>& rows) {
        auto draw = std::make_shared<Draw>();
        draw->choices.assign(choices.data(), choices.data() + choices.size());
        for (const Pairs& row : rows) draw->rows.push_back(outcomes_of(row));
        return draw;
      }));
  nb::enum_<Rule>(module, "Selection")
      .value("BEST", Rule::kBest)
      .value("GIVEN", Rule::kGiven)
      .value("RANDOM", Rule::kRandom);

  nb::class_<Program>(module, "TableProgram")
      .def("__init__",
           [](Program* self, std::shared_ptr<Budget> budget,
              const std::vector<std::pair<size_t, bool>>& buffers, size_t threads) {
             std::vector<Program::Size> sizes;
             for (auto [entries, is_local] : buffers) sizes.push_back({entries, is_local});
             new (self) Program(std::move(budget), sizes, threads);
           })
      .def("add_phase", &Program::add_phase)
      .def("add_average",
           [](Program& self, PlaceIn source, PlaceIn result, size_t digits,
              std::shared_ptr<Draw> draw, Strides choice_strides,
              const std::vector<std::array<size_t, 3>>& triples, size_t value_stride) {
             std::vector<Axis> axes;
             for (auto [size, source, choice] : triples) axes.push_back({size, source, choice});
             self.add_step(
                 {place_of(source), place_of(result), digits,
                  Average{{std::move(draw), std::move(axes), value_stride}, choice_strides}});
           })
      .def(
          "add_gather",
          [](Program& self, ArrayIn<uint32_t> places, PlaceIn source, PlaceIn result) {
            self.add_step({place_of(source), place_of(result), SIZE_MAX, Gather{view(places)}});
          },
          nb::keep_alive<1, 2>(), nb::arg().noconvert(), nb::arg(), nb::arg())
      .def(
          "add_means",
          [](Program& self, ArrayIn<uint32_t> places, std::vector<double> weights, uint32_t source,
             uint32_t result, size_t first) {
            self.add_step({{source, {}}, {result, {}}, 0, Means{view(places), weights, first}});
          },
          nb::keep_alive<1, 2>(), nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def(
          "add_action",
          [](Program& self, ArrayIn<double> rewards, PlaceIn futures) {
            self.add_action({place_of(futures), view(rewards)});
          },
          nb::keep_alive<1, 2>(), nb::arg().noconvert(), nb::arg())
      .def("run", [](Program& self, ArrayIn<double> input, Rule rule, double tie_floor,
                     ArrayOut values, Choices choices) {
        self.run(view(input), rule, tie_floor, view(values), view(choices));
      });
}

}  // namespace

void bind_table(nb::module_& module) {
  bind_program(module);
  module.def("gather", [](ArrayIn<double> source, ArrayIn<uint32_t> places, double factor,
                          ArrayOut result, size_t threads) {
    gather(source.data(), view(places), factor, result.data(), threads);
  });
  module.def(
      "rank_places", [](Places places) { return to_array(rank_places(view(places))); },
      nb::arg().noconvert());
  module.def("spread",
             [](ArrayIn<uint32_t> entries, ArrayIn<double> best, ArrayIn<double> shared_rewards,
                ArrayIn<int32_t> choices, ArrayOut values, Choices policy, size_t threads) {
               return Spreading{view(entries),  best.data(),   shared_rewards.data(),
                                choices.data(), values.data(), policy.data()}
                   .run(threads);
             });
  module.def("table_bounds", [](ArrayIn<double> f) { return bounds_of(view(f)); });
  module.def("difference_bounds", [](ArrayIn<double> f, ArrayIn<double> g, size_t threads) {
    if (f.size() > g.size()) throw std::invalid_argument("the second table is too short");
    return difference_bounds(view(f), g.data(), threads);
  });
}

}  // namespace planner::python
