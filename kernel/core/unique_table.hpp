// Hash-consing: each distinct run of edges is stored once, in one array.
#pragma once

#include <span>

#include "core/buffer.hpp"
#include "core/hash.hpp"

namespace planner {

template <class Edge>
class UniqueTable {
 public:
  explicit UniqueTable(Budget& budget)
      : edges_(budget, 1 << 10), slots_(Buffer<Slot>::zeroed(budget, 1 << 10)) {}

  // Where the run starts, which is never 0. `run` must lie outside the table, whose array may move.
  template <size_t Extent, class Same>
  uint32_t intern(std::span<const Edge, Extent> run, uint64_t full_hash, Same same) {
    const uint32_t hash = (uint32_t(full_hash) & ~kWide) | (run.size() == 2 ? 0 : kWide);
    const size_t mask = slots_.size() - 1;
    size_t i = hash & mask;
    for (; slots_[i].start != 0; i = (i + 1) & mask) {
      if (slots_[i].hash == hash && holds(slots_[i].start, run, same)) return slots_[i].start;
    }
    if (used_ + run.size() >= edges_.size()) [[unlikely]]
      grow_edges(run.size() + 1);
    if (hash & kWide) edges_[used_++] = header(run.size());
    const uint32_t start = uint32_t(used_);
    std::copy(run.begin(), run.end(), &edges_[start]);
    used_ += run.size();
    slots_[i] = {hash, start};
    if (++count_ * 8 > slots_.size() * 5) [[unlikely]]
      grow_slots();
    return start;
  }

  const Edge* run(uint32_t start) const { return &edges_[start]; }
  size_t size() const { return count_; }
  size_t edge_count() const { return used_; }
  size_t bytes_used() const { return used_ * sizeof(Edge) + count_ * 2 * sizeof(Slot); }

  // Forgets every run, and keeps the memory.
  void clear() {
    if (count_ > 0) slots_.zero();
    count_ = 0;
    used_ = 1;
  }

 private:
  // The hash is kept so that neither a mismatch nor growing has to read the edges.
  struct Slot {
    uint32_t hash;
    uint32_t start;
  };

  // Most runs are pairs. Any other is marked in its hash, and follows a header with its length.
  static constexpr uint32_t kWide = 1u << 31;
  static Edge header(uint64_t length) {
    return std::bit_cast<Edge>(std::array<uint64_t, sizeof(Edge) / 8>{length});
  }

  template <size_t Extent, class Same>
  bool holds(uint32_t start, std::span<const Edge, Extent> run, Same same) const {
    if (run.size() != 2 && !same_bits(edges_[start - 1], header(run.size()))) return false;
    return std::equal(run.begin(), run.end(), &edges_[start], same);
  }

  [[gnu::noinline]] void grow_edges(size_t needed) {
    const size_t size = std::min<size_t>(2 * (used_ + needed), UINT32_MAX);
    if (used_ + needed > size) throw std::bad_alloc();
    edges_.resize(size, used_);
  }

  [[gnu::noinline]] void grow_slots() {
    const size_t size = 2 * slots_.size();
    const auto old = std::exchange(slots_, Buffer<Slot>::zeroed(slots_.budget(), size));
    for (const Slot& slot : old) {
      if (slot.start == 0) continue;
      size_t i = slot.hash & (size - 1);
      while (slots_[i].start != 0) i = (i + 1) & (size - 1);
      slots_[i] = slot;
    }
  }

  Buffer<Edge> edges_;
  Buffer<Slot> slots_;
  size_t used_ = 1;
  size_t count_ = 0;
};

}  // namespace planner
