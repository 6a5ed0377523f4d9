// What the benchmark asks of the library that it measures.
#include "restride/detail/instruments.h"

#include "arguments.h"
#include "module.h"
#include "operands.h"
#include "tensor/objects.h"

namespace restride::python {
namespace {

void force(nb::handle choices) { detail::force(std::string(utf8_of(choices))); }

nb::object profile_name() { return to_object(detail::profile_name()); }

nb::object survey(nb::handle xs, nb::handle perm, nb::handle out, nb::handle alpha,
                  nb::handle beta) {
  const Listed sources(xs, Arity::list, Access::read);
  Perms perms(perm, sources.size());
  const Sides sides(sources, {out, Arity::list, Access::write});
  const detail::Survey found =
      detail::survey(sides.srcs.views(), perms.for_tensors(sides.srcs.views()), sides.dsts.views(),
                     parse_flag(alpha, "alpha"), parse_flag(beta, "beta"));
  nb::list blend, choices;
  for (const double weight : found.blend) blend.append(weight);
  for (const detail::Survey::Choice& choice : found.choices) {
    nb::dict counts;
    for (const auto& [name, count] : choice.counts) counts[name] = count;
    choices.append(nb::make_tuple(choice.forcing.c_str(), choice.description.c_str(), counts));
  }
  return nb::make_tuple(blend, choices);
}

void wait_for(nb::handle device) { wait_without_gil(device_named(utf8_of(device)), nullptr); }

nb::object time_on(nb::handle device, nb::handle queue) {
  return nb::float_(detail::time_on(device_named(utf8_of(device)), [queue] { queue(); }));
}

// Each axis is an extent and a stride in bytes. Nothing is checked.
nb::object strided(nb::handle tensor, nb::handle axes, nb::handle byte_offset) {
  const Tensor& whole = own_tensor(tensor);
  View view = whole.view();
  view.data = static_cast<std::byte*>(view.data) + nb::cast<int64_t>(byte_offset);
  view.layout = {view.layout.element, {}, {}};
  for (const nb::handle axis : axes) {
    view.layout.shape.push_back(nb::cast<int64_t>(axis[0]));
    view.layout.byte_strides.push_back(nb::cast<int64_t>(axis[1]));
  }
  return to_object(detail::borrow(view, detail::owner_of(whole), nullptr));
}

}  // namespace

void bind_instruments(nb::module_& module) {
  define<force>(module, "force");
  define<profile_name>(module, "profile_name");
  define<survey>(module, "survey");
  define<wait_for>(module, "wait_for");
  define<time_on>(module, "time_on");
  define<strided>(module, "strided");
}

}  // namespace restride::python
