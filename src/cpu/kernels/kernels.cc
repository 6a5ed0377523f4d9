#include "cpu/kernels/kernels.h"

#include <atomic>
#include <string_view>

#include "cpu/kernels/portable.h"

#ifdef RESTRIDE_HAS_HIGHWAY
#include <hwy/targets.h>

#include "cpu/kernels/simd.h"
#endif

namespace restride::cpu {
namespace {

std::atomic<const Kernels*> in_use{nullptr};

Kernels best_kernels() {
  Kernels table = portable_kernels();
#ifdef RESTRIDE_HAS_HIGHWAY
  add_simd_bands(table);
  add_simd_gathers(table);
  add_simd_stages(table);
  add_simd_writers(table);
#endif
  return table;
}

}  // namespace

const Kernels& kernels() {
  if (const Kernels* const table = in_use.load(std::memory_order_acquire)) return *table;
  // No guarded static: a fork could catch another thread holding the guard.
  const auto* const best = new Kernels(best_kernels());
  if (const Kernels* none = nullptr; !in_use.compare_exchange_strong(none, best)) delete best;
  return *in_use;
}

std::vector<Kernels> all_kernels() {
  std::vector<Kernels> tables;
#ifdef RESTRIDE_HAS_HIGHWAY
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const Kernels table = best_kernels();
    if (std::string_view(table.name) != "none") tables.push_back(table);
  }
  hwy::SetSupportedTargetsForTest(0);
#endif
  tables.push_back(portable_kernels());
  return tables;
}

void use_kernels(const Kernels& table) {
  // Keeps the first table reachable, so that leak checkers do not report it.
  [[gnu::used]] static const Kernels* volatile first = &kernels();
  in_use = &table;
}

}  // namespace restride::cpu
