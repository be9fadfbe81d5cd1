// A diagram as arrays, children before parents, so that the root is the last node.
#pragma once

#include <cstdint>
#include <vector>

namespace planner {

struct Flat {
  std::vector<int32_t> tests;     // the variable of each node
  std::vector<int32_t> children;  // node by node: the index of a node, or ~index of a leaf
  std::vector<double> leaves;     // in order of first use

  size_t size() const { return tests.size() + leaves.size(); }
};

}  // namespace planner
