// MADCAP: merging similar nodes from the bottom up (Sanner, Uther and Delgado 2010).
#pragma once

#include "aadd/store.hpp"

namespace planner::aadd {

// A simpler diagram within `allowed` of `f`, in which no one merge costs more than `each`,
// or moves a node by more than this `share` of the size of its own values.
Result madcap(Store& store, Edge f, double allowed, double each, double share);

}  // namespace planner::aadd
