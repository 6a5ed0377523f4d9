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
        dtype_(job.cuts.dtype),
        add_terms_(job.settings.kernels->add_terms[part_of(dtype_)]),
        rows_(reinterpret_cast<SummedRows*>(workspace.slots.data())),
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

  // One tile of a group.
  struct Tile {
    const Sums::Group& group;
    const CutGroup& cut;
    int64_t index;
    size_t kind;
    const Dims* box;  // Null unless the kernel can take rows of this length.
  };

  Tile tile_of(size_t group, int64_t index) const {
    const CutGroup& cut = cut_of(group);
    const size_t kind = cut.tiles.kind_of(index);
    const bool has_rows =
        !cut.boxes.empty() && cut.boxes[kind][0] * size_of(dtype_) >= Addition::least_bytes;
    return {sums_.groups[group], cut, index, kind, has_rows ? &cut.boxes[kind] : nullptr};
  }

  const Sums::Block& source_of(const Tile& tile, size_t j) const {
    return sums_.sources[tile.group.first_source + j];
  }
  const std::byte* src_of(const Tile& tile, size_t j) const {
    const Sums::Block& source = source_of(tile, j);
    const void* const buffer = job_.buffers.src[job_.batch.buffer_of(tile.group.first_source + j)];
    return static_cast<const std::byte*>(buffer) +
           (source.offset + tile.cut.tiles.offset_of(tile.index, source));
  }
  std::byte* dst_of(const Tile& tile, size_t item) const {
    const Sums::Block& destination = sums_.destinations[item];
    return static_cast<std::byte*>(job_.buffers.dst[0]) +
           (destination.offset + tile.cut.tiles.offset_of(tile.index, destination));
  }
  const Item& read_of(const Tile& tile, size_t j) const {
    return job_.cuts.reads.items[tile.cut.first_read + tile.kind * tile.group.source_count + j];
  }
  const Item& write_of(const Tile& tile, size_t item) const {
    return job_.cuts.writes.items[tile.cut.first_write + tile.kind * tile.group.item_count + item -
                                  tile.group.first_item];
  }

  // In place, it may change only as the kernel passes over it.
  bool reads_rows(const Tile& tile, size_t j) const {
    const Sums::Block& source = source_of(tile, j);
    return tile.box != nullptr && has_rows_of(source, dtype_) &&
           !(job_.options.conj && is_complex(dtype_)) &&
           (!job_.buffers.in_place ||
            (tile.group.item_count == 1 &&
             source.strides == sums_.destinations[tile.group.first_item].strides));
  }
  bool writes_rows(const Tile& tile, size_t item) const {
    return tile.box != nullptr && has_rows_of(sums_.destinations[item], dtype_) &&
           !is_scaled(job_.options.alpha[item], job_.options.beta[item]);
  }

  // Lists the orbit's memory, and returns the progress that it will report.
  int64_t look_ahead(const Orbit& orbit) {
    Footprint& footprint = workspace_.footprint;
    int64_t progress = 0;
    for (const int64_t index : orbit.tiles()) {
      const Tile tile = tile_of(orbit.group, index);
      const Sums::Group& group = tile.group;
      for (size_t j = 0; j < group.source_count; ++j) {
        const Item& item = read_of(tile, j);
        const Transfer& read = job_.reads[item];
        if (!source_of(tile, j).is_image)
          footprint.add(src_of(tile, j) + item.src_offset, read.cover);
        if (!reads_rows(tile, j)) progress += read.progress;
      }
      for (size_t i = group.first_item; i < group.first_item + group.item_count; ++i) {
        const Item& item = write_of(tile, i);
        const Transfer& write = job_.writes[item];
        std::byte* const dst = dst_of(tile, i) + item.dst_offset;
        if (job_.policy.stream) {
          footprint.touch_pages(dst, write.cover);
        } else if (!job_.buffers.in_place) {
          footprint.add(dst, write.cover);
        }
        progress += job_.cuts.writes.recipes[item.recipe].count * size_of(dtype_);
        if (!writes_rows(tile, i)) progress += write.progress;
      }
    }
    return progress;
  }

  void add(const Orbit& orbit) {
    if (orbit.count == 0) return;
    const int64_t pitch = cut_of(orbit.group).pitch();
    std::byte* const result = reinterpret_cast<std::byte*>(rows_) + job_.cuts.rows_bytes;
    const auto slots_of = [&](size_t k) {
      return result +
             (1 + (job_.buffers.in_place ? k * sums_.groups[orbit.group].source_count : 0)) * pitch;
    };
    const size_t together = job_.buffers.in_place ? orbit.count : 1;
    for (size_t first = 0; first < orbit.count; first += together) {
      for (size_t k = first; k < first + together; ++k) {
        gather(tile_of(orbit.group, orbit.all[k]), slots_of(k));
      }
      for (size_t k = first; k < first + together; ++k) {
        add(tile_of(orbit.group, orbit.all[k]), slots_of(k), result);
      }
    }
  }

  void gather(const Tile& tile, std::byte* slots) {
    for (size_t j = 0; j < tile.group.source_count; ++j, slots += tile.cut.pitch()) {
      if (reads_rows(tile, j)) continue;
      const Item& item = read_of(tile, j);
      const Transfer& read = job_.reads[item];
      if (read.strip.path != Path::unbuffered) {
        Element element = read.src;
        element.conjugated ^= job_.options.conj && is_complex(element.dtype);
        workspace_.epilogue.prepare(*job_.settings.kernels, element, read.dst, 1.0, 0.0);
      }
      read.strip.move(src_of(tile, j) + item.src_offset, slots + item.dst_offset, false,
                      workspace_);
    }
  }

  void add(const Tile& tile, const std::byte* slots, std::byte* result) {
    const Sums::Group& group = tile.group;
    for (size_t j = 0; j < group.source_count; ++j) rows_[j] = {slots + j * tile.cut.pitch(), 0};
    for (size_t i = group.first_item; i < group.first_item + group.item_count; ++i) {
      const std::span<const SumTerm> terms = sums_.terms_of(i);
      const std::byte* sum = result;
      if (writes_rows(tile, i)) {
        add_rows(tile, terms, slots, dst_of(tile, i), sums_.destinations[i].strides,
                 job_.policy.stream);
        continue;
      }
      if (tile.box != nullptr) {
        add_rows(tile, terms, slots, result, tile.cut.slot_strides, false);
      } else if (terms.size() == 1 && terms[0].coefficient == 1.0) {
        sum = rows_[terms[0].source].start;
      } else {
        add_terms_({terms, rows_, result, 0, 1, tile.cut.slot_bytes}, workspace_.prefetcher);
      }
      write(tile, i, sum);
    }
  }

  // The kernel takes the first loop and the longest other one, at each point of the rest.
  void add_rows(const Tile& tile, std::span<const SumTerm> terms, const std::byte* slots,
                std::byte* dst, const Dims& dst_strides, bool streams) {
    const Dims& box = *tile.box;
    const size_t across = box.size() == 1 ? 0 : std::max_element(&box[1], box.end()) - box.begin();
    const int64_t rows = across == 0 ? 1 : box[across];
    const auto offset_of = [&](int64_t point, const Dims& strides) {
      int64_t offset = 0;
      for (size_t k = 1; point != 0; ++k) {
        if (k == across || box[k] == 1) continue;
        offset += point % box[k] * strides[k];
        point /= box[k];
      }
      return offset;
    };
    for (int64_t point = 0, points = volume_of(box) / box[0] / rows; point < points; ++point) {
      for (const SumTerm& term : terms) {
        const size_t j = term.source;
        const bool is_in_slot = !reads_rows(tile, j);
        const Dims& strides = is_in_slot ? tile.cut.slot_strides : source_of(tile, j).strides;
        const std::byte* const start = is_in_slot ? slots + j * tile.cut.pitch() : src_of(tile, j);
        rows_[j] = {start + offset_of(point, strides), strides[across]};
      }
      add_terms_({terms, rows_, dst + offset_of(point, dst_strides), dst_strides[across], rows,
                  box[0] * size_of(dtype_), streams},
                 workspace_.prefetcher);
    }
  }

  void write(const Tile& tile, size_t i, const std::byte* sum) {
    const Item& item = write_of(tile, i);
    const Transfer& write = job_.writes[item];
    if (write.strip.path != Path::unbuffered) {
      workspace_.epilogue.prepare(*job_.settings.kernels, write.src, write.dst,
                                  job_.options.alpha[i], job_.options.beta[i]);
    }
    write.strip.move(sum + item.src_offset, dst_of(tile, i) + item.dst_offset, job_.policy.stream,
                     workspace_);
  }

  const SumJob& job_;
  const Sums& sums_;
  Workspace& workspace_;
  DType dtype_;
  AddTerms add_terms_;
  SummedRows* rows_;
  const Piece& piece_;
  // The next tile to look at.
  size_t group_;
  int64_t tile_ = 0;
};

}  // namespace

Workspace& workspace_for(const SumJob& job) {
  Workspace& workspace = Workspace::current();
  workspace.reserve_slots(job.cuts.rows_bytes + job.cuts.slots_bytes);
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
