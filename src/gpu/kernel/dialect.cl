// The few words in which CUDA, HIP and OpenCL C differ. The rest of the kernel is written in the C
// that all three share. No header is included: the run-time compilers may ship none.

#if defined(__OPENCL_VERSION__)

#pragma OPENCL FP_CONTRACT OFF
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef int i32;
typedef long i64;
typedef uint2 u32x2;
typedef uint4 u32x4;

#define KERNEL(threads, is_heavy) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define SHARED_ARRAY __local
#define SHARED __local
#define THREAD ((u32)get_local_id(0))
#define GROUP ((u32)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define AT(type, address) ((__global type*)(address))
#define join_words(low, high) upsample((u32)(high), (u32)(low))
#define leading_zeros(x) ((u32)clz(x))
#define high_product(x, y) mul_hi((u64)(x), (u64)(y))
#define nearest_whole_f32(x) rint(x)
#define bits_of_f32(x) as_uint(x)
#define f32_of_bits(x) as_float(x)

#ifdef NO_FLOAT64
typedef u64 f64;  // Its bits, which values.cl converts with integers.
#define bits_of_f64(x) (x)
#define f64_of_bits(x) (x)
#elif defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#define bits_of_f64(x) as_ulong(x)
#define f64_of_bits(x) as_double(x)
#endif

#else  // CUDA and HIP

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef double f64;

#define FUNCTION static __device__ inline __attribute__((always_inline))
#define SHARED_ARRAY __shared__
#define SHARED
#define THREAD ((u32)threadIdx.x)
#define GROUP ((u32)blockIdx.x)
#define BARRIER() __syncthreads()
#define join_words(low, high) bits_of_f64(__hiloint2double(high, low))
#define leading_zeros(x) ((u32)__clzll((i64)(x)))
#define high_product(x, y) __umul64hi(x, y)
#define nearest_whole_f32(x) rintf(x)
#define bits_of_f32(x) __float_as_uint(x)
#define f32_of_bits(x) __uint_as_float(x)
#define bits_of_f64(x) ((u64)__double_as_longlong(x))
#define f64_of_bits(x) __longlong_as_double((i64)(x))

// A pointer made from an integer must be declared global, or its accesses take the generic path.
#if defined(__HIP__)
#define KERNEL(threads, is_heavy) extern "C" __global__ __launch_bounds__(threads) void
typedef u32 u32x2 __attribute__((ext_vector_type(2)));
typedef u32 u32x4 __attribute__((ext_vector_type(4)));
#define AT(type, address) ((type*)(__attribute__((address_space(1))) type*)(address))
#else
// Unless it is told that one group will do, the assembler may spill to fit one more.
#define KERNEL(threads, is_heavy) extern "C" __global__ __launch_bounds__(threads, (is_heavy) != 0) void
typedef uint2 u32x2;
typedef uint4 u32x4;
#define AT(type, address) ((type*)__cvta_global_to_generic(address))
#define HAS_PTX
#endif

#endif

typedef float f32;

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
