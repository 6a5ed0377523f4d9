// An OpenCL library that is Oclgrind plus the shared virtual memory that it lacks. An allocation is
// a buffer, and its address is the one that a kernel sees, so Oclgrind checks every access to it.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

namespace {

struct Allocation {
  cl_mem buffer;
  size_t bytes;
};

std::map<const char*, Allocation> allocations;

const char* address_of(cl_context context, cl_mem buffer) {
  static const char* source =
      "kernel void address_of(global char* p, global ulong* out) { *out = (ulong)p; }";
  static cl_device_id device = nullptr;
  static cl_kernel kernel = [context] {
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(void*), &device, nullptr);
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    clBuildProgram(program, 1, &device, "", nullptr, nullptr);
    return clCreateKernel(program, "address_of", nullptr);
  }();
  static cl_command_queue queue =
      clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  static cl_mem out = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(void*), nullptr, nullptr);

  const size_t one = 1;
  const char* address = nullptr;
  clSetKernelArg(kernel, 0, sizeof(void*), &buffer);
  clSetKernelArg(kernel, 1, sizeof(void*), &out);
  clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr, nullptr);
  clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof address, &address, 0, nullptr, nullptr);
  return address;
}

// The buffer and offset of a device address. The buffer is null for a host address.
std::pair<cl_mem, size_t> locate(const void* pointer) {
  const char* const address = static_cast<const char*>(pointer);
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return {};
  const auto& [start, allocation] = *std::prev(after);
  if (address >= start + allocation.bytes) return {};
  return {allocation.buffer, address - start};
}

template <class Function>
Function of_oclgrind(const char* name) {
  return reinterpret_cast<Function>(dlsym(dlopen(OCLGRIND_LIBRARY, RTLD_LAZY), name));
}

// Oclgrind keeps state for each thread, and a call after its end corrupts the heap in silence.
void require_living_thread() {
  thread_local bool ended = false;
  thread_local const struct Life {
    ~Life() { ended = true; }
  } life;
  if (!ended) return;
  std::fputs("OpenCL was called after this thread's state was destroyed\n", stderr);
  std::abort();
}

}  // namespace

cl_int clFinish(cl_command_queue queue) {
  require_living_thread();
  return of_oclgrind<decltype(&clFinish)>("clFinish")(queue);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value,
                       size_t* size_out) {
  if (name == CL_DEVICE_SVM_CAPABILITIES) {
    const cl_device_svm_capabilities coarse = CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
    std::memcpy(value, &coarse, sizeof coarse);
    return CL_SUCCESS;
  }
  require_living_thread();
  return of_oclgrind<decltype(&clGetDeviceInfo)>("clGetDeviceInfo")(device, name, size, value,
                                                                    size_out);
}

void* clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint /*alignment*/) {
  cl_mem buffer = clCreateBuffer(context, flags, bytes, nullptr, nullptr);
  if (buffer == nullptr) return nullptr;
  const char* const address = address_of(context, buffer);
  allocations[address] = {buffer, bytes};
  return const_cast<char*>(address);
}

void clSVMFree(cl_context /*context*/, void* memory) {
  clReleaseMemObject(allocations.extract(static_cast<const char*>(memory)).mapped().buffer);
}

cl_int clEnqueueSVMMemcpy(cl_command_queue queue, cl_bool blocking, void* dst, const void* src,
                          size_t bytes, cl_uint waits, const cl_event* events, cl_event* event) {
  if (const auto [buffer, offset] = locate(dst); buffer != nullptr) {
    return clEnqueueWriteBuffer(queue, buffer, blocking, offset, bytes, src, waits, events, event);
  }
  const auto [buffer, offset] = locate(src);
  return clEnqueueReadBuffer(queue, buffer, blocking, offset, bytes, dst, waits, events, event);
}

cl_int clSetKernelExecInfo(cl_kernel /*kernel*/, cl_kernel_exec_info /*name*/, size_t /*size*/,
                           const void* /*value*/) {
  return CL_SUCCESS;
}
