// The variables of a store, and the level at which each is tested.
#pragma once

#include <cstdint>
#include <vector>

namespace planner {

class Order {
 public:
  // `variables` lists each index of `arities` once, from the root down.
  Order(const std::vector<uint32_t>& arities, std::vector<uint32_t> variables)
      : variables_(std::move(variables)), levels_(arities.size()) {
    for (uint32_t level = 0; level < size(); ++level) {
      levels_.at(variables_[level]) = level;
      arities_.push_back(arities[variables_[level]]);
    }
  }

  Order rearranged(std::vector<uint32_t> variables) const {
    std::vector<uint32_t> arities;
    for (uint32_t level : levels_) arities.push_back(arities_[level]);
    return Order(arities, std::move(variables));
  }

  uint32_t size() const { return uint32_t(variables_.size()); }
  uint32_t arity(uint32_t level) const { return arities_[level]; }
  uint32_t variable(uint32_t level) const { return variables_[level]; }
  uint32_t level(uint32_t variable) const { return levels_.at(variable); }
  const std::vector<uint32_t>& variables() const { return variables_; }

 private:
  std::vector<uint32_t> variables_;
  std::vector<uint32_t> levels_;
  std::vector<uint32_t> arities_;
};

}  // namespace planner
