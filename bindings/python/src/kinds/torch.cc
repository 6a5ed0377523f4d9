// PyTorch's tensors, with no PyTorch at build time. What need not be fast lives in
// restride/_torch.py and restride/_autograd.py.
#include "kinds/torch.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <memory>

#include "kinds/described.h"
#include "kinds/torch_shortcut.h"
#include "module.h"

namespace restride::python {
namespace {

const Imported describe("restride._torch", "describe");
const Imported allocate_tensor("restride._torch", "allocate");
const Imported increment_versions("restride._torch", "increment_versions");
const Imported is_tracing("restride._torch", "is_tracing");
const Imported stream_of("restride._torch", "current_stream");
const Imported cpu_device("restride._torch", "CPU");
const Imported record("restride._autograd", "record_permute");
const Imported find_tangent("restride._autograd", "find_tangent");
const Imported forward_ad_globals("torch.autograd.forward_ad", "__dict__");
const Imported is_grad_enabled("torch", "is_grad_enabled");
const Imported empty_strided("torch", "empty_strided");

// What is looked up when the first tensor or dtype of PyTorch's arrives, and never freed.
struct Torch {
  Torch() {
    const nb::module_ torch = nb::module_::import_("torch");
    for (size_t i = 1; i < dtypes.size(); ++i) {
      dtypes[i] = nb::getattr(torch, text(name_of(static_cast<DType>(i))).c_str(), nb::none());
    }
    shortcut.open();
  }

  std::array<nb::object, static_cast<size_t>(DType::complex128) + 1> dtypes;
  TorchShortcut shortcut;
  nb::object requires_grad = checked(PyUnicode_InternFromString("requires_grad"));
  nb::object dual_level = checked(PyUnicode_InternFromString("_current_level"));
  nb::object keywords = nb::make_tuple(checked(PyUnicode_InternFromString("dtype")),
                                       checked(PyUnicode_InternFromString("device")));
};

Torch* the_torch = nullptr;

[[gnu::cold]] Torch& load_torch() {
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
void ask_for_huge_pages([[maybe_unused]] const View& view) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t huge_page = 2 << 20;
  const auto start = reinterpret_cast<uintptr_t>(view.data);
  const uintptr_t first = (start + huge_page - 1) & -huge_page;
  const uintptr_t last = (start + view.layout.count() * view.layout.element.size) & -huge_page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

class TorchKind final : public Kind {
 public:
  bool recognises(nb::handle object) const override {
    return is_instance_of(object, "torch", "Tensor");
  }

  void read(Operand& operand, View& view, Access, Label label) const override {
    TorchShortcut& shortcut = torch().shortcut;
    if (shortcut.read(operand.object, view, label)) [[likely]]
      return;
    read_described(describe, operand, view, label);
    shortcut.learn(operand.object, view, label);
  }

  void allocate(std::span<Fresh> results, Stream stream) const override {
    if (checked(PyObject_CallNoArgs(is_tracing.get().ptr())).is(Py_True)) {
      fail(ErrorCode::type, "PyTorch is tracing, and cannot record this call; wrap it in a ",
           "torch.library.custom_op");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      Fresh& fresh = results[i];
      Operand made{new_tensor(fresh, stream), this, {}, {}};
      View view;
      read(made, view, Access::write, {"dst", i});
      if (view.device.kind == DeviceKind::cpu) ask_for_huge_pages(view);
      fresh.data = view.data;
      fresh.object = std::move(made.object);
    }
  }

  void note_writes(std::span<const Operand> operands) const override {
    increment_versions(tuple_of(operands));
  }

  std::optional<size_t> find_gradient(std::span<const Operand> operands) const override {
    const Torch& state = torch();
    const auto may_have = [&](const Operand& x) {
      return state.shortcut.may_have_gradient(x.object);
    };
    if (std::ranges::none_of(operands, may_have)) return std::nullopt;

    if (checked(PyObject_CallNoArgs(is_grad_enabled.get().ptr())).is(Py_True)) {
      for (size_t i = 0; i < operands.size(); ++i) {
        const Operand& x = operands[i];
        if (may_have(x) && nb::getattr(x.object, state.requires_grad).is(Py_True)) return i;
      }
    }
    // Tangents of forward-mode differentiation exist only inside a dual level.
    PyObject* const level = PyDict_GetItem(forward_ad_globals.get().ptr(), state.dual_level.ptr());
    if (level != nullptr && PyLong_AsLong(level) < 0) return std::nullopt;
    const nb::object found = find_tangent(tuple_of(operands));
    return found.is_none() ? std::nullopt : std::optional(nb::cast<size_t>(found));
  }

  nb::object record_permute(nb::handle forward, nb::handle srcs, const Permutations& perms,
                            const RunOptions& options) const override {
    nb::list each;
    for (size_t i = 0; i < perms.size(); ++i) each.append(to_tuple(perms[i]));
    return record(forward, srcs, each, to_object(options.alpha), options.conj);
  }

  std::optional<Stream> current_stream(Device device) const override {
    return parse_stream(stream_of(device.index));
  }

  // `p.data = ...`, set_() and resize_() all move a tensor's memory.
  bool pin(Operand&) const override { return false; }

 private:
  static nb::object tuple_of(std::span<const Operand> operands) {
    nb::object tuple = checked(PyTuple_New(operands.size()));
    for (size_t i = 0; i < operands.size(); ++i) {
      PyTuple_SET_ITEM(tuple.ptr(), i, operands[i].object.inc_ref().ptr());
    }
    return tuple;
  }

  static nb::object new_tensor(const Fresh& fresh, Stream stream) {
    const Layout& layout = *fresh.layout;
    Dims element_strides = layout.byte_strides;
    for (int64_t& stride : element_strides) stride /= layout.element.size;
    const nb::tuple shape = to_tuple(layout.shape), strides = to_tuple(element_strides);
    const nb::handle dtype = torch_dtype_of(fresh);
    try {
      if (fresh.device.kind != DeviceKind::cpu || fresh.zeroed) {
        return allocate_tensor(shape, strides, dtype, fresh.like->object.attr("device"),
                               reinterpret_cast<uintptr_t>(stream), fresh.zeroed);
      }
      PyObject* const arguments[] = {shape.ptr(), strides.ptr(), dtype.ptr(),
                                     cpu_device.get().ptr()};
      return checked(
          PyObject_Vectorcall(empty_strided.get().ptr(), arguments, 2, torch().keywords.ptr()));
    } catch (const nb::python_error& error) {
      // PyTorch reports a lack of memory as a RuntimeError.
      const std::string message(utf8_of(nb::str(error.value())));
      if (message.find("allocate") == std::string::npos) throw;
      fail(ErrorCode::memory, "no memory for a result of shape ", layout.shape, ": ", message);
    }
  }
};

constexpr TorchKind kind;

}  // namespace

const Kind& torch_kind() { return kind; }

std::optional<Dtype> parse_torch_dtype(nb::handle dtype) {
  if (std::string_view(Py_TYPE(dtype.ptr())->tp_name) != "torch.dtype") return std::nullopt;
  const auto& dtypes = torch().dtypes;
  for (size_t i = 1; i < dtypes.size(); ++i) {
    if (dtype.is(dtypes[i])) return Dtype{static_cast<DType>(i), {}};
  }
  return Dtype{Element::opaque(nb::cast<int32_t>(dtype.attr("itemsize"))), nb::borrow(dtype)};
}

void bind_torch(nb::module_& module) {
  // For the tests, which run both ways of reading a tensor. Returns whether the shortcut is open.
  module.def("_use_torch_shortcut", [](bool wanted) {
    torch().shortcut.close();
    if (wanted) torch().shortcut.open();
    return torch().shortcut.is_open();
  });
}

}  // namespace restride::python
