#include "dist/request.h"

#include <algorithm>

#include "core/layout.h"
#include "core/permutation.h"
#include "restride/detail/message.h"

namespace restride::dist {
namespace {

void check_grid(const char* name, const Dims& grid, const Dims& shape, int ranks) {
  if (grid.size() != shape.size()) {
    fail(ErrorCode::value, name, ' ', grid, " has ", grid.size(), " axes, but shape ", shape,
         " has ", shape.size());
  }
  int64_t product = 1;
  bool fits = true;
  for (const int64_t slices : grid) {
    fits = fits && slices >= 1 && !__builtin_mul_overflow(product, slices, &product);
  }
  if (!fits || product != ranks) {
    fail(ErrorCode::value, name, " is ", grid, "; it needs positive numbers whose product is ",
         ranks, ", the number of ranks");
  }
}

void check_scratch(const Request& request) {
  // Room to send one element while another arrives.
  const int64_t least = 2 * int64_t{std::max({request.src_dtype.size, request.dst_dtype.size, 1})};
  if (request.max_scratch_bytes.value_or(least) < least) {
    fail(ErrorCode::value, "max_scratch_bytes is ", request.max_scratch_bytes.value_or(least),
         "; it needs to be at least ", least, ", the size of two elements");
  }
}

std::string describe(Element element) {
  return concat(element.negated ? "negated " : "", element.conjugated ? "conjugated " : "",
                element);
}

}  // namespace

Request checked_request(const Dims& shape, const Dims& perm, Element src_dtype,
                        const mpi::PlanOptions& options, int ranks) {
  const Element dst_dtype = options.dtype.value_or(src_dtype);
  // The whole tensor is never allocated, but its size must fit, and then so does every box's.
  contiguous_layout(shape, src_dtype, lone_tensor);
  contiguous_layout(shape, dst_dtype, lone_tensor);

  Request request{.shape = shape,
                  .perm = checked_permutation(perm, shape, lone_tensor),
                  .src_grid = options.src_grid,
                  .dst_grid = options.dst_grid,
                  .src_dtype = src_dtype,
                  .dst_dtype = dst_dtype,
                  .max_scratch_bytes = options.max_scratch_bytes};
  check_grid("src_grid", request.src_grid, shape, ranks);
  check_grid("dst_grid", request.dst_grid, permuted(shape, request.perm), ranks);
  check_scratch(request);
  return request;
}

Request inverse_of(const Request& request) {
  return {.shape = permuted(request.shape, request.perm),
          .perm = inverse_permutation(request.perm),
          .src_grid = request.dst_grid,
          .dst_grid = request.src_grid,
          .src_dtype = request.dst_dtype,
          .dst_dtype = request.src_dtype,
          .max_scratch_bytes = request.max_scratch_bytes};
}

std::string describe(const Request& request) {
  const auto& scratch = request.max_scratch_bytes;
  return concat("shape ", request.shape, ", perm ", request.perm, ", ", describe(request.src_dtype),
                " on grid ", request.src_grid, " to ", describe(request.dst_dtype), " on grid ",
                request.dst_grid, scratch ? concat(", max_scratch_bytes ", *scratch) : "");
}

}  // namespace restride::dist
