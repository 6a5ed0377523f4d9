// Permutes a tensor that is spread over the ranks of an MPI communicator.
//
// Every MPI call is in this header, so it is compiled against the program's own MPI, any of version
// 3 or later, and the library links none. restride.h does not include it.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "restride/detail/dist.h"

namespace restride::mpi {
namespace detail {

/// Traffic over a duplicate of a communicator, where it cannot meet the caller's own.
class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(MPI_Comm comm) {
    if (!is_running()) throw Error(ErrorCode::value, "mpi::Plan: MPI is not initialised");
    int inter = 0;
    if (comm != MPI_COMM_NULL) check(MPI_Comm_test_inter(comm, &inter));
    if (comm == MPI_COMM_NULL || inter != 0) {
      throw Error(ErrorCode::value, "mpi::Plan: comm must be an intracommunicator");
    }
    check(MPI_Comm_rank(comm, &rank_));
    check(MPI_Comm_size(comm, &size_));
    check(MPI_Comm_dup(comm, &comm_));
  }
  ~MpiTransport() override {
    // A plan in main() outlives MPI_Finalize, which has freed everything by then.
    if (is_running()) MPI_Comm_free(&comm_);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void take_maximum(std::span<int64_t> values) override { check(reduce(values, MPI_MAX, comm_)); }

  void sum_on_machine(std::span<int64_t> values) override {
    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    const int status = reduce(values, MPI_SUM, machine);
    MPI_Comm_free(&machine);
    check(status);
  }

  void start(Direction direction, std::span<const Message> messages) override {
    for (const auto& [peer, data, bytes] : messages) {
      MPI_Request* const request = &requests(direction).emplace_back(MPI_REQUEST_NULL);
      check(direction == Direction::send
                ? MPI_Isend(data, bytes, MPI_BYTE, peer, 0, comm_, request)
                : MPI_Irecv(data, bytes, MPI_BYTE, peer, 0, comm_, request));
    }
  }

  void wait(Direction direction) override {
    std::vector<MPI_Request>& started = requests(direction);
    check(MPI_Waitall(static_cast<int>(started.size()), started.data(), MPI_STATUSES_IGNORE));
    started.clear();
  }

 private:
  static bool is_running() {
    int initialized = 0;
    int finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    return initialized != 0 && finalized == 0;
  }

  // Failures come back only under MPI_ERRORS_RETURN; MPI's default is to end the job.
  static void check(int status) {
    if (status == MPI_SUCCESS) return;
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(status, text, &length);
    throw Error(ErrorCode::device, "mpi::Plan: " + std::string(text, length));
  }

  static int reduce(std::span<int64_t> values, MPI_Op op, MPI_Comm comm) {
    return MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T,
                         op, comm);
  }

  std::vector<MPI_Request>& requests(Direction direction) {
    return direction == Direction::send ? sends_ : receives_;
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::vector<MPI_Request> sends_;
  std::vector<MPI_Request> receives_;
};

}  // namespace detail

/// A permute from one distribution over ranks to another, planned once and run many times.
///
///   // Each of 4 ranks has 64 rows of a matrix, and gets 128 rows of its transpose.
///   const mpi::Plan plan({256, 512}, {1, 0}, DType::float64,
///                        {.src_grid = {4, 1}, .dst_grid = {4, 1}}, MPI_COMM_WORLD);
///   plan.run({x, plan.src_layout()}, {y, plan.dst_layout()});
///
/// Building and running are collective. If any rank is given a bad argument, or the ranks disagree,
/// every rank throws Error and none has written anything.
class Plan {
 public:
  /// `shape` is that of the whole source. Axis k of the result is axis perm[k] of the source.
  Plan(const Dims& shape, const Dims& perm, Element src_dtype, const PlanOptions& options,
       MPI_Comm comm = MPI_COMM_WORLD)
      : plan_(std::make_shared<detail::MpiTransport>(comm), shape, perm, src_dtype, options) {}

  /// This rank's part of the whole source, and of the whole result.
  const Box& src_box() const noexcept { return plan_.src_box(); }
  const Box& dst_box() const noexcept { return plan_.dst_box(); }
  /// Those parts in C order. A run takes any strides.
  const Layout& src_layout() const noexcept { return plan_.src_layout(); }
  const Layout& dst_layout() const noexcept { return plan_.dst_layout(); }

  /// Collective: dst = convert(alpha * permute(src) + beta * dst), on this rank's parts, in host
  /// memory. Every rank passes the same options.
  void run(const View& src, const View& dst, const RunOptions& options = {}) const {
    plan_.run(src, dst, options);
  }

  /// The way back: the inverse permutation, with grids and dtypes exchanged. Not collective. The
  /// two plans share a communicator and scratch memory, so only one of them runs at a time.
  Plan inverse() const { return Plan(plan_.inverse()); }

  /// Collective, and done by the destructor too. The communicator and the scratch memory are freed
  /// with the last plan that shares them.
  void close() noexcept { plan_.close(); }

 private:
  explicit Plan(detail::DistPlan plan) : plan_(std::move(plan)) {}

  detail::DistPlan plan_;
};

}  // namespace restride::mpi
