# A StridedView is a window on its parent, whose elements it may conjugate as they pass.
module RestrideStridedViewsExt

using Restride: Restride, CONJUGATE, OPAQUE, Window, dtype
using StridedViews: StridedView

function Restride.stored(view::StridedView{T}) where {T}
    window = Window{T}(parent(view), size(view), strides(view), view.offset)
    if view.op === identity || T <: Real || (T <: Number && view.op === transpose)
        return window, UInt32(0)
    end
    # Of other elements, the library cannot make conjugates or transposes.
    return dtype(T) == OPAQUE ? (nothing, UInt32(0)) : (window, CONJUGATE)
end

end
