#include "cpu/program.h"

#include <algorithm>
#include <ranges>

#include "cpu/explain.h"
#include "cpu/lazy.h"
#include "cpu/mover.h"
#include "cpu/shared_run.h"
#include "cpu/survey.h"

namespace restride::cpu {
namespace {

class CpuProgram final : public Program {
 public:
  // `tuned` takes the place of the settings' forcing in runs without beta. One with beta also
  // reads the destination, so a plain run's times say little of it.
  CpuProgram(const Batch& batch, const Settings& settings, const Forcing& tuned)
      : batch_(batch),
        settings_(settings),
        tuned_(tuned),
        schedule_(batch, settings.tuning->item_bytes),
        has_complex_(std::ranges::any_of(
            batch.recipes, [](const Recipe& recipe) { return is_complex(recipe.src.dtype); })) {}

  ~CpuProgram() override {
    for (Lazy<Choices>& choices : choices_ | std::views::join) choices.destroy();
  }

  int run(Buffers buffers, const RunOptions& options) const override {
    if (schedule_.cost() == 0) return 0;
    // All that can fail comes before the first write.
    Job job{batch_, buffers, options, *settings_.kernels, *settings_.tuning, has_complex_};
    const int threads = this->threads();
    const auto take = [&](size_t form) -> const Choices& {
      return *(job.choices[form] = &choices(static_cast<Form>(form), threads > 1));
    };
    if (!take(static_cast<size_t>(job.form_of(0))).suit_any_address() || !job.shares_scalars()) {
      for (size_t i = 0; i < batch_.items.size(); ++i) job.choice_of(i, job.form_of(i), take);
    }
    run_job(job, schedule_, threads, *settings_.tuning);
    return 0;
  }

  void prepare(const RunOptions& options) const override {
    const Job job{batch_, {}, options, *settings_.kernels, *settings_.tuning, has_complex_};
    // Which of the later forms a run falls back on depends on its addresses.
    for (auto form = static_cast<size_t>(job.form_of(0));
         !choices(static_cast<Form>(form), threads() > 1).suit_any_address(); ++form) {
    }
    Workspace::current();
  }

  size_t held_bytes() const override {
    size_t bytes = batch_.items.size() * sizeof(int64_t);  // The schedule's.
    for (const Lazy<Choices>& each : choices_ | std::views::join) {
      if (const Choices* const made = each.peek()) bytes += made->held_bytes();
    }
    return bytes;
  }

  std::string explain() const override {
    const bool is_shared = threads() > 1;
    return cpu::explain(batch_, settings_for(first_form(batch_), is_shared), threads(),
                        [&](Form form) -> const Choices& { return choices(form, is_shared); });
  }

  std::vector<Alternative> alternatives() const override {
    std::vector<Alternative> all;
    for (const Contender& contender : contenders(batch_, settings_, first_form(batch_))) {
      all.push_back({contender.description, [this, forcing = contender.forcing] {
                       return std::make_unique<CpuProgram>(batch_, settings_, forcing);
                     }});
    }
    return all;
  }

 private:
  int threads() const { return threads_for(schedule_, *settings_.tuning); }

  Settings settings_for(Form form, bool is_shared) const {
    return {settings_.kernels, settings_.tuning, reads_dst(form) ? settings_.forcing : tuned_,
            is_shared};
  }

  const Choices& choices(Form form, bool is_shared) const {
    return choices_[is_shared][static_cast<size_t>(form)].get(
        [&] { return Choices(batch_, settings_for(form, is_shared), form); });
  }

  const Batch& batch_;
  const Settings settings_;
  const Forcing tuned_;
  const Schedule schedule_;
  const bool has_complex_;
  mutable Lazy<Choices> choices_[2][form_count];  // For one thread, and for several.
};

}  // namespace

std::unique_ptr<Program> make_program(const Batch& batch, const Settings& settings) {
  return std::make_unique<CpuProgram>(batch, settings, settings.forcing);
}

}  // namespace restride::cpu
