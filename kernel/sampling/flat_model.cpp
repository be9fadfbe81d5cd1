#include "sampling/flat_model.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/parallel.hpp"

namespace planner::sampling {

namespace {

// The output function of SplitMix64 (Steele, Lea and Flood 2014), for the given place in a stream.
uint64_t mixed(uint64_t stream, uint64_t place) {
  uint64_t z = stream + (place + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

double uniform(uint64_t stream, uint32_t variable) {
  return double(int64_t(mixed(stream, variable) >> 11)) * 0x1p-53;
}

constexpr size_t kFewOutcomes = 8;  // which are all tried, so that no branch is mispredicted

uint32_t sample(Marginal row, uint64_t stream, uint32_t variable) {
  if (row.size() == 1) return row[0].value;
  double left = uniform(stream, variable);
  if (row.size() == 2)
    return row[left >= row[0].probability].value;  // with no branch to mispredict
  if (row.size() <= kFewOutcomes) {
    size_t place = 0;
    for (const Outcome& outcome : row.first(row.size() - 1))
      place += (left -= outcome.probability) >= 0;
    return row[place].value;
  }
  for (const Outcome& outcome : row)
    if ((left -= outcome.probability) < 0) return outcome.value;
  return row.back().value;
}

constexpr size_t kBlock = 128;  // episodes, which take their step together
constexpr size_t kGroups = 32;  // into which they are sorted by their actions
constexpr int kFewEdges = 32;   // of a diagram that is unfolded into a tree

template <class T>
using Column = std::array<T, kBlock>;          // with an entry for each episode of a block
using Columns = std::vector<Column<int32_t>>;  // by variable

// What remains of `edges` once those of the unfolded diagram are taken away, or a negative number.
int edges_left(const FlatModel& model, Reference f, int edges) {
  for (uint32_t value = 0; f >= 0 && edges >= 0 && value < model.arities[model.nodes[f]]; ++value)
    edges = edges_left(model, model.nodes[f + 1 + value], edges - 1);
  return edges;
}

// The chance of the value 0, in a row over two values. If that is certain, no sample reaches it.
double chance_of_first(Marginal row) {
  return row.size() == 1 ? 2.0 * (row[0].value == 0) : row[0].probability;
}

// Evaluates a small diagram by taking all its branches for all episodes. That runs in vector
// registers, whereas the processor could not predict the path of one episode.
PLANNER_VECTORISED void unfold(const FlatModel& model, Reference f, const Columns& values,
                               bool is_coin, Column<double>& result) {
  if (f < 0) {
    result.fill(is_coin ? chance_of_first(model.row(model.leaves[~f])) : model.leaves[~f]);
    return;
  }
  const Column<int32_t>& tested = values[model.nodes[f]];
  unfold(model, model.nodes[f + 1], values, is_coin, result);
  for (int32_t value = 1; value < int32_t(model.arities[model.nodes[f]]); ++value) {
    Column<double> branch;
    unfold(model, model.nodes[f + 1 + value], values, is_coin, branch);
    for (size_t k = 0; k < kBlock; ++k) {
      const double taken = branch[k], other = result[k];
      result[k] = tested[k] == value ? taken : other;
    }
  }
}

// Evaluates any diagram, for some episodes. They descend together, so that their reads overlap.
void descend(const FlatModel& model, Reference root, const Columns& values, size_t first,
             size_t last, Column<double>& result) {
  const int32_t* nodes = model.nodes.data();
  Column<Reference> at;
  Reference all = -1;
  if (root < 0) {
    std::fill(&result[first], result.data() + last, model.leaves[~root]);
    return;
  }
  for (size_t k = first; k < last; ++k) all &= at[k] = nodes[root + 1 + values[nodes[root]][k]];
  while (all >= 0) {
    all = -1;
    for (size_t k = first; k < last; ++k) {
      const Reference is_leaf = at[k] >> 31, node = (at[k] & ~is_leaf) | (root & is_leaf);
      const Reference child = nodes[node + 1 + values[nodes[node]][k]];
      all &= at[k] = (child & ~is_leaf) | (at[k] & is_leaf);
    }
  }
  for (size_t k = first; k < last; ++k) result[k] = model.leaves[~at[k]];
}

// Draws a variable for some episodes, from the rows with these numbers.
void sample_each(const FlatModel& model, const Column<double>& numbers,
                 const Column<uint64_t>& streams, uint32_t variable, size_t first, size_t last,
                 Column<int32_t>& drawn) {
  const uint32_t* starts = model.row_starts.data();
  const Outcome* outcomes = model.outcomes.data();
  for (size_t k = first; k < last; ++k) {
    const uint32_t* ends = starts + int32_t(numbers[k]);
    drawn[k] = int32_t(sample({outcomes + ends[0], outcomes + ends[1]}, streams[k], variable));
  }
}

// Takes the next episodes that have an action, and tells how many. Those with one action mostly
// come in a row, so that they can follow its diagrams together.
size_t next_block(std::span<const int64_t> chosen, size_t& begin, size_t end,
                  Column<size_t>& rows) {
  const size_t first = begin;
  size_t count = 0;
  std::array<uint32_t, kGroups + 1> places{};
  for (; begin < end && count < kBlock; ++begin)
    if (chosen[begin] >= 0) ++count, ++places[size_t(chosen[begin]) % kGroups + 1];
  std::partial_sum(places.begin(), places.end(), places.begin());
  for (size_t row = first; row < begin; ++row)
    if (chosen[row] >= 0) rows[places[size_t(chosen[row]) % kGroups]++] = row;
  return count;
}

// Whether each row of a small CPT lists its values in ascending order.
bool is_ascending(const FlatModel& model, Reference f) {
  if (f < 0) return std::ranges::is_sorted(model.row(model.leaves[~f]), {}, &Outcome::value);
  const auto children = std::span(model.nodes).subspan(f + 1, model.arities[model.nodes[f]]);
  return std::ranges::all_of(children, [&](Reference child) { return is_ascending(model, child); });
}

}  // namespace

void FlatModel::step(std::span<int32_t> states, std::span<const int64_t> chosen, uint64_t seed,
                     size_t streams, std::span<double> rewards, size_t begin, size_t end) const {
  Columns values(arities.size());
  Column<size_t> rows;
  Column<uint64_t> stream;
  Column<double> found, sums, own;
  std::fill(rewards.begin() + begin, rewards.begin() + end, 0);
  for (const uint64_t source = mixed(seed, 0); begin < end;) {
    const size_t count = next_block(chosen, begin, end, rows), width = state_count;
    for (size_t v = 0; v < width; ++v)
      for (size_t k = 0; k < count; ++k) values[width + v][k] = states[rows[k] * width + v];
    for (size_t k = 0; k < count; ++k)
      stream[k] = mixed(source, rows[k] < streams ? rows[k] : rows[k] % streams);
    const auto is_small = [&](Reference f) {
      return count > kBlock / 4 && edges_left(*this, f, kFewEdges) >= 0;
    };
    const auto evaluate = [&](Reference f) {
      is_small(f) ? unfold(*this, f, values, false, found)
                  : descend(*this, f, values, 0, count, found);
    };
    sums.fill(0);
    for (Reference term : usual.rewards) {
      evaluate(term);
      for (size_t k = 0; k < count; ++k) sums[k] += found[k];
    }
    for (auto [variable, cpt] : usual.draws) {
      Column<int32_t>& drawn = values[variable];
      if (arities[variable] == 2 && is_small(cpt) && is_ascending(*this, cpt)) {
        unfold(*this, cpt, values, true, found);
        for (size_t k = 0; k < count; ++k) drawn[k] = uniform(stream[k], variable) >= found[k];
        continue;
      }
      evaluate(cpt);
      sample_each(*this, found, stream, variable, 0, count, drawn);
    }
    own.fill(0);
    for (size_t first = 0, last = 0; first < count; first = last) {
      const int64_t number = chosen[rows[first]];
      while (last < count && chosen[rows[last]] == number) ++last;
      for (Reference term : actions[size_t(number)].rewards) {
        descend(*this, term, values, first, last, found);
        for (size_t k = first; k < last; ++k) own[k] += found[k];
      }
      for (auto [variable, cpt] : actions[size_t(number)].draws) {
        descend(*this, cpt, values, first, last, found);
        sample_each(*this, found, stream, variable, first, last, values[variable]);
      }
    }
    for (size_t k = 0; k < count; ++k) rewards[rows[k]] = sums[k] + own[k];
    for (size_t v = 0; v < width; ++v)
      for (size_t k = 0; k < count; ++k) states[rows[k] * width + v] = values[v][k];
  }
}

}  // namespace planner::sampling
