#include "gpu/interpreter.h"

#include <algorithm>
#include <bit>
#include <map>

namespace restride::testing {
namespace {

using namespace gpu;

class Interpreter {
 public:
  Interpreter(const Task& task, const std::byte* maps, const Sizes& sizes)
      : task_(task),
        sizes_(sizes),
        heading_(heading_of(task, maps)),
        src_size_(static_cast<int>(heading_.src_format & SIZE)),
        dst_size_(static_cast<int>(heading_.dst_format & SIZE)) {}

  Trace run() && {
    const u32 method = task_.mode & METHOD;
    const int lanes = sizes_.lanes, side = sizes_.side();
    const auto channels = [method](u32 of_two) { return 2 + std::countr_zero(method / of_two); };
    if (method == SINGLES) patches(1, 1, 1);
    if (method == ROWS) patches(1, lanes, lanes);
    if (method == CROSSED) patches(side, side, side);
    if (method & (SPLIT2 | SPLIT3 | SPLIT4)) patches(lanes, channels(SPLIT2), lanes);
    if (method & (MERGE2 | MERGE3 | MERGE4)) patches(channels(MERGE2), lanes, lanes);
    if (method == LISTED) listed();
    if (method == STAGED) staged();
    trace_.heading = heading_;
    return std::move(trace_);
  }

 private:
  template <class Entry>
  const Entry& entry(int member) const {
    return reinterpret_cast<const Entry*>(&heading_ + 1)[member];
  }

  int slots_of(int member, int most) const {
    return std::min(task_.slots - (member >= task_.full), most);
  }

  void patches(int rows, int columns, int lanes) {
    const int accesses = rows * columns / lanes;
    for (int member = 0; member < task_.members; ++member) {
      const Place place = entry<Place>(member);
      for (i64 slot = 0; slot < slots_of(member, sizes_.slots(accesses, lanes)); ++slot) {
        const auto src_of = [&](i64 k) {
          return task_.src_offset + place.src + slot * heading_.src_slot +
                 k / lanes * heading_.src_step + k % lanes * src_size_;
        };
        const auto dst_of = [&](i64 k) {
          return task_.dst_offset + place.dst + slot * heading_.dst_slot +
                 k / lanes * heading_.dst_step + k % lanes * dst_size_;
        };
        for (int k = 0; k < rows * columns; ++k) {
          trace_.moves.push_back({src_of(k), dst_of(k % columns * rows + k / columns)});
          if (k % lanes != 0) continue;
          const int step = static_cast<int>(slot) * accesses + k / lanes;
          trace_.loads.push_back({member, step, src_of(k), lanes * src_size_});
          trace_.stores.push_back({member, step, dst_of(k), lanes * dst_size_});
        }
      }
    }
  }

  void listed() {
    for (int member = 0; member < task_.members; ++member) {
      for (int slot = 0; slot < slots_of(member, sizes_.listed_slots()); ++slot) {
        const u32 pair = entry<List>(member).pairs[slot / 2];
        const i64 src = task_.src_offset + i64{slot % 2 ? pair >> 16 : pair & 0xFFFF} * src_size_;
        const i64 dst = task_.dst_offset + i64{member} * dst_size_ + i64{slot} * heading_.dst_slot;
        trace_.moves.push_back({src, dst});
        trace_.loads.push_back({member, slot, src, src_size_});
        trace_.stores.push_back({member, slot, dst, dst_size_});
      }
    }
  }

  void staged() {
    const auto slots_in = [this](u32 word) {
      return std::min<int>(word >> 16, sizes_.staged_slots());
    };
    std::map<i64, i64> sources;  // Of what lies at each offset of the stage.
    for (int member = 0; member < task_.members; ++member) {
      const Passage passage = entry<Passage>(member);
      for (int slot = 0; slot < slots_in(passage.fill); ++slot) {
        const i64 at = (passage.fill & 0xFFFF) + i64{slot} * heading_.src_step;
        sources[at] = task_.src_offset + passage.src + i64{slot} * heading_.src_slot;
        trace_.loads.push_back({member, slot, sources[at], src_size_});
        trace_.fills.push_back({member, slot, at, src_size_});
      }
    }
    for (int member = 0; member < task_.members; ++member) {
      const Passage passage = entry<Passage>(member);
      for (int slot = 0; slot < slots_in(passage.drain); ++slot) {
        const i64 at = (passage.drain & 0xFFFF) + i64{slot} * heading_.dst_step;
        const i64 dst = task_.dst_offset + passage.dst + i64{slot} * heading_.dst_slot;
        trace_.moves.push_back({sources.at(at), dst});
        trace_.drains.push_back({member, slot, at, src_size_});
        trace_.stores.push_back({member, slot, dst, dst_size_});
      }
    }
  }

  const Task& task_;
  const Sizes& sizes_;
  const Heading& heading_;
  const int src_size_;
  const int dst_size_;
  Trace trace_;
};

}  // namespace

const Heading& heading_of(const Task& task, const std::byte* maps) {
  return *reinterpret_cast<const Heading*>(maps + size_t{16} * task.map);
}

Trace trace_of(const Task& task, const std::byte* maps, const Sizes& sizes) {
  return Interpreter(task, maps, sizes).run();
}

}  // namespace restride::testing
