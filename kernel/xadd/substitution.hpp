// Replacing real variables by diagrams, and averaging finite ones out, all at once.
#pragma once

#include <map>

#include "xadd/store.hpp"

namespace planner::xadd {

struct Substitution {
  std::map<uint32_t, std::vector<Edge>> chances;  // for a finite variable, those of its values
  std::map<uint32_t, Edge> values;                // for a real variable; all leaves are finite
};

// What replaces a variable may read any variable, and is not itself substituted.
Edge substitute(Store& store, Edge f, const Substitution& substitution);

}  // namespace planner::xadd
