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

@testset "grouped axes, gaps and sizes" begin
    src = rand(Xoshiro(5), 2, 3, 4)
    block, matrix = ((2, 3, 4), (1, 2, 6), 0), ((8, 3), (1, 9), 1)
    plan = plan_blocks(Float64, [matrix], [block], ((3, 1), (2,)); dst_size = 27, gaps = :zero)
    expected = vec([zeros(1, 3); reshape(permutedims(src, (3, 1, 2)), 8, 3)])
    @test size(plan) == (27, 24) && size(inv(plan)) == (24, 27)
    @test plan * vec(src) == expected == mul!(ones(27), plan, vec(src))
    @test inv(plan) * expected == vec(src)
    @test_throws DimensionMismatch plan_blocks(Float64, [matrix], [block], ((3,), (1, 2)))
end

@testset "groups of $T" for T in (Float64, ComplexF64)
    rng = Xoshiro(6)
    (srcs, m), (dsts, n) = laid_out(fill((2, 3), 3)), laid_out(fill((3, 2), 3))
    matrix, src = rand(rng, T, 3, 3), rand(rng, T, m)
    function expected(rows)
        dst = zeros(T, n)
        for i in rows
            terms = (matrix[i, j] .* permutedims(block_of(src, srcs[j])) for j in 1:3)
            block_of(dst, dsts[i]) .= foldl(+, terms)
        end
        return dst
    end
    plan = plan_groups(T, [(dsts, srcs, matrix)], (2, 1))
    wide = plan_groups(T, [(dsts[2:3], srcs, matrix[2:3, :])], (2, 1))
    @test same_bits(plan * src, expected(1:3)) && same_bits(wide * src, expected(2:3))
    @test plan * (inv(plan) * expected(1:3)) ≈ expected(1:3)
    @test dot(expected(1:3), wide * src) ≈ dot(wide' * expected(1:3), src)
    @test_throws "groups[1] has a matrix of 2 by 3" inv(wide)
    @test_throws "groups[2]" plan_groups(T, [(dsts, srcs, matrix), (dsts, srcs, matrix)], (2, 1))
    @test_throws "groups[1]" plan_groups(T, [(dsts, srcs, matrix[:, 1:2])], (2, 1))
    @test_throws "groups[1]" plan_groups(T, [(srcs, srcs, matrix)], (2, 1))
end

@testset "sums" begin
    t = rand(Xoshiro(7), ComplexF64, 40, 40)
    expected = 0.3 .* t .+ 2im .* t'
    @test same_bits(permutedims_sum([(0.3, t, nothing), (2im, t', (1, 2))]), expected)
    @test same_bits(permutedims_sum!(t, [(2im, t, (2, 1))]; beta = 0.3, conj = true), expected)
    @test permutedims_sum([(1im, [1 2], (2, 1))]) == reshape([1.0im, 2.0im], 2, 1)
    @test_throws "srcs[2]" permutedims_sum([(1, [1 2], nothing), (1, [1 2], (2, 1))])
    @test_throws ArgumentError permutedims_sum([])
end
