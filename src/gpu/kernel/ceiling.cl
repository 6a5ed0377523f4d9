// The plainest copy, for the benchmark to measure against: aligned, flat, one access to a thread.

KERNEL(THREADS) restride_ceiling(const FlatCopy copy) {
  const u64 offset = ((u64)GROUP * THREADS + THREAD) * ACCESS_BYTES;
  if (offset < copy.bytes) *AT(u64x2, copy.dst + offset) = *AT(const u64x2, copy.src + offset);
}
