#include "add/transition.hpp"

#include "add/arithmetic.hpp"

namespace planner::add {

namespace {

constexpr size_t kMostCases = 32;  // at one level
constexpr size_t kMostLinks = 1 << 12;

bool is_identity(const Store& store, Ref table, uint32_t level) {
  if (table.level() != level) return false;
  for (uint32_t value = 0; value < store.order().arity(level); ++value)
    if (!store.child(table, value).is(value)) return false;
  return true;
}

}  // namespace

Transition::Tables* Transition::whole() const {
  const Order& order = care.store().order();
  if (whole_ && order_ == order.variables()) return whole_;
  whole_ = nullptr, order_ = order.variables();
  lists_.clear(), last_links_.clear();
  splits_.assign(order.size(), 0), is_grouped_.assign(order.size(), false);
  for (uint32_t variable : grouped) is_grouped_[order.level(variable)] = true;
  std::vector<std::pair<uint32_t, Ref>> by_level;
  for (const auto& [variable, table] : tables)
    by_level.emplace_back(order.level(variable), table.edge_in(care.store()));
  std::ranges::sort(by_level, std::greater());
  Tables* list = link(Ref::kLevels, grouped.empty() ? Ref::leaf(1) : care.edge(), nullptr);
  for (const auto& [level, table] : by_level) list = link(level, table, list);
  return whole_ = list;
}

Transition::Tables* Transition::link(uint32_t level, Ref table, Tables* rest) const {
  if (rest && is_identity(care.store(), table, level)) return rest;
  auto& known = rest ? rest->longer : last_links_;
  for (Tables* list : known)
    if (list->level == level && list->table.edge() == table) return list;
  const uint32_t first_test = rest ? std::min(table.level(), rest->first_test) : Ref::kLevels;
  lists_.push_back({level, Add(care.store(), table), rest, first_test, {}, {}});
  return known.emplace_back(&lists_.back());
}

Transition::Tables* Transition::given(Tables* list, uint32_t level, uint32_t value) const {
  Store& store = care.store();
  if (list->first_test > level && grouped.empty()) return list;
  if (!list->rest) {
    const Ref part = store.cofactor(projected(store, list->table.edge(), level), level, value);
    return part.is(0) ? nullptr : link(list->level, part, nullptr);
  }
  Tables* rest = given(list->rest, level, value);
  return rest ? link(list->level, store.cofactor(list->table.edge(), level, value), rest) : nullptr;
}

bool Transition::try_to_split(Tables& list) const {
  // A large group has more contexts than are followed, and following some only loses sharing.
  if (2 * grouped.size() > kMostCases) return false;
  const uint32_t level = list.first_test, arity = care.store().order().arity(level);
  uint32_t readers = 0;
  for (const Tables* each = &list; each->first_test == level && readers < 2; each = each->rest)
    readers += each->table.edge().level() == level;
  list.stays_whole = (readers < 2 && !is_grouped_[level]) || splits_[level] + arity > kMostCases ||
                     lists_.size() > kMostLinks;
  if (list.stays_whole) return false;
  std::vector<Tables*> cases;
  for (uint32_t value = 0; value < arity; ++value) cases.push_back(given(&list, level, value));
  splits_[level] += arity;
  list.cases = std::move(cases);
  return true;
}

Ref Transition::rename(Tables& list) const {
  const Ref parts[] = {Ref::tag(list.level), list.table.edge(),
                       list.rest ? name_of(*list.rest) : Ref()};
  list.name = care.store().tuple(parts);
  list.named_in = care.store().generation();
  return list.name;
}

}  // namespace planner::add
