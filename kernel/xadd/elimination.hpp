// Maximising or integrating over a real variable, between bounds that depend on the others.
//
// The variable's tests must be linear in it, with a constant slope, or else `NotClosed` is thrown.
#pragma once

#include "xadd/store.hpp"

namespace planner::xadd {

struct Maximum {
  Edge diagram;
  exact::Extended
      steepness;  // a leaf that is a limit gains at most `nudge` times this on its notes
};

// The supremum over the variable's interval, where leaves are at most quadratic in it. Given a
// `nudge`, the smallest maximiser comes first in the notes of each leaf but minus infinity. Where
// there is none, the note steps in from the open end, by `nudge` (a variable) times the width.
Maximum max_out(Store& store, Edge f, uint32_t variable, std::optional<uint32_t> nudge);

Edge integrate(Store& store, Edge f, uint32_t variable);

}  // namespace planner::xadd
