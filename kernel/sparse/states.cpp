#include "sparse/states.hpp"

#include <numeric>

#include "add/traversal.hpp"

namespace planner::sparse {

Lookup::Lookup(add::Store& store, Ref f) {
  Flat flat = add::flatten(store, f);
  std::vector<int32_t> starts;
  auto child = flat.children.begin();
  for (int32_t variable : flat.tests) {
    starts.push_back(int32_t(code_.size()));
    code_.push_back(variable);
    variables_.insert(uint32_t(variable));
    for (uint32_t i = store.order().arity(store.order().level(variable)); i > 0; --i, ++child)
      code_.push_back(*child < 0 ? *child : starts[*child]);
  }
  leaves_ = std::move(flat.leaves);
  root_ = starts.empty() ? ~0 : starts.back();
}

States::States(std::shared_ptr<add::Store> store, std::vector<uint32_t> variables)
    : store_(std::move(store)),
      variables_(std::move(variables)),
      fields_(store_->order().size()),
      width_([&] {
        uint32_t word = 0, shift = 0;
        for (uint32_t variable : variables_) {
          const uint32_t bits =
              std::bit_width(store_->order().arity(store_->order().level(variable)) - 1);
          if (shift + bits >= 64) ++word, shift = 0;
          fields_[variable] = {word, shift, (uint64_t{1} << bits) - 1};
          shift += bits;
        }
        return word + 1;
      }()),
      keys_(store_->budget(), width_),
      tree_(store_->budget()) {}

std::vector<uint32_t> States::levels() const {
  std::vector<uint32_t> found;
  for (uint32_t variable : variables_) found.push_back(store_->order().level(variable));
  std::ranges::sort(found);
  return found;
}

void States::add_all(Ref set) {
  std::vector<uint64_t> key(width_);
  const auto visit = [&](const auto& self, Ref rest, std::span<const uint32_t> levels) -> void {
    if (rest.is(0)) return;
    store_->budget().tick();
    if (levels.empty()) return void(number(key.data()));
    for (uint32_t value = 0; value < store_->order().arity(levels[0]); ++value) {
      this->set(key.data(), store_->order().variable(levels[0]), value);
      self(self, store_->cofactor(rest, levels[0], value), levels.subspan(1));
    }
  };
  visit(visit, set, levels());
}

template <class Visit>
void States::split(std::span<uint32_t> states, uint32_t level, Visit visit) const {
  const auto value_of = [&, variable = store_->order().variable(level)](uint32_t state) {
    return get(state, variable);
  };
  if (store_->order().arity(level) == 2) {
    std::partition(states.begin(), states.end(),
                   [&](uint32_t state) { return value_of(state) == 0; });
  } else {
    std::ranges::sort(states, {}, value_of);
  }
  while (!states.empty()) {
    const uint32_t value = value_of(states[0]);
    const size_t count = std::ranges::upper_bound(states, value, {}, value_of) - states.begin();
    visit(value, states.first(count));
    states = states.subspan(count);
  }
}

Ref States::as_set(uint32_t count) {
  Buffer<uint32_t> all(store_->budget(), count);
  std::iota(all.begin(), all.end(), 0);
  const auto build = [&](const auto& self, std::span<uint32_t> states,
                         std::span<const uint32_t> levels) -> Ref {
    if (levels.empty()) return Ref::leaf(1);
    store_->budget().tick();
    Scratch<Ref> children(store_->order().arity(levels[0]));
    split(states, levels[0], [&](uint32_t value, std::span<uint32_t> part) {
      children[value] = self(self, part, levels.subspan(1));
    });
    return store_->node(levels[0], [&](uint32_t value) { return children[value]; });
  };
  return build(build, all, levels());
}

int32_t States::grow_tree(std::span<uint32_t> states, std::span<const uint32_t> levels) {
  if (states.size() == 1) return ~int32_t(states[0]);
  store_->budget().tick();
  const auto all_agree = [&](uint32_t level) {
    const uint32_t variable = store_->order().variable(level), first = get(states[0], variable);
    return std::ranges::all_of(states,
                               [&](uint32_t state) { return get(state, variable) == first; });
  };
  while (all_agree(levels[0])) levels = levels.subspan(1);
  std::vector<int32_t> children(store_->order().arity(levels[0]), kNoChild);
  split(states, levels[0], [&](uint32_t value, std::span<uint32_t> part) {
    children[value] = grow_tree(part, levels.subspan(1));
  });
  tree_.push(int32_t(levels[0]));
  for (int32_t child : children) tree_.push(child);
  return tree_nodes_++;
}

Ref States::to_diagram(std::span<const double> values) {
  if (tree_states_ != values.size() || tree_order_ != store_->order().variables()) {
    Buffer<uint32_t> all(store_->budget(), values.size());
    std::iota(all.begin(), all.end(), 0);
    tree_.cut_to(0), tree_nodes_ = 0, tree_states_ = 0;
    tree_root_ = grow_tree(all, levels());
    tree_states_ = uint32_t(values.size()), tree_order_ = store_->order().variables();
  }
  Buffer<Ref> nodes(store_->budget(), tree_nodes_);
  const auto target = [&](int32_t child) {
    return child < 0 ? Ref::leaf(values[~child]) : nodes[child];
  };
  const int32_t* next = &tree_[0];
  for (Ref& node : nodes) {
    const uint32_t level = *next++;
    int32_t last = *std::find_if(next, next + store_->order().arity(level),
                                 [](int32_t child) { return child != kNoChild; });
    node = store_->node(level, [&](uint32_t value) {
      return target(next[value] == kNoChild ? last : last = next[value]);
    });
    next += store_->order().arity(level);
  }
  return target(tree_root_);
}

void States::evaluate(Ref f, std::span<double> values) const {
  for (uint32_t state = 0; state < values.size(); ++state) {
    Ref next = f;
    while (!next.is_leaf())
      next = store_->child(next, get(state, store_->order().variable(next.level())));
    values[state] = next.value();
  }
}

}  // namespace planner::sparse
