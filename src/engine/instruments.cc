#include "restride/detail/instruments.h"

#include "cpu/survey.h"
#include "gpu/backend.h"
#include "plan/describe.h"

namespace restride::detail {

void force(const std::string& choices) {
  static cpu::Settings forced;
  forced = cpu::parse_settings(choices);
  cpu::use_settings(&forced);
}

const char* profile_name() { return cpu::settings().tuning->profile.name; }

Survey survey(std::span<const View> srcs, const Permutations& perms, std::span<const View> dsts,
              bool has_alpha, bool has_beta) {
  using cpu::Form;
  const Batch batch = describe_permute(srcs, perms, dsts).batch;
  const Form form = has_beta ? Form::updated : has_alpha ? Form::scaled : Form::plain;
  cpu::Settings settings = cpu::settings();
  const auto blend = settings.tuning->blend_for(cpu::touched_bytes(batch));
  Survey found{{blend.begin(), blend.end()}, {}};
  for (const cpu::Contender& contender : cpu::contenders(batch, settings, form)) {
    settings.forcing = contender.forcing;
    const cpu::Work work = cpu::work_of(batch, settings, form);
#define RESTRIDE_ENTRY(name) {#name, work.name},
    found.choices.push_back(
        {cpu::to_text(settings), contender.description, {RESTRIDE_COUNTS(RESTRIDE_ENTRY)}});
#undef RESTRIDE_ENTRY
  }
  return found;
}

double time_on(Device device, const std::function<void()>& queue) {
  return gpu::backend(device).driver().time(queue);
}

}  // namespace restride::detail
