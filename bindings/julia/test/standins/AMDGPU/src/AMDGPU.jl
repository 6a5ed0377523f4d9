"Stands in for the package of this name. Its arrays are on the second GPU, and have no memory."
module AMDGPU

struct ROCArray{T,N} <: DenseArray{T,N}
    dims::Dims{N}
end
Base.size(x::ROCArray) = x.dims
Base.pointer(::ROCArray{T}) where {T} = Ptr{T}(4096)

device(::ROCArray) = (number = 2,)
stream() = (stream = Ptr{Cvoid}(get(task_local_storage(), :stream, 16)),)

module HIP
device_id(device) = device.number - 1
end

end
