#include "lumped/rows.hpp"

#include <algorithm>
#include <cstring>

#include "core/hash.hpp"

namespace planner::lumped {

namespace {

struct Slot {
  uint32_t hash, kind;  // which counts from 1, as 0 marks a free slot
};

std::vector<Slot> doubled(const std::vector<Slot>& old) {
  std::vector<Slot> slots(2 * old.size());
  for (Slot slot : old) {
    size_t i = slot.hash & (slots.size() - 1);
    while (slot.kind && slots[i].kind) i = (i + 1) & (slots.size() - 1);
    if (slot.kind) slots[i] = slot;
  }
  return slots;
}

uint32_t hash_of_row(const double* row, size_t width) {
  if (width == 1) return uint32_t(hash_of(*row));
  uint64_t hashes[4] = {1, 2, 3, 4};  // which the processor works on at the same time
  for (size_t i = 0; i < width; ++i) hashes[i % 4] = hash_of(row[i], hashes[i % 4]);
  return uint32_t(hash_of(hashes[0] + hashes[1] + hashes[2] + hashes[3]));
}

}  // namespace

DistinctRows distinct_rows(const double* table, std::span<const int64_t> starts, size_t count,
                           size_t width, const Budget& budget) {
  DistinctRows rows;
  rows.numbers.reserve(starts.size() * count);
  std::vector<Slot> slots(std::bit_ceil(std::min<size_t>(2 * starts.size() * count + 2, 1 << 14)));
  for (int64_t start : starts) {
    for (const double* row = table + start; row != table + start + count * width; row += width) {
      if (rows.numbers.size() % 4096 == 0) budget.check_signals();
      if (2 * rows.starts.size() > slots.size()) slots = doubled(slots);
      const uint32_t hash = hash_of_row(row, width);
      size_t i = hash & (slots.size() - 1);
      while (slots[i].kind &&
             (slots[i].hash != hash ||
              std::memcmp(row, table + rows.starts[slots[i].kind - 1], width * sizeof(double))))
        i = (i + 1) & (slots.size() - 1);
      if (!slots[i].kind) {
        rows.starts.push_back(row - table);
        slots[i] = {hash, uint32_t(rows.starts.size())};
      }
      rows.numbers.push_back(slots[i].kind - 1);
    }
  }
  return rows;
}

}  // namespace planner::lumped
