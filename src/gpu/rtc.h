// NVRTC and hipRTC, which compile the kernel at run time. Neither needs a GPU.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "gpu/library.h"
#include "gpu/source.h"

namespace restride::gpu {

struct Compiled {
  std::string code;      ///< What the driver loads as a module.
  std::string assembly;  ///< PTX, from NVRTC alone.
  std::string log;
};

/// The calls that the two libraries share, but for their prefix.
class Rtc {
 public:
  Rtc(Library library, std::string prefix);

  const Library& library() const { return library_; }
  /// `product` names the pair of functions that fetch the result: "CUBIN", "PTX" or "Code".
  /// Throws Error, with the compiler's log, if the source does not compile.
  Compiled compile(const Source& source, const std::vector<std::string>& options,
                   const std::string& product) const;

 private:
  using Program = void*;

  std::string fetch(Program program, const std::string& what) const;
  void check(int result, const char* doing) const;

  Library library_;
  std::string prefix_;
  int (*create_)(Program*, const char*, const char*, int, const char* const*, const char* const*);
  int (*compile_)(Program, int, const char* const*);
  int (*destroy_)(Program*);
  const char* (*error_string_)(int);
};

class Nvrtc {
 public:
  /// Loads the newest NVRTC that compiles for a compute capability such as 90, and whose code a
  /// driver of this major CUDA version runs.
  Nvrtc(int cuda_major, int capability);

  /// Machine code. For a capability that this NVRTC does not know, PTX for the nearest below it,
  /// which the driver then compiles. If `verbose`, which NVRTC 11.2 rejects, the log has the
  /// registers and the code has its lines.
  Compiled compile(const Source& source, int capability, bool verbose = false) const;

 private:
  Rtc rtc_;
};

class Hiprtc {
 public:
  /// Looks first in `folder`, beside the HIP runtime.
  explicit Hiprtc(const std::string& folder);

  /// For an architecture such as "gfx942" or "gfx90a:sramecc+:xnack-".
  Compiled compile(const Source& source, const std::string& architecture) const;

 private:
  Rtc rtc_;
};

/// Where ROCm's libraries may be, apart from the loader's own path.
std::vector<std::string> rocm_folders();

}  // namespace restride::gpu
