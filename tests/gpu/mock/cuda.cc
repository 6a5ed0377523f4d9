// A libcuda.so.1 for the pretend machine. NVIDIA's own header gives each function its signature and
// its versioned symbol, and each constant its value, so these check the library's copies of them.
#if __has_include(<cuda.h>)
#include <cuda.h>

#include <utility>

#include "gpu/mock/machine.h"

using namespace restride::mock;

namespace {

int contexts[device_count] = {0, 1};
bool started = false;
thread_local std::vector<int> pushed;

CUresult result(Status status) {
  constexpr CUresult results[] = {CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_NOT_READY,
                                  CUDA_ERROR_INVALID_VALUE};
  return results[static_cast<int>(status)];
}

template <class T, class Value>
CUresult give(T* out, Value value) {
  *out = (T)value;
  return result(obey(started, "cuInit comes first"));
}

Stream* own(CUstream stream) { return reinterpret_cast<Stream*>(stream); }
Event* own(CUevent event) { return reinterpret_cast<Event*>(event); }
void* own(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace

CUresult cuInit(unsigned flags) {
  started = true;
  return result(obey(flags == 0, "cuInit takes no flags"));
}
CUresult cuDriverGetVersion(int* version) {
  *version = panel().driver_version;
  return CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text, error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "invalid argument");
}

// NVRTC asks any driver that it finds for its cache.
CUresult cuGetExportTable(const void** table, const CUuuid* /*name*/) {
  *table = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) { return give(count, device_count); }
CUresult cuDeviceGet(CUdevice* device, int index) { return give(device, index); }
CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::string("Mock").copy(name, length);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, 9 - device);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, 0);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, &contexts[device]);
}
CUresult cuCtxPushCurrent(CUcontext context) {
  pushed.push_back(std::exchange(current_device(), *reinterpret_cast<int*>(context)));
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  const int device = std::exchange(current_device(), pushed.back());
  pushed.pop_back();
  return give(context, &contexts[device]);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return result(allocate(Memory::device, bytes, reinterpret_cast<void**>(address)));
}
CUresult cuMemFree(CUdeviceptr address) { return result(release(Memory::device, own(address))); }
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return result(allocate(Memory::pinned, bytes, memory));
}
CUresult cuMemFreeHost(void* memory) { return result(release(Memory::pinned, memory)); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void* src, size_t bytes, CUstream stream) {
  return result(copy(own(dst), true, src, false, bytes, own(stream)));
}
CUresult cuMemcpyDtoHAsync(void* dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  return result(copy(dst, false, own(src), true, bytes, own(stream)));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  return result(copy(own(dst), true, own(src), true, bytes, own(stream)));
}

CUresult cuModuleLoadData(CUmodule* module, const void* code) {
  return result(load_module(code, reinterpret_cast<void**>(module)));
}
CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule module, const char* name) {
  return result(find_kernel(module, name, reinterpret_cast<void**>(kernel)));
}
CUresult cuLaunchKernel(CUfunction kernel, unsigned groups, unsigned groups_y, unsigned groups_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  obey(groups_y * groups_z * threads_y * threads_z == 1 && shared_bytes == 0 && extra == nullptr,
       "a launch has one dimension, and its arguments once");
  return result(launch(kernel, groups, threads, arguments[0], own(stream)));
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  obey(flags == CU_EVENT_DISABLE_TIMING, "events for ordering take no time stamps");
  return give(event, create_event());
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return result(record(own(event), own(stream)));
}
CUresult cuEventQuery(CUevent event) { return result(query(own(event))); }
CUresult cuEventDestroy(CUevent event) { return result(destroy(own(event))); }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  obey(flags == CU_STREAM_NON_BLOCKING, "a stream of our own must not wait for the default one");
  return give(stream, create_stream(current_device()));
}
CUresult cuStreamSynchronize(CUstream stream) { return result(wait(own(stream))); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return result(wait_for_event(own(stream), own(event)));
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return give(status, is_capturing(own(stream)) ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  const bool was_relaxed = std::exchange(is_relaxed(), *mode == CU_STREAM_CAPTURE_MODE_RELAXED);
  return give(mode, was_relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL);
}
#endif
