#include "exact/integer.hpp"

#include <bit>

namespace planner::exact {

namespace nb = nanobind;

namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Never released, as static objects outlive the interpreter.
nb::handle from_math(const char* name) {
  return nb::object(nb::module_::import_("math").attr(name)).release();
}

__uint128_t magnitude(__int128 x) { return x < 0 ? -__uint128_t(x) : __uint128_t(x); }

int bit_length(__uint128_t x) {
  return int(x >> 64 ? 64 + std::bit_width(uint64_t(x >> 64)) : std::bit_width(uint64_t(x)));
}

}  // namespace

Integer Integer::from_python(nb::handle value) {
  int overflow = 0;
  const int64_t word = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (word == -1 && PyErr_Occurred()) throw nb::python_error();
  if (!overflow) return word;
  const int64_t upper = PyLong_AsLongLongAndOverflow((value >> nb::int_(64)).ptr(), &overflow);
  if (!overflow && Integer(upper).is_word())
    return wide(Wide(upper) << 64 | PyLong_AsUnsignedLongLongMask(value.ptr()));
  return wide(Wide(INT64_MIN) << 64 | reinterpret_cast<uintptr_t>(value.inc_ref().ptr()));
}

nb::object Integer::to_python() const {
  if (is_large()) return nb::borrow(large());
  if (is_within<63>()) return nb::int_(word());
  return nb::int_(int64_t(bits_ >> 64)) << nb::int_(64) | nb::int_(uint64_t(bits_));
}

uint64_t Integer::hash() const {
  return is_large() ? PyObject_Hash(large())
                    : hash_step(uint64_t(bits_ >> 64) + 1, uint64_t(bits_) * 2);
}

int Integer::large_sign() const {
  int overflow = 0;
  PyLong_AsLongLongAndOverflow(large(), &overflow);
  return overflow;
}

size_t Integer::large_bytes() const { return nb::cast<size_t>(to_python().attr("__sizeof__")()); }

Integer Integer::slow(PyObject* (*operation)(PyObject*, PyObject*), const Integer& a,
                      const Integer& b) {
  return from_python(checked(operation(a.to_python().ptr(), b.to_python().ptr())));
}

Integer Integer::long_product(const Integer& a, const Integer& b) {
  if (a.is(1) || b.is(0)) return b;
  if (b.is(1) || a.is(0)) return a;
  const bool fits = bit_length(magnitude(a.bits_)) + bit_length(magnitude(b.bits_)) <= 126;
  return fits ? wide(a.bits_ * b.bits_) : slow(PyNumber_Multiply, a, b);
}

Integer Integer::long_gcd(const Integer& a, const Integer& b) {
  if (!a.is_within<125>() || !b.is_within<125>()) {
    static const nb::handle python_gcd = from_math("gcd");
    return from_python(python_gcd(a.to_python(), b.to_python()));
  }
  __uint128_t x = magnitude(a.bits_), y = magnitude(b.bits_);
  while (y != 0 && (x | y) >> 64) x = std::exchange(y, x % y);
  return wide(y == 0 ? x : std::gcd(uint64_t(x), uint64_t(y)));
}

Integer Integer::floor_of_root() const {
  static const nb::handle python_root = from_math("isqrt");
  return from_python(python_root(to_python()));
}

double ratio(const Integer& a, const Integer& b) {
  if (a.is_word() && b.is_word()) return double(a.word()) / double(b.word());
  if (!a.is_large() && !b.is_large()) return double(a.bits_) / double(b.bits_);
  return nb::cast<double>(checked(PyNumber_TrueDivide(a.to_python().ptr(), b.to_python().ptr())));
}

}  // namespace planner::exact
