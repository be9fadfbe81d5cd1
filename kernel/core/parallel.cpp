#include "core/parallel.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>

namespace planner {

namespace {

using Clock = std::chrono::steady_clock;

// Starting a thread can take as long as a loop does, so a helper waits this long for the next loop.
constexpr std::chrono::microseconds kLingering(1000), kNap(100);

struct Job {
  FunctionRef<void(size_t)> part;
  size_t parts;
  std::atomic<size_t> next = 1;

  void take_parts() {
    for (size_t number; (number = next++) < parts;) part(number);
  }
};

std::atomic<bool> are_taken;  // the helpers serve one caller at a time
std::atomic<Job*> posted;
std::atomic<size_t> jobs_so_far, helpers, helpers_at_work;

void help(size_t jobs_seen) {
  for (auto end = Clock::now() + kLingering;; std::this_thread::yield()) {
    if (const size_t jobs = jobs_so_far; std::exchange(jobs_seen, jobs) != jobs) {
      ++helpers_at_work;
      if (Job* job = posted) job->take_parts();
      --helpers_at_work;
      end = Clock::now() + kLingering;
    } else if (Clock::now() > end) {
      --helpers;
      if (jobs_so_far == jobs_seen) return;
      ++helpers;  // a job has just come, and may count on this thread
    }
  }
}

void start_helpers(size_t count, size_t jobs_seen) {
  [[maybe_unused]] static const int is_registered = pthread_atfork(nullptr, nullptr, [] {
    are_taken = false, posted = nullptr, helpers = 0, helpers_at_work = 0;
  });
  try {
    for (size_t running = helpers; running < count; ++running)
      std::thread(help, jobs_seen).detach(), ++helpers;
  } catch (const std::system_error&) {  // then the caller takes more of the parts
  }
}

}  // namespace

void run_parts(size_t parts, FunctionRef<void(size_t)> part, FunctionRef<void()> while_waiting) {
  Job job{part, parts};
  if (parts == 1 || are_taken.exchange(true)) return part(0), job.take_parts();
  struct Ending {
    Job& job;
    FunctionRef<void()> while_waiting;
    ~Ending() {
      job.next = job.parts, posted = nullptr;
      for (const auto end = Clock::now() + kLingering; helpers_at_work > 0;) {
        if (Clock::now() > end) while_waiting(), std::this_thread::sleep_for(kNap);
        std::this_thread::yield();
      }
      are_taken = false;
    }
  } ending{job, while_waiting};
  posted = &job;
  start_helpers(parts - 1, jobs_so_far++);
  part(0), job.take_parts();
}

}  // namespace planner
