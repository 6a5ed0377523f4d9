"Stands in for the package of this name, with just what Restride's extension and its tests use."
module StridedViews

struct StridedView{T,N,A,F} <: AbstractArray{T,N}
    data::A
    dims::Dims{N}
    steps::Dims{N}
    offset::Int
    op::F
end

function StridedView(data, dims::Dims{N}, steps, offset, op = identity) where {N}
    return StridedView{eltype(data),N,typeof(data),typeof(op)}(data, dims, steps, offset, op)
end

Base.parent(x::StridedView) = x.data
Base.size(x::StridedView) = x.dims
Base.strides(x::StridedView) = x.steps
function Base.getindex(x::StridedView{T,N}, index::Vararg{Int,N}) where {T,N}
    return x.op(x.data[1 + x.offset + sum((index .- 1) .* x.steps)])
end

end
