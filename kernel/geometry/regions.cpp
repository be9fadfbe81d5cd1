#include "geometry/regions.hpp"

#include "exact/bernstein.hpp"
#include "geometry/quadratic_range.hpp"

namespace planner::geometry {

namespace {

constexpr size_t kMostGenerators = 4096;
constexpr size_t kMostQuadraticAxes = 5;
constexpr size_t kMostLiftedAxes = 6;

bool is_opaque(const Polytope& polytope) { return polytope.axes()[0] >= kOpaque; }

bool is_linear(const Polytope& polytope) { return polytope.axes().back() < kLifted; }

bool is_split(const Polytope& polytope, const Test& test) {
  const Signs signs = polytope.signs(test.plane);
  return signs.allows(test.is_strict, false) && signs.allows(test.is_strict, true);
}

bool has_room(const Polytope& polytope) {
  return polytope.constraints().size() < Polytope::kMostConstraints &&
         polytope.generators().size() <= kMostGenerators;
}

}  // namespace

Regions::Regions(Tests& tests, const std::vector<Interval>& box, Budget& budget)
    : tests_(tests),
      box_(box),
      budget_(budget),
      polytopes_(budget),
      products_(budget),
      intervals_(budget),
      pairs_(budget),
      masks_(budget),
      signs_(budget),
      region_splits_(budget),
      polytope_splits_(budget),
      restrictions_(budget) {
  product_of({});
}

Signs Regions::signs(Region region, Id id) {
  if (const Signs* known = signs_.find({region, id})) return *known;
  const Test& test = tests_[id];
  Signs found = opaque_signs(region, test);
  // Two enclosures contradict each other only in an empty region, where any answer will do.
  const auto narrow = [&](Signs other) {
    const Signs both = found & other;
    found = both.below || both.on || both.above ? both : found;
  };
  const Id polytope = linked(test, region);
  if (polytope) narrow(polytopes_[polytope].signs(test.plane));
  if ((!polytope || !test.is_linear) && found.below + found.on + found.above > 1) {
    const Range values = range(tests_.polynomials[test.direction], region);
    const exact::Extended threshold{test.threshold};
    narrow({values.low < threshold, !(threshold < values.low || values.high < threshold),
            threshold < values.high});
  }
  return signs_.store({region, id}, found);
}

std::array<Region, 2> Regions::split(Region region, Id id) {
  if (const Key* known = region_splits_.find({region, id})) return *known;
  const Test& test = tests_[id];
  const Signs found = signs(region, id);
  if (!found.allows(test.is_strict, false)) return {0, region};
  if (!found.allows(test.is_strict, true)) return {region, 0};

  Id whole = linked(test, region);
  const bool is_plain =
      whole && has_room(polytopes_[whole]) && (test.is_linear || is_split(polytopes_[whole], test));
  if (!is_plain) whole = factor_with(kOpaque + test.direction, region);
  const Key* parts = polytope_splits_.find({whole, id});
  if (!parts) {
    budget_.tick();
    auto [low, high] = is_plain ? polytopes_[whole].split(test.plane, id, test.is_strict)
                                : polytopes_[whole].split(test.opaque_plane(), id, test.is_strict);
    polytope_splits_.store({whole, id},
                           {polytopes_.intern(std::move(low)), polytopes_.intern(std::move(high))});
    parts = polytope_splits_.find({whole, id});
  }
  return region_splits_.store({region, id},
                              {replaced(region, (*parts)[0]), replaced(region, (*parts)[1])});
}

Region Regions::restricted(Region region, Mask variables) {
  const Product& product = products_[region];
  if (!(product.mask & ~variables)) return region;
  if (!(product.mask & variables)) return kWhole;
  if (product.factors.size() == 1) return region;
  if (const Region* known = restrictions_.find({region, variables})) return *known;
  Ids kept = product.factors;
  std::erase_if(kept, [&](Id factor) { return !(mask_of(factor) & variables); });
  return restrictions_.store({region, variables}, product_of(std::move(kept)));
}

bool Regions::is_exact(Region region) const {
  return std::ranges::all_of(products_[region].factors,
                             [&](Id f) { return is_linear(polytopes_[f]); });
}

Range Regions::range(const Polynomial& p, Region region) {
  if (p.degree() <= 1) return linear_range(p, region);
  // Only the factors on its own variables count, and they change far less often than the region.
  Ids factors = products_[region].factors;
  std::erase_if(factors,
                [&](Id f) { return is_opaque(polytopes_[f]) || !(mask_of(f) & p.mask()); });
  const Region plain = product_of(std::move(factors));
  const uint64_t key = uint64_t(plain) << 32 | tests_.polynomials.intern(p);
  if (!curved_ranges_.contains(key)) curved_ranges_.emplace(key, curved_range(p, plain));
  return {curved_ranges_[key], curved_ranges_[key].is_exact && is_exact(region)};
}

Range Regions::curved_range(const Polynomial& p, Region region) {
  const std::vector<uint32_t> variables = p.variables();
  const bool is_small = p.degree() == 2 && variables.size() <= kMostQuadraticAxes;
  const Polytope* polytope =
      is_small ? linking(Ids(variables.begin(), variables.end()), region) : nullptr;
  if (polytope && is_linear(*polytope) && polytope->is_bounded() &&
      polytope->axes().size() <= kMostQuadraticAxes)
    return {quadratic_range(p, *polytope, tests_, budget_), true};
  std::map<uint32_t, Interval> sides;
  for (uint32_t x : variables) sides[x] = linear_range(Polynomial::variable(x), region);
  return {exact::enclosure(p, sides, budget_), false};
}

bool Regions::vanishes(Polynomial p, Region region) {
  if (p.degree() > 1) {  // use the linear equalities, each of which eliminates a variable
    std::vector<Polynomial> equations;
    for (Id factor : products_[region].factors) {
      const Polytope& polytope = polytopes_[factor];
      for (size_t i = 0; i < polytope.constraints().size(); ++i)
        if (polytope.is_equality(i) && tests_[polytope.constraints()[i].test].is_linear)
          equations.push_back(tests_.margin(polytope.constraints()[i].test));
    }
    for (const Polynomial& equation : equations) {
      if (equation.is_constant()) continue;
      const uint32_t x = equation.variables()[0];
      const auto parts = equation.by_powers_of(x);
      const Polynomial value = parts[0] * -parts[1].constant().inverse();
      p = p.substituted(x, value, budget_);
      for (Polynomial& other : equations) other = other.substituted(x, value, budget_);
    }
  }
  if (p.is_constant()) return p.is_zero();
  const Signs found = signs(region, tests_.literal(p, true).test);
  return !found.below && !found.above;
}

std::vector<Literal> Regions::constraints_on(uint32_t variable, Region region) {
  std::vector<Literal> found = polytopes_[factor_with(variable, region)].constraints();
  for (Id factor : products_[region].factors) {
    const Polytope& polytope = polytopes_[factor];
    if (is_opaque(polytope))
      found.insert(found.end(), polytope.constraints().begin(), polytope.constraints().end());
  }
  std::erase_if(found, [&](const Literal& literal) {
    const auto variables = tests_.polynomials[tests_[literal.test].direction].variables();
    return !std::ranges::binary_search(variables, variable);
  });
  return found;
}

const Polytope* Regions::linking(const Ids& variables, Region region) {
  const Id id = linked(variables, region);
  return id ? &polytopes_[id] : nullptr;
}

std::map<uint32_t, Rational> Regions::example(Region region) {
  std::map<uint32_t, Rational> point;
  for (Id factor : products_[region].factors) {
    const Polytope& polytope = polytopes_[factor];
    if (is_opaque(polytope)) continue;
    for (size_t i = 0; const Rational& value : polytope.example())
      point[polytope.axes()[i++]] = value;
  }
  return point;
}

size_t Regions::bytes() const {
  return polytopes_.bytes() + products_.bytes() + 64 * signs_.size();
}

Id Regions::factor_with(uint32_t axis, Region region) {
  for (Id factor : products_[region].factors)
    if (polytopes_[factor].axes().find(axis) != Ids::npos) return factor;
  return interval_of_box(axis);
}

Id Regions::interval_of_box(uint32_t axis) {
  if (const Id* known = intervals_.find({axis, 1})) return *known;
  Polytope interval = Polytope::whole_line(axis);
  for (int sign : {1, -1}) {
    if (axis >= kOpaque) break;
    const Polynomial along =
        axis < kLifted ? Polynomial::variable(axis) : tests_.polynomials[axis - kLifted];
    const Interval ends = axis < kLifted ? box_.at(axis) : range(along, kWhole);
    const exact::Extended& end = sign > 0 ? ends.low : ends.high;
    if (end.infinity) continue;
    const Literal inside = tests_.literal((along - end.value) * sign, false);
    interval =
        interval.split(tests_[inside.test].plane, inside.test, inside.is_strict)[inside.outcome];
  }
  return intervals_.store({axis, 1}, polytopes_.intern(std::move(interval)));
}

Id Regions::linked(const Ids& axes, Region region) {
  Id all = factor_with(axes[0], region);
  for (uint32_t axis : axes) {
    if (polytopes_[all].axes().find(axis) != Ids::npos) continue;
    const Key pair = {all, factor_with(axis, region)};
    if (const Id* known = pairs_.find(pair)) {
      all = *known;
      continue;
    }
    const Polytope &a = polytopes_[pair[0]], &b = polytopes_[pair[1]];
    if (a.generators().size() * b.generators().size() > kMostGenerators ||
        a.constraints().size() + b.constraints().size() >= Polytope::kMostConstraints)
      return 0;
    all = pairs_.store(pair, polytopes_.intern(Polytope::product(a, b)));
  }
  return all;
}

Id Regions::linked(const Test& test, Region region) {
  if (test.is_linear) return linked(test.plane.axes, region);
  const Id all = test.plane.axes.size() <= kMostLiftedAxes ? linked(test.plane.axes, region) : 0;
  return all && polytopes_[all].axes().size() <= kMostLiftedAxes ? all : 0;
}

Mask Regions::mask_of(Id factor) {
  if (const Mask* known = masks_.find({factor, 1})) return *known;
  Mask mask = 0;
  for (uint32_t axis : polytopes_[factor].axes())
    mask |= axis < kLifted ? exact::mask_of(axis) : tests_.polynomials[axis % kLifted].mask();
  return masks_.store({factor, 1}, mask);
}

Region Regions::product_of(Ids factors) {
  std::ranges::sort(factors);
  return products_.intern({std::move(factors)}, [&](Product& added) {
    for (Id factor : added.factors)
      added.mask |= mask_of(factor), added.is_thin |= polytopes_[factor].is_thin();
  });
}

// The region with `factor` in place of those on its axes.
Region Regions::replaced(Region region, Id factor) {
  Ids factors = products_[region].factors;
  const Ids& axes = polytopes_[factor].axes();
  std::erase_if(factors,
                [&](Id other) { return axes.find(polytopes_[other].axes()[0]) != Ids::npos; });
  return product_of(factors += factor);
}

Signs Regions::opaque_signs(Region region, const Test& test) {
  for (Id factor : products_[region].factors)
    if (polytopes_[factor].axes()[0] == kOpaque + test.direction)
      return polytopes_[factor].signs(test.opaque_plane());
  return {true, true, true};
}

// The factors are independent, so their ranges add up.
Range Regions::linear_range(const Polynomial& p, Region region) {
  std::map<Id, std::vector<exact::Term>> by_factor;
  for (const exact::Term& term : p.terms())
    if (!term.monomial.empty()) by_factor[factor_with(term.monomial[0], region)].push_back(term);
  Interval sum = Interval::point(p.constant());
  for (auto& [factor, terms] : by_factor) {
    const auto [plane, scale] = tests_.plane_of(Polynomial(std::move(terms)));
    sum = sum + polytopes_[factor].range(plane) * Interval::point(scale);
  }
  return {sum, is_exact(region)};
}

}  // namespace planner::geometry
