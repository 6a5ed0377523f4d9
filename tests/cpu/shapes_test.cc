// Every way that a tile can move, on every instruction set, against the reference.
#include <gtest/gtest.h>

#include <iostream>

#include "support/random_case.h"
#include "support/settings.h"
#include "support/trial.h"

namespace restride::testing {
namespace {

constexpr DType widths[] = {DType::uint8, DType::float16, DType::float32, DType::float64,
                            DType::complex128};

void expect_right(const Case& batch, uint64_t seed = 0) {
  Trial trial(batch, seed);
  ASSERT_EQ(check_every_path(trial), "") << "seed " << seed;
}

void expect_random_cases_right(uint64_t count, CaseLimits limits) {
  count *= test_rounds();
  for (uint64_t seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    expect_right(random_case(seeded(seed), limits), seed);
  }
}

TEST(Harness, ListsTheInstructionSetsThatItRuns) {
  const std::span<const cpu::Kernels> tables = cpu::all_kernels();
  for (const cpu::Kernels& table : tables) std::cout << "instruction set: " << table.name << '\n';
  EXPECT_EQ(cpu::usual_settings().kernels->name, build_info().simd);
  EXPECT_STREQ(tables.back().name, "none");
}

TEST(Harness, RejectsAWrongKernel) {
  Trial trial({{dense_copy({20, 30}, {1, 0}, DType::float32, DType::float32)}}, 0);
  cpu::Kernels wrong = *cpu::usual_settings().kernels;
  wrong.shuffle_vectors = {};
  wrong.gather_for = [](const cpu::GatherShape&) {
    const cpu::Gather gather = [](const cpu::GatherShape& shape, const std::byte* src,
                                  std::byte* dst, cpu::Prefetcher& prefetcher) {
      cpu::GatherShape all_but_one_row = shape;
      --all_but_one_row.rows;
      cpu::all_kernels().back().gather_for(shape).gather(all_but_one_row, src, dst, prefetcher);
    };
    return cpu::GatherKernel{gather, 0, 0, 0};
  };
  {
    const UseSettings use({&wrong, &cpu::usual_tuning()}, 1);
    EXPECT_NE(trial.check(permute_by_new_plan), "");
  }
  EXPECT_EQ(trial.check(permute_by_new_plan), "");
}

TEST(Harness, RejectsAWriteIntoAGap) {
  const Layout every_other = Layout::strided({5}, {2}, DType::uint8);
  Trial trial({{{every_other, {0}, every_other}}}, 0);
  EXPECT_NE(trial.check([](auto srcs, const auto& perms, auto dsts, const auto& options) {
    batched_permute(srcs, perms, dsts, options);
    ++static_cast<uint8_t*>(dsts[0].data)[1];
  }),
            "");
}

TEST(Shapes, EverySmallMatrixOfEveryWidth) {
  for (const DType dtype : widths) {
    for (int64_t rows = 1; rows <= 35; ++rows) {
      Case batch;
      for (int64_t columns = 1; columns <= 35; ++columns) {
        batch.copies.push_back(dense_copy({rows, columns}, {1, 0}, dtype, dtype));
      }
      expect_right(batch, rows);
    }
  }
}

TEST(Shapes, ImagesInBothDirections) {
  for (const DType dtype : widths) {
    for (int64_t channels = 2; channels <= 5; ++channels) {
      expect_right({{dense_copy({2, 67, 101, channels}, {0, 3, 1, 2}, dtype, dtype),
                     dense_copy({2, channels, 67, 101}, {0, 2, 3, 1}, dtype, dtype),
                     dense_copy({67, 101, channels}, {2, 0, 1}, dtype, DType::float32)}});
    }
  }
}

TEST(Shapes, PixelsOfEveryNumberOfChannelsBothWays) {
  for (const DType dtype : std::span(widths, 4)) {
    const int64_t lanes = 32 / size_of(dtype);
    Case batch;
    for (int64_t channels = 2; channels <= 16; ++channels) {
      for (const int64_t pixels : Dims{lanes, lanes + 1, 16, 48, 128, 287}) {
        batch.copies.push_back(dense_copy({2, pixels, channels}, {0, 2, 1}, dtype, dtype));
        batch.copies.push_back(dense_copy({2, channels, pixels}, {0, 2, 1}, dtype, dtype));
      }
    }
    expect_right(batch);
  }
}

// The source ends with the last channel that is taken.
TEST(Shapes, PixelsThatAreMirroredOrHaveChannelsLeftOut) {
  for (const DType dtype : std::span(widths, 4)) {
    Case batch;
    const auto add = [&](const Dims& shape, const Dims& strides, const Dims& perm) {
      batch.copies.push_back(dense_copy(shape, perm, dtype, dtype));
      batch.copies.back().src = Layout::strided(shape, strides, dtype);
    };
    for (const int64_t pixels : {64 / size_of(dtype), 64 / size_of(dtype) + 1, 131}) {
      for (const int64_t way : {1, -1}) {
        for (const int64_t all : {2, 3, 4, 6, 11}) {
          add({all, 3, pixels}, {400, 133, way}, {1, 2, 0});
          for (int64_t taken = std::max<int64_t>(2, all / 2); taken <= all; ++taken) {
            add({3, pixels, taken}, {133 * all, way * all, taken % 2 == 0 ? 1 : -1}, {2, 0, 1});
          }
        }
      }
    }
    expect_right(batch, size_of(dtype));
  }
}

TEST(Shapes, FillsWithAColourOfAnyWidth) {
  Case batch;
  for (int64_t channels = 3; channels <= 17; ++channels) {
    for (const int64_t pixels : Dims{63, 64, 65, 64 + 7 * channels}) {
      const Dims shape{3, pixels, channels};
      batch.copies.push_back(
          {Layout::strided(shape, {channels, 0, 1}, DType::uint8),
           {0, 1, 2},
           Layout::strided(shape, {pixels * channels + 1, channels, 1}, DType::uint8)});
    }
  }
  expect_right(batch);
}

TEST(Shapes, ManyTinyMatricesAndReversedChannels) {
  for (const DType dtype : widths) {
    Case batch;
    for (int64_t rows = 2; rows <= 5; ++rows) {
      for (const int64_t count : {8, 13, 700}) {
        for (int64_t columns = 2; columns <= 5; ++columns) {
          batch.copies.push_back(dense_copy({count, rows, columns}, {0, 2, 1}, dtype, dtype));
        }
        batch.copies.push_back(
            dense_copy({count, 2, rows, 3}, {0, 2, 1, 3}, dtype, DType::float32));
        batch.copies.push_back(dense_copy({3, 4, 10 * count, rows}, {1, 0, 2, 3}, dtype, dtype));
        batch.copies.back().src.byte_strides[3] *= -1;
      }
    }
    expect_right(batch);
  }
}

TEST(Shapes, RepeatedRowsThatAreConverted) {
  for (const std::complex<double> beta : {0.0, 0.5}) {
    Case batch;
    for (const int64_t repeats : {2, 9, 150}) {
      for (const int64_t length : {3, 10, 83, 300, 700}) {
        for (const double alpha : {1.0, 0.3}) {
          batch.copies.push_back(
              {Layout::strided({3, repeats, length}, {length, 0, 1}, DType::float64),
               {0, 1, 2},
               Layout::contiguous({3, repeats, length}, DType::float32),
               alpha,
               beta});
        }
      }
    }
    expect_right(batch);
  }
}

// With seven rows, the eighth run has the first one's source.
TEST(Shapes, RepeatedGroupsOfRowsThatAreConverted) {
  for (const int64_t rows : {1, 2, 7}) {
    const Dims shape{20, rows, 100};
    expect_right({{{Layout::strided(shape, {0, 200, 1}, DType::int32),
                    {0, 1, 2},
                    Layout::contiguous(shape, DType::int16)}}});
  }
}

TEST(Shapes, RepeatedRowsThatAreGathered) {
  for (const DType dtype : widths) {
    for (const int64_t length : {15, 33, 301, 2500}) {
      Case batch;
      for (const int64_t repeats : {2, 37}) {
        for (const int64_t step : {-1, 25}) {
          const Dims shape{3, repeats, 2, length};
          Copy copy{Layout::strided(shape, {1, 0, 30 * length, step}, dtype),
                    {0, 1, 2, 3},
                    Layout::contiguous(shape, dtype)};
          batch.copies.push_back(copy);
          copy.dst = Layout::contiguous(shape, DType::float32);
          copy.beta = repeats == 2 ? 0.5 : 0;
          batch.copies.push_back(copy);
        }
      }
      expect_right(batch, length);
    }
  }
}

TEST(Shapes, WideUnitsWhoseRowsCrowdL1) {
  for (const int64_t unit : {2, 4, 6, 8, 12, 16}) {
    for (const int64_t rows : {16, 43}) {
      const Dims shape{rows, 37, unit};
      Copy copy = dense_copy(shape, {1, 0, 2}, DType::float64, DType::float64);
      copy.src = Layout::strided(shape, {1024, unit, 1}, DType::float64);
      expect_right({{copy}}, unit);
    }
  }
}

TEST(Shapes, ShortRowsWithAStepInALargeSource) {
  for (const DType dtype : widths) {
    for (const int64_t length : {3, 14, 1099}) {
      const Dims shape{200000 / length, length};
      expect_right({{{Layout::strided(shape, {4 * length + 4, 4}, dtype),
                      {0, 1},
                      Layout::contiguous(shape, dtype)}}},
                   length);
    }
  }
}

TEST(Shapes, RealPartsOfRowsWithAStep) {
  for (const DType from : {DType::complex32, DType::complex64, DType::complex128}) {
    for (const DType to :
         {DType::boolean, DType::uint8, DType::int64, DType::float16, part_of(from)}) {
      for (const int64_t step : {-1, 2}) {
        const Dims shape{7, 1301};
        expect_right(
            {{{Layout::strided(shape, {3000, step}, from), {0, 1}, Layout::contiguous(shape, to)},
              dense_copy({1301, 3}, {1, 0}, from, to),
              dense_copy({67, 45}, {1, 0}, from, to)}});
      }
    }
  }
}

TEST(Shapes, ShortAxesOnBothSides) {
  for (const DType dtype : widths) {
    for (int64_t rows = 2; rows <= 15; ++rows) {
      Case batch;
      for (int64_t columns = 2; columns <= 15; ++columns) {
        batch.copies.push_back(dense_copy({37, rows, columns}, {0, 2, 1}, dtype, dtype));
      }
      batch.copies.push_back(dense_copy({301, rows}, {1, 0}, dtype, dtype));
      batch.copies.push_back(dense_copy({rows, 301}, {1, 0}, dtype, DType::float32));
      batch.copies.push_back(dense_copy({17, rows, 3, 3}, {2, 3, 1, 0}, dtype, dtype));
      expect_right(batch, rows);
    }
  }
}

// A shuffling gather is only ever taken for its speed, so here each is the only one, and is free.
// So many copies are drawn for each, and a third at least must be offered one.
void expect_right_by_every_program(bool slides, int rounds, Copy (*draw)(const Choose&, DType)) {
  static const cpu::Kernels* real;
  static bool wants_slides;
  static bool is_offered;
  wants_slides = slides;
  for (const cpu::Kernels& table : cpu::all_kernels()) {
    real = &table;
    for (const cpu::ShuffleVector& vector : table.shuffle_vectors) {
      cpu::Kernels only = table;
      only.shuffle_vectors = {&vector, 1};
      only.gather_for = [](const cpu::GatherShape& shape) {
        const bool is_wanted =
            shape.kind == cpu::GatherShape::Kind::shuffling && (shape.slides != 0) == wants_slides;
        is_offered |= is_wanted;
        return cpu::GatherKernel{real->gather_for(shape).gather, is_wanted ? 0 : 1e9, 0, 0};
      };
      const UseSettings use({&only, &cpu::usual_tuning()}, 1);
      const Choose choose = seeded(vector.bytes + vector.lane_bytes);
      int offered = 0;
      for (int round = 0; round < rounds; ++round, offered += std::exchange(is_offered, false)) {
        const DType dtype = widths[std::countr_zero<uint8_t>(vector.lane_bytes) + choose(2)];
        ASSERT_EQ(Trial({{draw(choose, dtype)}}, round).check(permute_by_new_plan), "")
            << table.name;
      }
      EXPECT_GT(offered, rounds / 3) << table.name << ", lanes of " << int{vector.lane_bytes};
    }
  }
}

Dims random_perm(const Choose& choose, Dims axes, size_t first) {
  for (size_t k = axes.size() - 1; k > first; --k) {
    std::swap(axes[k], axes[first + choose(std::ssize(axes) - first)]);
  }
  return axes;
}

TEST(Shapes, ShortAxesByEveryKindOfShuffleProgram) {
  expect_right_by_every_program(false, 60, [](const Choose& choose, DType dtype) {
    const Dims shape{2 + choose(6), 9 + choose(30), 2 + choose(6), 2 + choose(9)};
    Copy copy = dense_copy(shape, random_perm(choose, {0, 1, 2, 3}, 0), dtype, dtype);
    copy.src.byte_strides[choose(4)] *= choose(2) == 0 ? -1 : 1;
    return copy;
  });
}

// Rows of short periods. Any axis may be flipped, stepped, cropped, broadcast or a window.
TEST(Shapes, LongRowsByEveryKindOfSlide) {
  expect_right_by_every_program(true, 300, [](const Choose& choose, DType dtype) {
    const Dims shape{1 + choose(3), 260 + choose(70), 1 + choose(2), 1 + choose(3)};
    Dims strides(4);
    for (int64_t k = 4, stride = 1; k-- > 0;) {
      constexpr int64_t steps[] = {1, 1, 1, -1, -1, 2, -2, 0};
      const int64_t step = steps[choose(std::ssize(steps))];
      strides[k] = k == 1 && choose(8) == 0 ? 1 : stride * step;
      stride *= std::max<int64_t>(1, std::abs(step)) * shape[k] + (choose(4) == 0);
    }
    const Dims perm = random_perm(choose, {0, 1, 2, 3}, choose(4) == 0 ? 1 : 2);
    Copy copy = dense_copy(shape, perm, dtype, choose(4) == 0 ? DType::float16 : dtype);
    copy.src = Layout::strided(shape, strides, dtype);
    return copy;
  });
}

// Every axis of a crop is kept, flipped, stepped or broadcast.
TEST(Shapes, ViewsOfImages) {
  constexpr int64_t steps[] = {1, -1, 2, -3, 0};
  const Dims perms[] = {{0, 1, 2}, {1, 0, 2}, {2, 0, 1}};
  for (const DType dtype : widths) {
    const Choose choose = seeded(static_cast<uint64_t>(dtype));
    for (const int64_t across : steps) {
      Case batch;
      for (const int64_t within : steps) {
        for (const Dims& perm : perms) {
          const Dims shape{20 + choose(20), 40 + choose(60), 1 + choose(4)};
          const int64_t pixel = shape[2] * std::max<int64_t>(1, std::abs(within)) + choose(2);
          const int64_t line = (shape[1] * 3 + choose(40)) * pixel * steps[choose(3)];
          Copy copy = dense_copy(shape, perm, dtype, choose(3) == 0 ? DType::float32 : dtype);
          copy.src = Layout::strided(shape, {line, across * pixel, within}, dtype);
          batch.copies.push_back(copy);
        }
      }
      expect_right(batch);
    }
  }
}

TEST(Shapes, LargeMatricesTurnedByAQuarter) {
  for (const DType dtype : widths) {
    Copy left = dense_copy({300, 512}, {1, 0}, dtype, dtype);
    Copy right = left;
    left.src.byte_strides[1] *= -1;
    right.src.byte_strides[0] *= -1;
    expect_right({{left, right}});
  }
}

TEST(Shapes, RowsThatAreWholePagesApartOrUnevenlySpaced) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    expect_right({{dense_copy({77, 1024}, {1, 0}, dtype, dtype),
                   dense_copy({9, 512}, {1, 0}, dtype, DType::int16),
                   dense_copy({11, 13, 48}, {2, 1, 0}, dtype, dtype)}});
  }
}

TEST(Shapes, RowsWithGapsThatAreShortOnceConverted) {
  for (const int64_t pitch : {9, 10, 13, 40}) {
    const Layout rows = Layout::strided({300, 5}, {pitch, 1}, DType::complex128);
    expect_right({{{rows, {0, 1}, Layout::contiguous({300, 5}, DType::uint8)}}});
  }
}

TEST(Shapes, ShortRunsOfAPaddedDestination) {
  for (const DType dtype : widths) {
    for (const int64_t step : {1, 2}) {
      const Layout padded = Layout::strided({3001, 3}, {7, step}, DType::float32);
      const Layout dense = Layout::contiguous({3001, 3}, dtype);
      expect_right({{{dense, {0, 1}, padded}, {dense, {0, 1}, padded, 0.3, -1.5}}});
    }
  }
}

TEST(Shapes, FillsFromABroadcastSource) {
  for (const DType dtype : widths) {
    const Layout dense = Layout::contiguous({37, 1001}, dtype);
    expect_right({{{Layout::strided({37, 1001}, {0, 0}, dtype), {0, 1}, dense},
                   {Layout::strided({37, 1001}, {1, 0}, dtype), {0, 1}, dense}}});
  }
}

TEST(Shapes, FillsThatAreConverted) {
  for (const DType to : {DType::bfloat16, DType::complex128}) {
    for (const int64_t stride : {0, 3}) {
      Copy copy{Layout::strided({37, 1001}, {stride, 0}, DType::float32),
                {0, 1},
                Layout::contiguous({37, 1001}, to)};
      Case batch{{copy}};
      copy.alpha = 0.3;
      batch.copies.push_back(copy);
      for (int64_t& step : copy.dst.byte_strides) step *= 2;
      batch.copies.push_back(copy);
      copy.beta = 2;
      batch.copies.push_back(copy);
      expect_right(batch);
    }
  }
}

TEST(Shapes, ManyShortFillsThatAreConverted) {
  for (const auto& [from, to] : {std::pair{DType::float64, DType::uint8},
                                 {DType::uint8, DType::complex128},
                                 {DType::complex128, DType::bfloat16}}) {
    for (const int64_t length : {16, 33, 70}) {
      const Dims shape{203, length};
      expect_right(
          {{{Layout::strided(shape, {3, 0}, from), {0, 1}, Layout::contiguous(shape, to)}}},
          length);
    }
  }
}

TEST(Shapes, ShortFillsOfEveryLength) {
  for (const DType dtype : {DType::uint8, DType::float16}) {
    Case batch;
    for (int64_t length = 14; length < 260; length += 1 + length / 30) {
      for (const int64_t gap : {0, 1}) {
        batch.copies.push_back(
            {Layout::strided({2, 37, length}, {37, 1, 0}, dtype),
             {0, 1, 2},
             Layout::strided({2, 37, length}, {37 * length + gap, length, 1}, dtype)});
      }
    }
    expect_right(batch);
  }
}

TEST(Shapes, EvenlySpacedShortFillsOfEveryWidth) {
  for (const DType dtype : widths) {
    Case batch;
    for (int64_t bytes = 32; bytes <= 272; bytes += 16) {
      const Dims shape{67, bytes / size_of(dtype)};
      for (const int64_t step : {1, -3}) {
        batch.copies.push_back({Layout::strided(shape, {step, 0}, dtype),
                                {0, 1},
                                Layout::strided(shape, {shape[1] + (step < 0), 1}, dtype)});
      }
    }
    expect_right(batch);
  }
}

TEST(Shapes, ShortRowsWithAStepOfEveryLength) {
  for (const DType dtype : {DType::float32, DType::float64, DType::complex128}) {
    for (const int64_t step : {2, -3}) {
      Case batch;
      for (int64_t length = 3; length < 70; length += 1 + length / 12) {
        batch.copies.push_back({Layout::strided({41, length}, {10 * length, step}, dtype),
                                {0, 1},
                                Layout::contiguous({41, length}, dtype)});
      }
      expect_right(batch);
    }
  }
}

// Each row ends with its last element, and so has no gap after it.
TEST(Shapes, ShortStepsOverElementsAndPixels) {
  for (const DType dtype : widths) {
    for (int64_t step = 2; step <= 9; ++step) {
      Case batch;
      for (const int64_t length : {4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 1003}) {
        for (const int64_t channels : {1, 2, 4}) {
          const Dims shape{3, length, channels};
          const Dims strides{(length * step + 1) * channels, step * channels, 1};
          batch.copies.push_back({Layout::strided(shape, strides, dtype),
                                  {0, 1, 2},
                                  Layout::contiguous(shape, dtype)});
        }
      }
      expect_right(batch, step);
    }
  }
}

TEST(Shapes, EveryPairOfIntegersWithAStep) {
  for (const DType from : all_dtypes()) {
    Case batch;
    for (const DType to : all_dtypes()) {
      if (!is_integer(from) || !is_integer(to)) continue;
      const Dims shape{9, 131};
      batch.copies.push_back(dense_copy(shape, {1, 0}, from, to));
      for (const int64_t step : {2, -3}) {
        batch.copies.push_back(
            {Layout::strided(shape, {400, step}, from), {0, 1}, Layout::contiguous(shape, to)});
      }
    }
    if (!batch.copies.empty()) expect_right(batch);
  }
}

TEST(Shapes, RowsWithAStepThatAreConvertedWhereTheyAre) {
  int pairs = 0;
  for (const DType from : all_dtypes()) {
    for (const DType to : all_dtypes()) {
      if (!cpu::all_kernels()[0].stages.spaced[from][to]) continue;
      ++pairs;
      expect_right(
          {{dense_copy({301, 3}, {1, 0}, from, to), dense_copy({131, 77}, {1, 0}, from, to)}});
      for (const int64_t step : {-1, 3}) {
        for (const Dims& shape : {Dims{1, 9001}, Dims{50, 35}}) {
          Copy copy{Layout::strided(shape, {3 * shape[1] + 1, step}, from),
                    {0, 1},
                    Layout::contiguous(shape, to)};
          expect_right({{copy}});
          copy.dst = Layout::strided(shape, {2 * shape[1] + 1, 2}, to);
          expect_right({{copy}});
          copy.dst = Layout::contiguous(shape, to);
          copy.alpha = is_integer(to) ? 1 : 0.3;
          expect_right({{copy}, true});
        }
      }
    }
  }
  EXPECT_GT(pairs, 0);
}

TEST(Shapes, LongRepeatedRowsThatAreNarrowed) {
  for (const int64_t repeats : {8, 11, 21}) {
    const Dims shape{2, repeats, 9001};
    expect_right({{{Layout::strided(shape, {9001, 0, 1}, DType::int32),
                    {0, 1, 2},
                    Layout::contiguous(shape, DType::bfloat16)}}});
  }
}

TEST(Shapes, FlippedRowsOfEveryLength) {
  for (const DType dtype : widths) {
    Case batch;
    for (int64_t length = 2; length < 3000; length += 1 + length / 8) {
      batch.copies.push_back({Layout::strided({3, length}, {length, -1}, dtype),
                              {0, 1},
                              Layout::contiguous({3, length}, dtype)});
    }
    expect_right(batch);
  }
}

TEST(Shapes, FillsFromAColumnWithGaps) {
  for (const DType dtype : widths) {
    for (const int64_t length : {2, 67, 600}) {
      const Dims shape{40000 / length, length};
      expect_right(
          {{{Layout::strided(shape, {9, 0}, dtype), {0, 1}, Layout::contiguous(shape, dtype)}}});
    }
  }
}

TEST(Shapes, RowsOfEveryLength) {
  Case batch;
  for (int64_t bytes = 1; bytes < 700; bytes += 1 + bytes / 40) {
    batch.copies.push_back(dense_copy({5, 9, bytes}, {1, 0, 2}, DType::uint8, DType::uint8));
    expect_right({{dense_copy({2, 3, bytes}, {1, 0, 2}, DType::uint8, DType::uint8)}});
  }
  expect_right(batch);
}

TEST(Shapes, RowsThatAreDealtOutToAFewRuns) {
  for (const int64_t length : {16, 20, 64, 130}) {
    for (const int64_t runs : {2, 5, 12}) {
      const Copy plain =
          dense_copy({2, 37, runs, length}, {0, 2, 1, 3}, DType::float32, DType::float32);
      Copy flipped = plain;
      flipped.src.byte_strides[2] *= -1;
      flipped.beta = 0.5;
      expect_right(
          {{plain, flipped,
            dense_copy({37, 3, runs, length}, {2, 1, 0, 3}, DType::float32, DType::float16)}});
    }
  }
}

TEST(Shapes, LongRowsThatMeetInsideALine) {
  for (const int64_t length : {17, 41, 48, 100, 257, 600, 5000}) {
    Copy copy =
        dense_copy({40000 / length / 3 + 2, 3, length}, {1, 0, 2}, DType::float32, DType::float32);
    Case batch{{copy}};
    for (const auto& [alpha, beta] : {std::pair{3.0, 0.0}, {0.3, -1.7}}) {
      copy.alpha = alpha;
      copy.beta = beta;
      batch.copies.push_back(copy);
    }
    expect_right(batch, length);
  }
}

TEST(Shapes, StretchesOfSmallItemsBetweenLargeOnes) {
  const Choose choose = seeded(0);
  Case batch;
  for (const int stretch : {40, 3, 16, 120}) {
    for (int i = 0; i < stretch; ++i) {
      const Dims shape{choose(9), 1 + choose(8), 1 + choose(8)};
      const DType to = choose(4) == 0 ? DType::float16 : DType::float64;
      batch.copies.push_back(dense_copy(shape, {2, 0, 1}, DType::float64, to));
      batch.copies.back().beta = static_cast<double>(choose(2));
    }
    batch.copies.push_back(dense_copy({130, 10, 10}, {2, 0, 1}, DType::float64, DType::float64));
  }
  expect_right(batch);
}

TEST(Shapes, LargeMatricesOneAfterAnother) {
  for (const DType dtype : widths) {
    expect_right(
        {{dense_copy({512, 1024}, {1, 0}, dtype, dtype),
          dense_copy({641, 577}, {1, 0}, dtype, dtype), dense_copy({8, 8}, {1, 0}, dtype, dtype)}});
  }
}

TEST(Shapes, RankSixtyFour) {
  Dims shape(64, 1);
  Dims perm;
  for (int64_t k = 0; k < 64; ++k) perm.push_back(k * 37 % 64);
  for (size_t k = 0; k < 64; k += 4) shape[k] = 2;
  expect_right({{dense_copy(shape, perm, DType::complex64, DType::complex64)}});
}

TEST(RandomBatches, SmallAndPlain) { expect_random_cases_right(600, {8, 3000, true}); }
TEST(RandomBatches, LargeAndPlain) { expect_random_cases_right(200, {3, 400000, true}); }
TEST(RandomBatches, SmallConvertedAndScaled) { expect_random_cases_right(600, {8, 1000, false}); }
TEST(RandomBatches, LargeConvertedAndScaled) { expect_random_cases_right(60, {3, 150000, false}); }

}  // namespace
}  // namespace restride::testing
