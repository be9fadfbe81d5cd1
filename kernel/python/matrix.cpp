#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "matrix/pairs.hpp"
#include "matrix/rows.hpp"
#include "python/bindings.hpp"

namespace planner::python {

using namespace matrix;

namespace {

template <class T>
using Out = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Dense = nb::ndarray<const double, nb::ndim<2>, nb::device::cpu>;
using Sparse = std::tuple<ArrayIn<int64_t>, ArrayIn<int32_t>, ArrayIn<double>>;

void require(bool fits) {
  if (!fits) throw std::invalid_argument("an array does not fit the matrix");
}

std::span<const int64_t> pairs_of(const Pairs& self, const ArrayIn<int64_t>& pairs) {
  require(std::ranges::all_of(view(pairs), [&](int64_t x) { return x < int64_t(self.pairs()); }));
  return view(pairs);
}

int64_t copy(Budget& budget, const std::vector<Dense>& dense, const std::vector<Sparse>& sparse,
             ArrayIn<int32_t> blocks, ArrayIn<int32_t> rows, size_t width, double tolerance,
             Out<int64_t> starts, Out<uint32_t> columns, ArrayOut chances, size_t threads) {
  std::vector<Block> sources;
  for (const Dense& each : dense) {
    require(each.shape(1) == width && (width == 1 || each.stride(1) == 1) && each.stride(0) >= 0);
    sources.push_back({each.shape(0), size_t(each.stride(0)), each.data(), {}, {}});
  }
  for (const auto& [ends, places, data] : sparse) {
    require(ends.size() > 0 && places.size() == data.size());
    sources.push_back({ends.size() - 1, 0, data.data(), view(ends), view(places)});
  }
  return copy_rows(budget, sources, view(blocks), view(rows), width, tolerance, view(starts),
                   view(columns), view(chances), threads);
}

}  // namespace

void bind_matrix(nb::module_& module) {
  module.def("copy_rows", &copy);
  nb::class_<Pairs>(module, "Pairs")
      .def(
          "__init__",
          [](Pairs* self, std::shared_ptr<Budget> budget, ArrayIn<int64_t> firsts,
             ArrayIn<double> rewards, ArrayIn<int64_t> starts, ArrayIn<uint32_t> columns,
             ArrayIn<double> chances, size_t threads) {
            new (self) Pairs(std::move(budget), view(firsts), view(rewards), view(starts),
                             view(columns), view(chances), threads);
          },
          nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>(), nb::keep_alive<1, 5>(),
          nb::keep_alive<1, 6>(), nb::keep_alive<1, 7>(), nb::arg(), nb::arg().noconvert(),
          nb::arg().noconvert(), nb::arg().noconvert(), nb::arg().noconvert(),
          nb::arg().noconvert(), nb::arg())
      .def("best",
           [](Pairs& self, ArrayIn<double> future, double discount, double floor, double drift,
              double margin, ArrayOut ceilings, ArrayOut values, Out<int64_t> policy,
              bool has_values) {
             require(future.size() == self.states() && values.size() == self.states() &&
                     policy.size() == self.states() && ceilings.size() == self.pairs());
             self.best(future.data(), discount, floor, drift, margin, ceilings.data(),
                       values.data(), policy.data(), has_values);
           })
      .def("improve",
           [](Pairs& self, double discount, double floor, ArrayOut values, Out<int64_t> policy) {
             require(values.size() == self.states() && policy.size() == self.states());
             self.improve(discount, floor, values.data(), policy.data());
           })
      .def("follow",
           [](Pairs& self, ArrayIn<int64_t> pairs, ArrayIn<double> future, double discount,
              ArrayOut values) {
             require(future.size() == self.states() && values.size() == pairs.size());
             self.follow(pairs_of(self, pairs), future.data(), discount, values.data());
           })
      .def("widest", &Pairs::widest)
      .def("chain",
           [](Pairs& self, ArrayIn<int64_t> policy, double discount, Out<int64_t> written,
              Out<int64_t> starts, Out<uint32_t> columns, ArrayOut weights, ArrayOut rewards) {
             const size_t count = self.states();
             require(policy.size() == count && written.size() == count && rewards.size() == count);
             require(starts.size() == count + 1 && columns.size() == weights.size());
             return self.chain(pairs_of(self, policy), written.data(), discount, starts.data(),
                               view(columns), weights.data(), rewards.data());
           });
}

}  // namespace planner::python
