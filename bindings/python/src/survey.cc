// For the benchmark on the CPU: forcing the engine's choices, and the counts that `make tune` fits.
#include "cpu/survey.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include "module.h"
#include "plan/describe.h"
#include "planned.h"

namespace restride::python {
namespace {

void force(const std::string& text) {
  static cpu::Settings forced;
  forced = cpu::parse_settings(text);
  cpu::use_settings(&forced);
}

nb::dict to_dict(const cpu::Work& work) {
  nb::dict counts;
#define RESTRIDE_ENTRY(name) counts[#name] = work.name;
  RESTRIDE_COUNTS(RESTRIDE_ENTRY)
#undef RESTRIDE_ENTRY
  return counts;
}

nb::tuple survey(nb::handle xs, nb::handle perm, nb::handle out, bool alpha, bool beta) {
  const Operands srcs(xs, Arity::list, Access::read);
  const Operands dsts(out, Arity::list, Access::write);
  const Batch batch =
      describe_permute(srcs.views(), parse_permutations(perm, srcs.size()), dsts.views()).batch;
  const auto form = beta ? cpu::Form::updated : alpha ? cpu::Form::scaled : cpu::Form::plain;
  cpu::Settings settings = cpu::settings();
  nb::list found;
  for (const cpu::Contender& contender : cpu::contenders(batch, settings, form)) {
    settings.forcing = contender.forcing;
    found.append(nb::make_tuple(cpu::to_text(settings), contender.description,
                                to_dict(cpu::work_of(batch, settings, form))));
  }
  return nb::make_tuple(settings.tuning->blend_for(cpu::touched_bytes(batch)), found);
}

}  // namespace

void bind_survey(nb::module_& module) {
  using namespace nb::literals;
  module.def("_force", &force, "text"_a);
  module.def("_profile", [] { return cpu::settings().tuning->profile.name; });
  module.def("_survey", &survey, "xs"_a, "perm"_a, "out"_a, "alpha"_a, "beta"_a);
}

}  // namespace restride::python
