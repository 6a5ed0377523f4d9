// The tensors on one side of a call, read into views and kept alive, and their fresh results.
#pragma once

#include <optional>
#include <span>

#include "arguments.h"
#include "inline_array.h"
#include "kind.h"

namespace restride::python {

/// Whether an argument is one tensor or a list of them. Results come back in the same form.
enum class Arity : uint8_t { one, list };

/// It holds its own references, so other threads may change the caller's list while it lives.
class Operands {
 public:
  /// Messages call what is read "src", and what is written "dst". A list is any iterable.
  Operands(nb::handle tensors, Arity arity, Access access);

  size_t size() const noexcept { return views_.size(); }
  Arity arity() const noexcept { return arity_; }
  Label label(size_t i) const noexcept { return {access_ == Access::read ? "src" : "dst", i}; }
  const Operand& operator[](size_t i) const noexcept { return operands_[i]; }
  Operand& operator[](size_t i) noexcept { return operands_[i]; }
  std::span<const Operand> span() const noexcept { return operands_.span(); }
  std::span<const View> views() const noexcept { return views_.span(); }
  /// A new list of the tensors.
  nb::list objects() const;

  /// The first tensor that requires a gradient while gradients are enabled.
  std::optional<size_t> find_gradient() const;
  /// Throws GradientError if there is one: for calls that write into the caller's tensors.
  void refuse_gradients() const;
  /// Raises the version counters.
  void note_writes() const;

 private:
  struct Items;
  Operands(const Items& items, Arity arity, Access access);

  InlineArray<Operand> operands_;
  InlineArray<View> views_;
  Arity arity_;
  Access access_;
};

/// Fresh tensors, each of its source's kind and on its device.
class Results {
 public:
  /// Result i is like srcs[i], and laid out as layout_of(i): a reference to a dense layout.
  template <class LayoutOf>
  Results(const Operands& srcs, size_t count, Stream stream, LayoutOf layout_of,
          bool zeroed = false)
      : results_(count), data_(count) {
    for (size_t i = 0; i < count; ++i) {
      const Layout& layout = layout_of(i);
      results_[i].like = &srcs[i];
      results_[i].layout = &layout;
      results_[i].device = srcs.views()[i].device;
      results_[i].zeroed = zeroed;
    }
    allocate(stream);
  }

  std::span<void* const> data() const noexcept { return data_.span(); }
  /// Gives up the tensors: the only one, or a list.
  nb::object take(Arity arity);

 private:
  void allocate(Stream stream);

  InlineArray<Fresh> results_;
  InlineArray<void*> data_;
};

/// The stream of a call: the one given, else the tensors' framework's current one, else the
/// device's default.
Stream find_stream(std::optional<Stream> given, const Operands& srcs, const Operands* dsts);
/// The same, and tensors that came through DLPack are made ready on it.
Stream choose_stream(std::optional<Stream> given, const Operands& srcs,
                     const Operands* dsts = nullptr);

/// Lets other Python threads run while it lives, if the views hold more than a few kilobytes.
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

}  // namespace restride::python
