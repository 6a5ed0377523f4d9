// Layouts, views, copies and arithmetic of Tensor, with no gradients.
#include <memory>

#include "tensor/promotion.h"
#include "tensor/values.h"

namespace restride {
namespace {

TEST(Empty, HasTheStridesOfItsLayout) {
  const auto strides = [](const Dims& shape, const Order& layout) {
    return Tensor::empty(shape, {.layout = layout}).strides();
  };
  EXPECT_EQ(strides({2, 3, 5, 7}, Format::contiguous), (Dims{105, 35, 7, 1}));
  EXPECT_EQ(strides({2, 3, 5, 7}, Format::channels_last), (Dims{105, 1, 21, 3}));
  EXPECT_EQ(strides({2, 3, 5, 7}, Format::fortran), (Dims{1, 2, 6, 30}));
  EXPECT_EQ(strides({2, 0, 1, 7}, Dims{-1, 1, 2, 0}), (Dims{1, 2, 2, 2}));
  EXPECT_EQ(strides({}, Dims{}), Dims{});
}

TEST(Empty, RemembersAnOrderThatStridesDoNotTell) {
  const Tensor x = Tensor::empty({1, 1, 4}, {.layout = Dims{1, 0, 2}});
  EXPECT_EQ(x.dim_order(), (Dims{1, 0, 2}));
  EXPECT_EQ(x.permute({2, 0, 1}).dim_order(), (Dims{2, 1, 0}));
  EXPECT_EQ(Tensor::empty_like(x).dim_order(), x.dim_order());
}

TEST(Empty, RejectsBadLayouts) {
  const auto with = [](const Order& layout) {
    return [layout] { Tensor::empty({2, 3}, {.layout = layout}); };
  };
  EXPECT_THAT(with(Dims{0, 2}), Fails(ErrorCode::axis, "names axis 2"));
  EXPECT_THAT(with(Dims{1, -1}), Fails(ErrorCode::value, "repeats axis 1"));
  EXPECT_THAT(with(Dims{0}), Fails(ErrorCode::value, "has 1 axes"));
  EXPECT_THAT(with(Format::channels_last), Fails(ErrorCode::value, "spatial"));
  EXPECT_THAT(with(Format::preserve), Fails(ErrorCode::value, "empty_like"));
  EXPECT_THAT([] { Tensor::empty({1LL << 40, 1LL << 40}); }, Fails(ErrorCode::value, "overflows"));
}

TEST(Wrap, KeepsItsOwnerForAsLongAsAnyView) {
  auto memory = std::make_shared<Values>(Values{0, 1, 2, 3, 4, 5});
  const std::weak_ptr<Values> alive = memory;
  {
    const View view(memory->data() + 2, Layout::strided({2, 3}, {3, -1}, DType::float32));
    const Tensor transposed = Tensor::wrap(view, std::move(memory)).T();
    EXPECT_FALSE(alive.expired());
    EXPECT_EQ(transposed.dim_order(), (Dims{1, 0}));
    EXPECT_EQ(values_of(transposed.contiguous()), (Values{2, 5, 1, 4, 0, 3}));
  }
  EXPECT_TRUE(alive.expired());
}

TEST(Promote, IsSymmetricAndKeepsEqualDtypes) {
  for (int i = 1; i <= static_cast<int>(DType::complex128); ++i) {
    const auto a = static_cast<DType>(i);
    EXPECT_EQ(promote(a, a), a);
    for (int j = 1; j < i; ++j) EXPECT_EQ(promote(a, DType(j)), promote(DType(j), a));
  }
}

using Tensors = OnEachDevice;
INSTANTIATE_TEST_SUITE_P(, Tensors, testing::ValuesIn(devices()), Tensors::name);

TEST_P(Tensors, AChainOfViewsTakesOneCopy) {
  const Tensor x = there(counting({2, 1, 3}));
  Tensor y = x;
  EXPECT_EQ(copies_in([&] { y = x.permute({1, 2, 0}).mT().transpose(0, 1).T(); }), 0);
  EXPECT_EQ(y.view().data, x.view().data);
  EXPECT_TRUE(y.T().contiguous().view().data == x.view().data);
  EXPECT_TRUE(y.contiguous(Format::fortran).is(y));
  EXPECT_EQ(copies_in([&] { y = y.contiguous(); }), 1);
  EXPECT_EQ(values_of(y), (Values{0, 3, 1, 4, 2, 5}));
}

TEST_P(Tensors, ContiguousCastsInTheSamePass) {
  const Tensor x = there(counting({2, 3}));
  EXPECT_TRUE(x.contiguous(Format::contiguous, DType::float32).is(x));
  Tensor y = x;
  EXPECT_EQ(copies_in([&] { y = x.T().contiguous(Format::contiguous, DType::bfloat16); }), 1);
  EXPECT_EQ(y.dtype(), DType::bfloat16);
  EXPECT_EQ(y.strides(), (Dims{2, 1}));
  EXPECT_EQ(values_of(y), (Values{0, 3, 1, 4, 2, 5}));
}

TEST_P(Tensors, ToChangesDtypeDeviceAndLayoutInOnePass) {
  const Tensor x = counting({2, 3});
  Tensor y = x;
  const Conversion changes{.dtype = DType::int16, .device = GetParam(), .layout = Format::fortran};
  EXPECT_EQ(copies_in([&] { y = x.to(changes); }), 1);
  EXPECT_EQ(y.strides(), (Dims{1, 2}));
  EXPECT_TRUE(y.to(changes).is(y));
  EXPECT_EQ(y.clone().strides(), y.strides());
  EXPECT_EQ(values_of(y.clone()), values_of(x));
}

TEST_P(Tensors, ZerosAreZero) {
  EXPECT_EQ(values_of(Tensor::zeros({3, 2}, {.dtype = DType::float16, .device = GetParam()})),
            Values(6));
}

TEST_P(Tensors, ArithmeticBroadcasts) {
  const Tensor a = there(counting({3, 2})).T();
  const Tensor b = there(tensor_of({3}, {10, 20, 30}));
  EXPECT_EQ(values_of(a + b), (Values{10, 22, 34, 11, 23, 35}));
  EXPECT_EQ(values_of(b * a), (Values{0, 40, 120, 10, 60, 150}));
  EXPECT_EQ(values_of(1 + a * 0.5), (Values{1, 2, 3, 1.5, 2.5, 3.5}));
  EXPECT_EQ((b + a).dim_order(), a.dim_order());
  EXPECT_THAT([&] { a.T() + b; }, Fails(ErrorCode::value, "(3, 2) and (3,) do not broadcast"));
}

TEST_P(Tensors, IntegersWrapAndSumInInt64) {
  const Tensor x = there(tensor_of({2}, {200, 100})).to({.dtype = DType::uint8});
  EXPECT_EQ(values_of(x + x), (Values{144, 200}));
  EXPECT_EQ(values_of(x * 3), (Values{88, 44}));
  EXPECT_EQ(values_of(x.sum()), Values{300});
}

TEST_P(Tensors, SumTakesAnyExtents) {
  for (const Dims& shape : {Dims{}, Dims{0, 3}, Dims{1}, Dims{7, 1, 5}, Dims{1000}}) {
    const auto count = static_cast<float>(Layout::contiguous(shape, DType::float32).count());
    EXPECT_EQ(values_of(there(counting(shape)).T().sum()), Values{count * (count - 1) / 2})
        << shape;
  }
}

TEST(Matmul, HandsTransposedViewsToCblas) {
  if (!has_cblas()) GTEST_SKIP() << "no CBLAS is installed";
  const Tensor a = counting({3, 2});
  Tensor product = a;
  EXPECT_EQ(copies_in([&] { product = matmul(a.T(), a); }), 0);
  EXPECT_EQ(values_of(product), (Values{20, 26, 26, 35}));
  EXPECT_EQ(values_of(matmul(a, a.T())), (Values{1, 3, 5, 3, 13, 23, 5, 23, 41}));
}

TEST(Matmul, TakesBatchesVectorsAndEveryFloat) {
  if (!has_cblas()) GTEST_SKIP() << "no CBLAS is installed";
  const Tensor batch = counting({2, 2, 2});
  const Tensor vector = tensor_of({2}, {1, 2});
  for (const DType dtype : {DType::bfloat16, DType::float64, DType::complex64, DType::complex128}) {
    EXPECT_EQ(values_of(matmul(batch.to({.dtype = dtype}), vector)), (Values{2, 8, 14, 20}));
  }
  EXPECT_EQ(values_of(matmul(vector, batch)), (Values{4, 7, 16, 19}));
  EXPECT_EQ(values_of(matmul(vector, batch.permute({2, 0, 1}))), (Values{8, 14, 11, 17}));
  EXPECT_EQ(values_of(matmul(counting({2, 0}), counting({0, 1}))), Values(2));
  EXPECT_THAT([&] { matmul(batch, counting({3})); }, Fails(ErrorCode::value, "are 2 and 3"));
}

TEST(Matmul, CallsTheHookWithTheViewItself) {
  static View seen;
  const MatmulHook before =
      set_matmul_hook([](const View& a, const View&, const View&) { seen = a; });
  const Tensor a = counting({3, 2});
  matmul(a.T(), a);
  set_matmul_hook(before);
  EXPECT_EQ(seen.data, a.view().data);
  EXPECT_EQ(seen.layout, a.T().view().layout);
}

}  // namespace
}  // namespace restride
