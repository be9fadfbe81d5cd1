// Runs a model's guards and updates on packed states.
//
// planner/compiler/reachability/program.py writes the code. A node is an `Op` and then its
// operands, and is known by its place in the code. A field is three numbers: a word, a shift and a
// mask. The words are those of the state, then one for the action, then the next state and the
// draws.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace planner::sparse {

enum class Op : int64_t {
  // These choose another node, which is a value or a statement.
  kIf,      // test, then, otherwise
  kSwitch,  // field, first position, count, otherwise, nodes
  kFirst,   // otherwise, list: the first entry whose test holds
  kFault,
  // Values. A count comes before the operands of those that take any number.
  kNumber,  // the bits of a double
  kRead,    // field, what is added to the position
  kAmong,   // field, a bit for each position
  kWithin,  // field, the first position, and how many follow it
  kAnd,
  kOr,
  kSum,
  kProduct,
  kMin,
  kMax,
  kNot,
  kNegative,
  kAbs,
  kFloor,
  kCeil,
  kSqrt,
  kExp,
  kLog,
  kEqual,
  kUnequal,
  kLess,
  kAtMost,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  // Statements. Most name the next one first.
  kEnd,
  kReturn,
  kCall,     // next, statements that draw nothing
  kPut,      // next, word, the bits that are kept, the bits that are set
  kSet,      // next, field, the least value, the count of values, value
  kPay,      // next, value
  kDraw,     // count, and for each outcome the bits of its probability and a statement
  kWeighted  // whether to normalise, whether tiny weights are in doubt, list of weights
};

// A list is a count of blocks, and the place of each. A block has a bit for each of its entries, a
// count of variables, each variable's field and the place of its table, and then a test and a node
// for each entry. A table tells for each position which entries may hold. A test of 0 always does.

// The moves of some states, with the keys of their successors.
struct Successors {
  struct Move {
    int32_t action;
    uint32_t end;  // of its branches
    double reward;
  };

  std::vector<uint32_t> ends;  // of the moves of each state
  std::vector<Move> moves;
  std::vector<uint64_t> keys;
  std::vector<double> chances;
  std::vector<uint32_t> hashes;
};

struct Code {
  std::vector<int64_t> nodes;
  size_t width, words;  // of a state, and of all fields
  int64_t terminal, actions;
};

class alignas(64) Machine {
 public:
  static constexpr int kNoFault = -2, kOfState = -1, kTooMany = -3;

  explicit Machine(const Code& code);

  // Adds a state's moves to `found`. Gives `kNoFault`, or else the action that has the fault.
  int expand(const uint64_t* state);
  // NaN stands for a fault.
  double value_at(const uint64_t* state, int64_t node);

  Successors found;
  size_t most_branches = 0;  // in `found`, beyond which `expand` gives `kTooMany`
  double cancelled = 0;  // the largest sum of the sizes of a reward's terms, if their signs differ
  size_t roundings = 0;  // a bound on those of one probability or reward

 private:
  uint64_t position(const int64_t* field) const { return words_[field[0]] >> field[1] & field[2]; }
  double value(int64_t node);
  bool holds(int64_t node);
  double computed(const int64_t* node);
  int64_t chosen(const int64_t* node);
  template <class Visit>
  void for_each(const int64_t* list, Visit visit);
  void run(int64_t node, double chance, size_t roundings);
  void draw_weighted(const int64_t* node, double chance, size_t roundings);
  size_t save();
  void restore(size_t saved);
  double fault() { return has_fault_ = true, 0; }

  const int64_t* code_;
  const Code& layout_;
  size_t width_;
  std::vector<uint64_t> words_, saved_;
  std::vector<std::pair<double, int64_t>> weights_;
  double reward_ = 0, size_ = 0;
  size_t most_roundings_ = 0;
  bool has_fault_ = false;
};

}  // namespace planner::sparse
