#include "search/ssat.hpp"

#include <numeric>

#include "exact/rational.hpp"

namespace planner::search {

namespace {

constexpr size_t kMostDepth = 2500;      // of branching; the stack holds little more
constexpr size_t kWeightOfAPair = 4096;  // a clause of two literals, where a branch forces one

}  // namespace

template <class Number>
Ssat<Number>::Ssat(std::vector<Variable> variables, std::vector<std::vector<Literal>> clauses,
                   Budget& budget)
    : variables_(std::move(variables)),
      clauses_(std::move(clauses)),
      budget_(budget),
      cache_(budget),
      occurrences_(2 * variables_.size()),
      true_counts_(clauses_.size()),
      false_counts_(clauses_.size()),
      is_set_(variables_.size()),
      variable_marks_(variables_.size()),
      clause_marks_(clauses_.size()) {
  for (uint32_t clause = 0; clause < clauses_.size(); ++clause)
    for (Literal literal : clauses_[clause]) occurrences_.at(literal).push_back(clause);
}

template <class Number>
auto Ssat<Number>::solve(const Number& low, const Number& high) -> Result {
  stop_ = nullptr;
  Ids all(variables_.size() + 1, Id(variables_.size()));
  std::iota(all.begin() + 1, all.end(), 0);
  return assuming({}, all, low, high);
}

template <class Number>
auto Ssat<Number>::of_part(Part part, const Number& low, const Number& high) -> Result {
  if (stop_) return {};
  const Component* component = nullptr;
  try {
    budget_.tick(part.key.size());
    if (depth_ > kMostDepth) throw std::bad_alloc();
    component = &cache_[cache_.intern({std::move(part.key)})];
  } catch (...) {
    stop_ = std::current_exception();
    return {};
  }
  Result& known = component->known;
  if (known.lower < known.upper && low < known.upper && known.lower < high) {
    ++depth_;
    Result found = branch(*component, part.first, low, high);
    --depth_;
    known.upper = std::min(known.upper, found.upper);
    if (known.lower < found.lower)
      known.lower = found.lower, known.choices = std::move(found.choices);
  }
  return known;
}

template <class Number>
auto Ssat<Number>::branch(const Component& component, Literal first, const Number& low,
                          const Number& high) -> Result {
  const Ids& key = component.key;
  const Quantifier quantifier = variables_[first / 2].quantifier;
  if (quantifier == Quantifier::kMean) {
    const Number p = chance(first), q = chance(first ^ 1);
    const Result a = assuming(first, key, (low - q) / p, high / p);
    const Result b = assuming(first ^ 1, key, (low - p * a.upper) / q, (high - p * a.lower) / q);
    // This way, two certain branches give exactly 1.
    const auto mean = [&](const Number& x, const Number& y) { return x == y ? x : p * x + q * y; };
    return {mean(a.lower, b.lower), mean(a.upper, b.upper)};
  }
  Result a = assuming(first, key, low, high);
  if (quantifier == Quantifier::kMin) {
    const Result b = assuming(first ^ 1, key, low, a.upper < low ? low : std::min(high, a.upper));
    return {std::min(a.lower, b.lower), std::min(a.upper, b.upper)};
  }
  const Number floor = a.lower < high ? std::max(low, a.lower) : Number(1);
  Result b = assuming(first ^ 1, key, floor, high);
  const Number upper = std::max(a.upper, b.upper);
  Result& better = a.lower < b.lower ? b : a;
  return {better.lower, upper, std::move(better.choices)};
}

template <class Number>
auto Ssat<Number>::assuming(std::optional<Literal> literal, const Ids& key, const Number& low,
                            const Number& high) -> Result {
  if (!(low < Number(1) && Number(0) < high && low < high)) return {};
  const size_t start = trail_.size();
  bool is_possible = true;
  if (literal) set(*literal);
  for (size_t i = 0; !literal && i < clauses_.size(); ++i)
    if (clauses_[i].size() == 1 && !is_set_[clauses_[i][0] / 2])
      is_possible &= force(clauses_[i][0]);
  Result result{0, 0};
  if (is_possible && propagate(start)) {
    result = of_rest(key, start + literal.has_value(), low, high);
    for (size_t i = start; i < trail_.size(); ++i)
      if (variables_[trail_[i] / 2].block == 0) result.choices.push_back(trail_[i]);
  }
  undo(start);
  return result;
}

// The chances of the literals that were forced since `start`, times the value of each component.
template <class Number>
auto Ssat<Number>::of_rest(const Ids& key, size_t start, const Number& low, const Number& high)
    -> Result {
  Result product{1, 1};
  for (size_t i = start; i < trail_.size(); ++i)
    if (variables_[trail_[i] / 2].quantifier == Quantifier::kMean)
      product.upper = product.lower = product.lower * chance(trail_[i]);
  std::vector<Part> parts;
  while (low < product.upper && !split(key, parts)) parts.clear();
  if (!(low < product.upper)) return {0, product.upper};
  std::ranges::stable_sort(parts, {}, [](const Part& part) { return part.key.size(); });
  for (Part& part : parts) {
    if (!(low < product.upper && Number(0) < product.upper)) return {0, product.upper};
    const bool decides = &part == &parts.back() && Number(0) < product.lower;
    const Result found =
        of_part(std::move(part), low / product.upper, decides ? high / product.lower : Number(2));
    product.lower = product.lower * found.lower, product.upper = product.upper * found.upper;
    product.choices += found.choices;
  }
  return product;
}

template <class Number>
void Ssat<Number>::set(Literal literal) {
  is_set_[literal / 2] = true;
  trail_.push_back(literal);
  for (uint32_t clause : occurrences_[literal]) ++true_counts_[clause];
  for (uint32_t clause : occurrences_[literal ^ 1]) ++false_counts_[clause];
}

// Sets the literal of a unit clause. Gives false if it is the adversary's, who will falsify it.
template <class Number>
bool Ssat<Number>::force(Literal literal) {
  set(literal);
  return variables_[literal / 2].quantifier != Quantifier::kMin;
}

template <class Number>
bool Ssat<Number>::propagate(size_t start) {
  for (size_t i = start; i < trail_.size(); ++i) {
    for (uint32_t clause : occurrences_[trail_[i] ^ 1]) {
      const auto& literals = clauses_[clause];
      if (true_counts_[clause] > 0 || false_counts_[clause] + 1 < literals.size()) continue;
      const auto last = std::ranges::find_if(literals, [&](Literal x) { return !is_set_[x / 2]; });
      if (last == literals.end() || !force(*last)) return false;
    }
  }
  return true;
}

template <class Number>
void Ssat<Number>::undo(size_t start) {
  for (; trail_.size() > start; trail_.pop_back()) {
    is_set_[trail_.back() / 2] = false;
    for (uint32_t clause : occurrences_[trail_.back()]) --true_counts_[clause];
    for (uint32_t clause : occurrences_[trail_.back() ^ 1]) --false_counts_[clause];
  }
}

// Finds the components, or gives false if it set pure literals instead. Only choices can be pure.
template <class Number>
bool Ssat<Number>::split(const Ids& key, std::vector<Part>& parts) {
  Ids pure;
  ++mark_;
  for (size_t i = 1; i <= key[0]; ++i) {
    if (is_set_[key[i]] || variable_marks_[key[i]] == mark_) continue;
    if (Part part = gather(key[i], pure); !part.key.empty()) parts.push_back(std::move(part));
  }
  for (Literal literal : pure) set(literal);
  return pure.empty();
}

// The component of a variable, and the busiest variable of its outermost block.
template <class Number>
auto Ssat<Number>::gather(uint32_t first, Ids& pure) -> Part {
  Ids key{0, first}, shrunk;
  std::tuple<int64_t, size_t, int64_t> best{INT64_MIN, 0, 0};
  Literal choice = 0;
  variable_marks_[first] = mark_;
  for (size_t i = 1; i < key.size(); ++i) {
    const uint32_t variable = key[i];
    size_t counts[2] = {0, 0};
    for (Literal literal : {2 * variable, 2 * variable + 1}) {
      for (uint32_t clause : occurrences_[literal]) {
        if (true_counts_[clause] > 0) continue;
        const size_t left = clauses_[clause].size() - false_counts_[clause];
        counts[literal % 2] += left == 2 ? kWeightOfAPair : false_counts_[clause] > 0 ? 2 : 1;
        if (std::exchange(clause_marks_[clause], mark_) == mark_) continue;
        if (false_counts_[clause] > 0) shrunk.push_back(clause);
        for (Literal other : clauses_[clause])
          if (!is_set_[other / 2] && std::exchange(variable_marks_[other / 2], mark_) != mark_)
            key.push_back(other / 2);
      }
    }
    if (counts[0] + counts[1] == 0) return {};
    const auto& [block, quantifier, _] = variables_[variable];
    const Literal commoner = 2 * variable + (counts[1] >= counts[0]);
    if (quantifier == Quantifier::kMax && std::min(counts[0], counts[1]) == 0)
      pure.push_back(commoner);
    const std::tuple rank(-int64_t(block), counts[0] + counts[1], -int64_t(variable));
    if (rank > best) best = rank, choice = commoner ^ (quantifier == Quantifier::kMin);
  }
  key[0] = Id(key.size() - 1);
  std::sort(key.begin() + 1, key.end());
  std::ranges::sort(shrunk);
  return {key + shrunk, choice};
}

template class Ssat<double>;
template class Ssat<exact::Rational>;

}  // namespace planner::search
