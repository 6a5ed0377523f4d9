// The blocks of a block plan, read from Python and packed tightly enough to hold millions.
#pragma once

#include <cstdint>
#include <vector>

#include "errors.h"
#include "restride/plan.h"

namespace restride::python {

class BlockTable {
 public:
  /// From an iterable of restride.Block, or one whose fields are arrays with a row for each block.
  explicit BlockTable(nb::handle blocks);

  /// The words of the table, in little-endian order. They are a stored format.
  nb::object to_bytes() const;
  static BlockTable from_bytes(const nb::bytes& bytes);

  size_t size() const noexcept { return starts_.size(); }
  void read(size_t i, Block& block) const;

 private:
  BlockTable() = default;

  void append(const Block& block);
  void append_rows(nb::handle columns);

  // For each block: its two offsets, the lengths of what follows in the low three bytes of one
  // word, its shape and its strides.
  std::vector<int64_t> words_;
  std::vector<size_t> starts_;
};

}  // namespace restride::python
