// The C functions through which Python plans a batch with a peer, and times it. The clock is on
// this side, so that a C++ library is not charged for being called from Python.
#include "peer.h"

#include <omp.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <vector>

namespace restride::bench {
namespace {

struct Batch {
  void run_share(size_t index) const {
    for (const Task& task : shares[index]) task();
  }

  void run() const {
    if (shares.size() == 1) return run_share(0);
#pragma omp parallel for schedule(static) num_threads(shares.size())
    for (size_t index = 0; index < shares.size(); ++index) run_share(index);
  }

  std::vector<std::vector<Task>> shares;  // One for each thread across the items.
  int threads_within;
};

// Reads one item's two addresses, rank, shape and permutation, and moves `table` past them.
Item read_item(const int64_t*& table) {
  const auto rank = static_cast<size_t>(table[2]);
  const Item item{reinterpret_cast<const void*>(table[0]),
                  reinterpret_cast<void*>(table[1]),
                  {table + 3, rank},
                  {table + 3 + rank, rank}};
  table += 3 + 2 * rank;
  return item;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* peer_version() {
  static const std::string text = version();
  return text.c_str();
}

/// Thread i of `across` takes the items from cuts[i] to cuts[i + 1]. Returns null if the library
/// does not offer one of them.
void* peer_plan(const int64_t* table, const int64_t* cuts, int64_t across, int64_t within,
                const char* src_dtype, const char* dst_dtype, double alpha, double beta) {
  Operation operation{src_dtype, dst_dtype, alpha, beta, static_cast<int>(within), 0};
  auto batch = std::make_unique<Batch>();
  batch->threads_within = operation.threads;
  omp_set_num_threads(operation.threads);
  for (int64_t thread = 0; thread < across; ++thread) {
    operation.caller = thread;
    std::vector<Task>& share = batch->shares.emplace_back();
    for (int64_t i = cuts[thread]; i < cuts[thread + 1]; ++i) {
      if (!share.emplace_back(plan(read_item(table), operation))) return nullptr;
    }
  }
  return batch.release();
}

/// The seconds that `repeats` runs take.
double peer_time(const void* planned, int64_t repeats) {
  const auto& batch = *static_cast<const Batch*>(planned);
  omp_set_num_threads(batch.threads_within);
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < repeats; ++i) batch.run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void peer_free(void* planned) { delete static_cast<Batch*>(planned); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace restride::bench
