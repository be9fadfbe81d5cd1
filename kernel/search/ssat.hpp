// Stochastic SAT by search, with components, a cache, and windows as in alpha-beta pruning.
#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "core/interner.hpp"

namespace planner::search {

using Literal = uint32_t;  // twice the variable, plus 1 if it is true

enum class Quantifier { kMax, kMin, kMean };

template <class Number>
class Ssat {
 public:
  struct Variable {
    uint32_t block;  // the outermost is 0
    Quantifier quantifier;
    Number chance;  // of being true, strictly between 0 and 1
  };

  struct Result {
    Number lower = 0, upper = 1;
    Ids choices = {};  // literals of block 0 that earn `lower`, if that block maximises
  };

  // No clause is empty, or repeats a variable.
  Ssat(std::vector<Variable> variables, std::vector<std::vector<Literal>> clauses, Budget& budget);

  // The result is exact, or at most `low`, or at least `high`. If the budget stops the search, the
  // result holds what is proven so far, and the next call gets back there quickly.
  Result solve(const Number& low, const Number& high);

  void raise_stop() const {
    if (stop_) std::rethrow_exception(stop_);
  }

 private:
  static constexpr uint64_t kSet = uint64_t(1) << 63;

  struct Component {
    Ids key;  // the number of variables, the variables, and then the clauses that have shrunk
    mutable Result known = {};

    bool operator==(const Component& other) const { return key == other.key; }
    uint64_t hash() const { return hash_of_ids(key); }
    size_t bytes() const { return 5 * key.size() + 64; }
  };

  struct Part {
    Ids key;
    Literal first;  // to try
  };

  struct Tally {
    uint32_t trues = 0, falses = 0, size = 0;  // of a clause's literals
    uint64_t mark = 0;
  };

  Result of_part(Part part, const Number& low, const Number& high);
  Result branch(const Component& component, Literal first, const Number& low, const Number& high);
  Result assuming(std::optional<Literal> literal, const Ids& key, const Number& low,
                  const Number& high);
  Result of_rest(const Ids& key, size_t start, const Number& low, const Number& high);

  bool is_set(Literal literal) const { return marks_[literal / 2] >= kSet; }
  bool is_true(Literal literal) const { return marks_[literal / 2] == kSet + literal % 2; }

  void set(Literal literal);
  bool force(Literal literal);
  bool propagate(size_t start);
  void undo(size_t start);
  bool split(const Ids& key, std::vector<Part>& parts);
  Part gather(uint32_t first, Ids& pure);

  Number chance(Literal literal) const {
    const Number& of_true = variables_[literal / 2].chance;
    return literal % 2 ? of_true : Number(1) - of_true;
  }

  std::vector<Variable> variables_;
  std::vector<std::vector<Literal>> clauses_;
  Budget& budget_;
  Interner<Component> cache_;
  // By literal: the other literal of each clause of two, and the numbers of the other clauses.
  std::vector<std::vector<uint32_t>> partners_, occurrences_;
  std::vector<Tally> tallies_;  // by clause
  std::vector<Literal> trail_;
  // By variable: the last split that met it or, once it is set, a far larger code of its value.
  std::vector<uint64_t> marks_;
  std::vector<uint32_t> met_, shrunk_;  // room for the variables and the clauses of a component
  std::vector<uint64_t> bits_;          // room to sort them
  uint64_t mark_ = 0;
  size_t depth_ = 0, visits_ = 0;  // to clauses, since the budget was last told
  std::exception_ptr stop_;
};

}  // namespace planner::search
