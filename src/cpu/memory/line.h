// The cache line, which is what memory is read and written in.
#pragma once

#include <cstddef>
#include <cstdint>

namespace restride::cpu {

/// Kernels are compiled for this size. Where lines are longer they are still right.
inline constexpr int64_t line_bytes = 64;

struct alignas(line_bytes) Line {
  std::byte bytes[line_bytes];
};

/// The bytes from the start of its line to `address`.
[[gnu::always_inline]] inline int64_t bytes_into_line(const void* address) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) % line_bytes);
}

/// The bytes from `address` to the next start of a line, which may be 0. With a Direction of -1,
/// that is the next one backwards.
template <int Direction = 1>
[[gnu::always_inline]] inline int64_t bytes_to_line(const void* address) {
  return -Direction * bytes_into_line(address) & (line_bytes - 1);
}

}  // namespace restride::cpu
