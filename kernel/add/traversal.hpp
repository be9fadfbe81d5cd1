// Operations that visit each node of one ADD once.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "add/store.hpp"
#include "core/flat.hpp"

namespace planner::add {

Flat flatten(Store& store, Ref f);

// The distinct values, ascending.
std::vector<double> leaves(Store& store, Ref f);

// The smallest and the largest value.
std::pair<double, double> bounds(Store& store, Ref f);

// `f` with the i-th smallest of its values replaced by `values[i]`.
Ref relabel(Store& store, Ref f, std::span<const double> values);

// Merges values that differ only by rounding, and gives the furthest that any value moved.
// Rounding to a grid would not do: it splits the values that straddle one of its lines.
std::pair<Ref, double> merge_ties(Store& store, Ref f);
double merge_ties(std::vector<double>& values);

// Gives every diagram of the store the new order. If it throws, they all keep the old one.
// `also` is the part of this change that a store on top of this one has to make.
void reorder(Store& store, std::vector<uint32_t> variables, const std::function<void()>& also = {});

// The variables and values along one path to a leaf that is not 0.
std::vector<std::pair<uint32_t, uint32_t>> witness(const Store& store, Ref f);

}  // namespace planner::add
