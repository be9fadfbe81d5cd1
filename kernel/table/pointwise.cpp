#include "table/pointwise.hpp"

#include <stdexcept>

#include "core/parallel.hpp"
#include "core/ties.hpp"

namespace planner::table {

namespace {

PLANNER_VECTORISED void contest_part(double* __restrict best, double* __restrict choice,
                                     const double* challenger, size_t count, double number,
                                     double floor) {
  for (size_t i = 0; i < count; ++i) {
    const double holder = best[i], chosen = choice[i];
    const bool wins = exceeds(challenger[i], holder, floor);
    best[i] = wins ? challenger[i] : holder;
    choice[i] = wins ? number : chosen;
  }
}

}  // namespace

void gather(std::span<const double> source, std::span<const uint32_t> places,
            std::span<double> result, size_t threads) {
  if (places.size() != result.size()) throw std::invalid_argument("one place for each entry");
  in_parallel(result.size(), 1, threads, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) result[i] = source[places[i]];
  });
}

void contest(std::span<double> best, std::span<double> choice, std::span<const double> challenger,
             double number, double floor, size_t threads) {
  if (choice.size() != best.size() || challenger.size() != best.size())
    throw std::invalid_argument("the tables differ in size");
  in_parallel(best.size(), 1, threads, [&](size_t begin, size_t end) {
    contest_part(&best[begin], &choice[begin], &challenger[begin], end - begin, number, floor);
  });
}

}  // namespace planner::table
