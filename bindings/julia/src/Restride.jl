"""
Permutes, converts and scales a whole batch of arrays in one pass over memory. See
[`batched_permutedims`](@ref), [`batched_permutedims!`](@ref), [`batched_copyto!`](@ref) and
[`plan_batched_permutedims`](@ref).
"""
module Restride

import Libdl
using LinearAlgebra: LinearAlgebra, Adjoint, Transpose

export batched_permutedims, batched_permutedims!, batched_copyto!, plan_batched_permutedims

# Each file may use only those above it.
include("library.jl")
include("devices.jl")
include("arguments.jl")
include("values.jl")
include("copies.jl")
include("plans.jl")
include("bound_plans.jl")

end
