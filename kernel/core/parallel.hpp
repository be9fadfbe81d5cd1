// Loops over large tables, on several cores and with the widest vector instructions at hand.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/function_ref.hpp"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define PLANNER_VECTORISED [[gnu::target_clones("default", "avx2")]]
#else
#define PLANNER_VECTORISED
#endif

namespace planner {

// Calls `part(0)` on this thread, and each other part on a helper thread, or here if none has begun
// it by then. Only `part(0)` may throw. A long wait for the helpers calls `while_waiting` often.
void run_parts(size_t parts, FunctionRef<void(size_t)> part, FunctionRef<void()> while_waiting);

// Calls `work(begin, end)` for parts of [0, count), where one item covers `entries_each` entries.
// Each entry is computed on its own, so the result does not depend on the number of threads.
template <class Work>
void in_parallel(size_t count, size_t entries_each, size_t threads, Work work) {
  constexpr size_t kEntriesWorthAThread = 1 << 17;
  threads =
      std::max<size_t>(1, std::min({threads, count, count * entries_each / kEntriesWorthAThread}));
  if (threads == 1) return void(work(0, count));
  run_parts(
      threads, [&](size_t i) { work(count * i / threads, count * (i + 1) / threads); }, [] {});
}

}  // namespace planner
