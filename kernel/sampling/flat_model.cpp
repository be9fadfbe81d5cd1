#include "sampling/flat_model.hpp"

#include <algorithm>
#include <array>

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

uint32_t sample(Marginal row, uint64_t stream, uint32_t variable) {
  if (row.size() == 1) return row[0].value;
  double left = uniform(stream, variable);
  if (row.size() == 2)
    return row[left >= row[0].probability].value;  // with no branch to mispredict
  for (const Outcome& outcome : row)
    if ((left -= outcome.probability) < 0) return outcome.value;
  return row.back().value;
}

constexpr size_t kBlock = 128;  // episodes, which take their step together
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

double leaf_of(const FlatModel& model, Reference f, const Columns& values, size_t episode) {
  while (f >= 0) f = model.nodes[f + 1 + values[model.nodes[f]][episode]];
  return model.leaves[~f];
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

// Evaluates any diagram. The episodes descend together, so that their reads overlap.
void descend(const FlatModel& model, Reference root, const Columns& values, size_t count,
             Column<double>& result) {
  Column<Reference> at;
  at.fill(root);
  for (Reference all = root; all >= 0;) {
    all = -1;
    for (size_t k = 0; k < count; ++k) {
      const Reference is_leaf = at[k] >> 31, node = (at[k] & ~is_leaf) | (root & is_leaf);
      const Reference child = model.nodes[node + 1 + values[model.nodes[node]][k]];
      all &= at[k] = (child & ~is_leaf) | (at[k] & is_leaf);
    }
  }
  for (size_t k = 0; k < count; ++k) result[k] = model.leaves[~at[k]];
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
  Column<double> found, sums;
  while (begin < end) {
    size_t count = 0;
    for (; begin < end && count < kBlock; ++begin) {
      rewards[begin] = 0;
      if (chosen[begin] < 0) continue;
      for (size_t v = 0; v < state_count; ++v)
        values[state_count + v][count] = states[begin * state_count + v];
      stream[count] = mixed(mixed(seed, 0), begin < streams ? begin : begin % streams);
      rows[count++] = begin;
    }
    const auto is_small = [&](Reference f) {
      return count > kBlock / 4 && edges_left(*this, f, kFewEdges) >= 0;
    };
    const auto evaluate = [&](Reference f) {
      is_small(f) ? unfold(*this, f, values, false, found)
                  : descend(*this, f, values, count, found);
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
      for (size_t k = 0; k < count; ++k)
        drawn[k] = int32_t(sample(row(found[k]), stream[k], variable));
    }
    for (size_t k = 0; k < count; ++k) {
      const Action& action = actions[size_t(chosen[rows[k]])];
      double own = 0;
      for (Reference term : action.rewards) own += leaf_of(*this, term, values, k);
      rewards[rows[k]] = sums[k] + own;
      for (auto [variable, cpt] : action.draws)
        values[variable][k] =
            int32_t(sample(row(leaf_of(*this, cpt, values, k)), stream[k], variable));
      for (size_t v = 0; v < state_count; ++v) states[rows[k] * state_count + v] = values[v][k];
    }
  }
}

}  // namespace planner::sampling
