# Plans that are tied to their arrays, so that a run has almost nothing to check.

"What [`bind`](@ref) returns."
mutable struct BoundPlan{D<:Pinned,S<:Pinned}
    handle::Ptr{Cvoid}
    const dsts::D
    const srcs::S
    const plan::Plan  # It holds the scale and the shift.
end

Base.cconvert(::Type{Ptr{Cvoid}}, bound::BoundPlan) = bound
Base.unsafe_convert(::Type{Ptr{Cvoid}}, bound::BoundPlan) = bound.handle
# A copy would hold new arrays, while its handle still wrote to the old ones.
function Base.deepcopy_internal(::BoundPlan, ::IdDict)
    throw(ArgumentError("a bound plan cannot be copied; bind the plan to the copied arrays"))
end

function destroy(bound::BoundPlan)
    handle, bound.handle = bound.handle, C_NULL
    @ccall librestride.restride_bound_plan_destroy(handle::Ptr{Cvoid})::Cvoid
end

"""
    bind(plan, dsts, srcs) -> run
    run(; alpha = 1, beta = 0, conj = false, stream)

Checks the arrays against the plan once, and holds them alive. This is the fastest way to move many
small arrays again and again.

```jldoctest
julia> a, b = [[1 2]], [[0; 0;;]]; bind(plan_batched_permutedims(a, (2, 1)), b, a)(); b
1-element Vector{Matrix{Int64}}:
 [1; 2;;]
```
"""
function Base.bind(plan::Plan, dsts, srcs)
    to, from = views_for(plan, dsts, srcs, false)
    handle = Ref{Ptr{Cvoid}}()
    check(@ccall librestride.restride_plan_bind(
        plan::Ptr{Cvoid}, length(from)::Csize_t, from::Ptr{CView}, to::Ptr{CView},
        handle::Ptr{Ptr{Cvoid}},
    )::Int32)
    return finalizer(destroy, BoundPlan(handle[], Pinned(to), Pinned(from), plan))
end

function (bound::BoundPlan)(; conj = false, keywords...)
    srcs = bound.srcs.arrays
    check_unmoved(bound.dsts, "dsts")
    check_unmoved(bound.srcs, "srcs")
    check_unmoved(bound.plan.operands, "scale and shift")
    conj && foreach(check_conjugable, srcs, eachindex(srcs))
    options = Options(srcs; conj, keywords...)
    check(@long_ccall librestride.restride_bound_plan_run(
        bound::Ptr{Cvoid}, options::Ptr{COptions}
    )::Int32)
    return nothing
end

function Base.show(io::IO, bound::BoundPlan)
    return print(io, "Restride.BoundPlan for $(length(bound.srcs.arrays)) arrays")
end
