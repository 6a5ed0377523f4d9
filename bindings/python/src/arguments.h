// Python's spellings of dtypes, permutations, scalars, flags and streams. Each parser throws Error.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "errors.h"
#include "kind.h"
#include "restride/options.h"

namespace restride::python {

/// A dtype as the caller gave it.
struct Dtype {
  Element element;
  nb::object opaque = {};  ///< As Operand::opaque.
};
/// Those of a batch's results. Nullopt leaves a tensor its own.
using Dtypes = PerItem<std::optional<Dtype>>;

/// Permutations, some or all of which are None until the tensors' ranks are known.
class Perms {
 public:
  /// One permutation.
  explicit Perms(nb::handle perm);
  /// That, or a sequence with one for each of `count` tensors.
  Perms(nb::handle perm, size_t count);

  template <class RankOf>
  const Permutations& for_ranks(size_t count, RankOf rank_of) {
    if (!all_absent_ && absent_.empty()) [[likely]]
      return perms_;
    SmallVector<size_t, 8> ranks(count);
    for (size_t i = 0; i < count; ++i) ranks[i] = rank_of(i);
    return filled_in(ranks);
  }
  const Permutations& for_tensors(std::span<const View> views) {
    return for_ranks(views.size(), [views](size_t i) { return views[i].layout.rank(); });
  }

 private:
  const Permutations& filled_in(std::span<const size_t> ranks);
  Permutations parse_one_or_each(nb::handle perm, size_t count);

  std::vector<size_t> absent_;  // Parsing fills it, so it comes first.
  Permutations perms_;
  bool all_absent_;
};

/// Throws GradientError for a tensor that requires a gradient.
void refuse_tracked(nb::handle value, const char* name);

/// False for a number, a str, and an array of rank 0, which has no length.
bool is_sequence(nb::handle object);

/// A name, a PyTorch dtype, or anything that numpy.dtype() takes. None gives nullopt.
std::optional<Dtype> parse_dtype(nb::handle dtype);
/// That, or a list with one for each of `count` tensors.
Dtypes parse_dtypes(nb::handle dtypes, size_t count);

/// An integer, or anything with __index__. Messages call it `name`.
int64_t parse_integer(nb::handle value, const char* name);
/// A sequence of integers.
Dims parse_dims(nb::handle values, const char* name);

/// One number, or a sequence of them.
Scalars parse_scalars(nb::handle values, const char* name);

/// A bool, a number or None.
bool parse_flag(nb::handle value, const char* name);
/// That, or a sequence of them.
Flags parse_flags(nb::handle values, const char* name);

/// None, a handle as an integer, or a stream object of PyTorch, CuPy, dpctl or __cuda_stream__.
std::optional<Stream> parse_stream(nb::handle stream);
/// The stream that was given for this device, or its default one. It is an address that the
/// driver follows, so this throws Error for a SYCL queue on another GPU, and on xpu for all else.
Stream stream_on(Device device, std::optional<Stream> given);

nb::object to_tuple(const Dims& dims);
/// One tuple of axes, or a list of them.
nb::object to_object(const Permutations& perms);
nb::object to_object(std::complex<double> number);
/// One number, or a list of them.
nb::object to_object(const Scalars& scalars);

}  // namespace restride::python
