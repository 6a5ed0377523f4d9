# Times the `batches` suite beside Base.permutedims!, on one thread and on all of Julia's.
# Speed is bytes read plus bytes written over the best of several interleaved rounds; with beta the
# destination counts twice. Every result is checked before it is timed.
using Printf, Restride

const ROUNDS = 7

# Row-major, as the other benchmarks give them. `mirrored` makes the same moves in column-major.
const CASES = [
    ("200 x (24, 48, 48)", fill((24, 48, 48), 200), (0, 2, 1)),
    ("200 x (24, 48, 48)", fill((24, 48, 48), 200), (2, 1, 0)),
    ("200 x (24, 48, 48)", fill((24, 48, 48), 200), (1, 0, 2)),
    ("(2048, 2048), 400 x (8, 8)", [(2048, 2048); fill((8, 8), 400)], (1, 0)),
    ("2000 x (16, 16, 16)", fill((16, 16, 16), 2000), (2, 1, 0)),
]
mirrored(perm) = length(perm) .- reverse(perm)

# Base has two ways, and the faster one counts: permutedims!, then a pass that scales, or one
# broadcast over a lazy view.
function through_scratch!(dst, src, ::Val{perm}, alpha, beta, scratch) where {perm}
    beta == 0 && return permutedims!(dst, src, perm)
    permuted = permutedims!(reshape(view(scratch, 1:length(dst)), size(dst)), src, perm)
    return dst .= alpha .* permuted .+ beta .* dst
end

function fused!(dst, src, ::Val{perm}, alpha, beta, _) where {perm}
    lazy = PermutedDimsArray{eltype(src),ndims(src),perm,invperm(perm),typeof(src)}(src)
    return beta == 0 ? (dst .= lazy) : (dst .= alpha .* lazy .+ beta .* dst)
end

"Shares the arrays among one task for each of `scratches`."
function base_batch!(move!::F, dsts, srcs, perm, alpha, beta, scratches) where {F}
    next = Threads.Atomic{Int}(1)
    work(scratch) = while (i = Threads.atomic_add!(next, 1)) <= length(srcs)
        move!(dsts[i], srcs[i], perm, alpha, beta, scratch)
    end
    helpers = [Threads.@spawn(work(scratch)) for scratch in scratches[2:end]]
    work(scratches[1])
    foreach(wait, helpers)
    return dsts
end

"The best seconds of Base, of one call, and of a plan."
function race(T, shapes, perm, beta, threads)
    alpha = beta == 0 ? one(T) : T(2)
    srcs = [rand(T, shape) for shape in shapes]
    dsts = [rand(T, shape[collect(perm)]) for shape in shapes]
    scratches = [zeros(T, maximum(prod, shapes)) for _ in 1:threads]
    plan = plan_batched_permutedims(dsts, srcs, perm)
    Restride.set_num_threads(threads)
    runners = (
        out -> base_batch!(through_scratch!, out, srcs, Val(perm), alpha, T(beta), scratches),
        out -> base_batch!(fused!, out, srcs, Val(perm), alpha, T(beta), scratches),
        out -> batched_permutedims!(out, srcs, perm; alpha, beta),
        out -> batched_permutedims!(out, srcs, plan; alpha, beta),
    )
    allequal(run(copy.(dsts)) for run in runners) || error("the results differ for $T, $perm")
    rounds = [map(run -> @elapsed(run(dsts)), runners) for _ in 1:ROUNDS]
    staged, fused, call, planned = reduce((a, b) -> min.(a, b), rounds)
    return min(staged, fused), call, planned
end

function main()
    println(Sys.cpu_info()[1].model, ", ", Restride.simd(), ", Julia ", VERSION, "; GB/s")
    @printf("%-27s %-10s %-8s %4s %7s %6s %6s %6s %9s\n",
        "batch", "perm", "type", "beta", "threads", "Base", "call", "plan", "call/Base")
    ratios = Float64[]
    for threads in unique((1, Threads.nthreads())), beta in (0, 0.5), T in (Float32, Float64),
        (name, shapes, perm) in CASES

        seconds = race(T, reverse.(shapes), mirrored(perm), beta, threads)
        gigabytes = (beta == 0 ? 2 : 3) * sizeof(T) * sum(prod, shapes) / 1e9
        push!(ratios, seconds[1] / seconds[2])
        @printf("%-27s %-10s %-8s %4.1f %7d %6.1f %6.1f %6.1f %9.2f\n",
            name, perm, T, beta, threads, (gigabytes ./ seconds)..., last(ratios))
    end
    @printf("ahead in %d of %d; call/Base: least %.2f, geometric mean %.2f, most %.2f\n",
        count(>(1), ratios), length(ratios),
        minimum(ratios), exp(sum(log, ratios) / length(ratios)), maximum(ratios))
end

main()
