// Runs the real kernels on one device, and compares every bit with the exact reference that the
// CPU's tests use too. It needs no GoogleTest, so that it builds on any machine that has a GPU.
//
//   gpu_device_test DEVICE LEVEL [CHECK...]
//   gpu_device_test list LEVEL
//
// LEVEL is "tiny" for a simulator, "quick", or "full". Each new kernel variant takes PoCL seconds
// to compile, so a check puts all that can share a variant into one large batch.
#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>

#include "core/scaling.h"
#include "engine/backends.h"
#include "gpu/backend.h"
#include "gpu/checks.h"
#include "gpu/on_device.h"
#include "restride/detail/message.h"
#include "support/random_case.h"
#include "support/reference.h"
#include "support/sum_trial.h"

namespace restride::testing {
namespace {

enum class Level : uint8_t { tiny, quick, full };

Device device;
Level level;

void check(const Case& batch, const gpu::Choice& choice = {}, Alignment alignment = Alignment::line,
           const Trial::Fill& fill = nullptr) {
  const std::string fault = Trial(batch, 1, fill).check(on_device(device, choice, alignment));
  require(fault.empty(), concat(name_of(choice.strategy), ": ", fault));
}

std::vector<Strategy> strategies() {
  return {Strategy::automatic, Strategy::elementwise, Strategy::threadtile, Strategy::grouptile};
}

// The shapes that each path of the kernel is made for, and their edges.
Case landmarks(Element src, Element dst) {
  const std::pair<Dims, Dims> shapes[] = {
      {{0, 5}, {1, 0}},          // Empty, and the batch goes on.
      {{2, 1, 3}, {2, 1, 0}},    // An extent of 1, in a small team.
      {{13, 17}, {1, 0}},        // A medium team.
      {{37, 53}, {1, 0}},        // A list for a whole group.
      {{4099}, {0}},             // Flat, with a ragged end.
      {{3, 7, 64}, {1, 0, 2}},   // Rows.
      {{5, 17, 51}, {1, 0, 2}},  // Rows that are not wide.
      {{32, 48}, {1, 0}},        // Crossed.
      {{131, 37}, {1, 0}},       // Staged, with ragged tiles.
      {{16, 5, 16}, {2, 1, 0}},  // Several loops on each side.
      {{2, 800, 3}, {0, 2, 1}},  // Channels out of the last place,
      {{2, 3, 800}, {0, 2, 1}},  // and into it.
      {Dims(9, 2), {4, 8, 0, 6, 2, 7, 1, 5, 3}}};
  Case batch{{dense_copy({}, {}, src, dst)}};  // Rank 0.
  for (const auto& [shape, perm] : shapes)
    batch.copies.push_back(dense_copy(shape, perm, src, dst));
  batch.copies.push_back({Layout::strided({300, 4}, {0, 1}, src),
                          {1, 0},  // A broadcast.
                          Layout::contiguous({4, 300}, dst)});
  batch.copies.push_back(
      {Layout::strided({20, 32}, {32, -1}, src), {0, 1}, Layout::strided({20, 32}, {-48, 1}, dst)});
  if (level == Level::tiny) return batch;
  // Patches, and the edges that they leave.
  batch.copies.push_back({Layout::strided({259, 261}, {272, 1}, src),
                          {1, 0},
                          Layout::strided({261, 259}, {288, 1}, dst)});
  for (const Dims& perm : {Dims{0, 2, 1}, Dims{2, 1, 0}, Dims{1, 0, 2}}) {
    batch.copies.push_back(dense_copy({24, 48, 48}, perm, src, dst));
  }
  batch.copies.push_back(dense_copy({400, 528}, {1, 0}, src, dst));
  batch.copies.push_back(dense_copy({301, 259}, {1, 0}, src, dst));
  return batch;
}

// Adds random shapes and strides, which are multiples of the elements' sizes.
Case with_random_copies(Case batch, Element src, Element dst) {
  const Choose choose = seeded(src.size);
  const size_t total = batch.copies.size() + (level == Level::tiny ? 4 : 120);
  while (batch.copies.size() < total) {
    Copy copy = random_case(choose, {1, level == Level::tiny ? 2000 : 40000, true}).copies[0];
    if (copy.src.element.size != 1) continue;
    for (auto [layout, element] : {std::pair(&copy.src, src), std::pair(&copy.dst, dst)}) {
      *layout = Layout::strided(layout->shape, layout->byte_strides, element);
    }
    batch.copies.push_back(copy);
  }
  return batch;
}

Case shapes_of(Element src, Element dst) {
  return with_random_copies(landmarks(src, dst), src, dst);
}

// Each item gets its own scalars, among them every special one.
Case scaled(Case batch) {
  const bool has_float64 = gpu::backend(device).driver().hardware().has_float64;
  const std::complex<double> scalars[] = {1, 0.3, 0, {-2.5, 0.7}, 1, -1e-3, {0, 1}};
  for (size_t i = 0; i < batch.copies.size(); ++i) {
    Copy& copy = batch.copies[i];
    const DType from = copy.src.element.dtype, to = copy.dst.element.dtype;
    if (!is_float(to) && !is_complex(to)) continue;
    if (!has_float64 && part_of(arithmetic_dtype(from, to)) == DType::float64) continue;
    copy.alpha = scalars[i % 7];
    copy.beta = i % 3 == 0 ? 0 : scalars[i / 3 % 7];
    if (is_complex(from) || is_complex(to)) continue;
    copy.alpha.imag(0);
    copy.beta.imag(0);
  }
  return batch;
}

// It passes through shared memory, which lets Oclgrind show that it would find a race.
void one_transpose() {
  check({{dense_copy({64, 64}, {1, 0}, DType::float32, DType::float32)}}, {Strategy::grouptile});
}

void every_strategy() {
  const Case batch = shapes_of(DType::float32, DType::float32);
  for (const Strategy strategy : strategies()) check(batch, {strategy});
  check(batch, {}, Alignment::element);
}

// What Plan::tuned may choose.
void other_sizes() {
  const Case batch = shapes_of(DType::float32, DType::float32);
  check(batch, {.threads = 128, .thread_bytes = 32, .stretch = 1});
  check(batch, {.thread_bytes = 128, .stretch = -1});
}

void every_width() {
  for (const DType dtype : {DType::uint8, DType::float16, DType::float64, DType::complex128}) {
    const Case batch = shapes_of(dtype, dtype);
    check(batch);
    if (level != Level::full) continue;
    check(batch, {}, Alignment::element);
    for (const Strategy strategy : strategies()) check(batch, {strategy});
  }
}

void channels() {
  using enum DType;
  const std::pair<DType, DType> pairs[] = {
      {float32, float32}, {uint8, uint8}, {uint8, float32}, {float64, float16}};
  for (const auto& [from, to] : std::span(pairs).first(level == Level::full ? 4 : 2)) {
    Case batch;
    for (const int64_t count : {2, 3, 4}) {
      batch.copies.push_back(dense_copy({2, 1200, count}, {0, 2, 1}, from, to));
      batch.copies.push_back(dense_copy({2, count, 1200}, {0, 2, 1}, from, to));
    }
    check(batch);
  }
}

void scaling() {
  for (const DType dtype : {DType::float32, DType::float64, DType::complex64, DType::bfloat16}) {
    Case batch = scaled(shapes_of(dtype, dtype));
    batch.conj = true;
    check(batch);
    if (level != Level::full) return;
    check(batch, {}, Alignment::element);
  }
}

// The kernel for one pair of dtypes has no branch left in it, so it is not the mixed batch's.
void fused_casts() {
  const std::pair<DType, DType> pairs[] = {
      {DType::float32, DType::bfloat16}, {DType::uint8, DType::float32},
      {DType::int64, DType::float16},    {DType::float16, DType::bfloat16},
      {DType::float32, DType::int16},    {DType::int16, DType::int64},
      {DType::float64, DType::float16},  {DType::float8_e4m3fn, DType::float8_e5m2}};
  for (const auto& [from, to] : std::span(pairs).first(level == Level::full ? 8 : 2)) {
    check(shapes_of(from, to));
  }
}

// Different sizes share the lanes of the widest.
void mixed_widths() {
  Case batch;
  for (const auto& [from, to] :
       {std::pair(DType::float32, DType::float16), std::pair(DType::int8, DType::int8),
        std::pair(DType::int16, DType::float32)}) {
    for (const Copy& copy : landmarks(from, to).copies) batch.copies.push_back(copy);
  }
  check(batch);
  if (level == Level::full) check(scaled(batch));
}

// With these in it, a batch has every dtype, flag and mode, and so always gets the same kernel.
Case with_everything(Case batch) {
  Case extras;
  for (const DType dtype : all_dtypes()) {
    Element element = dtype;
    element.swapped = element.size > 1;
    element.conjugated = is_complex(dtype);
    element.negated = has_sign(dtype);
    extras.copies.push_back(dense_copy({3}, {0}, dtype, element));
    extras.copies.push_back(dense_copy({3}, {0}, element, dtype));
  }
  for (int i = 0; i < 7; ++i) {
    extras.copies.push_back(dense_copy({17, 19}, {1, 0}, DType::complex64, DType::complex64));
  }
  extras.copies.push_back(dense_copy({67, 63}, {1, 0}, DType::int8, DType::int8));
  extras.copies.push_back(dense_copy({4099}, {0}, DType::int8, DType::int8));
  for (const Copy& copy : scaled(extras).copies) batch.copies.push_back(copy);
  return batch;
}

void random_batches() {
  for (int seed = 0; seed < (level == Level::full ? 200 : level == Level::quick ? 12 : 1); ++seed) {
    const int64_t elements = level == Level::tiny ? 1000 : 20000;
    Case batch = random_case(seeded(seed), {40, elements, seed % 3 == 2});
    batch.conj = true;
    check(with_everything(batch), {}, Alignment::byte);
  }
}

// Drops what the device has no arithmetic for.
Case within_reach(Case batch) {
  if (gpu::backend(device).driver().hardware().has_float64) return batch;
  for (Copy& copy : batch.copies) {
    if (part_of(arithmetic_dtype(copy.src.element.dtype, copy.dst.element.dtype)) != DType::float64)
      continue;
    copy = {copy.src, copy.perm, copy.dst};
  }
  return batch;
}

// With these in it too, it has a scale of every real dtype and flag.
Case with_every_operand(Case batch) {
  batch = with_everything(batch);
  for (const DType dtype : all_dtypes()) {
    if (is_complex(dtype)) continue;
    Element element = dtype;
    element.swapped = element.size > 1;
    element.negated = has_sign(dtype);
    Copy& copy = batch.copies.emplace_back(dense_copy({3}, {0}, DType::float32, DType::float32));
    copy.scale = Layout::contiguous({3}, element);
    copy.shift = Layout::contiguous({3}, dtype);
  }
  return within_reach(batch);
}

void random_operands() {
  for (int seed = 0; seed < (level == Level::full ? 100 : level == Level::quick ? 12 : 1); ++seed) {
    const Choose choose = seeded(seed);
    Case batch = with_random_values(
        choose, random_case(choose, {40, level == Level::tiny ? 1000 : 20000, false}));
    batch.conj = true;
    if (level != Level::full) {  // Each rule is another kernel to compile.
      batch.rounding = Rounding::nearest;
      batch.saturate = true;
    }
    check(with_every_operand(batch), {}, Alignment::byte);
  }
}

// With wide accesses, where the blocks allow them.
void quantised_weights() {
  using enum DType;
  const std::pair<DType, DType> pairs[] = {
      {float32, float8_e4m3fn}, {uint8, float32}, {bfloat16, int8}, {float8_e5m2fnuz, float16}};
  for (const auto& [from, to] : std::span(pairs).first(level == Level::full    ? 4
                                                       : level == Level::quick ? 2
                                                                               : 1)) {
    Case batch{{}, false, Rounding::nearest};
    for (const Copy& shape :
         {dense_copy({16, 288}, {0, 1}, from, to), dense_copy({288, 16}, {1, 0}, from, to),
          dense_copy({1600, 3}, {1, 0}, from, to), dense_copy({3, 1600}, {1, 0}, from, to)}) {
      for (const Copy& copy : with_each_kind_of_scale(shape)) batch.copies.push_back(copy);
    }
    check(batch);
  }
}

// Bit patterns of `dtype`: all of a narrow one; else those around each point where a result
// changes.
std::vector<uint64_t> telling_patterns(DType dtype) {
  std::vector<uint64_t> patterns;
  if (size_of(dtype) <= 2) {
    patterns.resize(size_t{1} << 8 * size_of(dtype));
    std::iota(patterns.begin(), patterns.end(), 0);
    return patterns;
  }
  const auto add_around = [&](Real value) {
    for (const Real signed_value : {value, -value}) {
      uint64_t bits = 0;
      write_value({signed_value}, reinterpret_cast<std::byte*>(&bits), dtype);
      patterns.insert(patterns.end(), {bits - 1, bits, bits + 1});
    }
  };
  add_around(INFINITY);
  const int step = level == Level::full ? 1 : 61;
  for (int exponent = -152; exponent <= 128; ++exponent) {
    for (const Real mantissa : {1.0L, 1 + 0x1p-24L, 1 + 0x3p-24L, 1 + 0x1p-53L, 2 - 0x1p-11L}) {
      add_around(std::ldexp(mantissa, exponent));
    }
    // The midpoints of bfloat16 and the 8-bit floats, and in its range those of float16.
    for (int i = 0; i < 256; i += i % 16 == 0 && level != Level::full ? 1 : std::min(step, 15)) {
      add_around(std::ldexp(1 + i / 256.0L, exponent));
    }
    for (int i = 1; exponent > -26 && exponent < 16 && i < 2048; i += step) {
      add_around(std::ldexp(1 + i / 2048.0L, exponent));
    }
  }
  std::ranges::sort(patterns);
  patterns.erase(std::unique(patterns.begin(), patterns.end()), patterns.end());
  return patterns;
}

Trial::Fill filling(const std::vector<uint64_t>& patterns) {
  return [&patterns](const View& src) {
    if (src.layout.shape != Dims{std::ssize(patterns)}) return;
    const int64_t size = src.layout.element.size;
    for (size_t i = 0; i < patterns.size(); ++i) {
      std::memcpy(static_cast<std::byte*>(src.data) + i * size, &patterns[i], size);
    }
  };
}

void every_pair_of_dtypes() {
  for (const DType from : all_dtypes()) {
    const std::vector<uint64_t> patterns =
        is_complex(from) ? std::vector<uint64_t>() : telling_patterns(from);
    const int64_t count = patterns.empty() ? 3001 : std::ssize(patterns);
    Case batch{{}, true};
    for (const DType to : all_dtypes()) {
      batch.copies.push_back(dense_copy({count}, {0}, from, to));
      for (int i = 0; i < 4; ++i) batch.copies.push_back(dense_copy({19, 21}, {1, 0}, from, to));
    }
    batch = scaled(batch);
    for (size_t i = 0; i < batch.copies.size(); i += 5) {
      batch.copies[i].alpha = 1;
      batch.copies[i].beta = 0;
    }
    check(with_everything(batch), {}, Alignment::byte, filling(patterns));
  }
}

void cast_rules() {
  for (const DType from : {DType::float32, DType::float64}) {
    const std::vector<uint64_t> patterns = telling_patterns(from);
    const auto into = [&](DType to) { return dense_copy({std::ssize(patterns)}, {0}, from, to); };
    for (const bool saturate : {false, true}) {
      Case batch{{}, true, Rounding::nearest, saturate};
      for (const DType to : all_dtypes()) batch.copies.push_back(into(to));
      check(batch, {}, Alignment::line, filling(patterns));
      check({{into(DType::float8_e8m0fnu)}, false, Rounding::up, saturate}, {}, Alignment::line,
            filling(patterns));
    }
  }
}

template <class T>
View view_of(std::vector<T>& values, DType dtype) {
  return {values.data(), Layout::contiguous({std::ssize(values)}, dtype)};
}

// Thousands of blocks of 8 to 32 elements, bound, and run from several threads on shared tables.
void blocks_from_threads() {
  const Choose choose = seeded(5);
  std::vector<Block> blocks;
  int64_t total = 0;
  for (int i = 0; i < (level == Level::tiny ? 70 : 5000); ++i) {
    blocks.push_back({{2, 2 + choose(3), 2 + choose(3)}, total, total});
    total += blocks.back().shape[0] * blocks.back().shape[1] * blocks.back().shape[2];
  }
  const Plan plan = Plan::from_blocks(blocks, {2, 0, 1}, DType::float32);
  std::vector<float> src(total);
  std::iota(src.begin(), src.end(), 0.5F);
  const Mirror device_src(view_of(src, DType::float32), device);

  const auto accumulate = [&](int thread) {
    std::vector<float> found(total, 1), expected(total, 1);
    const Mirror device_dst(view_of(found, DType::float32), device);
    const BoundPlan bound = plan.bind({&device_src.view(), 1}, {&device_dst.view(), 1});
    for (int round = 0; round < (level == Level::tiny ? 2 : 20); ++round) {
      std::vector<std::complex<double>> alphas(blocks.size());
      for (size_t i = 0; i < alphas.size(); ++i) alphas[i] = 0.25 * (i % 9 + round + thread);
      const RunOptions options{.alpha = alphas, .beta = 0.5};
      bound.run(options);
      plan.run(view_of(src, DType::float32), view_of(expected, DType::float32), options);
    }
    device_dst.copy_back();
    return found == expected;
  };
  std::vector<char> right(level == Level::tiny ? 1 : 3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(right.size());
    for (int i = 0; i < std::ssize(right); ++i) {
      threads.emplace_back([&, i] { right[i] = static_cast<char>(accumulate(i)); });
    }
  }
  require(std::ranges::count(right, 0) == 0, "the blocks differ from the CPU's");
}

void overlap_in_a_view() {
  std::vector<int32_t> values = {0, 1, 2, 3, 4, 5, 6, 7};
  const Mirror memory(view_of(values, DType::int32), device);
  auto* const start = static_cast<int32_t*>(memory.view().data);
  const Layout columns = Layout::strided({2, 3}, {4, 1}, DType::int32);
  permute_copy({start, columns, device}, {0, 1}, {start + 1, columns, device});
  memory.copy_back();
  require(values == std::vector{0, 0, 1, 2, 4, 4, 5, 6}, "the source was not read first");
}

// Too large to be saved whole, so it moves in pairs of boxes.
void transpose_in_place() {
  constexpr int32_t n = 3001;
  std::vector<int32_t> values(size_t{n} * n);
  std::iota(values.begin(), values.end(), 0);
  const Mirror memory(view_of(values, DType::int32), device);
  const View square{memory.view().data, Layout::contiguous({n, n}, DType::int32), device};
  permute_copy(square, {1, 0}, square);
  memory.copy_back();
  bool is_right = true;
  for (int32_t at = 0; at < n * n; ++at) is_right &= values[at] == at % n * n + at / n;
  require(is_right, "a box was overwritten before it was read");
}

// A few rows, gigabytes apart, so that one tile spans more than 32 bits count.
void far_strides() {
  constexpr int64_t rows = 4, columns = 320, pitch = int64_t{3} << 28;
  Backend& backend = backend_for(device);
  const std::shared_ptr<void> memory = backend.allocate((rows - 1) * pitch + columns, nullptr);
  std::vector<uint8_t> values(rows * columns), found(rows * columns);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 251;
  const Mirror src({values.data(), Layout::contiguous({columns, rows}, DType::uint8)}, device);
  const Mirror dst({found.data(), src.view().layout}, device);
  const View far(memory.get(), Layout::strided({rows, columns}, {pitch, 1}, DType::uint8), device);
  permute_copy(src.view(), {1, 0}, far);
  uint8_t last = 0;
  backend.download(&last, static_cast<char*>(far.data) + 3 * pitch + columns - 1, 1, nullptr);
  require(last == values.back(), "the last row is in the wrong place");
  permute_copy(far, {1, 0}, dst.view());
  dst.copy_back();
  require(found == values, "the rows did not come back");
}

void more_than_2_to_the_31_elements() {
  constexpr int64_t side = 46341;
  std::vector<uint8_t> values(side * side);
  for (int64_t i = 0; i < side; ++i) {
    for (int64_t j = 0; j < side; ++j) values[i * side + j] = (3 * i + j) % 251;
  }
  Backend& backend = backend_for(device);
  const Layout layout = Layout::contiguous({side, side}, DType::uint8);
  const std::shared_ptr<void> src = backend.allocate(side * side, nullptr);
  const std::shared_ptr<void> dst = backend.allocate(side * side, nullptr);
  backend.upload(src.get(), values.data(), side * side, nullptr);
  permute_copy({src.get(), layout, device}, {1, 0}, {dst.get(), layout, device});
  backend.download(values.data(), dst.get(), side * side, nullptr);
  int64_t wrong = 0;
  for (int64_t j = 0; j < side; ++j) {
    for (int64_t i = 0; i < side; ++i) wrong += values[j * side + i] != (3 * i + j) % 251;
  }
  require(wrong == 0, concat(wrong, " elements are wrong"));
}

void clear_errors() {
  require_error(ErrorCode::device, "nonsense", [] {
    gpu::backend(device).driver().compile({"#error nonsense", "none"});
  });
  require_error(ErrorCode::memory, "to allocate 1125899906842624 bytes",
                [] { backend_for(device).allocate(int64_t{1} << 50, nullptr); });
}

// Faults of other libraries that no batch above is sure to show.
void known_faults() {
  // beta == 0 leaves NaNs in the destination unread, in edge tiles too.
  std::vector<float> ones(17 * 19, 1), found(17 * 19, NAN);
  const Mirror src({ones.data(), Layout::contiguous({19, 17}, DType::float32)}, device);
  const Mirror dst({found.data(), Layout::contiguous({17, 19}, DType::float32)}, device);
  permute_copy(src.view(), {1, 0}, dst.view(), {.alpha = 2.0});
  dst.copy_back();
  require(found == std::vector<float>(17 * 19, 2), "beta == 0 read the destination");

  // The caller's rounding mode does not reach the scalars.
  std::fesetround(FE_UPWARD);
  permute_copy(src.view(), {1, 0}, dst.view(), {.alpha = 0.7});
  std::fesetround(FE_TONEAREST);
  dst.copy_back();
  require(found[0] == 0.7F, "alpha was rounded upward");

  // Wide accesses and the ragged end agree on values out of range.
  std::vector<float> wild(4101);
  std::vector<uint8_t> bytes(wild.size(), 7);
  for (size_t i = 0; i < wild.size(); ++i) wild[i] = std::array{-1.5F, 300.7F, NAN}[i % 3];
  const Mirror floats(view_of(wild, DType::float32), device);
  const Mirror saturated(view_of(bytes, DType::uint8), device);
  permute_copy(floats.view(), {0}, saturated.view());
  saturated.copy_back();
  for (size_t i = 0; i < bytes.size(); ++i) {
    require(bytes[i] == (i % 3 == 1 ? 255 : 0), concat("byte ", i, " is ", int{bytes[i]}));
  }

  // No shape's shortcut forgets to conjugate, or to swap bytes.
  Element big_endian = DType::int16;
  big_endian.swapped = true;
  Case batch{{dense_copy({2, 2}, {1, 0}, big_endian, DType::float32)}, true};
  for (const Dims& shape : {Dims{5, 1}, Dims{8, 8}, Dims{64, 64}}) {
    batch.copies.push_back(dense_copy(shape, {1, 0}, DType::complex64, DType::complex64));
  }
  check(with_everything(batch), {}, Alignment::byte);
}

// As on Intel's Arc, whatever this device has. Only the kernel for OpenCL C can do without.
void without_float64() {
  using enum DType;
  bool& has_float64 = const_cast<bool&>(gpu::backend(device).driver().hardware().has_float64);
  const std::shared_ptr<void> restore(
      nullptr, [&, had = std::exchange(has_float64, false)](void*) { has_float64 = had; });
  every_pair_of_dtypes();
  cast_rules();

  std::vector<double> ones(4, 1), found(4, 0);
  const Mirror src(view_of(ones, float64), device), dst(view_of(found, float64), device);
  const auto part = [](const Mirror& whole, int index, DType dtype) {
    return View(static_cast<double*>(whole.view().data) + 2 * index, Layout::contiguous({2}, dtype),
                device);
  };
  for (const auto& [from, to] :
       {std::pair(float64, float32), {float32, float64}, {int32, float32}}) {
    const View srcs[] = {part(src, 0, float32), part(src, 1, from)};
    const View dsts[] = {part(dst, 0, float32), part(dst, 1, to)};
    require_error(ErrorCode::type, "dst[1] has dtype",
                  [&] { foreach_copy(dsts, srcs, {.alpha = 2.0}); });
  }
  dst.copy_back();
  require(found == std::vector<double>(4, 0), "a call that was refused wrote");
}

// Each pair in a batch of its own gets a kernel of its own.
void every_pair_alone() {
  for (const DType from : all_dtypes()) {
    for (const DType to : all_dtypes()) {
      const Case batch{
          {dense_copy({4099}, {0}, from, to), dense_copy({144, 48}, {1, 0}, from, to)}};
      check(batch);
    }
  }
}

// Each mix of elements and scalars takes a kernel of its own, so only the full level has many.
void check_sums(SumTrial (*make)(uint64_t, const SumLimits&), Element usual) {
  using enum DType;
  const auto on_mirror = [](const View& memory, const SumTrial::Work& work) {
    const Mirror mirror(memory, device);
    work(static_cast<std::byte*>(mirror.view().data), device);
    mirror.copy_back();
  };
  const auto check_seeds = [&](uint64_t seeds, const SumLimits& limits) {
    for (uint64_t seed = 0; seed < seeds; ++seed) {
      const std::string fault = make(seed, limits).check(on_mirror);
      require(fault.empty(), fault);
    }
  };
  check_seeds(level == Level::tiny ? 5 : 12, {{usual}, {usual}, 3000, false, true});
  if (level == Level::tiny) return;
  Element swapped = int16;
  swapped.swapped = true;
  SumLimits mixed{{float32, complex64, bfloat16, swapped}, {complex64, float16}, 5000};
  check_seeds(level == Level::full ? 16 : 2, mixed);
  if (level == Level::full && gpu::backend(device).driver().hardware().has_float64) {
    check_seeds(16, {{float64, complex128, int64, float32}, {complex128, float32, float64}, 5000});
  }
}

void sums() { check_sums(SumTrial::of_sum, DType::float32); }

void groups() { check_sums(SumTrial::of_groups, DType::complex64); }

void sums_in_one_launch() {
  std::vector<float> values(size_t{2} * 40 * 40);
  std::iota(values.begin(), values.end(), 0.0F);
  const Mirror both(view_of(values, DType::float32), device);
  const Layout square = Layout::contiguous({40, 40}, DType::float32);
  const View t(both.view().data, square, device);
  const View out(static_cast<float*>(t.data) + square.count(), square, device);
  const Profile profile;
  permute_sum(std::vector<Term>{{2.0, t, {0, 1}}, {-1.0, t, {1, 0}}, {1.0, out, {0, 1}}}, out);
  require(profile.counts().launches == 1, "a sum took more than one launch");
  both.copy_back();
  require(values[1600 + 1] == 2 * 1 - 40 + 1601, concat("found ", values[1600 + 1]));
}

std::vector<Check> checks() {
  std::vector<Check> checks = {{"one_transpose", one_transpose},
                               {"every_strategy", every_strategy},
                               {"other_sizes", other_sizes},
                               {"every_width", every_width},
                               {"channels", channels},
                               {"scaling", scaling},
                               {"fused_casts", fused_casts},
                               {"mixed_widths", mixed_widths},
                               {"random_batches", random_batches},
                               {"random_operands", random_operands},
                               {"quantised_weights", quantised_weights},
                               {"blocks_from_threads", blocks_from_threads},
                               {"sums", sums},
                               {"groups", groups},
                               {"sums_in_one_launch", sums_in_one_launch},
                               {"overlap_in_a_view", overlap_in_a_view},
                               {"transpose_in_place", transpose_in_place}};
  if (level == Level::tiny) return checks;
  checks.insert(checks.end(), {{"every_pair_of_dtypes", every_pair_of_dtypes},
                               {"cast_rules", cast_rules},
                               {"known_faults", known_faults},
                               {"far_strides", far_strides},
                               {"clear_errors", clear_errors}});
  if (device.kind == DeviceKind::xpu ||
      (device.kind == DeviceKind::opencl && level == Level::full)) {
    checks.push_back({"without_float64", without_float64});
  }
  if (level == Level::quick) return checks;
  checks.insert(checks.end(), {{"more_than_2_to_the_31_elements", more_than_2_to_the_31_elements},
                               {"every_pair_alone", every_pair_alone}});
  return checks;
}

int run(std::span<const std::string> arguments) {
  const std::string levels[] = {"tiny", "quick", "full"};
  if (arguments.size() < 2 || std::ranges::count(levels, arguments[1]) == 0) {
    throw std::runtime_error("usage: gpu_device_test DEVICE tiny|quick|full [CHECK...]");
  }
  level = static_cast<Level>(std::ranges::find(levels, arguments[1]) - levels);
  if (arguments[0] == "list") {
    for (const Check& check : checks()) std::cout << check.name << '\n';
    return 0;
  }
  device = device_named(arguments[0]);
  std::cout << concat("On ", device, ", ", gpu::backend(device).driver().hardware().name, "\n");
  return run_checks(checks(), arguments.subspan(2));
}

}  // namespace
}  // namespace restride::testing

int main(int argc, char** argv) {
  return restride::testing::run_program(restride::testing::run, argc, argv);
}
