#include "table/program.hpp"

#include <atomic>
#include <numeric>

#include "core/parallel.hpp"

namespace planner::table {

namespace {

// The values of a phase's digits.
class Odometer {
 public:
  Odometer(const std::vector<size_t>& arities, size_t slice)
      : arities_(arities), digits_(arities.size()) {
    for (size_t i = digits_.size(); i-- > 0; slice /= arities[i]) digits_[i] = slice % arities[i];
  }

  // Gives the number of first digits that stay.
  size_t advance() {
    for (size_t i = digits_.size(); i-- > 0; digits_[i] = 0)
      if (++digits_[i] < arities_[i]) return i;
    return 0;
  }

  size_t offset(const Strides& strides) const {
    return std::inner_product(strides.begin(), strides.end(), digits_.begin(), size_t{0});
  }

 private:
  const std::vector<size_t>& arities_;
  std::vector<size_t> digits_;
};

size_t slice_count(const Phase& phase) {
  return std::reduce(phase.arities.begin(), phase.arities.end(), size_t{1}, std::multiplies{});
}

// The offset of a phase's last slice.
size_t last_offset(const Phase& phase, const Strides& strides) {
  size_t offset = 0;
  for (size_t i = 0; i < strides.size(); ++i) offset += (phase.arities.at(i) - 1) * strides[i];
  return offset;
}

void require(bool fits) {
  if (!fits) throw std::logic_error("a table program reaches outside its buffers");
}

size_t entries_written(const Phase& phase) {
  size_t entries = 0;
  for (const Step& step : phase.steps) {
    if (const auto* average = std::get_if<Average>(&step.work))
      entries += average->contraction.size();
    if (const auto* gather = std::get_if<Gather>(&step.work))
      entries += 4 * gather->places.size() / slice_count(phase);
  }
  return entries;
}

size_t span_of(std::span<const uint32_t> places) {
  uint32_t last = 0;
  for (uint32_t place : places) last = std::max(last, place);
  return size_t{last} + 1;
}

void take_means(const Means& means, const double* source, double* result) {
  const std::span weights = means.weights;
  const uint32_t *place = means.places.data(), *end = place + means.places.size();
  if (weights.size() == 2) {
    for (const double p = weights[0], q = weights[1]; place != end; place += 2)
      *result++ = p * source[place[0]] + q * source[place[1]];
  }
  while (place != end) {
    double sum = 0;
    for (double weight : weights) sum += weight * source[*place++];
    *result++ = sum;
  }
}

void perform(const Step& step, const Odometer& at, size_t slice, size_t slices,
             const std::vector<double*>& buffers) {
  const double* source = buffers[step.source.buffer] + at.offset(step.source.strides);
  double* result = buffers[step.result.buffer] + at.offset(step.result.strides);
  if (const auto* average = std::get_if<Average>(&step.work))
    return average->contraction.run(source, at.offset(average->choice_strides), result);
  if (const auto* means = std::get_if<Means>(&step.work))
    return take_means(*means, source, result + means->first);
  const auto places = std::get<Gather>(step.work).places;
  const size_t count = places.size() / slices;
  for (uint32_t place : places.subspan(slice * count, count)) *result++ = source[place];
}

}  // namespace

Program::Program(std::shared_ptr<Budget> budget, const std::vector<Size>& buffers, size_t threads)
    : budget_(std::move(budget)) {
  double local_bytes = 0;
  for (const auto [entries, is_local] : buffers) {
    local_bytes += is_local ? 8.0 * entries : 0;
    sizes_.push_back(entries);
  }
  const auto claim = [&](size_t entries) {
    return memory_.emplace_back(*budget_, entries).begin();
  };
  do {
    auto& own = buffers_.emplace_back();
    for (const auto [entries, is_local] : buffers)
      own.push_back(is_local || buffers_.size() == 1 ? claim(entries) : buffers_[0][own.size()]);
  } while (buffers_.size() < threads && 4 * local_bytes < budget_->bytes_left());
}

void Program::check(const Place& place, size_t entries) {
  const size_t end = last_offset(phases_.back(), place.strides) + entries;
  if (place.buffer == 0) sizes_[0] = std::max(sizes_[0], end);
  require(end <= sizes_.at(place.buffer));
}

void Program::add_step(Step step) {
  require(!phases_.empty() && step.result.buffer != 0);
  Phase& phase = phases_.back();
  if (const auto* average = std::get_if<Average>(&step.work)) {
    const Contraction& contraction = average->contraction;
    require(last_offset(phase, average->choice_strides) <= contraction.last_choice());
    check(step.source, contraction.source_size());
    check(step.result, contraction.size());
  } else if (const auto* means = std::get_if<Means>(&step.work)) {
    require(!means->weights.empty() && means->places.size() % means->weights.size() == 0);
    check(step.source, span_of(means->places));
    check(step.result, means->first + means->places.size() / means->weights.size());
  } else {
    const auto places = std::get<Gather>(step.work).places;
    check(step.source, span_of(places));
    check(step.result, places.size() / slice_count(phase));
  }
  phase.steps.push_back(std::move(step));
}

void Program::run(std::span<const double> input, Rule rule, double tie_floor,
                  std::span<double> values, std::span<int32_t> choices) {
  require(!phases_.empty() && choices.size() == values.size());
  for (const auto& [futures, rewards] : actions_) {
    check(futures, values.size() / slice_count(phases_.back()));
    require(rewards.size() == 1 || rewards.size() == values.size());
  }
  require(sizes_[0] <= input.size());
  for (auto& own : buffers_) own[0] = const_cast<double*>(input.data());
  for (const Phase& phase : phases_) {
    const bool is_last = &phase == &phases_.back();
    const size_t slices = slice_count(phase), count = is_last ? values.size() / slices : 0;
    std::atomic<size_t> next_thread = 1;
    std::atomic<bool> is_stopped = false;

    const auto work = [&](size_t begin, size_t end) {
      const auto& buffers = buffers_[begin == 0 ? 0 : next_thread++];
      std::vector<Candidate> candidates(actions_.size());
      Odometer at(phase.arities, begin);
      for (size_t slice = begin, same = 0; slice < end && !is_stopped; same = at.advance()) {
        for (const Step& step : phase.steps)
          if (slice == begin || step.digits > same) perform(step, at, slice, slices, buffers);
        for (size_t i = 0; is_last && i < actions_.size(); ++i) {
          const auto& [futures, rewards] = actions_[i];
          candidates[i] = {buffers[futures.buffer] + at.offset(futures.strides),
                           rewards.size() > 1 ? &rewards[slice * count] : nullptr, rewards[0]};
        }
        if (is_last)
          select(candidates, rule, tie_floor, values.subspan(slice * count, count),
                 &choices[slice * count]);
        ++slice;
        try {
          if (begin == 0) budget_->poll();  // only the caller's thread may look for signals
        } catch (...) {
          is_stopped = true;
          throw;
        }
      }
    };
    in_parallel(slices, entries_written(phase) + count * actions_.size(), buffers_.size(), work);
  }
}

}  // namespace planner::table
