# One-shot copies. Each checks everything before it writes a byte.

"""
    batched_permutedims!(dsts, srcs, perm; alpha = 1, beta = 0, conj = false, stream) -> dsts

Sets `dsts[i] .= alpha[i] .* permutedims(srcs[i], perm) .+ beta[i] .* dsts[i]` for each `i`, in one
pass, converting to the element type of `dsts[i]`. `perm`, `alpha` and `beta` are each one for the
batch, or a list with one for each array. `perm` may also be a plan from
[`plan_batched_permutedims`](@ref). `conj` conjugates the sources first, and `strategy` is that of a
plan. `nothing` stands for the default `alpha` or `beta`.

These keywords put `scale .* x .+ shift` in the place of each permuted source `x`, and rule the cast:

  - `scale`, `shift`: a real number, an array that broadcasts against the result, or a list of those.
  - `scale_block`: a size for each axis of the result. The arrays then have an entry for each block.
  - `rounding`: `RoundToZero` or `RoundNearest`, into integers. Both clamp.
  - `saturate`: whether overflow gives the largest finite float.

```jldoctest
julia> batched_permutedims!([ones(2, 1)], [[1 2]], (2, 1); alpha = 10, beta = 1)
1-element Vector{Matrix{Float64}}:
 [11.0; 21.0;;]
```
"""
function batched_permutedims!(dsts, srcs, perm; conj = false, strategy = :auto, keywords...)
    strategy === :auto || return by_strategy!(dsts, srcs, perm; conj, strategy, keywords...)
    to, from = Views(dsts, "dsts"), Views(srcs, "srcs")
    perms = Perms(perm, length(from))
    check_pairs(to, from, perms, conj)
    values, others = take_values(to; keywords...)
    options = Options(from.arrays; conj, others...)
    check(@long_ccall librestride.restride_batched_permute_with(
        length(from)::Csize_t, from::Ptr{CView}, to::Ptr{CView},
        length(perms)::Csize_t, perms::Ptr{CPerm}, options::Ptr{COptions}, values::Ptr{CValues},
    )::Int32)
    return dsts
end

"The library's one-shot calls take no strategy, but a plan does."
function by_strategy!(
    dsts, srcs, perm; alpha = nothing, beta = nothing, conj, stream = nothing, keywords...
)
    to, from = checked_arrays(dsts, "dsts"), checked_arrays(srcs, "srcs")
    plan = plan_batched_permutedims(to, from, perm; keywords...)
    batched_permutedims!(to, from, plan; alpha, beta, conj, stream)
    return dsts
end

"""
    batched_permutedims([T,] srcs, perm; alpha = 1, conj = false, stream)

A vector of `alpha[i] .* permutedims(srcs[i], perm)`, made in one pass. Each result has the element
type `T`, or else its source's. See [`batched_permutedims!`](@ref).

```jldoctest
julia> batched_permutedims(Float32, [[1 2; 3 4], [5 6]], (2, 1))
2-element Vector{Matrix{Float32}}:
 [1.0 3.0; 2.0 4.0]
 [5.0; 6.0;;]
```
"""
batched_permutedims(srcs, perm; keywords...) = into_new(eltype, srcs, perm; keywords...)
function batched_permutedims(::Type{T}, srcs, perm; keywords...) where {T}
    return into_new(_ -> T, srcs, perm; keywords...)
end

function into_new(result_type, srcs, perm; keywords...)
    if get(keywords, :beta, nothing) !== nothing
        throw(ArgumentError("new arrays have no values for beta to scale"))
    end
    arrays = checked_arrays(srcs, "srcs")
    perms = Perms(perm, length(arrays))
    dsts = [
        similar(src, result_type(src), permuted_size(src, perms, i)) for
        (i, src) in enumerate(arrays)
    ]
    return batched_permutedims!(dsts, arrays, perm; keywords...)
end

"""
    batched_copyto!(dsts, srcs; alpha = 1, beta = 0, conj = false, stream) -> dsts

[`batched_permutedims!`](@ref) with no permutation: each source has its destination's size. Ranks,
strides and element types may differ from pair to pair.
"""
function batched_copyto!(dsts, srcs; conj = false, strategy = :auto, keywords...)
    to, from = Views(dsts, "dsts"), Views(srcs, "srcs")
    if strategy !== :auto
        perms = [1:ndims(src) for src in from.arrays]
        by_strategy!(to.arrays, from.arrays, perms; conj, strategy, keywords...)
        return dsts
    end
    check_pairs(to, from, nothing, conj)
    values, others = take_values(to; keywords...)
    options = Options(from.arrays; conj, others...)
    check(@long_ccall librestride.restride_batched_copy_with(
        length(from)::Csize_t, from::Ptr{CView}, to::Ptr{CView}, options::Ptr{COptions},
        values::Ptr{CValues},
    )::Int32)
    return dsts
end
