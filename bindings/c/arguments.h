// Turns the C interface's arguments into the C++ interface's. Each function throws Error for what
// C++'s types could not have expressed: null pointers, negative counts, unknown numbers and flags.
// All other checks are the library's.
#pragma once

#include <cstddef>
#include <vector>

#include "restride/c_api.h"
#include "restride/restride.h"

namespace restride::c {

/// Throws unless `pointer` is set. `name` is the argument's.
void require(const void* pointer, const char* name);

/// `list` is "src" or "dst".
std::vector<View> to_views(size_t count, const restride_view* views, const char* list);
Permutations to_permutations(size_t count, const restride_perm* perms);
RunOptions to_options(const restride_options* options, const ValueOptions* values = nullptr);
ValueOptions to_values(const restride_values* values);
Strategy to_strategy(restride_strategy strategy);
DeviceKind to_device_kind(restride_device_kind kind);
/// Refuses RESTRIDE_OPAQUE, which has no size of its own.
DType to_dtype(restride_dtype dtype);
std::vector<Term> to_terms(size_t count, const restride_term* terms);
PlanOptions to_plan_options(const restride_block_options* options, restride_dtype dst_dtype);
/// `fused` is as in PlanOptions.
Block to_block(const restride_block& block, size_t index, const Dims& perm, const Dims& fused);
std::vector<Group> to_groups(size_t count, const restride_group* groups, const Permutations& perms,
                             const Dims& fused);

}  // namespace restride::c
