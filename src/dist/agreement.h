// Makes the ranks go on together or fail together. One that threw alone would leave the others
// waiting for its messages for ever.
#pragma once

#include <functional>
#include <string>

#include "restride/detail/dist.h"

namespace restride::dist {

using mpi::detail::Transport;

/// Collective. Each rank runs `prepare`, which checks its arguments and says in words what the rank
/// is about to do. Returns if no rank threw and all said the same, at the cost of one reduction.
/// Otherwise every rank throws: its own exception if it had one, else an Error that names a rank
/// and the cause.
void agree(Transport& transport, const std::function<std::string()>& prepare);

/// What a rank calls instead of agree() when it has failed already. It returns; the others throw.
void refuse(Transport& transport, const Error& error);

}  // namespace restride::dist
