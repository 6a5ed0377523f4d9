// Tells whether restride has written into some memory. It goes by address, not by a counter in the
// tensor, so it sees a write through any view, any plan, and any library's alias of that memory.
#pragma once

#include <atomic>
#include <cstddef>

#include "core/region.h"
#include "plan/backend.h"
#include "restride/layout.h"

namespace restride {

class Watch {
 public:
  /// The caller keeps the memory alive.
  explicit Watch(const View& view);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  /// True if a run has written one of the view's bytes since this was made.
  bool written() const noexcept { return written_; }

  /// Called before each run into memory that is not fresh. With no Watch alive, it is one load.
  static void note_writes(const Batch& batch, Buffers buffers) {
    if (waiting_.load(std::memory_order_relaxed) != 0) mark_overlapped(batch, buffers);
  }
  /// The same for memory that something other than a run is about to write.
  static void note_write(const View& view);

 private:
  struct Registry;
  static void mark_overlapped(const Batch& batch, Buffers buffers);

  static inline std::atomic<size_t> waiting_ = 0;  ///< The watches that have seen no write yet.
  Region region_;
  std::atomic<bool> written_ = false;
};

}  // namespace restride
