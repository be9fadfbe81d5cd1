// The time and memory that one run may use, and the work that it has done.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <new>
#include <stdexcept>
#include <utility>

namespace planner {

struct OutOfTime : std::runtime_error {
  OutOfTime() : std::runtime_error("the time limit was reached") {}
};

struct OutOfWork : std::runtime_error {
  OutOfWork() : std::runtime_error("a trial took more steps than it was allowed") {}
};

// Every operation may be abandoned by an exception from here, and leaves its store usable.
class Budget {
 public:
  static constexpr double kUnlimited = std::numeric_limits<double>::infinity();

  // `check_signals` throws if the user asked to stop.
  explicit Budget(std::function<void()> check_signals) : check_signals_(std::move(check_signals)) {}

  void limit(double seconds, double bytes) {
    deadline_ = now() + seconds;
    byte_limit_ = bytes;
  }

  // A trial ends when the count of steps passes this.
  double work_limit = kUnlimited;

  // Counts one step of a recursion. The count is the same in every run, unlike the clock.
  void tick() {
    if ((++work_ & 0xFFF) == 0) [[unlikely]]
      poll();
  }

  void tick(uint64_t steps) {
    const uint64_t before = std::exchange(work_, work_ + steps);
    if ((before ^ work_) > 0xFFF) poll();
  }

  [[gnu::noinline]] void poll() const {
    check_signals_();
    if (double(work_) > work_limit) throw OutOfWork();
    if (now() > deadline_) throw OutOfTime();
  }

  void reserve(size_t bytes) {
    if (double(bytes) > bytes_left()) throw std::bad_alloc();
    bytes_ += bytes;
  }
  void release(size_t bytes) { bytes_ -= bytes; }

  void check_signals() const { check_signals_(); }

  // While this lasts, the borrower has half of the work and memory that are left. Afterwards, the
  // lender pays for what it did and holds. `charged` is what the lender has paid for so far.
  class Loan {
   public:
    Loan(Budget& lender, Budget& borrower, size_t& charged)
        : lender_(lender),
          borrower_(borrower),
          charged_(charged),
          work_limit_(lender.work_limit),
          byte_limit_(lender.byte_limit_) {
      const double work = (lender.work_limit - double(lender.work_)) / 2;
      const double bytes = lender.bytes_left() / 2;
      lender.work_limit = double(lender.work_) + work;
      lender.byte_limit_ = double(lender.bytes_) + bytes;
      borrower.work_ = 0, borrower.work_limit = work;
      borrower.byte_limit_ = double(charged) + bytes, borrower.deadline_ = lender.deadline_;
    }
    Loan(const Loan&) = delete;
    ~Loan() {
      lender_.work_limit = work_limit_, lender_.byte_limit_ = byte_limit_;
      lender_.work_ += borrower_.work_;
      lender_.bytes_ += borrower_.bytes_ - std::exchange(charged_, borrower_.bytes_);
    }

   private:
    Budget &lender_, &borrower_;
    size_t& charged_;
    double work_limit_, byte_limit_;
  };

  double bytes_left() const { return byte_limit_ - double(bytes_); }
  double seconds_left() const { return deadline_ - now(); }
  uint64_t work() const { return work_; }

 private:
  static double now() {
    const auto since = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double>(since).count();
  }

  std::function<void()> check_signals_;
  double deadline_ = kUnlimited;
  double byte_limit_ = kUnlimited;
  size_t bytes_ = 0;
  uint64_t work_ = 0;
};

}  // namespace planner
