// The functions of the C interface, each a thin call of the C++ one.
#include "restride/c_api.h"

#include <algorithm>
#include <cstdio>
#include <string>

#include "arguments.h"
#include "restride/restride.h"
#include "status.h"

using namespace restride;
using namespace restride::c;

struct restride_plan {
  Plan plan;
};

struct restride_bound_plan {
  BoundPlan plan;
};

static_assert(RESTRIDE_VERSION == RESTRIDE_PROJECT_VERSION, "c_api.h must match CMakeLists.txt");

namespace {

// The tensors of a call, sources first, so that the same fault is reported on every compiler.
struct Tensors {
  Tensors(size_t count, const restride_view* srcs, const restride_view* dsts)
      : srcs(to_views(count, srcs, "src")), dsts(to_views(count, dsts, "dst")) {}

  std::vector<View> srcs;
  std::vector<View> dsts;
};

// The body of a function that hands make()'s result to its caller as *handle.
template <class Handle, class Make>
restride_status create(const char* function, Handle** handle, const Make& make) noexcept {
  return guarded(function, [&] {
    require(handle, "the address for the result");
    *handle = nullptr;
    *handle = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new): guarded() does.
  });
}

Plan plan_blocks(size_t count, const restride_block* blocks, DType src, const Permutations& perms,
                 const PlanOptions& options) {
  if (count > 0) require(blocks, "blocks");
  // from_blocks checks the number of permutations before it reads a block.
  const auto read = [&](size_t i, Block& block) {
    block = to_block(blocks[i], i, perms[i], options.fused[0]);
  };
  return Plan::from_blocks(count, read, perms, src, options);
}

}  // namespace

restride_status restride_batched_permute(size_t count, const restride_view* srcs,
                                         const restride_view* dsts, size_t perm_count,
                                         const restride_perm* perms,
                                         const restride_options* options) {
  return guarded(__func__, [&] {
    const Tensors tensors(count, srcs, dsts);
    batched_permute(tensors.srcs, to_permutations(perm_count, perms), tensors.dsts,
                    to_options(options));
  });
}

restride_status restride_batched_copy(size_t count, const restride_view* srcs,
                                      const restride_view* dsts, const restride_options* options) {
  return guarded(__func__, [&] {
    const Tensors tensors(count, srcs, dsts);
    foreach_copy(tensors.dsts, tensors.srcs, to_options(options));
  });
}

restride_status restride_batched_permute_with(size_t count, const restride_view* srcs,
                                              const restride_view* dsts, size_t perm_count,
                                              const restride_perm* perms,
                                              const restride_options* options,
                                              const restride_values* values) {
  return guarded(__func__, [&] {
    const Tensors tensors(count, srcs, dsts);
    const ValueOptions read = to_values(values);
    batched_permute(tensors.srcs, to_permutations(perm_count, perms), tensors.dsts,
                    to_options(options, &read));
  });
}

restride_status restride_batched_copy_with(size_t count, const restride_view* srcs,
                                           const restride_view* dsts,
                                           const restride_options* options,
                                           const restride_values* values) {
  return guarded(__func__, [&] {
    const Tensors tensors(count, srcs, dsts);
    const ValueOptions read = to_values(values);
    foreach_copy(tensors.dsts, tensors.srcs, to_options(options, &read));
  });
}

restride_status restride_permute_sum(size_t count, const restride_term* terms,
                                     const restride_view* dst, const restride_options* options) {
  return guarded(__func__, [&] {
    const std::vector<Term> read = to_terms(count, terms);
    permute_sum(read, to_views(1, dst, "dst")[0], to_options(options));
  });
}

restride_status restride_plan_permute(size_t count, const restride_view* srcs,
                                      const restride_view* dsts, size_t perm_count,
                                      const restride_perm* perms, restride_strategy strategy,
                                      restride_plan** plan) {
  return create(__func__, plan, [&] {
    const Tensors tensors(count, srcs, dsts);
    return Plan::permute(tensors.srcs, to_permutations(perm_count, perms), tensors.dsts,
                         to_strategy(strategy));
  });
}

restride_status restride_plan_blocks(size_t count, const restride_block* blocks,
                                     restride_dtype src_dtype, restride_dtype dst_dtype,
                                     size_t perm_count, const restride_perm* perms,
                                     restride_strategy strategy, restride_plan** plan) {
  return create(__func__, plan, [&] {
    return plan_blocks(count, blocks, to_dtype(src_dtype), to_permutations(perm_count, perms),
                       {.dtype = to_dtype(dst_dtype), .strategy = to_strategy(strategy)});
  });
}

restride_status restride_plan_blocks_with(size_t count, const restride_block* blocks,
                                          restride_dtype src_dtype, restride_dtype dst_dtype,
                                          size_t perm_count, const restride_perm* perms,
                                          const restride_block_options* options,
                                          restride_plan** plan) {
  return create(__func__, plan, [&] {
    return plan_blocks(count, blocks, to_dtype(src_dtype), to_permutations(perm_count, perms),
                       to_plan_options(options, dst_dtype));
  });
}

restride_status restride_plan_groups(size_t count, const restride_group* groups,
                                     restride_dtype src_dtype, restride_dtype dst_dtype,
                                     size_t perm_count, const restride_perm* perms,
                                     const restride_block_options* options, restride_plan** plan) {
  return create(__func__, plan, [&] {
    const Permutations axes = to_permutations(perm_count, perms);
    const PlanOptions read = to_plan_options(options, dst_dtype);
    return Plan::from_groups(to_groups(count, groups, axes, read.fused[0]), axes,
                             to_dtype(src_dtype), read);
  });
}

restride_status restride_plan_inverse(const restride_plan* plan, restride_plan** result) {
  return create(__func__, result, [&] {
    require(plan, "plan");
    return plan->plan.inverse();
  });
}

restride_status restride_plan_adjoint(const restride_plan* plan, restride_plan** result) {
  return create(__func__, result, [&] {
    require(plan, "plan");
    return plan->plan.adjoint();
  });
}

restride_status restride_plan_sizes(const restride_plan* plan, int64_t* src_size,
                                    int64_t* dst_size) {
  return guarded(__func__, [&] {
    require(plan, "plan");
    require(src_size, "src_size");
    require(dst_size, "dst_size");
    *src_size = plan->plan.src_layout(0).count();
    *dst_size = plan->plan.dst_layout(0).count();
  });
}

restride_status restride_plan_with(const restride_plan* plan, const restride_values* values,
                                   restride_plan** result) {
  return create(__func__, result, [&] {
    require(plan, "plan");
    return plan->plan.with_values(to_values(values));
  });
}

restride_status restride_plan_run(const restride_plan* plan, size_t count,
                                  const restride_view* srcs, const restride_view* dsts,
                                  const restride_options* options) {
  return guarded(__func__, [&] {
    require(plan, "plan");
    const Tensors tensors(count, srcs, dsts);
    plan->plan.run(tensors.srcs, tensors.dsts, to_options(options));
  });
}

restride_status restride_plan_explain(const restride_plan* plan, char* text, size_t capacity,
                                      size_t* length) {
  return guarded(__func__, [&] {
    require(plan, "plan");
    const std::string explanation = plan->plan.explain();
    if (capacity > 0) {
      require(text, "text");
      text[explanation.copy(text, capacity - 1)] = '\0';
    }
    if (length != nullptr) *length = explanation.size();
  });
}

restride_status restride_plan_bind(const restride_plan* plan, size_t count,
                                   const restride_view* srcs, const restride_view* dsts,
                                   restride_bound_plan** bound) {
  return create(__func__, bound, [&] {
    require(plan, "plan");
    const Tensors tensors(count, srcs, dsts);
    return plan->plan.bind(tensors.srcs, tensors.dsts);
  });
}

restride_status restride_plan_tuned(const restride_plan* plan, size_t count,
                                    const restride_view* srcs, const restride_view* dsts,
                                    double seconds, void* stream, restride_plan** tuned) {
  return create(__func__, tuned, [&] {
    require(plan, "plan");
    const Tensors tensors(count, srcs, dsts);
    return plan->plan.tuned(tensors.srcs, tensors.dsts, {seconds, stream});
  });
}

restride_status restride_bound_plan_run(const restride_bound_plan* bound,
                                        const restride_options* options) {
  return guarded(__func__, [&] {
    require(bound, "bound");
    bound->plan.run(to_options(options));
  });
}

void restride_plan_destroy(restride_plan* plan) { delete plan; }

void restride_bound_plan_destroy(restride_bound_plan* bound) { delete bound; }

restride_status restride_set_num_threads(int32_t count) {
  return guarded(__func__, [&] { set_num_threads(count); });
}

restride_status restride_get_num_threads(int32_t* count) {
  return guarded(__func__, [&] {
    require(count, "count");
    *count = get_num_threads();
  });
}

restride_status restride_device_count(restride_device_kind kind, int32_t* count) {
  return guarded(__func__, [&] {
    require(count, "count");
    const DeviceKind wanted = to_device_kind(kind);
    *count = static_cast<int32_t>(std::ranges::count(devices(), wanted, &Device::kind));
  });
}

const char* restride_simd() {
  thread_local char name[32] = "unknown";
  guarded(__func__, [] { std::snprintf(name, sizeof name, "%s", build_info().simd.c_str()); });
  return name;
}

int32_t restride_version() { return RESTRIDE_VERSION; }
