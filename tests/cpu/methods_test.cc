// Every method, forced on every instruction set under every policy, against the reference.
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <numeric>

#include "cpu/methods/table.h"
#include "cpu/survey.h"
#include "plan/describe.h"
#include "restride/detail/message.h"
#include "support/random_case.h"
#include "support/settings.h"
#include "support/trial.h"

namespace restride::testing {
namespace {

using namespace cpu;
using enum DType;

constexpr Policy policies[] = {{false, false}, {true, false}, {false, true}, {true, true}};

std::string name_of(const Kernels& kernels, const Method* method, Policy policy) {
  return concat(kernels.name, ": ", cpu::name_of(Option{method, 0, policy}));
}

// Kernels whose bands read whole lines of the source have no stacks.
bool has_method(const Kernels& kernels, const Method* method) {
  if (method != &bands_method && method != &stacks_method) return true;
  return kernels.can_stream() &&
         (method == &bands_method ||
          kernels.streaming.bands_for(float32, float32, 4, false)->wide_columns == 0);
}

// True if the batch's first item takes what the settings force.
bool takes(const Case& batch, const Settings& settings) {
  const Copy& copy = batch.copies.front();
  const View src(copy.src);
  const View dst(copy.dst);
  const Batch planned = describe_permute({&src, 1}, copy.perm, {&dst, 1}).batch;
  Form form = copy.alpha == 1.0 ? Form::plain : Form::scaled;
  if (copy.alpha.imag() != 0 || batch.conj) form = Form::computed;
  if (copy.beta != 0.0) form = Form::updated;
  if (batch.has_values()) form = copy.beta != 0.0 ? Form::general_updated : Form::general;
  const Option option = Choices(planned, settings, form)[0].option;
  const Forcing& forcing = settings.forcing;
  return option.method == forcing.method &&
         option.policy == Policy{*forcing.prefetch, *forcing.stream};
}

// Runs a batch in each way that can move it, and counts those. The size goes round with the seed.
class Sweep {
 public:
  void check(const Case& batch, uint64_t seed, const Tuning& tuning = tiny_tuning()) {
    Trial trial(batch, seed);
    for (const Kernels& kernels : all_kernels()) {
      for (const Method* const method : methods()) {
        for (const Policy policy : policies) {
          const Settings settings{
              &kernels, &tuning, {method, ++seed % size_count, policy.prefetch, policy.stream}};
          if (!takes(batch, settings)) continue;
          const UseSettings use(settings, policy.prefetch ? 3 : 1);
          ASSERT_EQ(trial.check(permute_by_new_plan), "") << to_text(settings);
          ++reached_[name_of(kernels, method, policy)];
        }
      }
    }
  }

  void expect_all_reached() {
    for (const Kernels& kernels : all_kernels()) {
      for (const Method* const method : methods()) {
        for (const Policy policy : policies) {
          if (policy.stream && !method->can_stream) continue;
          if ((policy.stream && !kernels.can_stream()) || !has_method(kernels, method)) continue;
          const std::string name = name_of(kernels, method, policy);
          std::cout << name << ": " << reached_[name] << " batches\n";
          EXPECT_GT(reached_[name], 0) << name;
        }
      }
    }
  }

 private:
  std::map<std::string, int> reached_;
};

// Copies of the item lie at different distances from the start of a line.
void expect_right(const Method& method, const Copy& copy, size_t copies = 4,
                  Policy policy = {.prefetch = true, .stream = true},
                  const Tuning& tuning = tiny_tuning()) {
  const Case batch{std::vector<Copy>(copies, copy)};
  Trial trial(batch, copy.src.count());
  for (const Kernels& kernels : all_kernels()) {
    if (!kernels.can_stream() || !has_method(kernels, &method)) continue;
    for (size_t size = 0; size < size_count; ++size) {
      const Settings settings{&kernels, &tuning, {&method, size, policy.prefetch, policy.stream}};
      ASSERT_TRUE(takes(batch, settings)) << to_text(settings) << describe({{copy}});
      const UseSettings use(settings, size % 2 == 0 ? 1 : 3);
      ASSERT_EQ(trial.check(permute_by_new_plan), "") << to_text(settings);
    }
  }
}

Copy random_transpose(const Choose& choose) {
  using enum DType;
  constexpr DType dtypes[] = {uint8, float16, float32, float32, float64, complex64, complex128};
  const DType from = dtypes[choose(std::size(dtypes))];
  const DType to = choose(4) == 0 ? dtypes[choose(std::size(dtypes))] : from;
  Dims shape;
  for (int64_t left = 500 + choose(12000); left > 1 && shape.size() < 5; left /= shape.back()) {
    const int64_t most = std::min<int64_t>(left, choose(2) == 0 ? 12 : 400);
    const int64_t multiple = choose(2) == 0 && most >= 64 ? 64 / size_of(to) : 1;
    shape.push_back(std::max<int64_t>(2, (1 + choose(most / multiple)) * multiple));
  }
  Dims perm(shape.size(), 0);
  std::iota(perm.begin(), perm.end(), 0);
  for (size_t k = shape.size(); k > 1; --k) {
    std::swap(shape[k - 1], shape[choose(static_cast<int64_t>(k))]);
    std::swap(perm[k - 1], perm[choose(static_cast<int64_t>(k))]);
  }
  Copy copy = dense_copy(shape, perm, from, to);
  if (choose(5) == 0) {  // Gaps in the destination, of whole lines or not.
    const int64_t factor = 2 + choose(2);
    const int64_t last = choose(static_cast<int64_t>(shape.size()));
    for (int64_t k = 0; k < last; ++k) copy.dst.byte_strides[k] *= factor;
  }
  if (to != uint8 && choose(2) == 0) {
    copy.alpha = {1.5, is_complex(to) && choose(3) == 0 ? 0.25 : 0};
    copy.beta = choose(2) == 0 ? -0.3 : 0;
  }
  return copy;
}

TEST(Operands, RandomBatchesByEveryMethod) {
  Sweep sweep;
  for (uint64_t seed = 0; seed < 250 * test_rounds(); ++seed) {
    const Choose choose = seeded(seed);
    const Case batch = seed % 3 == 0 ? Case{{random_transpose(choose)}}
                                     : random_case(choose, {3, 6000, seed % 10 == 1});
    sweep.check(with_random_values(choose, batch), seed,
                seed % 4 == 0 ? usual_tuning() : tiny_tuning());
    ASSERT_FALSE(HasFatalFailure()) << "seed " << seed;
  }
}

// These pairs have kernels of their own.
TEST(Operands, EachKindForQuantisedWeights) {
  Sweep sweep;
  uint64_t seed = 0;
  for (const DType wide : {float32, bfloat16, float16}) {
    for (const DType narrow : all_dtypes()) {
      if (size_of(narrow) != 1 && narrow != float32 && narrow != wide) continue;
      for (const auto& [from, to] : {std::pair(wide, narrow), {narrow, wide}}) {
        const Copy copy = ++seed % 3 == 0
                              ? dense_copy({288, 9}, {1, 0}, from, to)
                              : dense_copy({9, seed % 3 == 1 ? 288 : 333}, {0, 1}, from, to);
        sweep.check({with_each_kind_of_scale(copy), false, static_cast<Rounding>(seed / 2 % 2)},
                    seed);
      }
    }
  }
}

// A scale for each channel repeats along a row, further than the reader holds it.
TEST(Operands, ChannelsOfPixelsAndOfPlanes) {
  Sweep sweep;
  for (const int64_t channels : {2, 3, 4, 64, 256, 257}) {
    const int64_t pixels = 6000 / channels;
    for (const DType precision : {float32, float64}) {
      Copy merge = dense_copy({channels, pixels}, {1, 0}, precision, uint8);
      merge.scale = Layout::contiguous({channels}, float64);
      merge.shift = Layout::strided({channels}, {-2}, float32);
      Copy split = dense_copy({pixels, channels}, {1, 0}, uint8, precision);
      split.scale = Layout::contiguous({channels, 1}, float64);
      split.shift = 0.25;
      sweep.check({{merge, split, merge}, false, Rounding::nearest}, channels);
    }
  }
}

// A value for each row or plane, also where a row of those repeats, or changes after some repeats.
TEST(Operands, BlocksOfAnyLength) {
  Sweep sweep;
  for (const int64_t length : {3, 15, 17, 49, 256, 1024, 1025, 2048}) {
    Case batch;
    for (const DType dtype : {float16, float32, float64}) {
      Copy planes = dense_copy({3, 5, length}, {0, 1, 2}, dtype, dtype);
      planes.scale = Layout::contiguous({5, 1}, dtype);
      if (length % 2 == 0 || length == 17) planes.shift = Layout::strided({5, 1}, {-1, 1}, float32);
      Copy pixels = dense_copy({3, length, 3}, {0, 1, 2}, dtype, dtype);
      pixels.shift = Layout::contiguous({3, 1, 3}, dtype);
      batch.copies.insert(batch.copies.end(), {planes, pixels});
    }
    sweep.check(batch, length, usual_tuning());
  }
}

// The reader holds a row of up to 32 KiB. The second copy has another row for each matrix.
TEST(Operands, LongRowsThatAllShareTheirValues) {
  Sweep sweep;
  for (const auto& [length, dtype] : {std::pair{300, float16},
                                      {1031, float32},
                                      {4096, float64},
                                      {4097, float64},
                                      {8192, bfloat16}}) {
    Copy shared = dense_copy({5, length}, {0, 1}, dtype, dtype);
    shared.scale = Layout::contiguous({length}, dtype);
    shared.shift = Layout::strided({length}, {-2}, float32);
    Copy each = dense_copy({4, 2, length}, {1, 0, 2}, dtype, dtype);
    each.shift = Layout::contiguous({2, 1, length}, float16);
    sweep.check({{shared, each}}, length, length % 2 == 0 ? usual_tuning() : tiny_tuning());
  }
}

TEST(Methods, EachUnderEveryPolicyOnEveryInstructionSet) {
  Sweep sweep;
  for (uint64_t seed = 0; seed < 120 * test_rounds() && !HasFailure(); ++seed) {
    sweep.check({std::vector(2, random_transpose(seeded(seed)))}, seed);
    sweep.check(random_case(seeded(seed), {3, seed % 2 == 0 ? 200 : 8000, seed % 3 == 0}), seed);
  }
  sweep.check({{dense_copy({32, 128}, {1, 0}, float32, float32)}}, 0);  // It crowds the tiny L1.
  sweep.expect_all_reached();
}

// With assertions on, this checks the bounds of the buffer and of the tables.
TEST(Methods, LargestStripsAndTables) {
  Sweep sweep;
  sweep.check({{dense_copy({40000, 2}, {1, 0}, uint8, uint8)}}, 0, huge_tuning());
  sweep.check({{dense_copy({2, 40000}, {1, 0}, uint8, uint8)}}, 1, huge_tuning());
  sweep.check({{dense_copy({9000, 17}, {1, 0}, uint8, uint8)}}, 2, huge_tuning());
  sweep.check({{dense_copy({129, 2500}, {1, 0}, uint8, uint8)}}, 3, huge_tuning());
  sweep.check({{dense_copy({5001, 3}, {1, 0}, complex128, uint8)}}, 4, huge_tuning());
}

class Streaming : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!all_kernels().front().can_stream()) GTEST_SKIP() << "only the SIMD kernels stream";
  }
};

TEST_F(Streaming, SeamsJoinColumnsOfFewLines) {
  expect_right(bands_method, dense_copy({3, 32, 70}, {0, 2, 1}, float32, float32), 8);
  expect_right(bands_method, dense_copy({128, 110}, {1, 0}, uint8, uint8));
}

// One deck or several, of matrices that are whole or cut.
TEST_F(Streaming, LinksJoinMatricesThatFollowEachOther) {
  const std::pair<DType, DType> casts[] = {{uint8, uint8},     {float16, float32},
                                           {float32, float32}, {float64, float32},
                                           {float64, float64}, {complex128, complex128}};
  for (const auto& [from, to] : casts) {
    const int64_t line = 64 / size_of(to);
    for (const bool stream : {false, true}) {
      if (to == complex128 && !stream) continue;  // In the caches, `direct` has those.
      for (const auto& [rows, columns] : {std::pair{2, 37}, {19, 70}}) {
        Copy copy = dense_copy({2, 3, rows * line, columns}, {0, 1, 3, 2}, from, to);
        if (rows == 2) copy.dst.byte_strides[0] *= 2;
        expect_right(bands_method, copy, 3, {.prefetch = true, .stream = stream});
      }
    }
  }
  Copy updated = dense_copy({5, 32, 21}, {0, 2, 1}, float32, float32);
  updated.beta = 0.5;
  expect_right(bands_method, updated, 4, {.prefetch = true, .stream = false});
  expect_right(bands_method, dense_copy({3, 8, 9, 8}, {0, 2, 1, 3}, float32, float32));
}

// The last tile of a deck may be shallower than the others, or deeper.
TEST_F(Streaming, ATileTakesSeveralMatricesOfADeck) {
  Tuning tuning = huge_tuning();
  tuning.profile.lead_bytes = 12 << 10;
  for (const int64_t count : {2, 9, 17, 23}) {
    for (const bool stream : {false, true}) {
      const Policy policy{.prefetch = true, .stream = stream};
      expect_right(bands_method, dense_copy({count, 32, 21}, {0, 2, 1}, float32, float32), 4,
                   policy, tuning);
      Copy apart = dense_copy({2, count, 64, 19}, {0, 1, 3, 2}, float32, float16);
      apart.dst.byte_strides[0] += 2;
      expect_right(bands_method, apart, 2, policy, tuning);
    }
  }
}

// With three threads, each has its own fronts.
TEST_F(Streaming, FrontsMoveEveryItem) {
  Tuning tuning = huge_tuning();
  tuning.profile.has_fronts = true;
  tuning.profile.lead_bytes = 48 << 10;
  tuning.profile.thread_bytes = 4 << 10;
  Copy copy = dense_copy({32, 40}, {1, 0}, float32, float32);
  expect_right(tiles_method, copy, 29, {.prefetch = true, .stream = true}, tuning);
  copy.beta = 0.5;
  expect_right(tiles_method, copy, 29, {.prefetch = true, .stream = false}, tuning);
}

TEST_F(Streaming, StoredRowsInEitherWidthWithALeadOrNone) {
  Tuning tuning = tiny_tuning();
  for (const bool in_half_lines : {false, true}) {
    for (const int64_t lead : {0, 1 << 10}) {
      tuning.profile.runs.in_half_lines = in_half_lines;
      tuning.profile.runs.stored_lead_bytes = lead;
      tuning.profile.rows_follow_source = !in_half_lines;
      for (const int64_t bytes : {64, 65, 96, 127, 128, 257, 320, 515}) {
        expect_right(rows_method, dense_copy({7, 5, bytes}, {1, 0, 2}, uint8, uint8), 2, {},
                     tuning);
      }
    }
  }
}

TEST_F(Streaming, RunsGoBackwardsWithAnyValuesOfOneWidth) {
  Tuning tuning = tiny_tuning();
  tuning.profile.runs = {.prefetched_bytes = 2 << 10, .aliased_bytes = least_page};
  tuning.profile.thread_bytes = 1 << 20;
  const std::pair<DType, DType> pairs[] = {
      {uint8, uint8},   {float32, float32}, {float64, float64},  {uint8, boolean},
      {float16, int16}, {float32, int32},   {uint64, complex64}, {float64, int64}};
  for (const auto& [from, to] : pairs) {
    for (const int64_t bytes : {1032, 1400, 4104}) {
      Copy copy = dense_copy({2, 2, bytes / size_of(from)}, {1, 0, 2}, from, to);
      if (bytes < least_page) copy = dense_copy({bytes / size_of(from) + 1}, {0}, from, to);
      expect_right(rows_method, copy, 4, {}, tuning);
      if (!is_float(to)) continue;
      copy.alpha = 1.5;
      expect_right(rows_method, copy, 4, {}, tuning);
      copy.beta = -0.5;
      expect_right(rows_method, copy, 4, {}, tuning);
    }
  }
}

// Rows and columns that are evenly spaced or listed, in one plane or several.
TEST_F(Streaming, BlocksGoDownWhereTheyLead) {
  Tuning tuning = huge_tuning();
  tuning.profile.leading_bytes = 1;
  for (const DType dtype : {uint8, float16, float32, float64, complex128}) {
    const int64_t rows = 112 / size_of(dtype) + 1;
    for (const Copy& copy : {dense_copy({rows, 37}, {1, 0}, dtype, dtype),
                             dense_copy({3, rows, 16}, {0, 2, 1}, dtype, dtype),
                             dense_copy({rows / 2, 3, 53}, {2, 1, 0}, dtype, dtype),
                             dense_copy({rows, 5, 7}, {2, 1, 0}, dtype, dtype),
                             dense_copy({rows / 2, 3, 9, 5}, {3, 2, 1, 0}, dtype, dtype)}) {
      for (const bool prefetch : {false, true}) {
        expect_right(direct_method, copy, 2, {.prefetch = prefetch, .stream = false}, tuning);
      }
    }
  }
}

TEST_F(Streaming, BlocksGoDownColumnsThatCrowdL1) {
  Tuning tuning(Machine{4096, {48 << 10, 12}, {1 << 20, 16}, 32 << 20});
  tuning.profile.descends_aliased_columns = true;
  for (const DType dtype : {uint8, float16, float32, float64, complex128}) {
    const int64_t rows = 160 / size_of(dtype) + 1;
    std::vector<Copy> copies = {dense_copy({rows, 37}, {1, 0}, dtype, dtype),
                                dense_copy({rows, 3, 19}, {2, 1, 0}, dtype, dtype)};
    for (const auto& [columns, stride] :
         {std::pair{13, 4096}, {16, 4096}, {37, 4096}, {37, 2048}}) {
      for (const Dims& shape : {Dims{1, rows, columns}, Dims{3, rows, columns}}) {
        copies.push_back(dense_copy(shape, {2, 1, 0}, dtype, dtype));
        copies.back().dst.byte_strides[0] = stride;
      }
    }
    for (const Copy& copy : copies) {
      for (const bool prefetch : {false, true}) {
        expect_right(direct_method, copy, 2, {.prefetch = prefetch, .stream = false}, tuning);
      }
    }
  }
}

// Planes so short that they fetch the next but one, or the next; and long ones.
TEST_F(Streaming, SplitsLead) {
  Tuning tuning = huge_tuning();
  tuning.profile.leading_bytes = 1;
  for (const DType dtype : {uint8, float16, float32, float64}) {
    for (const int64_t channels : {2, 3, 4}) {
      for (const int64_t bytes : {104, 504, 1400}) {
        const Dims shape{30000 / bytes, bytes / size_of(dtype), channels};
        for (const bool prefetch : {false, true}) {
          expect_right(direct_method, dense_copy(shape, {0, 2, 1}, dtype, dtype), 2,
                       {.prefetch = prefetch, .stream = false}, tuning);
        }
      }
    }
  }
}

// Evenly spaced rows and columns, listed columns, and blocks that are narrower than a vector.
TEST_F(Streaming, RowsOfBlocksEndInEveryRest) {
  Tuning tuning = huge_tuning();
  tuning.profile.leading_bytes = 0;
  for (const DType dtype : {uint8, float16, float32, float64}) {
    const int64_t lanes = 16 / size_of(dtype);
    for (int64_t rows = 5; rows <= std::min<int64_t>(32, 6 * lanes); rows += 1 + rows / 20) {
      for (const Copy& copy : {dense_copy({rows, 37}, {1, 0}, dtype, dtype),
                               dense_copy({rows, 11, 3}, {2, 1, 0}, dtype, dtype),
                               dense_copy({2, rows, lanes / 2 + 3}, {0, 2, 1}, dtype, dtype)}) {
        expect_right(direct_method, copy, 1, {.prefetch = rows % 2 == 0, .stream = false}, tuning);
      }
    }
  }
}

// Evenly spaced rows, listed ones, and a single column.
TEST_F(Streaming, UnrolledUnitsOfEveryCountWithEveryTail) {
  Tuning tuning = tiny_tuning();
  tuning.profile.runs.in_half_lines = true;
  tuning.profile.rows_follow_source = false;
  tuning.small_stepped_bytes = 0;
  for (const int64_t bytes :
       {17,  21,  32,  33,  36,  40,  41,  48,  63,  64,  72,  80,  81,  96, 97,
        101, 112, 113, 128, 129, 152, 160, 170, 192, 197, 224, 240, 256, 257}) {
    for (const Copy& copy : {dense_copy({9, 7, bytes}, {1, 0, 2}, uint8, uint8),
                             dense_copy({5, 3, 6, bytes}, {2, 1, 0, 3}, uint8, uint8),
                             dense_copy({40, 2, bytes}, {1, 0, 2}, uint8, uint8)}) {
      expect_right(direct_method, copy, 2, {.prefetch = bytes % 2 == 0, .stream = false}, tuning);
    }
  }
}

// Groups of columns that are wider than a tile, narrower than one, and too narrow for seams.
TEST_F(Streaming, SeamsStayWithinTheirGroupOfColumns) {
  for (const bool stream : {false, true}) {
    for (const DType dtype : {uint8, float32, complex128}) {
      for (const int64_t period : {9, 37, 150}) {
        Copy padded = dense_copy({128, 2, period}, {1, 2, 0}, dtype, dtype);
        padded.dst.byte_strides[0] += line_bytes;
        expect_right(bands_method, padded, 2, {true, stream});
      }
      expect_right(bands_method, dense_copy({192, 5, 9}, {2, 1, 0}, dtype, dtype), 2,
                   {true, stream});
    }
  }
}

TEST_F(Streaming, CutsFollowTheLinesOfTheSource) {
  for (const Method* const method : {&bands_method, &columns_method}) {
    for (const auto& [from, to] : {std::pair{uint8, uint8},
                                   {float32, float32},
                                   {float32, float16},
                                   {float16, float32},
                                   {float64, float64}}) {
      for (const int64_t rows : {128, 131}) {
        expect_right(*method, dense_copy({rows, 832 / size_of(from)}, {1, 0}, from, to));
      }
    }
  }
}

TEST_F(Streaming, BandsAddToTheDestinationOnce) {
  for (const DType dtype : {float32, float64}) {
    for (const Dims& shape :
         {Dims{64, 73, 1}, Dims{48, 208, 1}, Dims{32, 19, 2}, Dims{32, 9, 12}}) {
      Copy copy = dense_copy(shape, {1, 0, 2}, dtype, dtype);
      copy.beta = -0.3;
      expect_right(bands_method, copy, 4, {.prefetch = true, .stream = false});
      copy.alpha = 1.7;
      copy.dst.byte_strides[0] += size_of(dtype);  // Out of phase, and with no successors.
      expect_right(bands_method, copy, 4, {.prefetch = true, .stream = false});
    }
  }
}

// The source's first axis is so far apart that its rows share one set of any L1.
Copy crowded(Copy copy) {
  copy.src.byte_strides[0] = 16 << 10;
  return copy;
}

// Tiles of less than a stack's rows and of several stacks, with columns left over on both sides.
TEST_F(Streaming, StacksOfEveryKernel) {
  const std::pair<DType, DType> pairs[] = {
      {uint8, uint8},           {float16, float16}, {float32, float32}, {float64, float64},
      {complex128, complex128}, {float32, float16}, {float16, float32}, {float32, bfloat16},
      {bfloat16, float32},      {float32, float64}, {float64, float32}, {uint8, float32}};
  for (const auto& [from, to] : pairs) {
    for (const bool stream : {false, true}) {
      const Copy wide = dense_copy({128 / size_of(to), 576 / size_of(from)}, {1, 0}, from, to);
      expect_right(stacks_method, crowded(wide), 2, {true, stream});
      const Copy high = dense_copy({320, 2 * line_bytes / size_of(from) + 3}, {1, 0}, from, to);
      expect_right(stacks_method, crowded(high), 1, {true, stream}, huge_tuning());
    }
  }
}

// The last columns of each group have no successor, and so lack their last line.
TEST_F(Streaming, StacksScaleAndAddUpToTheirSeams) {
  for (const DType dtype : {float32, float64}) {
    for (const double beta : {0.0, -0.3}) {
      Copy copy = dense_copy({48, 3, 32}, {2, 1, 0}, dtype, dtype);
      copy.alpha = 1.7;
      copy.beta = beta;
      expect_right(stacks_method, crowded(copy), 4, {.prefetch = true, .stream = beta == 0});
      copy = dense_copy({32, 3, 40}, {1, 2, 0}, dtype, dtype);
      copy.dst.byte_strides[0] += line_bytes;
      copy.beta = beta;
      expect_right(stacks_method, crowded(copy), 4, {.prefetch = true, .stream = beta == 0});
    }
  }
}

// The first row is then the last in memory, and a seam that ran on from its end would leave it.
TEST_F(Streaming, SeamsStayWithinAFlippedSource) {
  for (const Method* const method : {&bands_method, &stacks_method}) {
    for (const int64_t gap : {int64_t{0}, line_bytes}) {
      Copy copy = crowded(dense_copy({32, 64}, {1, 0}, float32, float32));
      copy.src.byte_strides[0] *= -1;
      copy.dst.byte_strides[0] += gap;
      expect_right(*method, copy, 8);
    }
  }
}

// More than are queued at once, with other items between them.
TEST_F(Streaming, FlatCopiesOfEveryLength) {
  using enum FlatOrder;
  Case batch;
  for (int64_t bytes = 1; bytes <= 4096; bytes += 1 + bytes / 64) {
    batch.copies.push_back(dense_copy({bytes}, {0}, uint8, uint8));
    if (bytes % 50 == 0) batch.copies.push_back(dense_copy({bytes, 3}, {1, 0}, int16, int16));
  }
  Trial trial(batch, 0);
  for (const Kernels& kernels : all_kernels()) {
    if (!kernels.can_stream()) continue;
    Tuning tuning = tiny_tuning();
    const Settings settings{&kernels, &tuning, {&small_method, {}, false, true}};
    ASSERT_TRUE(takes(batch, settings));
    for (const FlatTuning flats : {FlatTuning{1024},
                                   {8192},
                                   {1024, abreast},
                                   {8192, at_fronts, 512},
                                   {8192, at_fronts, 0, 7},
                                   {8192, at_fronts, 0, FlatTuning::most_queued}}) {
      tuning.profile.flats = flats;
      for (const int threads : {1, 3}) {
        const UseSettings use(settings, threads);
        ASSERT_EQ(trial.check(permute_by_new_plan), "")
            << to_text(settings) << ", " << static_cast<int>(flats.order) << ", " << flats.queued
            << ", " << flats.lead_bytes;
      }
    }
  }
}

// Each thread moves its tiles as one. With beta, any that two of them moved would be wrong.
TEST_F(Streaming, OneLongRowWithCachedStores) {
  for (const DType to : {float32, float16}) {
    for (const double beta : {0.0, 0.5}) {
      for (const int64_t step : {1, 3}) {
        Copy copy = dense_copy({30011}, {0}, float32, to);
        copy.beta = beta;
        copy.dst.byte_strides[0] *= step;
        const bool is_gathered = step > 1 && to == float32 && beta == 0;
        expect_right(is_gathered ? direct_method : rows_method, copy, 2, {});
      }
    }
  }
}

TEST_F(Streaming, LongRunsInParts) {
  const std::pair<DType, DType> pairs[] = {{uint8, uint8},
                                           {float32, float32},
                                           {int64, float16},
                                           {uint8, complex128},
                                           {float64, float8_e5m2}};
  for (const auto& [from, to] : pairs) {
    for (const int64_t bytes : {2 << 10, 5000, 30000}) {
      Copy copy = dense_copy({bytes / size_of(from)}, {0}, from, to);
      if (from == float32) copy.alpha = 0.3;
      expect_right(rows_method, copy, 2, {.prefetch = bytes == 5000, .stream = true});
    }
  }
}

// Up to four lines, a row reports its progress at once. Longer ones do so four lines at a time.
TEST_F(Streaming, RowsOfWholeLines) {
  for (const int64_t lines : {1, 3, 4, 5, 9}) {
    const Copy copy = dense_copy({7, 11, 16 * lines}, {1, 0, 2}, float32, float32);
    expect_right(rows_method, copy, 4, {.prefetch = true, .stream = true});
  }
}

// From 16 items of a shape on, a tile is one strip. Gaps in the destination cut the chains short.
TEST_F(Streaming, ChainsOfEveryLengthInManyItems) {
  for (const int64_t lines : {1, 2, 3, 4}) {
    Copy copy = dense_copy({9, 23, 16 * lines}, {1, 0, 2}, float32, float32);
    const Policy policy{.prefetch = true, .stream = true};
    expect_right(rows_method, copy, 17, policy, huge_tuning());
    copy.alpha = 0.3;
    expect_right(rows_method, copy, 17, policy);
    copy.dst.byte_strides[0] += 20;
    expect_right(rows_method, copy, 17, policy, huge_tuning());
  }
}

// Rows of an odd length meet at every byte of a line.
TEST_F(Streaming, RowsWithGapsMeetAnywhereInALine) {
  for (const DType dtype : {uint8, float32}) {
    const Dims shape{131, 64 / size_of(dtype) + 1};
    Copy copy{Layout::strided(shape, {300, 1}, dtype), {0, 1}, Layout::contiguous(shape, dtype)};
    if (dtype == float32) copy.alpha = 0.3;
    expect_right(rows_method, copy, 2);
  }
}

TEST_F(Streaming, ColumnsOfSeveralLoops) {
  for (const Method* const method : {&bands_method, &columns_method}) {
    expect_right(*method, dense_copy({3, 3, 64, 3, 5}, {4, 3, 0, 1, 2}, float32, float32));
    expect_right(*method, dense_copy({208, 7, 6}, {1, 2, 0}, float32, float32));
    expect_right(*method, dense_copy({209, 7, 6}, {2, 1, 0}, float64, float64));
  }
}

TEST_F(Streaming, ShortRowsMoveAsSlices) {
  for (const int64_t length : {2, 4, 8, 12, 28}) {
    expect_right(bands_method, dense_copy({40, 9, length}, {1, 0, 2}, float32, float32));
  }
}

TEST_F(Streaming, MatricesThatStartWithinAUnit) {
  for (const int64_t length : {2, 4, 8}) {
    Copy copy = dense_copy({3, 32, 24, length}, {0, 2, 1, 3}, float32, float32);
    copy.dst.byte_strides[0] += 4;
    expect_right(bands_method, copy);
    expect_right(columns_method, copy);
  }
}

TEST_F(Streaming, BandsCastAndScaleInPhaseAndOutOfIt) {
  const std::pair<DType, DType> pairs[] = {
      {float32, float16}, {float16, float32},     {float32, bfloat16},     {bfloat16, float32},
      {float32, float64}, {float64, float32},     {uint8, float32},        {float32, float32},
      {float64, float64}, {complex64, complex64}, {complex128, complex128}};
  for (const auto& [from, to] : pairs) {
    for (const Dims& shape : {Dims{64, 73}, Dims{131, 27}}) {
      Copy copy = dense_copy(shape, {1, 0}, from, to);
      if (from == to) copy.alpha = 0.3;
      expect_right(bands_method, copy, 2);
    }
  }
}

// Tall enough for several laps, which end with a tile, within one, or a row before the matrix does.
TEST_F(Streaming, TilesHandTheRingOn) {
  for (const int64_t rows : {1025, 2047, 2049, 2113, 3001}) {
    expect_right(bands_method, dense_copy({rows, 70}, {1, 0}, float32, float32), 1);
  }
  expect_right(bands_method, dense_copy({9001, 40}, {1, 0}, uint8, uint8), 1);
  expect_right(bands_method, dense_copy({1101, 3, 9}, {1, 2, 0}, float64, float32), 2);
  // Here the next tile is not the one below, but that of the next matrix.
  const Layout src = Layout::strided({1101, 3, 20}, {90, 30, 1}, float32);
  expect_right(bands_method, {src, {1, 2, 0}, Layout::contiguous({3, 20, 1101}, float32)}, 1);
}

TEST_F(Streaming, UnitsUpToALineEndInEveryOverlap) {
  for (const int64_t row : {4, 8, 16}) {
    for (int64_t more = 0; more < 4; ++more) {
      const Copy copy = dense_copy({2, 8 + more, 11 - more, row}, {0, 2, 1, 3}, float32, float32);
      expect_right(tiles_method, copy, 2, {.prefetch = true, .stream = true}, huge_tuning());
      expect_right(direct_method, copy, 2, {.prefetch = true, .stream = false}, huge_tuning());
    }
  }
}

TEST_F(Streaming, AFewFlippedOrCroppedRowsMergeIntoOneRun) {
  for (const int64_t row : {8, 16}) {
    for (const int64_t step : {row, -row}) {
      const Copy copy{Layout::strided({2, 5, 90, row}, {7000, 1500, step, 1}, float32),
                      {0, 2, 1, 3},
                      Layout::contiguous({2, 90, 5, row}, float32)};
      expect_right(direct_method, copy, 2, {.prefetch = true, .stream = false}, huge_tuning());
    }
  }
}

TEST_F(Streaming, TwoOrThreeWideColumnsEndInEveryOverlap) {
  for (const int64_t columns : {2, 3}) {
    for (const int64_t rows : {16, 17, 18, 19, 301}) {
      const Copy copy = dense_copy({9, rows, columns}, {0, 2, 1}, complex128, complex128);
      expect_right(direct_method, copy, 2, {}, huge_tuning());
      expect_right(tiles_method, copy, 2, {.prefetch = true, .stream = true}, huge_tuning());
    }
  }
}

TEST_F(Streaming, PixelsOfThreeChannelsAreTransposedAndTurned) {
  for (const DType dtype : {uint8, float16}) {
    for (int64_t more = 0; more < 8; ++more) {
      const Dims shape{88 + more, 71 - more, 3};
      const Layout dst = Layout::contiguous({shape[1], shape[0], 3}, dtype);
      // Plain, a quarter turn each way, and a half turn more.
      const int64_t down = more % 2 == 0 ? 240 : -240, along = more % 4 < 2 ? 3 : -3;
      for (const Layout& src :
           {Layout::contiguous(shape, dtype), Layout::strided(shape, {down, along, 1}, dtype)}) {
        const Copy copy{src, {1, 0, 2}, dst};
        expect_right(direct_method, copy, 1, {.prefetch = more < 4, .stream = false},
                     huge_tuning());
        expect_right(more % 3 == 0 ? tiles_method : columns_method, copy, 1);
      }
    }
  }
  // Rows and columns that are not evenly spaced.
  expect_right(direct_method, dense_copy({5, 7, 6, 9, 3}, {3, 2, 1, 0, 4}, uint8, uint8), 2, {},
               huge_tuning());
}

TEST_F(Streaming, LongRowsMergeIntoOneRun) {
  for (const Dims& shape : {Dims{8, 150, 16}, Dims{5, 301, 8}}) {
    expect_right(direct_method, dense_copy(shape, {1, 0, 2}, float32, float32), 2, {});
  }
}

TEST_F(Streaming, UnitsOfEveryWidthAreWoven) {
  Tuning tuning = huge_tuning();
  tuning.profile.weaves_rows = true;
  // Each count of vectors with each tail, in one pass over the rows and in several.
  for (int64_t unit = 17; unit <= 256; unit += unit % 4 == 0 ? 1 : 3) {
    const int64_t rows = 6 + unit % 31;
    const Copy copy = dense_copy({2, 2, rows, 5, unit}, {1, 0, 3, 2, 4}, uint8, uint8);
    expect_right(direct_method, copy, 1, {.prefetch = unit % 3 == 0, .stream = false}, tuning);
  }
  for (const int64_t unit : {257, 288, 401, 511, 512}) {
    expect_right(direct_method, dense_copy({2 + unit % 15, 30, unit}, {1, 0, 2}, uint8, uint8), 2,
                 {}, tuning);
  }
  for (const int64_t row_step : {1500, -1500, 0}) {
    for (const int64_t column_step : {14, -14}) {
      const Copy copy{Layout::strided({2, 19, 90, 14}, {30000, row_step, column_step, 1}, float32),
                      {0, 2, 1, 3},
                      Layout::contiguous({2, 90, 19, 14}, float32)};
      expect_right(direct_method, copy, 2, {}, tuning);
    }
  }
  for (const int64_t length : {5, 8, 11, 15}) {
    const Copy cast = dense_copy({3 + 2 * length, 170, length}, {1, 0, 2}, float32, float16);
    for (const Policy policy : policies) expect_right(tiles_method, cast, 2, policy, tuning);
  }
}

TEST_F(Streaming, StripsOfOddRowsStartWithinTheBuffersFirstPage) {
  for (const Dims& shape : {Dims{99, 13, 2}, Dims{99, 3, 50}, Dims{5, 1001, 3}, Dims{9, 37, 29}}) {
    expect_right(tiles_method, dense_copy(shape, {0, 2, 1}, float32, float32), 1,
                 {.prefetch = true, .stream = true}, huge_tuning());
  }
}

TEST_F(Streaming, MoreJointsWaitThanThereIsRoomFor) {
  const Layout src = Layout::contiguous({2 * Joints::capacity, 25}, float32);
  expect_right(rows_method, {src, {0, 1}, Layout::strided(src.shape, {41, 1}, float32)}, 1);
  expect_right(rows_method, dense_copy({3, Joints::capacity + 9, 75}, {1, 0, 2}, uint8, uint8), 1);
}

TEST_F(Streaming, ADestinationThatNoChoiceSuitsTakesTheNextForm) {
  for (const DType to : {float32, float64}) {
    const Copy copy = dense_copy({64, 48}, {1, 0}, float32, to);
    std::vector<float> in(copy.src.count());
    std::iota(in.begin(), in.end(), 0.0F);
    const auto run_at = [&](int64_t gap) {
      const GuardedTensor dst(copy.dst, gap);
      const View src(in.data(), copy.src);
      permute_by_new_plan({&src, 1}, copy.perm, {&dst.view(), 1}, {});
      return std::string(static_cast<const char*>(dst.view().data), in.size() * size_of(to));
    };
    const std::string expected = run_at(0);
    const UseSettings use({&all_kernels().front(), &tiny_tuning(), {&bands_method, {}, true, true}},
                          1);
    for (const int64_t gap : {1, 2, 4, 63}) EXPECT_EQ(run_at(gap), expected) << gap;
  }
}

TEST(Methods, ShortRowsWithAStepThatFetchEachOther) {
  for (const DType dtype : {float32, float64, complex128}) {
    for (const int64_t step : {3, -4}) {
      const Dims shape{1201, 13};
      const Copy copy{
          Layout::strided(shape, {200, step}, dtype), {0, 1}, Layout::contiguous(shape, dtype)};
      expect_right(direct_method, copy, 2, {});
    }
  }
}

TEST(Methods, LongFillsThatStartAndEndAnywhere) {
  for (const DType dtype : {uint8, float16, float32, float64, complex128}) {
    const Dims shape{67, 2600 / size_of(dtype) + 1};
    const Copy copy{Layout::strided(shape, {1, 0}, dtype),
                    {0, 1},
                    Layout::strided(shape, {shape[1] + 2, 1}, dtype)};
    expect_right(direct_method, copy, 2, {});
  }
}

// Rows of 16 bytes, whose columns start anywhere, and whole elements of that size.
TEST(Methods, TransposesThatFetchTheirDestination) {
  Tuning tuning = tiny_tuning();
  tuning.profile.leading_bytes = 9 << 10;
  for (int64_t rows = 4; rows <= 13; ++rows) {
    Copy flipped = dense_copy({3, rows, 21}, {0, 2, 1}, complex128, complex128);
    flipped.src.byte_strides[1] *= -1;
    for (const Copy& copy : {flipped, dense_copy({rows, 37, 16}, {1, 0, 2}, uint8, uint8),
                             dense_copy({rows, 3, 30}, {2, 1, 0}, complex128, complex128),
                             dense_copy({8 * rows, 70}, {1, 0}, float32, float32)}) {
      for (const bool prefetch : {false, true}) {
        expect_right(direct_method, copy, 2, {.prefetch = prefetch, .stream = false}, tuning);
      }
    }
  }
}

TEST(Methods, MergesThatFetchTheirOwnLines) {
  using enum DType;
  for (const DType dtype : {uint8, float16, float32, float64}) {
    for (int64_t channels = 2; channels <= 4; ++channels) {
      expect_right(direct_method, dense_copy({channels, 8509}, {1, 0}, dtype, dtype), 2, {});
    }
  }
}

}  // namespace
}  // namespace restride::testing
