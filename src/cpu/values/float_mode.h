// Programs may flush subnormals to zero, or round another way, and threads inherit that. Our bits
// must not depend on it.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace restride::cpu {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : outer_(read()) {
    if (differs()) write(standard);
  }
  ~DefaultFloatMode() {
    if (differs()) write(outer_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  bool differs() const { return (outer_ & ~status_bits) != standard; }

#if defined(__x86_64__)
  static constexpr uint64_t standard = 0x1F80;
  static constexpr uint64_t status_bits = 0x3F;
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t standard = 0;
  static constexpr uint64_t status_bits = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr uint64_t standard = 0;
  static constexpr uint64_t status_bits = 0;
  static uint64_t read() { return standard; }
  static void write(uint64_t) {}
#endif

  uint64_t outer_;
};

}  // namespace restride::cpu
