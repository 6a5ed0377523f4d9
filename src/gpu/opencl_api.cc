#include "gpu/opencl_api.h"

#include <memory>

#include "restride/detail/message.h"

namespace restride::gpu::cl {

Api::Api() : library({"libOpenCL.so.1"}, {}, "install an OpenCL loader and your GPU's runtime") {
  library.bind(GetPlatformIDs, "clGetPlatformIDs");
  library.bind(GetDeviceIDs, "clGetDeviceIDs");
  library.bind(GetDeviceInfo, "clGetDeviceInfo");
  library.bind(CreateContext, "clCreateContext");
  library.bind(CreateCommandQueueWithProperties, "clCreateCommandQueueWithProperties");
  library.bind(SVMAlloc, "clSVMAlloc");
  library.bind(SVMFree, "clSVMFree");
  library.bind(EnqueueSVMMemcpy, "clEnqueueSVMMemcpy");
  library.bind(CreateProgramWithSource, "clCreateProgramWithSource");
  library.bind(BuildProgram, "clBuildProgram");
  library.bind(GetProgramBuildInfo, "clGetProgramBuildInfo");
  library.bind(ReleaseProgram, "clReleaseProgram");
  library.bind(CreateKernel, "clCreateKernel");
  library.bind(SetKernelArg, "clSetKernelArg");
  library.bind(SetKernelExecInfo, "clSetKernelExecInfo");
  library.bind(EnqueueNDRangeKernel, "clEnqueueNDRangeKernel");
  library.bind(EnqueueMarkerWithWaitList, "clEnqueueMarkerWithWaitList");
  library.bind(GetEventInfo, "clGetEventInfo");
  library.bind(GetEventProfilingInfo, "clGetEventProfilingInfo");
  library.bind(WaitForEvents, "clWaitForEvents");
  library.bind(ReleaseEvent, "clReleaseEvent");
  library.bind(Flush, "clFlush");
  library.bind(Finish, "clFinish");
}

const Api& api() {
  static const Api& loaded = *new Api;
  return loaded;
}

void check(int result, const char* doing) {
  if (result == 0) return;
  const bool no_memory = result == mem_object_allocation_failure || result == out_of_host_memory;
  fail(no_memory ? ErrorCode::memory : ErrorCode::device, "OpenCL failed ", doing, ": error ",
       result);
}

Built build_kernel(Handle context, Handle device, const Source& source) {
  const char* text = source.text.c_str();
  int result = 0;
  std::unique_ptr<void, int (*)(Handle)> program(
      api().CreateProgramWithSource(context, 1, &text, nullptr, &result), api().ReleaseProgram);
  check(result, "to read the kernel");
  result = api().BuildProgram(program.get(), 1, &device, "-w", nullptr, nullptr);
  if (result != 0) {
    fail(ErrorCode::device, "OpenCL did not compile the kernel: error ", result, "\n",
         text_from([&](auto... log) {
           return api().GetProgramBuildInfo(program.get(), device, program_build_log, log...);
         }));
  }
  const Handle kernel = api().CreateKernel(program.get(), source.entry, &result);
  check(result, "to find the kernel");
  return {program.release(), kernel};
}

}  // namespace restride::gpu::cl
