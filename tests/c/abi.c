// The released binary interface, which compiled programs and the Julia package rely on. If this
// file stops compiling, undo the change to the header. It also shows that the header is plain C99.
#include "restride/c_api.h"

#define FROZEN(name, condition) typedef char name##_must_not_change[(condition) ? 1 : -1]
#define AT(type, field, offset) (offsetof(restride_##type, field) == (offset))

#if UINTPTR_MAX == UINT64_MAX
FROZEN(view, sizeof(restride_view) == 48 && AT(view, data, 0) && AT(view, dtype, 8) &&
                 AT(view, rank, 12) && AT(view, shape, 16) && AT(view, strides, 24) &&
                 AT(view, device_kind, 32) && AT(view, device_index, 36) && AT(view, flags, 40) &&
                 AT(view, opaque_size, 44));
FROZEN(perm, sizeof(restride_perm) == 16 && AT(perm, rank, 0) && AT(perm, axes, 8));
FROZEN(scalar, sizeof(restride_scalar) == 16 && AT(scalar, real, 0) && AT(scalar, imag, 8));
FROZEN(options, sizeof(restride_options) == 48 && AT(options, alpha_count, 0) &&
                    AT(options, alpha, 8) && AT(options, beta_count, 16) && AT(options, beta, 24) &&
                    AT(options, stream, 32) && AT(options, flags, 40));
FROZEN(block, sizeof(restride_block) == 48 && AT(block, rank, 0) && AT(block, flags, 4) &&
                  AT(block, shape, 8) && AT(block, src_offset, 16) && AT(block, dst_offset, 24) &&
                  AT(block, src_strides, 32) && AT(block, dst_strides, 40));
FROZEN(operand, sizeof(restride_operand) == 16 && AT(operand, tensor, 0) && AT(operand, number, 8));
FROZEN(values, AT(values, size, 0) && AT(values, scale_count, 8) && AT(values, scale, 16) &&
                   AT(values, shift_count, 24) && AT(values, shift, 32) &&
                   AT(values, scale_block, 40) && AT(values, scale_block_rank, 48) &&
                   AT(values, rounding, 56) && AT(values, overflow, 60));
FROZEN(group, sizeof(restride_group) == 72 && AT(group, rank, 0) && AT(group, flags, 4) &&
                  AT(group, shape, 8) && AT(group, src_count, 16) && AT(group, dst_count, 24) &&
                  AT(group, src_offsets, 32) && AT(group, dst_offsets, 40) &&
                  AT(group, coefficients, 48) && AT(group, src_strides, 56) &&
                  AT(group, dst_strides, 64));
FROZEN(block_options, AT(block_options, size, 0) && AT(block_options, strategy, 8) &&
                          AT(block_options, gaps, 12) && AT(block_options, dst_size, 16) &&
                          AT(block_options, fused, 24) && AT(block_options, fused_rank, 32));
FROZEN(term, sizeof(restride_term) == 80 && AT(term, coefficient, 0) && AT(term, tensor, 16) &&
                 AT(term, perm, 64));
#endif

FROZEN(statuses, RESTRIDE_OK == 0 && RESTRIDE_ERROR_AXIS == 1 && RESTRIDE_ERROR_VALUE == 2 &&
                     RESTRIDE_ERROR_TYPE == 3 && RESTRIDE_ERROR_MEMORY == 4 &&
                     RESTRIDE_ERROR_DEVICE == 5 && RESTRIDE_ERROR_INTERNAL == 6);
FROZEN(dtypes, RESTRIDE_OPAQUE == 0 && RESTRIDE_BOOL == 1 && RESTRIDE_INT8 == 2 &&
                   RESTRIDE_INT16 == 3 && RESTRIDE_INT32 == 4 && RESTRIDE_INT64 == 5 &&
                   RESTRIDE_UINT8 == 6 && RESTRIDE_UINT16 == 7 && RESTRIDE_UINT32 == 8 &&
                   RESTRIDE_UINT64 == 9 && RESTRIDE_FLOAT8_E4M3FN == 10 &&
                   RESTRIDE_FLOAT8_E5M2 == 11 && RESTRIDE_FLOAT16 == 12 &&
                   RESTRIDE_BFLOAT16 == 13 && RESTRIDE_FLOAT32 == 14 && RESTRIDE_FLOAT64 == 15 &&
                   RESTRIDE_COMPLEX32 == 16 && RESTRIDE_COMPLEX64 == 17 &&
                   RESTRIDE_COMPLEX128 == 18 && RESTRIDE_FLOAT8_E4M3FNUZ == 19 &&
                   RESTRIDE_FLOAT8_E5M2FNUZ == 20 && RESTRIDE_FLOAT8_E8M0FNU == 21);
FROZEN(rules, RESTRIDE_TRUNC == 0 && RESTRIDE_NEAREST == 1 && RESTRIDE_UP == 2 &&
                  RESTRIDE_USUAL_OVERFLOW == 0 && RESTRIDE_SATURATE == 1 &&
                  RESTRIDE_NO_SATURATE == 2);
FROZEN(devices, RESTRIDE_CPU == 0 && RESTRIDE_CUDA == 1 && RESTRIDE_HIP == 2 &&
                    RESTRIDE_OPENCL == 3 && RESTRIDE_XPU == 4);
FROZEN(strategies, RESTRIDE_AUTO == 0 && RESTRIDE_ELEMENTWISE == 1 && RESTRIDE_THREADTILE == 2 &&
                       RESTRIDE_GROUPTILE == 3);
FROZEN(flags, RESTRIDE_COLUMN_MAJOR == 1 && RESTRIDE_BYTE_STRIDES == 2 &&
                  RESTRIDE_BYTE_SWAPPED == 4 && RESTRIDE_CONJUGATE == 8);
FROZEN(gaps, RESTRIDE_KEEP_GAPS == 0 && RESTRIDE_ZERO_GAPS == 1);
