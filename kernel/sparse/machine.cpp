#include "sparse/machine.hpp"

#include <bit>

#include "core/ties.hpp"

namespace planner::sparse {

namespace {

// As in planner/compiler/causes.py.
constexpr double kSumTolerance = 1e-9, kRangeTolerance = 1e-12;
constexpr size_t kPadding = 16;  // words, so that no two threads write to one line of the cache

}  // namespace

Machine::Machine(const Code& code)
    : code_(code.nodes.data()), layout_(code), width_(code.width), words_(code.words + kPadding) {
  saved_.reserve(4 * kPadding);
}

// `visit(number, test, node)` tells whether to stop.
template <class Visit>
inline void Machine::for_each(const int64_t* list, Visit visit) {
  for (int64_t b = 0, first = 0; b < list[0]; ++b) {
    const int64_t* block = code_ + list[1 + b];
    const int64_t* entries = block + 2 + 4 * block[1];
    uint64_t open = block[0];
    for (const int64_t* field = block + 2; field < entries && open; field += 4)
      open &= code_[field[3] + position(field)];
    for (; open; open &= open - 1) {
      const int i = std::countr_zero(open);
      if (visit(first + i, entries[2 * i], entries[2 * i + 1])) return;
    }
    first += std::bit_width(uint64_t(block[0]));
  }
}

inline double Machine::value(int64_t at) {
  const int64_t* node = code_ + at;
  if (Op(node[0]) == Op::kRead) return double(int64_t(position(node + 1)) + node[4]);
  if (Op(node[0]) == Op::kNumber) return std::bit_cast<double>(node[1]);
  return computed(node);
}

inline bool Machine::holds(int64_t at) {
  const int64_t* node = code_ + at;
  if (Op(node[0]) == Op::kAmong) return node[4] >> position(node + 1) & 1;
  if (Op(node[0]) == Op::kWithin) return position(node + 1) - node[4] <= uint64_t(node[5]);
  return computed(node) != 0;
}

inline int64_t Machine::chosen(const int64_t* node) {
  if (Op(node[0]) == Op::kIf) return holds(node[1]) ? node[2] : node[3];
  if (Op(node[0]) == Op::kSwitch) {
    const uint64_t index = position(node + 1) - node[4];
    return index < uint64_t(node[5]) ? node[7 + index] : node[6];
  }
  int64_t first = node[1];
  for_each(node + 2, [&](int64_t, int64_t test, int64_t result) {
    return (!test || holds(test)) && (first = result, true);
  });
  return first;
}

double Machine::computed(const int64_t* node) {
  const auto folded = [&](auto combine) {
    double result = value(node[2]);
    for (int64_t i = 1; i < node[1]; ++i) result = combine(result, value(node[2 + i]));
    return result;
  };
  const auto finite = [&](double x) { return std::isfinite(x) ? x : fault(); };
  switch (Op(node[0])) {
    case Op::kIf:
    case Op::kSwitch:
    case Op::kFirst:
      return value(chosen(node));
    case Op::kNumber:
    case Op::kRead:
      return value(node - code_);
    case Op::kAmong:
    case Op::kWithin:
      return holds(node - code_);
    case Op::kAnd:
      for (int64_t i = 0; i < node[1]; ++i)
        if (!holds(node[2 + i])) return 0;
      return 1;
    case Op::kOr:
      for (int64_t i = 0; i < node[1]; ++i)
        if (holds(node[2 + i])) return 1;
      return 0;
    case Op::kSum:
      return finite(folded([](double x, double y) { return x + y; }));
    case Op::kProduct:
      return finite(folded([](double x, double y) { return x * y; }));
    case Op::kMin:
      return folded([](double x, double y) { return std::min(x, y); });
    case Op::kMax:
      return folded([](double x, double y) { return std::max(x, y); });
    case Op::kNot:
      return !holds(node[1]);
    case Op::kNegative:
      return -value(node[1]);
    case Op::kAbs:
      return std::abs(value(node[1]));
    case Op::kFloor:
      return std::floor(value(node[1]));
    case Op::kCeil:
      return std::ceil(value(node[1]));
    case Op::kSqrt:
      return finite(std::sqrt(value(node[1])));
    case Op::kExp:
      return finite(std::exp(value(node[1])));
    case Op::kLog:
      return finite(std::log(value(node[1])));
    case Op::kEqual:
      return value(node[1]) == value(node[2]);
    case Op::kUnequal:
      return value(node[1]) != value(node[2]);
    case Op::kLess:
      return value(node[1]) < value(node[2]);
    case Op::kAtMost:
      return value(node[1]) <= value(node[2]);
    case Op::kDivide:
      return finite(value(node[1]) / value(node[2]));
    case Op::kPower:
      return finite(std::pow(value(node[1]), value(node[2])));
    case Op::kFloorDivide:
    case Op::kModulo: {  // of integers, with Python's signs
      const int64_t x = int64_t(value(node[1])), y = int64_t(value(node[2]));
      if (y == 0) return fault();
      const int64_t rest = x % y + (x % y && (x < 0) != (y < 0) ? y : 0);
      return double(Op(node[0]) == Op::kModulo ? rest : (x - rest) / y);
    }
    default:
      return fault();
  }
}

inline size_t Machine::save() {
  const size_t start = saved_.size();
  for (size_t i = width_ + 1; i < layout_.words; ++i) saved_.push_back(words_[i]);
  return start;
}

inline void Machine::restore(size_t saved) {
  for (size_t i = width_ + 1; i < layout_.words; ++i) words_[i] = saved_[saved++];
}

void Machine::run(int64_t at, double chance, size_t roundings) {
  while (true) {
    const int64_t* node = code_ + at;
    switch (Op(node[0])) {
      case Op::kIf:
      case Op::kSwitch:
      case Op::kFirst:
        at = chosen(node);
        continue;
      case Op::kEnd:
        if (!(chance > 0) || found.chances.size() > most_branches) return void(fault());
        for (size_t i = 0; i < width_; ++i) found.keys.push_back(words_[width_ + 1 + i]);
        found.chances.push_back(chance), most_roundings_ = std::max(most_roundings_, roundings);
        return;
      case Op::kReturn:
        return;
      case Op::kCall:
        run(node[2], chance, roundings);
        break;
      case Op::kPut:
        words_[node[2]] = (words_[node[2]] & node[3]) | node[4];
        break;
      case Op::kSet: {
        const double place = value(node[7]) - double(node[5]);
        if (!(place >= 0 && place < double(node[6]))) return void(fault());
        words_[node[2]] = (words_[node[2]] & ~(node[4] << node[3])) | int64_t(place) << node[3];
        break;
      }
      case Op::kPay: {
        const double paid = chance * value(node[2]);
        reward_ += paid, size_ += std::abs(paid);
        break;
      }
      case Op::kDraw: {
        const size_t saved = save();
        for (int64_t i = 0; i < node[1] && !has_fault_; ++i) {
          if (i) restore(saved);
          run(node[3 + 2 * i], chance * std::bit_cast<double>(node[2 + 2 * i]), roundings + 3);
        }
        return saved_.resize(saved);
      }
      case Op::kWeighted:
        return draw_weighted(node, chance, roundings);
      default:
        return void(fault());
    }
    at = node[1];
  }
}

void Machine::draw_weighted(const int64_t* node, double chance, size_t roundings) {
  const size_t first = weights_.size();
  const bool normalises = node[1], is_doubtful = node[2];
  double total = 0;
  for_each(node + 3, [&](int64_t, int64_t test, int64_t outcome) {
    const double weight = test ? value(test) : 1;
    if (weight < 0 || (is_doubtful && weight > 0 && weight < kRangeTolerance)) fault();
    if (weight > 0) total += weight, weights_.emplace_back(weight, outcome);
    return false;
  });
  if (normalises ? !(total > 0 && total < INFINITY) : std::abs(total - 1) > kSumTolerance) fault();
  const size_t end = weights_.size(), saved = save();
  for (size_t i = first; i < end && !has_fault_; ++i) {
    if (i > first) restore(saved);
    const auto [weight, outcome] = weights_[i];
    run(outcome, chance * (weight / total), roundings + 3 + (end - first));
  }
  weights_.resize(first), saved_.resize(saved);
}

int Machine::expand(const uint64_t* state) {
  has_fault_ = false;
  for (size_t i = 0; i < width_; ++i) words_[i] = state[i];
  int faulty = kNoFault;
  if (!holds(layout_.terminal) || has_fault_) {
    if (has_fault_) return kOfState;
    const size_t moves = found.moves.size();
    for_each(code_ + layout_.actions, [&](int64_t action, int64_t test, int64_t body) {
      if (!test || holds(test)) {
        const size_t before = found.chances.size();
        for (size_t i = 0; i < width_; ++i) words_[width_ + 1 + i] = state[i];
        for (size_t i = 2 * width_ + 1; i < layout_.words; ++i) words_[i] = 0;
        words_[width_] = action, reward_ = size_ = 0, most_roundings_ = 0;
        run(body, 1, 0);
        if (!std::isfinite(size_)) fault();
        if (size_ > std::abs(reward_)) cancelled = std::max(cancelled, size_);
        if (std::abs(reward_) <= kTie * size_) reward_ = 0;  // so that a free loop stays one
        roundings = std::max(roundings, most_roundings_ + found.chances.size() - before);
        found.moves.push_back({int32_t(action), uint32_t(found.chances.size()), reward_});
      }
      return has_fault_ && (faulty = int(action), true);
    });
    if (has_fault_) return found.chances.size() > most_branches ? kTooMany : faulty;
    if (found.moves.size() == moves) return kOfState;
  }
  found.ends.push_back(uint32_t(found.moves.size()));
  return kNoFault;
}

double Machine::value_at(const uint64_t* state, int64_t node) {
  has_fault_ = false;
  std::copy_n(state, width_, words_.begin());
  const double result = value(node);
  return has_fault_ ? NAN : result;
}

}  // namespace planner::sparse
