// Eigen's tensor module as a peer. Its types and ranks are template arguments, and each combination
// is slow to compile, so only those that the suites use are here.
#define EIGEN_USE_THREADS

#include <algorithm>
#include <bit>
#include <complex>
#include <cstddef>
#include <map>
#include <memory>
#include <tuple>
#include <unsupported/Eigen/CXX11/Tensor>
#include <vector>

#include "peer.h"

namespace restride::bench {
namespace {

struct Threads {
  explicit Threads(int count) : pool(count), device(&pool, count) {}

  Eigen::ThreadPool pool;
  Eigen::ThreadPoolDevice device;
};

const Eigen::ThreadPoolDevice& device_with(int count) {
  static std::map<int, Threads> pools;
  return pools.try_emplace(count, count).first->second.device;
}

std::shared_ptr<std::vector<std::byte>> scratch(int thread, size_t bytes) {
  static std::map<int, std::weak_ptr<std::vector<std::byte>>> latest;
  auto buffer = latest[thread].lock();
  if (!buffer || buffer->size() < bytes) {
    latest[thread] = buffer = std::make_shared<std::vector<std::byte>>(bytes);
  }
  return buffer;
}

// Assigns formula(permuted source, destination). A lower rank gets leading axes of extent 1.
template <class Src, class Dst, int kRank, class Formula>
Task assign(const Item& item, int threads, Formula formula) {
  const int padding = kRank - static_cast<int>(item.shape.size());
  if (padding < 0) return {};
  Eigen::array<Eigen::Index, kRank> src_shape, dst_shape, perm;
  for (int axis = 0; axis < kRank; ++axis) {
    src_shape[axis] = axis < padding ? 1 : item.shape[axis - padding];
    perm[axis] = axis < padding ? axis : item.perm[axis - padding] + padding;
  }
  for (int axis = 0; axis < kRank; ++axis) dst_shape[axis] = src_shape[perm[axis]];

  using Source = Eigen::TensorMap<const Eigen::Tensor<Src, kRank, Eigen::RowMajor>>;
  using Destination = Eigen::TensorMap<Eigen::Tensor<Dst, kRank, Eigen::RowMajor>>;
  const auto run_on = [=, from = item.src, to = item.dst](const auto& device) {
    const Source src(static_cast<const Src*>(from), src_shape);
    Destination dst(static_cast<Dst*>(to), dst_shape);
    if constexpr (kRank == 1) {
      dst.device(device) = formula(src, dst);
    } else {
      dst.device(device) = formula(src.shuffle(perm), dst);
    }
  };
  if (threads == 1) return [run_on] { run_on(Eigen::DefaultDevice()); };
  return [run_on, &device = device_with(threads)] { run_on(device); };
}

// With the first of the ranks that is enough.
template <class Src, class Dst, int... kRanks, class Formula>
Task assign_any(const Item& item, int threads, Formula formula) {
  Task task;
  static_cast<void>(((task = assign<Src, Dst, kRanks>(item, threads, formula)) || ...));
  return task;
}

// For each width from 1 to 16 bytes, a type that Eigen has vectors of, if there is one.
using Movers = std::tuple<uint8_t, Eigen::half, float, double, std::complex<double>>;

template <size_t kWidth>
Task move(const Item& item, const Operation& operation) {
  using T = std::tuple_element_t<std::countr_zero(kWidth), Movers>;
  const auto unchanged = [](const auto& x, const auto&) -> const auto& { return x; };
  return assign_any<T, T, 1, 2, 3, 4, 6>(item, operation.threads, unchanged);
}

template <class T>
Task scale(const Item& item, const Operation& operation) {
  const T alpha = operation.alpha, beta = operation.beta;
  const auto product = [=](const auto& x, const auto&) { return x * alpha; };
  const auto sum = [=](const auto& x, const auto& y) { return x * alpha + y * beta; };
  return beta == 0 ? assign_any<T, T, 2, 3>(item, operation.threads, product)
                   : assign_any<T, T, 2, 3>(item, operation.threads, sum);
}

// Eigen 3.4 gets a cast of a shuffle wrong, and can write past the destination. So that takes two
// passes, which permute the narrower type and meet in a buffer that the thread's tensors share.
template <class Src, class Dst>
Task cast(const Item& item, const Operation& operation) {
  const auto flat = [&](const void* src, void* dst, int64_t size) {
    const int64_t axis = 0;
    const auto converted = [](const auto& x, const auto&) { return x.template cast<Dst>(); };
    return assign<Src, Dst, 1>({src, dst, {&size, 1}, {&axis, 1}}, operation.threads, converted);
  };
  const int64_t size = item.size();
  if (item.shape.size() == 1) return flat(item.src, item.dst, size);

  const auto buffer = scratch(operation.caller, size * std::min(sizeof(Src), sizeof(Dst)));
  Task first, second;
  if constexpr (sizeof(Dst) < sizeof(Src)) {
    first = flat(item.src, buffer->data(), size);
    second = move<sizeof(Dst)>({buffer->data(), item.dst, item.shape, item.perm}, operation);
  } else {
    first = move<sizeof(Src)>({item.src, buffer->data(), item.shape, item.perm}, operation);
    second = flat(buffer->data(), item.dst, size);
  }
  if (!first || !second) return {};
  return [buffer, first, second] {
    first();
    second();
  };
}

struct Offer {
  std::string_view src_dtype;
  std::string_view dst_dtype;
  bool scales;
  Task (*plan)(const Item&, const Operation&);
};

using Eigen::bfloat16;
using Eigen::half;

constexpr Offer kOffers[] = {
    {"uint8", "uint8", false, move<1>},
    {"float16", "float16", false, move<2>},
    {"float32", "float32", false, move<4>},
    {"float64", "float64", false, move<8>},
    {"complex64", "complex64", false, move<8>},
    {"complex128", "complex128", false, move<16>},
    {"float32", "float32", true, scale<float>},
    {"float64", "float64", true, scale<double>},
    {"uint8", "float32", false, cast<uint8_t, float>},
    {"int16", "int64", false, cast<int16_t, int64_t>},
    {"int32", "int64", false, cast<int32_t, int64_t>},
    {"int64", "int16", false, cast<int64_t, int16_t>},
    {"int64", "float16", false, cast<int64_t, half>},
    {"float16", "bfloat16", false, cast<half, bfloat16>},
    {"float16", "float32", false, cast<half, float>},
    {"float32", "int16", false, cast<float, int16_t>},
    {"float32", "float16", false, cast<float, half>},
    {"float32", "bfloat16", false, cast<float, bfloat16>},
    {"float32", "float64", false, cast<float, double>},
};

}  // namespace

Task plan(const Item& item, const Operation& operation) {
  for (const Offer& offer : kOffers) {
    if (offer.src_dtype == operation.src_dtype && offer.dst_dtype == operation.dst_dtype &&
        offer.scales == operation.scales()) {
      return offer.plan(item, operation);
    }
  }
  return {};
}

std::string version() {
  return std::to_string(EIGEN_WORLD_VERSION) + "." + std::to_string(EIGEN_MAJOR_VERSION) + "." +
         std::to_string(EIGEN_MINOR_VERSION);
}

}  // namespace restride::bench
