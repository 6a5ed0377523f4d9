#include "plan/inverse.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <utility>
#include <vector>

#include "plan/hazards.h"
#include "plan/sums.h"

namespace restride {
namespace {

using Matrix = std::vector<std::complex<double>>;  // By rows.

Matrix adjoint_of(const Sums& sums, const Sums::Group& group) {
  Matrix matrix(group.source_count * group.item_count);
  for (size_t i = 0; i < group.item_count; ++i) {
    for (const auto& [coefficient, source] : sums.terms_of(group.first_item + i)) {
      matrix[source * group.item_count + i] = std::conj(coefficient);
    }
  }
  return matrix;
}

// By Gauss-Jordan elimination, with the largest pivot of each column.
Matrix inverse_of(const Sums& sums, const Sums::Group& group, Label label) {
  const size_t n = group.item_count;
  if (group.source_count != n) {
    fail(ErrorCode::value, label, " has a matrix of ", n, " by ", group.source_count,
         ", which is not square");
  }
  struct Row {
    Matrix numbers;  // The identity is on the right.
    double largest;  // At first.
  };
  std::vector<Row> rows(n, {Matrix(2 * n), 0});
  std::vector<double> largest_of_column(n);
  for (size_t i = 0; i < n; ++i) {
    for (const auto& [coefficient, source] : sums.terms_of(group.first_item + i)) {
      rows[i].numbers[source] = coefficient;
      rows[i].largest = std::max(rows[i].largest, std::abs(coefficient));
      largest_of_column[source] = std::max(largest_of_column[source], std::abs(coefficient));
    }
    rows[i].numbers[n + i] = 1;
  }
  const auto require = [label](bool holds) {
    if (!holds) fail(ErrorCode::value, label, " has a singular matrix, or one too near to that");
  };
  for (size_t k = 0; k < n; ++k) {
    const auto size_of = [k](const Row& row) { return std::abs(row.numbers[k]); };
    std::swap(rows[k], *std::ranges::max_element(std::span(rows).subspan(k), {}, size_of));
    // What rounding leaves of a pivot that should be 0.
    const double noise = 4 * static_cast<double>(n) * std::numeric_limits<double>::epsilon();
    require(size_of(rows[k]) > noise * std::min(rows[k].largest, largest_of_column[k]));
    Matrix& own = rows[k].numbers;
    const std::complex<double> pivot = own[k];
    for (std::complex<double>& x : own) x /= pivot;
    for (size_t i = 0; i < n; ++i) {
      const std::complex<double> factor = rows[i].numbers[k];
      for (size_t j = k; i != k && j < 2 * n; ++j) rows[i].numbers[j] -= factor * own[j];
    }
  }
  Matrix inverse;
  for (const Row& row : rows) {
    for (const std::complex<double>& x : std::span(row.numbers).subspan(n)) {
      require(std::isfinite(std::abs(x)));
      inverse.push_back(x);
    }
  }
  return inverse;
}

Batch reversed_sums(const Sums& sums, const Signature& buffers, Reversal reversal) {
  check_summable(buffers.src.element, buffers.dst.element, {"src", 0}, {"dst", 0});
  SumsBuilder builder(sums.computed, sums.sources.size(), /*shares_buffers=*/true);
  for (size_t i = 0; i < sums.groups.size(); ++i) {
    const Sums::Group& group = sums.groups[i];
    builder.add(group.extents, sums.destinations_of(group), sums.sources_of(group),
                reversal == Reversal::adjoint ? adjoint_of(sums, group)
                                              : inverse_of(sums, group, {"groups", i}),
                {"a destination of groups", i});
  }
  return std::move(builder).finish();
}

Batch reversed_copies(const Batch& batch, const Signature& buffers) {
  BatchBuilder builder(batch.items.size(), /*shares_buffers=*/true);
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Recipe& recipe = batch.recipe_of(i);
    builder.add(layout_of(recipe, buffers.src.element, &Loop::dst_stride),
                layout_of(recipe, buffers.dst.element, &Loop::src_stride),
                batch.items[i].dst_offset, batch.items[i].src_offset);
    check_dst_elements_apart(builder.last_recipe(), {"the destination of blocks", i});
  }
  return std::move(builder).finish();
}

}  // namespace

Description describe_reversed(const Description& description, Reversal reversal) {
  const char* const name = reversal == Reversal::adjoint ? "adjoint" : "inverse";
  const Batch& batch = description.batch;
  if (!batch.shares_buffers) {
    fail(ErrorCode::type, "only a plan over blocks or groups has an ", name);
  }
  const Signature buffers{description.signatures[0].dst, description.signatures[0].src};
  try {
    Batch reversed = batch.sums != nullptr ? reversed_sums(*batch.sums, buffers, reversal)
                                           : reversed_copies(batch, buffers);
    check_blocks_apart(reversed);
    return {std::move(reversed), {buffers}, {0}, nullptr, description.gaps};
  } catch (const Error& error) {
    fail(error.code(), "in the plan's ", name, ", ", error);
  }
}

}  // namespace restride
