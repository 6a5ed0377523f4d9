#include "operands.h"

#include <unistd.h>

#include <algorithm>

namespace restride::python {
namespace {

// Calls visit(kind, run, start) for each run of neighbours of one kind: most often, the whole list.
template <class T, class KindOf, class Visit>
void for_each_run(std::span<T> items, KindOf kind_of, Visit visit) {
  for (size_t start = 0, end = 0; start < items.size(); start = end) {
    const Kind* const kind = kind_of(items[start]);
    while (++end < items.size() && kind_of(items[end]) == kind) continue;
    visit(*kind, items.subspan(start, end - start), start);
  }
}

template <class Visit>
void for_each_run(const Operands& operands, Visit visit) {
  const auto kind_of = [](const Operand& operand) { return operand.kind; };
  for_each_run(operands.span(), kind_of, visit);
}

}  // namespace

// An argument's tensors as an array of borrowed references.
struct Operands::Items {
  Items(nb::handle tensors, Arity arity, Access access) : lone(tensors.ptr()) {
    if (arity == Arity::one) return;
    const bool listed = PyList_CheckExact(lone) || PyTuple_CheckExact(lone);
    const bool iterable = Py_TYPE(lone)->tp_iter != nullptr || PySequence_Check(lone);
    if (!listed && (!iterable || find_kind(tensors) != nullptr)) {
      fail(ErrorCode::type, "the ", access == Access::read ? "sources" : "destinations",
           " must be a list of tensors, not one ", type_of(tensors));
    }
    sequence = listed ? nb::borrow(tensors) : checked(PySequence_List(lone));
  }

  size_t size() const { return sequence.is_valid() ? PySequence_Fast_GET_SIZE(sequence.ptr()) : 1; }
  PyObject* const* data() const {
    return sequence.is_valid() ? PySequence_Fast_ITEMS(sequence.ptr()) : &lone;
  }

  PyObject* lone;
  nb::object sequence;
};

Operands::Operands(nb::handle tensors, Arity arity, Access access)
    : Operands(Items(tensors, arity, access), arity, access) {}

Operands::Operands(const Items& items, Arity arity, Access access)
    : operands_(items.size()), views_(items.size()), arity_(arity), access_(access) {
  // Reading may run Python code, which may change the list: so take every reference first.
  PyObject* const* const objects = items.data();
  for (size_t i = 0; i < size(); ++i) operands_[i].object = nb::borrow(objects[i]);
  for (size_t i = 0; i < size(); ++i) {
    read_tensor(operands_[i].object, operands_[i], views_[i], access, label(i));
  }
}

nb::list Operands::objects() const {
  nb::list objects;
  for (const Operand& operand : span()) objects.append(operand.object);
  return objects;
}

std::optional<size_t> Operands::find_gradient() const {
  size_t found = size();
  for_each_run(*this, [&](const Kind& kind, std::span<const Operand> run, size_t start) {
    if (found < start) return;
    if (const std::optional<size_t> i = kind.find_gradient(run)) found = start + *i;
  });
  if (found == size()) return std::nullopt;
  return found;
}

void Operands::refuse_gradients() const {
  if (const std::optional<size_t> i = find_gradient()) {
    throw GradientError(text(label(*i)) +
                        " requires a gradient, but a call that writes into given tensors records "
                        "none; run it under no_grad(), or detach() the tensor");
  }
}

void Operands::note_writes() const {
  for_each_run(
      *this, [](const Kind& kind, std::span<const Operand> run, size_t) { kind.note_writes(run); });
}

void Results::allocate(Stream stream) {
  for_each_run(
      results_.span(), [](const Fresh& fresh) { return fresh.like->kind; },
      [&](const Kind& kind, std::span<Fresh> run, size_t) { kind.allocate(run, stream); });
  for (size_t i = 0; i < results_.size(); ++i) data_[i] = results_[i].data;
}

nb::object Results::take(Arity arity) {
  if (arity == Arity::one) return std::move(results_[0].object);
  nb::object list = checked(PyList_New(results_.size()));
  for (size_t i = 0; i < results_.size(); ++i) {
    PyList_SET_ITEM(list.ptr(), i, results_[i].object.release().ptr());
  }
  return list;
}

Stream find_stream(std::optional<Stream> given, const Operands& srcs, const Operands* dsts) {
  if (given) return *given;
  if (srcs.size() == 0 || srcs.views()[0].device.kind == DeviceKind::cpu) return nullptr;

  const Device device = srcs.views()[0].device;
  std::optional<Stream> found;
  for (const Operands* side : {&srcs, dsts}) {
    if (side == nullptr) continue;
    for_each_run(*side, [&](const Kind& kind, std::span<const Operand>, size_t start) {
      if (side->views()[start].device != device) return;  // The library reports it.
      const std::optional<Stream> current = kind.current_stream(device);
      if (current && found && *current != *found) {
        fail(ErrorCode::value, side->label(start),
             " is of a framework whose current stream differs from the other tensors'; order the "
             "two streams, and pass one as stream=");
      }
      if (current) found = current;
    });
  }
  return found.value_or(nullptr);
}

Stream choose_stream(std::optional<Stream> given, const Operands& srcs, const Operands* dsts) {
  const Stream stream = find_stream(given, srcs, dsts);
  if (srcs.size() == 0 || srcs.views()[0].device.kind == DeviceKind::cpu) return stream;
  for (const Operands* side : {&srcs, dsts}) {
    for (size_t i = 0; side != nullptr && i < side->size(); ++i) {
      (*side)[i].kind->hand_over((*side)[i], side->views()[i].device, stream);
    }
  }
  return stream;
}

bool GilRelease::is_worthwhile(std::span<const View> views) noexcept {
  // Up to here a copy takes about as long as handing the GIL over and back.
  constexpr uint64_t few_kilobytes = 4096;
  uint64_t bytes = 0;
  for (const View& view : views) {
    // On a GPU, even a small call may have to compile its kernel.
    if (view.device.kind != DeviceKind::cpu) return true;
    bytes += static_cast<uint64_t>(view.layout.count()) * view.layout.element.size;
    if (bytes > few_kilobytes) return true;
  }
  return false;
}

// While Python exits, it ends a daemon thread that asks for the GIL by unwinding its stack, which
// would abort the process at the first noexcept frame. Such a thread sleeps here instead.
[[gnu::noinline]] void GilRelease::acquire(PyThreadState* thread) {
  struct SleepIfUnwound {
    ~SleepIfUnwound() {
      if (returned) return;
      for (;;) pause();
    }
    bool returned = false;
  } guard;
  PyEval_RestoreThread(thread);
  guard.returned = true;
}

}  // namespace restride::python
