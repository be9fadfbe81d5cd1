#include "lumped/backup.hpp"
#include "lumped/diagram.hpp"
#include "lumped/rows.hpp"
#include "python/bindings.hpp"

namespace planner::python {

namespace {

using Longs = ArrayIn<int64_t>;
using Choices = nb::ndarray<uint16_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class Number>
add::Add lumped_diagram(add::Store& store, const std::vector<const add::Add*>& axes,
                        ArrayIn<Number> table) {
  store.begin_operation();
  std::vector<Ref> edges;
  for (const add::Add* axis : axes) edges.push_back(axis->edge_in(store));
  return add::Add(store, lumped::to_diagram<Number>(store, edges, view(table)));
}

std::pair<double, double> lumped_backup(size_t block_size, size_t action_count, size_t term_count,
                                        Longs patterns, Longs run_starts, ArrayIn<uint32_t> runs,
                                        ArrayIn<double> rewards, Longs outcome_starts,
                                        Longs offsets, ArrayIn<double> weights, double tie_floor,
                                        bool is_given, ArrayIn<double> future, ArrayOut values,
                                        Choices choices, const Budget& budget, size_t threads) {
  if (future.size() != values.size() || choices.size() != values.size())
    throw std::invalid_argument("the tables differ in size");
  return lumped::Backup{block_size,        action_count,
                        term_count,        patterns.data(),
                        run_starts.data(), reinterpret_cast<const lumped::Run*>(runs.data()),
                        rewards.data(),    outcome_starts.data(),
                        offsets.data(),    weights.data(),
                        tie_floor,         is_given}
      .run(future.data(), view(values), choices.data(), budget, threads);
}

nb::tuple distinct_rows(ArrayIn<double> table, Longs starts, size_t count, size_t width,
                        const Budget& budget) {
  auto rows = lumped::distinct_rows(table.data(), view(starts), count, width, budget);
  return nb::make_tuple(to_array(std::move(rows.numbers)), to_array(std::move(rows.starts)));
}

}  // namespace

void bind_lumped(nb::module_& module) {
  module.def("distinct_rows", distinct_rows);
  module.def("lumped_backup", lumped_backup);
  module.def("lumped_diagram", lumped_diagram<double>);
  module.def("lumped_diagram", lumped_diagram<uint16_t>);
}

}  // namespace planner::python
