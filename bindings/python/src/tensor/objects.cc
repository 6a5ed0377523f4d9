#include "tensor/objects.h"

#include <memory>
#include <utility>

#include "autograd/graph.h"
#include "autograd/rules.h"
#include "imports.h"
#include "tensor/convert.h"
#include "tensor/order.h"

namespace restride::python {
namespace {

// The deleter of an Array's owner, when its memory is another library's. The last view may die on
// any thread, or after the interpreter.
//
// The lender may be a borrower in turn: each round of `t = asarray(t.numpy())` adds a link. So
// lenders queue up and are released in a loop, and a long chain takes no stack.
struct Borrowed {
  struct Lender : Operand {
    Lender* next = nullptr;
  };

  void operator()(const void*) const noexcept {
    if (!nb::is_alive() || Py_IsInitialized() == 0) return;
    thread_local Lender* queue = nullptr;
    thread_local bool draining = false;
    operand->next = std::exchange(queue, operand);
    if (std::exchange(draining, true)) return;
    const nb::gil_scoped_acquire gil;
    while (queue != nullptr) delete std::exchange(queue, queue->next);
    draining = false;
  }

  Lender* operand;
};

const Array& array_in(const Operand& operand) {
  return array_of(*nb::inst_ptr<Tensor>(operand.object));
}

class TensorKind final : public Kind {
 public:
  bool recognises(nb::handle object) const override { return nb::isinstance<Tensor>(object); }

  void read(Operand& operand, View& view, Access, Label label) const override {
    const Tensor* const tensor = tensor_in(operand.object);
    if (tensor == nullptr) fail(ErrorCode::type, label, " is a Tensor that was never initialised");
    view = tensor->view();
  }

  void allocate(std::span<Fresh> results, Stream stream) const override {
    for (Fresh& fresh : results) {
      const Layout& layout = *fresh.layout;
      if (layout.element.dtype == DType::opaque) refuse_records(fresh.like->opaque);
      const Dims order = order_of(layout);
      Array array = fresh.zeroed
                        ? zeros(layout.shape, order, layout.element, fresh.device, stream)
                        : Array::empty(layout.shape, order, layout.element, fresh.device, stream);
      fresh.data = array.view().data;
      fresh.object = nb::cast(make_tensor(std::move(array)));
    }
  }

  // Our own graph sees every write by its address. A library that lent its memory has to be told.
  void note_writes(std::span<const Operand> operands) const override {
    for (const Operand& operand : operands) {
      if (const Borrowed* lent = std::get_deleter<Borrowed>(array_in(operand).owner())) {
        const Operand* const lender = lent->operand;
        lender->kind->note_writes({lender, 1});
      }
    }
  }

  std::optional<size_t> find_gradient(std::span<const Operand> operands) const override {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Tensor* const tensor = tensor_in(operands[i].object);
      if (tensor != nullptr && is_tracked(*tensor)) return i;
    }
    return std::nullopt;
  }

  nb::object record_permute(nb::handle forward, nb::handle srcs, const Permutations& perms,
                            const RunOptions& options) const override {
    nb::object results = forward();
    for (size_t i = 0; i < nb::len(srcs); ++i) {
      const Tensor* const x = tensor_in(srcs[i]);
      if (x == nullptr || !is_tracked(*x)) continue;
      results[i] = nb::cast(translating([&] {
        return record_permute_copy(array_of(*tensor_in(results[i])), *x, perms[i], options.alpha[i],
                                   options.conj);
      }));
    }
    return results;
  }

  void hand_over(const Operand& operand, Device, Stream stream) const override {
    array_in(operand).view_on(stream);
  }
};

constexpr TensorKind kind;

}  // namespace

const Kind& tensor_kind() { return kind; }

const Tensor* tensor_in(nb::handle object) {
  const bool is_tensor = nb::isinstance<Tensor>(object) && nb::inst_ready(object);
  return is_tensor ? nb::inst_ptr<Tensor>(object) : nullptr;
}

Tensor as_tensor(nb::handle object, Label label) {
  if (const Tensor* tensor = tensor_in(object)) return *tensor;

  auto operand = std::make_unique<Borrowed::Lender>();
  View view;
  read_tensor(object, *operand, view, Access::read, label);
  if (view.layout.element.dtype == DType::opaque) refuse_records(operand->opaque);
  const Kind& kind = *operand->kind;
  if (kind.find_gradient({static_cast<const Operand*>(operand.get()), 1})) {
    throw GradientError(text(label) + " requires a gradient in its own framework, which a " +
                        "restride.Tensor cannot carry; detach() it");
  }
  if (&kind == &torch_kind()) {
    static const Imported hold("restride._torch_layouts", "hold");
    operand->object = hold(object);
  } else {
    kind.pin(*operand);
  }
  const bool on_host = view.device.kind == DeviceKind::cpu;
  Stream stream = on_host ? nullptr : kind.current_stream(view.device).value_or(nullptr);
  std::shared_ptr<const void> owner(view.data, Borrowed{operand.release()});
  return make_tensor(Array::wrap(view, std::move(owner), stream));
}

Order parse_layout(nb::handle layout, Format fallback) {
  if (layout.is_none()) return fallback;
  if (PyUnicode_Check(layout.ptr())) return format_named(utf8_of(layout));
  // PyTorch's memory formats print as their names.
  if (type_of(layout) == "torch.memory_format") {
    const std::string name = text(layout);
    if (name == "torch.contiguous_format") return Format::contiguous;
    return name == "torch.preserve_format" ? Format::preserve : Format::channels_last;
  }
  return parse_dims(layout, "layout");
}

std::optional<Device> parse_device(nb::handle device) {
  if (device.is_none()) return std::nullopt;
  if (!PyUnicode_Check(device.ptr()) && type_of(device) != "torch.device") {
    fail(ErrorCode::type, "device must be a name such as \"cpu\" or \"cuda:0\"; found ", device);
  }
  return device_named(utf8_of(nb::str(device)));
}

std::optional<DType> parse_tensor_dtype(nb::handle dtype) {
  const std::optional<Dtype> parsed = parse_dtype(dtype);
  if (!parsed) return std::nullopt;
  if (parsed->element.dtype == DType::opaque) refuse_records(dtype);
  if (parsed->element.swapped) {
    fail(ErrorCode::type, "a new restride.Tensor has this machine's byte order, unlike ", dtype);
  }
  return parsed->element.dtype;
}

void refuse_records(nb::handle dtype) {
  fail(ErrorCode::type, "a restride.Tensor holds numbers only, not ", dtype);
}

}  // namespace restride::python
