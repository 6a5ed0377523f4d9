// Makes memory and threads run out. The linker sends the program's requests for them here.
#pragma once

#include <atomic>
#include <cstdint>

namespace restride::testing {

class Supply {
 public:
  /// Grants `granted` more requests, refuses the next `refused`, and then grants all again.
  void ration(int64_t granted, int64_t refused) {
    refused_ = refused;
    left_ = granted;
  }
  /// Ends the rationing. True if a request was refused.
  bool restore() { return left_.exchange(INT64_MAX) < 0; }

  bool grants() {
    // Relaxed, or every allocation would order the threads and hide their races from TSan.
    const int64_t left = left_.fetch_sub(1, std::memory_order_relaxed);
    return left > 0 || -left >= refused_;
  }

 private:
  std::atomic<int64_t> left_{INT64_MAX};
  std::atomic<int64_t> refused_{0};
};

extern Supply memory_supply;
extern Supply thread_supply;

}  // namespace restride::testing
