// A whole backup on dense tables, cut into slices that fit the processor's cache.
//
// A phase fixes some axes, its digits, to each of their values in turn, and runs its steps on what
// is left of the tables. Threads take different slices, and meet only at the end of a phase.
#pragma once

#include <span>
#include <variant>

#include "core/buffer.hpp"
#include "table/contraction.hpp"
#include "table/selection.hpp"

namespace planner::table {

// How far one step of each digit moves in a table.
using Strides = std::vector<size_t>;

struct Place {
  uint32_t buffer;
  Strides strides;
};

struct Average {
  Contraction contraction;
  Strides choice_strides;
};

// result[i] = source[places[i]], where `places` lists the slices one after another.
struct Gather {
  std::span<const uint32_t> places;
};

// result[first + i] = the sum over j of weights[j] * source[places[i * weights.size() + j]].
struct Means {
  std::span<const uint32_t> places;
  std::vector<double> weights;
  size_t first;
};

struct Step {
  Place source, result;
  size_t digits;  // it depends on at most this many first digits; other slices keep its result
  std::variant<Average, Gather, Means> work;
};

struct Phase {
  std::vector<size_t> arities;  // of the digits; the last changes fastest
  std::vector<Step> steps;
};

// Where an action's expectations are when a slice of the last phase is done, and its rewards: one
// for all entries, or one for each.
struct Action {
  Place futures;
  std::span<const double> rewards;
};

class Program {
 public:
  // Buffer 0 is the input. Each thread has its own copy of a buffer that is local.
  struct Size {
    size_t entries;
    bool is_local;
  };
  Program(std::shared_ptr<Budget> budget, const std::vector<Size>& buffers, size_t threads);
  Program(const Program&) = delete;

  // A step joins the last phase, and actions come after all phases. What would read or write
  // outside a buffer is refused, as the loops that run later check nothing.
  void add_phase(std::vector<size_t> arities) { phases_.push_back({std::move(arities), {}}); }
  void add_step(Step step);
  void add_action(Action action) { actions_.push_back(std::move(action)); }

  // The results list the slices of the last phase one after another. See `select`.
  void run(std::span<const double> input, Rule rule, double tie_floor, std::span<double> values,
           std::span<int32_t> choices);

 private:
  void check(const Place& place, size_t entries);

  std::vector<Phase> phases_;
  std::vector<Action> actions_;
  std::vector<size_t> sizes_;  // of the buffers; for the input, what the steps need
  std::shared_ptr<Budget> budget_;
  std::vector<Buffer<double>> memory_;
  std::vector<std::vector<double*>> buffers_;  // by thread
};

}  // namespace planner::table
