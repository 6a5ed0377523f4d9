# Checks the blocks and groups of flat vectors, and describes them to the C interface.

"Where a block lies in a vector: its size, its strides, and the number of elements before it."
const Place = Tuple{Vector{Int64},Vector{Int64},Int64}

function places(blocks, name)
    found = Place[(collect(Int64, dims), collect(Int64, steps), at) for (dims, steps, at) in blocks]
    for (i, (dims, steps)) in enumerate(found)
        if length(dims) != length(steps)
            throw(ArgumentError("$name[$i] has size $(Tuple(dims)), but strides $(Tuple(steps))"))
        end
    end
    return vec(found)
end

"""
The plain permutations, and how many axes are fused into each of the destination's, or `nothing`.
Only a tuple of tuples can group axes. It does unless it is a permutation for each of `ranks`.
"""
split_perm(perm, ranks) = Perms(perm, length(ranks)), nothing
function split_perm(perm::Tuple{Tuple,Vararg{Tuple}}, ranks)
    axes = collect(Int, Iterators.flatten(perm))
    is_grouped = isperm(axes) && (length(perm) == 1 || collect(length.(perm)) != ranks)
    return is_grouped ? (Perms(axes, length(ranks)), length.(perm)) : split_perm([perm...], ranks)
end

"The strides of `dst` along each permuted axis of a source of size `from`."
function strides_along(dst::Place, from, perm, fused, name)
    to, steps = dst
    fits = length(perm) == length(from)
    fits && view(from, perm) == to && return steps
    if fits && fused !== nothing && length(fused) == length(to)
        parts = [from[perm[(stop - n + 1):stop]] for (n, stop) in zip(fused, cumsum(fused))]
        if prod.(parts) == to
            return Int64[
                step * prod(part[1:(k - 1)]) for (part, step) in zip(parts, steps) for
                k in eachindex(part)
            ]
        end
    end
    throw(DimensionMismatch(
        "$(name()) has size $(Tuple(to)), which perm $(Tuple(perm)) does not make of its " *
        "source's $(Tuple(from))",
    ))
end

perm_at(perms::Perms, i) = perms.perms[length(perms) == 1 ? 1 : i]

"The address of `values`, which are added to those that the caller preserves."
kept!(kept, values) = address(last(push!(kept, values)))

function describe_block!(kept, dst::Place, src::Place, perm, fused, i)
    steps = strides_along(dst, src[1], perm, fused, () -> "dst_blocks[$i]")
    return CBlock(
        length(src[1]), 0, kept!(kept, src[1]), src[3], dst[3], kept!(kept, src[2]),
        kept!(kept, steps),
    )
end

function describe_group!(kept, dsts, srcs, coefficients, perm, fused, i)
    wanted = (length(dsts), length(srcs))
    if isempty(srcs) || size(coefficients) != wanted
        throw(DimensionMismatch(
            "groups[$i] has a matrix of size $(size(coefficients)) for $(wanted[1]) destinations " *
            "and $(wanted[2]) sources, and needs one source at least",
        ))
    end
    from = first(srcs)[1]
    if any(src -> src[1] != from, srcs)
        throw(DimensionMismatch("the sources of groups[$i] differ in size"))
    end
    name() = "a destination of groups[$i]"
    steps = Int64[step for dst in dsts for step in strides_along(dst, from, perm, fused, name)]
    return CGroup(
        length(from), 0, kept!(kept, from), length(srcs), length(dsts),
        kept!(kept, last.(srcs)), kept!(kept, Int64[last(dst) for dst in dsts]),
        kept!(kept, Matrix{ComplexF64}(transpose(coefficients))),
        kept!(kept, Int64[step for src in srcs for step in src[2]]), kept!(kept, steps),
    )
end

function block_options(; strategy = :auto, gaps = :keep, dst_size = 0)
    return CBlockOptions(
        sizeof(CBlockOptions), number_of(strategy, STRATEGIES, "strategy"),
        number_of(gaps, (:keep, :zero), "gaps"), dst_size, C_NULL, 0,
    )
end
