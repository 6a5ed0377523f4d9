// Device memory for launch tables. Freeing device memory waits for the device, and is not allowed
// at every moment when a plan can die, so a table that dies only returns to a list on the host.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "gpu/driver.h"

namespace restride::gpu {

struct TableMemory {
  void* device = nullptr;
  void* host = nullptr;  ///< Where a table for one launch is written, on its way to the device.
  size_t bytes = 0;
  int launches = 0;  ///< Counted until the pool stops following them.
};

/// Its memory is reused once the last owner has gone. A launch is an owner until it has finished,
/// which takes an event to find out. A table that many launches read is spared that cost: it is
/// never reused, only freed.
using Table = std::shared_ptr<TableMemory>;

class TablePool {
 public:
  /// The pool must outlive its tables.
  explicit TablePool(Driver& driver);

  /// False in a child of the process that made the pool, where the driver must not be called.
  bool in_own_process() const;

  /// Uninitialised. Only a table that is `mirrored` has host memory.
  Table take(size_t bytes, bool mirrored);
  /// Keeps the tables as they are until the work now queued on `stream` is done.
  void keep_while_queued(std::vector<Table> tables, Stream stream);
  /// For tables that a graph reads: nothing tells us when it has run for the last time.
  void keep_for_ever(const std::vector<Table>& tables);

 private:
  struct Queued {
    Event event;
    std::vector<Table> tables;
  };

  void give_back(const TableMemory& memory) noexcept;
  void retire_finished();
  void trim();
  TableMemory allocate(size_t bytes, bool mirrored);

  Driver& driver_;
  const pid_t process_;

  std::mutex idle_mutex_;
  std::vector<TableMemory> idle_;  // The most recently used last.
  size_t idle_bytes_ = 0;

  std::mutex queued_mutex_;  // Taken before idle_mutex_.
  std::map<Stream, std::deque<Queued>> queued_;
  std::set<Table> captured_;
};

}  // namespace restride::gpu
