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

std::vector<Kernels> make_tables() {
  std::vector<Kernels> tables;
#ifdef RESTRIDE_HAS_HIGHWAY
  // The lowest bit is the best instruction set.
  for (int64_t targets = hwy::SupportedTargets() & HWY_TARGETS; targets != 0;
       targets &= targets - 1) {
    const int64_t target = targets & -targets;
    Kernels table = portable_kernels();
    add_simd_bands(target, table);
    add_simd_flats(target, table);
    add_simd_gathers(target, table);
    add_simd_stages(target, table);
    add_simd_writers(target, table);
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
