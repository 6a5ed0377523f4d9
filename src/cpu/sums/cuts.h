// How the CPU lays out a batch of sums. A tile of each source is gathered into a *slot*, where it
// is dense, in the destination's order and in the dtype of the sum, or in that of
// all its blocks if the kernel widens that itself. One kernel adds slots into
// another, and the epilogue writes that:
//
//     sources --reads--> slots --add_terms--> slot --writes--> destination
//
// Reads and writes are small copies like any other, so each is one strip. A block that has the
// slot's dtype and rows needs neither: the kernel takes its rows where they are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/methods/strip.h"
#include "cpu/settings.h"
#include "plan/sum_tiles.h"

namespace restride::cpu {

struct CutGroup {
  /// From one slot to the next: an odd number of lines, which spreads them over the sets of L1.
  int64_t pitch() const { return slot_bytes + line_bytes; }

  SumTiles tiles;
  int64_t slot_bytes;
  Dims slot_strides;
  /// The items of a tile are those of its kind, one for each block.
  size_t first_read;
  size_t first_write;
  /// Of each kind of tile, if the kernel can take the rows of some block. Else there are none.
  std::vector<Dims> boxes = {};
};

inline bool has_rows_of(const Sums::Block& block, DType dtype) {
  return block.element == Element(dtype) && block.strides[0] == block.element.size;
}

struct Cuts {
  /// A tile has up to so many bytes in a slot.
  Cuts(const Sums& sums, DType dtype, int64_t tile_bytes, const Tuning& tuning);

  DType dtype;                                  ///< Of the slots.
  std::vector<std::optional<CutGroup>> groups;  ///< Nullopt for one that writes nothing.
  /// Their offsets are from the start of a tile, and from that of a slot.
  Batch reads;
  Batch writes;
  /// What a thread needs: a SummedRows for each source, and then the slots.
  int64_t rows_bytes = 0;
  int64_t slots_bytes = 0;
};

/// A read or a write.
struct Transfer {
  Strip strip;
  Element src;
  Element dst;
  Cover cover;  ///< Of the side that is not the slot.
  int64_t progress;
};

/// One for each recipe of a batch of reads or of writes.
class Transfers {
 public:
  Transfers(const Batch& batch, int64_t Loop::*tensor_side, const Settings& settings, Form form,
            bool streams);

  const Transfer& operator[](const Item& item) const { return transfers_[item.recipe]; }
  size_t held_bytes() const { return arena_.held_bytes() + transfers_.size() * sizeof(Transfer); }

 private:
  Arena arena_;
  std::vector<Transfer> transfers_;
};

}  // namespace restride::cpu
