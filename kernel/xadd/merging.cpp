#include "xadd/merging.hpp"

#include <cmath>
#include <queue>
#include <set>

#include "geometry/plane_fit.hpp"
#include "xadd/building.hpp"
#include "xadd/traversal.hpp"

namespace planner::xadd {

namespace {

using geometry::Cloud;
using Slopes = std::vector<double>;

// Rounding the plane's coefficients to short decimals may take this share of the error.
constexpr double kShareOfRounding = 0.04;
constexpr double kLargest = 1e100;

struct Cell {
  Edge leaf;
  Region region;
};

// Leaves that are to become one.
struct Group {
  std::vector<Cell> cells;
  Cloud cloud;  // the cells' vertices and, under a curved leaf, points between them
  std::set<size_t> neighbours;
  Slopes slopes;
  std::optional<Polynomial> plane;  // none while it is a curved leaf
  Rational error;
  bool is_usable = true;
};

double rough(const Rational& x) {
  const Rational limit(int64_t{1} << 62);
  return limit * limit < (x.sign() < 0 ? -x : x) ? x.sign() * kLargest : ratio(x.top(), x.bottom());
}

// The nearest decimal whose last place is no larger than `precision`.
Rational decimal(double x, double precision) {
  const int place = int(std::floor(std::log10(std::max({precision, std::abs(x) * 1e-15, 1e-300}))));
  Rational result(std::llround(x / std::pow(10.0, place)));
  for (int i = 0; i < std::abs(place); ++i) result = place < 0 ? result / 10 : result * 10;
  return result;
}

class Merger {
 public:
  Merger(Store& store, Edge f, double allowed) : store_(store), f_(f), allowed_(allowed) {
    std::set<uint32_t> read;
    for (Edge leaf : parts_of(store, f).leaves)
      for (uint32_t variable : store.value(leaf).variables()) read.insert(variable);
    variables_.assign(read.begin(), read.end());
  }

  Merged run() {
    gather();
    for (size_t i = 0; i < groups_.size(); ++i) {
      if (!groups_[i].plane) propose(i, i);
      for (size_t j : groups_[i].neighbours)
        if (i < j) propose(i, j);
    }
    while (!proposals_.empty()) {
      const Proposal proposal = proposals_.top();
      proposals_.pop();
      if (!groups_[proposal.first].cells.empty() && !groups_[proposal.second].cells.empty())
        carry_out(proposal);
    }
    Merged result{0, 0, 0};
    std::unordered_map<Edge, Edge> replacements;
    for (const Group& group : groups_) {
      result.kept_exact += !group.is_usable;
      if (!group.plane || group.cells.empty()) continue;
      result.error = std::max(result.error, group.error);
      for (const Cell& cell : group.cells) replacements[cell.leaf] = store_.make(*group.plane);
    }
    const auto replace = [&](Edge leaf, Region) {
      return replacements.contains(leaf) ? replacements[leaf] : leaf;
    };
    result.diagram =
        map_leaves(store_, store_.new_operation(), f_, Regions::kWhole, ~Mask{0}, replace);
    return result;
  }

 private:
  struct Proposal {
    double error;
    size_t first, second;
    Slopes slopes;
    bool operator<(const Proposal& other) const {
      return std::tie(error, first, second) > std::tie(other.error, other.first, other.second);
    }
  };

  // One group for each finite leaf. Those below one node are neighbours if their cells' boxes
  // touch.
  void gather() {
    std::unordered_map<Edge, size_t> numbers;
    const Parts parts = parts_of(store_, f_);
    std::set<Edge> tops = {f_};
    for (Edge node : parts.nodes)
      if (is_finite(store_.top(node)))
        tops.insert(store_.node(node).children.begin(), store_.node(node).children.end());
    for (Edge top : tops) {
      if (is_finite(store_.top(top))) continue;
      std::vector<std::pair<size_t, Cloud>> clouds;
      for_each_cell(store_, top, ~Mask{0}, [&](Edge leaf, Region region) {
        if (store_.leaf(leaf).infinity) return;
        const size_t number = numbers.try_emplace(leaf, numbers.size()).first->second;
        if (number == groups_.size()) groups_.push_back(group_of(leaf));
        clouds.emplace_back(number, add_cell(groups_[number], {leaf, region}));
      });
      link_touching(clouds);
    }
  }

  Group group_of(Edge leaf) const {
    Group group;
    group.cloud.axes = variables_.size();
    for (uint32_t variable : variables_) {
      const auto parts = store_.value(leaf).by_powers_of(variable);
      group.slopes.push_back(parts.size() == 2 ? rough(parts[1].constant()) : 0);
    }
    if (store_.value(leaf).degree() <= 1) group.plane = store_.value(leaf);
    return group;
  }

  Cloud add_cell(Group& group, Cell cell) {
    Regions& regions = store_.regions();
    const geometry::Polytope* polytope =
        variables_.empty() ? nullptr : regions.linking(variables_, cell.region);
    group.is_usable &= regions.is_exact(cell.region) &&
                       (variables_.empty() || (polytope && polytope->is_bounded()));
    group.cells.push_back(cell);
    Cloud cloud{variables_.size(), {}};
    if (!group.is_usable) return cloud;
    std::vector<Slopes> points(polytope ? 0 : 1);
    for (size_t i = 0; polytope && i < polytope->generators().size(); ++i) {
      const auto& entries = polytope->generators()[i].vector->exact;
      points.emplace_back();
      for (uint32_t variable : variables_)
        points.back().push_back(rough({entries[1 + polytope->axes().find(variable)], entries[0]}));
    }
    for (size_t i = 0, count = group.plane ? 0 : std::min<size_t>(points.size(), 16); i < count;
         ++i) {
      for (size_t j = 0; j < i; ++j) {
        for (double share : {0.25, 0.5, 0.75}) {
          points.push_back(points[i]);
          for (size_t k = 0; k < variables_.size(); ++k)
            points.back()[k] = std::lerp(points[i][k], points[j][k], share);
        }
      }
    }
    for (const Slopes& point : points) {
      cloud.entries.insert(cloud.entries.end(), point.begin(), point.end());
      cloud.entries.push_back(height(store_.value(cell.leaf), point));
    }
    group.cloud.entries.insert(group.cloud.entries.end(), cloud.entries.begin(),
                               cloud.entries.end());
    return cloud;
  }

  double height(const Polynomial& p, const Slopes& point) const {
    double sum = 0;
    for (const auto& [monomial, coefficient] : p.terms()) {
      double term = rough(coefficient);
      for (size_t i = 0; i < monomial.size(); i += 2)
        term *= std::pow(point[variables_.find(monomial[i])], monomial[i + 1]);
      sum += term;
    }
    return sum;
  }

  void link_touching(const std::vector<std::pair<size_t, Cloud>>& clouds) {
    std::vector<std::vector<std::pair<double, double>>> boxes(clouds.size());
    for (size_t i = 0; i < clouds.size(); ++i) {
      store_.budget().tick();
      for (size_t axis = 0; axis < variables_.size(); ++axis)
        boxes[i].push_back(clouds[i].second.span(axis));
      const auto overlap = [](auto a, auto b) {
        return a.first <= b.second && b.first <= a.second;
      };
      for (size_t j = 0; j < i; ++j) {
        const size_t a = clouds[i].first, b = clouds[j].first;
        if (a != b && std::ranges::equal(boxes[i], boxes[j], overlap))
          groups_[a].neighbours.insert(b), groups_[b].neighbours.insert(a);
      }
    }
  }

  Cloud joint_cloud(size_t first, size_t second) const {
    Cloud cloud = groups_[first].cloud;
    if (first != second)
      cloud.entries.insert(cloud.entries.end(), groups_[second].cloud.entries.begin(),
                           groups_[second].cloud.entries.end());
    return cloud;
  }

  // Slopes that are already there are preferred, as new ones make new directions of tests later.
  void propose(size_t first, size_t second) {
    if (!groups_[first].is_usable || !groups_[second].is_usable) return;
    store_.budget().tick();
    const Cloud cloud = joint_cloud(first, second);
    const auto with = [&](const Slopes& slopes) {
      const auto [low, high] = cloud.residuals(slopes);
      return Proposal{(high - low) / 2, first, second, slopes};
    };
    const double limit = allowed_ * (1 - kShareOfRounding);
    Proposal best = std::max(with(groups_[first].slopes), with(groups_[second].slopes));
    if (!(best.error <= limit)) best = with(geometry::minimax_slopes(cloud, best.slopes));
    if (best.error <= limit) proposals_.push(std::move(best));
  }

  void carry_out(const Proposal& proposal) {
    const size_t first = proposal.first, second = proposal.second;
    Group joint{groups_[first].cells,
                joint_cloud(first, second),
                groups_[first].neighbours,
                proposal.slopes,
                Polynomial(),
                0};
    if (first != second)
      joint.cells.insert(joint.cells.end(), groups_[second].cells.begin(),
                         groups_[second].cells.end());
    const double precision = allowed_ * kShareOfRounding / double(1 + variables_.size());
    for (size_t j = 0; j < variables_.size(); ++j) {
      const auto [low, high] = joint.cloud.span(j);
      const Rational slope = low < high ? decimal(joint.slopes[j], precision / (high - low)) : 0;
      joint.plane = joint.plane->plus(Polynomial::variable(variables_[j]), slope);
    }
    Interval residuals;
    for (const Cell& cell : joint.cells) {
      const Interval own =
          store_.regions().range(store_.value(cell.leaf) - *joint.plane, cell.region);
      residuals.include(own.low), residuals.include(own.high);
    }
    const Rational level =
        decimal(rough(residuals.low.value + residuals.high.value) / 2, precision);
    joint.plane = *joint.plane + level;
    joint.error = std::max(residuals.high.value - level, level - residuals.low.value);
    if (rough(joint.error) * (1 + 1e-12) > allowed_) return;

    joint.neighbours.merge(groups_[second].neighbours);
    groups_[first] = groups_[second] = Group();
    std::erase_if(joint.neighbours, [&](size_t other) { return groups_[other].cells.empty(); });
    groups_.push_back(std::move(joint));
    for (size_t other : groups_.back().neighbours) {
      groups_[other].neighbours.insert(groups_.size() - 1);
      propose(other, groups_.size() - 1);
    }
  }

  Store& store_;
  Edge f_;
  double allowed_;
  Ids variables_;  // that leaves read
  std::vector<Group> groups_;
  std::priority_queue<Proposal> proposals_;
};

}  // namespace

Merged merge_leaves(Store& store, Edge f, double allowed) {
  return Merger(store, f, allowed).run();
}

}  // namespace planner::xadd
