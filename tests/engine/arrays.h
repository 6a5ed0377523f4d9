// Small tensors over vectors, for tests that spell out their values.
#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "restride/restride.h"

namespace restride::testing {

using Floats = std::vector<float>;

inline Floats counting(size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

template <class T>
View dense(std::vector<T>& values, Dims shape, Element element = DType::float32) {
  return {values.data(), Layout::contiguous(std::move(shape), element)};
}

inline View strided(float* first, Dims shape, const Dims& strides) {
  return {first, Layout::strided(std::move(shape), strides, DType::float32)};
}

}  // namespace restride::testing
