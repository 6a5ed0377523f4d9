// The part of OpenCL 2.0 that we call. Its handles are all pointers, and its flags 64 bits wide.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "gpu/library.h"
#include "gpu/source.h"

namespace restride::gpu::cl {

using Handle = void*;

enum : unsigned {
  device_type = 0x1000,
  device_max_work_group_size = 0x1004,
  device_address_bits = 0x100D,
  device_max_mem_alloc_size = 0x1010,
  device_single_fp_config = 0x101B,
  device_global_mem_size = 0x101F,
  device_endian_little = 0x1026,
  device_compiler_available = 0x1028,
  device_name = 0x102B,
  device_double_fp_config = 0x1032,
  device_svm_capabilities = 0x1053,
  queue_properties = 0x1093,
  program_build_log = 0x1183,
  kernel_exec_info_svm_ptrs = 0x11B6,
  event_command_execution_status = 0x11D3,
  profiling_command_end = 0x1283,
};

inline constexpr uint64_t device_type_gpu = 1 << 2;
inline constexpr uint64_t device_type_all = 0xFFFFFFFF;
inline constexpr uint64_t fp_denorm = 1 << 0;
inline constexpr uint64_t svm_coarse_grain_buffer = 1 << 0;
inline constexpr uint64_t mem_read_write = 1 << 0;
inline constexpr uint64_t queue_profiling_enable = 1 << 1;
inline constexpr int complete = 0;
inline constexpr int mem_object_allocation_failure = -4;
inline constexpr int out_of_host_memory = -6;

struct Api {
  Api();

  const Library library;
  int (*GetPlatformIDs)(unsigned, Handle*, unsigned*);
  int (*GetDeviceIDs)(Handle, uint64_t, unsigned, Handle*, unsigned*);
  int (*GetDeviceInfo)(Handle, unsigned, size_t, void*, size_t*);
  Handle (*CreateContext)(const intptr_t*, unsigned, const Handle*, void*, void*, int*);
  Handle (*CreateCommandQueueWithProperties)(Handle, Handle, const uint64_t*, int*);
  void* (*SVMAlloc)(Handle, uint64_t, size_t, unsigned);
  void (*SVMFree)(Handle, void*);
  int (*EnqueueSVMMemcpy)(Handle, unsigned, void*, const void*, size_t, unsigned, const Handle*,
                          Handle*);
  Handle (*CreateProgramWithSource)(Handle, unsigned, const char**, const size_t*, int*);
  int (*BuildProgram)(Handle, unsigned, const Handle*, const char*, void*, void*);
  int (*GetProgramBuildInfo)(Handle, Handle, unsigned, size_t, void*, size_t*);
  int (*ReleaseProgram)(Handle);
  Handle (*CreateKernel)(Handle, const char*, int*);
  int (*SetKernelArg)(Handle, unsigned, size_t, const void*);
  int (*SetKernelExecInfo)(Handle, unsigned, size_t, const void*);
  int (*EnqueueNDRangeKernel)(Handle, Handle, unsigned, const size_t*, const size_t*, const size_t*,
                              unsigned, const Handle*, Handle*);
  int (*EnqueueMarkerWithWaitList)(Handle, unsigned, const Handle*, Handle*);
  int (*GetEventInfo)(Handle, unsigned, size_t, void*, size_t*);
  int (*GetEventProfilingInfo)(Handle, unsigned, size_t, void*, size_t*);
  int (*WaitForEvents)(unsigned, const Handle*);
  int (*ReleaseEvent)(Handle);
  int (*Flush)(Handle);
  int (*Finish)(Handle);
};

/// Throws Error if no OpenCL library loads.
const Api& api();

/// Throws Error unless the result is success.
void check(int result, const char* doing);

/// `query(size, buffer, size_out)` is an OpenCL call that gives a string.
template <class Query>
std::string text_from(Query query) {
  size_t size = 0;
  query(0, nullptr, &size);
  std::string text(size, '\0');
  query(size, text.data(), nullptr);
  text.resize(std::min(size, text.find('\0')));
  return text;
}

/// Throws Error, with the compiler's log.
Built build_kernel(Handle context, Handle device, const Source& source);

}  // namespace restride::gpu::cl
