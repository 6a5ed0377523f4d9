#include "plan/backend.h"

#include <atomic>
#include <bit>

namespace restride {

namespace {

// CUDA and HIP agree on these handles. Those of other streams are aligned addresses.
constexpr uintptr_t legacy = 1, per_thread = 2;

StreamId own_stream() noexcept {
  static constinit std::atomic<uintptr_t> threads{0};
  thread_local const auto own = StreamId{2 * ++threads + 1};
  return own;
}

}  // namespace

StreamId id_of(Stream stream) noexcept {
  const auto handle = reinterpret_cast<uintptr_t>(stream);
  if (handle == legacy) return StreamId::default_stream;
  return handle == per_thread ? own_stream() : StreamId{handle};
}

std::optional<Stream> handle_of(StreamId id) noexcept {
  const uintptr_t handle = id == own_stream() ? per_thread : static_cast<uintptr_t>(id);
  if (handle % 2 != 0) return std::nullopt;
  return std::bit_cast<Stream>(handle);
}

int& KeepHeld::depth() noexcept {
  thread_local int depth = 0;
  return depth;
}

std::unique_ptr<Binding> Program::bind(Buffers buffers) const {
  struct Bound final : Binding {
    Bound(const Program& program, Buffers buffers) : program(program), buffers(buffers) {}
    int run(const RunOptions& options) const override { return program.run(buffers, options); }

    const Program& program;
    Buffers buffers;
  };
  return std::make_unique<Bound>(*this, buffers);
}

std::vector<std::shared_ptr<void>> Backend::allocate_each(std::span<const int64_t> bytes,
                                                          std::optional<Stream> stream) {
  std::vector<std::shared_ptr<void>> each;
  each.reserve(bytes.size());
  for (const int64_t size : bytes) each.push_back(allocate(size, stream));
  return each;
}

}  // namespace restride
