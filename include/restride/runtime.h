// Settings and facts of the whole process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "restride/export.h"

namespace restride {

/// The most threads that one call on the CPU uses, its caller included. The default is
/// RESTRIDE_NUM_THREADS, else OMP_NUM_THREADS, else the cores that affinity and cgroups allow.
RESTRIDE_API int get_num_threads();
/// Throws Error unless 1 <= count <= 1024.
RESTRIDE_API void set_num_threads(int count);

struct BuildInfo {
  std::string version;
  std::string simd;                   ///< The instruction set in use; "none" without Highway.
  std::vector<std::string> backends;  ///< The kinds of device that this build can drive.
};

RESTRIDE_API BuildInfo build_info();

/// Counts the work of all threads, from its construction until stop() or its destruction.
class RESTRIDE_API Profile {
 public:
  struct Counts {
    int64_t copies = 0;    ///< Passes over memory: one for a whole batch.
    int64_t launches = 0;  ///< GPU kernel launches.
    int64_t bytes = 0;     ///< Bytes read plus bytes written.
  };

  Profile() noexcept;
  ~Profile() { stop(); }
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  Counts counts() const noexcept;
  void stop() noexcept;

 private:
  Counts start_;
  std::optional<Counts> end_;
};

}  // namespace restride
