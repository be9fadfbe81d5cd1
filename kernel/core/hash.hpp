// Hashing of runs of 64-bit words.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace planner {

// Folding the full product spreads doubles well, whose low bits are often all zero.
inline uint64_t hash_step(uint64_t hash, uint64_t word) {
  const __uint128_t product = __uint128_t(hash ^ word) * 0x9E3779B97F4A7C15ULL;
  return uint64_t(product) ^ uint64_t(product >> 64);
}

// Keys are compared and hashed by their bits, so they must have no padding.
template <class T>
auto words_of(const T& key) {
  return std::bit_cast<std::array<uint64_t, sizeof(T) / 8>>(key);
}

template <class T>
uint64_t hash_of(const T& key, uint64_t hash = 0x2545F4914F6CDD1DULL) {
  for (uint64_t word : words_of(key)) hash = hash_step(hash, word);
  return hash;
}

template <class T>
bool same_bits(const T& a, const T& b) {
  const auto left = words_of(a), right = words_of(b);
  uint64_t difference = 0;
  for (size_t i = 0; i < left.size(); ++i) difference |= left[i] ^ right[i];
  return difference == 0;
}

struct SameBits {
  bool operator()(const auto& a, const auto& b) const { return same_bits(a, b); }
};

}  // namespace planner
