#include <nanobind/stl/tuple.h>

#include "array/linear.hpp"
#include "array/step.hpp"
#include "python/bindings.hpp"

namespace planner::python {

using namespace array;

namespace {

using Actions = nb::ndarray<int32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void require(bool fits) {
  if (!fits) throw std::invalid_argument("an array does not fit the step");
}

template <class Array>
auto values_of(const Step& step, const Array& values) {
  require(values.size() == size_t{step.nodes()} + 1);
  return values.data();
}

// The nodes, after a check that they lie from `low` up to, and not including, `high`.
std::span<const Node> within(ArrayIn<Node> nodes, Node low, Node high) {
  require(std::ranges::all_of(view(nodes), [&](Node x) { return low <= x && x < high; }));
  return view(nodes);
}

void bind_step(nb::module_& module) {
  nb::class_<Step>(module, "ArrayStep")
      .def(nb::init<std::shared_ptr<Budget>, Node, size_t>())
      .def_prop_ro("nodes", &Step::nodes)
      .def("work", &Step::work)
      .def("add_average",
           [](Step& self, ArrayIn<Node> bases, size_t inner, size_t width, ArrayIn<Node> offsets,
              ArrayIn<double> probabilities) {
             self.add_average(
                 {self.nodes(), view(bases), inner, width, view(offsets), view(probabilities)});
           })
      .def("add_action",
           [](Step& self, int32_t action, ArrayIn<Node> targets, ArrayIn<double> rewards) {
             self.add_action(action, view(targets), view(rewards));
           })
      .def("add_window",
           [](Step& self, ArrayIn<Node> targets, ArrayIn<double> rewards, ArrayIn<int32_t> low,
              ArrayIn<int32_t> high, ArrayIn<int32_t> origin, ArrayIn<double> shift) {
             Window window;
             window.targets = copied(targets), window.rewards = copied(rewards);
             window.low = copied(low), window.high = copied(high);
             window.origin = copied(origin), window.shift = copied(shift);
             self.add_window(std::move(window));
           })
      .def("average", [](Step& self, ArrayOut values) { self.average(values_of(self, values)); })
      .def("average_at",
           [](Step& self, ArrayIn<Node> nodes, ArrayOut values) {
             self.average_at(within(nodes, self.states(), self.nodes()), values_of(self, values));
           })
      .def("best",
           [](Step& self, ArrayIn<double> values, double floor, Node first, ArrayOut result,
              Actions actions) {
             require(first + result.size() <= self.states() && actions.size() == result.size());
             self.best(values_of(self, values), floor, first, view(result), actions.data());
           })
      .def("mean",
           [](Step& self, ArrayIn<double> values, Node first, ArrayOut result) {
             require(first + result.size() <= self.states());
             return self.mean(values_of(self, values), first, view(result));
           })
      .def("follow",
           [](Step& self, ArrayIn<int32_t> actions, Node first) {
             require(first + actions.size() <= self.states());
             std::vector<Node> targets(actions.size());
             std::vector<double> rewards(actions.size());
             std::vector<uint8_t> is_replaced(actions.size());
             self.follow(view(actions), first, targets.data(), rewards.data(), is_replaced.data());
             return std::tuple(to_array(std::move(targets)), to_array(std::move(rewards)),
                               to_array(std::move(is_replaced)));
           })
      .def("chain",
           [](Step& self, ArrayIn<Node> targets, double discount) {
             require(targets.size() == self.states());
             for (const Node x : view(targets)) require(x == Step::kNone || x < self.nodes());
             Chain chain = self.chain(view(targets), discount);
             return std::tuple(to_array(std::move(chain.starts)),
                               to_array(std::move(chain.columns)),
                               to_array(std::move(chain.weights)));
           })
      .def("listed",
           [](Step& self, ArrayIn<Node> states, ArrayIn<double> shared) {
             require(shared.size() == 0 || shared.size() == self.states());
             auto [edges, actions, rewards] =
                 self.listed(within(states, 0, self.states()), view(shared));
             return std::tuple(to_array(std::move(edges.starts)),
                               to_array(std::move(edges.columns)),
                               to_array(std::move(edges.weights)), to_array(std::move(actions)),
                               to_array(std::move(rewards)));
           })
      .def("search",
           [](Step& self, ArrayIn<Node> first, size_t depth, bool forgets) {
             Layers layers = self.search(within(first, 0, self.states()), depth, forgets);
             return std::pair(to_array(std::move(layers.nodes)), to_array(std::move(layers.ends)));
           })
      .def("keep",
           [](Step& self, ArrayIn<Node> nodes) { self.keep(within(nodes, 0, self.nodes())); })
      .def("eliminate", [](Step& self, ArrayIn<double> values, ArrayIn<double> enough) {
        require(enough.size() == self.states());
        self.eliminate(values_of(self, values), enough.data());
      });
}

void bind_linear_system(nb::module_& module) {
  nb::class_<LinearSystem>(module, "LinearSystem")
      .def(
          "__init__",
          [](LinearSystem* self, std::shared_ptr<Budget> budget, size_t states,
             ArrayIn<int64_t> starts, ArrayIn<uint32_t> columns, ArrayIn<double> weights) {
            new (self)
                LinearSystem(std::move(budget), states, view(starts), view(columns), view(weights));
          },
          nb::keep_alive<1, 4>(), nb::keep_alive<1, 5>(), nb::keep_alive<1, 6>(), nb::arg(),
          nb::arg(), nb::arg().noconvert(), nb::arg().noconvert(), nb::arg().noconvert())
      .def("sweep",
           [](LinearSystem& self, ArrayIn<double> b, ArrayOut x, bool is_in_place) {
             require(b.size() == self.states() && x.size() == self.rows());
             return self.sweep(b.data(), x.data(), is_in_place);
           })
      .def(
          "step",
          [](LinearSystem& self, ArrayIn<double> b, ArrayIn<double> x, ArrayOut y, size_t threads) {
            require(b.size() == self.rows() && x.size() == self.rows() && y.size() == self.rows());
            return self.step(b.data(), x.data(), y.data(), threads);
          })
      .def("solve_banded",
           [](LinearSystem& self, ArrayIn<double> b, ArrayOut x, double most_work, bool is_ring) {
             require(b.size() == self.states() && x.size() == self.rows());
             return self.solve_banded(b.data(), x.data(), most_work, is_ring);
           })
      .def("solve_by_krylov",
           [](LinearSystem& self, ArrayIn<double> b, ArrayOut x, double precision, size_t steps) {
             require(b.size() == self.states() && x.size() == self.rows());
             return self.solve_by_krylov(b.data(), x.data(), precision, steps);
           })
      .def("eliminate", [](LinearSystem& self, ArrayIn<double> b, ArrayOut x, double most_work) {
        require(b.size() == self.states() && x.size() == self.rows());
        return self.eliminate(b.data(), x.data(), most_work);
      });
}

}  // namespace

void bind_array(nb::module_& module) {
  bind_step(module);
  bind_linear_system(module);
}

}  // namespace planner::python
