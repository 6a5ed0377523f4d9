// Does the kernel's index arithmetic beforehand: turns a tile into tasks, and their maps.
//
// A map takes 8 bytes for each thread's patches, 16 if it is staged, or 2 for each listed element.
// Equal maps are stored once, so a large item needs a few KiB whatever its size.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "gpu/parts.h"

namespace restride::gpu {

/// Those of small teams, of medium ones, and of whole groups: their order in a launch.
using Tasks = std::array<std::vector<Task>, 3>;

inline int team_of(size_t section, const Sizes& sizes) {
  return std::array<int, 3>{SMALL_TEAM, MEDIUM_TEAM, sizes.threads}[section];
}

class Maps {
 public:
  explicit Maps(const Sizes& sizes) : sizes_(sizes) {}

  /// The tasks of a tile of this part, with offsets from the tile's start, and no item yet.
  Tasks tasks_of(const Part& part, const Box& tile);

  std::vector<std::byte> take() && { return std::move(bytes_); }

 private:
  Tasks patch_tasks(const Part& part, const Box& tile);
  Tasks listed_tasks(const Part& part, const Box& tile);
  Tasks staged_tasks(const Part& part, const Box& tile);
  size_t section_for(int64_t threads) const;
  /// Returns Task::map.
  u32 intern(const Heading& heading, std::span<const std::byte> entries);

  Sizes sizes_;
  std::vector<std::byte> bytes_;
  std::unordered_multimap<size_t, u32> by_hash_;
};

}  // namespace restride::gpu
