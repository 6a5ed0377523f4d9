#include "gpu/rtc.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

constexpr int oldest_cuda = 11;

// The highest compute capability that an NVRTC knows, up to this one; or 0.
int nearest_capability(const Library& nvrtc, int capability) {
  int (*count_known)(int*) = nullptr;
  int (*get_known)(int*) = nullptr;
  nvrtc.bind(count_known, "nvrtcGetNumSupportedArchs");
  nvrtc.bind(get_known, "nvrtcGetSupportedArchs");
  int count = 0;
  count_known(&count);
  std::vector<int> known(count);
  get_known(known.data());
  int nearest = 0;
  for (const int each : known) {
    if (each <= capability) nearest = std::max(nearest, each);
  }
  return nearest;
}

Library load_nvrtc_of(int major) {
  std::vector<std::string> folders = folders_from_environment({"CUDA_HOME", "CUDA_PATH"}, "lib64");
  for (const auto& more :
       {wheel_folders({concat("nvidia/cu", major, "/lib"), "nvidia/cuda_nvrtc/lib"}),
        folders_from_environment({"CONDA_PREFIX"}, "lib"),
        {"/usr/local/cuda/lib64"}}) {
    folders.insert(folders.end(), more.begin(), more.end());
  }
  // "11.2" is in the name of every release from 11.2 to 11.8.
  return {{major == 11 ? "libnvrtc.so.11.2" : concat("libnvrtc.so.", major)},
          folders,
          concat("install the CUDA ", major, " toolkit or `pip install ",
                 major > 12 ? concat("'nvidia-cuda-nvrtc==", major, ".*'")
                            : concat("nvidia-cuda-nvrtc-cu", major),
                 "`, or add NVRTC's folder to LD_LIBRARY_PATH")};
}

// Each major release drops some old GPUs. The error is that of the newest one that is missing.
Library load_nvrtc(int cuda_major, int capability) {
  std::string missing;
  for (int major = std::max(cuda_major, oldest_cuda); major >= oldest_cuda; --major) {
    try {
      Library library = load_nvrtc_of(major);
      if (nearest_capability(library, capability) != 0) return library;
    } catch (const Error& error) {
      if (missing.empty()) missing = error.what();
    }
  }
  fail(ErrorCode::device, "no NVRTC here compiles for this GPU", missing.empty() ? "" : ": ",
       missing);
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

Nvrtc::Nvrtc(int cuda_major, int capability) : rtc_(load_nvrtc(cuda_major, capability), "nvrtc") {
  // NVRTC asks the loader for this library by name alone, which fails outside the loader's path.
  const Library& library = rtc_.library();
  int (*version)(int*, int*) = nullptr;
  library.bind(version, "nvrtcVersion");
  int major = 0, minor = 0;
  version(&major, &minor);
  dlopen(concat(library.folder(), "/libnvrtc-builtins.so.", major, ".", minor).c_str(), RTLD_LAZY);
}

Compiled Nvrtc::compile(const Source& source, int capability, bool verbose) const {
  const int nearest = nearest_capability(rtc_.library(), capability);
  if (nearest != capability) return rtc_.compile(source, nvrtc_options("compute_", nearest), "PTX");
  std::vector<std::string> options = nvrtc_options("sm_", capability);
  if (verbose) options.insert(options.end(), {"--ptxas-options=-v", "--generate-line-info"});
  return rtc_.compile(source, options, "CUBIN");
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
  folders.emplace_back("/opt/rocm/lib");
  return folders;
}

}  // namespace restride::gpu
