#include "cpu/backend.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

#include "core/message.h"
#include "cpu/float_mode.h"
#include "cpu/mover.h"
#include "cpu/pool.h"
#include "cpu/threads.h"

namespace restride::cpu {
namespace {

// Less work than this takes no longer than handing it to another thread.
constexpr int64_t usual_thread_bytes = int64_t{256} << 10;
std::atomic<int64_t> thread_bytes{usual_thread_bytes};
// Several pieces for each thread let the others make up for one that is late or slow.
constexpr int64_t most_pieces_per_thread = 16;
// explain() describes so many recipes.
constexpr size_t recipes_explained = 8;
// The size of a huge page on x86-64, and on Arm with 4 KiB pages.
constexpr int64_t huge_page_bytes = int64_t{2} << 20;

// One run of a batch. Threads take its pieces in turn.
class Run final : public SharedWork {
 public:
  Run(const Job& job, int64_t threads, int64_t pieces_each)
      : job_(job), schedule_(job.schedule), threads_(threads), pieces_(threads * pieces_each) {}

  void work() noexcept override {
    try {
      work_in(Workspace::prepare(schedule_));
    } catch (const std::bad_alloc&) {
      // Only a helper can get here, and the caller then does its share.
    }
  }

  void work_in(Workspace& workspace) {
    const DefaultFloatMode float_mode;
    Mover mover(job_, workspace);
    if (pieces_ == 1) {
      mover.move(schedule_.piece_start(0, 1), schedule_.piece_start(1, 1));
    } else {
      for (int64_t first = next_piece_; first < pieces_;) {
        // Each start costs a panel that nobody has prefetched, so few are made while much is left.
        const int64_t end = first + std::max<int64_t>(1, (pieces_ - first) / (2 * threads_));
        if (!next_piece_.compare_exchange_weak(first, end)) continue;
        mover.move(schedule_.piece_start(first, pieces_), schedule_.piece_start(end, pieces_));
        first = next_piece_;
      }
    }
    mover.finish();
  }

 private:
  const Job& job_;
  const Schedule& schedule_;
  int64_t threads_;
  int64_t pieces_;
  std::atomic<int64_t> next_piece_{0};
};

std::string explain_tiling(const Tiling& tiling) {
  constexpr const char* methods[] = {"rows", "strips", "bands"};
  Dims extents;
  Dims panel;
  Dims tile;
  for (size_t k = tiling.loops.size(); k-- > 0;) {
    extents.push_back(tiling.loops[k].extent);
    panel.push_back(tiling.loops[k].panel);
    tile.push_back(tiling.loops[k].tile);
  }
  const std::string text =
      concat("loops ", extents, ", by ", methods[static_cast<size_t>(tiling.method)],
             ", panels of ", panel);
  if (tiling.method != Method::bands) return concat(text, ", tiles of ", tile);
  return concat(text, ", tiles of ", std::min(tiling.banding.part_rows, tiling.banding.rows),
                " rows by ", panel_columns(tiling, 0), " columns");
}

Target target_for(const Batch& batch) {
  const Kernels& table = kernels();
  return {&table, cache_policy(batch.src_bytes + batch.dst_bytes), table.has_bands()};
}

class CpuProgram final : public Program {
 public:
  explicit CpuProgram(const Batch& batch) : schedule_(batch, target_for(batch)) {}
  ~CpuProgram() override { delete indirect_; }

  int run(Buffers buffers, const RunOptions& options) const override {
    if (schedule_.cost() == 0) return 0;
    const bool direct = Job{schedule_, buffers, options}.suits_direct();
    const Job job{direct ? schedule_ : indirect(), buffers, options};
    Workspace& workspace = Workspace::prepare(job.schedule);  // Fails before any byte is written.
    const int64_t threads = threads_used();
    if (threads == 1) {
      Run(job, 1, 1).work_in(workspace);
    } else {
      const int64_t pieces_each = std::min(shares() / threads, most_pieces_per_thread);
      Run run(job, threads, pieces_each);
      run_shared(run, static_cast<int>(threads - 1));
    }
    return 0;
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

  std::string explain() const override {
    std::string text =
        concat("simd: ", schedule_.target().kernels->name, "\nthreads: ", threads_used(),
               "\nstores: ", schedule_.target().policy.stream ? "streaming" : "cached",
               "\nlaunches: 0\nstrategy: none, which only a GPU has\n");
    const std::vector<Recipe>& recipes = schedule_.batch().recipes;
    for (uint32_t i = 0; i < std::min(recipes.size(), recipes_explained); ++i) {
      const Tiling* const tiling = schedule_.tiling(i);
      text += concat("recipe ", i, ": ", name_of(recipes[i].family), ", ", recipes[i].src, " to ",
                     recipes[i].dst, ", ", tiling ? explain_tiling(*tiling) : "empty", "\n");
    }
    if (recipes.size() > recipes_explained) {
      text += concat("and ", recipes.size() - recipes_explained, " more recipes\n");
    }
    return text;
  }

 private:
  // Made when first needed, with no lock that a fork could catch held.
  const Schedule& indirect() const {
    if (indirect_ == nullptr) {
      Target target = schedule_.target();
      target.direct = false;
      const auto* const made = new Schedule(schedule_.batch(), target);
      if (const Schedule* none = nullptr; !indirect_.compare_exchange_strong(none, made))
        delete made;
    }
    return *indirect_;
  }

  int64_t shares() const { return schedule_.cost() / thread_bytes; }
  int64_t threads_used() const {
    return schedule_.cost() < 2 * thread_bytes ? 1 : std::min<int64_t>(shares(), thread_count());
  }

  Schedule schedule_;
  mutable std::atomic<const Schedule*> indirect_ = nullptr;
};

class CpuBackend final : public Backend {
 public:
  std::unique_ptr<Program> compile(const Batch& batch, Strategy) override {
    return std::make_unique<CpuProgram>(batch);
  }

  std::shared_ptr<void> allocate(int64_t bytes, Stream) override {
    // A page fault costs more than copying its page, so large buffers ask for huge pages.
    const bool huge = bytes >= 2 * huge_page_bytes;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? huge_page_bytes : line_bytes, std::max<int64_t>(bytes, 1))) {
      fail(ErrorCode::memory, "cannot allocate ", bytes, " bytes on cpu");
    }
#ifdef MADV_HUGEPAGE
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return {memory, [](void* allocated) { std::free(allocated); }};
  }

  void upload(void* dst, const void* src, int64_t bytes, Stream) override {
    if (bytes > 0) std::memcpy(dst, src, bytes);
  }
  void download(void* dst, const void* src, int64_t bytes, Stream stream) override {
    upload(dst, src, bytes, stream);
  }
};

// Never destroyed: other threads and destructors may copy tensors while the process exits.
union Instance {
  constexpr Instance() : backend() {}
  ~Instance() {}  // NOLINT(modernize-use-equals-default): a default one would be deleted.
  CpuBackend backend;
};
constinit Instance instance;

}  // namespace

Backend& backend() { return instance.backend; }

void pretend_thread_bytes(int64_t bytes) { thread_bytes = bytes == 0 ? usual_thread_bytes : bytes; }

}  // namespace restride::cpu
