// Merging the leaves of an XADD into planes (Vianna, Sanner and de Barros 2013).
#pragma once

#include "xadd/store.hpp"

namespace planner::xadd {

struct Merged {
  Edge diagram;
  Rational error;     // proven, everywhere in the box
  size_t kept_exact;  // finite leaves whose regions are curved or unbounded
};

// Neighbours are merged, the closest first, as long as one plane is within `allowed` of them all.
// A curved leaf may also become a plane on its own. Infinite leaves stay.
Merged merge_leaves(Store& store, Edge f, double allowed);

}  // namespace planner::xadd
