#include "core/budget.hpp"
#include "core/grouping.hpp"
#include "python/bindings.hpp"

using namespace planner;
using namespace planner::python;

NB_MODULE(_kernel, module) {
  // Handles may outlive the module in a traceback that the interpreter never frees.
  nb::set_leak_warnings(false);
  nb::exception<OutOfTime>(module, "OutOfTime");
  nb::exception<OutOfWork>(module, "OutOfWork");

  nb::class_<Budget>(module, "Budget")
      .def("__init__",
           [](Budget* self) {
             new (self) Budget([] {
               if (PyErr_CheckSignals() != 0) throw nb::python_error();
             });
           })
      .def("limit", &Budget::limit, nb::arg("seconds"), nb::arg("bytes"))
      .def_rw("work_limit", &Budget::work_limit)
      .def("poll", &Budget::poll)
      .def("tick", nb::overload_cast<uint64_t>(&Budget::tick))
      .def_prop_ro("bytes_left", &Budget::bytes_left)
      .def_prop_ro("seconds_left", &Budget::seconds_left)
      .def_prop_ro("work", &Budget::work);

  module.def("group_intervals", [](ArrayIn<double> lower, ArrayIn<double> upper, double width) {
    if (lower.size() != upper.size()) throw std::invalid_argument("the ends must pair up");
    return to_array(group_intervals(view(lower), view(upper), width));
  });

  bind_add(module);
  bind_aadd(module);
  bind_xadd(module);
  bind_sparse(module);
  bind_matrix(module);
  bind_table(module);
  bind_lumped(module);
  bind_array(module);
  bind_parsing(module);
  bind_inference(module);
  bind_search(module);
  bind_heuristic(module);
  bind_pomdp(module);
  bind_graph(module);
  bind_grid(module);
  bind_sampling(module);
  bind_tape(module);
}
