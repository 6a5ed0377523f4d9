// A batch whose destinations are sums. Its blocks come in groups that share their loops, and each
// destination of a group is an item that has some of the group's sources as its terms.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/region.h"
#include "core/scaling.h"
#include "plan/backend.h"
#include "plan/batch.h"
#include "restride/detail/message.h"
#include "restride/sum.h"

namespace restride {

struct Sums {
  /// A source or a destination.
  struct Block {
    Element element;
    int64_t offset;  ///< From its buffer, in bytes.
    Dims strides;    ///< In bytes, for each loop of its group.
    /// A symmetry of the group maps it onto an earlier source.
    bool is_image = false;
  };

  /// Loop k of one block is loop symmetry[k] of another, which lies in the same memory.
  using Symmetry = Dims;
  static constexpr size_t most_symmetries = 8;

  struct Group {
    /// Innermost in the first destination first. There is one at least.
    Dims extents;
    int64_t count;  ///< The elements of each block.
    size_t first_source;
    size_t source_count;
    size_t first_item;
    size_t item_count;
    /// None, or all that their products make, with the identity first. Only for a single item.
    std::vector<Symmetry> symmetries = {};
  };

  std::span<const Block> sources_of(const Group& group) const {
    return std::span(sources).subspan(group.first_source, group.source_count);
  }
  std::span<const Block> destinations_of(const Group& group) const {
    return std::span(destinations).subspan(group.first_item, group.item_count);
  }
  /// They count sources from their group's first.
  std::span<const SumTerm> terms_of(size_t item) const {
    return std::span(terms).subspan(first_terms[item], first_terms[item + 1] - first_terms[item]);
  }
  size_t group_of(size_t item) const;

  DType computed;  ///< As arithmetic_dtype, for all the blocks together.
  std::vector<Group> groups = {};
  std::vector<Block> sources = {};
  std::vector<Block> destinations = {};  ///< One for each item.
  std::vector<SumTerm> terms = {};
  std::vector<size_t> first_terms = {0};  ///< For each item, and for the end.
};

/// What messages call an item of blocks or groups.
Label label_of_block(const Batch& batch, size_t item);

/// The bytes of a block, in a buffer at this address.
Region region_of(const Sums::Group& group, const Sums::Block& block, const void* buffer);

class SumsBuilder {
 public:
  SumsBuilder(DType computed, size_t item_count, bool shares_buffers);

  /// The blocks' strides go with `shape`, and have been checked. The matrix has a row for each
  /// destination. Throws if one overlaps itself, and calls it `label`.
  void add(const Dims& shape, std::span<const Sums::Block> sources,
           std::span<const Sums::Block> destinations, std::span<const std::complex<double>> matrix,
           Label label);
  /// For a single sum. Tensor 0 is its destination, and the sources follow. Each starts at the
  /// address of the tensor that `aliases` gives, which may be itself.
  void find_symmetries(std::span<const size_t> aliases);

  Batch finish() &&;

 private:
  Sums sums_;
  BatchBuilder items_;
};

/// For the sum's tensors, as find_symmetries takes them.
SmallVector<size_t, 8> aliases_of(std::span<const Term> terms, const View& dst);

/// The batch of permute_sum. Throws unless the terms fit the destination.
Batch describe_sum(std::span<const Term> terms, const View& dst);

/// Throws unless a sum can go from the one dtype to the other.
void check_summable(Element src, Element dst, Label src_label, Label dst_label);
/// Throws unless a sum that is computed in this dtype can have the coefficients.
void check_coefficients(std::span<const std::complex<double>> coefficients, DType computed,
                        Label label);

enum class SumHazard : uint8_t {
  none,
  /// Each source that is overwritten is a destination of its own group, as it is or under one of
  /// the group's symmetries.
  in_place,
  overwritten,
};

/// A back end that `holds_tiles` reads all that a tile and its images need before it writes them.
/// Any other does so only for one element of one destination.
SumHazard find_sum_hazard(const Batch& batch, Buffers buffers, bool holds_tiles);

}  // namespace restride
