# Plans over the blocks of flat vectors, as block-sparse tensors store them.

"Where a block lies in a vector: its size, its strides, and the number of elements before it."
const Place = Tuple{Vector{Int64},Vector{Int64},Int64}

"What [`plan_blocks`](@ref) returns. It moves vectors of `S` into vectors of `T`."
struct BlockPlan{T,S}
    plan::Plan
    dsts::Vector{Place}
    srcs::Vector{Place}
    strategy::Symbol
end

"""
    plan_blocks([T,] S, dst_blocks, src_blocks, perm; strategy = :auto)

Plans to permute each block of a vector of `S` into a block of a vector of `T`, by default `S`. A
block is `(size, strides, offset)`, where `offset` elements come before its first. `perm` is one for
all blocks, or a list with one for each. The plan runs on any vectors that are long enough:

    mul!(dst, plan, src, alpha = true, beta = false; conj, stream)
    plan * src

The first leaves alone what no block covers, and the second has zeros there. `inv(plan)` and
`plan'` move the blocks back.

```jldoctest
julia> plan_blocks(Int, [((2, 2), (1, 2), 1)], [((2, 2), (1, 2), 0)], (2, 1)) * [1, 2, 3, 4] |> Tuple
(0, 1, 3, 2, 4)
```
"""
function plan_blocks(::Type{T}, ::Type{S}, dst_blocks, src_blocks, perm; strategy = :auto) where {T,S}
    if OPAQUE in (dtype(S), dtype(T)) || (S <: Complex && T <: Real)
        throw(ArgumentError("a block plan cannot move elements of $S into $T"))
    end
    dsts, srcs = places(dst_blocks, "dst_blocks"), places(src_blocks, "src_blocks")
    check_length(length(dsts), length(srcs), "dst_blocks")
    perms = Perms(perm, length(srcs))
    blocks = CBlock[described(dsts[i], srcs[i], perms, i) for i in eachindex(srcs)]
    handle = Ref{Ptr{Cvoid}}()
    GC.@preserve dsts srcs check(@ccall librestride.restride_plan_blocks(
        length(blocks)::Csize_t, blocks::Ptr{CBlock}, dtype(S)::Int32, dtype(T)::Int32,
        length(perms)::Csize_t, perms::Ptr{CPerm},
        number_of(strategy, STRATEGIES, "strategy")::Int32, handle::Ptr{Ptr{Cvoid}},
    )::Int32)
    plan = finalizer(destroy, Plan(handle[], perms, [T], pinned_operands(nothing)))
    return BlockPlan{T,S}(plan, dsts, srcs, strategy)
end

function plan_blocks(::Type{S}, dst_blocks, src_blocks, perm; keywords...) where {S}
    return plan_blocks(S, S, dst_blocks, src_blocks, perm; keywords...)
end

function places(blocks, name)
    found = Place[(collect(Int64, dims), collect(Int64, steps), at) for (dims, steps, at) in blocks]
    for (i, (dims, steps)) in enumerate(found)
        if length(dims) != length(steps)
            throw(ArgumentError("$name[$i] has size $(Tuple(dims)), but strides $(Tuple(steps))"))
        end
    end
    return vec(found)
end

function described(dst::Place, src::Place, perms::Perms, i)
    (to, dst_strides, dst_offset), (from, src_strides, src_offset) = dst, src
    perm = perms.perms[length(perms) == 1 ? 1 : i]
    if length(perm) != length(from) || view(from, perm) != to
        throw(DimensionMismatch(
            "dst_blocks[$i] has size $(Tuple(to)), which perm $(Tuple(perm)) does not make of " *
            "src_blocks[$i]'s $(Tuple(from))",
        ))
    end
    return CBlock(
        length(from), 0, address(from), src_offset, dst_offset, address(src_strides),
        address(dst_strides),
    )
end

function Base.inv(plan::BlockPlan{T,S}) where {T,S}
    perms = invperm.(plan.plan.perms.perms)
    perm = length(perms) == 1 ? only(perms) : perms
    return plan_blocks(S, T, plan.srcs, plan.dsts, perm; plan.strategy)
end
Base.adjoint(plan::BlockPlan) = inv(plan)

# Every Ref here stays on the stack, so a run allocates nothing.
function LinearAlgebra.mul!(
    dst::AbstractVector, plan::BlockPlan, src::AbstractVector, alpha::Number, beta::Number;
    conj::Bool = false, stream = nothing,
)
    check_array(dst, "dsts", 1)
    check_array(src, "srcs", 1)
    to, from = Ref(vector_numbers(dst)), Ref(vector_numbers(src))
    a, b = Ref(ComplexF64(alpha)), Ref(ComplexF64(beta))
    GC.@preserve dst src to from a b begin
        options = COptions(
            1, pointer_from_objref(a), 1, pointer_from_objref(b), stream_for((src,), stream),
            conj ? CONJUGATE : 0,
        )
        dst_view = describe(dst, stored(dst)..., pointer_from_objref(to))
        src_view = describe(src, stored(src)..., pointer_from_objref(from))
        check(@long_ccall librestride.restride_plan_run(
            plan.plan::Ptr{Cvoid}, 1::Csize_t, src_view::Ref{CView}, dst_view::Ref{CView},
            options::Ref{COptions},
        )::Int32)
    end
    return dst
end

function LinearAlgebra.mul!(dst::AbstractVector, plan::BlockPlan, src::AbstractVector; keywords...)
    return LinearAlgebra.mul!(dst, plan, src, true, false; keywords...)
end

vector_numbers(vector) = numbers_of(eltype(vector), first(stored(vector)))

function Base.:*(plan::BlockPlan{T}, src::AbstractVector) where {T}
    last_of((dims, steps, at)) = 0 in dims ? 0 : at + 1 + sum(max.((dims .- 1) .* steps, 0))
    dst = fill!(similar(src, T, (maximum(last_of, plan.dsts; init = 0),)), zero(T))
    return LinearAlgebra.mul!(dst, plan, src)
end

Base.show(io::IO, plan::BlockPlan) = print(io, "Restride.BlockPlan for $(length(plan.srcs)) blocks")
Base.show(io::IO, ::MIME"text/plain", plan::BlockPlan) = print(io, plan, '\n', explained(plan.plan))
