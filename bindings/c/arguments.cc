#include "arguments.h"

#include <algorithm>
#include <complex>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "restride/detail/message.h"

namespace restride::c {
namespace {

using std::to_string;

// Both interfaces keep their numbers for ever and in the same order, so a cast converts them.
static_assert(RESTRIDE_FLOAT8_E8M0FNU + 1 == detail::dtype_count);
static_assert(RESTRIDE_UP == static_cast<int>(Rounding::up));
static_assert(RESTRIDE_XPU == static_cast<int>(DeviceKind::xpu));
static_assert(RESTRIDE_GROUPTILE == static_cast<int>(Strategy::grouptile));

constexpr uint32_t view_flags =
    RESTRIDE_COLUMN_MAJOR | RESTRIDE_BYTE_STRIDES | RESTRIDE_BYTE_SWAPPED | RESTRIDE_CONJUGATE;

[[noreturn]] void refuse(const std::string& why) { throw Error(ErrorCode::value, why); }

// Returns read(), and puts "list[index]: " before the message of an Error from it.
template <class Read>
auto labelled(const char* list, size_t index, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail(error.code(), Label{list, index}, ": ", error);
  }
}

// Converts each item of a C array. read(item, result) works in place, since a View is large.
template <class Result, class Item, class Read>
std::vector<Result> converted(size_t count, const Item* items, const char* list, const Read& read) {
  // Most likely a negative count that was converted to size_t.
  if (count > std::numeric_limits<int32_t>::max()) {
    refuse(list + (" has a count of " + to_string(count)) + "; the most is 2^31 - 1");
  }
  if (count > 0) require(items, list);
  std::vector<Result> results(count);
  for (size_t i = 0; i < count; ++i) labelled(list, i, [&] { read(items[i], results[i]); });
  return results;
}

template <class T>
PerItem<T> one_or_each(std::vector<T> values) {
  if (values.size() == 1) return std::move(values.front());
  return values;
}

void check_flags(uint32_t flags, uint32_t known) {
  if ((flags & ~known) != 0) {
    refuse("flags " + to_string(flags) + " has bits other than those of " + to_string(known));
  }
}

void check_size(size_t size, size_t known, const std::string& name) {
  if (size != known) {
    refuse(name + " has a size of " + to_string(size) + ", but this library knows only " +
           to_string(known));
  }
}

void read_dims(int64_t rank, const int64_t* values, const char* name, Dims& dims) {
  if (rank < 0 || rank > static_cast<int64_t>(max_rank)) {
    refuse("rank " + to_string(rank) + " is outside [0, " + to_string(max_rank) + "]");
  }
  if (rank > 0) require(values, name);
  dims.assign(values, values + rank);
}

Layout column_major(const Dims& shape, Element element) {
  Layout layout = Layout::contiguous(shape, element);  // Rules out overflow.
  int64_t stride = element.size;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    layout.byte_strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

Element to_element(const restride_view& view) {
  const bool opaque = view.dtype == RESTRIDE_OPAQUE;
  if (opaque ? view.opaque_size <= 0 : view.opaque_size != 0) {
    throw Error(ErrorCode::type, "dtype " + to_string(view.dtype) + " has an opaque_size of " +
                                     to_string(view.opaque_size) +
                                     "; RESTRIDE_OPAQUE needs a positive one, and other dtypes 0");
  }
  Element element = opaque ? Element::opaque(view.opaque_size) : to_dtype(view.dtype);
  element.swapped = (view.flags & RESTRIDE_BYTE_SWAPPED) != 0;
  element.conjugated = (view.flags & RESTRIDE_CONJUGATE) != 0;
  return element;
}

void read_layout(const restride_view& view, Layout& layout) {
  auto& [element, shape, strides] = layout;
  element = to_element(view);
  read_dims(view.rank, view.shape, "shape", shape);
  if (view.strides == nullptr) {
    const bool by_columns = (view.flags & RESTRIDE_COLUMN_MAJOR) != 0;
    layout = by_columns ? column_major(shape, element) : Layout::contiguous(shape, element);
    return;
  }
  read_dims(view.rank, view.strides, "strides", strides);
  if ((view.flags & RESTRIDE_BYTE_STRIDES) == 0) layout = Layout::strided(shape, strides, element);
}

void read_view(const restride_view& view, View& result) {
  check_flags(view.flags, view_flags);
  const DeviceKind kind = to_device_kind(view.device_kind);
  const int32_t last_index = kind == DeviceKind::cpu ? 0 : std::numeric_limits<int16_t>::max();
  if (view.device_index < 0 || view.device_index > last_index) {
    refuse("device_index " + to_string(view.device_index) + " is outside [0, " +
           to_string(last_index) + "]");
  }
  result.data = view.data;
  result.device = {kind, static_cast<int16_t>(view.device_index)};
  read_layout(view, result.layout);
}

void read_scalar(restride_scalar x, std::complex<double>& z) { z = {x.real, x.imag}; }

Scalars to_scalars(size_t count, const restride_scalar* scalars, const char* name) {
  return one_or_each(converted<std::complex<double>>(count, scalars, name, read_scalar));
}

// Values without their count would be ignored, and the result silently wrong.
void check_counted(size_t count, const void* values, const std::string& name) {
  if (count == 0 && values != nullptr) refuse(name + " is set, but " + name + "_count is 0");
}

PerItem<NumberOrView> to_operands(size_t count, const restride_operand* operands,
                                  const char* name) {
  check_counted(count, operands, name);
  if (count == 0) return {};
  const auto read = [](const restride_operand& operand, NumberOrView& result) {
    result = operand.number;
    if (operand.tensor != nullptr) read_view(*operand.tensor, result.emplace<View>());
  };
  return one_or_each(converted<NumberOrView>(count, operands, name, read));
}

// The strides, in elements, of a column-major block that has axis perm[k] of `shape` as axis k.
// The planner refuses a bad permutation or fusion, so any result will do for one.
Dims permuted_column_major_strides(const Dims& shape, const Dims& perm, const Dims& fused) {
  const auto rank = static_cast<int64_t>(shape.size());
  Dims permuted;
  for (const int64_t axis : perm) {
    if (axis < -rank || axis >= rank) return {};
    permuted.push_back(shape[axis < 0 ? axis + rank : axis]);
  }
  Dims strides = column_major(permuted, DType::uint8).byte_strides;
  if (fused.empty()) return strides;
  Dims firsts;
  size_t axis = 0;
  for (const int64_t count : fused) {
    firsts.push_back(axis < strides.size() ? strides[axis] : 0);
    axis += count;
  }
  return firsts;
}

void read_block(const restride_block& block, const Dims& perm, const Dims& fused, Block& result) {
  check_flags(block.flags, RESTRIDE_COLUMN_MAJOR);
  result = {{}, block.src_offset, block.dst_offset};
  read_dims(block.rank, block.shape, "shape", result.shape);
  const bool by_columns = (block.flags & RESTRIDE_COLUMN_MAJOR) != 0;
  if (block.src_strides != nullptr) {
    read_dims(block.rank, block.src_strides, "src_strides", result.src_strides);
  } else if (by_columns) {
    result.src_strides = column_major(result.shape, DType::uint8).byte_strides;
  }
  if (block.dst_strides != nullptr) {
    read_dims(fused.empty() ? block.rank : std::ssize(fused), block.dst_strides, "dst_strides",
              result.dst_strides);
  } else if (by_columns) {
    result.dst_strides = permuted_column_major_strides(result.shape, perm, fused);
  }
}

void read_group(const restride_group& group, const Dims& perm, const Dims& fused, Group& result) {
  Block dense;
  read_block({group.rank, group.flags, group.shape, 0, 0, nullptr, nullptr}, perm, fused, dense);
  const auto copy = [](int64_t from, int64_t& to) { to = from; };
  result = {dense.shape,
            converted<int64_t>(group.src_count, group.src_offsets, "src_offsets", copy),
            converted<int64_t>(group.dst_count, group.dst_offsets, "dst_offsets", copy),
            converted<std::complex<double>>(group.src_count * group.dst_count, group.coefficients,
                                            "coefficients", read_scalar),
            dense.src_strides,
            dense.dst_strides};
  const auto rows_of = [](const int64_t* strides, size_t count, size_t rank) {
    std::vector<Dims> rows(count);
    for (size_t i = 0; i < count; ++i) rows[i].assign(strides + i * rank, strides + (i + 1) * rank);
    return rows;
  };
  if (group.src_strides != nullptr) {
    result.src_strides = rows_of(group.src_strides, group.src_count, dense.shape.size());
  }
  if (group.dst_strides != nullptr) {
    result.dst_strides =
        rows_of(group.dst_strides, group.dst_count, (fused.empty() ? dense.shape : fused).size());
  }
}

}  // namespace

void require(const void* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string(name) + " is null");
}

std::vector<View> to_views(size_t count, const restride_view* views, const char* list) {
  return converted<View>(count, views, list, read_view);
}

Permutations to_permutations(size_t count, const restride_perm* perms) {
  const auto read = [](restride_perm p, Dims& axes) { read_dims(p.rank, p.axes, "axes", axes); };
  return one_or_each(converted<Dims>(count, perms, "perm", read));
}

RunOptions to_options(const restride_options* options, const ValueOptions* values) {
  RunOptions result{.values = values};
  if (options == nullptr) return result;
  const auto& [alpha_count, alpha, beta_count, beta, stream, flags] = *options;
  check_flags(flags, RESTRIDE_CONJUGATE);
  check_counted(alpha_count, alpha, "alpha");
  check_counted(beta_count, beta, "beta");
  if (alpha_count > 0) result.alpha = to_scalars(alpha_count, alpha, "alpha");
  if (beta_count > 0) result.beta = to_scalars(beta_count, beta, "beta");
  result.conj = (flags & RESTRIDE_CONJUGATE) != 0;
  result.stream = stream;
  return result;
}

ValueOptions to_values(const restride_values* values) {
  if (values == nullptr) return {};
  check_size(values->size, sizeof *values, "values");
  if (values->rounding < RESTRIDE_TRUNC || values->rounding > RESTRIDE_UP) {
    refuse("rounding " + to_string(values->rounding) + " is unknown");
  }
  if (values->overflow < RESTRIDE_USUAL_OVERFLOW || values->overflow > RESTRIDE_NO_SATURATE) {
    refuse("overflow " + to_string(values->overflow) + " is unknown");
  }
  if (values->scale_block_rank == 0 && values->scale_block != nullptr) {
    refuse("scale_block is set, but scale_block_rank is 0");
  }
  Dims block;
  read_dims(values->scale_block_rank, values->scale_block, "scale_block", block);
  ValueOptions result{to_operands(values->scale_count, values->scale, "scale"),
                      to_operands(values->shift_count, values->shift, "shift"), std::move(block),
                      static_cast<Rounding>(values->rounding)};
  if (values->overflow != RESTRIDE_USUAL_OVERFLOW) {
    result.saturate = values->overflow == RESTRIDE_SATURATE;
  }
  return result;
}

Strategy to_strategy(restride_strategy strategy) {
  if (strategy < RESTRIDE_AUTO || strategy > RESTRIDE_GROUPTILE) {
    refuse("strategy " + to_string(strategy) + " is unknown");
  }
  return static_cast<Strategy>(strategy);
}

DeviceKind to_device_kind(restride_device_kind kind) {
  if (kind < RESTRIDE_CPU || kind > RESTRIDE_XPU) {
    refuse("device kind " + to_string(kind) + " is unknown");
  }
  return static_cast<DeviceKind>(kind);
}

DType to_dtype(restride_dtype dtype) {
  if (dtype <= RESTRIDE_OPAQUE || dtype > RESTRIDE_FLOAT8_E8M0FNU) {
    throw Error(ErrorCode::type, "dtype " + to_string(dtype) +
                                     " is not from RESTRIDE_BOOL to RESTRIDE_FLOAT8_E8M0FNU");
  }
  return static_cast<DType>(dtype);
}

std::vector<Term> to_terms(size_t count, const restride_term* terms) {
  return converted<Term>(count, terms, "src", [](const restride_term& term, Term& result) {
    read_scalar(term.coefficient, result.coefficient);
    read_view(term.tensor, result.tensor);
    read_dims(term.perm.rank, term.perm.axes, "axes", result.perm);
  });
}

PlanOptions to_plan_options(const restride_block_options* options, restride_dtype dst_dtype) {
  PlanOptions result{.dtype = to_dtype(dst_dtype)};
  if (options == nullptr) return result;
  check_size(options->size, sizeof *options, "options");
  if (options->gaps < RESTRIDE_KEEP_GAPS || options->gaps > RESTRIDE_ZERO_GAPS) {
    refuse("gaps " + to_string(options->gaps) + " is unknown");
  }
  if (options->fused_rank == 0 && options->fused != nullptr) {
    refuse("fused is set, but fused_rank is 0");
  }
  Dims fused;
  read_dims(options->fused_rank, options->fused, "fused", fused);
  result.strategy = to_strategy(options->strategy);
  if (options->dst_size != 0) result.dst_size = options->dst_size;
  result.gaps = static_cast<Gaps>(options->gaps);
  result.fused = std::move(fused);
  return result;
}

Block to_block(const restride_block& block, size_t index, const Dims& perm, const Dims& fused) {
  Block result;
  labelled("blocks", index, [&] { read_block(block, perm, fused, result); });
  return result;
}

std::vector<Group> to_groups(size_t count, const restride_group* groups, const Permutations& perms,
                             const Dims& fused) {
  return converted<Group>(count, groups, "groups", [&](const restride_group& group, Group& result) {
    // The planner refuses too few permutations.
    const auto i = static_cast<size_t>(&group - groups);
    read_group(group, perms.shared() || i < perms.size() ? perms[i] : Dims(), fused, result);
  });
}

}  // namespace restride::c
