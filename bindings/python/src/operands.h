// The tensors on one side of a call, read into views and kept alive.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "inline_array.h"
#include "kind.h"
#include "listed.h"

namespace restride::python {

/// Returns once the stream's work is done.
void wait_without_gil(Device device, Stream stream);

class Operands {
 public:
  /// Messages call them `name`, or else "src" or "dst".
  explicit Operands(const Listed& tensors, const char* name = nullptr);
  ~Operands() {
    if (are_queued_) [[unlikely]]
      hold();
  }
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  size_t size() const noexcept { return views_.size(); }
  Arity arity() const noexcept { return arity_; }
  Label label(size_t i) const noexcept { return {name_, i}; }
  Label label(const Operand& own) const noexcept { return label(&own - &operands_[0]); }
  const Operand& operator[](size_t i) const noexcept { return operands_[i]; }
  Operand& operator[](size_t i) noexcept { return operands_[i]; }
  std::span<const Operand> span() const noexcept { return operands_.span(); }
  std::span<const View> views() const noexcept { return views_.span(); }
  /// True if none has an opaque dtype, or is of a subclass that its results have to follow.
  bool are_ordinary() const noexcept { return are_ordinary_; }
  /// Judged by the first, since the library refuses a mix.
  bool are_on_cpu() const noexcept {
    return size() == 0 || views_[0].device.kind == DeviceKind::cpu;
  }
  /// A new list of the tensors.
  nb::list objects() const;

  /// Reads the tensors again if code of the user's has run since, as a DLPack producer's does.
  void refresh();
  /// The same for a call that has gone too far for that: throws Error if one has changed.
  void confirm() const {
    if (read_at_ != callbacks) [[unlikely]]
      refuse_moved();
  }
  bool has_moved(size_t i) const;

  /// The first tensor that requires a gradient while gradients are enabled, or null.
  const Operand* find_gradient() const;
  /// Throws unless these may take part in a write, which no graph would see: NeedsOperator under a
  /// tracer, and GradientError if one requires a gradient. The kind `untraced` has been asked.
  void check_unrecorded(const Kind* untraced = nullptr) const;
  /// Raises the version counters.
  void note_writes() const {
    for_each_run([](const Kind& kind, std::span<const Operand> run) { kind.note_writes(run); });
  }
  /// Says that their own libraries will not know of our work on them. So when this goes, they are
  /// kept until that is done, or else their memory might be reused under it.
  void keep_while_queued() const noexcept { are_queued_ = true; }
  /// Makes finish() wait for the work on that stream.
  void await(Stream stream) const noexcept { awaited_ = stream; }
  /// For the sources, once the call's work is queued.
  void finish() const {
    if (awaited_) [[unlikely]]
      wait_without_gil(views_[0].device, *awaited_);
  }

  /// Calls visit(kind, run) for each run of neighbours of one kind: most often, all of them.
  template <class Visit>
  void for_each_run(Visit visit) const {
    for (size_t start = 0, end = 0; start < size(); start = end) {
      const Kind* const kind = operands_[start].kind;
      while (++end < size() && operands_[end].kind == kind) continue;
      visit(*kind, span().subspan(start, end - start));
    }
  }

 private:
  void refuse_moved() const;
  void hold() noexcept;

  InlineArray<Operand> operands_;
  InlineArray<View> views_;
  uint64_t read_at_ = callbacks;
  const char* name_;
  Arity arity_;
  Access access_;
  bool are_ordinary_ = true;
  mutable bool are_queued_ = false;
  mutable std::optional<Stream> awaited_;
};

/// Both sides of a call.
struct Sides {
  Sides(const Listed& sources, const Listed& destinations) : srcs(sources), dsts(destinations) {
    srcs.refresh();
  }

  Operands srcs;
  Operands dsts;
};

/// Keeps them until the work that restride has queued on the device is done.
void hold_while_queued(Device device, std::vector<nb::object> objects);

/// Whether a call with a lent tensor returns only when it is done. SYCL has no default queue that
/// the lender would follow, but whoever names a queue can order it.
inline bool waits_for_lenders(Device device, std::optional<Stream> given) {
  return device.kind == DeviceKind::xpu && given.value_or(nullptr) == nullptr;
}

/// Makes the tensors of `side` ready on the stream of a call on one GPU, and keeps them for it.
void hand_over(const Operands& side, const Operands& srcs, std::optional<Stream> given,
               Stream stream);

/// The stream of a call on one GPU: the one given, else the tensors' own, else the device's
/// default.
Stream find_stream(std::optional<Stream> given, const Operands& srcs, const Operands* dsts);
/// The same, and the tensors are made ready on it, and kept for it. Throws Error if they are on
/// several devices. The call ends with srcs.finish().
Stream choose_device_stream(std::optional<Stream> given, const Operands& srcs,
                            const Operands* dsts);
/// That, unless they are on the CPU, which takes no stream.
inline Stream choose_stream(const std::optional<Stream>& given, const Operands& srcs,
                            const Operands* dsts = nullptr) {
  return srcs.are_on_cpu() ? nullptr : choose_device_stream(given, srcs, dsts);
}

}  // namespace restride::python
