#include <nanobind/stl/tuple.h>

#include <cmath>

#include "inference/bucket.hpp"
#include "inference/ordering.hpp"
#include "python/bindings.hpp"

namespace planner::python {

using namespace inference;

namespace {

using AnyArray = nb::ndarray<const double, nb::device::cpu>;

// `places` tells, for each axis of each table, which of the bucket's axes it is.
Bucket bucket_of(const std::vector<AnyArray>& tables,
                 const std::vector<std::vector<size_t>>& places,
                 const std::vector<size_t>& arities) {
  Bucket bucket{{}, arities};
  for (size_t k = 0; k < tables.size(); ++k) {
    Operand& operand =
        bucket.operands.emplace_back(tables[k].data(), std::vector<size_t>(arities.size()));
    for (size_t axis = 0; axis < tables[k].ndim(); ++axis) {
      const size_t place = places.at(k).at(axis);
      if (tables[k].shape(axis) != arities.at(place)) throw nb::value_error("an axis does not fit");
      operand.strides[place] = size_t(tables[k].stride(axis));
    }
  }
  return bucket;
}

// Scales the largest entry to 1. Gives what it was, and the smallest positive entry now.
std::pair<double, double> rescale(ArrayOut table) {
  double most = 0, least = INFINITY;
  for (double x : view(table)) most = std::max(most, x), least = std::min(least, x > 0 ? x : least);
  if (most == 0) return {0, 1};
  for (double& x : view(table)) x /= most;
  return {most, least / most};
}

}  // namespace

void bind_inference(nb::module_& module) {
  module.def("greedy_order",
             [](std::vector<double> bits, std::vector<std::vector<uint32_t>> scopes,
                std::vector<int32_t> phases, std::vector<std::pair<uint32_t, uint32_t>> precedences,
                uint32_t attempt, double most_cost, Budget& budget) {
               const Graph graph{std::move(bits), std::move(scopes), std::move(phases),
                                 std::move(precedences)};
               const Ordering found = greedy_order(graph, attempt, most_cost, budget);
               return std::tuple(found.variables, found.widest_bits, found.cost);
             });
  module.def("eliminate_from_tables", [](const std::vector<AnyArray>& tables,
                                         const std::vector<std::vector<size_t>>& places,
                                         const std::vector<size_t>& arities, bool are_logs,
                                         double weight, ArrayOut result, size_t threads,
                                         const Budget& budget) {
    bucket_of(tables, places, arities).eliminate(are_logs, weight, view(result), threads, budget);
  });
  module.def("rescale", rescale);
}

}  // namespace planner::python
