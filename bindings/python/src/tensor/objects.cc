#include "tensor/objects.h"

#include <memory>
#include <utility>
#include <vector>

namespace restride::python {
namespace {

// The deleter of a tensor's owner, when its memory is another library's. The last view may die on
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
    const GilHold gil;
    while (queue != nullptr) delete std::exchange(queue, queue->next);
    draining = false;
  }

  Lender* operand;
};

const Operand* lender_of(const Operand& operand) {
  const Borrowed* const lent =
      std::get_deleter<Borrowed>(detail::owner_of(own_tensor(operand.object)));
  return lent != nullptr ? lent->operand : nullptr;
}

nb::handle tensor_class;

class TensorKind final : public Kind {
 public:
  bool recognises(nb::handle object) const override { return nb::isinstance<Tensor>(object); }

  void read(Operand& operand, View& view, Access, Label label) const override {
    const Tensor* const tensor = tensor_in(operand.object);
    if (tensor == nullptr) fail(ErrorCode::type, label, " is a Tensor that was never initialised");
    view = tensor->view();
  }

  void allocate(std::span<Fresh> results, Stream stream) const override {
    std::vector<const Layout*> layouts;
    bool are_alike = results.size() > 1;
    for (const Fresh& fresh : results) {
      if (fresh.layout->element.dtype == DType::opaque) refuse_records(fresh.like->opaque);
      are_alike &= !fresh.zeroed && fresh.device == results[0].device;
      if (are_alike) layouts.push_back(fresh.layout);
    }
    std::vector<Tensor> together;
    if (are_alike) {
      together = unlocked_on(results[0].device, [&] {
        return detail::allocate_each(layouts, results[0].device, stream);
      });
    }
    for (size_t i = 0; i < results.size(); ++i) {
      Fresh& fresh = results[i];
      Tensor tensor = are_alike ? std::move(together[i]) : unlocked_on(fresh.device, [&] {
        return detail::allocate(*fresh.layout, fresh.device, stream, fresh.zeroed);
      });
      fresh.data = tensor.view().data;
      fresh.object = to_object(std::move(tensor));
    }
  }

  // Our own graph sees every write by its address. A library that lent its memory has to be told.
  void note_writes(std::span<const Operand> operands) const override {
    for (const Operand& operand : operands) {
      if (const Operand* const lender = lender_of(operand)) lender->kind->note_writes({lender, 1});
    }
  }

  bool has_version(const Operand& operand) const override {
    const Operand* const lender = lender_of(operand);
    return lender != nullptr && lender->kind->has_version(*lender);
  }

  bool requires_gradient(const Operand& operand) const override {
    return own_tensor(operand.object).requires_grad();
  }

  const Operand* find_gradient(std::span<const Operand> operands) const override {
    for (const Operand& operand : operands) {
      const Tensor* const tensor = tensor_in(operand.object);
      if (tensor != nullptr && detail::needs_node(*tensor)) return &operand;
    }
    return nullptr;
  }

  void hand_over(const Operand& operand, Device, Stream stream) const override {
    detail::use_on(own_tensor(operand.object), stream);
  }

  bool is_lent(const Operand& operand) const override { return lender_of(operand) != nullptr; }
};

constexpr TensorKind kind;

}  // namespace

const Kind& tensor_kind() { return kind; }

const Tensor* tensor_in(nb::handle object) {
  const bool is_tensor = nb::isinstance<Tensor>(object) && nb::inst_ready(object);
  return is_tensor ? nb::inst_ptr<Tensor>(object) : nullptr;
}

const Tensor& own_tensor(nb::handle object) {
  const Tensor* const tensor = tensor_in(object);
  if (tensor == nullptr)
    fail(ErrorCode::type, "expected a restride.Tensor; found a ", type_of(object));
  return *tensor;
}

nb::object to_object(Tensor tensor) {
  nb::object object = nb::inst_alloc(tensor_class);
  new (nb::inst_ptr<Tensor>(object)) Tensor(std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

void set_tensor_class(nb::handle subclass) { tensor_class = subclass.inc_ref(); }

Tensor as_tensor(nb::handle object, Label label) {
  if (const Tensor* tensor = tensor_in(object)) return *tensor;

  auto operand = std::make_unique<Borrowed::Lender>();
  View view;
  read_tensor(object, *operand, view, Access::write, label);  // It may be written later.
  if (view.layout.element.dtype == DType::opaque) refuse_records(operand->opaque);
  const Kind& kind = *operand->kind;
  if (kind.find_gradient({static_cast<const Operand*>(operand.get()), 1})) {
    refuse_gradient(label, " requires a gradient in its own framework, which a restride.Tensor ",
                    "cannot carry; detach() it");
  }
  kind.pin(*operand, true);
  // PyTorch's alias shares the version counter, and stays in this memory.
  if (&kind == &torch_kind()) operand->object = operand->keeper;
  const bool on_host = view.device.kind == DeviceKind::cpu;
  Stream stream = on_host ? nullptr : own_stream_of(*operand, view.device).value_or(nullptr);
  std::shared_ptr<const void> owner(view.data, Borrowed{operand.release()});
  return detail::borrow(view, std::move(owner), stream);
}

Order parse_layout(nb::handle layout, Format fallback) {
  if (layout.is_none()) return fallback;
  if (PyUnicode_Check(layout.ptr())) return format_named(utf8_of(layout));
  // PyTorch's memory formats print as their names.
  if (!PyTuple_Check(layout.ptr()) && is_instance_of(layout, "torch", "memory_format")) {
    const std::string name = concat(layout);
    if (name == "torch.contiguous_format") return Format::contiguous;
    return name == "torch.preserve_format" ? Format::preserve : Format::channels_last;
  }
  return parse_dims(layout, "layout");
}

std::optional<Device> parse_device(nb::handle device) {
  if (device.is_none()) return std::nullopt;
  if (!PyUnicode_Check(device.ptr()) && !is_instance_of(device, "torch", "device")) {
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
