// Hands out NumPy's results from shared buffers, each aligned to a cache line so that the kernels
// can stream whole lines. Together, a batch of middling tensors fills huge pages, and so takes a
// few page faults instead of thousands.
#pragma once

#include <span>

#include "kind.h"

namespace restride::python {

class Slabs {
 public:
  explicit Slabs(std::span<const Fresh> results);

  /// The place of result i, to be asked in order; null if it is better off with its own memory.
  char* place(size_t i);
  /// The array that owns the last place.
  nb::object owner() const { return slab_; }

 private:
  int64_t room_for(size_t i) const;
  void open(size_t first);

  std::span<const Fresh> results_;
  bool in_use_;
  nb::object slab_;
  char* next_ = nullptr;
  int64_t left_ = 0;
};

}  // namespace restride::python
