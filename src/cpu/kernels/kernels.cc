#include "cpu/kernels/kernels.h"

#include <vector>

#include "cpu/kernels/portable.h"
#include "cpu/lazy.h"

#ifdef RESTRIDE_HAS_HIGHWAY
#include <hwy/targets.h>

#include "cpu/kernels/simd.h"
#endif

namespace restride::cpu {
namespace {

#ifdef RESTRIDE_HAS_HIGHWAY
int64_t runnable_targets() {
  int64_t targets = HWY_STATIC_TARGET;
#if HWY_ARCH_X86
  __builtin_cpu_init();  // A program's static constructors may call us.
  if (__builtin_cpu_supports("sse4.2")) targets |= HWY_SSE4;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    targets |= HWY_AVX2;
  }
  if ((targets & HWY_AVX2) != 0 && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    targets |= HWY_AVX3;
  }
#endif
  return targets & HWY_TARGETS;
}

// Gives each cast of `wide` its Stage::store_halves.
void borrow_halves(Stages& wide, const Stages& narrow) {
  for (size_t from = 0; from < dtype_count; ++from) {
    for (size_t to = 0; to < dtype_count; ++to) {
      wide.convert.values[from].values[to].store_halves =
          narrow.convert.values[from].values[to].store;
    }
  }
}
#endif

std::vector<Kernels> make_tables() {
  std::vector<Kernels> tables;
#ifdef RESTRIDE_HAS_HIGHWAY
  // The lowest bit is the best instruction set.
  for (int64_t targets = runnable_targets(); targets != 0; targets &= targets - 1) {
    const int64_t target = targets & -targets;
    Kernels table = portable_kernels();
    add_simd_bands(target, table);
    add_simd_factors(target, table);
    add_simd_flats(target, table);
    add_simd_gathers(target, table);
    add_simd_scales(target, table);
    add_simd_stages(target, table);
    add_simd_sums(target, table);
    add_simd_writers(target, table);
    if (target == HWY_AVX2 && !tables.empty()) borrow_halves(tables.back().stages, table.stages);
    if (table.can_stream()) tables.push_back(table);
  }
#endif
  tables.push_back(portable_kernels());
  return tables;
}

constinit Lazy<std::vector<Kernels>> tables;

}  // namespace

std::span<const Kernels> all_kernels() { return tables.get(make_tables); }

}  // namespace restride::cpu
