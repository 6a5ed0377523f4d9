// A libcuda.so.1 for the pretend machine. NVIDIA's own header gives each function its signature and
// its versioned symbol, and each constant its value, so these check the library's copies of them.
#if __has_include(<cuda.h>)
#include <cuda.h>

#include <utility>

#include "gpu/mock/machine.h"

// CUDA 13's header has only newer versions of these two. Its driver still has the older ones.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float*, CUevent, CUevent);
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus*, cuuint64_t*,
                                              CUgraph*, const CUgraphNode**, size_t*);

using namespace restride::mock;

namespace {

int contexts[device_count] = {0, 1};
bool started = false;
thread_local std::vector<int> pushed;

CUresult result(Status status) {
  constexpr CUresult results[] = {CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_NOT_READY,
                                  CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, CUDA_ERROR_INVALID_VALUE};
  return results[static_cast<int>(status)];
}

template <class T, class Value>
CUresult give(T* out, Value value) {
  *out = (T)value;
  return result(obey(started, "cuInit comes first"));
}

Stream* own(CUstream stream) {
  if (stream == CU_STREAM_PER_THREAD) return per_thread_stream();
  return stream == CU_STREAM_LEGACY ? nullptr : reinterpret_cast<Stream*>(stream);
}
Event* own(CUevent event) { return reinterpret_cast<Event*>(event); }
void* own(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace

CUresult cuInit(unsigned flags) {
  started = true;
  return result(obey(flags == 0, "cuInit takes no flags"));
}
CUresult cuDriverGetVersion(int* version) {
  *version = panel().version != 0 ? panel().version : 13000;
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
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) { return give(bytes, memory_bytes); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const int capability = panel().capabilities[device];
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return give(value, capability / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    return give(value, capability % 10);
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
  obey((flags & ~CU_EVENT_DISABLE_TIMING) == 0, "an event has a time stamp, or no flag but that");
  return give(event, create_event());
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return result(record(own(event), own(stream)));
}
CUresult cuEventQuery(CUevent event) { return result(query(own(event))); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return give(milliseconds, milliseconds_between(own(start), own(end)));
}
CUresult cuEventDestroy(CUevent event) { return result(destroy(own(event))); }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  obey(flags == CU_STREAM_NON_BLOCKING, "a stream of our own must not wait for the default one");
  return give(stream, create_stream(current_device(), StreamKind::own));
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return result(wait_for_event(own(stream), own(event)));
}
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** /*nodes*/,
                                   size_t* /*count*/) {
  Graph* found = nullptr;
  const Status answer = capture_of(own(stream), &found);
  *status = found != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (found != nullptr && id != nullptr) *id = found->id;
  if (graph != nullptr) *graph = reinterpret_cast<CUgraph>(found);
  return result(answer);
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}
CUresult cuUserObjectCreate(CUuserObject* object, void* pointer, CUhostFn destroy,
                            unsigned references, unsigned flags) {
  obey(references == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, "an object needs that flag");
  return give(object, new std::shared_ptr<void>(make_object(pointer, destroy)));
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned references,
                                 unsigned flags) {
  const std::unique_ptr<std::shared_ptr<void>> moved(
      reinterpret_cast<std::shared_ptr<void>*>(object));
  reinterpret_cast<Graph*>(graph)->objects.push_back(*moved);
  return result(obey(references == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE, "a reference leaks"));
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  const bool was_relaxed = std::exchange(is_relaxed(), *mode == CU_STREAM_CAPTURE_MODE_RELAXED);
  return give(mode, was_relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL);
}
#endif
