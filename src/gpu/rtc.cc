#include "gpu/rtc.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

constexpr int oldest_cuda = 12;

Library load_nvrtc(int cuda_major) {
  std::vector<std::string> names;
  std::vector<std::string> folders = folders_from_environment({"CUDA_HOME", "CUDA_PATH"}, "lib64");
  for (int major = cuda_major; major >= oldest_cuda; --major) {
    names.push_back(concat("libnvrtc.so.", major));
    folders.push_back(wheel_folder(concat("nvidia/cu", major, "/lib")));
  }
  names.emplace_back("libnvrtc.so.11.2");  // The name in every release from 11.2 to 11.8.
  folders.push_back(wheel_folder("nvidia/cuda_nvrtc/lib"));
  for (std::string& folder : folders_from_environment({"CONDA_PREFIX"}, "lib")) {
    folders.push_back(std::move(folder));
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return {names, folders,
          concat("install the CUDA toolkit or `pip install ",
                 cuda_major > 12 ? concat("'nvidia-cuda-nvrtc==", cuda_major, ".*'")
                                 : concat("nvidia-cuda-nvrtc-cu", cuda_major),
                 "`, or add NVRTC's folder to LD_LIBRARY_PATH")};
}

Library load_hiprtc(const std::string& folder) {
  std::vector<std::string> folders = rocm_folders();
  std::vector<std::string> names = {"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"};
  // One from another release of ROCm would bring a second runtime with it.
  for (const std::string& name : names) {
    const std::string beside = concat(folder, "/", name);
    if (access(beside.c_str(), R_OK) == 0) return {{beside}, {}, "repair this copy of ROCm"};
  }
  return {names, folders, "install ROCm 6 or later, or set ROCM_PATH"};
}

// No fused multiply-add, as on the CPU. Subnormals are kept by default.
std::vector<std::string> nvrtc_options(const char* target, int capability) {
  return {concat("--gpu-architecture=", target, capability), "--fmad=false"};
}

}  // namespace

Rtc::Rtc(Library library, std::string prefix)
    : library_(std::move(library)), prefix_(std::move(prefix)) {
  library_.bind(create_, prefix_ + "CreateProgram");
  library_.bind(compile_, prefix_ + "CompileProgram");
  library_.bind(destroy_, prefix_ + "DestroyProgram");
  library_.bind(error_string_, prefix_ + "GetErrorString");
}

void Rtc::check(int result, const char* doing) const {
  if (result != 0) fail(ErrorCode::device, prefix_, " failed ", doing, ": ", error_string_(result));
}

std::string Rtc::fetch(Program program, const std::string& what) const {
  int (*get_size)(Program, size_t*) = nullptr;
  int (*get)(Program, char*) = nullptr;
  library_.bind(get_size, concat(prefix_, "Get", what, "Size"));
  library_.bind(get, concat(prefix_, "Get", what));
  size_t size = 0;
  check(get_size(program, &size), "to give its result");
  std::string bytes(size, '\0');
  if (size != 0) check(get(program, bytes.data()), "to give its result");
  return bytes;
}

Compiled Rtc::compile(const Source& source, const std::vector<std::string>& options,
                      const std::string& product) const {
  Program program = nullptr;
  check(create_(&program, source.text.c_str(), "restride.cu", 0, nullptr, nullptr), "to start");
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, destroy_);
  std::vector<const char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(), &std::string::c_str);
  const int result = compile_(program, static_cast<int>(arguments.size()), arguments.data());
  std::string log = fetch(program, "ProgramLog");
  log.resize(std::min(log.size(), log.find('\0')));
  if (result != 0) {
    fail(ErrorCode::device, prefix_, " did not compile the kernel: ", error_string_(result), "\n",
         log);
  }
  return {fetch(program, product), prefix_ == "nvrtc" ? fetch(program, "PTX") : "", std::move(log)};
}

Nvrtc::Nvrtc(int cuda_major) : rtc_(load_nvrtc(cuda_major), "nvrtc") {
  const Library& library = rtc_.library();
  int (*version)(int*, int*) = nullptr;
  int (*count_capabilities)(int*) = nullptr;
  int (*get_capabilities)(int*) = nullptr;
  library.bind(version, "nvrtcVersion");
  library.bind(count_capabilities, "nvrtcGetNumSupportedArchs");
  library.bind(get_capabilities, "nvrtcGetSupportedArchs");
  int count = 0;
  count_capabilities(&count);
  capabilities_.resize(count);
  get_capabilities(capabilities_.data());

  // NVRTC asks the loader for this library by name alone, which fails outside the loader's path.
  int major = 0, minor = 0;
  version(&major, &minor);
  dlopen(concat(library.folder(), "/libnvrtc-builtins.so.", major, ".", minor).c_str(), RTLD_LAZY);
}

Compiled Nvrtc::compile(const Source& source, int capability) const {
  if (std::ranges::count(capabilities_, capability) == 0) return compile_to_ptx(source, capability);
  std::vector<std::string> options = nvrtc_options("sm_", capability);
  options.emplace_back("--ptxas-options=-v");  // Registers and spills, for the log.
  return rtc_.compile(source, options, "CUBIN");
}

Compiled Nvrtc::compile_to_ptx(const Source& source, int capability) const {
  int nearest = 0;
  for (const int known : capabilities_) {
    if (known <= capability) nearest = std::max(nearest, known);
  }
  if (nearest == 0) {
    fail(ErrorCode::device, "the NVRTC in ", rtc_.library().folder(),
         " no longer compiles for compute capability ", capability / 10, ".", capability % 10);
  }
  return rtc_.compile(source, nvrtc_options("compute_", nearest), "PTX");
}

Hiprtc::Hiprtc(const std::string& folder) : rtc_(load_hiprtc(folder), "hiprtc") {}

Compiled Hiprtc::compile(const Source& source, const std::string& architecture) const {
  const std::vector<std::string> options = {"--offload-arch=" + architecture, "-O3",
                                            "-ffp-contract=off",
                                            "-fno-gpu-flush-denormals-to-zero"};
  return rtc_.compile(source, options, "Code");
}

std::vector<std::string> rocm_folders() {
  std::vector<std::string> folders =
      folders_from_environment({"ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"}, "lib");
  // PyTorch may be imported later, and then brings this copy whichever one we took.
  folders.insert(folders.begin(), wheel_folder("torch/lib"));
  folders.emplace_back("/opt/rocm/lib");
  return folders;
}

}  // namespace restride::gpu
