// What the binding files share. planner/_kernel.pyi documents the Python side.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include <span>
#include <vector>

#include "core/rows.hpp"

namespace planner::python {

namespace nb = nanobind;

template <class T>
using ArrayIn = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

using ArrayOut = nb::ndarray<double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class Array>
auto view(const Array& array) {
  return std::span(array.data(), array.size());
}

template <class Array>
auto copied(const Array& array) {
  return std::vector(array.data(), array.data() + array.size());
}

inline std::vector<Outcome> outcomes_of(const std::vector<std::pair<uint32_t, double>>& pairs) {
  std::vector<Outcome> outcomes;
  for (auto [value, probability] : pairs) outcomes.push_back({value, probability});
  return outcomes;
}

// Hands the vector to numpy without a copy.
template <class T>
nb::object to_array(std::vector<T> values) {
  auto* owned = new std::vector<T>(std::move(values));
  nb::capsule owner(owned, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return nb::ndarray<nb::numpy, T, nb::ndim<1>>(owned->data(), {owned->size()}, owner).cast();
}

void bind_add(nb::module_& module);
void bind_aadd(nb::module_& module);
void bind_xadd(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_matrix(nb::module_& module);
void bind_table(nb::module_& module);
void bind_lumped(nb::module_& module);
void bind_array(nb::module_& module);
void bind_parsing(nb::module_& module);
void bind_inference(nb::module_& module);
void bind_search(nb::module_& module);
void bind_heuristic(nb::module_& module);
void bind_pomdp(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_grid(nb::module_& module);
void bind_sampling(nb::module_& module);
void bind_tape(nb::module_& module);

}  // namespace planner::python
