# Block plans, against a loop over views.

dense(dims) = ntuple(k -> prod(dims[1:(k - 1)]; init = 1), length(dims))
block_of(vector, (dims, _, offset)) = reshape(view(vector, offset .+ (1:prod(dims))), dims)

"Dense blocks of these sizes, each after a gap of one element, and the length that holds them."
function laid_out(sizes)
    ends = cumsum(prod.(sizes) .+ 1)
    return [(dims, dense(dims), stop - prod(dims)) for (dims, stop) in zip(sizes, ends)], last(ends)
end

@testset "block plans from $S to $T" for (S, T) in
    ((Float64, Float64), (Float32, Float64), (ComplexF64, ComplexF64))

    rng = Xoshiro(4)
    for _ in 1:10
        perm, sizes = randperm(rng, 3), [Tuple(rand(rng, 1:7, 3)) for _ in 1:6]
        (srcs, m), (dsts, n) = laid_out(sizes), laid_out([dims[perm] for dims in sizes])
        plan = plan_blocks(T, S, dsts, srcs, perm)
        src, dst = rand(rng, S, m), rand(rng, T, n + 3)
        fresh, updated, kept = zeros(T, n), copy(dst), zero(src)
        for (to, from) in zip(dsts, srcs)
            moved = permutedims(block_of(src, from), perm)
            block_of(fresh, to) .= moved
            block_of(updated, to) .= 2 .* conj(moved) .+ 0.5 .* block_of(dst, to)
            block_of(kept, from) .= block_of(src, from)
        end
        @test same_bits(plan * src, fresh)
        @test same_bits(mul!(dst, plan, view(src, :), 2, 0.5; conj = true), updated)
        @test same_bits(inv(plan) * fresh, kept) && same_bits(plan' * fresh, kept)
    end
end

@testset "a block plan refuses what does not fit, and allocates nothing" begin
    blocks, n = laid_out([(2, 2), (3, 3)])
    plan = plan_blocks(Float64, blocks, blocks, [(2, 1), (1, 2)]; strategy = BP_GROUPTILE)
    src, dst = ones(n), zeros(n)
    @test_throws "blocks[2]" mul!(view(dst, 1:(n - 1)), plan, src)
    @test_throws "float32" mul!(dst, plan, Float32.(src))
    @test_throws "blocks[2]" plan_blocks(Float64, blocks[[1, 1]], blocks[[1, 1]], (2, 1))
    @test_throws DimensionMismatch plan_blocks(Float64, reverse(blocks), blocks, (2, 1))
    @test_throws "src_blocks[1]" plan_blocks(Float64, blocks[1:1], [((2, 2), (1,), 0)], (2, 1))
    @test iszero(dst)
    @test occursin("2 blocks\nitems: 2", repr(MIME"text/plain"(), inv(plan)))
    # These tests run unoptimised, where Julia keeps nothing on the stack.
    program = """
        using LinearAlgebra, Restride
        bytes(dst, plan, src) = @allocated mul!(dst, plan, src, 2, 1)
        plan = plan_blocks(Float64, $blocks, $blocks, (2, 1))
        print(minimum(_ -> bytes(zeros($n), plan, ones($n)), 1:2))
        """
    @test read(`$(Base.julia_cmd()) -O2 -e $program`, String) == "0"
end
