// Exact fractions, and intervals of them.
#pragma once

#include <algorithm>
#include <optional>

#include "exact/integer.hpp"

namespace planner::exact {

class Rational {
 public:
  Rational(int64_t value = 0) : top_(value) {}
  Rational(const Integer& value) : top_(value) {}
  Rational(const Integer& top, const Integer& bottom) {
    const Integer common = bottom.sign() < 0 ? -gcd(top, bottom) : gcd(top, bottom);
    top_ = top / common, bottom_ = bottom / common;
  }

  const Integer& top() const { return top_; }
  const Integer& bottom() const { return bottom_; }
  int sign() const { return top_.sign(); }
  bool is(int64_t value) const { return top_.is(value) && bottom_.is(1); }
  uint64_t hash() const { return hash_step(top_.hash(), bottom_.hash() << 1); }
  size_t extra_bytes() const { return top_.extra_bytes() + bottom_.extra_bytes(); }

  friend Rational operator+(const Rational& a, const Rational& b) {
    if (a.bottom_ == b.bottom_) return {a.top_ + b.top_, a.bottom_};
    // Only a common factor of the denominators can cancel (Knuth, section 4.5.1).
    const Integer common = gcd(a.bottom_, b.bottom_), a_only = a.bottom_ / common;
    const Integer top = a.top_ * (b.bottom_ / common) + b.top_ * a_only, cancels = gcd(top, common);
    return reduced(top / cancels, a_only * (b.bottom_ / cancels));
  }
  friend Rational operator*(const Rational& a, const Rational& b) {
    const Integer first = gcd(a.top_, b.bottom_), second = gcd(b.top_, a.bottom_);
    return reduced(a.top_ / first * (b.top_ / second), a.bottom_ / second * (b.bottom_ / first));
  }
  Rational operator-() const { return reduced(-top_, bottom_); }
  Rational inverse() const {
    return sign() < 0 ? reduced(-bottom_, -top_) : reduced(bottom_, top_);
  }
  friend Rational operator-(const Rational& a, const Rational& b) { return a + -b; }
  friend Rational operator/(const Rational& a, const Rational& b) { return a * b.inverse(); }

  friend bool operator==(const Rational&, const Rational&) = default;
  friend bool operator<(const Rational& a, const Rational& b) {
    return a.top_ * b.bottom_ < b.top_ * a.bottom_;
  }

  // The square root, if it is a fraction.
  std::optional<Rational> root() const {
    if (sign() < 0) return {};
    const Rational guess = reduced(top_.floor_of_root(), bottom_.floor_of_root());
    const bool is_root =
        guess.top_ * guess.top_ == top_ && guess.bottom_ * guess.bottom_ == bottom_;
    return is_root ? std::optional(guess) : std::nullopt;
  }

 private:
  static Rational reduced(Integer top, Integer bottom) {
    Rational result;
    result.top_ = std::move(top), result.bottom_ = std::move(bottom);
    return result;
  }

  Integer top_, bottom_ = 1;
};

// A fraction, or plus or minus infinity. Zero times infinity is zero.
struct Extended {
  Rational value;
  int infinity = 0;

  static Extended infinite(int sign) { return {0, sign}; }
  int sign() const { return infinity ? infinity : value.sign(); }

  friend Extended operator+(const Extended& a, const Extended& b) {
    return a.infinity ? a : b.infinity ? b : Extended{a.value + b.value};
  }
  friend Extended operator*(const Extended& a, const Extended& b) {
    return a.infinity || b.infinity ? infinite(a.sign() * b.sign()) : Extended{a.value * b.value};
  }
  friend bool operator==(const Extended&, const Extended&) = default;
  friend bool operator<(const Extended& a, const Extended& b) {
    return a.infinity != b.infinity ? a.infinity < b.infinity : a.value < b.value;
  }
};

// A closed interval, which starts empty.
struct Interval {
  Extended low = Extended::infinite(1), high = Extended::infinite(-1);

  static Interval point(const Rational& value) { return {{value}, {value}}; }
  static Interval everything() { return {Extended::infinite(-1), Extended::infinite(1)}; }

  void include(const Extended& x) {
    if (x < low) low = x;
    if (high < x) high = x;
  }

  Extended magnitude() const { return std::max(high, low * Extended{-1}); }

  friend Interval operator+(const Interval& a, const Interval& b) {
    return {a.low + b.low, a.high + b.high};
  }
  friend Interval operator*(const Interval& a, const Interval& b) {
    Interval result;
    for (const Extended& x : {a.low, a.high})
      for (const Extended& y : {b.low, b.high}) result.include(x * y);
    return result;
  }

  Interval power(uint32_t exponent) const {
    Interval result;
    for (const Extended& end : {low, high}) {
      Extended product = end;
      for (uint32_t i = 1; i < exponent; ++i) product = product * end;
      result.include(product);
    }
    if (low.sign() < 0 && high.sign() > 0) result.include({0});
    return result;
  }
};

}  // namespace planner::exact
