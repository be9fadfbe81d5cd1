// Operations that visit each node of one AADD once, and conversions to and from ADDs.
#pragma once

#include <vector>

#include "aadd/store.hpp"
#include "core/flat.hpp"

namespace planner::aadd {

// One offset and scale for each of the children, and then those of the root.
struct AffineFlat : Flat {
  std::vector<double> offsets, scales;
};

// Where the ADD `infinite` is minus infinity and not 0, so is the flat diagram.
AffineFlat flatten(Store& store, Edge f, Ref infinite);

// The nodes below `f`, children first.
std::vector<Ref> nodes_of(Store& store, Edge f);

// `f` must be finite.
Result from_add(Store& store, Ref f);

// Errs by two roundings for each level.
Ref to_add(Store& store, Edge f);

// Writes the diagram's values as a table over variables that are in the store's order.
void to_dense(Store& store, Edge f, std::span<const uint32_t> variables, std::span<double> table);

// Gives every diagram of this store and of its ADD store the new order, and tells the largest
// error that this caused, relative to a diagram's range. If it throws, all keep the old order.
double reorder(Store& store, std::vector<uint32_t> variables);

}  // namespace planner::aadd
