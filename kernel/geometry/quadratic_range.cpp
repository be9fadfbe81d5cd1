#include "geometry/quadratic_range.hpp"

#include <set>

namespace planner::geometry {

namespace {

// An extreme lies at a vertex, or at the only stationary point of some face's affine hull.
class Search {
 public:
  Search(const Polynomial& quadratic, const Polytope& polytope, const Tests& tests, Budget& budget)
      : quadratic_(quadratic), polytope_(polytope), tests_(tests), budget_(budget) {}

  Interval run() {
    std::set<uint64_t> faces;  // each as the constraints that are tight on all of it
    for (const auto& generator : polytope_.generators()) {
      for (uint64_t face : std::vector(faces.begin(), faces.end()))
        faces.insert(face & generator.tight);
      faces.insert(generator.tight);
    }
    Interval found;
    for (uint64_t face : faces)
      if (const auto value = stationary_value(face)) found.include({*value});
    return found;
  }

 private:
  std::optional<Rational> stationary_value(uint64_t face) {
    // The quadratic, and then each constraint as something that must be at least 0.
    std::vector<Polynomial> system = {quadratic_};
    for (const Literal& literal : polytope_.constraints())
      system.push_back(tests_.margin(literal.test) * (literal.outcome ? 1 : -1));
    for (size_t i = 1; i < system.size(); ++i)
      if (face >> i & 1 && !system[i].is_constant()) solve(system[i], system);
    while (!system[0].is_constant()) {
      const uint32_t x = system[0].variables()[0];
      auto parts = system[0].by_powers_of(x);
      if (parts.size() < 3) return {};  // along x it is linear, so a smaller face has the extreme
      solve(parts[1] + Polynomial::variable(x) * (parts[2].constant() * 2), system);
    }
    // If a variable is still free, the value is also taken on a smaller face, or not at all.
    const auto holds = [](const Polynomial& p) {
      return p.is_constant() && p.constant().sign() >= 0;
    };
    if (!std::all_of(system.begin() + 1, system.end(), holds)) return {};
    return system[0].constant();
  }

  // Eliminates a variable from the system, by the equation that `linear` is 0.
  void solve(Polynomial linear, std::vector<Polynomial>& system) {
    const uint32_t x = linear.variables()[0];
    const auto parts = linear.by_powers_of(x);
    const Polynomial value = parts[0] * -parts[1].constant().inverse();
    for (Polynomial& p : system) p = p.substituted(x, value, budget_);
  }

  const Polynomial& quadratic_;
  const Polytope& polytope_;
  const Tests& tests_;
  Budget& budget_;
};

}  // namespace

Interval quadratic_range(const Polynomial& quadratic, const Polytope& polytope, const Tests& tests,
                         Budget& budget) {
  return Search(quadratic, polytope, tests, budget).run();
}

}  // namespace planner::geometry
