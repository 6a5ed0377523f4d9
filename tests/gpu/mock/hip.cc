// A libamdhip64.so.6 for the pretend machine. AMD's own header gives each function its signature,
// and each constant its value, so these check the library's copies of them.
#if __has_include(<hip/hip_runtime_api.h>)
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "gpu/mock/machine.h"

using namespace restride::mock;

namespace {

constexpr int rocm_6_3 = 60'300'000;

thread_local hipError_t last_error = hipSuccess;

// From ROCm 6.2, a static destructor releases the devices.
const struct Runtime {
  ~Runtime() { shut_down(); }
} runtime;

int version() { return panel().version != 0 ? panel().version : rocm_6_3; }

// A framework would take an error that is left behind for its own.
void require_no_stale_error() { obey(last_error == hipSuccess, "an error is taken at once"); }

hipError_t result(Status status) {
  constexpr hipError_t results[] = {hipSuccess, hipErrorOutOfMemory, hipErrorNotReady,
                                    hipErrorStreamCaptureImplicit, hipErrorInvalidValue};
  require_no_stale_error();
  return last_error = results[static_cast<int>(status)];
}

template <class T, class Value>
hipError_t give(T* out, Value value) {
  *out = (T)value;
  return result(Status::success);
}

Stream* own(hipStream_t stream) {
  return stream == hipStreamPerThread ? per_thread_stream() : reinterpret_cast<Stream*>(stream);
}
Event* own(hipEvent_t event) { return reinterpret_cast<Event*>(event); }

}  // namespace

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
const char* hipGetErrorString(hipError_t error) {
  return error == hipErrorOutOfMemory ? "out of memory" : "invalid argument";
}

hipError_t hipRuntimeGetVersion(int* number) { return give(number, version()); }
hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t /*device*/) {
  return give(bytes, memory_bytes);
}
hipError_t hipGetDeviceCount(int* count) { return give(count, device_count); }
hipError_t hipDeviceGet(hipDevice_t* device, int index) { return give(device, index); }
hipError_t hipDeviceGetName(char* name, int length, hipDevice_t /*device*/) {
  std::string("Mock").copy(name, length);
  return hipSuccess;
}
// ROCm 6's name for it.
extern "C" hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t* properties, int device) {
  *properties = {};
  std::string(device == 0 ? "gfx942:sramecc+:xnack-" : "gfx1100").copy(properties->gcnArchName, 64);
  return hipSuccess;
}
hipError_t hipGetDevice(int* device) {
  return give(device, current_device() = std::max(current_device(), 0));
}
hipError_t hipSetDevice(int device) { return give(&current_device(), device); }

hipError_t hipMalloc(void** memory, size_t bytes) {
  return result(allocate(Memory::device, bytes, memory));
}
hipError_t hipFree(void* memory) { return result(release(Memory::device, memory)); }
hipError_t hipHostMalloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return result(allocate(Memory::pinned, bytes, memory));
}
hipError_t hipHostFree(void* memory) { return result(release(Memory::pinned, memory)); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t dst, void* src, size_t bytes, hipStream_t stream) {
  return result(copy(dst, true, src, false, bytes, own(stream)));
}
hipError_t hipMemcpyDtoHAsync(void* dst, hipDeviceptr_t src, size_t bytes, hipStream_t stream) {
  return result(copy(dst, false, src, true, bytes, own(stream)));
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t dst, hipDeviceptr_t src, size_t bytes,
                              hipStream_t stream) {
  return result(copy(dst, true, src, true, bytes, own(stream)));
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* code) {
  return result(load_module(code, reinterpret_cast<void**>(module)));
}
hipError_t hipModuleGetFunction(hipFunction_t* kernel, hipModule_t module, const char* name) {
  return result(find_kernel(module, name, reinterpret_cast<void**>(kernel)));
}
hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned groups, unsigned groups_y,
                                 unsigned groups_z, unsigned threads, unsigned threads_y,
                                 unsigned threads_z, unsigned shared_bytes, hipStream_t stream,
                                 void** arguments, void** extra) {
  obey(groups_y * groups_z * threads_y * threads_z == 1 && shared_bytes == 0 && extra == nullptr,
       "a launch has one dimension, and its arguments once");
  obey(uint64_t{groups} * threads <= UINT32_MAX, "a launch has fewer than 2^32 threads");
  return result(launch(kernel, groups, threads, arguments[0], own(stream)));
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  obey((flags & ~hipEventDisableTiming) == 0, "an event has a time stamp, or no flag but that");
  return give(event, create_event());
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return result(record(own(event), own(stream)));
}
hipError_t hipEventQuery(hipEvent_t event) {
  obey(!has_lost_its_stream(own(event)), "a query follows the event's pointer to its stream");
  return result(query(own(event)));
}
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  return give(milliseconds, milliseconds_between(own(start), own(end)));
}
hipError_t hipEventDestroy(hipEvent_t event) { return result(destroy(own(event))); }

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  obey(flags == hipStreamNonBlocking, "a stream of our own must not wait for the default one");
  return give(stream, create_stream(current_device(), StreamKind::own));
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  obey(!is_any_capturing(), "ROCm 6.0 refuses to wait during a capture, even in the relaxed mode");
  return result(wait(own(stream)));
}
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned /*flags*/) {
  return result(wait_for_event(own(stream), own(event)));
}
hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  Graph* found = nullptr;
  const Status answer = capture_of(own(stream), &found);
  *status = found != nullptr ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
  return result(answer);
}
hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, hipStreamCaptureStatus* status,
                                      unsigned long long* id, hipGraph_t* graph,
                                      const hipGraphNode_t** /*nodes*/, size_t* /*count*/) {
  obey(stream != nullptr, "older releases have no such answer for the default stream");
  Graph* found = nullptr;
  capture_of(own(stream), &found);
  if (found != nullptr && id != nullptr) *id = found->id;
  if (graph != nullptr) *graph = reinterpret_cast<hipGraph_t>(found);
  return hipStreamIsCapturing(stream, status);
}
// These two are newer than the header, so nothing checks their signatures.
extern "C" hipError_t hipUserObjectCreate(void** object, void* pointer, void (*destroy)(void*),
                                          unsigned /*references*/, unsigned /*flags*/) {
  obey(version() >= rocm_6_3, "before ROCm 6.3, a graph's objects may die before its executable");
  return give(object, new std::shared_ptr<void>(make_object(pointer, destroy)));
}
extern "C" hipError_t hipGraphRetainUserObject(hipGraph_t graph, void* object,
                                               unsigned /*references*/, unsigned /*flags*/) {
  const std::unique_ptr<std::shared_ptr<void>> moved(static_cast<std::shared_ptr<void>*>(object));
  reinterpret_cast<Graph*>(graph)->objects.push_back(*moved);
  return result(Status::success);
}
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  const bool was_relaxed = std::exchange(is_relaxed(), *mode == hipStreamCaptureModeRelaxed);
  return give(mode, was_relaxed ? hipStreamCaptureModeRelaxed : hipStreamCaptureModeGlobal);
}
#endif
