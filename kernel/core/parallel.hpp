// Loops over large tables, on several cores and with the widest vector instructions at hand.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <vector>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define PLANNER_VECTORISED [[gnu::target_clones("default", "avx2")]]
#else
#define PLANNER_VECTORISED
#endif

namespace planner {

// Calls `work(begin, end)` for parts of [0, count), where one item covers `entries_each` entries.
// Each entry is computed on its own, so the result does not depend on the number of threads.
template <class Work>
void in_parallel(size_t count, size_t entries_each, size_t threads, Work work) {
  constexpr size_t kEntriesWorthAThread = 1 << 17;
  threads =
      std::max<size_t>(1, std::min({threads, count, count * entries_each / kEntriesWorthAThread}));
  struct Helpers : std::vector<std::thread> {
    ~Helpers() {
      for (std::thread& helper : *this) helper.join();
    }
  } helpers;
  for (size_t i = 1; i < threads; ++i)
    helpers.emplace_back(work, count * i / threads, count * (i + 1) / threads);
  work(0, count / threads);
}

}  // namespace planner
