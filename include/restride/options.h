// The arguments that calls and plans share.
#pragma once

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "restride/device.h"
#include "restride/dtype.h"
#include "restride/export.h"
#include "restride/layout.h"

namespace restride {

/// One value for a whole batch, or a std::vector with one for each tensor.
template <class T>
class PerItem {
 public:
  PerItem() = default;
  template <std::convertible_to<T> U>
  PerItem(U value) : one_(std::move(value)) {}
  PerItem(std::initializer_list<int64_t> axes) requires std::same_as<T, Dims> : one_(axes) {}
  PerItem(std::vector<T> values) : each_(std::move(values)), shared_(false) {}

  /// True if one value serves every tensor.
  bool shared() const noexcept { return shared_; }
  /// The number of values held.
  size_t size() const noexcept { return shared_ ? 1 : each_.size(); }
  const T& operator[](size_t item) const noexcept { return shared_ ? one_ : each_[item]; }

  bool operator==(const PerItem&) const = default;

 private:
  T one_{};
  std::vector<T> each_;
  bool shared_ = true;
};

/// Output axis k is input axis perm[k], as in NumPy. Negative axes count from the end.
using Permutations = PerItem<Dims>;
/// A scalar whose imaginary part is zero counts as real.
using Scalars = PerItem<std::complex<double>>;

/// Which GPU kernel moves the items. The CPU ignores it.
enum class Strategy : uint8_t { automatic, elementwise, threadtile, grouptile };

/// "auto", "elementwise", "threadtile" or "grouptile".
RESTRIDE_API std::string_view name_of(Strategy strategy) noexcept;
/// The inverse of name_of. Throws Error for an unknown name.
RESTRIDE_API Strategy strategy_named(std::string_view name);

/// What a run does with the part of a destination that no block covers.
enum class Gaps : uint8_t { keep, zero };

/// What a plan fixes when it chooses the destinations' layouts itself.
struct PlanOptions {
  /// The results' dtype. By default each has its source's, and its byte order.
  std::optional<Element> dtype = std::nullopt;
  Strategy strategy = Strategy::automatic;

  // The rest is for plans over blocks and groups.
  /// The elements of a fresh result. By default it ends with the last block.
  std::optional<int64_t> dst_size = std::nullopt;
  Gaps gaps = Gaps::keep;
  /// Unless empty, how many permuted axes become each axis of the destination, the last of them
  /// fastest. With {2, 3}, a block of rank 5 becomes a matrix, and has two dst_strides.
  PerItem<Dims> fused = {};
};

struct ValueOptions;  // See values.h.

/// What may change from run to run: dst = convert(alpha * permute(src) + beta * dst).
struct RunOptions {
  Scalars alpha = 1.0;
  Scalars beta = 0.0;  ///< Where it is 0, the destination is not read.
  bool conj = false;   ///< Conjugates the sources first.
  Stream stream = nullptr;
  /// A scale, a shift or another rule for the cast, in place of any that a plan has. Not for a
  /// BoundPlan or a distributed one.
  const ValueOptions* values = nullptr;
};

/// What Plan::tuned may take.
struct TuneOptions {
  double seconds = 0.25;  ///< It starts no further run once its runs have taken so long.
  Stream stream = nullptr;
};

}  // namespace restride
