"""
Permutes, converts and scales a whole batch of arrays in one pass over memory. See
[`batched_permutedims`](@ref), [`batched_permutedims!`](@ref), [`batched_copyto!`](@ref),
[`permutedims_sum!`](@ref), [`plan_batched_permutedims`](@ref), [`plan_blocks`](@ref) and
[`plan_groups`](@ref).
"""
module Restride

import Libdl
using LinearAlgebra: LinearAlgebra, Adjoint, Transpose

export batched_permutedims, batched_permutedims!, batched_copyto!, plan_batched_permutedims
export permutedims_sum, permutedims_sum!, plan_blocks, plan_groups
export BP_AUTO, BP_ELEMENTWISE, BP_THREADTILE, BP_GROUPTILE

# Each file may use only those above it.
include("library.jl")
include("devices.jl")
include("memory.jl")
include("arguments.jl")
include("values.jl")
include("plans.jl")
include("copies.jl")
include("sums.jl")
include("bound_plans.jl")
include("blocks.jl")
include("block_plans.jl")

end
