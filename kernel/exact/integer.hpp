// Integers of any size. Nearly all fit in 128 bits; the others are Python's own.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <numeric>
#include <utility>

#include "core/hash.hpp"

namespace planner::exact {

class Integer {
 public:
  Integer(int64_t value = 0) : bits_(value) {}
  Integer(const Integer& other) : bits_(other.bits_) {
    if (is_large()) Py_INCREF(large());
  }
  Integer(Integer&& other) noexcept : bits_(std::exchange(other.bits_, 0)) {}
  Integer& operator=(Integer other) noexcept {
    std::swap(bits_, other.bits_);
    return *this;
  }
  ~Integer() {
    if (is_large()) Py_DECREF(large());
  }

  static Integer from_python(nanobind::handle value);
  nanobind::object to_python() const;

  int sign() const { return is_large() ? large_sign() : (bits_ > 0) - (bits_ < 0); }
  bool is(int64_t value) const { return bits_ == value; }
  uint64_t hash() const;
  size_t extra_bytes() const { return is_large() ? large_bytes() : 0; }

  friend Integer operator+(const Integer& a, const Integer& b) {
    return a.is_within<125>() && b.is_within<125>() ? wide(a.bits_ + b.bits_)
                                                    : slow(PyNumber_Add, a, b);
  }
  friend Integer operator-(const Integer& a, const Integer& b) {
    return a.is_within<125>() && b.is_within<125>() ? wide(a.bits_ - b.bits_)
                                                    : slow(PyNumber_Subtract, a, b);
  }
  friend Integer operator*(const Integer& a, const Integer& b) {
    return a.is_word() && b.is_word() ? wide(Wide(a.word()) * b.word()) : long_product(a, b);
  }
  Integer operator-() const { return Integer() - *this; }

  // `b` must divide `a`.
  friend Integer operator/(const Integer& a, const Integer& b) {
    if (b.is(1)) return a;
    if (a.is_word() && b.is_word()) return a.word() / b.word();
    return a.is_large() || b.is_large() ? slow(PyNumber_FloorDivide, a, b)
                                        : wide(a.bits_ / b.bits_);
  }

  friend Integer gcd(const Integer& a, const Integer& b) {
    if (a.is(1) || b.is(1)) return 1;
    return a.is_word() && b.is_word() ? std::gcd(a.word(), b.word()) : long_gcd(a, b);
  }

  friend bool operator==(const Integer& a, const Integer& b) {
    return a.bits_ == b.bits_ || (a.is_large() && b.is_large() && (a - b).is(0));
  }
  friend bool operator<(const Integer& a, const Integer& b) {
    return a.is_large() || b.is_large() ? (a - b).sign() < 0 : a.bits_ < b.bits_;
  }

  Integer abs() const { return sign() < 0 ? -*this : *this; }
  Integer floor_of_root() const;

  // Within three roundings of a / b, which must not overflow a double.
  friend double ratio(const Integer& a, const Integer& b);

 private:
  using Wide = __int128;

  static Integer wide(Wide bits) {
    Integer result;
    result.bits_ = bits;
    return result;
  }

  // Whether the value lies in [-2^Bits, 2^Bits). Exactly those beyond 126 bits are large.
  template <int Bits>
  bool is_within() const {
    return __uint128_t((bits_ >> Bits) + 1) <= 1;
  }
  bool is_word() const { return is_within<62>(); }
  int64_t word() const { return int64_t(bits_); }

  // A large integer has the lowest upper half that there is, and its pointer in the lower half.
  bool is_large() const { return int64_t(bits_ >> 64) == INT64_MIN; }
  PyObject* large() const { return reinterpret_cast<PyObject*>(uintptr_t(bits_)); }
  int large_sign() const;
  size_t large_bytes() const;

  static Integer slow(PyObject* (*operation)(PyObject*, PyObject*), const Integer& a,
                      const Integer& b);
  static Integer long_product(const Integer& a, const Integer& b);
  static Integer long_gcd(const Integer& a, const Integer& b);

  Wide bits_;
};

}  // namespace planner::exact
