# The sum of several permuted arrays.

"""
    permutedims_sum!(dst, terms; beta = 0, conj = false, stream) -> dst

Each term is `(coefficient, array, perm)`. Sets `dst` to the sum of
`coefficient .* permutedims(array, perm)`, plus `beta .* dst`, in one pass. Each product is rounded,
and they are added in order. A `perm` of `nothing` leaves the axes as they are, and `dst` may be
among the arrays.

```jldoctest
julia> t = [1.0 2; 3 4]; permutedims_sum!(t, [(2, t, nothing), (-1, t, (2, 1))])
2×2 Matrix{Float64}:
 1.0  1.0
 4.0  4.0
```
"""
function permutedims_sum!(dst, terms; beta = nothing, conj = false, stream = nothing)
    coefficients, srcs, perms = unzipped(terms)
    to, from = Views([dst], "dsts"), Views(srcs, "srcs")
    for (i, src) in enumerate(from.arrays)
        check_pair(dst, src, perms, conj, i, 1)
    end
    options = Options(to.arrays; beta, conj, stream)
    described = CTerm.(coefficients, from.views, perms.described)
    GC.@preserve from perms check(@long_ccall librestride.restride_permute_sum(
        length(described)::Csize_t, described::Ptr{CTerm}, to::Ptr{CView}, options::Ptr{COptions}
    )::Int32)
    return dst
end

"""
    permutedims_sum([T,] terms; conj = false, stream)

[`permutedims_sum!`](@ref) into a new array of `T`. By default that is the float or complex type
that holds the elements of all the arrays.
"""
function permutedims_sum(::Type{T}, terms; conj = false, stream = nothing) where {T}
    listed = collect(terms)
    _, srcs, perms = unzipped(listed)
    dst = similar(first(srcs), T, permuted_size(first(srcs), perms, 1))
    return permutedims_sum!(dst, listed; conj, stream)
end

function permutedims_sum(terms; keywords...)
    listed = collect(terms)
    coefficients, srcs, _ = unzipped(listed)
    T = float(mapreduce(eltype, promote_type, srcs))
    return permutedims_sum(all(isreal, coefficients) ? T : complex(T), listed; keywords...)
end

function unzipped(terms)
    coefficients, srcs, perms = ComplexF64[], Any[], Any[]
    for (coefficient, src, perm) in terms
        push!(coefficients, coefficient)
        push!(srcs, src)
        push!(perms, something(perm, 1:ndims(src)))
    end
    isempty(srcs) && throw(ArgumentError("a sum needs one term at least"))
    return coefficients, checked_arrays(srcs, "srcs"), Perms(perms, length(srcs))
end
