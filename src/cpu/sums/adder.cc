#include "cpu/sums/adder.h"

#include <algorithm>
#include <span>
#include <utility>

namespace restride::cpu {
namespace {

// A tile and its images. Their sources are the same memory, so that is read once; and in place, all
// of it is read before any is written.
struct Orbit {
  std::span<const int64_t> tiles() const { return {all, count}; }

  size_t group;
  size_t count;  // 0 at the end of the piece.
  int64_t all[Sums::most_symmetries];
};

class Adder {
 public:
  Adder(const SumJob& job, const Piece& piece, Workspace& workspace)
      : job_(job),
        sums_(*job.batch.sums),
        workspace_(workspace),
        arithmetic_(part_of(sums_.computed) == DType::float32 ? job.settings.kernels->float32
                                                              : job.settings.kernels->float64),
        piece_(piece),
        group_(piece.from.item) {}

  void add_all() {
    const Tuning& tuning = *job_.settings.tuning;
    const bool looks_ahead = job_.policy != Policy{};
    Footprint& footprint = workspace_.footprint;
    footprint.fetches_lines = job_.policy.prefetch;
    workspace_.prefetcher = {};
    int64_t progress = 0;
    for (Orbit current{}, next = take();; current = std::exchange(next, take())) {
      if (looks_ahead) {
        footprint.clear(tuning.machine.page_bytes, tuning.profile.fetching);
        const int64_t now = std::exchange(progress, look_ahead(next));
        workspace_.prefetcher = footprint.prefetcher(now - now / 16);
      }
      add(current);
      workspace_.prefetcher.finish();
      if (next.count == 0) break;
    }
  }

 private:
  // The next orbit whose first tile is in the piece.
  Orbit take() {
    Orbit orbit;
    for (; group_ < piece_.to.item + (piece_.to.done != 0); ++group_, tile_ = 0) {
      if (!job_.cuts.groups[group_]) continue;
      const SumTiles& tiles = cut_of(group_).tiles;
      const int64_t end = group_ == piece_.to.item ? piece_.to.tile(tiles.count()) : tiles.count();
      if (group_ == piece_.from.item) tile_ = std::max(tile_, piece_.from.tile(tiles.count()));
      while (tile_ < end) {
        orbit.group = group_;
        orbit.count = 1;
        orbit.all[0] = tile_++;
        for (const Sums::Symmetry& symmetry : sums_.groups[group_].symmetries) {
          const int64_t image = tiles.image_of(orbit.all[0], symmetry);
          if (std::ranges::count(orbit.tiles(), image) == 0) orbit.all[orbit.count++] = image;
        }
        if (orbit.all[0] == std::ranges::min(orbit.tiles())) return orbit;
      }
    }
    orbit.count = 0;
    return orbit;
  }

  const CutGroup& cut_of(size_t group) const {
    return *job_.cuts.groups[group];  // NOLINT(bugprone-unchecked-optional-access): take() does.
  }

  // Calls visit(j, transfer, address, offset in the slot) for each source of a tile.
  template <class Visit>
  void for_each_read(size_t index, int64_t tile, Visit visit) const {
    const Sums::Group& group = sums_.groups[index];
    const CutGroup& cut = cut_of(index);
    const size_t first = cut.first_read + cut.tiles.kind_of(tile) * group.source_count;
    for (size_t j = 0; j < group.source_count; ++j) {
      const Sums::Block& source = sums_.sources[group.first_source + j];
      const Item& read = job_.cuts.reads.items[first + j];
      const void* const buffer = job_.buffers.src[job_.batch.buffer_of(group.first_source + j)];
      visit(j, job_.reads[read],
            static_cast<const std::byte*>(buffer) +
                (source.offset + cut.tiles.offset_of(tile, source) + read.src_offset),
            read.dst_offset);
    }
  }

  // The same for each destination, with its item.
  template <class Visit>
  void for_each_write(size_t index, int64_t tile, Visit visit) const {
    const Sums::Group& group = sums_.groups[index];
    const CutGroup& cut = cut_of(index);
    const size_t first = cut.first_write + cut.tiles.kind_of(tile) * group.item_count;
    for (size_t i = 0; i < group.item_count; ++i) {
      const Sums::Block& destination = sums_.destinations[group.first_item + i];
      const Item& write = job_.cuts.writes.items[first + i];
      visit(group.first_item + i, job_.writes[write],
            static_cast<std::byte*>(job_.buffers.dst[0]) +
                (destination.offset + cut.tiles.offset_of(tile, destination) + write.dst_offset),
            write.src_offset);
    }
  }

  // Lists the orbit's memory, and returns the progress that it will report.
  int64_t look_ahead(const Orbit& orbit) {
    Footprint& footprint = workspace_.footprint;
    int64_t progress = 0;
    for (const int64_t tile : orbit.tiles()) {
      const std::span<const Sums::Block> sources = sums_.sources_of(sums_.groups[orbit.group]);
      for_each_read(orbit.group, tile,
                    [&](size_t j, const Transfer& read, const std::byte* src, int64_t) {
                      if (!sources[j].is_image) footprint.add(src, read.cover);
                      progress += read.progress;
                    });
      for_each_write(orbit.group, tile,
                     [&](size_t, const Transfer& write, std::byte* dst, int64_t) {
                       if (job_.policy.stream) {
                         footprint.touch_pages(dst, write.cover);
                       } else if (!job_.buffers.in_place) {
                         footprint.add(dst, write.cover);
                       }
                       progress += write.progress + cut_of(orbit.group).slot_bytes;
                     });
    }
    return progress;
  }

  void add(const Orbit& orbit) {
    if (orbit.count == 0) return;
    const int64_t bytes = cut_of(orbit.group).slot_bytes;
    const int64_t pitch = pitch_of(bytes);
    auto* const slots = reinterpret_cast<std::byte*>(workspace_.slots.data());
    std::byte* const results = slots + sums_.groups[orbit.group].source_count * pitch;
    const bool holds_results = job_.buffers.in_place && orbit.count > 1;
    for (size_t k = 0; k < orbit.count; ++k) {
      for_each_read(orbit.group, orbit.all[k],
                    [&](size_t j, const Transfer& read, const std::byte* src, int64_t at) {
                      gather(read, src, slots + j * pitch + at);
                    });
      for_each_write(
          orbit.group, orbit.all[k],
          [&](size_t item, const Transfer& transfer, std::byte* dst, int64_t at) {
            const std::span<const SumTerm> terms = sums_.terms_of(item);
            if (!holds_results && terms.size() == 1 && terms[0].coefficient == 1.0) {
              return write(item, transfer, slots + terms[0].source * pitch + at, dst);
            }
            std::byte* const result = results + (holds_results ? k * pitch : 0);
            arithmetic_.add_terms({terms, slots, pitch, result, bytes}, workspace_.prefetcher);
            if (!holds_results) write(item, transfer, result + at, dst);
          });
    }
    for (size_t k = 0; holds_results && k < orbit.count; ++k) {
      for_each_write(orbit.group, orbit.all[k],
                     [&](size_t item, const Transfer& transfer, std::byte* dst, int64_t at) {
                       write(item, transfer, results + k * pitch + at, dst);
                     });
    }
  }

  void gather(const Transfer& read, const std::byte* src, std::byte* slot) {
    if (read.strip.path != Path::unbuffered) {
      Element element = read.src;
      element.conjugated ^= job_.options.conj && is_complex(element.dtype);
      workspace_.epilogue.prepare(*job_.settings.kernels, element, read.dst, 1.0, 0.0);
    }
    read.strip.move(src, slot, false, workspace_);
  }

  void write(size_t item, const Transfer& transfer, const std::byte* slot, std::byte* dst) {
    if (transfer.strip.path != Path::unbuffered) {
      workspace_.epilogue.prepare(*job_.settings.kernels, transfer.src, transfer.dst,
                                  job_.options.alpha[item], job_.options.beta[item]);
    }
    transfer.strip.move(slot, dst, job_.policy.stream, workspace_);
  }

  const SumJob& job_;
  const Sums& sums_;
  Workspace& workspace_;
  const Arithmetic& arithmetic_;
  const Piece& piece_;
  // The next tile to look at.
  size_t group_;
  int64_t tile_ = 0;
};

}  // namespace

Workspace& workspace_for(const SumJob& job) {
  Workspace& workspace = Workspace::current();
  workspace.reserve_slots(job.cuts.slots_bytes);
  return workspace;
}

void move_piece(const SumJob& job, const Piece& piece, Workspace& workspace) {
  workspace.epilogue.tuning = job.settings.tuning->profile.runs;
  workspace.joints.set_bounds(nullptr, nullptr);
  Adder(job, piece, workspace).add_all();
}

void finish_moving(const SumJob& job, Workspace& workspace) {
  if (job.policy.stream) job.settings.kernels->streaming.finish(workspace.joints);
}

}  // namespace restride::cpu
