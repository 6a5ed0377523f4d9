// When and how a call lets other Python threads run.
#pragma once

#include <span>

#include "python.h"
#include "restride/layout.h"

namespace restride::python {

/// Gives up the GIL while it lives, if the views hold more than a few kilobytes.
class GilRelease {
 public:
  explicit GilRelease(bool release) : thread_(release ? PyEval_SaveThread() : nullptr) {}
  explicit GilRelease(std::span<const View> views) : GilRelease(is_worthwhile(views)) {}
  ~GilRelease() {
    if (thread_ != nullptr) acquire(thread_);
  }
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  static bool is_worthwhile(std::span<const View> views) noexcept;

 private:
  static void acquire(PyThreadState* thread);

  PyThreadState* thread_;
};

/// Holds the GIL while it lives, on a thread that may not have it.
class GilHold {
 public:
  GilHold() : state_(or_sleep(PyGILState_Ensure)) {}
  ~GilHold() { PyGILState_Release(state_); }
  GilHold(const GilHold&) = delete;
  GilHold& operator=(const GilHold&) = delete;

 private:
  PyGILState_STATE state_;
};

}  // namespace restride::python
