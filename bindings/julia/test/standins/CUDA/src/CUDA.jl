"Stands in for the package of this name. Its arrays are on the second GPU, and have no memory."
module CUDA

struct CuArray{T,N} <: DenseArray{T,N}
    dims::Dims{N}
end
Base.size(x::CuArray) = x.dims
Base.pointer(::CuArray{T}) where {T} = Ptr{T}(4096)

device(::CuArray) = (ordinal = Int32(1),)
deviceid(device) = device.ordinal
stream() = (handle = Ptr{Cvoid}(get(task_local_storage(), :stream, 16)),)

end
