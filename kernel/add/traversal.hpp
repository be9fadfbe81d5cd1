// Operations that visit each node of one ADD once.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "add/store.hpp"

namespace planner::add {

// A diagram as arrays, children before parents, so that the root is the last node.
struct Flat {
  std::vector<int32_t> tests;     // the variable of each node
  std::vector<int32_t> children;  // node by node: the index of a node, or ~index of a leaf
  std::vector<double> leaves;     // in order of first use
};

Flat flatten(const Store& store, Ref f);

// The distinct values, ascending.
std::vector<double> leaves(const Store& store, Ref f);

// The smallest and the largest value.
std::pair<double, double> bounds(const Store& store, Ref f);

// `f` with the i-th smallest of its values replaced by `values[i]`.
Ref relabel(Store& store, Ref f, std::span<const double> values);

// Merges values that differ only by rounding, and gives the furthest that any value moved.
// Rounding to a grid would not do: it splits the values that straddle one of its lines.
std::pair<Ref, double> merge_ties(Store& store, Ref f);

// The variables and values along one path to a leaf that is not 0.
std::vector<std::pair<uint32_t, uint32_t>> witness(const Store& store, Ref f);

}  // namespace planner::add
