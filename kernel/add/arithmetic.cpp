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
  return store.cache.get({op.tag, f, g}, [&] {
    return store.branch([&](Ref f, Ref g) { return apply(store, op, f, g); }, f, g);
  });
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

struct Exceeds {
  static constexpr bool kCommutes = false;
  Ref tag;
  double floor;
  double operator()(double x, double y) const {
    if (x <= y) return 0;
    return std::isinf(x - y) || x - y > kTie * std::max({std::abs(x), std::abs(y), floor});
  }
  Known shortcut(Ref f, Ref g) const { return f == g || f.is(-INFINITY) ? Ref::leaf(0) : Known(); }
};

}  // namespace

Ref plus(Store& store, Ref f, Ref g) { return apply(store, Plus{}, f, g); }
Ref minus(Store& store, Ref f, Ref g) { return apply(store, Minus{}, f, g); }
Ref times(Store& store, Ref f, Ref g) { return apply(store, Times{}, f, g); }
Ref maximum(Store& store, Ref f, Ref g) { return apply(store, Maximum{}, f, g); }

Ref exceeds(Store& store, Ref f, Ref g, double floor) {
  const Ref parameters[] = {Ref::tag(kExceeds), Ref::leaf(floor)};
  return apply(store, Exceeds{store.tuple(parameters), floor}, f, g);
}

}  // namespace planner::add
