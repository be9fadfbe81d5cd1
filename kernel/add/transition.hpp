// Variables that are drawn anew, independently, each by its table. The others keep their value.
#pragma once

#include <deque>
#include <utility>
#include <vector>

#include "add/store.hpp"

namespace planner::add {

class Transition {
 public:
  // The tables of some variables, from the highest level down, as they are in some context: that
  // is, once the values of some of their parents are known. The last link holds no table, but what
  // is left of the care set.
  struct Tables {
    uint32_t level;
    Add table;
    Tables* rest;
    uint32_t first_test;             // the highest level that any of these tables tests
    std::vector<Tables*> cases;      // for each value at that level; null outside the care set
    std::vector<Tables*> longer;     // the lists whose `rest` this is
    bool stays_whole = false;        // once it has been refused a split
    Ref name = {};                   // equal lists of all transitions have the same
    uint64_t named_in = UINT64_MAX;  // the store's generation
  };

  // A result need only be right on the set `care`, which is used at the nodes of the `grouped`
  // variables.
  Transition(std::vector<std::pair<uint32_t, Add>> tables, Add care, std::vector<uint32_t> grouped)
      : tables(std::move(tables)), care(std::move(care)), grouped(std::move(grouped)) {}
  Transition(const Transition& other) : Transition(other.tables, other.care, other.grouped) {}

  const std::vector<std::pair<uint32_t, Add>> tables;  // by variable
  const Add care;
  const std::vector<uint32_t> grouped;

  // All the tables, in the store's present order. The other methods need this to be called first.
  Tables* whole() const;

  // Fills in `cases` and tells whether it has. The number of contexts can grow exponentially, so
  // only a few are followed at each level. A parent of just one table is not worth any, as the
  // function may not even depend on that table's variable.
  bool split(Tables& list) const {
    return !list.cases.empty() || (!list.stays_whole && try_to_split(list));
  }

  // With this in its memo key, an expectation is shared by all actions that agree in the context.
  Ref name_of(Tables& list) const {
    return list.named_in == care.store().generation() ? list.name : rename(list);
  }

  bool is_grouped(uint32_t level) const { return is_grouped_[level]; }

 private:
  Tables* link(uint32_t level, Ref table, Tables* rest) const;
  Tables* given(Tables* list, uint32_t level, uint32_t value) const;
  bool try_to_split(Tables& list) const;
  Ref rename(Tables& list) const;

  // These are kept from one expectation to the next, for as long as the order stays.
  mutable std::vector<uint32_t> order_, splits_;
  mutable std::vector<bool> is_grouped_;
  mutable std::deque<Tables> lists_;
  mutable std::vector<Tables*> last_links_;
  mutable Tables* whole_ = nullptr;
};

}  // namespace planner::add
