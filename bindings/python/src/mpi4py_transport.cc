// Only mpi4py's compiled methods are called, and no Python code runs between them. So Ctrl-C cannot
// stop an exchange halfway and leave messages flying into memory that is about to be freed.
#include "mpi4py_transport.h"

#include <span>

#include "gil.h"

namespace restride::python {
namespace {

using mpi::detail::Direction;
using mpi::detail::Message;

class Mpi4pyTransport final : public mpi::detail::Transport {
 public:
  explicit Mpi4pyTransport(nb::handle comm)
      : mpi_(nb::module_::import_("mpi4py.MPI")),
        rank_(nb::cast<int>(comm.attr("Get_rank")())),
        size_(nb::cast<int>(comm.attr("Get_size")())),
        comm_(comm.attr("Dup")()) {}

  ~Mpi4pyTransport() override {
    const nb::error_scope keep_pending_error;
    try {
      if (!nb::cast<bool>(mpi_.attr("Is_finalized")())) comm_.attr("Free")();
    } catch (const std::exception&) {
      // Python is exiting and has emptied the module. MPI_Finalize frees the communicator.
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void take_maximum(std::span<int64_t> values) override {
    const GilHold gil;
    reduce(values, "MAX", comm_);
  }

  void sum_on_machine(std::span<int64_t> values) override {
    const GilHold gil;
    const nb::object machine = comm_.attr("Split_type")(mpi_.attr("COMM_TYPE_SHARED"));
    reduce(values, "SUM", machine);
    machine.attr("Free")();
  }

  void start(Direction direction, std::span<const Message> messages) override {
    const GilHold gil;
    const nb::object post = comm_.attr(direction == Direction::send ? "Isend" : "Irecv");
    for (const auto& [peer, data, bytes] : messages) {
      requests(direction).append(post(buffer(data, bytes, "BYTE"), peer, /*tag=*/0));
    }
  }

  void wait(Direction direction) override {
    const GilHold gil;
    mpi_.attr("Request").attr("Waitall")(requests(direction));
    requests(direction).clear();
  }

 private:
  nb::tuple buffer(void* data, size_t bytes, const char* datatype) const {
    return nb::make_tuple(
        checked(PyMemoryView_FromMemory(static_cast<char*>(data), bytes, PyBUF_WRITE)),
        mpi_.attr(datatype));
  }

  void reduce(std::span<int64_t> values, const char* op, nb::handle comm) const {
    comm.attr("Allreduce")(mpi_.attr("IN_PLACE"),
                           buffer(values.data(), values.size_bytes(), "INT64_T"), mpi_.attr(op));
  }

  nb::list& requests(Direction direction) {
    return direction == Direction::send ? sends_ : receives_;
  }

  nb::object mpi_;
  int rank_;
  int size_;
  nb::object comm_;
  nb::list sends_;
  nb::list receives_;
};

}  // namespace

std::shared_ptr<mpi::detail::Transport> make_mpi4py_transport(nb::handle comm) {
  return std::make_shared<Mpi4pyTransport>(comm);
}

}  // namespace restride::python
