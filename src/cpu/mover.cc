#include "cpu/mover.h"

#include <span>
#include <utility>

#include "cpu/bundles.h"
#include "cpu/fronts.h"

namespace restride::cpu {
namespace {

// Tiles that are not prefetched take no room in a cache while they wait, so a round has so many
// times as many. The walks of the page table that it starts then overlap.
constexpr int64_t lightness = 16;

// Where nothing else is prefetched, an item this far ahead has its first lines fetched if it lies
// elsewhere in memory. A batch that L2 holds gains up to 7% from those of every source.
constexpr size_t items_ahead = 4;

// The tensors push the tables of many recipes out of L2. Fetching a candidate's first lines, and
// with them the tables that follow it, then gains up to a fifth on small items.
constexpr int64_t table_lines = 8;

Element conjugate(Element element) {
  element.conjugated ^= is_complex(element.dtype);
  return element;
}

struct Task {
  Tile tile;
  const Choice* choice;
  size_t item;
};

struct Round {
  static constexpr size_t capacity = 64;

  Task tasks[capacity];
  size_t count;
  int64_t progress;  // What its kernels will report.
};

// A round is full once it has either.
struct Room {
  int64_t bytes;
  size_t tiles;
};

class Mover {
 public:
  Mover(const Job& job, const Piece& piece, Workspace& workspace)
      : job_(job),
        workspace_(workspace),
        piece_(piece),
        end_item_(piece.to.item + (piece.to.done != 0)),
        shares_scalars_(job.shares_scalars() && job.batch.values == nullptr),
        has_many_recipes_(std::ssize(job.batch.recipes) >= many_recipes),
        form_(job.form_of(0)),
        first_index_(piece.from.tile(choice_of(piece.from.item).tile_count)),
        item_(piece.from.item),
        index_(first_index_) {}

  // For tiles that have nothing to fetch, and so need no rounds.
  void move_plainly() {
    workspace_.prefetcher = {};
    const int64_t bytes = job_.batch.src_bytes + job_.batch.dst_bytes;
    const bool passes_l1 = bytes > job_.tuning.machine.l1.bytes;
    const bool passes_l2 = bytes > job_.tuning.machine.l2.bytes;
    const bool fetches_next = job_.choices[static_cast<size_t>(form_)]->fetch_early();
    for (size_t i = item_; i < end_item_; ++i, index_ = 0) {
      if (const size_t ahead = i + items_ahead; passes_l2 && ahead < end_item_) {
        prefetch_tables(i);
        job_.prefetch_if_far(ahead);
      } else if (passes_l1 && ahead < end_item_) {
        prefetch_lines<Job::first_lines>(job_.src_of(ahead));
      }
      const Choice& choice = choice_of(i);
      const int64_t end = end_of(i, choice);
      if (index_ >= end) continue;
      if (is_bundled(choice)) {
        i = move_streak(job_, choice, i, piece_.to.item, workspace_) - 1;
        continue;
      }
      if (fetches_next && i + 1 < end_item_)
        job_.prefetch_source(i + 1, choice_of(i + 1).early_bytes);
      const Task task{{job_.src_of(i), job_.dst_of(i), index_, false}, &choice, i};
      if (index_ + 1 == end) {
        run(task);
      } else {
        prepare(choice, i);
        choice.candidate->run_until(task.tile, end, workspace_);
      }
    }
  }

  void move_in_rounds() {
    const Fetching fetching =
        job_.tuning.fetching_for(job_.batch.src_bytes + job_.batch.dst_bytes, job_.policy().stream);
    const Profile& profile = job_.tuning.profile;
    Room room{profile.lead_bytes * (has_many_recipes_ ? profile.ragged_factor : 1),
              Round::capacity};
    if (const size_t turn = job_.choices[static_cast<size_t>(form_)]->turn(); turn != 0) {
      fronts_ = {end_item_ - item_, turn};
      room = {INT64_MAX, std::min(Fronts::count * turn, Round::capacity)};
    }
    Round rounds[2];
    Round* current = &rounds[0];
    Round* next = &rounds[1];
    fill(*current, room, fetching);
    workspace_.footprint.prefetcher(0).finish();
    for (; current->count > 0; std::swap(current, next)) {
      fill(*next, room, fetching);
      // A little early, so that the last lines have arrived when the next round starts.
      const int64_t early = std::min<int64_t>(current->progress / 16, 1 << 10);
      workspace_.prefetcher = workspace_.footprint.prefetcher(current->progress - early);
      for (const Task& task : std::span(current->tasks, current->count)) run(task);
      workspace_.prefetcher.finish();
    }
    if (copy_count_ > 0) copy_queued();
  }

 private:
  // Takes the next tiles, and leaves their footprint in the workspace.
  void fill(Round& round, Room room, Fetching fetching) {
    workspace_.footprint.clear(job_.tuning.machine.page_bytes, fetching);
    size_t count = 0;
    int64_t bytes = 0;
    int64_t progress = 0;
    const auto has_room = [&] { return bytes < room.bytes && count < room.tiles; };
    size_t i = item_;
    int64_t index = index_;
    for (; i < end_item_ && has_room(); i = fronts_.after(i), index = 0) {
      prefetch_tables(i);
      const Choice& choice = choice_of(i);
      const int64_t end = end_of(i, choice);
      if (choice.is_flat_copy && index < end) {
        queue({job_.src_of(i), job_.dst_of(i), choice.tile_bytes});
        continue;
      }
      if (is_bundled(choice) && index < end) {
        i = move_streak(job_, choice, i, piece_.to.item, workspace_) - 1;
        continue;
      }
      for (; index < end && has_room(); ++index) {
        Task& task = round.tasks[count++];
        const bool follows = index > (i == piece_.from.item ? first_index_ : 0);
        task = {{job_.src_of(i), job_.dst_of(i), index, choice.option.policy.stream, follows,
                 index + 1 < end},
                &choice,
                i};
        bytes += choice.option.policy.prefetch ? choice.tile_bytes : choice.tile_bytes / lightness;
        progress += look_ahead(task);
      }
      if (index < end) break;
    }
    item_ = i;
    index_ = index;
    round.count = count;
    round.progress = progress;
  }

  // Small items that are streamed as they are go to one kernel, many at a time. Any work between
  // two of them would cost a tenth of their speed.
  void queue(FlatCopy copy) {
    workspace_.copies[copy_count_++] = copy;
    if (copy_count_ == job_.tuning.profile.flats.queued) copy_queued();
  }
  void copy_queued() {
    job_.kernels.streaming.copy_items({workspace_.copies, std::exchange(copy_count_, 0)},
                                      job_.tuning.profile.flats);
  }

  // Of the items that come after this one. GCC drops calls of a function that only prefetches.
  [[gnu::always_inline]] void prefetch_tables(size_t item) const {
    if (!has_many_recipes_ || item + 2 * items_ahead >= end_item_) return;
    const Choices& choices = *job_.choices[static_cast<size_t>(form_)];
    const Item* const items = &job_.batch.items[item];
    prefetch_lines<2>(&choices[items[2 * items_ahead].recipe]);
    prefetch_lines<table_lines>(choices[items[items_ahead].recipe].candidate);
  }

  const Choice& choice_of(size_t item) const {
    return job_.choice_of(item, shares_scalars_ ? form_ : job_.form_of(item),
                          [this](size_t form) -> const Choices& { return *job_.choices[form]; });
  }

  bool is_bundled(const Choice& choice) const {
    return choice.bare.bundled != 0 && shares_scalars_;
  }

  int64_t end_of(size_t item, const Choice& choice) const {
    return item == piece_.to.item ? piece_.to.tile(choice.tile_count) : choice.tile_count;
  }

  // Returns the progress that the tile will report, or roughly that if it has nothing to fetch.
  int64_t look_ahead(const Task& task) {
    const auto& [tile, choice, item] = task;
    const Policy policy = choice->option.policy;
    if (!policy.prefetch && !policy.stream) return choice->tile_bytes;
    if (policy.stream) {
      // The first and the last line of a tensor are seldom whole, and then get ordinary stores.
      const auto start = reinterpret_cast<uintptr_t>(tile.dst);
      if (tile.index == 0) prefetch(start);
      if (tile.index + 1 == choice->tile_count) prefetch(start + choice->dst_reach - 1);
    }
    workspace_.footprint.fetches_lines = policy.prefetch;
    return choice->candidate->footprint(tile, workspace_);
  }

  [[gnu::always_inline]] void prepare(const Choice& choice, size_t item) {
    if (is_prepared_for(choice)) return;
    if (job_.batch.values != nullptr) [[unlikely]]
      return prepare_values(choice, item);
    const RunOptions& options = job_.options;
    workspace_.epilogue.prepare(job_.kernels, src_of(choice), choice.dst, options.alpha[item],
                                options.beta[item]);
    prepared_ = &choice;
  }

  [[gnu::noinline]] void prepare_values(const Choice& choice, size_t item) {
    if (std::exchange(prepared_item_, item) == item) return;
    const Values& values = *job_.batch.values;
    workspace_.epilogue.prepare(
        job_.kernels, src_of(choice), choice.dst, job_.options.alpha[item], job_.options.beta[item],
        {values.rule, values.nest_of(item), job_.buffers.values, item, job_.dst_of(item)});
  }

  Element src_of(const Choice& choice) const {
    return job_.options.conj ? conjugate(choice.src) : choice.src;
  }

  [[gnu::always_inline]] void run(const Task& task) {
    const Choice& choice = *task.choice;
    const Tile& tile = task.tile;
    if (const BareGather& bare = choice.bare; bare.gather != nullptr) {
      return bare.gather(*bare.shape, tile.src, tile.dst, workspace_.prefetcher);
    }
    prepare(choice, task.item);
    if (tile.streams) workspace_.joints.set_bounds(tile.dst, tile.dst + choice.dst_reach);
    choice.candidate->run(tile, workspace_);
  }

  bool is_prepared_for(const Choice& choice) const {
    return shares_scalars_ && prepared_ != nullptr && same_element(prepared_->src, choice.src) &&
           same_element(prepared_->dst, choice.dst);
  }

  const Job& job_;
  Workspace& workspace_;
  const Piece& piece_;
  size_t end_item_;
  bool shares_scalars_;
  bool has_many_recipes_;
  Form form_;  // Of the first item.
  int64_t first_index_;
  // The next tile to take.
  size_t item_;
  int64_t index_;
  Fronts fronts_;
  size_t copy_count_ = 0;
  const Choice* prepared_ = nullptr;  // The epilogue was last prepared for its dtypes.
  size_t prepared_item_ = SIZE_MAX;   // The same, in a batch that has Values.
};

}  // namespace

void move_piece(const Job& job, const Piece& piece, Workspace& workspace) {
  workspace.epilogue.tuning = job.tuning.runs_for(job.batch.src_bytes + job.batch.dst_bytes);
  Mover mover(job, piece, workspace);
  job.policy() == Policy{} ? mover.move_plainly() : mover.move_in_rounds();
}

void finish_moving(const Job& job, Workspace& workspace) {
  if (job.policy().stream) job.kernels.streaming.finish(workspace.joints);
}

}  // namespace restride::cpu
