# The shared library: where it is, the structs of restride/c_api.h, and its errors as Julia's.

const LIBRARY_NAME = Sys.isapple() ? "librestride.0.dylib" : "librestride.so.0"
# The RESTRIDE_VERSION that this package is written against. Later libraries serve it too.
const LEAST_VERSION = 100

librestride::String = ""

function __init__()
    own = joinpath(dirname(@__DIR__), "deps", LIBRARY_NAME)
    global librestride = get(ENV, "RESTRIDE_LIBRARY", isfile(own) ? own : LIBRARY_NAME)
    try
        Libdl.dlopen(librestride)
    catch failure
        error(
            "Restride cannot load its library. Run `make julia` in restride's source folder, " *
            "or set RESTRIDE_LIBRARY to the path of $LIBRARY_NAME.\n" * sprint(showerror, failure),
        )
    end
    version = @ccall librestride.restride_version()::Int32
    version >= LEAST_VERSION || error("$librestride has version $version, below $LEAST_VERSION")
    if simd() == "none"
        @warn "restride was built without Highway, so it is several times slower. Install " *
            "libhwy-dev (Debian, Ubuntu) or libhwy (conda-forge), and run `make julia` again."
    end
end

struct CView
    data::Ptr{Cvoid}
    dtype::Int32
    rank::Int32
    shape::Ptr{Int64}
    strides::Ptr{Int64}
    device_kind::Int32
    device_index::Int32
    flags::UInt32
    opaque_size::Int32
end

struct CPerm
    rank::Int32
    axes::Ptr{Int64}
end

struct COptions
    alpha_count::Csize_t
    alpha::Ptr{ComplexF64}
    beta_count::Csize_t
    beta::Ptr{ComplexF64}
    stream::Ptr{Cvoid}
    flags::UInt32
end

struct CBlock
    rank::Int32
    flags::UInt32
    shape::Ptr{Int64}
    src_offset::Int64
    dst_offset::Int64
    src_strides::Ptr{Int64}
    dst_strides::Ptr{Int64}
end

struct CGroup
    rank::Int32
    flags::UInt32
    shape::Ptr{Int64}
    src_count::Csize_t
    dst_count::Csize_t
    src_offsets::Ptr{Int64}
    dst_offsets::Ptr{Int64}
    coefficients::Ptr{ComplexF64}
    src_strides::Ptr{Int64}
    dst_strides::Ptr{Int64}
end

struct CBlockOptions
    size::Csize_t
    strategy::Int32
    gaps::Int32
    dst_size::Int64
    fused::Ptr{Int64}
    fused_rank::Int64
end

struct CTerm
    coefficient::ComplexF64
    tensor::CView
    perm::CPerm
end

struct COperand
    tensor::Ptr{CView}
    number::Float64
end

struct CValues
    size::Csize_t
    scale_count::Csize_t
    scale::Ptr{COperand}
    shift_count::Csize_t
    shift::Ptr{COperand}
    scale_block::Ptr{Int64}
    scale_block_rank::Int64
    rounding::Int32
    overflow::Int32
end

const BYTE_STRIDES = UInt32(2)
const CONJUGATE = UInt32(8)
const DEVICE_KINDS = (:cpu, :cuda, :hip, :opencl, :xpu)
const STRATEGIES = (:auto, :elementwise, :threadtile, :grouptile)
const BP_AUTO, BP_ELEMENTWISE, BP_THREADTILE, BP_GROUPTILE = STRATEGIES

"The C interface's number for `name`, which is its place in `names` from 0."
function number_of(name, names, what)
    index = findfirst(==(name), names)
    index === nothing && throw(ArgumentError("$what $(repr(name)) is none of $names"))
    return Int32(index - 1)
end

const OPAQUE = Int32(0)
dtype(::Type) = OPAQUE
for (T, number) in (
    Bool => 1, Int8 => 2, Int16 => 3, Int32 => 4, Int64 => 5,
    UInt8 => 6, UInt16 => 7, UInt32 => 8, UInt64 => 9,
    Float16 => 12, Float32 => 14, Float64 => 15,
    ComplexF16 => 16, ComplexF32 => 17, ComplexF64 => 18,
)
    @eval dtype(::Type{$T}) = Int32($number)
end
@static if isdefined(Core, :BFloat16)
    dtype(::Type{Core.BFloat16}) = Int32(13)
end

"A `@ccall` that may take long. Where Julia can, other threads collect garbage meanwhile."
macro long_ccall(call)
    return esc(VERSION >= v"1.12" ? :(@ccall gc_safe = true $call) : :(@ccall $call))
end

check(status::Int32) = status == 0 ? nothing : throw_last_error(status)

# The message belongs to the thread, so nothing may yield between the failed call and this.
@noinline function throw_last_error(status)
    message = unsafe_string(
        @ccall librestride.restride_last_error_cause(
            "srcs"::Cstring, "dsts"::Cstring, 1::Csize_t
        )::Cstring
    )
    status == 4 && throw(OutOfMemoryError())
    throw(status <= 3 ? ArgumentError(message) : ErrorException(message))
end

"The most threads that one call uses. They are the library's own, apart from Julia's."
function get_num_threads()
    count = Ref{Int32}()
    check(@ccall librestride.restride_get_num_threads(count::Ptr{Int32})::Int32)
    return Int(count[])
end

"Sets [`get_num_threads`](@ref) for the whole process, from 1 to 1024."
function set_num_threads(count::Integer)
    return check(@ccall librestride.restride_set_num_threads(count::Int32)::Int32)
end

"The instruction set in use, such as `\"AVX2\"`; `\"none\"` for a library built without Highway."
simd() = unsafe_string(@ccall librestride.restride_simd()::Cstring)
