#include <nanobind/stl/tuple.h>

#include <atomic>
#include <utility>

#include "core/parallel.hpp"
#include "python/bindings.hpp"
#include "sampling/pattern.hpp"
#include "sampling/region.hpp"
#include "sampling/terms.hpp"

namespace planner::python {

using namespace sampling;

namespace {

using Numbers = std::vector<uint32_t>;
using StatesIn = nb::ndarray<const int32_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using StatesOut = nb::ndarray<int32_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using ActionIn =
    std::tuple<Reference, std::vector<Reference>, std::vector<std::pair<uint32_t, Reference>>>;

void require(bool holds) {
  if (!holds) throw nb::value_error("the sizes of the arrays do not fit");
}

Action action_of(const ActionIn& given) {
  Action action{std::get<0>(given), std::get<1>(given), {}};
  for (auto [variable, cpt] : std::get<2>(given)) action.draws.push_back({variable, cpt});
  return action;
}

template <class Array>
auto weights_of(const Terms& terms, StatesIn states, Array first, Array second, double share) {
  require(states.shape(1) == terms.state_count());
  require(first.size() == terms.size() && second.size() == terms.size());
  return Weights{first.data(), second.data(), share};
}

void bind_flat_model(nb::module_& module) {
  nb::class_<FlatModel>(module, "FlatModel")
      .def("__init__",
           [](FlatModel* self, uint32_t state_count, Numbers arities, ArrayIn<int32_t> nodes,
              ArrayIn<double> leaves, Numbers row_starts,
              const std::vector<std::pair<uint32_t, double>>& outcomes, const ActionIn& usual,
              const std::vector<ActionIn>& actions) {
             new (self) FlatModel{
                 state_count,           std::move(arities),    copied(nodes),    copied(leaves),
                 std::move(row_starts), outcomes_of(outcomes), action_of(usual), {}};
             for (const ActionIn& action : actions) self->actions.push_back(action_of(action));
           })
      .def(
          "step",
          [](const FlatModel& model, StatesOut states, ArrayIn<int64_t> actions, uint64_t seed,
             size_t streams, size_t threads) {
            require(streams > 0 || !actions.size());
            for (int64_t action : view(actions)) require(action < int64_t(model.actions.size()));
            require(states.shape(0) == actions.size() && states.shape(1) == model.state_count);
            std::vector<double> rewards(actions.size());
            in_parallel(
                rewards.size(), 4 * model.arities.size(), threads, [&](size_t begin, size_t end) {
                  model.step(view(states), view(actions), seed, streams, rewards, begin, end);
                });
            return to_array(std::move(rewards));
          },
          nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg() = SIZE_MAX, nb::arg() = 1);
}

void bind_terms(nb::module_& module) {
  nb::class_<Terms>(module, "Terms")
      .def(nb::init<const FlatModel&, const std::vector<Numbers>&, uint32_t>(),
           nb::keep_alive<1, 2>())
      .def("values",
           [](const Terms& terms, StatesIn states, ArrayIn<double> first, ArrayIn<double> second,
              double share) {
             const auto weights = weights_of(terms, states, first, second, share);
             std::vector<double> values(states.shape(0));
             for (size_t i = 0; i < values.size(); ++i)
               values[i] = terms.value(&states(i, 0), weights);
             return to_array(std::move(values));
           })
      .def("learn",
           [](const Terms& terms, StatesIn states, ArrayOut first, ArrayOut second, double share,
              ArrayIn<double> targets, double rate, ArrayOut visits) {
             const auto weights = weights_of(terms, states, first, second, share);
             require(targets.size() == states.shape(0));
             require(visits.size() == terms.size());
             for (size_t i = 0; i < targets.size(); ++i)
               terms.learn(&states(i, 0), targets(i), rate, weights, visits.data());
           })
      .def("action_values", [](const Terms& terms, StatesIn states, ArrayIn<double> first,
                               ArrayIn<double> second, double share, double discount,
                               size_t work_each, size_t threads, bool has_ramps) {
        const auto weights = weights_of(terms, states, first, second, share);
        const size_t width = terms.state_count(), actions = terms.action_count();
        std::vector<double> values(states.shape(0) * actions);
        std::vector<float> ramps(has_ramps * values.size() * terms.ramp_count());
        std::atomic<uint64_t> work = 0;
        in_parallel(states.shape(0), work_each, threads, [&](size_t begin, size_t end) {
          const auto part = view(states).subspan(begin * width, (end - begin) * width);
          float* own = has_ramps ? ramps.data() + begin * actions * terms.ramp_count() : nullptr;
          work +=
              terms.action_values(part, weights, discount, values.data() + begin * actions, own);
        });
        return std::tuple(to_array(std::move(values)), to_array(std::move(ramps)), work.load());
      });
}

void bind_pattern(nb::module_& module) {
  using Rows = std::vector<std::vector<std::tuple<uint32_t, double, double>>>;
  using Tables = std::vector<std::pair<std::vector<std::pair<uint32_t, size_t>>, ArrayIn<double>>>;
  using Actions = std::vector<std::pair<std::vector<std::pair<uint32_t, uint32_t>>, Numbers>>;
  nb::class_<Pattern>(module, "Pattern")
      .def("__init__",
           [](Pattern* self, Numbers arities, const Rows& rows, const Tables& tables,
              const Actions& actions) {
             new (self) Pattern{std::move(arities), {}, {}, {}};
             for (const auto& row : rows) {
               Pattern::Row& intervals = self->rows.emplace_back();
               for (auto [value, least, most] : row) intervals.push_back({value, least, most});
             }
             for (const auto& [strides, entries] : tables)
               self->tables.push_back({strides, copied(entries)});
             for (const auto& [changes, rewards] : actions)
               self->actions.push_back({changes, rewards});
           })
      .def("backup", [](const Pattern& pattern, ArrayIn<double> future, ArrayOut best, size_t first,
                        size_t count, size_t threads) {
        require(future.size() == best.size() && first + count <= best.size());
        std::atomic<uint64_t> work = 0;
        in_parallel(count, 4 * pattern.tables.size(), threads, [&](size_t begin, size_t end) {
          work += pattern.backup(future.data(), best.data(), first + begin, first + end);
        });
        return work.load();
      });
}

void bind_region(nb::module_& module) {
  using BySteps = nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
  nb::class_<Region>(module, "Region")
      .def("__init__",
           [](Region* self, size_t rows, size_t paid_classes, ArrayIn<float> rewards,
              ArrayIn<int32_t> moves, ArrayIn<float> chances, ArrayIn<float> first) {
             new (self) Region{rows,          paid_classes,    copied(rewards),
                               copied(moves), copied(chances), copied(first)};
           })
      .def(
          "soft_value",
          [](const Region& region, BySteps of_rows, BySteps of_classes, float discount,
             float temperature) {
            require(of_rows.shape(1) == region.rows && of_classes.shape(1) == region.paid_classes);
            require(of_rows.shape(0) == of_classes.shape(0));
            return region.soft_value(view(of_rows), view(of_classes), discount, temperature);
          },
          nb::arg().noconvert(), nb::arg().noconvert(), nb::arg(), nb::arg());
}

nb::object diagram_values(ArrayIn<int32_t> tests, ArrayIn<int64_t> starts,
                          ArrayIn<int32_t> children, ArrayIn<double> leaves,
                          ArrayIn<double> offsets, ArrayIn<double> scales,
                          nb::ndarray<const int64_t, nb::ndim<2>, nb::device::cpu> states) {
  constexpr size_t kBlock = 16;  // states that descend together, so that their reads overlap
  const size_t root = children.size(), width = states.shape(1), nodes = tests.size();
  const int32_t *test = tests.data(), *child = children.data();
  const int64_t* start = starts.data();
  const auto state = states.view();
  const bool is_affine = offsets.size();
  std::vector<double> values(states.shape(0), is_affine ? offsets(root) : 0);
  for (size_t first = 0; first < values.size(); first += kBlock) {
    const size_t count = std::min(kBlock, values.size() - first);
    int32_t at[kBlock];
    double scale[kBlock];
    std::fill_n(at, count, int32_t(nodes) - 1);
    std::fill_n(scale, count, is_affine ? scales(root) : 1);
    for (bool goes_on = true; std::exchange(goes_on, false);)
      for (size_t k = 0; k < count; ++k) {
        if (at[k] < 0) continue;
        require(size_t(at[k]) < nodes && size_t(test[at[k]]) < width);
        const auto edge = size_t(start[at[k]] + state(first + k, test[at[k]]));
        require(edge < root);
        if (is_affine) values[first + k] += scale[k] * offsets(edge), scale[k] *= scales(edge);
        at[k] = child[edge], goes_on |= at[k] >= 0;
      }
    // An affine diagram's leaves are 0 and minus infinity, which no scale changes.
    for (size_t k = 0; k < count; ++k) {
      require(size_t(~at[k]) < leaves.size());
      values[first + k] += leaves(~at[k]);
    }
  }
  return to_array(std::move(values));
}

}  // namespace

void bind_sampling(nb::module_& module) {
  module.def("diagram_values", &diagram_values);
  bind_flat_model(module);
  bind_terms(module);
  bind_pattern(module);
  bind_region(module);
}

}  // namespace planner::python
