#include "search/ssat.hpp"

#include <bit>
#include <numeric>
#include <span>

#include "exact/rational.hpp"

namespace planner::search {

namespace {

constexpr size_t kMostDepth = 2500;      // of branching; the stack holds little more
constexpr size_t kWeightOfAPair = 4096;  // a clause of two literals, where a branch forces one
constexpr size_t kVisitsInAStep = 12;    // to clauses, which take as long as a step of work

// Appends distinct numbers in rising order. `bits` has room for them all, and is left clear.
void append_sorted(std::span<const uint32_t> numbers, std::vector<uint64_t>& bits, Ids& key) {
  uint32_t least = UINT32_MAX;
  for (uint32_t number : numbers) {
    bits[number / 64] |= uint64_t(1) << number % 64;
    least = std::min(least, number);
  }
  size_t place = key.size();
  key.resize(place + numbers.size());
  for (size_t word = least / 64; place < key.size(); ++word)
    for (uint64_t rest = std::exchange(bits[word], 0); rest; rest &= rest - 1)
      key[place++] = Id(64 * word + std::countr_zero(rest));
}

}  // namespace

template <class Number>
Ssat<Number>::Ssat(std::vector<Variable> variables, std::vector<std::vector<Literal>> clauses,
                   Budget& budget)
    : variables_(std::move(variables)),
      clauses_(std::move(clauses)),
      budget_(budget),
      cache_(budget),
      partners_(2 * variables_.size()),
      occurrences_(2 * variables_.size()),
      tallies_(clauses_.size()),
      marks_(variables_.size()),
      met_(variables_.size() + 1),
      shrunk_(clauses_.size() + 1),
      bits_(std::max(variables_.size(), clauses_.size()) / 64 + 1) {
  for (uint32_t clause = 0; clause < clauses_.size(); ++clause) {
    const auto& literals = clauses_[clause];
    tallies_[clause].size = uint32_t(literals.size());
    for (size_t i = 0; i < literals.size(); ++i) {
      if (literals.size() == 2)
        partners_.at(literals[i]).push_back(literals[1 - i]);
      else
        occurrences_.at(literals[i]).push_back(clause);
    }
  }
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
    budget_.tick(1 + std::exchange(visits_, 0) / kVisitsInAStep);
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
    if (clauses_[i].size() == 1 && !is_set(clauses_[i][0])) is_possible &= force(clauses_[i][0]);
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
  marks_[literal / 2] = kSet + literal % 2;
  trail_.push_back(literal);
  for (uint32_t clause : occurrences_[literal]) ++tallies_[clause].trues;
  for (uint32_t clause : occurrences_[literal ^ 1]) ++tallies_[clause].falses;
  visits_ += occurrences_[literal].size() + occurrences_[literal ^ 1].size();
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
    for (Literal other : partners_[trail_[i] ^ 1])
      if (is_set(other) ? !is_true(other) : !force(other)) return false;
    for (uint32_t clause : occurrences_[trail_[i] ^ 1]) {
      if (const Tally& tally = tallies_[clause]; tally.trues > 0 || tally.falses + 1 < tally.size)
        continue;
      const auto& literals = clauses_[clause];
      const auto last = std::ranges::find_if(literals, [&](Literal x) { return !is_set(x); });
      if (last == literals.end() || !force(*last)) return false;
    }
  }
  return true;
}

template <class Number>
void Ssat<Number>::undo(size_t start) {
  for (; trail_.size() > start; trail_.pop_back()) {
    marks_[trail_.back() / 2] = 0;
    for (uint32_t clause : occurrences_[trail_.back()]) --tallies_[clause].trues;
    for (uint32_t clause : occurrences_[trail_.back() ^ 1]) --tallies_[clause].falses;
  }
}

// Finds the components, or gives false if it set pure literals instead. Only choices can be pure.
template <class Number>
bool Ssat<Number>::split(const Ids& key, std::vector<Part>& parts) {
  Ids pure;
  ++mark_;
  for (size_t i = 1; i <= key[0]; ++i) {
    if (marks_[key[i]] >= mark_) continue;
    if (Part part = gather(key[i], pure); !part.key.empty()) parts.push_back(std::move(part));
  }
  for (Literal literal : pure) set(literal);
  return pure.empty();
}

// The component of a variable, and the busiest variable of its outermost block.
template <class Number>
auto Ssat<Number>::gather(uint32_t first, Ids& pure) -> Part {
  std::tuple<int64_t, size_t, int64_t> best{INT64_MIN, 0, 0};
  Literal choice = 0;
  const uint64_t mark = mark_;
  size_t met = 0, shrunk = 0, visits = 0;
  const auto meet = [&](uint32_t variable) {  // with no branch, as none could be predicted
    met_[met] = variable;
    met += marks_[variable] < mark;
    marks_[variable] = std::max(marks_[variable], mark);
  };
  meet(first);
  for (size_t i = 0; i < met; ++i) {
    const uint32_t variable = met_[i];
    size_t counts[2] = {0, 0};
    for (Literal literal : {2 * variable, 2 * variable + 1}) {
      size_t count = 0;
      for (Literal other : partners_[literal]) {  // one that is set is true
        count += is_set(other) ? 0 : kWeightOfAPair;
        meet(other / 2);
      }
      for (uint32_t clause : occurrences_[literal]) {
        Tally& tally = tallies_[clause];
        if (tally.trues > 0) continue;
        count += tally.size - tally.falses == 2 ? kWeightOfAPair : 1 + (tally.falses > 0);
        if (std::exchange(tally.mark, mark) == mark) continue;
        shrunk_[shrunk] = clause;
        shrunk += tally.falses > 0;
        for (Literal other : clauses_[clause]) meet(other / 2);
      }
      counts[literal % 2] = count;
      visits += 2 + partners_[literal].size() + occurrences_[literal].size();
    }
    if (counts[0] + counts[1] == 0) return {};
    const auto& [block, quantifier, _] = variables_[variable];
    const Literal commoner = 2 * variable + (counts[1] >= counts[0]);
    if (quantifier == Quantifier::kMax && std::min(counts[0], counts[1]) == 0)
      pure.push_back(commoner);
    const std::tuple rank(-int64_t(block), counts[0] + counts[1], -int64_t(variable));
    if (rank > best) best = rank, choice = commoner ^ (quantifier == Quantifier::kMin);
  }
  visits_ += visits;
  Ids key;
  key.reserve(1 + met + shrunk);
  key.push_back(Id(met));
  append_sorted({met_.data(), met}, bits_, key);
  append_sorted({shrunk_.data(), shrunk}, bits_, key);
  return {std::move(key), choice};
}

template class Ssat<double>;
template class Ssat<exact::Rational>;

}  // namespace planner::search
