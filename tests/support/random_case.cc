#include "support/random_case.h"

#include <algorithm>
#include <cstdlib>
#include <random>

namespace restride::testing {
namespace {

Dims random_perm(const Choose& choose, size_t rank) {
  Dims perm;
  for (size_t k = 0; k < rank; ++k) {
    perm.push_back(static_cast<int64_t>(k));
    std::swap(perm[k], perm[choose(static_cast<int64_t>(k) + 1)]);
  }
  return perm;
}

Dims random_shape(const Choose& choose, int64_t elements) {
  const int64_t rank = choose(8) == 0 ? choose(20) : 1 + choose(5);
  Dims shape;
  for (int64_t k = 0; k < rank; ++k) {
    const int64_t extents[] = {1 + choose(4), 1 + choose(20), int64_t{2} << choose(8),
                               1 + choose(600), elements};
    const int64_t kind = k == rank - 1 && choose(2) == 0 ? 4 : choose(rank > 6 ? 1 : 4);
    shape.push_back(std::min(extents[kind], elements));
    elements /= shape.back();
  }
  if (rank > 0 && choose(40) == 0) shape[0] = 0;
  Dims shuffled;
  for (const int64_t axis : random_perm(choose, shape.size())) shuffled.push_back(shape[axis]);
  return shuffled;
}

// Mostly dense; else in any order of axes, with gaps, reversals and, in a source, broadcasts.
Layout random_layout(const Choose& choose, const Dims& shape, Element element, bool is_src) {
  Layout layout = Layout::contiguous(shape, element);
  if (choose(3) != 0) return layout;
  Dims order = random_perm(choose, shape.size());
  if (choose(2) == 0) std::ranges::sort(order, std::greater());
  int64_t stride = element.size;
  int64_t gaps_left = 2;
  for (const int64_t axis : order) {
    const int64_t quirk = choose(10);
    if (quirk < 3 && gaps_left-- > 0) {
      stride += quirk == 0 ? stride : (1 + choose(5)) * (quirk == 1 ? element.size : 1);
    }
    layout.byte_strides[axis] = quirk == 3 ? -stride : (quirk == 4 && is_src ? 0 : stride);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

Element random_element(const Choose& choose) {
  const std::vector<DType> dtypes = all_dtypes();
  Element element = dtypes[choose(static_cast<int64_t>(dtypes.size()))];
  if (choose(5) != 0) return element;
  element.swapped = element.size > 1 && choose(2) == 0;
  element.conjugated = is_complex(element.dtype) && choose(2) == 0;
  element.negated = has_sign(element.dtype) && choose(2) == 0;
  return element;
}

Element random_plain_element(const Choose& choose) {
  constexpr DType widths[] = {DType::uint8, DType::float16, DType::float32, DType::float64,
                              DType::complex128};
  if (choose(10) != 0) return widths[choose(5)];
  return Element::opaque(static_cast<int32_t>(1 + choose(choose(4) == 0 ? 700 : 40)));
}

std::complex<double> random_scalar(const Choose& choose, bool complex) {
  constexpr double values[] = {0, 1, -1, 0.1, 2.5, -1e-3, 3e30};
  return {values[choose(7)], complex && choose(2) == 0 ? values[choose(7)] : 0};
}

Copy random_copy(const Choose& choose, CaseLimits limits) {
  constexpr DType usual[] = {DType::float32, DType::float64, DType::complex64, DType::complex128};
  Element src = limits.plain ? random_plain_element(choose) : usual[choose(4)];
  Element dst = src;
  if (!limits.plain && choose(3) != 0) {
    src = random_element(choose);
    dst = random_element(choose);
  }
  const int64_t elements = 1 + choose(1 + (limits.elements >> choose(4)) / (1 + src.size / 20));
  const Dims shape = random_shape(choose, elements);
  Copy copy = dense_copy(shape, random_perm(choose, shape.size()), src, dst);
  copy.src = random_layout(choose, shape, src, true);
  copy.dst = random_layout(choose, copy.dst.shape, dst, false);
  if (!limits.plain && (is_float(dst.dtype) || is_complex(dst.dtype)) && choose(3) != 0) {
    const bool complex = is_complex(src.dtype) || is_complex(dst.dtype);
    copy.alpha = random_scalar(choose, complex);
    if (choose(2) == 0) copy.beta = random_scalar(choose, complex);
  }
  return copy;
}

NumberOrLayout random_operand(const Choose& choose, const Dims& cells) {
  if (choose(4) == 0) return random_scalar(choose, false).real();
  Element element = DType::float32;
  for (bool goes_on = choose(2) == 0; goes_on; goes_on = is_complex(element.dtype)) {
    element = random_element(choose);
  }
  Dims shape;
  const int64_t eagerness = 1 + choose(3);
  for (const int64_t extent : cells) {
    const bool varies = choose(4) < eagerness;
    if (varies || !shape.empty() || choose(2) == 0) shape.push_back(varies ? extent : 1);
  }
  return random_layout(choose, shape, element, true);
}

}  // namespace

bool has_sign(DType dtype) { return dtype != DType::boolean && dtype != DType::float8_e8m0fnu; }

Case with_random_values(const Choose& choose, Case batch) {
  if (choose(2) == 0) batch.rounding = Rounding::nearest;
  if (choose(2) == 0) batch.saturate = choose(2) == 0;
  for (Copy& copy : batch.copies) {
    if (copy.dst.element.dtype == DType::opaque || choose(8) == 0) continue;
    Dims cells = copy.dst.shape;
    for (size_t k = choose(2) == 0 ? 0 : cells.size(); k < cells.size(); ++k) {
      const int64_t sizes[] = {1, 1 + choose(9), int64_t{16} << choose(4), 1 + choose(700)};
      copy.scale_block.push_back(sizes[choose(4)]);
      cells[k] = (cells[k] + copy.scale_block[k] - 1) / copy.scale_block[k];
    }
    const int64_t which = choose(4);
    if (which != 0) copy.scale = random_operand(choose, cells);
    if (which != 1) copy.shift = random_operand(choose, cells);
    if (is_integer(copy.dst.element.dtype) && choose(4) == 0) {
      copy.alpha = random_scalar(choose, false);
      copy.beta = random_scalar(choose, false);
    }
  }
  return batch;
}

std::vector<Copy> with_each_kind_of_scale(const Copy& copy) {
  const int64_t rows = copy.dst.shape[0], columns = copy.dst.shape[1];
  const Dims blocks[] = {{rows, columns}, {1, columns}, {rows, 1}, {1, 1},
                         {1, 16},         {1, 32},      {8, 128},  {3, 100}};
  std::vector<Copy> copies;
  for (const Dims& block : blocks) {
    Copy& each = copies.emplace_back(copy);
    each.scale_block = block;
    each.scale = Layout::contiguous(
        {(rows + block[0] - 1) / block[0], (columns + block[1] - 1) / block[1]}, DType::float32);
    if (copies.size() % 2 == 0) each.shift = each.scale;
  }
  return copies;
}

Choose seeded(uint64_t seed) {
  return [random = std::mt19937_64(seed)](int64_t bound) mutable {
    return static_cast<int64_t>(random() % bound);
  };
}

uint64_t test_rounds() {
  const char* const rounds = std::getenv("RESTRIDE_TEST_ROUNDS");
  return rounds == nullptr ? 1 : std::strtoull(rounds, nullptr, 10);
}

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (auto i = static_cast<int>(DType::boolean); i <= static_cast<int>(DType::float8_e8m0fnu);
       ++i) {
    dtypes.push_back(static_cast<DType>(i));
  }
  return dtypes;
}

Case random_case(const Choose& choose, CaseLimits limits) {
  Case batch{{}, !limits.plain && choose(4) == 0};
  for (int64_t count = 1 + choose(limits.items); count > 0; --count) {
    const bool repeats = !batch.copies.empty() && choose(4) == 0;
    Copy copy = repeats ? batch.copies.back() : random_copy(choose, limits);
    if (repeats && copy.alpha != 1.0) copy.alpha += 1;
    batch.copies.push_back(std::move(copy));
  }
  return batch;
}

}  // namespace restride::testing
