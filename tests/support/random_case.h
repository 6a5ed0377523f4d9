// Random batches, made to reach the edges of the planner and the kernels.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "support/trial.h"

namespace restride::testing {

/// Gives a number in [0, bound): from a seeded generator, or from a fuzzer's bytes.
using Choose = std::function<int64_t(int64_t bound)>;

Choose seeded(uint64_t seed);

/// RESTRIDE_TEST_ROUNDS, or 1. It multiplies the number of random cases, for a longer search.
uint64_t test_rounds();

/// Every dtype but `opaque`.
std::vector<DType> all_dtypes();

/// False for the dtypes that cannot be stored negated.
bool has_sign(DType dtype);

struct CaseLimits {
  int64_t items;
  int64_t elements;  ///< Of one item, roughly.
  bool plain;        ///< No conversion and no scaling.
};

Case random_case(const Choose& choose, CaseLimits limits);

/// Gives most of its copies a scale, a shift or both, and the batch a rule for its casts.
Case with_random_values(const Choose& choose, Case batch);

/// Scales for the whole, for each row, column, element and block, of a result of rank 2.
std::vector<Copy> with_each_kind_of_scale(const Copy& copy);

}  // namespace restride::testing
