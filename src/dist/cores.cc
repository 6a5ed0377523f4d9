#include "dist/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

#include "cpu/threads/count.h"

namespace restride::dist {
namespace {

// One flag for each core. Where affinity is unknown, every rank is taken to run anywhere.
std::vector<int64_t> allowed_cores() {
  std::vector<int64_t> allowed(cpu::max_threads, 1);
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) {
    for (size_t core = 0; core < allowed.size(); ++core) allowed[core] = CPU_ISSET(core, &set);
  }
#endif
  return allowed;
}

// MPI cannot ask about ranks outside a communicator without their help, but the launchers of Open
// MPI and of the MPICH family say how many they started on this machine. 0 under any other.
int64_t ranks_launched_here() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (const char* const text = std::getenv(name)) return std::strtoll(text, nullptr, 10);
  }
  return 0;
}

}  // namespace

int core_share(const Neighbours& neighbours) {
  double share = 0;
  for (const int64_t ranks : neighbours.ranks_on_my_cores)
    share += 1.0 / static_cast<double>(ranks);
  constexpr double rounding_slack = 1e-6;  // Six thirds must make 2.
  const int64_t threads = std::min(static_cast<int64_t>(share + rounding_slack),
                                   neighbours.cores_of_machine / neighbours.ranks_on_machine);
  return static_cast<int>(std::max<int64_t>(threads, 1));
}

int find_core_share(mpi::detail::Transport& transport) {
  const std::vector<int64_t> allowed = allowed_cores();
  std::vector<int64_t> counts = allowed;
  counts.push_back(1);  // Counts the ranks themselves.
  transport.sum_on_machine(counts);

  std::vector<int64_t> ranks_on_my_cores;
  for (size_t core = 0; core < allowed.size(); ++core) {
    if (allowed[core] != 0) ranks_on_my_cores.push_back(counts[core]);
  }
  // Fewer cores than affinity allows means a quota, which a job's ranks on a machine share.
  const int usable = cpu::usable_cores();
  const bool has_quota = usable < std::ssize(ranks_on_my_cores);
  return core_share({.ranks_on_my_cores = std::move(ranks_on_my_cores),
                     .ranks_on_machine = std::max(counts.back(), ranks_launched_here()),
                     .cores_of_machine = has_quota ? usable : std::thread::hardware_concurrency()});
}

}  // namespace restride::dist
