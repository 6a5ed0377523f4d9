# Times the `blocks` suite beside a loop over the blocks, on one thread. Each call takes the next of
# several pairs of vectors, so neither side may keep a view. It reads what structures.py prints.
using LinearAlgebra, Printf, Restride

const ROUNDS, PAIRS = 15, 3
const HAS_STRIDED = Base.find_package("Strided") !== nothing
HAS_STRIDED && using Strided

"The name, the two lengths, the permutation, and the blocks of each side."
function structures(lines)
    found = []
    for words in split.(lines)
        if isletter(words[1][1])
            numbers = parse.(Int, words[2:end])
            push!(found, (words[1], numbers[1:2], Tuple(numbers[3:end]), [], []))
            continue
        end
        _, _, perm, dsts, srcs = last(found)
        numbers, n = parse.(Int, words), length(perm)
        dims, strides = Tuple(numbers[1:n]), numbers[(n + 3):end]
        push!(srcs, (dims, Tuple(strides[1:n]), numbers[n + 1]))
        push!(dsts, (dims[collect(perm)], Tuple(strides[(n + 1):end]), numbers[n + 2]))
    end
    return found
end

function strided_loop!(dst, src, dsts, srcs, perm)
    for (to, from) in zip(dsts, srcs)
        copy!(StridedView(dst, to...), permutedims(StridedView(src, from...), perm))
    end
    return dst
end

function plain_loop!(dst, src, dsts, srcs, perm)
    for ((dims, to, dst_offset), (_, from, src_offset)) in zip(dsts, srcs)
        steps = map(k -> from[k], perm)
        for index in CartesianIndices(dims)
            at = Tuple(index) .- 1
            @inbounds dst[dst_offset + 1 + sum(at .* to)] = src[src_offset + 1 + sum(at .* steps)]
        end
    end
    return dst
end

function main()
    Restride.set_num_threads(1)
    println(Sys.cpu_info()[1].model, ", ", Restride.simd(), ", Julia ", VERSION, "; µs for a call")
    HAS_STRIDED || println("Not run: Strided.jl, which is not installed.")
    loops = (plain_loop!, (HAS_STRIDED ? (strided_loop!,) : ())...)
    @printf("%-22s %8s %18s %18s\n", "structure", "mul!", "plain loop, lead", "Strided.jl, lead")
    for (name, (m, n), perm, dst_blocks, src_blocks) in structures(readlines())
        dsts, srcs = identity.(dst_blocks), identity.(src_blocks)
        plan = plan_blocks(Float64, dsts, srcs, perm)
        runners = (
            (dst, src) -> mul!(dst, plan, src),
            ((dst, src) -> loop!(dst, src, dsts, srcs, perm) for loop! in loops)...,
        )
        pairs = [(zeros(n), rand(m)) for _ in 1:PAIRS]
        allequal(run(zeros(n), pairs[1][2]) for run in runners) || error("$name differs")
        seconds(run) = @elapsed(foreach(pair -> run(pair...), pairs)) / PAIRS
        ours, others... = reduce((a, b) -> min.(a, b), [map(seconds, runners) for _ in 1:ROUNDS])
        @printf("%-22s %8.0f", name, 1e6 * ours)
        foreach(other -> @printf(" %11.0f %6.2f", 1e6 * other, other / ours), others)
        println()
    end
end

main()
