# Batches that are planned once and run many times.

"What [`plan_batched_permutedims`](@ref) returns. `display` it to see how it will run."
mutable struct Plan
    handle::Ptr{Cvoid}
    const perms::Perms
    const result_types::Vector{DataType}
    const operands::Pinned{Vector{Any}}  # The arrays among its scales and shifts.
end

# A ccall that is given the plan, and not just its handle, holds it alive.
Base.cconvert(::Type{Ptr{Cvoid}}, plan::Plan) = plan
Base.unsafe_convert(::Type{Ptr{Cvoid}}, plan::Plan) = plan.handle
# A plan never changes, and a copy's handle would dangle once the original is collected.
Base.deepcopy_internal(plan::Plan, ::IdDict) = plan

function destroy(plan::Plan)
    handle, plan.handle = plan.handle, C_NULL
    @ccall librestride.restride_plan_destroy(handle::Ptr{Cvoid})::Cvoid
end

function like(plan::Plan, handle)
    return finalizer(destroy, Plan(handle, plan.perms, plan.result_types, plan.operands))
end

"""
    plan_batched_permutedims([dsts,] srcs, perm; strategy = :auto)

Plans [`batched_permutedims!`](@ref) for any arrays with the sizes, strides and element types of
these; without `dsts`, for dense results. `strategy` chooses the GPU kernel: `:auto`,
`:elementwise`, `:threadtile` or `:grouptile`, which are also named `BP_AUTO` and so on. It also
takes `scale`, `shift`, `scale_block`,
`rounding` and `saturate`, and each run reads the values that those arrays have then. A plan holds
no other array, and many tasks may run it at once, in any of these ways:

    plan * srcs
    mul!(dsts, plan, srcs, alpha, beta)
    batched_permutedims(srcs, plan; alpha, conj, stream)
    batched_permutedims!(dsts, srcs, plan; alpha, beta, conj, stream)

To run it on the same arrays again and again, [`bind`](@ref) it.
"""
function plan_batched_permutedims(dsts, srcs, perm; strategy = :auto, keywords...)
    to, from = Views(dsts, "dsts"), Views(srcs, "srcs")
    values, others = take_values(to; keywords...)
    isempty(others) || throw(ArgumentError("a plan takes no keyword $(first(keys(others)))"))
    perms = Perms(perm, length(from))
    check_pairs(to, from, perms, false)
    handle = Ref{Ptr{Cvoid}}()
    check(@ccall librestride.restride_plan_permute(
        length(from)::Csize_t, from::Ptr{CView}, to::Ptr{CView},
        length(perms)::Csize_t, perms::Ptr{CPerm},
        number_of(strategy, STRATEGIES, "strategy")::Int32, handle::Ptr{Ptr{Cvoid}},
    )::Int32)
    plan = Plan(handle[], perms, map(eltype, to.arrays), pinned_operands(values))
    finalizer(destroy, plan)
    values === nothing && return plan
    check(@ccall librestride.restride_plan_with(
        plan::Ptr{Cvoid}, values::Ptr{CValues}, handle::Ptr{Ptr{Cvoid}}
    )::Int32)
    return like(plan, handle[])
end

function plan_batched_permutedims(srcs, perm; keywords...)
    arrays = checked_arrays(srcs, "srcs")
    perms = Perms(perm, length(arrays))
    dsts = [
        DeviceView{eltype(src)}(0, permuted_size(src, perms, i), device(first(stored(src)))) for
        (i, src) in enumerate(arrays)
    ]
    return plan_batched_permutedims(dsts, arrays, perm; keywords...)
end

function views_for(plan::Plan, dsts, srcs, conj)
    to, from = Views(dsts, "dsts"), Views(srcs, "srcs")
    check_length(length(plan.result_types), length(from), "the plan")
    check_pairs(to, from, plan.perms, conj)
    check_unmoved(plan.operands, "scale and shift")
    return to, from
end

function batched_permutedims!(dsts, srcs, plan::Plan; conj = false, keywords...)
    to, from = views_for(plan, dsts, srcs, conj)
    options = Options(from.arrays; conj, keywords...)
    check(@long_ccall librestride.restride_plan_run(
        plan::Ptr{Cvoid}, length(from)::Csize_t, from::Ptr{CView}, to::Ptr{CView},
        options::Ptr{COptions},
    )::Int32)
    return dsts
end

function LinearAlgebra.mul!(dsts, plan::Plan, srcs, alpha, beta)
    return batched_permutedims!(dsts, srcs, plan; alpha, beta)
end

Base.:*(plan::Plan, srcs) = batched_permutedims(srcs, plan)

function batched_permutedims(srcs, plan::Plan; alpha = 1, conj = false, stream = nothing)
    arrays = checked_arrays(srcs, "srcs")
    check_length(length(plan.result_types), length(arrays), "the plan")
    dsts = [
        similar(src, plan.result_types[i], permuted_size(src, plan.perms, i)) for
        (i, src) in enumerate(arrays)
    ]
    return batched_permutedims!(dsts, arrays, plan; alpha, conj, stream)
end

"""
    tuned(plan, dsts, srcs; seconds = 0.25, stream)

Times the ways to run `plan` on these arrays, and returns a new plan that takes the fastest. It
overwrites `dsts`, which must not overlap `srcs`. `display` the result to see what was tried.
"""
function tuned(plan::Plan, dsts, srcs; seconds = 0.25, stream = nothing)
    to, from = views_for(plan, dsts, srcs, false)
    handle = Ref{Ptr{Cvoid}}()
    check(@long_ccall librestride.restride_plan_tuned(
        plan::Ptr{Cvoid}, length(from)::Csize_t, from::Ptr{CView}, to::Ptr{CView},
        seconds::Cdouble, stream_for(from.arrays, stream)::Ptr{Cvoid}, handle::Ptr{Ptr{Cvoid}},
    )::Int32)
    return like(plan, handle[])
end

Base.show(io::IO, plan::Plan) = print(io, "Restride.Plan for $(length(plan.result_types)) arrays")

Base.show(io::IO, ::MIME"text/plain", plan::Plan) = print(io, plan, '\n', explained(plan))

function explained(plan::Plan)
    needed = Ref{Csize_t}()
    explain!(text) = check(@ccall librestride.restride_plan_explain(
        plan::Ptr{Cvoid}, text::Ptr{UInt8}, length(text)::Csize_t, needed::Ptr{Csize_t}
    )::Int32)
    explain!(UInt8[])
    text = zeros(UInt8, needed[] + 1)
    explain!(text)
    return rstrip(String(text), ('\0', '\n'))
end
