// The offsets within one tile. For all but small items they are made when needed, which takes a
// small part of the time of moving the tile, and leaves plans small and quick to build.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "cpu/kernels/kernels.h"
#include "cpu/tiling.h"

namespace restride::cpu {

/// Which tile: a whole one, or one at an edge.
struct TileKind {
  bool operator==(const TileKind&) const = default;

  const Tiling* tiling = nullptr;
  uint64_t short_loops = 0;  ///< As in panel_extent.
  int64_t strip_extent = 0;
  bool staged = false;  ///< Else the gather writes the destination itself.
};

struct TileTables {
  Gather gather;  ///< Null for Method::rows.
  GatherShape shape;
  /// The destination's runs, unless the gather writes them. They come from the staging buffer, or
  /// for Method::rows from the source.
  int64_t run_length;
  int64_t run_count;
  const int64_t* run_src;
  const int64_t* run_dst;
};

/// `storage` has room for Tiling::table_entries.
void build_tables(const TileKind& kind, const Kernels& kernels, int64_t* storage,
                  TileTables& tables);

/// The tables of the last few kinds of tile.
class TileTableCache {
 public:
  /// Forgets all tables, and makes room for Tiling::table_entries of `entries`.
  void reset(int64_t entries);

  /// The result stays valid until the next call.
  const TileTables& get(const TileKind& kind, const Kernels& kernels) {
    if (!(kinds_[last_] == kind)) find_or_build(kind, kernels);
    return tables_[last_];
  }

 private:
  // Whole and short along each of two loops.
  static constexpr size_t size = 4;

  void find_or_build(const TileKind& kind, const Kernels& kernels);

  std::array<TileKind, size> kinds_{};
  std::array<TileTables, size> tables_{};
  size_t last_ = 0;
  size_t victim_ = 0;
  std::unique_ptr<int64_t[]> storage_;
  int64_t entries_ = 0;  // For each table.
};

}  // namespace restride::cpu
