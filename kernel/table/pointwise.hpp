// Loops that treat each state of a dense table on its own.
#pragma once

#include <cstdint>
#include <span>

namespace planner::table {

// result[i] = source[places[i]]. Every place lies within the source.
void gather(std::span<const double> source, std::span<const uint32_t> places,
            std::span<double> result, size_t threads);

// Where the challenger is above `best` by more than a tie, takes its value and records `number`.
void contest(std::span<double> best, std::span<double> choice, std::span<const double> challenger,
             double number, double floor, size_t threads);

}  // namespace planner::table
