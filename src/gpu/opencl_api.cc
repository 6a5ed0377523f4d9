#include "gpu/opencl_api.h"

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

}  // namespace restride::gpu::cl
