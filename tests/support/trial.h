// Runs a batch on guarded memory and compares every byte with the reference.
#pragma once

#include <complex>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "restride/restride.h"

namespace restride::testing {

/// A trial fills a layout with random values.
using NumberOrLayout = std::variant<std::monostate, double, Layout>;

struct Copy {
  Layout src;
  Dims perm;
  Layout dst;
  std::complex<double> alpha = 1.0;
  std::complex<double> beta = 0.0;
  NumberOrLayout scale = {};
  NumberOrLayout shift = {};
  Dims scale_block = {};
};

struct Case {
  std::vector<Copy> copies;
  bool conj = false;
  Rounding rounding = Rounding::trunc;
  std::optional<bool> saturate = std::nullopt;

  bool has_values() const;
};

/// A copy between two tensors in C order.
Copy dense_copy(const Dims& shape, const Dims& perm, Element src, Element dst);

/// As C++ that can be pasted into a test.
std::string describe(const Case& batch);

/// Memory for one tensor between two pages that fault when touched.
class GuardedTensor {
 public:
  /// The tensor starts `gap` bytes after the first guard, or with a negative gap ends at the
  /// second.
  GuardedTensor(const Layout& layout, int64_t gap);

  const View& view() const { return view_; }
  /// All that lies between the guards.
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::shared_ptr<void> mapping_;
  std::span<std::byte> bytes_;
  View view_;
};

class Trial {
 public:
  using Call = std::function<void(std::span<const View>, const Permutations&, std::span<const View>,
                                  const RunOptions&)>;
  using Fill = std::function<void(const View& src)>;

  /// Fills the tensors with random values, then lets `fill` set the sources.
  Trial(Case batch, uint64_t seed, const Fill& fill = nullptr);

  /// Empty if every element is right and no other byte changed; else what went wrong.
  std::string check(const Call& call = batched_permute);

 private:
  std::string compare(size_t item);

  Case case_;
  Permutations perms_;
  RunOptions options_;
  std::shared_ptr<const ValueOptions> values_;
  std::vector<GuardedTensor> src_memory_;
  std::vector<GuardedTensor> dst_memory_;
  std::vector<View> srcs_;
  std::vector<View> dsts_;
  std::vector<std::vector<std::byte>> before_;
  std::vector<std::vector<std::byte>> expected_;
};

/// batched_permute without its cache, which would keep the plan that was made for another path.
void permute_by_new_plan(std::span<const View> srcs, const Permutations& perms,
                         std::span<const View> dsts, const RunOptions& options);

/// Checks on every instruction set, both as a small batch and as a large one that streams and uses
/// threads. Empty if all are right.
std::string check_every_path(const std::function<std::string()>& check);
std::string check_every_path(Trial& trial);

}  // namespace restride::testing
