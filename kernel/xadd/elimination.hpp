// Maximising or integrating over a real variable, between bounds that depend on the others.
//
// The variable's tests must be linear in it, with a constant slope, or else `NotClosed` is thrown.
#pragma once

#include "xadd/store.hpp"

namespace planner::xadd {

struct Maximum {
  Edge diagram;
  exact::Extended
      steepness;  // a leaf that is a limit gains at most `epsilon` times this on its annotations
};

// The supremum over the variable's interval, where leaves are at most quadratic in it. Given an
// `epsilon`, the smallest maximiser comes first in the annotations of each leaf but minus infinity.
// Where there is none, the annotation steps in from the open end, by `epsilon` (a variable) times
// the width.
Maximum max_out(Store& store, Edge f, uint32_t variable, std::optional<uint32_t> epsilon);

Edge integrate(Store& store, Edge f, uint32_t variable);

}  // namespace planner::xadd
