"""
Permutes, converts and scales a whole batch of arrays in one pass over memory. See
[`batched_permutedims`](@ref), [`batched_permutedims!`](@ref), [`batched_copyto!`](@ref),
[`plan_batched_permutedims`](@ref) and [`plan_blocks`](@ref).
"""
module Restride

import Libdl
using LinearAlgebra: LinearAlgebra, Adjoint, Transpose

export batched_permutedims, batched_permutedims!, batched_copyto!, plan_batched_permutedims
export plan_blocks, BP_AUTO, BP_ELEMENTWISE, BP_THREADTILE, BP_GROUPTILE

# Each file may use only those above it.
include("library.jl")
include("devices.jl")
include("memory.jl")
include("arguments.jl")
include("values.jl")
include("plans.jl")
include("copies.jl")
include("bound_plans.jl")
include("block_plans.jl")

end
