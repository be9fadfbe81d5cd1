#include "xadd/elimination.hpp"

#include <span>

#include "xadd/arithmetic.hpp"

namespace planner::xadd {

namespace {

struct End {
  Polynomial at;
  bool is_open;
};

// The values that the variable takes on one path. A missing end is infinite.
struct Span {
  const End *low, *high;
};

// Each path is an interval of the variable. Its result is a diagram over the other variables, and
// the results of all paths are combined as the tests of the variable nest.
class Elimination {
 public:
  using OnSpan = FunctionRef<Edge(Edge, Span, Region)>;

  // `nothing` is neutral under `combine`.
  Elimination(Store& store, uint32_t variable, Operation combine, Edge nothing, OnSpan on_span)
      : store_(store),
        variable_(variable),
        combine_(combine),
        nothing_(nothing),
        on_span_(on_span),
        name_(store.new_operation()) {}

  // `joint` is the path's region, and `outer` that of its tests without the variable.
  Edge run(Edge f, Region joint = Regions::kWhole, Region outer = Regions::kWhole) {
    if (f == nothing_) return f;
    Regions& regions = store_.regions();
    const Mask read = store_.mask(f) | exact::mask_of(variable_);
    joint = regions.restricted(joint, read);
    return store_.cached(name_, {f, joint}, outer, read | regions.mask(joint), [&](Region outer) {
      if (is_leaf(f)) return at_leaf(f, joint, outer);
      const Node& node = store_.node(f);
      const auto parts =
          is_finite(node.test) ? std::array{joint, joint} : regions.split(joint, node.test);
      if (!parts[0] || !parts[1]) return run(node.children[!parts[0]], joint, outer);
      const int slope = is_finite(node.test) ? 0 : crossing(node.test).slope;
      if (slope == 0)
        return branch(store_, node.test, outer, [&](uint32_t value, Region part) {
          return run(node.children[value], parts[value > 0], part);
        });
      const Edge lower = run(node.children[slope < 0], parts[slope < 0], outer);
      return apply(store_, combine_, lower, run(node.children[slope > 0], parts[slope > 0], outer),
                   outer);
    });
  }

 private:
  // The sign with which a test's margin grows with the variable, and where the margin is 0.
  struct Crossing {
    int slope = 0;
    Polynomial root;
  };

  const Crossing& crossing(Id test) {
    if (const auto known = crossings_.find(test); known != crossings_.end()) return known->second;
    const auto parts = store_.tests().margin(test).by_powers_of(variable_);
    if (parts.size() == 1) return crossings_[test];
    if (parts.size() > 2 || !parts[1].is_constant()) throw NotClosed("a test is not linear in it");
    return crossings_[test] = {parts[1].constant().sign(),
                               parts[0] * -parts[1].constant().inverse()};
  }

  Edge at_leaf(Edge f, Region joint, Region outer) {
    std::vector<End> lows, highs;
    for (const geometry::Literal& literal : store_.regions().constraints_on(variable_, joint)) {
      const Crossing& found = crossing(literal.test);
      ((found.slope > 0) == literal.outcome ? lows : highs)
          .push_back({found.root, literal.is_open()});
    }
    return tightest(lows, nullptr, 1, outer, [&](const End* low, Region part) {
      return tightest(highs, nullptr, -1, part, [&](const End* high, Region smaller) {
        if (!low || !high) return on_span_(f, {low, high}, smaller);
        const bool needs_width = low->is_open || high->is_open || combine_ == Operation::kPlus;
        return decide(store_, high->at - low->at, needs_width, smaller,
                      [&](bool exists, Region rest) {
                        return exists ? on_span_(f, {low, high}, rest) : nothing_;
                      });
      });
    });
  }

  // Branches on which end binds: the highest if `sign` is 1, and an open one on a tie.
  [[gnu::noinline]] Edge tightest(std::span<const End> ends, const End* best, int sign,
                                  Region region, FunctionRef<Edge(const End*, Region)> then) {
    if (ends.empty()) return then(best, region);
    const End& next = ends.front();
    if (!best) return tightest(ends.subspan(1), &next, sign, region, then);
    return decide(store_, (next.at - best->at) * sign, best->is_open || !next.is_open, region,
                  [&](bool wins, Region part) {
                    return tightest(ends.subspan(1), wins ? &next : best, sign, part, then);
                  });
  }

  Store& store_;
  uint32_t variable_;
  Operation combine_;
  Edge nothing_;
  OnSpan on_span_;
  Operation name_;
  std::unordered_map<Id, Crossing> crossings_;
};

// The maximum of one leaf over one span.
class Climb {
 public:
  Climb(Store& store, uint32_t variable, std::optional<uint32_t> epsilon, Edge leaf, Span span,
        exact::Extended& steepness)
      : store_(store),
        variable_(variable),
        epsilon_(epsilon),
        leaf_(store.leaf(leaf)),
        span_(span),
        steepness_(steepness),
        parts_(store.value(leaf).by_powers_of(variable)) {
    if (parts_.size() > 3) throw NotClosed("a leaf is more than quadratic in it");
  }

  Edge run(Region region) {
    if (parts_.size() < 3) return parts_.size() == 1 ? at(anywhere()) : along(parts_[1], region);
    return decide(store_, parts_[2], false, region, [&](bool is_convex, Region part) {
      if (is_convex && span_.low && span_.high)
        return along(parts_[1] + times(parts_[2], span_.low->at + span_.high->at), part);
      if (!parts_[2].is_constant())
        throw NotClosed("its best value is a quotient of other variables");
      return is_convex ? unbounded()
                       : at_peak(parts_[1] * (parts_[2].constant() * -2).inverse(), part);
    });
  }

 private:
  // `rise` has the sign of the value at the high end minus that at the low end.
  Edge along(const Polynomial& rise, Region region) {
    return decide(store_, rise, true, region, [&](bool rises, Region part) {
      if (rises) return span_.high ? at_end(*span_.high, -1, part) : unbounded();
      if (span_.low) return at_end(*span_.low, 1, part);
      return decide(store_, rise, false, part,
                    [&](bool is_flat, Region) { return is_flat ? at(anywhere()) : unbounded(); });
    });
  }

  Edge at_peak(const Polynomial& peak, Region region) {
    const auto unless_past = [&](const End* end, int inwards, Region region,
                                 FunctionRef<Edge(Region)> then) {
      if (!end) return then(region);
      return decide(store_, (peak - end->at) * inwards, end->is_open, region,
                    [&](bool is_inside, Region part) {
                      return is_inside ? then(part) : at_end(*end, inwards, part);
                    });
    };
    return unless_past(span_.low, 1, region, [&](Region part) {
      return unless_past(span_.high, -1, part, [&](Region) { return at(peak); });
    });
  }

  Edge at_end(const End& end, int inwards, Region region) {
    if (!end.is_open || !epsilon_) return at(end.at);
    const Polynomial step =
        span_.low && span_.high ? (span_.high->at - span_.low->at) * inwards : Polynomial(inwards);
    const Polynomial curve = parts_.size() == 3 ? parts_[2] : Polynomial();
    const auto size = [&](const Polynomial& p) {
      return store_.regions().range(p, region).magnitude();
    };
    const Polynomial slope = parts_[1] + times(curve, end.at) * 2;
    steepness_ =
        std::max(steepness_, size(times(slope, step)) + size(times(curve, times(step, step))));
    return result(end.at, end.at + times(Polynomial::variable(*epsilon_), step), true,
                  leaf_.infinity);
  }

  Polynomial anywhere() const {
    const auto [low, high] = span_;
    if (low && !low->is_open) return low->at;
    if (high && !high->is_open) return high->at;
    if (low && high) return (low->at + high->at) * Rational(1, 2);
    return low ? low->at + Rational(1) : high ? high->at - Rational(1) : Polynomial();
  }

  Edge at(const Polynomial& point) { return result(point, point, false, leaf_.infinity); }
  Edge unbounded() { return result({}, anywhere(), false, 1); }

  Edge result(const Polynomial& limit, const Polynomial& point, bool is_limit, int infinity) {
    const auto given = [&](Id p, const Polynomial& value) {
      return store_.intern(store_.polynomial(p).substituted(variable_, value, store_.budget()));
    };
    Leaf leaf{infinity ? store_.intern({}) : given(leaf_.value, limit), infinity};
    if (!epsilon_) return store_.make(leaf);
    leaf.annotations = {char32_t(store_.intern(point))}, leaf.is_limit = is_limit || leaf_.is_limit;
    for (Id annotation : leaf_.annotations) leaf.annotations += given(annotation, point);
    return store_.make(std::move(leaf));
  }

  Polynomial times(const Polynomial& p, const Polynomial& q) { return p.times(q, store_.budget()); }

  Store& store_;
  uint32_t variable_;
  std::optional<uint32_t> epsilon_;
  const Leaf& leaf_;
  Span span_;
  exact::Extended& steepness_;
  std::vector<Polynomial> parts_;  // by powers of the variable
};

}  // namespace

Maximum max_out(Store& store, Edge f, uint32_t variable, std::optional<uint32_t> epsilon) {
  exact::Extended steepness;
  const auto on_span = [&](Edge leaf, Span span, Region region) {
    return Climb(store, variable, epsilon, leaf, span, steepness).run(region);
  };
  const Edge best =
      Elimination(store, variable, Operation::kMaximum, store.infinity(-1), on_span).run(f);
  return {best, steepness};
}

Edge integrate(Store& store, Edge f, uint32_t variable) {
  const auto on_span = [&](Edge leaf, Span span, Region) {
    if (store.leaf(leaf).infinity) return leaf;
    if (!span.low || !span.high) throw NotClosed("its integral has no finite bounds");
    const auto parts = store.value(leaf).by_powers_of(variable);
    const auto primitive_at = [&](const Polynomial& x) {
      Polynomial sum;
      for (size_t k = parts.size(); k > 0; --k)
        sum = sum.plus(parts[k - 1], Rational(1, int64_t(k))).times(x, store.budget());
      return sum;
    };
    return store.make(primitive_at(span.high->at) - primitive_at(span.low->at));
  };
  return Elimination(store, variable, Operation::kPlus, store.zero(), on_span).run(f);
}

}  // namespace planner::xadd
