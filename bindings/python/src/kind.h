// What the calls need to know about each kind of Python tensor: NumPy's, PyTorch's, CuPy's, dpnp's,
// our own, and whatever speaks DLPack, the buffer protocol or NumPy's. No other code knows one from
// another.
#pragma once

#include <optional>
#include <span>

#include "errors.h"
#include "restride/layout.h"
#include "restride/options.h"

namespace restride::python {

class Kind;

/// One flag for a whole batch, or one for each tensor. A std::vector<bool> has no references.
using Flags = PerItem<uint8_t>;

/// What a call does with a tensor.
enum class Access : uint8_t { read, write };

/// A Python tensor during a call. The View that goes with it is valid while this lives.
struct Operand {
  nb::object object;
  const Kind* kind = nullptr;
  nb::object keeper = {};  ///< Holds the memory, where `object` alone does not.
  nb::object opaque = {};  ///< For DType::opaque, the real dtype.
  /// Its own queue, in a library that has no current one, and frees memory whatever is queued.
  Stream queue = nullptr;
  bool is_subclass = false;  ///< Its results are to be of its own class.
};

/// A result to allocate.
struct Fresh {
  const Operand* like = nullptr;   ///< The source. An opaque result takes its dtype.
  const Layout* layout = nullptr;  ///< Dense, with the axes in any order.
  Device device;
  bool zeroed = false;  ///< Otherwise it is not initialised.

  nb::object object;     ///< Set by Kind::allocate.
  void* data = nullptr;  ///< Likewise.
};

/// Every function is called with the GIL held. Those that take a span get tensors of this kind
/// only.
class Kind {
 public:
  /// Whether objects of this type are of this kind. The answer is cached for each type.
  virtual bool recognises(nb::handle object) const = 0;

  /// Describes operand.object: sets every field of `view`, and operand.keeper and operand.opaque if
  /// they apply. A read-only tensor is no error here; it clears view.writable.
  virtual void read(Operand& operand, View& view, Access access, Label label) const = 0;

  /// Whether Python code could move its memory while the operand lives. If so, read() runs none.
  virtual bool can_move(const Operand& /*operand*/) const { return false; }

  /// Allocates results, for work on `stream`.
  virtual void allocate(std::span<Fresh> results, Stream stream) const = 0;

  /// A result as the caller gets it, for a source that is not ordinary. `opaque` may be null.
  virtual nb::object finish(nb::handle result, const Operand& /*src*/,
                            nb::handle /*opaque*/) const {
    return nb::borrow(result);
  }

  /// Throws NeedsOperator if this kind's framework is recording, and would miss our work.
  virtual void check_untraced() const {}

  /// Called once the tensors have been written, to raise their version counters.
  virtual void note_writes(std::span<const Operand> /*operands*/) const {}

  /// False only if note_writes() does nothing for this tensor.
  virtual bool has_version(const Operand& /*operand*/) const { return false; }

  /// Whether it requires a gradient, whether or not gradients are enabled.
  virtual bool requires_gradient(const Operand& /*operand*/) const { return false; }

  /// The first tensor that requires a gradient while gradients are enabled, or null.
  virtual const Operand* find_gradient(std::span<const Operand> /*operands*/) const {
    return nullptr;
  }

  /// Puts those of a list of results into a framework's graph whose sources are of this kind and
  /// require a gradient. Result i is alpha[i] * permute(srcs[i]), conjugated first if conj[i].
  virtual void record_permute(nb::handle /*results*/, nb::handle /*srcs*/, const Permutations&,
                              const Scalars& /*alpha*/, const Flags& /*conj*/) const {}

  /// The framework's current stream on a device that is not the CPU, if it has such a notion.
  virtual std::optional<Stream> current_stream(const Operand& /*operand*/,
                                               Device /*device*/) const {
    return std::nullopt;
  }

  /// On a device that is not the CPU, makes `stream` wait until the tensor's data is ready.
  virtual void hand_over(const Operand& /*operand*/, Device /*device*/, Stream /*stream*/) const {}

  /// Whether its memory is of a library whose stream has no say in the choice of a call's.
  virtual bool is_lent(const Operand& /*operand*/) const { return false; }

  /// On xpu, hand_over() for such a tensor that was read before this call.
  virtual void hand_over_again(const Operand& operand, Device device, Stream stream) const {
    hand_over(operand, device, stream);
  }

  /// Keeps the memory where it is for as long as the operand lives. If that cannot be done it
  /// returns false, and a bound plan reads the tensor again before each run. With `for_good`, it
  /// holds that memory even if the tensor goes on to other.
  virtual bool pin(Operand& /*operand*/, bool /*for_good*/) const { return true; }

 protected:
  ~Kind() = default;
};

/// The stream on which the tensor's own library would work on it now, if that has any.
inline std::optional<Stream> own_stream_of(const Operand& operand, Device device) {
  return operand.queue != nullptr ? operand.queue : operand.kind->current_stream(operand, device);
}
/// Whether that is sure to be the same for both.
inline bool have_one_stream(const Operand& a, const Operand& b) {
  return a.kind == b.kind && a.queue == b.queue;
}

/// Null if the object is no tensor.
const Kind* find_kind(nb::handle object);

/// Finds the kind of `object` and reads it. Throws Error if it is no tensor that we can take.
void read_tensor(nb::handle object, Operand& operand, View& view, Access access, Label label);

/// The kind of restride.Tensor, which also allocates the results of DLPack and buffer inputs.
const Kind& tensor_kind();
const Kind& numpy_kind();
const Kind& torch_kind();
const Kind& cupy_kind();
const Kind& dpnp_kind();
const Kind& dlpack_kind();
const Kind& buffer_kind();
const Kind& array_like_kind();

}  // namespace restride::python
