#include "gpu/launcher.h"

#include <array>
#include <bit>
#include <complex>

#include "core/scaling.h"
#include "gpu/operands.h"

namespace restride::gpu {
namespace {

// Compares bits, since zeros of different signs give different products.
bool is_uniform(const Scalars& scalars) {
  using Words = std::array<u64, 2>;
  for (size_t i = 1; i < scalars.size(); ++i) {
    if (std::bit_cast<Words>(scalars[i]) != std::bit_cast<Words>(scalars[0])) return false;
  }
  return true;
}

// Scalars that do nothing are not rounded.
Factors shared_factors_of(const Batch& batch, const RunOptions& options) {
  if (!is_scaled(options.alpha[0], options.beta[0])) return factors_of(batch, options, 0);
  const DefaultFloatMode float_mode;
  return factors_of(batch, options, 0);
}

bool only_some_have_operands(const Batch& batch) {
  return batch.values != nullptr && !batch.values->nests.empty() &&
         std::ranges::count(batch.values->nest_index, Values::no_nest) != 0;
}

}  // namespace

Factors factors_of(const Batch& batch, const RunOptions& options, size_t item) {
  const std::complex<double> alpha = options.alpha[item], beta = options.beta[item];
  u32 mode = (options.conj ? CONJ : 0) | mode_of_values(batch, item);
  if (is_scaled(alpha, beta) || (mode & OPERANDS)) {
    mode |= SCALED;
    if (beta != 0.0) mode |= READS_DST;
    if (alpha == 1.0) mode |= ALPHA_IS_ONE;
    if (beta == 1.0) mode |= BETA_IS_ONE;
    if (alpha.imag() != 0) mode |= COMPLEX_ALPHA;
    if (beta.imag() != 0) mode |= COMPLEX_BETA;
  }
  return {{std::bit_cast<u64>(alpha.real()), std::bit_cast<u64>(alpha.imag())},
          {std::bit_cast<u64>(beta.real()), std::bit_cast<u64>(beta.imag())},
          {static_cast<float>(alpha.real()), static_cast<float>(alpha.imag())},
          {static_cast<float>(beta.real()), static_cast<float>(beta.imag())},
          mode};
}

u64 Launcher::add_factors(const Batch& batch, const RunOptions& options, Factors& shared,
                          KnownBits& modes) {
  if (is_uniform(options.alpha) && is_uniform(options.beta) && !only_some_have_operands(batch)) {
    shared = shared_factors_of(batch, options);
    modes.include(shared.mode);
    return 0;
  }
  const DefaultFloatMode float_mode;
  return add_table(batch.items.size(), [&](size_t item) {
    const Factors factors = factors_of(batch, options, item);
    modes.include(factors.mode);
    return factors;
  });
}

u64 Launcher::upload(const Table& host, size_t bytes) {
  const Table& table = own_.emplace_back(backend_.allocate_table(bytes, Pool::Kind::device));
  if (is_captured_) {
    driver_.upload_now(table.get(), host.get(), bytes);
  } else {
    driver_.copy(Direction::to_device, table.get(), host.get(), bytes, stream_);
    backend_.timeline().note(stream_);
  }
  return reach(table);
}

}  // namespace restride::gpu
