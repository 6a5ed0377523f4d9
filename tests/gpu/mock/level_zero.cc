// A Level Zero driver for the pretend machine, built on the real ze_api.h. The real loader and the
// real SYCL runtime lie above it. Its GPUs have no float64, and ocloc compiles for them as for Arc.
//
// MOCK_LEVEL_ZERO is "old" for a driver that keeps to the specification's formats of a module, and
// "broken" for a compiler that fails.
#include <elf.h>
#include <level_zero/ze_ddi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <sstream>

#include "gpu/mock/machine.h"

using namespace restride::mock;

struct _ze_driver_handle_t {};
struct _ze_context_handle_t {};
struct _ze_event_pool_handle_t {};

struct _ze_device_handle_t {
  int index;
};

struct _ze_command_list_handle_t {
  int device;
  Stream* stream;
};

struct _ze_event_handle_t {
  Event* event = nullptr;  // Null until something is to signal it.
  bool is_set_by_host = false;
};

struct _ze_module_build_log_handle_t {
  std::string text;
};

struct _ze_module_handle_t {
  std::string source;
  std::string code = {};
  void* loaded = nullptr;
  int kernels = 0;
};

struct _ze_kernel_handle_t {
  ze_module_handle_t module;
  std::string name;
  std::string argument = {};
  uint32_t threads = 0;
  ze_kernel_indirect_access_flags_t reaches = 0;
};

namespace {

constexpr ze_result_t ok = ZE_RESULT_SUCCESS;
constexpr int opencl_c_format = 3;

struct Allocation {
  size_t bytes;
  ze_context_handle_t context;
  ze_device_handle_t device;  // Null on the host.
};

_ze_driver_handle_t driver;
_ze_device_handle_t devices[device_count] = {{0}, {1}};
auto& allocations = *new std::map<const char*, Allocation>;
int live_logs = 0, live_modules = 0;

template <class... Arguments>
ze_result_t succeed(Arguments... /*arguments*/) {
  return ok;
}

ze_result_t result_of(Status status) {
  return status == Status::success     ? ok
         : status == Status::not_ready ? ZE_RESULT_NOT_READY
         : status == Status::no_memory ? ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY
                                       : ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

// Level Zero's way to give a list: its length first, if that is asked for.
template <class T, class Fill>
ze_result_t list(uint32_t* count, T* items, uint32_t length, Fill fill) {
  if (*count == 0 || items == nullptr || *count > length) *count = length;
  for (uint32_t i = 0; items != nullptr && i < *count; ++i) fill(items[i], i);
  return ok;
}

ze_result_t give(const std::string& text, size_t* size, char* out) {
  if (out != nullptr) std::snprintf(out, *size, "%s", text.c_str());
  *size = text.size() + 1;
  return ok;
}

auto find(const void* pointer) {
  const auto* const address = static_cast<const char*>(pointer);
  auto found = allocations.upper_bound(address);
  const bool is_inside =
      found != allocations.begin() && address < (--found)->first + found->second.bytes;
  return is_inside ? found : allocations.end();
}

bool is_on_device(const void* pointer) {
  const auto found = find(pointer);
  return found != allocations.end() && found->second.device != nullptr;
}

ze_result_t allocate_in(ze_context_handle_t context, ze_device_handle_t device, size_t bytes,
                        void** memory) {
  current_device() = device != nullptr ? device->index : 0;
  const Status status =
      allocate(device != nullptr ? Memory::device : Memory::pinned, bytes, memory);
  if (status == Status::success)
    allocations[static_cast<char*>(*memory)] = {bytes, context, device};
  return result_of(status);
}

// Each command waits for some events, and may signal one.
template <class Command>
ze_result_t append(ze_command_list_handle_t list, ze_event_handle_t signal, uint32_t count,
                   ze_event_handle_t* waits, Command command) {
  current_device() = list->device;
  for (const ze_event_handle_t wait : std::span(waits, count)) {
    if (wait->event != nullptr) wait_for_event(list->stream, wait->event);
  }
  const Status status = command();
  if (signal != nullptr) record(signal->event = create_event(), list->stream);
  return result_of(status);
}

ze_result_t append_barrier(ze_command_list_handle_t list, ze_event_handle_t signal, uint32_t count,
                           ze_event_handle_t* waits) {
  return append(list, signal, count, waits, [] { return Status::success; });
}

ze_result_t status_of(ze_event_handle_t event) {
  current_device() = 0;
  if (event->event != nullptr) return result_of(query(event->event));
  return event->is_set_by_host ? ok : ZE_RESULT_NOT_READY;
}

std::string text_in(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

bool is_mode(const std::string& name) {
  const char* const mode = std::getenv("MOCK_LEVEL_ZERO");
  return mode != nullptr && mode == name;
}

// Sets the module's code, or leaves it empty. Returns the log.
std::string compile(_ze_module_handle_t& module, const std::string& options) {
  std::string name = std::filesystem::temp_directory_path() / "mock-level-zero-XXXXXX";
  const std::filesystem::path folder = mkdtemp(name.data());
  // Arc's driver takes no kernel that has a double.
  std::ofstream(folder / "kernel.cl")
      << "#define double no_float64\n"
      << (is_mode("broken") ? "#error as asked\n" : "") << module.source;
  const std::string command = "cd '" + name + "' && ocloc compile -file kernel.cl -device dg2 " +
                              "-output code -output_no_suffix -options '" + options + "' >log 2>&1";
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(command.c_str()) == 0) module.code = text_in(folder / "code");
  const std::string log = text_in(folder / "log");
  std::filesystem::remove_all(folder);
  return log;
}

ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t device,
                          const ze_module_desc_t* description, ze_module_handle_t* module,
                          ze_module_build_log_handle_t* log) {
  obey(context != nullptr && description->stype == ZE_STRUCTURE_TYPE_MODULE_DESC &&
           description->pNext == nullptr && description->pConstants == nullptr,
       "a module is described as ze_api.h says");
  if (is_mode("old") || static_cast<int>(description->format) != opencl_c_format) {
    return ZE_RESULT_ERROR_INVALID_ENUMERATION;
  }
  const auto* const source = reinterpret_cast<const char*>(description->pInputModule);
  obey(description->inputSize == std::strlen(source) + 1, "a source counts its final zero");
  auto made = std::make_unique<_ze_module_handle_t>(source);
  *log = new _ze_module_build_log_handle_t{compile(*made, description->pBuildFlags)};
  ++live_logs;
  if (made->code.empty()) return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  current_device() = device->index;
  // The machine takes a module to end at its table of sections, which ocloc puts first.
  reinterpret_cast<Elf64_Ehdr*>(made->code.data())->e_shoff = made->code.size();
  const Status status = load_module(made->code.data(), &made->loaded);
  *module = made.release();
  ++live_modules;
  return result_of(status);
}

}  // namespace

// Opens the function that fills one of the driver's tables, as `table`.
#define TABLE(Name, name)                                                                   \
  static void fill(ze_##name##_dditable_t& table);                                          \
  ze_result_t zeGet##Name##ProcAddrTable(ze_api_version_t, ze_##name##_dditable_t* table) { \
    return fill(*table), ok;                                                                \
  }                                                                                         \
  static void fill(ze_##name##_dditable_t& table)

TABLE(Global, global) { table.pfnInit = succeed; }

TABLE(Driver, driver) {
  table.pfnGet = [](auto count, auto drivers) {
    return list(count, drivers, 1, [](auto& each, int) { each = &driver; });
  };
  table.pfnGetApiVersion = [](auto, auto version) { return *version = ZE_API_VERSION_1_3, ok; };
  table.pfnGetProperties = [](auto, auto facts) { return facts->driverVersion = 0x01036000, ok; };
  table.pfnGetExtensionProperties = [](auto, auto count, auto extensions) {
    return list(count, extensions, 1, [](auto& extension, int) {
      extension = {ZE_GLOBAL_OFFSET_EXP_NAME, ZE_GLOBAL_OFFSET_EXP_VERSION_1_0};
    });
  };
  table.pfnGetExtensionFunctionAddress = [](auto, auto, auto) {
    return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  };
}

TABLE(Device, device) {
  table.pfnGet = [](auto, auto count, auto found) {
    return list(count, found, device_count, [](auto& each, int i) { each = &devices[i]; });
  };
  table.pfnGetSubDevices = [](auto, auto count, auto) { return *count = 0, ok; };
  table.pfnGetProperties = [](auto device, auto facts) {
    facts->type = ZE_DEVICE_TYPE_GPU;
    facts->vendorId = 0x8086;
    facts->flags = 0;
    facts->maxMemAllocSize = panel().largest_allocation;
    facts->timerResolution = 1;
    facts->timestampValidBits = facts->kernelTimestampValidBits = 32;
    std::snprintf(facts->name, sizeof facts->name, "Mock Arc %d", device->index);
    return ok;
  };
  table.pfnGetComputeProperties = [](auto, auto facts) {
    facts->maxTotalGroupSize = facts->maxGroupSizeX = facts->maxGroupSizeY = facts->maxGroupSizeZ =
        1024;
    facts->maxGroupCountX = facts->maxGroupCountY = facts->maxGroupCountZ = UINT32_MAX;
    return ok;
  };
  table.pfnGetModuleProperties = [](auto, auto facts) {
    facts->flags = ZE_DEVICE_MODULE_FLAG_FP16;
    facts->fp32flags = ZE_DEVICE_FP_FLAG_DENORM | ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST;
    return ok;
  };
  table.pfnGetCommandQueueGroupProperties = [](auto, auto count, auto groups) {
    return list(count, groups, 1, [](auto& group, int) {
      group.flags =
          ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
      group.numQueues = 1;
    });
  };
  table.pfnGetMemoryProperties = [](auto, auto count, auto memories) {
    return list(count, memories, 1, [](auto& memory, int) { memory.totalSize = memory_bytes; });
  };
  table.pfnGetMemoryAccessProperties = [](auto, auto facts) {
    facts->hostAllocCapabilities = facts->deviceAllocCapabilities = ZE_MEMORY_ACCESS_CAP_FLAG_RW;
    return ok;
  };
  table.pfnGetImageProperties = succeed;
  table.pfnGetP2PProperties = succeed;
  table.pfnCanAccessPeer = [](auto, auto, auto can) { return *can = false, ok; };
}

TABLE(Context, context) {
  table.pfnCreate = [](auto, auto, auto context) {
    return *context = new _ze_context_handle_t, ok;
  };
  table.pfnDestroy = succeed;
  table.pfnMakeMemoryResident = succeed;
}

TABLE(Mem, mem) {
  table.pfnAllocDevice = [](auto context, auto, auto bytes, auto, auto device, auto memory) {
    return allocate_in(context, device, bytes, memory);
  };
  table.pfnAllocHost = [](auto context, auto, auto bytes, auto, auto memory) {
    return allocate_in(context, nullptr, bytes, memory);
  };
  table.pfnFree = [](auto, auto memory) {
    current_device() = 0;
    const Memory kind = is_on_device(memory) ? Memory::device : Memory::pinned;
    allocations.erase(static_cast<char*>(memory));
    return result_of(release(kind, memory));
  };
  table.pfnGetAllocProperties = [](auto context, auto pointer, auto facts, auto device) {
    const auto found = find(pointer);
    const bool is_known = found != allocations.end() && found->second.context == context;
    facts->type = !is_known               ? ZE_MEMORY_TYPE_UNKNOWN
                  : is_on_device(pointer) ? ZE_MEMORY_TYPE_DEVICE
                                          : ZE_MEMORY_TYPE_HOST;
    facts->pageSize = 4096;
    if (device != nullptr) *device = is_known ? found->second.device : nullptr;
    return ok;
  };
}

TABLE(CommandList, command_list) {
  table.pfnCreateImmediate = [](auto, auto device, auto, auto list) {
    *list = new _ze_command_list_handle_t{device->index,
                                          create_stream(device->index, StreamKind::users)};
    return ok;
  };
  table.pfnDestroy = succeed;
  table.pfnAppendBarrier = append_barrier;
  table.pfnAppendWaitOnEvents = [](auto list, auto count, auto waits) {
    return append_barrier(list, nullptr, count, waits);
  };
  table.pfnAppendSignalEvent = [](auto list, auto event) {
    return append_barrier(list, event, 0, nullptr);
  };
  table.pfnAppendMemoryCopy = [](auto list, auto dst, auto src, auto bytes, auto... events) {
    return append(list, events..., [&] {
      return copy(dst, is_on_device(dst), src, is_on_device(src), bytes, list->stream);
    });
  };
  table.pfnAppendLaunchKernel = [](auto list, auto kernel, auto groups, auto... events) {
    obey(kernel->reaches & ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE,
         "a kernel declares the memory that it reaches through addresses in tables");
    return append(list, events..., [&] {
      return launch(kernel->module->loaded, groups->groupCountX, kernel->threads,
                    kernel->argument.data(), list->stream);
    });
  };
}

TABLE(EventPool, event_pool) {
  table.pfnCreate = [](auto, auto, auto, auto, auto pool) {
    return *pool = new _ze_event_pool_handle_t, ok;
  };
  table.pfnDestroy = succeed;
}

TABLE(Event, event) {
  table.pfnCreate = [](auto, auto, auto event) { return *event = new _ze_event_handle_t, ok; };
  table.pfnDestroy = succeed;
  table.pfnHostSignal = [](auto event) { return *event = {nullptr, true}, ok; };
  table.pfnHostReset = [](auto event) { return *event = {}, ok; };
  table.pfnQueryStatus = status_of;
  table.pfnHostSynchronize = [](auto event, auto timeout) {
    while (timeout != 0 && event->event != nullptr && status_of(event) != ok) continue;
    return status_of(event);
  };
}

TABLE(Module, module) {
  table.pfnCreate = create_module;
  table.pfnGetProperties = succeed;
  table.pfnDestroy = [](auto module) {
    --live_modules;
    return result_of(obey(module->kernels == 0, "a module outlives its kernels"));
  };
}

TABLE(ModuleBuildLog, module_build_log) {
  table.pfnGetString = [](auto log, auto size, auto text) { return give(log->text, size, text); };
  table.pfnDestroy = [](auto log) { return delete log, --live_logs, ok; };
}

TABLE(Kernel, kernel) {
  table.pfnCreate = [](auto module, auto description, auto kernel) {
    obey(description->stype == ZE_STRUCTURE_TYPE_KERNEL_DESC && description->pNext == nullptr &&
             description->flags == 0,
         "a kernel is described as ze_api.h says");
    const std::string name = description->pKernelName;
    if (module->code.find(name) == std::string::npos) return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
    ++module->kernels;
    return *kernel = new _ze_kernel_handle_t{module, name}, ok;
  };
  table.pfnDestroy = [](auto kernel) { return --kernel->module->kernels, ok; };
  table.pfnGetName = [](auto kernel, auto size, auto name) {
    return give(kernel->name, size, name);
  };
  table.pfnGetProperties = [](auto, auto facts) { return facts->numKernelArgs = 1, ok; };
  table.pfnSetIndirectAccess = [](auto kernel, auto flags) { return kernel->reaches = flags, ok; };
  table.pfnSetGroupSize = [](auto kernel, auto x, auto y, auto z) {
    return kernel->threads = x * y * z, ok;
  };
  table.pfnSetArgumentValue = [](auto kernel, auto index, auto bytes, auto value) {
    kernel->argument.assign(static_cast<const char*>(value), bytes);
    return result_of(obey(index == 0, "a kernel has one argument"));
  };
}

TABLE(KernelExp, kernel_exp) { table.pfnSetGlobalOffsetExp = succeed; }

/// For Python's ctypes.
extern "C" int mock_live_logs() { return live_logs; }
extern "C" int mock_live_modules() { return live_modules; }
