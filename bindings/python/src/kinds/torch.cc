// PyTorch's tensors, with no PyTorch at build time. What need not be fast lives in
// restride/_torch/.
#include "kinds/torch.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "kinds/described.h"
#include "kinds/torch_shortcut.h"
#include "module.h"
#include "operands.h"
#include "pages.h"

namespace restride::python {
namespace {

const Imported describe("restride._torch.tensors", "describe");
const Imported allocate_tensor("restride._torch.tensors", "allocate");
const Imported increment_versions("restride._torch.tensors", "increment_versions");
const Imported is_tracing("restride._torch.tensors", "is_tracing");
const Imported as_subclass("restride._torch.tensors", "as_subclass");
const Imported hold("restride._torch.tensors", "hold");
const Imported may_read_structs("restride._torch.tensors", "may_read_structs");
const Imported stream_of("restride._torch.tensors", "current_stream");
const Imported queue_of("restride._torch.tensors", "current_queue_for");
const Imported cpu_device("restride._torch.tensors", "CPU");
const Imported record("restride._torch.autograd", "record_permute");
const Imported find_tangent("restride._torch.autograd", "find_tangent");
const Imported forward_ad_globals("torch.autograd.forward_ad", "__dict__");
const Imported is_grad_enabled("torch", "is_grad_enabled");
const Imported empty_strided("torch", "empty_strided");

// What is looked up when the first tensor or dtype of PyTorch's arrives, and never freed.
struct Torch {
  Torch() {
    const nb::module_ torch = nb::module_::import_("torch");
    for (size_t i = 1; i < dtypes.size(); ++i) {
      dtypes[i] = nb::getattr(torch, to_object(detail::dtype_facts[i].name), nb::none());
    }
    tensor_type = torch.attr("Tensor");
    parameter_type = torch.attr("nn").attr("Parameter");
    for (const nb::handle test : Imported("restride._torch.tensors", "MODE_TESTS").get()) {
      mode_tests.push_back(nb::borrow(test));
    }
    exchange.open();
    if (may_read_structs().is(Py_True)) shortcut.open();
  }

  std::array<nb::object, detail::dtype_count> dtypes;
  nb::object tensor_type;
  nb::object parameter_type;
  std::vector<nb::object> mode_tests;
  TorchShortcut shortcut;
  TorchExchange exchange;
  nb::handle requires_grad = interned("requires_grad");
  nb::handle dual_level = interned("_current_level");
  nb::object keywords = nb::make_tuple(interned("dtype"), interned("device"));
  nb::object spare_tuple;  // Of one item.
};

Torch* the_torch = nullptr;

[[gnu::cold]] Torch& load_torch() {
  ++callbacks;
  // Another thread may get here while this one runs Python code.
  auto made = std::make_unique<Torch>();
  if (the_torch == nullptr) the_torch = made.release();
  return *the_torch;
}

Torch& torch() { return the_torch != nullptr ? *the_torch : load_torch(); }

nb::handle torch_dtype_of(const Fresh& fresh) {
  const Element element = fresh.layout->element;
  if (element.dtype == DType::opaque) return fresh.like->opaque;
  const nb::handle dtype = torch().dtypes[static_cast<size_t>(element.dtype)];
  if (dtype.is_none() || element.swapped) fail(ErrorCode::type, "PyTorch has no ", element);
  return dtype;
}

// PyTorch's allocator does not ask, and a fresh result then spends most of its time in page faults.
void prepare_pages(const View& view) {
  if (view.device.kind != DeviceKind::cpu) return;
  ask_for_huge_pages(view.data, view.layout.count() * view.layout.element.size);
}

class TorchKind final : public Kind {
 public:
  bool recognises(nb::handle object) const override {
    return is_instance_of(object, "torch", "Tensor");
  }

  void read(Operand& operand, View& view, Access, Label label) const override {
    Torch& state = torch();
    const nb::handle type = operand.object.type();
    operand.is_subclass = !type.is(state.tensor_type) && !type.is(state.parameter_type);
    if (state.shortcut.read(operand.object, view, label)) [[likely]]
      return;
    if (state.shortcut.is_open() || operand.is_subclass ||
        !state.exchange.read(operand.object, view, label)) {
      read_described(describe, operand, view, label);
    }
    state.shortcut.learn(operand.object, view, label);
  }

  // `p.data = ...`, set_() and resize_() all move a tensor's memory.
  bool can_move(const Operand&) const override { return true; }

  void check_untraced() const override {
    if (!torch().shortcut.may_be_traced()) return;
    const auto holds = [](nb::handle test) {
      return PyObject_IsTrue(checked(PyObject_CallNoArgs(test.ptr())).ptr()) != 0;
    };
    if (std::ranges::none_of(torch().mode_tests, holds)) [[likely]]
      return;
    ++callbacks;  // A mode sees what we ask of PyTorch.
    if (is_tracing().is(Py_True)) {
      throw NeedsOperator(ErrorCode::type,
                          "PyTorch is tracing or transforming, and cannot see this call");
    }
  }

  void allocate(std::span<Fresh> results, Stream stream) const override {
    check_untraced();
    for (size_t i = 0; i < results.size(); ++i) {
      Fresh& fresh = results[i];
      Operand made{new_tensor(fresh, stream), this};
      View view;
      read(made, view, Access::write, {"dst", i});
      prepare_pages(view);
      fresh.data = view.data;
      fresh.object = std::move(made.object);
    }
  }

  nb::object finish(nb::handle result, const Operand& src, nb::handle) const override {
    return src.is_subclass ? as_subclass(result, src.object) : nb::borrow(result);
  }

  void note_writes(std::span<const Operand> operands) const override {
    if (operands.size() != 1) return void(increment_versions(objects_of(operands)));
    // A new tuple would be a twentieth of a small call. One may change while nobody else has it.
    nb::object one = std::move(torch().spare_tuple);
    const auto is_ours = [&one] { return one.is_valid() && Py_REFCNT(one.ptr()) == 1; };
    if (!is_ours()) one = checked(PyTuple_New(1));
    PyTuple_SetItem(one.ptr(), 0, operands[0].object.inc_ref().ptr());
    increment_versions(nb::handle(one));
    if (!is_ours()) return;
    PyTuple_SetItem(one.ptr(), 0, nb::none().release().ptr());
    torch().spare_tuple = std::move(one);
  }

  bool has_version(const Operand&) const override { return true; }

  bool requires_gradient(const Operand& operand) const override {
    return torch().shortcut.may_have_gradient(operand.object) &&
           nb::getattr(operand.object, torch().requires_grad).is(Py_True);
  }

  const Operand* find_gradient(std::span<const Operand> operands) const override {
    const Torch& state = torch();
    const auto may_have = [&](const Operand& x) {
      return state.shortcut.may_have_gradient(x.object);
    };
    if (std::ranges::none_of(operands, may_have)) return nullptr;

    if (checked(PyObject_CallNoArgs(is_grad_enabled.get().ptr())).is(Py_True)) {
      for (const Operand& operand : operands) {
        if (requires_gradient(operand)) return &operand;
      }
    }
    // Tangents of forward-mode differentiation exist only inside a dual level.
    PyObject* const level = PyDict_GetItem(forward_ad_globals.get().ptr(), state.dual_level.ptr());
    if (level != nullptr && PyLong_AsLong(level) < 0) return nullptr;
    const nb::object found = find_tangent(objects_of(operands));
    return found.is_none() ? nullptr : &operands[nb::cast<size_t>(found)];
  }

  void record_permute(nb::handle results, nb::handle srcs, const Permutations& perms,
                      const Scalars& alpha, const Flags& conj) const override {
    record(results, srcs, tuple_of(nb::len(srcs), [&](size_t i) {
             return nb::make_tuple(to_tuple(perms[i]), to_object(alpha[i]), conj[i] != 0);
           }));
  }

  std::optional<Stream> current_stream(const Operand& operand, Device device) const override {
    // PyTorch numbers the devices of xpu in its own way.
    return parse_stream(device.kind == DeviceKind::xpu ? queue_of(operand.object)
                                                       : stream_of(device.index));
  }

  bool pin(Operand& operand, bool for_good) const override {
    if (for_good) operand.keeper = hold(operand.object);
    return for_good;
  }

 private:
  static nb::object objects_of(std::span<const Operand> operands) {
    return tuple_of(operands.size(), [operands](size_t i) { return operands[i].object; });
  }

  static nb::object new_tensor(const Fresh& fresh, Stream stream) {
    const Layout& layout = *fresh.layout;
    Dims element_strides = layout.byte_strides;
    for (int64_t& stride : element_strides) stride /= layout.element.size;
    const nb::object shape = to_tuple(layout.shape), strides = to_tuple(element_strides);
    const nb::handle dtype = torch_dtype_of(fresh);
    try {
      if (fresh.device.kind != DeviceKind::cpu || fresh.zeroed) {
        return allocate_tensor(shape, strides, dtype, fresh.like->object.attr("device"),
                               reinterpret_cast<uintptr_t>(stream), fresh.zeroed);
      }
      PyObject* const arguments[] = {shape.ptr(), strides.ptr(), dtype.ptr(),
                                     cpu_device.get().ptr()};
      return checked(or_sleep([&] {
        return PyObject_Vectorcall(empty_strided.get().ptr(), arguments, 2, torch().keywords.ptr());
      }));
    } catch (const nb::python_error& error) {
      // PyTorch reports a lack of memory as a RuntimeError.
      const std::string message(utf8_of(nb::str(error.value())));
      if (message.find("allocate") == std::string::npos) throw;
      fail(ErrorCode::memory, "no memory for a result of shape ", layout.shape, ": ", message);
    }
  }
};

constexpr TorchKind kind;

// For the tests and the benchmark: "structs", "exchange" or "methods". Returns whether it can.
nb::object read_torch_by(nb::handle way) {
  Torch& state = torch();
  state.shortcut.close();
  state.exchange.close();
  if (utf8_of(way) == "methods") return nb::bool_(true);
  state.exchange.open();
  if (utf8_of(way) == "exchange") return nb::bool_(state.exchange.is_open());
  state.shortcut.open();
  return nb::bool_(state.shortcut.is_open());
}

// For a dense tensor that PyTorch has just allocated.
void prepare_fresh(nb::handle tensor) {
  prepare_pages(Operands({tensor, Arity::one, Access::write}).views()[0]);
}

}  // namespace

const Kind& torch_kind() { return kind; }

std::optional<Dtype> parse_torch_dtype(nb::handle dtype) {
  if (the_torch == nullptr && !is_instance_of(dtype, "torch", "dtype")) return std::nullopt;
  const auto& dtypes = torch().dtypes;
  if (!dtype.type().is(dtypes[static_cast<size_t>(DType::float32)].type())) return std::nullopt;
  for (size_t i = 1; i < dtypes.size(); ++i) {
    if (dtype.is(dtypes[i])) return Dtype{static_cast<DType>(i)};
  }
  return Dtype{Element::opaque(nb::cast<int32_t>(dtype.attr("itemsize"))), nb::borrow(dtype)};
}

void bind_torch(nb::module_& module) {
  define<read_torch_by>(module, "read_torch_by");
  define<prepare_fresh>(module, "prepare_fresh");
}

}  // namespace restride::python
