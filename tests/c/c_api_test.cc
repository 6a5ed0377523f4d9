// The C interface: that each field reaches the library, and that no bad argument gets past it.
#include "restride/c_api.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <complex>
#include <cstring>
#include <limits>
#include <string>
#include <thread>

#include "restride/dtype.h"

namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t wide[] = {2, 3};
constexpr int64_t tall[] = {3, 2};
constexpr int64_t swapped_axes[] = {1, 0};

template <size_t Rank>
restride_view view(void* data, restride_dtype dtype, const int64_t (&shape)[Rank]) {
  restride_view result{};
  result.data = data;
  result.dtype = dtype;
  result.rank = Rank;
  result.shape = shape;
  return result;
}

// Two transposes, which each test varies or spoils.
struct CApi : testing::Test {
  ~CApi() override { restride_plan_destroy(plan); }

  restride_status permute() {
    return restride_batched_permute(2, srcs, dsts, perm_count, perms, &options);
  }
  restride_status make_plan(restride_strategy strategy = RESTRIDE_AUTO) {
    return restride_plan_permute(2, srcs, dsts, perm_count, perms, strategy, &plan);
  }
  void expect_refused(restride_status status, const char* why,
                      restride_status expected = RESTRIDE_ERROR_VALUE) {
    EXPECT_EQ(status, expected) << why;
    EXPECT_THAT(restride_last_error(), HasSubstr(why));
    EXPECT_THAT(out, Each(Each(-1))) << why;
  }
  // Sets one field for one call.
  template <class Field, class Value>
  restride_status permute_with(Field& field, Value value) {
    const Field before = field;
    field = value;
    const restride_status status = permute();
    field = before;
    return status;
  }

  float in[2][6] = {{0, 1, 2, 3, 4, 5}, {10, 11, 12, 13, 14, 15}};
  double out[2][6] = {{-1, -1, -1, -1, -1, -1}, {-1, -1, -1, -1, -1, -1}};
  restride_view srcs[2] = {view(in[0], RESTRIDE_FLOAT32, wide),
                           view(in[1], RESTRIDE_FLOAT32, tall)};
  restride_view dsts[2] = {view(out[0], RESTRIDE_FLOAT64, tall),
                           view(out[1], RESTRIDE_FLOAT64, wide)};
  size_t perm_count = 1;
  restride_perm perms[2] = {{2, swapped_axes}, {2, swapped_axes}};
  restride_options options{};
  restride_plan* plan = nullptr;
};

TEST_F(CApi, GivesTheCauseInABindingsOwnWords) {
  ASSERT_EQ(permute_with(dsts[1].shape, tall), RESTRIDE_ERROR_VALUE);
  EXPECT_THAT(restride_last_error(), HasSubstr("dst[1]"));
  EXPECT_THAT(restride_last_error_cause("from", "to", 1), testing::StartsWith("to[2]"));
  EXPECT_THAT(restride_last_error_cause(nullptr, nullptr, 0), testing::StartsWith("dst[1]"));
}

TEST_F(CApi, PermutesAndConvertsWithDefaultOptions) {
  ASSERT_EQ(restride_batched_permute(2, srcs, dsts, 1, perms, nullptr), RESTRIDE_OK);
  EXPECT_THAT(out[0], ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(out[1], ElementsAre(10, 12, 14, 11, 13, 15));
}

TEST_F(CApi, TakesAPermutationAndAScalarForEachTensor) {
  const int64_t kept_axes[] = {-2, -1};
  perms[1].axes = kept_axes;
  perm_count = 2;
  dsts[1].shape = tall;
  const restride_scalar alpha[] = {{2, 0}, {-1, 0}};
  const restride_scalar beta = {3, 0};
  options = {2, alpha, 1, &beta, nullptr, 0};
  ASSERT_EQ(permute(), RESTRIDE_OK);
  EXPECT_THAT(out[0], ElementsAre(-3, 3, -1, 5, 1, 7));
  EXPECT_THAT(out[1], ElementsAre(-13, -14, -15, -16, -17, -18));
}

TEST_F(CApi, ReadsStridesInElementsInBytesOrByColumns) {
  const int64_t backwards[] = {-3, -1};
  srcs[0].data = &in[0][5];
  srcs[0].strides = backwards;
  const int64_t first_column_twice[] = {8, 0};
  srcs[1].strides = first_column_twice;
  srcs[1].flags = RESTRIDE_BYTE_STRIDES;
  dsts[1].flags = RESTRIDE_COLUMN_MAJOR;
  ASSERT_EQ(permute(), RESTRIDE_OK);
  EXPECT_THAT(out[0], ElementsAre(5, 2, 4, 1, 3, 0));
  EXPECT_THAT(out[1], ElementsAre(10, 10, 12, 12, 14, 14));
}

TEST_F(CApi, CopiesSwappedConjugatedOpaqueAndBroadcastTensors) {
  const int64_t one[] = {1};
  const int64_t two[] = {2};
  int16_t swapped = 0x0102;
  std::complex<float> z(1, 2);
  char record[] = "abc";
  std::array<int32_t, 2> numbers{};
  std::complex<double> conjugate;
  char records[7] = {};
  restride_view from[] = {view(&swapped, RESTRIDE_INT16, one), view(&z, RESTRIDE_COMPLEX64, one),
                          view(record, RESTRIDE_OPAQUE, one)};
  restride_view to[] = {view(numbers.data(), RESTRIDE_INT32, two),
                        view(&conjugate, RESTRIDE_COMPLEX128, one),
                        view(records, RESTRIDE_OPAQUE, two)};
  from[0].flags = RESTRIDE_BYTE_SWAPPED;
  from[1].flags = RESTRIDE_CONJUGATE;
  from[2].opaque_size = to[2].opaque_size = 3;
  ASSERT_EQ(restride_batched_copy(3, from, to, nullptr), RESTRIDE_OK) << restride_last_error();
  EXPECT_THAT(numbers, Each(0x0201));
  EXPECT_EQ(conjugate, std::complex<double>(1, -2));
  EXPECT_STREQ(records, "abcabc");

  const restride_scalar i = {0, 1};
  options = {1, &i, 0, nullptr, nullptr, RESTRIDE_CONJUGATE};
  ASSERT_EQ(restride_batched_copy(1, &from[1], &to[1], &options), RESTRIDE_OK);
  EXPECT_EQ(conjugate, std::complex<double>(-2, 1));
}

TEST_F(CApi, TakesAnEmptyBatchAndRankZeroWithNullArrays) {
  EXPECT_EQ(restride_batched_permute(0, nullptr, nullptr, 0, nullptr, nullptr), RESTRIDE_OK);
  EXPECT_EQ(restride_batched_copy(0, nullptr, nullptr, nullptr), RESTRIDE_OK);
  srcs[1].rank = dsts[1].rank = 0;
  srcs[1].shape = dsts[1].shape = nullptr;
  const restride_perm none{};
  ASSERT_EQ(restride_batched_permute(1, &srcs[1], &dsts[1], 1, &none, nullptr), RESTRIDE_OK);
  EXPECT_THAT(out[1], ElementsAre(10, -1, -1, -1, -1, -1));
}

TEST_F(CApi, PlansWithoutDataAndRunsOnAnyTensorsThatMatch) {
  srcs[0].data = nullptr;
  ASSERT_EQ(make_plan(RESTRIDE_GROUPTILE), RESTRIDE_OK);
  expect_refused(restride_plan_run(plan, 2, srcs, dsts, nullptr), "src[0]");
  srcs[0].data = in[1];
  expect_refused(restride_plan_run(plan, 1, srcs, dsts, nullptr), "restride_plan_run: ");
  ASSERT_EQ(restride_plan_run(plan, 2, srcs, dsts, nullptr), RESTRIDE_OK);
  EXPECT_THAT(out[0], ElementsAre(10, 13, 11, 14, 12, 15));
}

TEST_F(CApi, ABoundPlanOutlivesItsPlanAndViews) {
  restride_bound_plan* bound = nullptr;
  ASSERT_EQ(make_plan(), RESTRIDE_OK);
  ASSERT_EQ(restride_plan_bind(plan, 2, srcs, dsts, &bound), RESTRIDE_OK);
  restride_plan_destroy(plan);
  plan = nullptr;
  srcs[0] = dsts[0] = {};
  const restride_scalar one = {1, 0};
  options.beta_count = 1;
  options.beta = &one;
  EXPECT_EQ(restride_bound_plan_run(bound, nullptr), RESTRIDE_OK);
  EXPECT_EQ(restride_bound_plan_run(bound, &options), RESTRIDE_OK);
  restride_bound_plan_destroy(bound);
  EXPECT_THAT(out[0], ElementsAre(0, 6, 2, 8, 4, 10));
}

TEST_F(CApi, PermutesBlocksInEitherOrderOrWithStrides) {
  const int64_t reversed[] = {-2, -1};
  const int64_t rows[] = {3, 1};
  const restride_block blocks[] = {{2, 0, wide, 0, 0, nullptr, nullptr},
                                   {2, RESTRIDE_COLUMN_MAJOR, wide, 0, 6, nullptr, nullptr},
                                   {2, RESTRIDE_COLUMN_MAJOR, wide, 6, 17, rows, reversed}};
  ASSERT_EQ(restride_plan_blocks(3, blocks, RESTRIDE_FLOAT32, RESTRIDE_INT32, 1, perms,
                                 RESTRIDE_AUTO, &plan),
            RESTRIDE_OK);
  int32_t result[18] = {};
  const int64_t src_size[] = {12};
  const int64_t dst_size[] = {18};
  const restride_view src = view(in, RESTRIDE_FLOAT32, src_size);
  const restride_view dst = view(result, RESTRIDE_INT32, dst_size);
  ASSERT_EQ(restride_plan_run(plan, 1, &src, &dst, nullptr), RESTRIDE_OK);
  EXPECT_THAT(result, ElementsAre(0, 3, 1, 4, 2, 5, 0, 2, 4, 1, 3, 5, 15, 12, 14, 11, 13, 10));
}

TEST_F(CApi, ExplainsAsSnprintfDoes) {
  ASSERT_EQ(make_plan(), RESTRIDE_OK);
  size_t length = 0;
  ASSERT_EQ(restride_plan_explain(plan, nullptr, 0, &length), RESTRIDE_OK);
  std::string text(length + 1, '#');
  ASSERT_EQ(restride_plan_explain(plan, text.data(), text.size(), nullptr), RESTRIDE_OK);
  EXPECT_EQ(std::strlen(text.c_str()), length);
  char start[] = "#######";
  ASSERT_EQ(restride_plan_explain(plan, start, 5, nullptr), RESTRIDE_OK);
  EXPECT_EQ(std::string(start, 7), text.substr(0, 4) + '\0' + "##");
}

TEST_F(CApi, TunesAPlan) {
  float values[] = {0, 1, 2, 3, 4, 5};
  float result[6] = {};
  const int64_t src_shape[] = {2, 3};
  const int64_t dst_shape[] = {3, 2};
  const int64_t axes[] = {1, 0};
  const restride_perm transpose{2, axes};
  const restride_view from = view(values, RESTRIDE_FLOAT32, src_shape);
  const restride_view to = view(result, RESTRIDE_FLOAT32, dst_shape);
  ASSERT_EQ(restride_plan_permute(1, &from, &to, 1, &transpose, RESTRIDE_AUTO, &plan), RESTRIDE_OK);
  restride_plan* tuned = plan;
  expect_refused(restride_plan_tuned(plan, 1, &from, &to, 0, nullptr, &tuned), "seconds is 0");
  EXPECT_EQ(tuned, nullptr);
  ASSERT_EQ(restride_plan_tuned(plan, 1, &from, &to, 0.01, nullptr, &tuned), RESTRIDE_OK);
  values[1] = 9;
  EXPECT_EQ(restride_plan_run(tuned, 1, &from, &to, nullptr), RESTRIDE_OK);
  EXPECT_THAT(result, ElementsAre(0, 3, 9, 4, 2, 5));
  restride_plan_destroy(tuned);
}

TEST_F(CApi, RefusesMalformedViews) {
  const int64_t negative[] = {-2, 3};
  const int64_t huge[] = {int64_t{1} << 62, 4};
  for (restride_view* bad : {&srcs[1], &dsts[1]}) {
    const std::string label = bad == &srcs[1] ? "src[1]" : "dst[1]";
    const auto refused = [&](restride_status status, const char* why,
                             restride_status expected = RESTRIDE_ERROR_VALUE) {
      expect_refused(status, why, expected);
      EXPECT_THAT(restride_last_error(), HasSubstr(label));
    };
    refused(permute_with(bad->data, nullptr), "null");
    refused(permute_with(bad->shape, nullptr), "shape is null");
    refused(permute_with(bad->shape, negative), "negative extent");
    refused(permute_with(bad->shape, huge), "overflows");
    refused(permute_with(bad->strides, huge), "overflows");
    refused(permute_with(bad->rank, -1), "rank -1");
    refused(permute_with(bad->rank, 65), "rank 65");
    refused(permute_with(bad->flags, 16), "flags 16");
    refused(permute_with(bad->device_kind, 256), "device kind 256");
    refused(permute_with(bad->device_index, 1), "device_index 1");
    refused(permute_with(bad->dtype, 256 + RESTRIDE_FLOAT32), "dtype 270", RESTRIDE_ERROR_TYPE);
    refused(permute_with(bad->dtype, RESTRIDE_OPAQUE), "opaque_size of 0", RESTRIDE_ERROR_TYPE);
    refused(permute_with(bad->opaque_size, 4), "opaque_size of 4", RESTRIDE_ERROR_TYPE);
  }
}

TEST_F(CApi, RefusesMalformedPermutationsAndOptions) {
  const int64_t repeated[] = {1, 1};
  const int64_t outside[] = {0, 2};
  const restride_scalar scalars[3] = {};
  expect_refused(permute_with(perms[0].axes, nullptr), "perm[0]: axes is null");
  expect_refused(permute_with(perms[0].axes, repeated), "repeats axis 1");
  expect_refused(permute_with(perms[0].axes, outside), "names axis 2", RESTRIDE_ERROR_AXIS);
  expect_refused(permute_with(perms[0].rank, -1), "perm[0]: rank -1");
  expect_refused(permute_with(perm_count, 0), "perm");
  expect_refused(permute_with(options.flags, RESTRIDE_COLUMN_MAJOR), "flags 1");
  expect_refused(permute_with(options.alpha_count, 1), "alpha is null");
  expect_refused(permute_with(options.beta, scalars), "beta_count is 0");
  options.alpha = scalars;
  expect_refused(permute_with(options.alpha_count, 3), "alpha");
  expect_refused(make_plan(4), "strategy 4");
}

TEST_F(CApi, RefusesMalformedBlocks) {
  const int64_t outside[] = {0, 2};
  restride_block block = {2, RESTRIDE_COLUMN_MAJOR, wide, 0, 0, nullptr, nullptr};
  const auto plan_blocks = [&](size_t count, const restride_block* blocks,
                               restride_dtype dtype = RESTRIDE_INT8) {
    return restride_plan_blocks(count, blocks, dtype, dtype, perm_count, perms, 0, &plan);
  };
  expect_refused(plan_blocks(1, nullptr), "blocks is null");
  expect_refused(plan_blocks(std::numeric_limits<size_t>::max(), &block), "2^31 - 1");
  expect_refused(plan_blocks(1, &block, RESTRIDE_OPAQUE), "dtype 0", RESTRIDE_ERROR_TYPE);
  perms[0].axes = outside;
  expect_refused(plan_blocks(1, &block), "names axis 2", RESTRIDE_ERROR_AXIS);
  block.shape = nullptr;
  expect_refused(plan_blocks(1, &block), "blocks[0]: shape is null");
  perm_count = 0;
  expect_refused(plan_blocks(1, &block), "perm");
}

TEST_F(CApi, RefusesNullArgumentsAndNegativeCounts) {
  auto* bound = reinterpret_cast<restride_bound_plan*>(&options);
  expect_refused(restride_batched_permute(2, nullptr, dsts, 1, perms, nullptr), "src is null");
  expect_refused(restride_batched_permute(2, srcs, nullptr, 1, perms, nullptr), "dst is null");
  expect_refused(restride_batched_permute(2, srcs, dsts, 1, nullptr, nullptr), "perm is null");
  expect_refused(restride_batched_copy(static_cast<size_t>(-1), srcs, dsts, nullptr), "2^31 - 1");
  expect_refused(restride_plan_permute(2, srcs, dsts, 1, perms, 0, nullptr), "result is null");
  expect_refused(restride_plan_run(nullptr, 2, srcs, dsts, nullptr), "plan is null");
  expect_refused(restride_plan_explain(nullptr, nullptr, 0, nullptr), "plan is null");
  expect_refused(restride_plan_bind(nullptr, 2, srcs, dsts, &bound), "plan is null");
  EXPECT_EQ(bound, nullptr);
  expect_refused(restride_bound_plan_run(nullptr, nullptr), "bound is null");
  expect_refused(restride_view_from_dlpack(nullptr, srcs), "dl_tensor is null");
  expect_refused(restride_view_from_dlpack(in, nullptr), "view is null");
  expect_refused(restride_get_num_threads(nullptr), "count is null");
  expect_refused(restride_device_count(RESTRIDE_CPU, nullptr), "count is null");
  ASSERT_EQ(make_plan(), RESTRIDE_OK);
  expect_refused(restride_plan_explain(plan, nullptr, 1, nullptr), "text is null");
  restride_bound_plan_destroy(nullptr);
}

TEST_F(CApi, ReportsADeviceThatIsMissing) {
  for (restride_view* tensor : {&srcs[0], &srcs[1], &dsts[0], &dsts[1]}) {
    tensor->device_kind = RESTRIDE_HIP;
    tensor->device_index = 999;
  }
  expect_refused(permute(), "hip:999", RESTRIDE_ERROR_DEVICE);
}

TEST_F(CApi, KeepsAMessageForEachThread) {
  expect_refused(restride_set_num_threads(0), "restride_set_num_threads: ");
  std::thread([] {
    EXPECT_STREQ(restride_last_error(), "");
    EXPECT_EQ(restride_get_num_threads(nullptr), RESTRIDE_ERROR_VALUE);
  }).join();
  EXPECT_THAT(restride_last_error(), HasSubstr("restride_set_num_threads: "));
}

TEST_F(CApi, ReportsSettingsAndVersion) {
  int32_t count = 0;
  ASSERT_EQ(restride_set_num_threads(3), RESTRIDE_OK);
  ASSERT_EQ(restride_get_num_threads(&count), RESTRIDE_OK);
  EXPECT_EQ(count, 3);
  ASSERT_EQ(restride_device_count(RESTRIDE_CPU, &count), RESTRIDE_OK);
  EXPECT_EQ(count, 1);
  EXPECT_STRNE(restride_simd(), "unknown");
  EXPECT_EQ(restride_version(), RESTRIDE_VERSION);
}

TEST_F(CApi, ScalesShiftsAndRounds) {
  float x[] = {1, 2, 3, 4, 5, 1e6}, factors[] = {10, 100};
  uint8_t y[6] = {};
  constexpr int64_t cells[] = {2, 1}, block[] = {2, 1};
  const restride_view src = view(x, RESTRIDE_FLOAT32, wide), dst = view(y, RESTRIDE_UINT8, tall);
  const restride_view by_block = view(factors, RESTRIDE_FLOAT32, cells);
  const restride_operand scale{&by_block, 0}, shift{nullptr, -0.25};
  const restride_perm perm{2, swapped_axes};
  const restride_values values{sizeof values, 1, &scale, 1, &shift, block, 2, RESTRIDE_NEAREST, 0};
  ASSERT_EQ(restride_batched_permute_with(1, &src, &dst, 1, &perm, nullptr, &values), RESTRIDE_OK);
  EXPECT_THAT(y, ElementsAre(10, 40, 20, 50, 255, 255));

  restride_plan* scaled = nullptr;
  ASSERT_EQ(restride_plan_permute(1, &src, &dst, 1, &perm, RESTRIDE_AUTO, &plan), RESTRIDE_OK);
  ASSERT_EQ(restride_plan_with(plan, &values, &scaled), RESTRIDE_OK);
  factors[1] = 1;
  EXPECT_EQ(restride_plan_run(scaled, 1, &src, &dst, nullptr), RESTRIDE_OK);
  EXPECT_THAT(y, ElementsAre(10, 40, 20, 50, 3, 255));
  restride_plan_destroy(scaled);

  restride_values rule{};
  rule.size = sizeof rule;
  const restride_view bytes = view(y, RESTRIDE_FLOAT8_E4M3FNUZ, wide);
  for (const auto& [overflow, code] :
       {std::pair{RESTRIDE_SATURATE, 0x7F}, {RESTRIDE_NO_SATURATE, 0x80}}) {
    rule.overflow = overflow;
    ASSERT_EQ(restride_batched_copy_with(1, &src, &bytes, nullptr, &rule), RESTRIDE_OK);
    EXPECT_EQ(y[5], code);
  }
}

TEST_F(CApi, RefusesBadValues) {
  const restride_operand number{nullptr, 2};
  const auto refuses = [&](const char* why, auto spoil) {
    restride_values values{};
    values.size = sizeof values;
    spoil(values);
    expect_refused(
        restride_batched_permute_with(2, srcs, dsts, perm_count, perms, nullptr, &values), why);
  };
  refuses("size of 0", [](auto& values) { values.size = 0; });
  refuses("scale_count is 0", [&](auto& values) { values.scale = &number; });
  refuses("shift is null", [](auto& values) { values.shift_count = 1; });
  refuses("scale_block is null", [](auto& values) { values.scale_block_rank = 2; });
  refuses("scale_block_rank is 0", [](auto& values) { values.scale_block = wide; });
  refuses("rounding 3", [](auto& values) { values.rounding = 3; });
  refuses("overflow -1", [](auto& values) { values.overflow = -1; });
}

TEST_F(CApi, NumbersDtypesAsCppDoes) {
  std::string names;
  for (restride_dtype dtype = RESTRIDE_BOOL; dtype <= RESTRIDE_FLOAT8_E8M0FNU; ++dtype) {
    names.append(name_of(static_cast<restride::DType>(dtype))).append(" ");
  }
  EXPECT_EQ(names,
            "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float8_e4m3fn float8_e5m2 "
            "float16 bfloat16 float32 float64 complex32 complex64 complex128 "
            "float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu ");
}

TEST(CSums, AddPermutedTerms) {
  constexpr int64_t square[] = {2, 2}, same_axes[] = {0, 1};
  double t[] = {1, 2, 3, 4};
  const restride_view dst = view(t, RESTRIDE_FLOAT64, square);
  restride_term terms[] = {{{2, 0}, dst, {2, same_axes}}, {{-1, 0}, dst, {2, swapped_axes}}};
  ASSERT_EQ(restride_permute_sum(2, terms, &dst, nullptr), RESTRIDE_OK);
  EXPECT_THAT(t, ElementsAre(1, 1, 4, 4));
  terms[1].perm.axes = nullptr;
  EXPECT_EQ(restride_permute_sum(2, terms, &dst, nullptr), RESTRIDE_ERROR_VALUE);
  EXPECT_THAT(restride_last_error(), HasSubstr("src[1]: axes is null"));
  EXPECT_EQ(restride_permute_sum(1, terms, nullptr, nullptr), RESTRIDE_ERROR_VALUE);
}

TEST(CSums, PlanGroupsWithEveryOption) {
  constexpr int64_t shape[] = {1, 2}, src_offsets[] = {0, 2}, dst_offsets[] = {0, 1};
  constexpr int64_t dst_strides[] = {2, 3}, fused[] = {2}, four[] = {4}, six[] = {6};
  const restride_scalar matrix[] = {{0, 0}, {2, 0}, {4, 0}, {0, 0}};
  restride_group group{2, 0, shape, 2, 2, src_offsets, dst_offsets, matrix, nullptr, dst_strides};
  const restride_perm perm{2, swapped_axes};
  restride_block_options options{sizeof options, RESTRIDE_AUTO, RESTRIDE_ZERO_GAPS, 6, fused, 1};
  restride_plan *plan = nullptr, *back = nullptr;
  const auto make = [&] {
    return restride_plan_groups(1, &group, RESTRIDE_FLOAT64, RESTRIDE_FLOAT64, 1, &perm, &options,
                                &plan);
  };
  ASSERT_EQ(make(), RESTRIDE_OK) << restride_last_error();
  double x[] = {1, 2, 3, 4}, y[] = {9, 9, 9, 9, 9, 9};
  const restride_view src = view(x, RESTRIDE_FLOAT64, four), dst = view(y, RESTRIDE_FLOAT64, six);
  ASSERT_EQ(restride_plan_run(plan, 1, &src, &dst, nullptr), RESTRIDE_OK);
  EXPECT_THAT(y, ElementsAre(6, 4, 8, 0, 8, 0));
  for (const auto& [reverse, second] :
       {std::pair{&restride_plan_inverse, 2}, {&restride_plan_adjoint, 32}}) {
    ASSERT_EQ(reverse(plan, &back), RESTRIDE_OK);
    int64_t sizes[2] = {};
    EXPECT_EQ(restride_plan_sizes(back, &sizes[0], &sizes[1]), RESTRIDE_OK);
    EXPECT_THAT(sizes, ElementsAre(6, 4));
    EXPECT_EQ(restride_plan_run(back, 1, &dst, &src, nullptr), RESTRIDE_OK);
    EXPECT_EQ(x[1], second);
    restride_plan_destroy(back);
  }
  restride_plan_destroy(plan);

  const restride_block block{2, RESTRIDE_COLUMN_MAJOR, shape, 0, 5, nullptr, nullptr};
  EXPECT_EQ(restride_plan_blocks_with(1, &block, RESTRIDE_FLOAT64, RESTRIDE_FLOAT64, 1, &perm,
                                      &options, &plan),
            RESTRIDE_ERROR_VALUE);
  EXPECT_THAT(restride_last_error(), HasSubstr("blocks[0] ends at element 7, past the dst_size"));
  group.coefficients = nullptr;
  EXPECT_EQ(make(), RESTRIDE_ERROR_VALUE);
  EXPECT_THAT(restride_last_error_cause(nullptr, nullptr, 1), HasSubstr("groups[1]: coefficients"));
  options.size = 0;
  EXPECT_EQ(make(), RESTRIDE_ERROR_VALUE);
  EXPECT_THAT(restride_last_error(), HasSubstr("options has a size of 0"));
}

}  // namespace
