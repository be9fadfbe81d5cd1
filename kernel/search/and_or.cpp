#include "search/and_or.hpp"

#include <cmath>

namespace planner::search {

namespace {

constexpr double kOvershoot = 1;  // how far a branch may fall behind its rival before it is left
constexpr double kTemperature = 1;
constexpr uint64_t kDiveStepsPerVariable = 20;

}  // namespace

AndOr::AndOr(std::vector<Site> sites, std::vector<LogTable> tables, Summer summer, uint64_t seed,
             Budget& budget)
    : sites_(std::move(sites)),
      tables_(std::move(tables)),
      summer_(std::move(summer)),
      random_(seed),
      budget_(budget),
      nodes_(budget),
      values_(sites_.size()),
      dive_values_(sites_.size()),
      partial_sums_(sites_.size()),
      root_(node_for(0, values_)) {
  for (const Site& site : sites_) {
    for (uint32_t child : site.children) {
      size_t size = site.role == Role::kSmallSum;
      for (uint32_t variable : sites_[child].context) size *= sites_[variable].arity;
      partial_sums_[child].resize(size);
    }
  }
  expand(nodes_[root_], values_);
}

Range AndOr::search(Method method, uint64_t work, double known) {
  const Node& root = nodes_[root_];
  const uint64_t end = budget_.work() + work;
  stops_at_a_tip_ = method == Method::kStochasticBestFirst;
  while (budget_.work() < end && !root.range.is_closed() && root.range.upper > known) {
    end_of_work_ = end;
    if (method == Method::kBestFirst || (stops_at_a_tip_ && random_() % 2)) {
      deepen(root, known);
    } else {
      dive_one_step(stops_at_a_tip_ ? kTemperature : 0);
      for (size_t i = stops_at_a_tip_ ? dive_.size() : 0; i-- > 0;) refresh(nodes_[dive_[i].node]);
    }
  }
  return root.range;
}

// Expands tips of the best partial tree, for as long as the node may be worth `floor`. Other
// parents of a changed node keep their bounds, which still hold, until they are passed again.
void AndOr::deepen(const Node& node, double floor) {
  if (expand(node, values_) && stops_at_a_tip_) end_of_work_ = 0;
  refresh(node);
  while (!node.arcs.empty() && !node.range.is_closed() && budget_.work() < end_of_work_) {
    const uint32_t value = uint32_t(pick(node, 0));
    open(node, value, values_);
    const Arc& arc = node.arcs[value];
    double needed = std::max(floor, node.range.lower);
    for (const Arc& other : node.arcs)
      if (&other != &arc) needed = std::max(needed, other.range.upper - kOvershoot);
    const Node* chosen = nullptr;
    for (Id id : arc.children) {
      const Node& child = nodes_[id];
      if (!child.range.is_closed() && (!chosen || child.visits < chosen->visits)) chosen = &child;
    }
    if (chosen && arc.range.upper >= needed)
      deepen(*chosen, needed - (arc.range.upper - chosen->range.upper));
    refresh(node);
    if (node.range.upper < floor) return;
  }
}

// A dive completes one solution tree, depth first. It turns back only at a dead end.
void AndOr::dive_one_step(double temperature) {
  if (dive_.empty() || ++dive_steps_ > kDiveStepsPerVariable * sites_.size()) {
    for (; !dive_.empty(); dive_.pop_back()) refresh(nodes_[dive_.back().node]);
    dive_.push_back({root_}), dive_steps_ = 0;
  }
  while (!dive_.empty()) {
    Frame& frame = dive_.back();
    const Node& node = nodes_[frame.node];
    const bool is_new = frame.value < 0 && expand(node, dive_values_);
    refresh(node);
    const bool is_open = !node.arcs.empty() && !node.range.is_closed();
    if (is_open && (frame.value < 0 || node.arcs[frame.value].range.upper == -INFINITY)) {
      frame = {frame.node, pick(node, temperature)};
      open(node, frame.value, dive_values_);
    } else if (is_open && frame.next_child < node.arcs[frame.value].children.size()) {
      dive_.push_back({node.arcs[frame.value].children[frame.next_child++]});
    } else {
      dive_.pop_back();
    }
    if (is_new) return;
  }
}

// The arc of greatest upper bound, blurred by Gumbel noise, among those that may beat the best
// known.
int32_t AndOr::pick(const Node& node, double temperature) {
  std::pair<double, int32_t> best{-INFINITY, 0};
  for (size_t value = 0; value < node.arcs.size(); ++value) {
    double score = node.arcs[value].range.upper;
    if (score <= node.range.lower) continue;
    if (temperature > 0)
      score -= temperature * std::log(-std::log((double(random_() >> 12) + 0.5) * 0x1p-52));
    if (score > best.first) best = {score, int32_t(value)};
  }
  return best.second;
}

// Tells whether the node was a tip of the graph. A sum that is only sampled stays a tip.
bool AndOr::expand(const Node& node, Values& values) {
  if (!node.arcs.empty() || node.range.is_closed()) return false;
  const Site& site = sites_[node.variable()];
  if (site.role == Role::kSmallSum) {
    ++sums_begun_;
    node.range.lower = node.range.upper = small_sum(node.variable(), values);
  } else if (site.role == Role::kLargeSum) {
    Values context;
    for (uint32_t variable : site.context) context.push_back(values[variable]);
    const Range found = summer_(node.variable(), context, node.visits++);
    node.range = {std::max(node.range.lower, found.lower), std::min(node.range.upper, found.upper)};
    if (node.range.is_closed()) node.range.upper = node.range.lower;
  } else {
    std::vector<Arc> arcs(site.arity);
    for (uint32_t value = 0; value < site.arity; ++value) {
      values[node.variable()] = value;
      Arc& arc = arcs[value];
      arc.range.upper = arc.cost = total(site.costs, values);
      for (uint32_t child : site.children)
        if (arc.range.upper > -INFINITY) arc.range.upper += total(sites_[child].estimates, values);
      if (site.children.empty()) arc.range.lower = arc.cost;
    }
    node.arcs = std::move(arcs);
    refresh(node);
  }
  return true;
}

void AndOr::open(const Node& node, uint32_t value, Values& values) {
  values[node.variable()] = value;
  Ids children;
  if (!node.arcs[value].children.empty()) return;
  for (uint32_t child : sites_[node.variable()].children)
    children.push_back(node_for(child, values));
  node.arcs[value].children = std::move(children);
}

void AndOr::refresh(const Node& node) {
  if (node.arcs.empty()) return;
  Range best{-INFINITY, -INFINITY};
  for (Arc& arc : node.arcs) {
    if (!arc.children.empty()) arc.range = {arc.cost, arc.cost};
    for (Id id : arc.children) {
      arc.range.lower += nodes_[id].range.lower;
      arc.range.upper += nodes_[id].range.upper;
    }
    best = {std::max(best.lower, arc.range.lower), std::max(best.upper, arc.range.upper)};
  }
  node.range = best;
  budget_.tick(node.arcs.size());
}

Id AndOr::node_for(uint32_t variable, const Values& values) {
  Ids key{variable, 0};
  uint64_t scale = 1;
  for (uint32_t other : sites_[variable].context) {
    if (scale * sites_[other].arity > UINT32_MAX) key.push_back(0), scale = 1;
    key.back() += Id(scale * values[other]);
    scale *= sites_[other].arity;
  }
  budget_.tick(8);
  return nodes_.intern({std::move(key), {}, {}}, [&](Node& node) {
    node.range.upper = total(sites_[variable].estimates, values);
  });
}

double AndOr::small_sum(uint32_t variable, Values& values) {
  const Site& site = sites_[variable];
  double sum = -INFINITY;
  for (uint32_t value = 0; value < site.arity; ++value) {
    values[variable] = value;
    double term = total(site.costs, values);
    for (uint32_t child : site.children) {
      if (term == -INFINITY) break;
      size_t place = 0;
      for (uint32_t other : sites_[child].context)
        place = place * sites_[other].arity + values[other];
      auto& [begun, known] = partial_sums_[child][place];
      if (begun != sums_begun_) known = small_sum(child, values), begun = sums_begun_;
      term += known;
    }
    const auto [low, high] = std::minmax(sum, term);
    sum = low == -INFINITY ? high : high + std::log1p(std::exp(low - high));
  }
  return sum;
}

double AndOr::total(const std::vector<uint32_t>& tables, const Values& values) {
  budget_.tick(tables.size());
  double sum = 0;
  for (uint32_t table : tables) sum += tables_[table].at(values);
  return sum;
}

std::vector<std::pair<uint32_t, uint32_t>> AndOr::best() const {
  std::vector<std::pair<uint32_t, uint32_t>> choices;
  for (Ids waiting{root_}; !waiting.empty();) {
    const Node& node = nodes_[waiting.back()];
    waiting.pop_back();
    if (node.arcs.empty()) continue;
    const auto arc =
        std::ranges::max_element(node.arcs, {}, [](const Arc& arc) { return arc.range.lower; });
    choices.emplace_back(node.variable(), arc - node.arcs.begin());
    waiting += arc->children;
  }
  return choices;
}

}  // namespace planner::search
