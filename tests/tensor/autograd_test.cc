// The graph and its rules, on values worked out by hand. The Python tests compare whole random
// graphs with finite differences and with PyTorch.
#include <memory>
#include <thread>

#include "tensor/values.h"

namespace restride {
namespace {

Tensor gradient(const Tensor& output, const Tensor& input, bool create_graph = false) {
  return grad({&output, 1}, {&input, 1}, {}, create_graph)[0];
}

using Autograd = OnEachDevice;
INSTANTIATE_TEST_SUITE_P(, Autograd, testing::ValuesIn(devices()), Autograd::name);

TEST_P(Autograd, TheBackwardOfAPermuteIsAView) {
  const Tensor x = there(counting({2, 3, 4}, true));
  const Tensor y = x.permute({2, 0, 1});
  const std::optional<Tensor> seed = there(counting({4, 2, 3}));
  EXPECT_EQ(y.grad_fn(), "permute");
  std::vector<Tensor> found;
  EXPECT_EQ(copies_in([&] { found = grad({&y, 1}, {&x, 1}, {&seed, 1}); }), 0);
  EXPECT_EQ(found[0].view().data, seed->view().data);
  EXPECT_EQ(found[0].strides(), (Dims{3, 1, 6}));
}

TEST_P(Autograd, ALeafAccumulatesInItsOwnLayoutAndDtype) {
  const Tensor x = Tensor::zeros({2, 3}, {Format::fortran, DType::float16, GetParam(), true});
  const Tensor y = x.to({.dtype = DType::float32, .device = Device{}}).contiguous();
  const Tensor seed = counting({2, 3});
  y.backward(seed);
  const void* const memory = x.grad().value().view().data;
  y.backward(seed);
  const Tensor total = x.grad().value();
  EXPECT_EQ(total.view().layout, x.view().layout);
  EXPECT_EQ(total.view().data, memory);
  EXPECT_EQ(values_of(total), (Values{0, 2, 4, 6, 8, 10}));
  EXPECT_EQ(values_of(seed), (Values{0, 1, 2, 3, 4, 5}));
}

TEST_P(Autograd, BroadcastingIsSummedAway) {
  const Tensor row = there(tensor_of({3}, {1, 2, 3}, true));
  const Tensor column = there(tensor_of({2, 1}, {10, 20}, true));
  (row * column + row + 1).sum().backward();
  EXPECT_EQ(values_of(row.grad().value()), Values(3, 32));
  EXPECT_EQ(values_of(column.grad().value()), Values(2, 6));
}

TEST_P(Autograd, HigherDerivativesWork) {
  const Tensor x = there(counting({2, 2}, true));
  const Tensor cube = rearrange(x * x, "a b -> b a") * x.T();
  const Tensor first = gradient(cube.sum(), x, true);
  const Tensor second = gradient(first.sum(), x, true);
  EXPECT_EQ(values_of(first), (Values{0, 3, 12, 27}));
  EXPECT_EQ(values_of(second), (Values{0, 6, 12, 18}));
  EXPECT_EQ(values_of(gradient(second.sum(), x)), Values(4, 6));
}

TEST_P(Autograd, AWriteIntoASavedOperandIsAnError) {
  const Tensor w = there(counting({2, 2}, true));
  const Tensor x = there(counting({2, 2}));
  const Tensor other = there(counting({2, 2}));
  const Plan plan = Plan::permute({&other.view(), 1}, {1, 0});
  const BoundPlan write = plan.bind({&other.view(), 1}, {&x.view(), 1});

  const Tensor y = (w * x.T()).sum() + w.sum();
  permute_copy(other.view(), {1, 0}, w.view());  // Its gradient does not need w itself.
  y.backward();
  write.run();
  EXPECT_THROW(y.backward(), GradientError);
  EXPECT_EQ(values_of(w.grad().value()), (Values{1, 3, 2, 4}));
}

TEST(Graph, OnlyAWriteThatSharesAByteCounts) {
  Values memory(8, 2);
  const auto columns = [&](int first) {
    return View(memory.data() + first, Layout::strided({4}, {2}, DType::float32));
  };
  const Tensor w = counting({4}, true);
  const Tensor y = (w * Tensor::wrap(columns(0))).sum();
  permute_copy(w.view(), {0}, columns(1));
  EXPECT_EQ(values_of(gradient(y, w)), Values(4, 2));
  permute_copy(counting({}).view(), Dims{},
               View(&memory[6], Layout::contiguous({}, DType::float32)));
  EXPECT_THROW(gradient(y, w), GradientError);
}

TEST(Graph, TheGradientOfATransposedFactorTakesNoCopy) {
  if (!has_cblas()) GTEST_SKIP() << "no CBLAS is installed";
  const Tensor a = counting({3, 2}, true);
  const Tensor b = counting({3, 2}, true);
  const Tensor seed = counting({2, 2});
  EXPECT_EQ(copies_in([&] { matmul(a.T(), b).backward(seed); }), 0);
  EXPECT_EQ(values_of(a.grad().value()), (Values{1, 3, 3, 13, 5, 23}));
  EXPECT_EQ(values_of(b.grad().value()), (Values{2, 3, 6, 11, 10, 19}));
}

TEST(Graph, ALongChainTakesNoStackAndIsFreed) {
  auto memory = std::make_shared<Values>(4, 1);
  const std::weak_ptr<Values> alive = memory;
  {
    const View view(memory->data(), Layout::contiguous({2, 2}, DType::float32));
    const Tensor x = Tensor::wrap(view, std::move(memory)).detach(true);
    Tensor y = x * x;
    for (int i = 0; i < 100'000; ++i) y = y.T();
    y.sum().backward(std::nullopt, true);  // The gradient's graph now refers to x.
    EXPECT_EQ(values_of(x.grad().value()), Values(4, 2));
  }
  EXPECT_TRUE(alive.expired());
}

TEST(Graph, ThreadsAccumulateIntoOneLeaf) {
  const Tensor x = counting({64}, true);
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 50; ++i) (x * 2).sum().backward();
      });
    }
  }
  EXPECT_EQ(values_of(x.grad().value()), Values(64, 400));
}

TEST(Graph, NoGradRecordsNothing) {
  const Tensor x = counting({2}, true);
  {
    const NoGrad off;
    EXPECT_FALSE(x.T().requires_grad());
  }
  EXPECT_TRUE(x.T().requires_grad());
}

TEST(Graph, IsDrawnWithNamesPermutationsAndShapes) {
  EXPECT_EQ(graph_dot(counting({2, 3}, true).T().sum()), R"dot(digraph restride {
  node [shape=box];
  n0 [label="leaf\nfloat32 (2, 3)", shape=ellipse];
  n1 [label="permute (1, 0)\nfloat32 (3, 2)"];
  n0 -> n1;
  n2 [label="sum\nfloat32 ()"];
  n1 -> n2;
}
)dot");
}

}  // namespace
}  // namespace restride
