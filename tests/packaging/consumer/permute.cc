// Transposes two matrices through the C++ interface, checks them, and prints the instruction set.
#include <restride/restride.h>

#include <iostream>
#include <numeric>
#include <vector>

using namespace restride;

int main() {
  constexpr int64_t rows = 67, columns = 45, size = rows * columns;
  std::vector<float> in(2 * size), out(2 * size);
  std::iota(in.begin(), in.end(), 0.0F);
  const Layout wide = Layout::contiguous({rows, columns}, DType::float32);
  const Layout tall = Layout::contiguous({columns, rows}, DType::float32);
  const View srcs[] = {{in.data(), wide}, {&in[size], wide}};
  const View dsts[] = {{out.data(), tall}, {&out[size], tall}};
  batched_permute(srcs, {1, 0}, dsts);
  for (int64_t k = 0; k < 2 * size; ++k) {
    if (out[k / size * size + k % columns * rows + k % size / columns] != in[k]) return 1;
  }
  // An Error must keep its type on its way out of the shared library.
  try {
    batched_permute(srcs, {0, 0}, dsts);
    return 2;
  } catch (const Error&) {
    std::cout << build_info().simd << '\n';
  }
}
