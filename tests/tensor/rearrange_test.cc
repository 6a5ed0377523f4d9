// Einops patterns: what they mean, how they may be spelled, and where their errors point.
#include "tensor/pattern.h"
#include "tensor/values.h"

namespace restride {
namespace {

std::string error_of(std::string_view pattern, const Dims& shape, const AxisSizes& sizes = {}) {
  try {
    Pattern(pattern, sizes).apply(shape, 0);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(Pattern, SplitsPermutesAndMerges) {
  const Regrouping r =
      Pattern("b (h w) ... 1 -> (... w) () b h", {{"h", 2}}).apply({5, 6, 7, 1, 1}, 0);
  EXPECT_EQ(r.extents, (Dims{5, 2, 3, 7}));
  EXPECT_EQ(r.perm, (Dims{3, 2, 0, 1}));
  EXPECT_EQ(r.dst_shape, (Dims{21, 1, 5, 2}));
}

TEST(Pattern, ReadsTypographicSpellings) {
  for (const char* pattern : {"a ... b->(b ...)a", "\u202Aa ... b -> (b ...) a\u202C",
                              "\ta\n...\r\nb -> ( b ... ) a ", "a \u2026 b \u2192 (b \u2026) a",
                              "\uFEFFa\u00A0...\u2009b \u2013> \uFF08b ...\uFF09\u3000a",
                              "\u03B1 ... \u5BBD -> (\u5BBD ...) \u03B1"}) {
    EXPECT_EQ(Pattern(pattern, {}).apply({2, 3, 5}, 0).dst_shape, (Dims{15, 2})) << pattern;
  }
}

TEST(Pattern, PointsAtThePlace) {
  const struct {
    const char* pattern;
    const char* marks;
    const char* cause;
  } cases[] = {
      {"a b", "   ^", "needs \"->\""},
      {"a b -> b a -> a", "           ^^", "second"},
      {"a, b -> b a", " ^", "not commas"},
      {"a b => b a", "    ^", "the arrow"},
      {"a b \u21D2 b a", "    ^", "the arrow"},
      {"a b -> b a;", "          ^", "character ; has"},
      {"a .. -> a", "  ^", "three dots"},
      {"a b) -> a b", "   ^", "closes nothing"},
      {"a (b -> a b", "  ^", "not closed"},
      {"a b -> (a (b))", "          ^", "do not nest"},
      {"a (...) -> a ...", "   ^^^", "cannot stand in parentheses"},
      {"a a -> a", "  ^", "twice on the left"},
      {"... -> ... ...", "           ^^^", "twice on the right"},
      {"a wide -> a", "  ^^^^", "left side only"},
      {"a b -> a b c", "           ^", "right side only"},
      {"a (b 2) -> a b", "     ^", "must be 1"},
      {"a 2b -> a", "  ^^", "digit"},
      {"a _ -> a", "  ^", "underscore"},
      {"a (b c) -> a b c", "  ^^^^^", "both be inferred"},
      {"a 1 -> a", "  ^", "extent 3 here is not 1"},
      {"a b c -> a b c", "^^^^^", "needs rank 3"},
      {"\u03B1 \u5BBD \u00D7 -> a", "     ^", "U+00D7"},
  };
  for (const auto& [pattern, marks, cause] : cases) {
    EXPECT_THAT(error_of(pattern, {2, 3}),
                testing::AllOf(testing::HasSubstr(cause),
                               testing::EndsWith(concat("\n    ", pattern, "\n    ", marks))));
  }
  EXPECT_EQ(error_of("a\t\xFF", {}), "the pattern is not valid UTF-8\n    a ?\n      ^");
}

TEST(Pattern, ChecksSizes) {
  const auto error = [](const Dims& shape, const AxisSizes& sizes) {
    return error_of("(a b) c -> (a c) b", shape, sizes);
  };
  using testing::HasSubstr;
  EXPECT_THAT(error({6, 1}, {{"a", 4}}), HasSubstr("extent 6 here is not a multiple of 4"));
  EXPECT_THAT(error({6, 1}, {{"a", 2}, {"b", 2}}), HasSubstr("extent 6 here is not 4"));
  EXPECT_THAT(error({6, 1}, {{"a", -2}}), HasSubstr("negative"));
  EXPECT_THAT(error({6, 1}, {{"z", 2}}), HasSubstr("z=2 is for no axis"));
  EXPECT_THAT(error({0, 1}, {{"a", 0}}), HasSubstr("beside a size of 0"));
  EXPECT_THAT(error({6, 1}, {{"a", 1LL << 62}, {"b", 4}}), HasSubstr("overflows"));
  EXPECT_THAT(error({0, 4}, {{"a", 1LL << 62}}), HasSubstr("overflows"));
}

using Rearrange = OnEachDevice;
INSTANTIATE_TEST_SUITE_P(, Rearrange, testing::ValuesIn(devices()), Rearrange::name);

TEST_P(Rearrange, MergesAxesOfAViewAndCastsInOnePass) {
  const Tensor x = there(counting({4, 2})).T();
  Tensor y = x;
  const RearrangeOptions options{.sizes = {{"h", 2}}, .dtype = DType::int8};
  EXPECT_EQ(copies_in([&] { y = rearrange(x, "c (h w) -> w (c h)", options); }), 1);
  EXPECT_EQ(y.shape(), (Dims{2, 4}));
  EXPECT_EQ(y.dtype(), DType::int8);
  EXPECT_EQ(values_of(y), (Values{0, 4, 1, 5, 2, 6, 3, 7}));
}

TEST_P(Rearrange, StacksAListInOnePass) {
  std::vector<Tensor> xs;
  for (const float i : {0, 10, 20, 30}) xs.push_back(there(tensor_of({2}, {i, i + 1})));
  Tensor y = xs[0];
  EXPECT_EQ(copies_in([&] { y = rearrange(xs, "(a b) c -> b (c a)", {.sizes = {{"a", 2}}}); }), 1);
  EXPECT_EQ(values_of(y), (Values{0, 20, 1, 21, 10, 30, 11, 31}));
  xs[2] = there(counting({3}));
  EXPECT_THAT([&] { rearrange(xs, "n c -> c n"); },
              Fails(ErrorCode::value, "src[2] has shape (3,)"));
}

TEST(RearrangeInto, ScalesIntoAnyStrides) {
  const Tensor x = counting({2, 2}), y = tensor_of({2, 2}, {1, 1, 1, 1});
  const View xs[] = {x.view(), x.T().view()};
  batched_rearrange_into({xs, 1}, "a b -> b a", {{y.T().view()}}, {}, {.alpha = 2, .beta = 10});
  EXPECT_EQ(values_of(y), (Values{10, 12, 14, 16}));

  const Tensor flat = counting({8});
  rearrange_into(xs, "n a b -> (a b n)", flat.view());
  EXPECT_EQ(values_of(flat), (Values{0, 0, 1, 2, 2, 1, 3, 3}));
  EXPECT_THAT([&] { rearrange_into(xs, "n a b -> (a b n)", y.view()); },
              Fails(ErrorCode::value, "(8,)"));
}

TEST_P(Rearrange, TakesARaggedBatchInOnePass) {
  const Tensor xs[] = {there(counting({2, 2})), there(counting({0, 3})),
                       there(counting({2, 1, 3}))};
  std::vector<Tensor> ys;
  EXPECT_EQ(copies_in([&] { ys = batched_rearrange(xs, "a ... -> (... a)"); }), 1);
  EXPECT_EQ(values_of(ys[0]), (Values{0, 2, 1, 3}));
  EXPECT_EQ(ys[1].shape(), Dims{0});
  EXPECT_EQ(values_of(ys[2]), (Values{0, 3, 1, 4, 2, 5}));
}

}  // namespace
}  // namespace restride
