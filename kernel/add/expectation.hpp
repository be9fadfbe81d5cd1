// Expectations of ADDs, with no primed copy of the variables and no product diagrams.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "add/store.hpp"

namespace planner::add {

// The sum over v of P(v) * cases[v], where the leaves of `table` name the rows P (see rows.hpp).
// A case of probability 0 is never visited. With certain rows this is if-then-else.
Ref mix(Store& store, Ref table, std::span<const Ref> cases);

// The index of the value of the variable at `level`: also the table that leaves it unchanged.
Ref identity(Store& store, uint32_t level);

// Variables that are drawn anew, independently, each with its table. The others keep their value.
struct Transition {
  std::vector<std::pair<uint32_t, Add>> tables;

  // The result need only be right on this set, which is used at the nodes of these variables.
  std::optional<Add> care;
  std::vector<uint32_t> grouped;
};

// A transition, laid out for one operation.
class TablesByLevel {
 public:
  TablesByLevel(Store& store, const Transition& transition);

  // Whether no variable at or below the level is drawn anew.
  bool leaves_unchanged(uint32_t level) const { return level >= unchanged_from_; }

  Ref at(uint32_t level) {
    if (!tables_[level]) tables_[level] = identity(store_, level);
    return *tables_[level];
  }

  Ref care_at(uint32_t level) const { return is_grouped_[level] ? care_ : Ref::leaf(1); }

  // Names the tables at and below the level, which are all that a node's expectation depends on.
  // With this in its memo key, actions that differ only further up share the result.
  Ref suffix(uint32_t level) const { return suffixes_[level]; }

 private:
  Store& store_;
  std::vector<std::optional<Ref>> tables_;
  std::vector<Ref> suffixes_;
  std::vector<bool> is_grouped_;
  Ref care_;
  uint32_t unchanged_from_ = 0;
};

// The expected value of `f` after the transition, as a function of the variables before it.
Ref expect(Store& store, Ref f, const Transition& transition);

}  // namespace planner::add
