// Moves a distributed plan's bytes through mpi4py, so that the extension links no MPI.
#pragma once

#include <memory>

#include "errors.h"
#include "restride/detail/dist.h"

namespace restride::python {

/// Collective: a transport over a duplicate of `comm`, an MPI.Intracomm. Call it with the GIL held.
/// Hold it to destroy the transport too. Its other functions take the GIL themselves.
std::shared_ptr<mpi::detail::Transport> make_mpi4py_transport(nb::handle comm);

}  // namespace restride::python
