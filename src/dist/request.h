// What a distributed plan was asked to do, checked. It is the same on every rank.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "restride/detail/dist.h"

namespace restride::dist {

struct Request {
  Dims shape;
  Dims perm;  ///< With no negative axis.
  Dims src_grid;
  Dims dst_grid;
  Element src_dtype;
  Element dst_dtype;
  std::optional<int64_t> max_scratch_bytes;
};

/// Throws Error unless `ranks` ranks can do this.
Request checked_request(const Dims& shape, const Dims& perm, Element src_dtype,
                        const mpi::PlanOptions& options, int ranks);

/// The request that takes the result back to the source.
Request inverse_of(const Request& request);

/// Text that is equal for equal requests alone.
std::string describe(const Request& request);

}  // namespace restride::dist
