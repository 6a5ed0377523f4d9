#include "gpu/table_pool.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "restride/error.h"

namespace restride::gpu {
namespace {

// Sizes are powers of two from this one up, so that an idle table often fits the next request.
constexpr size_t smallest_table = 4096;
// Beyond either limit, idle tables are freed. The bytes are those for about 30 GB of tensors.
constexpr size_t max_idle_bytes = size_t{64} << 20;
constexpr size_t max_idle_tables = 1024;
// An event costs about as much as a launch, and an allocation about as much as this many events.
constexpr int followed_launches = 16;

bool is_followed(const TableMemory& memory) { return memory.launches <= followed_launches; }

}  // namespace

TablePool::TablePool(Driver& driver) : driver_(driver), process_(getpid()) {}

bool TablePool::in_own_process() const { return getpid() == process_; }

Table TablePool::take(size_t bytes, bool mirrored) {
  bytes = std::bit_ceil(std::max(bytes, smallest_table));
  TableMemory memory;
  {
    const std::lock_guard lock(idle_mutex_);
    const auto fit = std::find_if(idle_.rbegin(), idle_.rend(), [&](const TableMemory& idle) {
      return idle.bytes == bytes && (idle.host != nullptr) == mirrored && is_followed(idle);
    });
    if (fit != idle_.rend()) {
      memory = {fit->device, fit->host, bytes};
      idle_.erase(std::next(fit).base());
      idle_bytes_ -= bytes;
    }
  }
  if (memory.device == nullptr) memory = allocate(bytes, mirrored);
  return {new TableMemory(memory), [this](const TableMemory* dead) {
            give_back(*dead);
            delete dead;
          }};
}

TableMemory TablePool::allocate(size_t bytes, bool mirrored) {
  trim();
  TableMemory memory{driver_.allocate(bytes), nullptr, bytes};
  try {
    if (mirrored) memory.host = driver_.allocate_host(bytes);
  } catch (const Error&) {
    driver_.release(memory.device);
    throw;
  }
  return memory;
}

void TablePool::give_back(const TableMemory& memory) noexcept {
  if (!in_own_process()) return;  // Some other thread of the parent may have held the mutex.
  const std::lock_guard lock(idle_mutex_);
  idle_.push_back(memory);
  idle_bytes_ += memory.bytes;
}

void TablePool::trim() {
  std::vector<TableMemory> unwanted;
  {
    const std::lock_guard lock(idle_mutex_);
    if (idle_bytes_ <= max_idle_bytes && idle_.size() <= max_idle_tables) return;
    unwanted.swap(idle_);  // All at once, so that the wait for the device is rare.
    idle_bytes_ = 0;
  }
  for (const TableMemory& memory : unwanted) {
    driver_.release(memory.device);
    if (memory.host != nullptr) driver_.release_host(memory.host);
  }
}

void TablePool::keep_while_queued(std::vector<Table> tables, Stream stream) {
  const std::lock_guard lock(queued_mutex_);
  std::erase_if(tables, [](const Table& table) {
    if (is_followed(*table)) ++table->launches;
    return !is_followed(*table);
  });
  if (tables.empty()) return;
  retire_finished();
  Queued queued{driver_.record(stream), std::move(tables)};
  queued_[stream].push_back(std::move(queued));
}

void TablePool::keep_for_ever(const std::vector<Table>& tables) {
  const std::lock_guard lock(queued_mutex_);
  captured_.insert(tables.begin(), tables.end());
}

void TablePool::retire_finished() {
  for (auto stream = queued_.begin(); stream != queued_.end();) {
    std::deque<Queued>& queue = stream->second;
    while (!queue.empty() && driver_.retire(queue.front().event)) queue.pop_front();
    stream = queue.empty() ? queued_.erase(stream) : std::next(stream);
  }
}

}  // namespace restride::gpu
