#include "add/arithmetic.hpp"

#include <cmath>
#include <optional>

namespace planner::add {

namespace {

using Known = std::optional<Ref>;

// An operation answers for some operands at once, and for two leaves always.
template <class Op>
Ref apply(Store& store, const Op& op, Ref f, Ref g) {
  if (f.is_leaf() && g.is_leaf()) return Ref::leaf(op(f.value(), g.value()));
  if (Known known = op.shortcut(f, g)) return *known;
  if (Op::kCommutes && g < f) std::swap(f, g);
  const auto step = [&](Ref f, Ref g) { return apply(store, op, f, g); };
  const auto compute = [&] { return store.branch(step, f, g); };
  return store.is_last_level(f, g) ? compute() : store.cache.get({op.tag, f, g}, compute);
}

struct Plus {
  static constexpr bool kCommutes = true;
  Ref tag = Ref::tag(kPlus);
  double operator()(double x, double y) const { return x + y; }
  Known shortcut(Ref f, Ref g) const { return f.is(0) ? g : g.is(0) ? f : Known(); }
};

struct Minus {
  static constexpr bool kCommutes = false;
  Ref tag = Ref::tag(kMinus);
  double operator()(double x, double y) const { return x == y ? 0 : x - y; }
  Known shortcut(Ref f, Ref g) const { return f == g ? Ref::leaf(0) : g.is(0) ? f : Known(); }
};

struct Times {
  static constexpr bool kCommutes = true;
  Ref tag = Ref::tag(kTimes);
  double operator()(double x, double y) const { return x == 0 || y == 0 ? 0 : x * y; }
  Known shortcut(Ref f, Ref g) const {
    return f.is(0) || g.is(1) ? f : g.is(0) || f.is(1) ? g : Known();
  }
};

struct Maximum {
  static constexpr bool kCommutes = true;
  Ref tag = Ref::tag(kMaximum);
  double operator()(double x, double y) const { return std::max(x, y); }
  Known shortcut(Ref f, Ref g) const {
    return f == g || g.is(-INFINITY) ? f : f.is(-INFINITY) ? g : Known();
  }
};

struct Contest {
  Store& store;
  double floor;

  [[gnu::always_inline]] Pair operator()(Ref holder, Ref challenger) const {
    if (holder == challenger || challenger.is(-INFINITY)) return {holder, Ref::leaf(0)};
    if (!holder.is_leaf() || !challenger.is_leaf()) return of_nodes(holder, challenger);
    const bool wins = exceeds(challenger.value(), holder.value(), floor);
    return {wins ? challenger : holder, Ref::leaf(wins)};
  }

  [[gnu::noinline, gnu::flatten]] Pair of_nodes(Ref holder, Ref challenger) const {
    return store.contests.get({holder, challenger}, [&]() -> Pair {
      const uint32_t level = std::min(holder.level(), challenger.level());
      Scratch<Pair> cases(store.order().arity(level));
      bool holds = true;
      for (uint32_t value = 0; value < store.order().arity(level); ++value) {
        cases[value] =
            (*this)(store.cofactor(holder, level, value), store.cofactor(challenger, level, value));
        holds &= cases[value].second.is(0);
      }
      if (holds) return {holder, Ref::leaf(0)};
      return {store.node(level, [&](uint32_t value) { return cases[value].first; }),
              store.node(level, [&](uint32_t value) { return cases[value].second; })};
    });
  }
};

}  // namespace

Ref plus(Store& store, Ref f, Ref g) { return apply(store, Plus{}, f, g); }
Ref minus(Store& store, Ref f, Ref g) { return apply(store, Minus{}, f, g); }
Ref times(Store& store, Ref f, Ref g) { return apply(store, Times{}, f, g); }
Ref maximum(Store& store, Ref f, Ref g) { return apply(store, Maximum{}, f, g); }

Pair contest(Store& store, Ref holder, Ref challenger, double floor) {
  store.set_tie_floor(floor);
  return Contest{store, floor}(holder, challenger);
}

}  // namespace planner::add
