# Plans over the blocks of flat vectors, as block-sparse tensors store them.

"What [`plan_blocks`](@ref) and [`plan_groups`](@ref) return. It moves vectors of `S` into `T`."
struct BlockPlan{T,S}
    plan::Plan
    outline::String
end

"`create(handle)` is the C call that makes it."
function BlockPlan{T,S}(create::Function, outline::String) where {T,S}
    if OPAQUE in (dtype(S), dtype(T)) || (S <: Complex && T <: Real)
        throw(ArgumentError("a block plan cannot move elements of $S into $T"))
    end
    handle = Ref{Ptr{Cvoid}}()
    check(create(handle))
    plan = Plan(handle[], Perms((), 0), [T], pinned_operands(nothing))
    return BlockPlan{T,S}(finalizer(destroy, plan), outline)
end

"""
    plan_blocks([T,] S, dst_blocks, src_blocks, perm; dst_size = 0, gaps = :keep, strategy = :auto)

Plans to permute each block of a vector of `S` into a block of a vector of `T`, by default `S`. A
block is `(size, strides, offset)`, where `offset` elements come before its first. `perm` is one for
all blocks, or a list with one for each. If it groups axes, as `((3, 1), (2,))` does, a destination
may have one axis for each group. The plan runs on any vectors that are long enough:

    mul!(dst, plan, src, alpha = true, beta = false; conj, stream)
    plan * src

The first leaves alone what no block covers, unless `gaps` is `:zero`. The second has zeros there,
and `dst_size` elements unless that is 0. `size(plan)` gives the lengths of `dst` and `src`. `inv(plan)` and `plan'`
move the blocks back.

```jldoctest
julia> plan_blocks(Int, [((2, 2), (1, 2), 1)], [((2, 2), (1, 2), 0)], (2, 1)) * [1, 2, 3, 4] |> Tuple
(0, 1, 3, 2, 4)
```
"""
function plan_blocks(::Type{T}, ::Type{S}, dst_blocks, src_blocks, perm; keywords...) where {T,S}
    dsts, srcs = places(dst_blocks, "dst_blocks"), places(src_blocks, "src_blocks")
    check_length(length(dsts), length(srcs), "dst_blocks")
    perms, fused = split_perm(perm, [length(src[1]) for src in srcs])
    kept, options = Any[], block_options(; keywords...)
    blocks = CBlock[
        describe_block!(kept, dsts[i], srcs[i], perm_at(perms, i), fused, i) for i in eachindex(srcs)
    ]
    return BlockPlan{T,S}("$(length(blocks)) blocks") do handle
        GC.@preserve kept @ccall librestride.restride_plan_blocks_with(
            length(blocks)::Csize_t, blocks::Ptr{CBlock}, dtype(S)::Int32, dtype(T)::Int32,
            length(perms)::Csize_t, perms::Ptr{CPerm}, options::Ref{CBlockOptions},
            handle::Ptr{Ptr{Cvoid}},
        )::Int32
    end
end

function plan_blocks(::Type{S}, dst_blocks, src_blocks, perm; keywords...) where {S}
    return plan_blocks(S, S, dst_blocks, src_blocks, perm; keywords...)
end

"""
    plan_groups([T,] S, groups, perm; dst_size = 0, gaps = :keep, strategy = :auto)

As [`plan_blocks`](@ref), with sums. A group is `(dst_blocks, src_blocks, coefficients)`. Its sources
have one size, and destination `i` is the sum of `coefficients[i, j] .* permutedims(src[j], perm)`.
`inv(plan)` inverts each matrix, and `plan'` takes its adjoint.

```jldoctest
julia> pair = [((2,), (1,), 0), ((2,), (1,), 2)]; plan_groups(Float64, [(pair, pair, [1 1; 1 -1])], (1,)) * [1.0, 2, 10, 20] |> Tuple
(11.0, 22.0, -9.0, -18.0)
```
"""
function plan_groups(::Type{T}, ::Type{S}, groups, perm; keywords...) where {T,S}
    listed = [
        (places(dsts, "groups[$i][1]"), places(srcs, "groups[$i][2]"), coefficients) for
        (i, (dsts, srcs, coefficients)) in enumerate(groups)
    ]
    ranks = Int[isempty(srcs) ? 0 : length(first(srcs)[1]) for (_, srcs) in listed]
    perms, fused = split_perm(perm, vec(ranks))
    kept, options = Any[], block_options(; keywords...)
    described = CGroup[
        describe_group!(kept, group..., perm_at(perms, i), fused, i) for
        (i, group) in enumerate(listed)
    ]
    return BlockPlan{T,S}("$(length(described)) groups") do handle
        GC.@preserve kept @ccall librestride.restride_plan_groups(
            length(described)::Csize_t, described::Ptr{CGroup}, dtype(S)::Int32, dtype(T)::Int32,
            length(perms)::Csize_t, perms::Ptr{CPerm}, options::Ref{CBlockOptions},
            handle::Ptr{Ptr{Cvoid}},
        )::Int32
    end
end

function plan_groups(::Type{S}, groups, perm; keywords...) where {S}
    return plan_groups(S, S, groups, perm; keywords...)
end

function Base.inv(plan::BlockPlan{T,S}) where {T,S}
    return BlockPlan{S,T}(plan.outline) do handle
        @ccall librestride.restride_plan_inverse(plan.plan::Ptr{Cvoid}, handle::Ptr{Ptr{Cvoid}})::Int32
    end
end

function Base.adjoint(plan::BlockPlan{T,S}) where {T,S}
    return BlockPlan{S,T}(plan.outline) do handle
        @ccall librestride.restride_plan_adjoint(plan.plan::Ptr{Cvoid}, handle::Ptr{Ptr{Cvoid}})::Int32
    end
end

function Base.size(plan::BlockPlan)
    src, dst = Ref{Int64}(), Ref{Int64}()
    check(@ccall librestride.restride_plan_sizes(
        plan.plan::Ptr{Cvoid}, src::Ptr{Int64}, dst::Ptr{Int64}
    )::Int32)
    return Int(dst[]), Int(src[])
end
Base.size(plan::BlockPlan, axis::Integer) = axis > 2 ? 1 : size(plan)[axis]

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
    dst = fill!(similar(src, T, (size(plan, 1),)), zero(T))
    return LinearAlgebra.mul!(dst, plan, src)
end

Base.show(io::IO, plan::BlockPlan) = print(io, "Restride.BlockPlan for $(plan.outline)")
Base.show(io::IO, ::MIME"text/plain", plan::BlockPlan) = print(io, plan, '\n', explained(plan.plan))
