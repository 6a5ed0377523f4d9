# Other packages' arrays. A package that is installed comes before its stand-in.
push!(LOAD_PATH, joinpath(@__DIR__, "standins"))
using StridedViews: StridedView
import AMDGPU, CUDA

"A package's own lazy conjugate, which has opted in without a thought of that."
struct Lazy{T,F} <: AbstractMatrix{T}
    values::Matrix{T}
    op::F
    device::Tuple{Symbol,Int}
end
Base.size(x::Lazy) = size(x.values)
Base.strides(x::Lazy) = strides(x.values)
Base.pointer(x::Lazy) = pointer(x.values)
Base.getindex(x::Lazy, i::Int, j::Int) = x.op(x.values[i, j])
Restride.device(x::Lazy) = x.device

@testset "StridedViews with $from into $to" for from in (identity, conj, adjoint, transpose),
    to in (identity, conj)

    rng = Xoshiro(3)
    src = StridedView(rand(rng, ComplexF64, 100), (2, 3, 4), (-1, 20, 2), 7, from)
    dst = StridedView(rand(rng, ComplexF64, 60), (4, 2, 3), (2, 9, 18), 3, to)
    expected = 2 .* permutedims(collect(src), (3, 1, 2)) .+ 4 .* collect(dst)
    batched_permutedims!([dst], [src], (3, 1, 2); alpha = 2, beta = 4)
    @test same_bits(collect(dst), expected)
    plan = plan_batched_permutedims([dst], [src], (3, 1, 2))
    bind(plan, [dst], [src])(conj = true)
    @test same_bits(collect(dst), conj(permutedims(collect(src), (3, 1, 2))))
end

@testset "StridedViews that cannot be addressed" begin
    for view in (
        StridedView(ones(5), (2, 3), (1, 2), 0), StridedView(ones(9), (2, 3), (-1, 2), 0),
        StridedView(fill(1im, 6), (2, 3), (1, 2), 0, conj),
    )
        @test_throws "srcs[1]" batched_copyto!([zeros(eltype(view), 2, 3)], [view])
    end
end

@testset "no opt-in loses a conjugation" begin
    values, dst = ComplexF32[0 2im; 3 4im], zeros(ComplexF32, 2, 2)
    for op in (identity, conj)
        @test same_bits(only(batched_copyto!([dst], [Lazy(values, op, (:cpu, 0))])), op.(values))
        batched_copyto!([Lazy(dst, op, (:cpu, 0))], [values])
        @test same_bits(dst, op.(values))
    end
    lazy = Lazy(values, conj, (:cpu, 0))
    for src in (transpose(lazy), lazy', Lazy(values, -, (:cpu, 0)), Lazy(values, conj, (:cuda, 0)))
        @test_throws "no strided array" batched_copyto!([dst], [src])
    end
end

@testset "$kind arrays take the task's stream" for (array, kind) in (
    (CUDA.CuArray{ComplexF32,2}((4, 4)), :cuda), (AMDGPU.ROCArray{ComplexF32,2}((4, 4)), :hip)
)
    stream_of(x; keywords...) = UInt(Restride.Options([x]; keywords...).described[].stream)
    for x in (array, array', view(array, 1:2, :))
        @test Restride.device(first(Restride.stored(x))) == (kind, 1)
        @test stream_of(x) == 16
        @test task_local_storage(() -> stream_of(x), :stream, 32) == 32
        @test stream_of(x; stream = C_NULL) == 0
    end
end
