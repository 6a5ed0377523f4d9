#include "cpu/program.h"

#include <algorithm>
#include <new>

#include "cpu/explain.h"
#include "cpu/lazy.h"
#include "cpu/mover.h"
#include "cpu/survey.h"
#include "cpu/threads/count.h"
#include "cpu/threads/host.h"
#include "cpu/threads/pool.h"
#include "cpu/values/float_mode.h"

namespace restride::cpu {
namespace {

// Several parts for each thread let the others make up for one that is late or slow.
constexpr int64_t most_parts_per_thread = 16;

// What the threads of one run share.
struct SharedRun {
  static void take_pieces(void* shared) noexcept {
    auto& [job, caller, pieces] = *static_cast<SharedRun*>(shared);
    Workspace* workspace = nullptr;
    try {
      workspace = &Workspace::current();
    } catch (const std::bad_alloc&) {
      return;  // Only a helper can get here, and the caller then does its share.
    }
    const DefaultFloatMode float_mode;
    const int seat = workspace == &caller ? 0 : helper_seat();
    while (const std::optional<Piece> piece = pieces.take(seat)) {
      move_piece(job, *piece, *workspace);
    }
    finish_moving(job, *workspace);
  }

  void run(int threads) {
    ThreadPool* const pool = host_pool();
    if (pool == nullptr) return run_on_own_threads(threads, take_pieces, this);
    pool->run(threads, take_pieces, this);
    take_pieces(this);  // Any that the pool has left.
  }

  const Job& job;
  const Workspace& caller;
  Pieces pieces;
};

class CpuProgram final : public Program {
 public:
  // `tuned` takes the place of the settings' forcing in runs without beta. One with beta also
  // reads the destination, so a plain run's times say little of it.
  CpuProgram(const Batch& batch, const Settings& settings, const Forcing& tuned)
      : batch_(batch),
        settings_(settings),
        tuned_{settings.kernels, settings.tuning, tuned},
        schedule_(batch, settings.tuning->item_bytes),
        has_complex_(std::ranges::any_of(
            batch.recipes, [](const Recipe& recipe) { return is_complex(recipe.src.dtype); })) {}

  ~CpuProgram() override {
    for (Lazy<Choices>& choices : choices_) choices.destroy();
  }

  int run(Buffers buffers, const RunOptions& options) const override {
    if (schedule_.cost() == 0) return 0;
    // All that can fail comes before the first write.
    Job job{batch_, buffers, options, *settings_.kernels, *settings_.tuning, has_complex_};
    const auto take = [&](size_t form) -> const Choices& {
      return *(job.choices[form] = &choices(static_cast<Form>(form)));
    };
    if (!take(static_cast<size_t>(job.form_of(0))).suit_any_address() || !job.shares_scalars()) {
      for (size_t i = 0; i < batch_.items.size(); ++i) job.choice_of(i, job.form_of(i), take);
    }
    Workspace& workspace = Workspace::current();

    if (const int threads = threads_used(); threads == 1) {
      const DefaultFloatMode float_mode;
      move_piece(job, {{0}, {batch_.items.size()}}, workspace);
      finish_moving(job, workspace);
    } else {
      // A part that another thread takes also changes caches, which pays only for a large one.
      const int64_t each = schedule_.cost() / threads / settings_.tuning->part_bytes;
      const auto parts = static_cast<int>(std::clamp<int64_t>(each, 1, most_parts_per_thread));
      SharedRun{job, workspace, {schedule_, threads, parts}}.run(threads);
    }
    return 0;
  }

  void prepare(const RunOptions& options) const override {
    const Job job{batch_, {}, options, *settings_.kernels, *settings_.tuning, has_complex_};
    // Which of the later forms a run falls back on depends on its addresses.
    for (auto form = static_cast<size_t>(job.form_of(0));
         !choices(static_cast<Form>(form)).suit_any_address(); ++form) {
    }
    Workspace::current();
  }

  std::unique_ptr<Binding> bind(Buffers buffers) const override {
    struct Bound final : Binding {
      Bound(const Program& program, Buffers buffers) : program(program), buffers(buffers) {}
      int run(const RunOptions& options) const override { return program.run(buffers, options); }

      const Program& program;
      Buffers buffers;
    };
    return std::make_unique<Bound>(*this, buffers);
  }

  size_t held_bytes() const override {
    size_t bytes = batch_.items.size() * sizeof(int64_t);  // The schedule's.
    for (const Lazy<Choices>& each : choices_) {
      if (const Choices* const made = each.peek()) bytes += made->held_bytes();
    }
    return bytes;
  }

  std::string explain() const override {
    return cpu::explain(batch_, tuned_, threads_used(),
                        [this](Form form) -> const Choices& { return choices(form); });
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
  const Choices& choices(Form form) const {
    return choices_[static_cast<size_t>(form)].get(
        [&] { return Choices(batch_, reads_dst(form) ? settings_ : tuned_, form); });
  }

  int threads_used() const {
    const int64_t share = settings_.tuning->profile.thread_bytes;
    if (schedule_.cost() < 2 * share) return 1;
    return static_cast<int>(std::min<int64_t>(schedule_.cost() / share, thread_count()));
  }

  const Batch& batch_;
  const Settings settings_;
  const Settings tuned_;
  const Schedule schedule_;
  const bool has_complex_;
  mutable Lazy<Choices> choices_[form_count];
};

}  // namespace

std::unique_ptr<Program> make_program(const Batch& batch, const Settings& settings) {
  return std::make_unique<CpuProgram>(batch, settings, settings.forcing);
}

}  // namespace restride::cpu
