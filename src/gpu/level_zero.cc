#include "gpu/level_zero.h"

#include <cstdint>
#include <ios>
#include <memory>

#include "gpu/library.h"
#include "restride/detail/message.h"

namespace restride::gpu::ze {
namespace {

using Handle = void*;
using Result = uint32_t;

// The specification lists only SPIR-V and native code. Intel's driver also takes OpenCL C, as a
// string with its final zero, which oneDNN and OpenVINO rely on too. The published way from OpenCL
// C needs libocloc besides the driver.
constexpr uint32_t opencl_c_format = 3;
constexpr Result invalid_enumeration = 0x7800000C;
constexpr uint32_t host_device_and_shared_memory = 1 | 2 | 4;

struct ModuleDescription {
  uint32_t type = 0x1B;
  const void* next = nullptr;
  uint32_t format;
  size_t input_bytes;
  const char* input;
  const char* options;
  const void* constants = nullptr;
};

struct KernelDescription {
  uint32_t type = 0x1D;
  const void* next = nullptr;
  uint32_t flags = 0;
  const char* name;
};

struct Api {
  Api() {
    library.bind(module_create, "zeModuleCreate");
    library.bind(module_destroy, "zeModuleDestroy");
    library.bind(log_text, "zeModuleBuildLogGetString");
    library.bind(log_destroy, "zeModuleBuildLogDestroy");
    library.bind(kernel_create, "zeKernelCreate");
    library.bind(kernel_destroy, "zeKernelDestroy");
    library.bind(set_indirect_access, "zeKernelSetIndirectAccess");
  }

  const Library library{{"libze_loader.so.1"}, {}, "install Level Zero's loader"};
  Result (*module_create)(Handle context, Handle device, const ModuleDescription*, Handle* module,
                          Handle* log);
  Result (*module_destroy)(Handle module);
  Result (*log_text)(Handle log, size_t* size, char* text);
  Result (*log_destroy)(Handle log);
  Result (*kernel_create)(Handle module, const KernelDescription*, Handle* kernel);
  Result (*kernel_destroy)(Handle kernel);
  Result (*set_indirect_access)(Handle kernel, uint32_t flags);
};

const Api& api() {
  static const Api& loaded = *new Api;
  return loaded;
}

using Owned = std::unique_ptr<void, Result (*)(Handle)>;

void check(Result result, const char* doing, const std::string& log = "") {
  if (result == 0) return;
  fail(ErrorCode::device, "Level Zero failed ", doing, concat(": error 0x", std::hex, result),
       log.empty() ? "" : "\n", log);
}

std::string text_of(Handle log) {
  size_t size = 0;  // With the final zero.
  if (log == nullptr || api().log_text(log, &size, nullptr) != 0 || size == 0) return "";
  std::string text(size, '\0');
  api().log_text(log, &size, text.data());
  text.pop_back();
  return text;
}

Owned build_module(Handle context, Handle device, const Source& source) {
  const ModuleDescription description{.format = opencl_c_format,
                                      .input_bytes = source.text.size() + 1,
                                      .input = source.text.c_str(),
                                      .options = "-w"};
  Handle module = nullptr, log = nullptr;
  const Result result = api().module_create(context, device, &description, &module, &log);
  const Owned log_owner(log, api().log_destroy);
  if (result == invalid_enumeration) {
    fail(ErrorCode::device,
         "this Level Zero does not take OpenCL C; update the GPU's driver, and turn off any "
         "validation layer");
  }
  if (result != 0) check(result, "to compile the kernel", text_of(log));
  return {module, api().module_destroy};
}

}  // namespace

Built build_kernel(void* context, void* device, const Source& source) {
  Owned module = build_module(context, device, source);
  const KernelDescription description{.name = source.entry};
  Handle created = nullptr;
  check(api().kernel_create(module.get(), &description, &created), "to find the kernel");
  Owned kernel(created, api().kernel_destroy);
  check(api().set_indirect_access(created, host_device_and_shared_memory),
        "to let the kernel reach its memory");
  return {module.release(), kernel.release()};
}

}  // namespace restride::gpu::ze
