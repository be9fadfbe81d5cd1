// Pointwise operations on two ADDs.
#pragma once

#include "add/store.hpp"

namespace planner::add {

Ref plus(Store& store, Ref f, Ref g);

// Equal values differ by 0, even infinite ones.
Ref minus(Store& store, Ref f, Ref g);

// 0 times infinity is 0.
Ref times(Store& store, Ref f, Ref g);

Ref maximum(Store& store, Ref f, Ref g);

// 1 where f is above g by more than kTie * max(|f|, |g|, floor), else 0.
Ref exceeds(Store& store, Ref f, Ref g, double floor);

// Values this close, relative to their size, are taken to differ only by rounding.
constexpr double kTie = 0x1p-46;

}  // namespace planner::add
