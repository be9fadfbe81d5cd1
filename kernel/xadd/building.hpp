// Putting diagrams together, so that they are ordered, and have no test that could go.
#pragma once

#include "core/function_ref.hpp"
#include "xadd/store.hpp"

namespace planner::xadd {

// Gives the diagram for one outcome of a test, in the part of a region that has this outcome.
using CaseFor = FunctionRef<Edge(uint32_t, Region)>;

// The diagram with these cases. Outcomes that the region rules out are not asked for. The cases may
// hold inequalities that precede the test, but no finite test that does.
Edge branch(Store& store, Id test, Region region, CaseFor case_for);

// Branches on whether p > 0 or, unless strict, p >= 0. A case may be asked for several times.
Edge decide(Store& store, const Polynomial& p, bool is_strict, Region region, CaseFor case_for);

// `f`, which was built for a larger region, for this one.
Edge prune(Store& store, Edge f, Region region);

// `f` with each leaf replaced, under a name that stands for this way of replacing them.
Edge map_leaves(Store& store, Operation name, Edge f, Region region, Mask also_read,
                FunctionRef<Edge(Edge, Region)> replace);

}  // namespace planner::xadd
