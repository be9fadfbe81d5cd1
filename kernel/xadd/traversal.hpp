// Reading a diagram: its parts, its range, and a point at which it is not zero.
#pragma once

#include "core/function_ref.hpp"
#include "xadd/store.hpp"

namespace planner::xadd {

struct Parts {
  std::vector<Edge> nodes, leaves;  // children before their parents
};

Parts parts_of(const Store& store, Edge f);

// Visits each leaf once for each region in which it is reached, as far as the regions differ in
// the variables of the leaf or of `also_read`.
void for_each_cell(Store& store, Edge f, Mask also_read, FunctionRef<void(Edge, Region)> visit);

struct Extent {
  geometry::Range finite;  // of the leaves that are not infinite
  bool has_minus_infinity = false, has_plus_infinity = false;
};

Extent extent_of(Store& store, Edge f);

// A point on a path to a leaf other than 0. Only tests that are not linear may be wrong there.
struct Example {
  std::map<uint32_t, uint32_t> finite;
  std::map<uint32_t, Rational> real;
};

std::optional<Example> example_of(Store& store, Edge f);

}  // namespace planner::xadd
