# From an array to the strided memory behind it, with no conjugation lost on the way.

"Strided elements of `T` in `parent`, from `offset` elements on. Package extensions make these."
struct Window{T,N,A}
    parent::A
    dims::Dims{N}
    strides::Dims{N}
    offset::Int
end

function Window{T}(parent::A, dims::Dims{N}, strides, offset) where {T,N,A}
    return Window{T,N,A}(parent, dims, strides, offset)
end

device(window::Window) = device(window.parent)
Base.size(window::Window) = window.dims
Base.strides(window::Window) = window.strides
function Base.pointer(window::Window{T}) where {T}
    return Ptr{T}(UInt(pointer(window.parent))) + window.offset * Base.aligned_sizeof(T)
end

"The array within all of Base's wrappers."
root(array) = array
root(array::Union{Wrapper,SubArray}) = root(parent(array))
root(window::Window) = root(window.parent)

"""
Whether an array's elements are the conjugates of those at its pointer; `missing` if there is no
telling. Conjugating flips a sign bit even of 0 and NaN, so one element settles it.
"""
conjugates(array) = false
function conjugates(array::AbstractArray{T}) where {T<:Complex}
    (array isa DenseArray || isempty(array)) && return false
    dtype(T) != OPAQUE && device(array) == (:cpu, 0) || return missing
    value, found = first(array), unsafe_load(Ptr{T}(UInt(pointer(array))))
    return value === found ? false : value === conj(found) ? true : missing
end

"The strided array behind `array`, and the flags that turn its values into `array`'s."
stored(array) = array, conjugates(array) === true ? CONJUGATE : UInt32(0)
stored(array::Union{Wrapper,SubArray}) = array, UInt32(0)
function stored(array::Adjoint{<:Union{ComplexF16,ComplexF32,ComplexF64}})
    return Transpose(parent(array)), CONJUGATE
end

"Of some reshaped or reinterpreted views, only the call of `strides` tells that they have none."
function is_addressable(memory)
    device(memory) === nothing && return false
    try
        strides(memory)
    catch failure
        failure isa ArgumentError ? (return false) : rethrow()
    end
    inner = conjugates(root(memory))
    return root(memory) === memory ? inner !== missing : inner === false
end
is_addressable(::Array) = true

"Nothing has checked that a window lies within its parent."
function is_addressable(window::Window{T}) where {T}
    device(window) === nothing && return false
    isbitstype(T) && all(>(0), window.dims) || return true
    reaches = widemul.(window.dims .- 1, window.strides)
    low = window.offset + sum(x -> min(x, 0), reaches; init = 0)
    high = window.offset + sum(x -> max(x, 0), reaches; init = 0)
    same_size = Base.aligned_sizeof(T) == Base.aligned_sizeof(eltype(window.parent))
    return same_size && low >= 0 && high < length(window.parent)
end
