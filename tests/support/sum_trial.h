// Random sums and groups, checked against the reference. All their tensors lie in one piece of
// memory, where they may overlap, and every byte of it is compared.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/trial.h"

namespace restride::testing {

/// The elements that a trial chooses among, and the most in one of its tensors.
struct SumLimits {
  std::vector<Element> srcs;
  std::vector<Element> dsts;
  int64_t elements;
  bool has_scalars = true;
  bool is_aligned = false;
};

class SumTrial {
 public:
  /// Does the work on a copy of the memory that starts here.
  using Work = std::function<void(std::byte* start, Device device)>;
  /// Calls the work on that memory, or on a copy that it then brings back.
  using Runner = std::function<void(const View& memory, const Work& work)>;

  static SumTrial of_sum(uint64_t seed, const SumLimits& limits);
  static SumTrial of_groups(uint64_t seed, const SumLimits& limits);

  /// Empty if every byte is right; else what went wrong. By default it runs on the CPU.
  std::string check(const Runner& runner = nullptr) const;

  /// A tensor, by its offset in the memory.
  struct Place {
    int64_t offset;
    Layout layout;
  };

 private:
  std::string name_;
  std::vector<std::byte> before_;
  std::vector<std::byte> expected_;
  std::vector<Place> results_;
  Work work_;
};

}  // namespace restride::testing
