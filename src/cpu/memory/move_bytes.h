// memcpy for a few bytes whose number is known only at run time: two moves that overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace restride::cpu {

/// For Size <= bytes <= 2 * Size.
template <int64_t Size>
[[gnu::always_inline]] inline void move_both_ends(std::byte* dst, const std::byte* src,
                                                  int64_t bytes) {
  std::memcpy(dst, src, Size);
  std::memcpy(dst + bytes - Size, src + bytes - Size, Size);
}

/// For 0 <= bytes <= 64.
[[gnu::always_inline]] inline void move_few_bytes(std::byte* dst, const std::byte* src,
                                                  int64_t bytes) {
  if (bytes >= 32) return move_both_ends<32>(dst, src, bytes);
  if (bytes >= 16) return move_both_ends<16>(dst, src, bytes);
  if (bytes >= 8) return move_both_ends<8>(dst, src, bytes);
  if (bytes >= 4) return move_both_ends<4>(dst, src, bytes);
  if (bytes >= 2) return move_both_ends<2>(dst, src, bytes);
  if (bytes == 1) *dst = *src;
}

/// Loads and stores at any alignment.
template <class T>
[[gnu::always_inline]] inline T load_as(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
[[gnu::always_inline]] inline void store_as(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace restride::cpu
