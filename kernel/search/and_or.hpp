// Anytime search for marginal MAP in an AND/OR graph (Marinescu, Dechter and Ihler 2018).
// All numbers are natural logarithms.
#pragma once

#include <cmath>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "core/interner.hpp"

namespace planner::search {

using Values = std::vector<uint32_t>;  // one for each variable

struct LogTable {
  const double* entries;
  std::vector<std::pair<uint32_t, size_t>> strides;  // by variable

  double at(const Values& values) const {
    size_t place = 0;
    for (auto [variable, stride] : strides) place += values[variable] * stride;
    return entries[place];
  }
};

enum class Role { kChoice, kSmallSum, kLargeSum };

// A variable's place in the pseudo tree. The root is variable 0, and choices lie above all sums.
struct Site {
  Role role;
  uint32_t arity;
  std::vector<uint32_t> children;
  std::vector<uint32_t> context;  // the ancestors that matter; inside a sum, those that are summed
  std::vector<uint32_t> costs;    // tables that are known once it has a value
  std::vector<uint32_t> estimates;  // tables whose sum is at least the worth of its subtree
};

struct Range {
  double lower = -INFINITY, upper = INFINITY;

  bool is_closed() const { return upper <= lower; }
};

enum class Method { kBestFirst, kLearningDives, kStochasticBestFirst };

class AndOr {
 public:
  // Bounds on a large sum, given its context's values and the number of earlier visits.
  using Summer = std::function<Range(uint32_t variable, const Values& context, uint32_t visits)>;

  AndOr(std::vector<Site> sites, std::vector<LogTable> tables, Summer summer, uint64_t seed,
        Budget& budget);

  // Goes on for about this much of the budget's work, or until nothing is worth more than `known`.
  Range search(Method method, uint64_t work, double known);

  // The variables and values of the assignment that gives the lower bound.
  std::vector<std::pair<uint32_t, uint32_t>> best() const;

 private:
  struct Arc {  // an AND node
    double cost;
    Range range;
    Ids children;  // empty until it is opened
  };

  struct Node {  // an OR node, or a whole sum
    Ids key;     // its variable, then the packed values of the context
    mutable Range range;
    mutable std::vector<Arc> arcs;
    mutable uint32_t visits = 0;

    uint32_t variable() const { return key[0]; }
    bool operator==(const Node& other) const { return key == other.key; }
    uint64_t hash() const { return hash_of_ids(key); }
    size_t bytes() const { return 4 * key.size() + 200; }
  };

  struct Frame {
    Id node;
    int32_t value = -1;
    uint32_t next_child = 0;
  };

  void deepen(const Node& node, double floor);
  void dive_one_step(double temperature);
  int32_t pick(const Node& node, double temperature);

  bool expand(const Node& node, Values& values);
  void open(const Node& node, uint32_t value, Values& values);
  void refresh(const Node& node);
  Id node_for(uint32_t variable, const Values& values);
  double small_sum(uint32_t variable, Values& values);
  double total(const std::vector<uint32_t>& tables, const Values& values);

  std::vector<Site> sites_;
  std::vector<LogTable> tables_;
  Summer summer_;
  std::mt19937_64 random_;
  Budget& budget_;
  Interner<Node> nodes_;
  Values values_, dive_values_;
  std::vector<Frame> dive_;
  uint64_t dive_steps_ = 0, end_of_work_ = 0, sums_begun_ = 0;
  bool stops_at_a_tip_ = false;
  std::vector<std::vector<std::pair<uint64_t, double>>> partial_sums_;  // by variable and context
  Id root_;
};

}  // namespace planner::search
