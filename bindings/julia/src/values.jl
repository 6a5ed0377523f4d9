# Scales, shifts and the rules of a cast, described for C.

const ROUNDINGS = (RoundToZero, RoundNearest)

"A scale or a shift for a batch. While it is preserved, so is all that `described` points to."
struct Operands
    given::Vector{Any}  # Its arrays, before they got the results' ranks.
    tensors::Views
    described::Vector{COperand}
end

function Operands(given, name, dsts::Views)
    each = one_for_each(given, name, length(dsts))
    arrays = [
        with_rank(x, size(dsts.arrays[i]), name, i) for (i, x) in enumerate(each) if !(x isa Real)
    ]
    tensors, used = Views(arrays, name), 0
    described = COperand[
        x isa Real ? COperand(C_NULL, x) : COperand(pointer(tensors.views, used += 1), 0) for
        x in each
    ]
    return Operands(filter(x -> !(x isa Real), each), tensors, described)
end

one_for_each(::Nothing, name, count) = []
one_for_each(given::Union{Real,AbstractArray{<:Number}}, name, count) = Any[given for _ in 1:count]
function one_for_each(given, name, count)
    check_length(length(given), count, name)
    return collect(Any, given)
end

"Julia matches shapes from their first axes, and the library from their last."
function with_rank(array, dims, name, i)
    rank = length(dims)
    ndims(array) == rank && return array
    if any(!=(1), size(array)[(rank + 1):end])
        throw(DimensionMismatch(
            "the $name for srcs[$i] has size $(size(array)), but the result has size $dims"
        ))
    end
    index(k) = k > rank ? 1 : k <= ndims(array) ? Colon() : 1:1
    return view(array, ntuple(index, max(rank, ndims(array)))...)
end

"The keywords scale, shift, scale_block, rounding and saturate."
struct Values
    scale::Operands
    shift::Operands
    block::Vector{Int64}
    described::Base.RefValue{CValues}
end

"A `Values` for these destinations or else `nothing`, and the other keywords."
function take_values(
    dsts::Views; scale = nothing, shift = nothing, scale_block = (), rounding = RoundToZero,
    saturate::Union{Bool,Nothing} = nothing, others...,
)
    if scale === shift === saturate === nothing && scale_block === () && rounding === RoundToZero
        return nothing, others
    end
    scales, shifts = Operands(scale, "scale", dsts), Operands(shift, "shift", dsts)
    block = collect(Int64, scale_block)
    described = CValues(
        sizeof(CValues), length(scales.described), address(scales.described),
        length(shifts.described), address(shifts.described), address(block), length(block),
        number_of(rounding, ROUNDINGS, "rounding"), saturate === nothing ? 0 : saturate ? 1 : 2,
    )
    return Values(scales, shifts, block, Ref(described)), others
end

Base.cconvert(::Type{Ptr{CValues}}, values::Union{Values,Nothing}) = values
function Base.unsafe_convert(P::Type{Ptr{CValues}}, values::Values)
    return Base.unsafe_convert(P, values.described)
end
Base.unsafe_convert(P::Type{Ptr{CValues}}, ::Nothing) = P(C_NULL)

"The arrays among them, and where each is now."
function pinned_operands(values)
    arrays = values === nothing ? Any[] : Any[values.scale.given; values.shift.given]
    return Pinned(arrays, Tuple{UInt,Int}[place(array) for array in arrays])
end
