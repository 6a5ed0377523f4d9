// The C interface, for C99 and for any language that can call C.
//
//   const int64_t shape[] = {2, 3}, transposed[] = {3, 2}, axes[] = {1, 0};
//   const restride_view src = {.data = a, .dtype = RESTRIDE_FLOAT32, .rank = 2, .shape = shape};
//   const restride_view dst = {.data = b, .dtype = RESTRIDE_INT16, .rank = 2, .shape = transposed};
//   const restride_perm perm = {.rank = 2, .axes = axes};
//   if (restride_batched_permute(1, &src, &dst, 1, &perm, NULL) != RESTRIDE_OK) {
//     puts(restride_last_error());
//   }
//
// Fields left zero take their defaults. No call keeps a pointer to a struct or an array that
// describes its arguments, and any thread may make any call.
//
// The binary interface only grows: the structs and numbers here never change, and what is new comes
// as a function, a flag, or a last field of a struct that has its `size`. A library refuses a flag
// that it does not know.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "restride/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The version of this header: 10000 * major + 100 * minor + patch.
#define RESTRIDE_VERSION 100

/// What a call that can fail returns. Bad input is refused before anything is written.
typedef int32_t restride_status;
enum {
  RESTRIDE_OK = 0,
  RESTRIDE_ERROR_AXIS = 1,      ///< An axis outside [-rank, rank).
  RESTRIDE_ERROR_VALUE = 2,     ///< A null, malformed, mismatched or overlapping argument.
  RESTRIDE_ERROR_TYPE = 3,      ///< A dtype that the operation does not take.
  RESTRIDE_ERROR_MEMORY = 4,    ///< No memory.
  RESTRIDE_ERROR_DEVICE = 5,    ///< A driver that is missing or that failed.
  RESTRIDE_ERROR_INTERNAL = 6,  ///< Any other failure.
};

typedef int32_t restride_dtype;
enum {
  RESTRIDE_OPAQUE = 0,  ///< Records of `opaque_size` bytes, which move but do not convert.
  RESTRIDE_BOOL = 1,
  RESTRIDE_INT8 = 2,
  RESTRIDE_INT16 = 3,
  RESTRIDE_INT32 = 4,
  RESTRIDE_INT64 = 5,
  RESTRIDE_UINT8 = 6,
  RESTRIDE_UINT16 = 7,
  RESTRIDE_UINT32 = 8,
  RESTRIDE_UINT64 = 9,
  RESTRIDE_FLOAT8_E4M3FN = 10,
  RESTRIDE_FLOAT8_E5M2 = 11,
  RESTRIDE_FLOAT16 = 12,
  RESTRIDE_BFLOAT16 = 13,
  RESTRIDE_FLOAT32 = 14,
  RESTRIDE_FLOAT64 = 15,
  RESTRIDE_COMPLEX32 = 16,  ///< Two float16.
  RESTRIDE_COMPLEX64 = 17,
  RESTRIDE_COMPLEX128 = 18,
  RESTRIDE_FLOAT8_E4M3FNUZ = 19,
  RESTRIDE_FLOAT8_E5M2FNUZ = 20,
  RESTRIDE_FLOAT8_E8M0FNU = 21,
};

typedef int32_t restride_device_kind;
enum {
  RESTRIDE_CPU = 0,
  RESTRIDE_CUDA = 1,
  RESTRIDE_HIP = 2,
  RESTRIDE_OPENCL = 3,
  RESTRIDE_XPU = 4
};

/// Which GPU kernel moves the items. The CPU ignores it.
typedef int32_t restride_strategy;
enum {
  RESTRIDE_AUTO = 0,
  RESTRIDE_ELEMENTWISE = 1,
  RESTRIDE_THREADTILE = 2,
  RESTRIDE_GROUPTILE = 3,
};

/// Bits of the `flags` fields. Each field names those that it takes.
enum {
  RESTRIDE_COLUMN_MAJOR = 1 << 0,  ///< Null strides mean Fortran's order, not C's.
  RESTRIDE_BYTE_STRIDES = 1 << 1,  ///< Strides count bytes, not elements.
  RESTRIDE_BYTE_SWAPPED = 1 << 2,  ///< Numbers are stored in the other byte order.
  RESTRIDE_CONJUGATE = 1 << 3,     ///< The values meant are the conjugates of those stored.
};

/// A tensor in memory that the caller owns.
typedef struct restride_view {
  void* data;  ///< The address of element (0, 0, ...). A source is never written through it.
  restride_dtype dtype;
  int32_t rank;            ///< At most 64.
  const int64_t* shape;    ///< `rank` extents.
  const int64_t* strides;  ///< `rank` strides of any sign; null for a tensor with no gaps.
  restride_device_kind device_kind;
  int32_t device_index;
  uint32_t flags;       ///< Any of the flags.
  int32_t opaque_size;  ///< Positive for RESTRIDE_OPAQUE, else 0.
} restride_view;

/// Axis k of the destination is axis axes[k] of the source. Negative axes count from the end.
typedef struct restride_perm {
  int32_t rank;
  const int64_t* axes;
} restride_perm;

/// With no imaginary part, it counts as real.
typedef struct restride_scalar {
  double real;
  double imag;
} restride_scalar;

/// What may change from run to run. A null pointer to it means all the defaults. Each count is 0
/// for the default, 1 for one scalar that serves the batch, or the number of tensors or blocks.
typedef struct restride_options {
  size_t alpha_count;
  const restride_scalar* alpha;  ///< By default 1.
  size_t beta_count;
  const restride_scalar* beta;  ///< By default 0. Where it is 0, the destination is not read.
  void* stream;                 ///< A CUstream, hipStream_t or sycl::queue*; null for the default.
  uint32_t flags;               ///< RESTRIDE_CONJUGATE, for every source.
} restride_options;

/// How a float becomes an integer. Both ways clamp, and give 0 for NaN.
typedef int32_t restride_rounding;
enum {
  RESTRIDE_TRUNC = 0,
  RESTRIDE_NEAREST = 1,  ///< With ties to even.
  RESTRIDE_UP = 2,       ///< Only into RESTRIDE_FLOAT8_E8M0FNU.
};

/// What overflow and infinity give in a float.
typedef int32_t restride_overflow;
enum {
  RESTRIDE_USUAL_OVERFLOW = 0,  ///< A dtype saturates only if it has no infinity.
  RESTRIDE_SATURATE = 1,        ///< The largest finite value.
  RESTRIDE_NO_SATURATE = 2,     ///< Infinity, or NaN in a dtype that has none.
};

/// A scale or a shift.
typedef struct restride_operand {
  /// Real, on the batch's device, and broadcast against the result from the last axis on.
  const restride_view* tensor;
  double number;  ///< If `tensor` is null.
} restride_operand;

/// With these, dst = convert(alpha * (scale * permute(src) + shift) + beta * dst). Each count is 0
/// for none, 1 for one that serves the batch, or the number of tensors.
typedef struct restride_values {
  size_t size;  ///< sizeof(restride_values), so that later versions can add fields.
  size_t scale_count;
  const restride_operand* scale;
  size_t shift_count;
  const restride_operand* shift;
  /// Unless null, a size for each axis of the result. Along that axis, scale and shift then have an
  /// entry for each block of this size; the last block may be shorter.
  const int64_t* scale_block;
  int64_t scale_block_rank;
  restride_rounding rounding;
  restride_overflow overflow;
} restride_values;

/// One block of a block-sparse tensor in a flat buffer. Offsets and strides count elements.
typedef struct restride_block {
  int32_t rank;
  uint32_t flags;        ///< RESTRIDE_COLUMN_MAJOR.
  const int64_t* shape;  ///< The source's.
  int64_t src_offset;
  int64_t dst_offset;
  const int64_t* src_strides;  ///< Null for a block with no gaps.
  const int64_t* dst_strides;  ///< Likewise. They go with the permuted shape.
} restride_block;

/// Blocks of one shape, where each destination is a sum over the sources. The fields are as in
/// restride_block.
typedef struct restride_group {
  int32_t rank;
  uint32_t flags;  ///< RESTRIDE_COLUMN_MAJOR, for the blocks.
  const int64_t* shape;
  size_t src_count;
  size_t dst_count;
  const int64_t* src_offsets;
  const int64_t* dst_offsets;
  const restride_scalar* coefficients;  ///< A row of `src_count` for each destination in turn.
  const int64_t* src_strides;           ///< Null, or a row for each source in turn.
  const int64_t* dst_strides;           ///< Likewise.
} restride_group;

/// What a run does with the part of a destination that no block covers.
typedef int32_t restride_gaps;
enum { RESTRIDE_KEEP_GAPS = 0, RESTRIDE_ZERO_GAPS = 1 };

/// What a plan over blocks or groups fixes. A null pointer to it means all the defaults.
typedef struct restride_block_options {
  size_t size;  ///< sizeof(restride_block_options).
  restride_strategy strategy;
  restride_gaps gaps;
  int64_t dst_size;  ///< Unless 0, the elements within which all destinations must lie.
  /// Unless null, how many permuted axes become each axis of a destination, the last of them
  /// fastest. A row of `dst_strides` then has `fused_rank` entries.
  const int64_t* fused;
  int64_t fused_rank;
} restride_block_options;

/// One term of restride_permute_sum.
typedef struct restride_term {
  restride_scalar coefficient;
  restride_view tensor;
  restride_perm perm;
} restride_term;

/// A batch of copies, planned once. It never changes, so many threads may run it at once.
typedef struct restride_plan restride_plan;
/// A plan and its tensors, checked once.
typedef struct restride_bound_plan restride_bound_plan;

/// dsts[i] = convert(alpha[i] * permute(srcs[i], perms[i]) + beta[i] * dsts[i]), for i < count.
/// `perm_count` is 1, for one permutation that serves the batch, or `count`.
RESTRIDE_API restride_status restride_batched_permute(size_t count, const restride_view* srcs,
                                                      const restride_view* dsts, size_t perm_count,
                                                      const restride_perm* perms,
                                                      const restride_options* options);

/// The same with no permutation, and each source broadcast to its destination's shape.
RESTRIDE_API restride_status restride_batched_copy(size_t count, const restride_view* srcs,
                                                   const restride_view* dsts,
                                                   const restride_options* options);

/// Both again, with a scale, a shift or another rule for the cast. Null `values` mean none.
RESTRIDE_API restride_status restride_batched_permute_with(
    size_t count, const restride_view* srcs, const restride_view* dsts, size_t perm_count,
    const restride_perm* perms, const restride_options* options, const restride_values* values);
RESTRIDE_API restride_status restride_batched_copy_with(size_t count, const restride_view* srcs,
                                                        const restride_view* dsts,
                                                        const restride_options* options,
                                                        const restride_values* values);

/// dst = convert(alpha * (sum of coefficient * permute(tensor, perm)) + beta * dst). Each product
/// is rounded, and they are added in order. `dst` may be among the tensors.
RESTRIDE_API restride_status restride_permute_sum(size_t count, const restride_term* terms,
                                                  const restride_view* dst,
                                                  const restride_options* options);

/// Plans restride_batched_permute. The views' `data` is not used. On failure *plan is null.
RESTRIDE_API restride_status restride_plan_permute(size_t count, const restride_view* srcs,
                                                   const restride_view* dsts, size_t perm_count,
                                                   const restride_perm* perms,
                                                   restride_strategy strategy,
                                                   restride_plan** plan);

/// Plans to permute blocks from one contiguous buffer into another. Such a plan runs on one source
/// and one destination, the two buffers, and takes its scalars for each block.
RESTRIDE_API restride_status restride_plan_blocks(size_t count, const restride_block* blocks,
                                                  restride_dtype src_dtype,
                                                  restride_dtype dst_dtype, size_t perm_count,
                                                  const restride_perm* perms,
                                                  restride_strategy strategy, restride_plan** plan);

/// The same with more options.
RESTRIDE_API restride_status restride_plan_blocks_with(size_t count, const restride_block* blocks,
                                                       restride_dtype src_dtype,
                                                       restride_dtype dst_dtype, size_t perm_count,
                                                       const restride_perm* perms,
                                                       const restride_block_options* options,
                                                       restride_plan** plan);

/// The same with sums. Such a plan takes its permutations and scalars for each group.
RESTRIDE_API restride_status restride_plan_groups(size_t count, const restride_group* groups,
                                                  restride_dtype src_dtype,
                                                  restride_dtype dst_dtype, size_t perm_count,
                                                  const restride_perm* perms,
                                                  const restride_block_options* options,
                                                  restride_plan** plan);

/// Each makes the plan that moves the blocks back. The first inverts a group's matrix, and the
/// second transposes and conjugates it. On failure *result is null.
RESTRIDE_API restride_status restride_plan_inverse(const restride_plan* plan,
                                                   restride_plan** result);
RESTRIDE_API restride_status restride_plan_adjoint(const restride_plan* plan,
                                                   restride_plan** result);

/// The elements of a plan's first source and destination: for blocks, the lengths of the buffers.
RESTRIDE_API restride_status restride_plan_sizes(const restride_plan* plan, int64_t* src_size,
                                                 int64_t* dst_size);

/// Makes a new plan from one over tensors, with these values in place of any that it had. The
/// caller keeps the memory of scale and shift alive, and each run reads what is in it then. On
/// failure *result is null.
RESTRIDE_API restride_status restride_plan_with(const restride_plan* plan,
                                                const restride_values* values,
                                                restride_plan** result);

/// Runs a plan on any tensors that have the planned shapes, strides and dtypes.
RESTRIDE_API restride_status restride_plan_run(const restride_plan* plan, size_t count,
                                               const restride_view* srcs, const restride_view* dsts,
                                               const restride_options* options);

/// Times the ways to run a plan on these tensors, for about `seconds` at most, and makes a new plan
/// that takes the fastest. It overwrites `dsts`, which must not overlap `srcs`, and waits for
/// `stream`. On failure *tuned is null.
RESTRIDE_API restride_status restride_plan_tuned(const restride_plan* plan, size_t count,
                                                 const restride_view* srcs,
                                                 const restride_view* dsts, double seconds,
                                                 void* stream, restride_plan** tuned);

/// Describes a plan for people. As snprintf does, it writes at most `capacity` bytes, the last one
/// zero, and gives the whole text's length, unless `length` is null.
RESTRIDE_API restride_status restride_plan_explain(const restride_plan* plan, char* text,
                                                   size_t capacity, size_t* length);

/// Does the checks of restride_plan_run once. The caller keeps the tensors' memory alive, but need
/// not keep the plan. On failure *bound is null.
RESTRIDE_API restride_status restride_plan_bind(const restride_plan* plan, size_t count,
                                                const restride_view* srcs,
                                                const restride_view* dsts,
                                                restride_bound_plan** bound);

RESTRIDE_API restride_status restride_bound_plan_run(const restride_bound_plan* bound,
                                                     const restride_options* options);

/// Both do nothing for a null pointer.
RESTRIDE_API void restride_plan_destroy(restride_plan* plan);
RESTRIDE_API void restride_bound_plan_destroy(restride_bound_plan* bound);

/// Describes a DLPack `DLTensor`. The view points to that tensor's shape and strides.
RESTRIDE_API restride_status restride_view_from_dlpack(const void* dl_tensor, restride_view* view);

/// Why this thread's latest failed call failed. Never null; valid until its next failed call.
RESTRIDE_API const char* restride_last_error(void);
/// The same for a binding in another language: without the function's name, and with its own names
/// for "src" and "dst" (null keeps one). Tensors and blocks count from `first_index`. Never null;
/// valid until this thread calls it again.
RESTRIDE_API const char* restride_last_error_cause(const char* srcs, const char* dsts,
                                                   size_t first_index);

/// The most threads that one call on the CPU uses, from 1 to 1024.
RESTRIDE_API restride_status restride_set_num_threads(int32_t count);
RESTRIDE_API restride_status restride_get_num_threads(int32_t* count);

/// How many devices of a kind work on this machine.
RESTRIDE_API restride_status restride_device_count(restride_device_kind kind, int32_t* count);

/// The instruction set in use, such as "AVX2"; "none" in a build without Highway. Never null.
RESTRIDE_API const char* restride_simd(void);

/// The RESTRIDE_VERSION of the library that is loaded.
RESTRIDE_API int32_t restride_version(void);

#ifdef __cplusplus
}
#endif
