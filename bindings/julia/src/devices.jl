# Which arrays the library can address, and on which device.

"""
    Restride.device(array) -> (kind, index)

Where a strided array's memory is: `kind` is `:cpu`, `:cuda`, `:hip`, `:opencl` or `:xpu`, and
`index` counts from 0. It is `nothing` for an array that Restride cannot address.

The arrays of CUDA.jl and AMDGPU.jl are known. Another package opts in by adding a method. Its arrays
must have `strides`, and a `pointer` that `UInt` converts and that stays valid while the array lives.
A lazy conjugate is noticed on the CPU. Elsewhere, a complex array must be a `DenseArray`.

    Restride.device(::MyArray) = (:cpu, 0)
"""
device(array) = known_device(array)
# Package extensions add to this one, so that they do not collide with a user's method of `device`.
known_device(::Any) = nothing
"The handle of the stream that an array's package uses in this task."
task_stream(::Any) = C_NULL
# Not any DenseArray: GPU arrays are dense too, and the CPU would crash on their pointers.
device(::Array) = (:cpu, 0)
@static if isdefined(Core, :Memory)
    device(::Memory) = (:cpu, 0)
end
# Transposing an array of anything but numbers also transposes each element, which strides cannot.
const Wrapper = Union{
    Base.ReshapedArray,Base.ReinterpretArray,PermutedDimsArray,Transpose{<:Number},Adjoint{<:Real}
}
device(array::Wrapper) = device(parent(array))
const StridedIndex = Union{Integer,AbstractRange{<:Integer},Base.AbstractCartesianIndex}
function device(array::SubArray)
    return all(i -> i isa StridedIndex, parentindices(array)) ? device(parent(array)) : nothing
end

"The devices that work on this machine, each as [`device`](@ref) gives it, the CPU first."
function devices()
    found = Tuple{Symbol,Int}[]
    count = Ref{Int32}()
    for kind in DEVICE_KINDS
        number = number_of(kind, DEVICE_KINDS, "device")
        check(@ccall librestride.restride_device_count(number::Int32, count::Ptr{Int32})::Int32)
        append!(found, (kind, index) for index in 0:(count[] - 1))
    end
    return found
end

"""
    Restride.DeviceView{T}(address, dims, device; strides, owner = nothing)

An array at a raw `address` on `device`, such as `(:cuda, 0)`, to pass as a source or a destination.
`strides` count elements and are column-major by default. The view keeps `owner` alive.
"""
struct DeviceView{T,N}
    address::UInt
    dims::Dims{N}
    strides::Dims{N}
    device::Tuple{Symbol,Int}
    owner::Any
end

function DeviceView{T}(
    address, dims::NTuple{N,Integer}, device; strides = column_major(dims), owner = nothing
) where {T,N}
    return DeviceView{T,N}(UInt(address), dims, strides, device, owner)
end

column_major(dims::NTuple{N,Integer}) where {N} = ntuple(k -> prod(dims[1:(k - 1)]; init = 1), N)

device(view::DeviceView) = view.device
Base.eltype(::Type{<:DeviceView{T}}) where {T} = T
Base.ndims(view::DeviceView) = length(view.dims)
Base.size(view::DeviceView) = view.dims
Base.strides(view::DeviceView) = view.strides
Base.pointer(view::DeviceView{T}) where {T} = Ptr{T}(view.address)
