# Checks Julia's arguments, in Julia's terms, and describes them to the C interface.
#
# Axes keep their order: strides say that an array is column-major, and permutedims' permutation is
# the library's, counted from 1.

"A vector of our own, which holds the arrays alive even if the caller's list is lazy or changes."
function checked_arrays(list, name)
    if list isa AbstractArray{<:Number}
        throw(ArgumentError("$name is one array, not a list of them; write [A]"))
    end
    arrays = vec(collect(list))
    for (i, array) in enumerate(arrays)
        check_array(array, name, i)
    end
    return arrays
end

"Describes `arrays` for C. While a `Views` is preserved, so is all that its `views` point to."
struct Views{V<:Vector}
    arrays::V
    views::Vector{CView}
    numbers::Vector{Int64}  # Each array's size, then its strides in bytes.
end

function Views(list, name)
    arrays = checked_arrays(list, name)
    numbers = Vector{Int64}(undef, 2 * sum(ndims, arrays; init = 0))
    views = Vector{CView}(undef, length(arrays))
    used = 0
    for (i, array) in enumerate(arrays)
        views[i] = describe!(numbers, used, array)
        used += 2 * views[i].rank
    end
    return Views(arrays, views, numbers)
end

Base.length(views::Views) = length(views.views)
Base.cconvert(::Type{Ptr{CView}}, views::Views) = views
Base.unsafe_convert(::Type{Ptr{CView}}, views::Views) = pointer(views.views)

function check_array(array, name, i)
    if !is_addressable(first(stored(array)))
        throw(ArgumentError(
            "$name[$i] is a $(typeof(array)), which is no strided array that Restride can " *
            "address; collect it, or see Restride.device",
        ))
    end
    T = eltype(array)
    if !isbitstype(T) || sizeof(T) == 0
        throw(ArgumentError("$name[$i] has elements of type $T, which are not plain bits"))
    end
end

function describe!(numbers, used, array)
    memory, flags = stored(array)
    copyto!(numbers, used + 1, numbers_of(eltype(array), memory))
    return describe(array, memory, flags, pointer(numbers) + used * sizeof(Int64))
end

"The size, and then the strides in bytes."
function numbers_of(T, memory)
    return (size(memory)..., Base.checked_mul.(strides(memory), Base.aligned_sizeof(T))...)
end

function describe(array, memory, flags, numbers::Ptr)
    T, rank = eltype(array), ndims(array)
    kind, index = device(memory)
    return CView(
        Ptr{Cvoid}(UInt(pointer(memory))), dtype(T), rank, numbers, numbers + rank * sizeof(Int64),
        number_of(kind, DEVICE_KINDS, "device"), index, flags | BYTE_STRIDES,
        dtype(T) == OPAQUE ? Base.aligned_sizeof(T) : 0,
    )
end

"One permutation for a batch, or one for each array, counted from 1 and described for C."
struct Perms
    perms::Vector{Vector{Int}}
    described::Vector{CPerm}
    axes::Vector{Int64}
end

function Perms(perm, count)
    shared = all(axis -> axis isa Number, perm)
    perms = Vector{Int}[collect(Int, p) for p in (shared ? (perm,) : perm)]
    shared || check_length(length(perms), count, "perm")
    for p in perms
        isperm(p) || throw(ArgumentError("$(Tuple(p)) is not a permutation of 1:$(length(p))"))
    end
    axes = Int64[axis - 1 for p in perms for axis in p]
    ends = cumsum(length.(perms))
    described = CPerm[
        CPerm(length(p), pointer(axes) + (stop - length(p)) * sizeof(Int64)) for
        (p, stop) in zip(perms, ends)
    ]
    return Perms(perms, described, axes)
end

Base.length(perms::Perms) = length(perms.perms)
Base.cconvert(::Type{Ptr{CPerm}}, perms::Perms) = perms
Base.unsafe_convert(::Type{Ptr{CPerm}}, perms::Perms) = pointer(perms.described)

"The size of `permutedims(src, perm)`, where `src` is the batch's `i`th."
function permuted_size(src, perms::Perms, i)
    perm, dims = perms.perms[length(perms) == 1 ? 1 : i], size(src)
    if length(perm) != length(dims)
        throw(ArgumentError("perm $(Tuple(perm)) does not fit srcs[$i], which has size $dims"))
    end
    return ntuple(k -> dims[perm[k]], Val(length(dims)))
end
permuted_size(src, ::Nothing, i) = size(src)

function check_length(found, count, name)
    found == count || throw(DimensionMismatch("$name has length $found, but srcs has $count"))
end

"Checks that each source, permuted by `perms` unless that is `nothing`, fits its destination."
function check_pairs(dsts::Views, srcs::Views, perms, conj)
    check_length(length(dsts), length(srcs), "dsts")
    for i in 1:length(srcs)
        check_pair(dsts.arrays[i], srcs.arrays[i], perms, conj, i)
    end
end

function check_pair(dst, src, perms, conj, i, k = i)
    dims = permuted_size(src, perms, i)
    if size(dst) != dims
        throw(DimensionMismatch("dsts[$k] has size $(size(dst)), but srcs[$i] gives $dims"))
    end
    S, T = eltype(src), eltype(dst)
    # The library would take two opaque types of one size for the same, and drop imaginary parts.
    if S != T && (OPAQUE in (dtype(S), dtype(T)) || (S <: Complex && T <: Real))
        throw(ArgumentError("srcs[$i] has elements of $S, which do not convert to dsts[$k]'s $T"))
    end
    conj && check_conjugable(src, i)
end

function check_conjugable(src, i)
    S = eltype(src)
    if dtype(S) == OPAQUE && !(S <: Real)
        throw(ArgumentError("srcs[$i] has elements of $S, which Restride cannot conjugate"))
    end
end

"What may change from run to run, described for C."
struct Options
    alpha::Vector{ComplexF64}
    beta::Vector{ComplexF64}
    described::Base.RefValue{COptions}
end

function Options(srcs; alpha = nothing, beta = nothing, conj::Bool = false, stream = nothing)
    count = length(srcs)
    alphas, betas = scalars(alpha, count, "alpha"), scalars(beta, count, "beta")
    described = COptions(
        length(alphas), address(alphas), length(betas), address(betas),
        stream_for(srcs, stream), conj ? CONJUGATE : 0,
    )
    return Options(alphas, betas, Ref(described))
end

stream_for(srcs, stream) = Ptr{Cvoid}(UInt(stream))
function stream_for(srcs, ::Nothing)
    return isempty(srcs) ? C_NULL : Ptr{Cvoid}(UInt(task_stream(root(first(stored(first(srcs)))))))
end

address(values) = isempty(values) ? C_NULL : pointer(values)

scalars(::Nothing, count, name) = ComplexF64[]
scalars(value::Number, count, name) = ComplexF64[value]
function scalars(values, count, name)
    check_length(length(values), count, name)
    return vec(collect(ComplexF64, values))
end

Base.cconvert(::Type{Ptr{COptions}}, options::Options) = options
function Base.unsafe_convert(P::Type{Ptr{COptions}}, options::Options)
    return Base.unsafe_convert(P, options.described)
end

"Arrays, and where each was when it was bound."
struct Pinned{V<:Vector}
    arrays::V
    places::Vector{Tuple{UInt,Int}}
end

Pinned(views::Views) = Pinned(views.arrays, Tuple{UInt,Int}[place(a) for a in views.arrays])

place(array) = UInt(pointer(first(stored(array)))), prod(size(array))

# resize! and push! can move a vector's memory, and with it that of every view of the vector.
function check_unmoved(pinned::Pinned, name)
    for (i, array) in enumerate(pinned.arrays)
        if place(array) != pinned.places[i]
            throw(ArgumentError("$name[$i] was resized after a plan took it; make or bind the plan again"))
        end
    end
end
