// Every refusal: its code, its message, and that nothing was written.
#include <gmock/gmock.h>

#include <cmath>

#include "engine/arrays.h"
#include "support/crowded_trial.h"
#include "support/refusal.h"

namespace restride::testing {
namespace {

using namespace std::complex_literals;

// A valid batch of two transposes. Tests spoil the second, so a late check would let the first run.
class Errors : public ::testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(in, counting(12));
    EXPECT_EQ(out, Floats(12, -1));
  }

  void expect_refused_everywhere(const std::string& start) {
    EXPECT_REFUSED(batched_permute(srcs, perms, dsts, options), start);
    EXPECT_REFUSED(Plan::permute(srcs, perms, dsts).run(srcs, dsts, options), start);
    EXPECT_REFUSED(Plan::permute(srcs, perms, dsts).bind(srcs, dsts).run(options), start);
  }

  void run_blocks(const std::vector<Block>& blocks) {
    Plan::from_blocks(blocks, {1, 0}, DType::float32).run(dense(in, {12}), dense(out, {12}));
  }

  Floats in = counting(12);
  Floats out = Floats(12, -1);
  std::vector<View> srcs{strided(&in[0], {2, 3}, {3, 1}), strided(&in[6], {2, 3}, {3, 1})};
  std::vector<View> dsts{strided(&out[0], {3, 2}, {2, 1}), strided(&out[6], {3, 2}, {2, 1})};
  std::vector<Dims> perms{{1, 0}, {1, 0}};
  RunOptions options;
};

TEST_F(Errors, AnAxisOutOfRange) {
  perms[1] = {0, 2};
  expect_refused_everywhere(
      "axis: perm (0, 2) names axis 2, but src[1] with shape (2, 3) has axes in [-2, 2)");
  perms[1] = {INT64_MIN, 0};
  expect_refused_everywhere("axis: perm");
}

TEST_F(Errors, ARepeatedAxisOrAWrongLength) {
  perms[1] = {1, -1};
  expect_refused_everywhere("value: perm (1, -1) repeats axis 1; src[1]");
  perms[1] = {0};
  expect_refused_everywhere("value: perm (0,) has 1 axes, but src[1] with shape (2, 3) has 2");
}

TEST_F(Errors, ShapesThatDoNotMatch) {
  perms[1] = {0, 1};
  expect_refused_everywhere(
      "value: dst[1] has shape (3, 2), but src[1] with shape (2, 3) and perm (0, 1) gives (2, 3)");
  srcs[0] = dense(in, {2});
  EXPECT_REFUSED(foreach_copy(dsts, srcs), "value: src[1] has shape (2, 3), which does not");
}

TEST_F(Errors, ListsOfOtherLengths) {
  options = {.alpha = std::vector<std::complex<double>>(3, 1.0)};
  expect_refused_everywhere("value: alpha has 3 values for 2 items");
  options = {.beta = std::vector<std::complex<double>>()};
  expect_refused_everywhere("value: beta has 0 values for 2 items");
  perms.pop_back();
  expect_refused_everywhere("value: got 1 permutations for 2 tensors");
  dsts.clear();
  expect_refused_everywhere("value: got 2 sources and 0 destinations");
  EXPECT_REFUSED(foreach_copy(dsts, srcs), "value: got 2 sources and 0 destinations");
}

TEST_F(Errors, DevicesThatDifferOrDoNotExist) {
  const Device absent{DeviceKind::cuda, 9999};
  dsts[1].device = absent;
  expect_refused_everywhere("value: dst[1] is on cuda:9999, but src[0] is on cpu");
  srcs[0].device = srcs[1].device = dsts[0].device = absent;
  expect_refused_everywhere("device: cuda:9999 is not available");
}

TEST_F(Errors, AReadOnlyDestination) {
  dsts[1] = View(&std::as_const(out)[6], dsts[1].layout);
  expect_refused_everywhere("value: dst[1] is read-only");
}

TEST_F(Errors, ANullPointer) {
  dsts[1].data = nullptr;
  expect_refused_everywhere("value: dst[1] has shape (3, 2) but a null data pointer");
  srcs[1].data = nullptr;
  expect_refused_everywhere("value: src[1] has shape (2, 3) but a null data pointer");
}

TEST_F(Errors, ADestinationThatOverlapsItself) {
  for (const Dims& bytes : {Dims{0, 4}, Dims{4, 4}, Dims{8, 3}, Dims{-4, 8}}) {
    dsts[1].layout.byte_strides = bytes;
    expect_refused_everywhere("value: dst[1] overlaps itself");
  }
}

TEST_F(Errors, DestinationsThatShareOneByte) {
  dsts[1].data = reinterpret_cast<std::byte*>(&out[6]) - 1;
  expect_refused_everywhere("value: dst[1] overlaps dst[0]");
}

TEST_F(Errors, StridesTooIrregularForTheExactTest) {
  // No two subsets of these strides have one sum, but only a search through them all shows it.
  Dims steps{0, 1};
  for (int64_t n = 1; n < 26; ++n) {
    steps.push_back(2 * steps[n] -
                    steps[n - std::lround(std::sqrt(2.0 * n))]);  // Conway and Guy's.
  }
  Layout tangled{DType::uint8, Dims(26, 2), {}};
  for (size_t k = 0; k < 26; ++k) tangled.byte_strides.push_back(steps.back() - steps[k]);
  const View view(tangled);
  EXPECT_REFUSED(Plan::copy({&view, 1}, {&view, 1}), "value: dst[0] may overlap itself");
}

TEST_F(Errors, ARankOrSizeTooLarge) {
  dsts[1].layout.byte_strides[0] = INT64_MAX / 2;
  expect_refused_everywhere("value: dst[1] has shape (3, 2) and strides");
  srcs[1].layout.shape = {int64_t{1} << 31, int64_t{1} << 30};
  expect_refused_everywhere("value: src[1] has shape (2147483648, 1073741824), whose size overf");
  srcs[1].layout = {DType::float32, Dims(65, 1), Dims(65, 4)};
  expect_refused_everywhere("value: src[1] has rank 65; the most is 64");
}

TEST_F(Errors, DTypesThatCannotConvertOrScale) {
  options = {.alpha = std::vector<std::complex<double>>{1.0, 1i}};
  expect_refused_everywhere("type: dst[1] has dtype float32 and its source float32, but a complex");
  for (const DType dtype : {DType::int32, DType::boolean}) {
    dsts[1].layout.element = dtype;
    options = {.beta = 1.0};
    expect_refused_everywhere("type: dst[1] has dtype " + std::string(name_of(dtype)) + ", but");
  }
  srcs[1].layout.element = Element::opaque(4);
  expect_refused_everywhere("type: src[1] holds records of 4 bytes, which cannot be converted");
}

TEST_F(Errors, TensorsThatAreNotThePlans) {
  const Plan plan = Plan::permute(srcs, perms);
  const auto expect_refused = [&](const char* start) {
    EXPECT_REFUSED(plan.run(srcs, dsts), start);
    EXPECT_REFUSED(plan.bind(srcs, dsts), start);
  };
  dsts[1].layout.byte_strides = {4, 12};
  expect_refused("value: dst[1] has byte strides (4, 12), but the plan was made for (8, 4)");
  srcs[1].layout.shape = {2, 2};
  expect_refused("value: src[1] has shape (2, 2), but the plan was made for (2, 3)");
  srcs[1].layout.element = DType::int32;
  expect_refused("value: src[1] has dtype int32, but the plan was made for float32");
  srcs.pop_back();
  expect_refused("value: got 1 sources, but the plan takes 2");
  EXPECT_REFUSED(plan.dst_layout(2), "value: asked for tensor 2 of a plan for 2");
}

TEST_F(Errors, FreshDestinationsThatAreMissingOrWouldBeRead) {
  const Plan plan = Plan::permute(srcs, perms);
  std::vector<void*> fresh{&out[0], &out[6]};
  EXPECT_REFUSED(plan.run_fresh(srcs, fresh, {.beta = 1.0}), "value: beta is not 0 for dst[0]");
  fresh[1] = nullptr;
  EXPECT_REFUSED(plan.run_fresh(srcs, fresh), "value: dst[1] has shape (3, 2) but a null");
  fresh.pop_back();
  EXPECT_REFUSED(plan.run_fresh(srcs, fresh), "value: got 1 destinations, but the plan takes 2");
}

TEST_F(Errors, ABlockOutsideItsBuffer) {
  const Block first{{2, 3}};
  EXPECT_REFUSED(run_blocks({first, {{2, 3}, 7, 6}}),
                 "value: blocks[1] ends at element 13, outside the src buffer of 12 elements");
  EXPECT_REFUSED(run_blocks({first, {{2, 3}, 6, 7}}), "value: blocks[1] ends at element 13");
  EXPECT_REFUSED(run_blocks({first, {{2, 3}, 2, 6, {-3, 1}}}),
                 "value: blocks[1] with shape (2, 3) at src_offset 2 starts before its buffer");
  EXPECT_REFUSED(run_blocks({first, {{2, 3}, 6, int64_t{1} << 62}}), "value: blocks[1] with shape");
}

TEST_F(Errors, BlocksThatOverlapOrABufferWithGaps) {
  const Block first{{2, 3}};
  EXPECT_REFUSED(run_blocks({first, {{2, 3}, 6, 5}}),
                 "value: the destination of blocks[1] overlaps the destination of blocks[0]");
  EXPECT_REFUSED(run_blocks({first, {{2, 3}, 6, 6, {}, {1, 1}}}),
                 "value: the destination of blocks[1] overlaps itself");
  EXPECT_REFUSED(Plan::from_blocks({&first, 1}, {1, 0}, DType::float32)
                     .run(dense(in, {12}), strided(out.data(), {6}, {2})),
                 "value: dst[0] has shape (6,) and byte strides (8,), but blocks need");
}

TEST_F(Errors, NoMemoryForTheTemporary) {
  const View vast = strided(out.data(), {int64_t{1} << 55}, {1});
  const View shifted = strided(out.data() + 1, {int64_t{1} << 55}, {1});
  EXPECT_REFUSED(permute_copy(vast, {0}, shifted), "memory: cannot allocate");
}

TEST_F(Errors, BadSettings) {
  EXPECT_REFUSED(set_num_threads(0), "value: got 0 threads; expected 1 to 1024");
  EXPECT_REFUSED(set_num_threads(1025), "value: got 1025 threads");
  EXPECT_REFUSED(Plan::permute(srcs, perms, dsts, Strategy{9}), "value: unknown strategy 9");
}

TEST(AbsurdBatches, ArePlannedOrRefused) {
  int refused = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) refused += plan_absurd_batch(seeded(seed));
  EXPECT_TRUE(refused > 1000 && refused < 2900) << refused;
}

}  // namespace
}  // namespace restride::testing
