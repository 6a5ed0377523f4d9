#include "operands.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "arguments.h"
#include "gil.h"
#include "restride/detail/devices.h"

namespace restride::python {

Operands::Operands(const Listed& tensors, const char* name)
    : operands_(tensors.size()),
      views_(tensors.size()),
      name_(name != nullptr                    ? name
            : tensors.access() == Access::read ? "src"
                                               : "dst"),
      arity_(tensors.arity()),
      access_(tensors.access()) {
  for (size_t i = 0; i < size(); ++i) {
    read_tensor(tensors[i], operands_[i], views_[i], access_, label(i));
    are_ordinary_ &= !operands_[i].opaque.is_valid() && !operands_[i].is_subclass;
  }
  refresh();
}

// They may be released on any thread, or after the interpreter.
void hold_while_queued(Device device, std::vector<nb::object> objects) {
  using Objects = std::vector<nb::object>;
  const auto release = [](const Objects* held) {
    if (!nb::is_alive() || Py_IsInitialized() == 0) return;
    const GilHold gil;
    ++callbacks;
    delete held;
  };
  detail::hold(device, std::shared_ptr<Objects>(new Objects(std::move(objects)), release));
}

void wait_without_gil(Device device, Stream stream) {
  const GilRelease release(true);
  detail::wait_for(device, stream);
}

// Our own tensors look after themselves.
void Operands::hold() noexcept {
  try {
    std::vector<nb::object> objects;
    for (const Operand& operand : span()) {
      if (operand.kind == &tensor_kind()) continue;
      objects.push_back(operand.keeper.is_valid() ? operand.keeper : operand.object);
    }
    if (!objects.empty()) hold_while_queued(views_[0].device, std::move(objects));
  } catch (const std::bad_alloc&) {
    for (Operand& operand : operands_.span()) {
      operand.object.release();
      operand.keeper.release();
    }
  }
}

nb::list Operands::objects() const {
  nb::list objects;
  for (const Operand& operand : span()) objects.append(operand.object);
  return objects;
}

void Operands::refresh() {
  if (read_at_ == callbacks) return;
  read_at_ = callbacks;
  for (size_t i = 0; i < size(); ++i) {
    Operand& operand = operands_[i];
    if (!operand.kind->can_move(operand)) continue;
    operand.opaque.reset();
    operand.kind->read(operand, views_[i], access_, label(i));
    are_ordinary_ &= !operand.opaque.is_valid();
  }
}

bool Operands::has_moved(size_t i) const {
  Operand operand{operands_[i].object};
  View now;
  operands_[i].kind->read(operand, now, access_, label(i));
  const View& then = views_[i];
  return now.data != then.data || now.device != then.device || now.layout != then.layout;
}

void Operands::refuse_moved() const {
  for (size_t i = 0; i < size(); ++i) {
    if (operands_[i].kind->can_move(operands_[i]) && has_moved(i)) {
      fail(ErrorCode::value, label(i),
           " was moved or reshaped by a callback during the call, such as a handler of warnings");
    }
  }
}

const Operand* Operands::find_gradient() const {
  const Operand* found = nullptr;
  for_each_run([&found](const Kind& kind, std::span<const Operand> run) {
    if (found == nullptr) found = kind.find_gradient(run);
  });
  return found;
}

void Operands::check_unrecorded(const Kind* untraced) const {
  for_each_run([&](const Kind& kind, std::span<const Operand> run) {
    if (std::exchange(untraced, &kind) != &kind) kind.check_untraced();
    if (const Operand* const found = kind.find_gradient(run)) {
      refuse_gradient(label(*found),
                      " requires a gradient, but a call that writes into given tensors records "
                      "none; run it under no_grad(), or detach() the tensor");
    }
  });
}

Stream find_stream(std::optional<Stream> given, const Operands& srcs, const Operands* dsts) {
  const Device device = srcs.views()[0].device;
  if (given) return stream_on(device, given);

  std::optional<Stream> found;
  for (const Operands* side : {&srcs, dsts}) {
    if (side == nullptr) continue;
    for (size_t i = 0; i < side->size(); ++i) {
      const Operand& operand = (*side)[i];
      if (i != 0 && have_one_stream(operand, (*side)[i - 1])) continue;
      const std::optional<Stream> own = own_stream_of(operand, device);
      if (own && found && *own != *found) {
        fail(ErrorCode::value, side->label(i),
             operand.queue != nullptr ? " is on a queue that"
                                      : " is of a framework whose current stream",
             " differs from the other tensors'; order the two streams, and pass one as stream=");
      }
      if (own) found = own;
    }
  }
  return found.value_or(nullptr);
}

void hand_over(const Operands& side, const Operands& srcs, std::optional<Stream> given,
               Stream stream) {
  const Device device = srcs.views()[0].device;
  // The library refuses such a call.
  if (std::ranges::count(side.views(), device, &View::device) != std::ssize(side.views())) return;
  const bool may_wait = waits_for_lenders(device, given);
  side.for_each_run([&](const Kind& kind, std::span<const Operand> run) {
    for (const Operand& operand : run) {
      kind.hand_over(operand, device, stream);
      if (may_wait && kind.is_lent(operand)) srcs.await(stream);
    }
    // A framework reuses memory in the order of its current stream.
    if (&kind == &tensor_kind()) return;
    if (&kind == &dlpack_kind() || run[0].queue != nullptr ||
        (given && kind.current_stream(run[0], device) != stream)) {
      side.keep_while_queued();
    }
  });
}

Stream choose_device_stream(std::optional<Stream> given, const Operands& srcs,
                            const Operands* dsts) {
  // Another device would take the stream for one of its own.
  detail::check_one_device(srcs.views(), dsts != nullptr ? dsts->views() : std::span<const View>());
  const Stream stream = find_stream(given, srcs, dsts);
  hand_over(srcs, srcs, given, stream);
  if (dsts != nullptr) hand_over(*dsts, srcs, given, stream);
  return stream;
}

}  // namespace restride::python
