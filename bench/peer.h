// What a C++ library implements to stand beside restride in the benchmark. Each peer is a shared
// object of its own, made of its file and peer.cc, which `python -m restride.bench` loads.
#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <string_view>

namespace restride::bench {

/// One tensor, in C order on both sides, with its axes already fused as far as they go.
struct Item {
  int64_t size() const {
    return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  }

  const void* src;
  void* dst;
  std::span<const int64_t> shape;  ///< The source's. There is at least one axis.
  std::span<const int64_t> perm;   ///< Output axis k is input axis perm[k].
};

/// dst = convert(alpha * permute(src) + beta * dst)
struct Operation {
  bool converts() const { return src_dtype != dst_dtype; }
  bool scales() const { return alpha != 1 || beta != 0; }

  std::string_view src_dtype;
  std::string_view dst_dtype;
  double alpha;
  double beta;
  int threads;  ///< How many the library may use within one tensor.
  int caller;   ///< The OpenMP number of the thread that will run the task.
};

/// The timed work on one item. Tasks of different items may run at once.
using Task = std::function<void()>;

/// Does all that can be done ahead. The task is empty if the library does not offer the operation.
Task plan(const Item& item, const Operation& operation);

std::string version();

}  // namespace restride::bench
