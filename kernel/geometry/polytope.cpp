#include "geometry/polytope.hpp"

#include <bit>
#include <cmath>

#include "core/scratch.hpp"

namespace planner::geometry {

namespace {

using Shared = std::shared_ptr<const Vector>;

// A plane, applied to the vectors of one polytope.
class Form {
 public:
  Form(const Plane& plane, const Ids& axes) : normal_(plane.normal), places_(normal_.exact.size()) {
    places_[0] = 0;
    for (size_t i = 0; i < plane.axes.size(); ++i)
      places_[1 + i] = uint32_t(1 + axes.find(plane.axes[i]));
  }

  Integer at(const Vector& v) const {
    Integer sum;
    for (size_t i = 0; uint32_t place : places_.view())
      sum = sum + normal_.exact[i++] * v.exact[place];
    return sum;
  }

  int sign_at(const Vector& v) const {
    double sum = 0, size = 0;
    for (size_t i = 0; uint32_t place : places_.view()) {
      const double term = normal_.rough[i++] * v.rough[place];
      sum += term, size += std::abs(term);
    }
    // Far more than the rounding and the underflow of a few thousand terms.
    if (std::abs(sum) > 1e-12 * size + 1e-300) return sum > 0 ? 1 : -1;
    return at(v).sign();
  }

 private:
  const Vector& normal_;
  Scratch<uint32_t> places_;
};

// a * u + b * v, in lowest terms.
Shared combined(const Integer& a, const Vector& u, const Integer& b, const Vector& v) {
  std::vector<Integer> entries(u.exact.size());
  Integer common;
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i] = a * u.exact[i] + b * v.exact[i];
    common = gcd(common, entries[i]);
  }
  for (Integer& entry : entries) entry = entry / common;
  return std::make_shared<Vector>(std::move(entries));
}

}  // namespace

Vector::Vector(std::vector<Integer> entries) : exact(std::move(entries)) {
  Integer largest = 1;
  for (const Integer& entry : exact) largest = std::max(largest, entry.abs());
  rough.reserve(exact.size());
  for (const Integer& entry : exact) rough.push_back(ratio(entry, largest));
}

Polytope Polytope::whole_line(uint32_t axis) {
  Polytope line;
  line.axes_ = {char32_t(axis)};
  line.generators_ = {{std::make_shared<Vector>(std::vector<Integer>{1, 0}), 0}};
  line.lines_ = {std::make_shared<Vector>(std::vector<Integer>{0, 1})};
  return line;
}

Polytope Polytope::product(const Polytope& a, const Polytope& b) {
  Polytope both;
  std::ranges::merge(a.axes_, b.axes_, std::back_inserter(both.axes_));
  both.constraints_ = a.constraints_;
  both.constraints_.insert(both.constraints_.end(), b.constraints_.begin(), b.constraints_.end());

  // A direction of one factor has no vector in the other, and is tight on all its constraints.
  const auto joined = [&](const Vector* u, const Vector* v) {
    std::vector<Integer> entries(1 + both.axes_.size());
    if (u && v) entries[0] = u->exact[0] * v->exact[0];
    for (size_t i = 0; u && i < a.axes_.size(); ++i)
      entries[1 + both.axes_.find(a.axes_[i])] =
          v ? u->exact[1 + i] * v->exact[0] : u->exact[1 + i];
    for (size_t i = 0; v && i < b.axes_.size(); ++i)
      entries[1 + both.axes_.find(b.axes_[i])] =
          u ? v->exact[1 + i] * u->exact[0] : v->exact[1 + i];
    return std::make_shared<Vector>(std::move(entries));
  };
  const size_t shift = a.constraints_.size();
  const auto all_of = [](const Polytope& p) {
    return ~uint64_t{0} >> (63 - p.constraints_.size());
  };
  for (const auto& [u, u_tight] : a.generators_) {
    if (u_tight & 1)
      both.generators_.push_back(
          {joined(u.get(), nullptr), u_tight | (all_of(b) & ~1ULL) << shift});
    for (const auto& [v, v_tight] : b.generators_)
      if (!((u_tight | v_tight) & 1))
        both.generators_.push_back({joined(u.get(), v.get()), u_tight | v_tight << shift});
  }
  for (const auto& [v, v_tight] : b.generators_)
    if (v_tight & 1)
      both.generators_.push_back({joined(nullptr, v.get()), all_of(a) | v_tight << shift});
  for (const Shared& line : a.lines_) both.lines_.push_back(joined(line.get(), nullptr));
  for (const Shared& line : b.lines_) both.lines_.push_back(joined(nullptr, line.get()));
  both.own_vectors_ = both.generators_.size();
  both.drop_redundant_constraints();
  return both;
}

bool Polytope::is_bounded() const {
  return lines_.empty() && std::ranges::all_of(generators_, &Generator::is_point);
}

Signs Polytope::signs(const Plane& plane) const {
  constexpr Signs kAll{true, true, true};
  const Form form(plane, axes_);
  for (const Shared& line : lines_)
    if (form.sign_at(*line) != 0) return kAll;
  Signs found;
  uint64_t tight_on_face = ~uint64_t{0};
  for (const auto& [vector, tight] : generators_) {
    const int sign = form.sign_at(*vector);
    if (sign == 0) tight_on_face &= tight;
    found.below |= sign < 0, found.above |= sign > 0;
    if (found.below && found.above) return kAll;
  }
  found.on = !(tight_on_face & open_constraints());
  return found;
}

Interval Polytope::range(const Plane& plane) const {
  const Form form(plane, axes_);
  for (const Shared& line : lines_)
    if (form.sign_at(*line) != 0) return Interval::everything();
  Interval found;
  for (const Generator& generator : generators_) {
    const Integer value = form.at(*generator.vector);
    if (generator.is_point()) {
      found.include({Rational(value, generator.vector->exact[0])});
    } else if (value.sign() != 0) {
      (value.sign() > 0 ? found.high : found.low) = exact::Extended::infinite(value.sign());
    }
  }
  return found;
}

std::array<Polytope, 2> Polytope::split(const Plane& plane, Id test, bool is_strict) const {
  const Form form(plane, axes_);
  const uint64_t on_plane = uint64_t{2} << constraints_.size();
  std::array<Polytope, 2> parts;
  std::vector<Generator> shared;
  std::vector<Shared> lines = lines_;

  const auto crossing =
      std::ranges::find_if(lines, [&](const Shared& line) { return form.sign_at(*line) != 0; });
  if (crossing != lines.end()) {
    // Everything slides along that line onto the plane, and each part keeps one half of the line.
    const Shared line = *crossing;
    lines.erase(crossing);
    const Integer rise = form.at(*line);
    const auto slid = [&](const Vector& v) {
      return combined(rise.abs(), v, form.at(v) * -rise.sign(), *line);
    };
    for (Shared& other : lines) other = slid(*other);
    for (const auto& [vector, tight] : generators_)
      shared.push_back({slid(*vector), tight | on_plane});
    for (int side : {0, 1})
      parts[side].generators_ = {
          {combined(rise.sign() * (2 * side - 1), *line, 0, *line), on_plane - 1}};
  } else {
    std::vector<size_t> sides[2];
    for (size_t i = 0; i < generators_.size(); ++i) {
      if (const int sign = form.sign_at(*generators_[i].vector)) {
        sides[sign > 0].push_back(i);
      } else {
        shared.push_back({generators_[i].vector, generators_[i].tight | on_plane});
      }
    }
    for (size_t i : sides[0]) {
      for (size_t j : sides[1]) {
        if (!are_adjacent(i, j)) continue;
        const Vector &below = *generators_[i].vector, &above = *generators_[j].vector;
        shared.push_back({combined(form.at(above), below, -form.at(below), above),
                          (generators_[i].tight & generators_[j].tight) | on_plane});
      }
    }
    for (int side : {0, 1}) {
      parts[side].generators_.reserve(sides[side].size() + shared.size());
      for (size_t i : sides[side]) parts[side].generators_.push_back(generators_[i]);
    }
  }
  for (bool outcome : {false, true}) {
    Polytope& part = parts[outcome];
    part.axes_ = axes_, part.lines_ = lines, part.own_vectors_ = (shared.size() + 1) / 2;
    part.generators_.insert(part.generators_.end(), shared.begin(), shared.end());
    part.constraints_.reserve(constraints_.size() + 1);
    part.constraints_ = constraints_;
    part.constraints_.push_back({test, is_strict, outcome});
    part.drop_redundant_constraints();
  }
  return parts;
}

std::vector<Rational> Polytope::example() const {
  const auto belongs = [&](const Generator& g) { return !(g.tight & open_constraints()); };
  std::vector<Generator> used = generators_;
  if (const auto vertex = std::ranges::find_if(used, belongs); vertex != used.end())
    used = {*vertex};
  const int64_t points = std::ranges::count_if(used, &Generator::is_point);
  std::vector<Rational> mean(axes_.size());
  for (const Generator& generator : used) {
    const std::vector<Integer>& entries = generator.vector->exact;
    for (size_t i = 0; i < mean.size(); ++i)
      mean[i] = mean[i] + Rational(entries[1 + i], generator.is_point() ? entries[0] * points : 1);
  }
  return mean;
}

uint64_t Polytope::hash() const {
  uint64_t hash = hash_of_ids(axes_);
  for (const Literal& literal : constraints_)
    hash = hash_step(hash, 2 * uint64_t(literal.test) + literal.outcome);
  return hash;
}

size_t Polytope::bytes() const {
  const size_t each_vector = 112 + (1 + axes_.size()) * (sizeof(Integer) + sizeof(double));
  return own_vectors_ * each_vector + generators_.size() * sizeof(Generator) +
         constraints_.size() * sizeof(Literal);
}

// Points at infinity do not belong to the set either.
uint64_t Polytope::open_constraints() const {
  uint64_t open = 1;
  for (size_t i = 0; i < constraints_.size(); ++i)
    open |= uint64_t(constraints_[i].is_open()) << (i + 1);
  return open;
}

// Two generators span an edge unless a third lies on all the constraints that both lie on.
bool Polytope::are_adjacent(size_t first, size_t second) const {
  const uint64_t common = generators_[first].tight & generators_[second].tight;
  if (std::popcount(common) + lines_.size() + 1 < axes_.size()) return false;
  for (size_t i = 0; i < generators_.size(); ++i)
    if ((generators_[i].tight & common) == common && i != first && i != second) return false;
  return true;
}

// A constraint stays if it is an equality, a facet, or the one that takes an open face away. Those
// that stay are sorted, so that one set is usually one value, however it was reached.
void Polytope::drop_redundant_constraints() {
  const size_t count = constraints_.size() + 1;
  const uint64_t open = open_constraints();
  uint64_t everywhere = ~uint64_t{0}, somewhere = 0, covers[kMostConstraints + 1];
  std::fill_n(covers, count, ~uint64_t{0});  // those that are tight wherever this one is
  for (const Generator& generator : generators_) {
    everywhere &= generator.tight, somewhere |= generator.tight;
    for (uint64_t bits = generator.tight; bits; bits &= bits - 1)
      covers[std::countr_zero(bits)] &= generator.tight;
  }
  uint64_t kept = somewhere | 1;
  std::vector<size_t> order;
  for (size_t i = 1; i < count; ++i) {
    const uint64_t bit = uint64_t{1} << i;
    const uint64_t stronger =
        covers[i] & kept & ~everywhere & ~bit & (open & bit ? open : ~uint64_t{0});
    if (stronger && !(everywhere & bit)) kept &= ~bit;
    if (kept & bit) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](size_t i) { return constraints_[i - 1]; });
  const auto renumbered = [&](uint64_t bits) {
    uint64_t result = bits & 1;
    for (size_t i = 0; i < order.size(); ++i) result |= (bits >> order[i] & 1) << (i + 1);
    return result;
  };
  for (Generator& generator : generators_) generator.tight = renumbered(generator.tight);
  equalities_ = renumbered(everywhere);
  std::vector<Literal> sorted;
  for (size_t i : order) sorted.push_back(constraints_[i - 1]);
  constraints_ = std::move(sorted);
}

}  // namespace planner::geometry
