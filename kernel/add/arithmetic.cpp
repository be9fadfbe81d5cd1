#include "add/arithmetic.hpp"

#include <cmath>
#include <optional>

namespace planner::add {

namespace {

constexpr size_t kCheapPaths = 4;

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
  uint32_t first_cheap;  // the level from which a contest costs less than looking it up

  [[gnu::always_inline]] Pair operator()(Ref holder, Ref challenger, Ref care) const {
    if (holder == challenger || challenger.is(-INFINITY)) return {holder, Ref::leaf(0)};
    if (!holder.is_leaf() || !challenger.is_leaf()) return of_nodes(holder, challenger, care);
    const bool wins = exceeds(challenger.value(), holder.value(), floor);
    return {wins ? challenger : holder, Ref::leaf(wins)};
  }

  [[gnu::noinline, gnu::flatten]] Pair of_nodes(Ref holder, Ref challenger, Ref care) const {
    const uint32_t level = std::min(holder.level(), challenger.level());
    if (care.level() < level) care = projected(store, care, level);
    if (level == first_cheap) store.budget().tick();
    const auto compute = [&]() -> Pair {
      if (store.order().arity(level) != 2 || care.level() == level)
        return of_any_nodes(holder, challenger, care, level);
      const auto of_case = [&](uint32_t value) {
        return (*this)(store.cofactor(holder, level, value),
                       store.cofactor(challenger, level, value), care);
      };
      const Pair cases[] = {of_case(0), of_case(1)};
      return joined(holder, challenger, level, cases);
    };
    return level >= first_cheap ? compute()
                                : store.contests.get({holder, challenger, care}, compute);
  }

  // A value that the set rules out takes the result of its neighbour.
  [[gnu::noinline]] Pair of_any_nodes(Ref holder, Ref challenger, Ref care, uint32_t level) const {
    Scratch<Pair> cases(store.order().arity(level));
    uint32_t filled = 0;
    for (uint32_t value = 0; value < cases.view().size(); ++value) {
      const Ref part = store.cofactor(care, level, value);
      if (part.is(0)) continue;
      const Pair own = (*this)(store.cofactor(holder, level, value),
                               store.cofactor(challenger, level, value), part);
      while (filled <= value) cases[filled++] = own;
    }
    for (; filled < cases.view().size(); ++filled) cases[filled] = cases[filled - 1];
    return joined(holder, challenger, level, &cases[0]);
  }

  Pair joined(Ref holder, Ref challenger, uint32_t level, const Pair* cases) const {
    const Ref wins = store.node(level, [&](uint32_t value) { return cases[value].second; });
    if (wins.is_leaf()) return {wins.is(0) ? holder : challenger, wins};
    return {store.node(level, [&](uint32_t value) { return cases[value].first; }), wins};
  }
};

}  // namespace

Ref plus(Store& store, Ref f, Ref g) { return apply(store, Plus{}, f, g); }
Ref minus(Store& store, Ref f, Ref g) { return apply(store, Minus{}, f, g); }
Ref times(Store& store, Ref f, Ref g) { return apply(store, Times{}, f, g); }
Ref maximum(Store& store, Ref f, Ref g) { return apply(store, Maximum{}, f, g); }

Pair contest(Store& store, Ref holder, Ref challenger, Ref care, double floor) {
  store.set_tie_floor(floor);
  uint32_t level = store.order().size();
  for (size_t paths = 1; level > 0 && (paths *= store.order().arity(level - 1)) <= kCheapPaths;)
    --level;
  return Contest{store, floor, level}(holder, challenger, care);
}

[[gnu::noinline]] Ref projected(Store& store, Ref set, uint32_t level) {
  if (set.level() >= level) return set;
  return store.cache.get({Ref::tag(kRestrict), Ref::tag(level), set}, [&] {
    Ref either = Ref::leaf(0);
    for (uint32_t value = 0; value < store.order().arity(set.level()); ++value) {
      const Ref part = projected(store, store.child(set, value), level);
      either = either.is(0) || part.is(1) ? part
               : part.is(0)               ? either
                                          : maximum(store, either, part);
      if (either.is(1)) break;
    }
    return either;
  });
}

}  // namespace planner::add
