// MADCAP: merging similar nodes from the bottom up (Sanner, Uther and Delgado 2010).
#pragma once

#include "aadd/store.hpp"

namespace planner::aadd {

// A simpler diagram within `allowed` of `f`, in which no one merge costs more than `each`.
Result madcap(Store& store, Edge f, double allowed, double each);

}  // namespace planner::aadd
