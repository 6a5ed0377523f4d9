# Restride against Base.permutedims!, bit for bit.
using LinearAlgebra, Random, Restride, Test
using Restride: DeviceView

permuted(src, perm) = permutedims!(similar(src, size(src)[collect(perm)]), collect(src), perm)
same_bits(a, b) = size(a) == size(b) && all(vec(a) .=== vec(b))

"A view with random steps, some negative, into a larger array."
function random_view(rng, T, dims)
    steps = rand(rng, (1, 1, 2, -1), length(dims))
    ranges = map((n, step) -> range(step > 0 ? 2 : n + 1; step, length = n), dims, Tuple(steps))
    return view(rand(rng, T, 2 .* dims .+ 2), ranges...)
end

struct Pixel
    rgb::NTuple{3,UInt8}
end

"Stands for a GPU package's array: dense, with a pointer that the CPU must not assume it can read."
struct Foreign{Known} <: DenseMatrix{Float32}
    values::Matrix{Float32}
end
Base.size(array::Foreign) = size(array.values)
Base.pointer(array::Foreign) = pointer(array.values)
Restride.device(::Foreign{true}) = (:cpu, 0)

@testset "Restride" begin
    @testset "uses SIMD kernels" begin
        @test Restride.simd() ∉ ("none", "unknown")
        @test first(Restride.devices()) == (:cpu, 0)
    end

    @testset "ragged batches of $T" for T in (Bool, Int16, Float32, Float64, ComplexF64)
        rng = Xoshiro(1)
        for _ in 1:20
            perm = Tuple(randperm(rng, 3))
            srcs = [rand(rng, T, rand(rng, 0:40, 3)...) for _ in 1:5]
            @test all(same_bits.(batched_permutedims(srcs, perm), permuted.(srcs, [perm])))
        end
    end

    @testset "every number type converts by value" begin
        types = (Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Float32,
            Float64, ComplexF16, ComplexF32, ComplexF64)
        values = Any[T[T <: Signed ? -1 : T <: Integer ? typemax(T) : 1.5] for T in types]
        dsts = batched_copyto!([ComplexF64[0] for _ in types], values)
        @test only.(dsts) == [ComplexF64(only(value)) for value in values]
        bfloat16 = only(batched_permutedims(Core.BFloat16, [[1.5f0]], (1,)))
        @test reinterpret(UInt16, bfloat16) == [0x3fc0]
        @test batched_permutedims(UInt8, [[-1.5, 300.7, NaN]], (1,)) == [[0, 255, 0]]
    end

    @testset "strided views with a scalar for each" begin
        rng = Xoshiro(2)
        for _ in 1:30
            perm = Tuple(randperm(rng, 3))
            srcs = [random_view(rng, ComplexF64, Tuple(rand(rng, 1:9, 3))) for _ in 1:3]
            dsts = [random_view(rng, ComplexF64, size(src)[collect(perm)]) for src in srcs]
            alpha, beta = rand(rng, ComplexF64, 3), rand(rng, 3)
            expected = deepcopy(dsts)
            for i in 1:3
                expected[i] .= alpha[i] .* conj.(permuted(srcs[i], perm)) .+ beta[i] .* dsts[i]
            end
            @test batched_permutedims!(dsts, srcs, perm; alpha, beta, conj = true) === dsts
            @test all(same_bits.(parent.(dsts), parent.(expected)))
        end
    end

    @testset "a permutation for each, of any rank and type" begin
        srcs = Any[fill(7), rand(Float32, 5), rand(Int8, 2, 3, 4, 5), Pixel[Pixel((1, 2, 3));;]]
        results = batched_permutedims(srcs, [(), [1], (4, 2, 1, 3), (2, 1)])
        @test results == [srcs[1], srcs[2], permutedims(srcs[3], (4, 2, 1, 3)), srcs[4]]
        @test batched_permutedims([fill(7)], ()) == [fill(7)]
        @test isempty(batched_permutedims(Matrix{Float64}[], (2, 1)))
        @test isempty(batched_permutedims!([], [], []; alpha = []))
    end

    @testset "wrappers" begin
        z = rand(ComplexF64, 4, 6)
        flat = vec(z)
        srcs = Any[z', transpose(z), flat', real(z)', PermutedDimsArray(z, (2, 1)),
            reshape(view(flat, 3:14), 3, 4), reinterpret(Float64, z), view(real(z)', 2:3, :),
            view(reshape(z, 2, 3, 4), 2, :, :), Complex.(rand(Int, 2, 3), 1)]
        @test batched_permutedims(srcs, (2, 1)) == [permutedims(collect(src)) for src in srcs]
        dst = zeros(ComplexF64, 4, 6)
        batched_permutedims!([dst'], [z], (2, 1))
        @test dst == conj(z)
        @test batched_permutedims(eachcol(z), (1,)) == eachcol(z)
    end

    @testset "beta of 0 does not read, and a source may be its destination" begin
        @test batched_permutedims!([fill(NaN, 19, 17)], [ones(17, 19)], (2, 1); alpha = 2) ==
            [fill(2, 19, 17)]
        a = [1.0 2; 3 4]
        @test batched_permutedims!([a], [a], (2, 1)) == [[1 3; 2 4]]
    end

    @testset "plan with $strategy" for strategy in (:auto, :elementwise, :threadtile, :grouptile)
        batch() = [rand(3, 4, 5), rand(9, 1, 2)]
        plan = plan_batched_permutedims(batch(), (3, 1, 2); strategy)
        srcs = batch()
        dsts = plan * srcs
        @test dsts == permuted.(srcs, [(3, 1, 2)])
        @test mul!(copy.(dsts), plan, srcs, [1, 3], 1) == [2, 4] .* dsts
        @test batched_permutedims(srcs, plan; alpha = 2) == 2dsts
        @test mul!(zero.(dsts), plan, srcs) == dsts
        converting = plan_batched_permutedims(similar.(dsts, Float32), srcs, (3, 1, 2); strategy)
        @test all(same_bits.(converting * srcs, [Float32.(dst) for dst in dsts]))
        @test occursin("bytes", repr(MIME"text/plain"(), plan))
        @test_throws DimensionMismatch plan * srcs[1:1]
        @test_throws ArgumentError plan * reverse(srcs)
    end

    @testset "a tuned plan" begin
        srcs, dsts = [rand(90, 70)], [zeros(70, 90)]
        plan = plan_batched_permutedims(srcs, (2, 1))
        fast = Restride.tuned(plan, dsts, srcs; seconds = 0.01)
        @test dsts == fast * srcs == [permutedims(srcs[1])]
        @test occursin("tuned", repr(MIME"text/plain"(), fast))
        @test_throws "seconds" Restride.tuned(plan, dsts, srcs; seconds = 0)
    end

    @testset "a bound plan holds its arrays, and never follows a stale pointer" begin
        flat, dsts = collect(1.0:10), [zeros(3, 2), zeros(2, 2)]
        blocks() = [reshape(view(flat, 1:6), 2, 3), reshape(view(flat, 7:10), 2, 2)]
        plan = plan_batched_permutedims(blocks(), (2, 1))
        step, of_copies = bind(plan, dsts, blocks()), bind(plan, dsts, deepcopy(blocks()))
        @test_throws DimensionMismatch bind(plan, reverse(dsts), blocks())
        finalize(plan)
        GC.gc()
        of_copies()
        flat .*= 10
        step(alpha = [1, -1], beta = 1)
        @test dsts == [11 * [1 2; 3 4; 5 6], -9 * [7 8; 9 10]]
        @test_throws "cannot be copied" deepcopy(step)
        resize!(flat, 10^5)
        @test_throws "srcs[1] was resized" step()

        from, to = [[1 + 2im]], [[0im]]
        step = bind(plan_batched_permutedims(from, (1,)), to, from)
        @test_throws "conjugate" step(conj = true)
        pop!(to[1])
        @test_throws "dsts[1] was resized" step()
    end

    @testset "arrays of other packages, and raw pointers" begin
        a, b = rand(Float32, 3, 4), zeros(Float32, 4, 3)
        @test_throws "see Restride.device" batched_permutedims!([b], [Foreign{false}(a)], (2, 1))
        @test batched_permutedims!([b], [Foreign{true}(a)], (2, 1)) == [a']
        rows = DeviceView{Float32}(pointer(a), (4, 3), (:cpu, 0); strides = (3, 1), owner = a)
        batched_copyto!([DeviceView{Float32}(pointer(b), (4, 3), (:cpu, 0); owner = b)], [rows];
            alpha = 2)
        @test b == 2a'
        missing_gpu(address) = [DeviceView{Float32}(address, (2,), (:hip, 999))]
        @test_throws ErrorException batched_copyto!(missing_gpu(4096), missing_gpu(8192))
        @test_throws "hip:999" batched_copyto!(missing_gpu(4096), missing_gpu(8192))
    end

    @testset "errors are Julia's, count from 1, and come before any write" begin
        srcs, dsts = [ones(2, 3), ones(4, 5)], [zeros(3, 2), zeros(5, 4)]
        function refused(E, text, dsts, srcs, perm = (2, 1); keywords...)
            failure = @test_throws E batched_permutedims!(dsts, srcs, perm; keywords...)
            @test occursin(text, failure.value.msg)
        end
        second(list, array) = Any[list[1], array]
        refused(ArgumentError, "(1, 1) is not a permutation", dsts, srcs, (1, 1))
        refused(ArgumentError, "(0, 1) is not a permutation", dsts, srcs, (0, 1))
        refused(ArgumentError, "srcs[2]", dsts, srcs, [(2, 1), (1, 2, 3)])
        refused(DimensionMismatch, "perm has length 1", dsts, srcs, [(2, 1)])
        refused(DimensionMismatch, "dsts has length 1", dsts[1:1], srcs)
        refused(DimensionMismatch, "alpha has length 1", dsts, srcs; alpha = [2])
        refused(DimensionMismatch, "dsts[2] has size (4, 5)", second(dsts, zeros(4, 5)), srcs)
        refused(ArgumentError, "write [A]", dsts[1], srcs[1])
        refused(ArgumentError, "dsts[2]", second(dsts, zeros(Int, 5, 4)), srcs; alpha = 2)
        refused(ArgumentError, "dsts[2]", [dsts[1], dsts[1]], [srcs[1], copy(srcs[1])])
        for bad in (trues(4, 5), reshape(1:20, 4, 5), view(ones(4, 5), [1, 2, 4, 3], :), nothing,
            fill("", 4, 5), fill(nothing, 4, 5), ones(ComplexF64, 4, 5), ones(Int128, 4, 5),
            ones(Complex{Int}, 5, 4)', view(ones(ComplexF64, 5, 4)', :, :),
            reshape(view(ones(6, 4), 1:5, :), 4, 5))
            refused(ArgumentError, "srcs[2]", dsts, second(srcs, bad))
        end
        @test_throws "conjugate" batched_permutedims([[1 + 2im]], (1,); conj = true)
        @test_throws ArgumentError plan_batched_permutedims(srcs, (2, 1); strategy = :fastest)
        @test_throws ArgumentError Restride.set_num_threads(0)
        @test all(iszero, dsts)
    end

    @testset "scale, shift and rounding" begin
        A, scale = reshape(Float32.(1:12), 3, 4), Float32[1, 2, 3, 4]
        B = permutedims(A)
        @test batched_permutedims([A], (2, 1); scale, shift = 0.5) == [B .* scale .+ 0.5f0]
        @test batched_permutedims([A, A], (2, 1); scale = [2, scale[1:3]']) == [2B, B .* (1:3)']
        @test batched_permutedims([A], (2, 1); scale = [1 2; 3 4], scale_block = (2, 2)) ==
            [B .* [1 1 2; 1 1 2; 3 3 4; 3 3 4]]
        @test batched_copyto!([zeros(UInt8, 3)], [[0.5, 1.5, 300]]; rounding = RoundNearest) ==
            [[0, 2, 255]]
        @test batched_permutedims(Float16, [[1e9]], (1,); saturate = true) == [[65504]]

        plan, dsts = plan_batched_permutedims([A], (2, 1); scale), [zero(B)]
        run = bind(Restride.tuned(plan, dsts, [A]; seconds = 0.01), dsts, [A])
        scale .*= -1
        GC.gc()
        run()
        @test plan * [A] == dsts == [B .* scale]
        @test batched_copyto!([zero(B)], [B]; scale = reshape(scale, :, 1, 1)) == [B .* scale]
        @test_throws DimensionMismatch batched_copyto!([zero(B)], [B]; scale = ones(1, 1, 2))
        push!(scale, 1)
        @test_throws "resized" run()
        @test_throws "scale for srcs[1]" batched_permutedims([A], (2, 1); scale)
        @test_throws ArgumentError batched_permutedims([A], (2, 1); rounding = RoundDown)
        @test_throws ArgumentError plan_batched_permutedims([A], (2, 1); alpha = 2)
    end

    @testset "one-shot calls take $strategy, and nothing for a scalar" for strategy in
        (BP_AUTO, BP_ELEMENTWISE, BP_THREADTILE, BP_GROUPTILE)

        A, defaults = [1.0 2; 3 4], (alpha = nothing, beta = nothing)
        @test batched_permutedims([A], (2, 1); strategy, scale = 2, defaults...) == [2A']
        @test batched_copyto!([copy(A)], (A for _ in 1:1); strategy, alpha = 2, beta = 1) == [3A]
        @test_throws "strategy" batched_copyto!([copy(A)], [A]; strategy = :fast)
    end

    @testset "the garbage collector takes nothing in use" begin
        Restride.set_num_threads(2)
        @test Restride.get_num_threads() == 2
        # Nothing but the call holds these sources, and the plan is a copy of one that is gone.
        fresh() = (fill(Float64(i), 400, 300) for i in 1:4)
        plan = deepcopy(plan_batched_permutedims(fresh(), (2, 1)))
        expected = [fill(Float64(i), 300, 400) for i in 1:4]
        GC.gc()
        tasks = map(1:2) do _
            Threads.@spawn all(1:20) do _
                GC.gc(false)
                plan * fresh() == expected == batched_permutedims(fresh(), (2, 1))
            end
        end
        @test all(fetch, tasks)
        finalize(plan)
        @test_throws ArgumentError plan * fresh()
    end

    include("blocks.jl")
    include("extensions.jl")
    include("examples.jl")
end
