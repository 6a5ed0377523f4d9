// Transposes two matrices through the C interface, checks them, and prints the instruction set.
#include <restride/c_api.h>
#include <stdio.h>

enum { rows = 67, columns = 45 };

int main(void) {
  static float in[2][rows][columns], out[2][columns][rows];
  const int64_t shape[] = {rows, columns}, transposed[] = {columns, rows}, axes[] = {1, 0};
  restride_view srcs[2], dsts[2];
  for (int n = 0; n < 2; ++n) {
    for (int k = 0; k < rows * columns; ++k) in[n][k / columns][k % columns] = (float)(2 * k + n);
    srcs[n] = (restride_view){.data = in[n], .dtype = RESTRIDE_FLOAT32, .rank = 2, .shape = shape};
    dsts[n] = srcs[n];
    dsts[n].data = out[n];
    dsts[n].shape = transposed;
  }
  const restride_perm perm = {.rank = 2, .axes = axes};
  if (restride_batched_permute(2, srcs, dsts, 1, &perm, NULL) != RESTRIDE_OK) return 1;
  for (int n = 0; n < 2; ++n) {
    for (int k = 0; k < rows * columns; ++k) {
      if (out[n][k % columns][k / columns] != (float)(2 * k + n)) return 2;
    }
  }
  return puts(restride_simd()) < 0;
}
