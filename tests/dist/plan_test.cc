// Whole distributed runs on simulated ranks, against the same permute on one machine.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "dist/simulated_ranks.h"
#include "engine/watch.h"
#include "restride/detail/message.h"
#include "restride/restride.h"

namespace restride::dist {
namespace {

using mpi::Box;
using mpi::detail::Direction;
using mpi::detail::DistPlan;
using testing::AllOf;
using testing::HasSubstr;

struct Array {
  explicit Array(const Layout& layout)
      : layout(layout), bytes(layout.count() * layout.element.size) {}

  View view() { return {bytes.data(), layout}; }
  // A box of the array, in place: so not contiguous, in general.
  View view(const Box& box) {
    View part = view();
    part.layout.shape = box.shape;
    if (part.layout.count() == 0) return part;
    part.data = bytes.data() + std::inner_product(box.start.begin(), box.start.end(),
                                                  layout.byte_strides.begin(), int64_t{0});
    return part;
  }

  Layout layout;
  std::vector<std::byte> bytes;
};

void copy(const View& dst, const View& src) { foreach_copy({&dst, 1}, {&src, 1}); }

struct Coding {
  bool swapped;
  bool conjugated;
  bool negated;
};

// Finite values, most of which a narrower dtype must round.
Array random_array(const Dims& shape, DType dtype, Coding coding, std::mt19937& random) {
  Element element(dtype);
  element.swapped = coding.swapped && size_of(dtype) > 1;
  element.conjugated = coding.conjugated && is_complex(dtype);
  element.negated = coding.negated && dtype != DType::boolean;

  const Layout layout = Layout::contiguous(shape, DType::complex128);
  std::vector<double> values(2 * layout.count());
  for (double& value : values) value = std::uniform_real_distribution(-100.0, 100.0)(random);
  Array array(Layout::contiguous(shape, element));
  copy(array.view(), {values.data(), layout});
  return array;
}

struct Case {
  int ranks;
  Dims shape;
  Dims perm;
  DType src_dtype;
  mpi::PlanOptions options;
  RunOptions run = {};
  // How the tensors store their values, which a plan does not fix.
  Coding src_coding = {};
  Coding dst_coding = {};
};

// Half the ranks work on contiguous parts, and half on boxes of whole arrays. None reads the array
// that the others write, since a vector load may take in the bytes between its elements.
Traffic run_and_compare(const Case& c) {
  std::mt19937 random(1);
  Dims dst_shape;
  for (const int64_t axis : c.perm) dst_shape.push_back(c.shape[axis]);
  Array src = random_array(c.shape, c.src_dtype, c.src_coding, random);
  Array dst =
      random_array(dst_shape, c.options.dtype.value_or(c.src_dtype).dtype, c.dst_coding, random);
  Array before = dst;
  Array expected = dst;
  permute_copy(src.view(), c.perm, expected.view(), c.run);

  const Traffic traffic = run_ranks(c.ranks, [&](const SharedTransport& transport) {
    const DistPlan plan(transport, c.shape, c.perm, c.src_dtype, c.options);
    const View src_part = src.view(plan.src_box());
    const View dst_part = dst.view(plan.dst_box());
    const View old_part = before.view(plan.dst_box());
    if (transport->rank() % 2 == 1) {
      Array whole = before;
      const View own_part = whole.view(plan.dst_box());
      plan.run(src_part, own_part, c.run);
      copy(dst_part, own_part);
      copy(own_part, old_part);
      EXPECT_TRUE(whole.bytes == before.bytes) << "a run wrote outside its box";
      return;
    }

    Array x(plan.src_layout());
    Array y(plan.dst_layout());
    copy(x.view(), src_part);
    copy(y.view(), old_part);
    plan.run(x.view(), y.view(), c.run);
    copy(dst_part, y.view());
  });
  EXPECT_FALSE(traffic.deadlocked);
  EXPECT_TRUE(dst.bytes == expected.bytes);
  if (c.options.max_scratch_bytes) {
    EXPECT_LE(traffic.most_bytes_in_flight, *c.options.max_scratch_bytes);
  }
  return traffic;
}

Case random_case(int seed) {
  std::mt19937 random(seed);
  const auto pick = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto any_dtype = [&] {
    return static_cast<DType>(pick(1, static_cast<int>(DType::complex128)));
  };
  const int rank = pick(1, 4);
  Case c{pick(1, 12), Dims(rank), Dims(rank), any_dtype(), {Dims(rank, 1), Dims(rank, 1)}};

  for (int64_t& extent : c.shape) extent = pick(0, 30) == 0 ? 0 : pick(1, rank == 4 ? 5 : 13);
  std::iota(c.perm.begin(), c.perm.end(), 0);
  std::shuffle(c.perm.begin(), c.perm.end(), random);
  for (int rest = c.ranks, factor = 2; rest > 1; ++factor) {
    for (; rest % factor == 0; rest /= factor) {
      c.options.src_grid[pick(0, rank - 1)] *= factor;
      c.options.dst_grid[pick(0, rank - 1)] *= factor;
    }
  }
  if (pick(0, 1) == 1) c.options.max_scratch_bytes = pick(32, 400);

  const DType dtype = pick(0, 2) == 0 ? c.src_dtype : any_dtype();
  c.options.dtype = dtype;
  c.run.conj = pick(0, 3) == 0;
  for (Coding* coding : {&c.src_coding, &c.dst_coding}) {
    *coding = {pick(0, 5) == 0, pick(0, 5) == 0, pick(0, 5) == 0};
  }
  if (is_float(dtype) || is_complex(dtype)) {
    if (pick(0, 1) == 1) c.run.alpha = std::complex(0.3, is_complex(dtype) ? 0.7 : 0.0);
    if (pick(0, 2) == 0) c.run.beta = pick(0, 1) == 1 ? 1.0 : -0.6;
  }
  return c;
}

TEST(DistPlan, EqualsOneMachineOnRandomCases) {
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    const Case c = random_case(seed);
    SCOPED_TRACE(concat("random_case(", seed, "): shape ", c.shape, ", perm ", c.perm, ", grids ",
                        c.options.src_grid, " and ", c.options.dst_grid));
    run_and_compare(c);
  }
}

TEST(DistPlan, MovesAScalar) { run_and_compare({1, {}, {}, DType::int16, {}}); }

TEST(DistPlan, PutsTheNarrowerDtypeOnTheWireUnlessBetaNeedsTheWider) {
  // Three quarters of 1024 elements travel, in one message for each ordered pair of ranks.
  const auto bytes_per_element = [](DType from, DType to, const RunOptions& run) {
    const Traffic traffic = run_and_compare({4, {32, 32}, {1, 0}, from, {{4, 1}, {4, 1}, to}, run});
    EXPECT_EQ(traffic.messages, 12);
    return traffic.bytes / 768.0;
  };
  EXPECT_EQ(bytes_per_element(DType::float64, DType::float16, {}), 2);
  EXPECT_EQ(bytes_per_element(DType::float64, DType::float16, {.alpha = 0.1}), 2);
  EXPECT_EQ(bytes_per_element(DType::float64, DType::float16, {.beta = 1.0}), 8);
  EXPECT_EQ(bytes_per_element(DType::float16, DType::float64, {.alpha = 0.1}), 2);
}

// What all ranks together copy on the CPU, for 4096 bytes that do not change dtype.
Profile::Counts copies_of(const Dims& shape, const Dims& perm, const mpi::PlanOptions& options) {
  const Profile profile;
  run_ranks(4, [&](const SharedTransport& transport) {
    const DistPlan plan(transport, shape, perm, DType::uint8, options);
    plan.run(Array(plan.src_layout()).view(), Array(plan.dst_layout()).view());
  });
  return profile.counts();
}

TEST(DistPlan, CopiesWhatStaysOnceAndWhatTravelsTwiceAtMost) {
  const Profile::Counts pencils = copies_of({16, 16, 16}, {0, 2, 1}, {{1, 4, 1}, {1, 4, 1}});
  EXPECT_EQ(pencils.copies, 4 * 3);
  EXPECT_EQ(pencils.bytes, 2 * (1024 + 2 * 3072));
  // Whole rows arrive in place, or leave from it.
  EXPECT_EQ(copies_of({64, 64}, {0, 1}, {{4, 1}, {1, 4}}).bytes, 2 * 4096);
  EXPECT_EQ(copies_of({64, 64}, {1, 0}, {{1, 4}, {1, 4}}).bytes, 2 * 4096);
}

TEST(DistPlan, TransposesInPlaceAndBack) {
  for (const std::optional<int64_t> scratch : {std::optional<int64_t>(), {24}}) {
    run_ranks(3, [&](const SharedTransport& transport) {
      const DistPlan plan(transport, {6, 6}, {1, 0}, DType::int32,
                          {.src_grid = {3, 1}, .dst_grid = {3, 1}, .max_scratch_bytes = scratch});
      std::vector<int32_t> rows(12);
      std::iota(rows.begin(), rows.end(), 12 * transport->rank());
      const std::vector<int32_t> original = rows;
      const View view(rows.data(), plan.src_layout());

      plan.run(view, view);
      for (int i = 0; i < 12; ++i) EXPECT_EQ(rows[i], i % 6 * 6 + 2 * transport->rank() + i / 6);
      plan.inverse().run(view, view);
      EXPECT_EQ(rows, original);
    });
  }
}

TEST(DistPlan, TellsAutogradOfAWriteThatOnlyAMessageMakes) {
  // Ranks 1 and 2 trade their blocks whole, so neither keeps or unpacks anything.
  run_ranks(4, [&](const SharedTransport& transport) {
    const DistPlan plan(transport, {4, 4}, {1, 0}, DType::int32, {{2, 2}, {2, 2}});
    Array x(plan.src_layout());
    Array y(plan.dst_layout());
    const Watch source(x.view());
    const Watch result(y.view());
    plan.run(x.view(), y.view());
    EXPECT_FALSE(source.written());
    EXPECT_TRUE(result.written());
  });
}

TEST(DistPlan, AnInverseExchangesEverythingAndOutlivesItsPlan) {
  run_ranks(6, [&](const SharedTransport& transport) {
    DistPlan plan(transport, {5, 4, 7}, {1, -1, 0}, DType::int8,
                  {{3, 1, 2}, {2, 3, 1}, DType::float32});
    const DistPlan back = plan.inverse();
    plan.close();
    EXPECT_EQ(back.src_box(), plan.dst_box());
    EXPECT_EQ(back.dst_box(), plan.src_box());
    EXPECT_EQ(back.dst_layout(), plan.src_layout());

    Array x(plan.src_layout());
    Array y(plan.dst_layout());
    EXPECT_NO_THROW(back.run(y.view(), x.view()));
    EXPECT_THAT([&] { plan.run(x.view(), y.view()); },
                testing::ThrowsMessage<Error>(HasSubstr("closed")));
  });
}

// The arguments of a plan and a run, for one rank to spoil.
struct Call {
  Dims shape = {6, 9};
  Dims perm = {1, 0};
  mpi::PlanOptions options = {.src_grid = {3, 1}, .dst_grid = {3, 1}, .dtype = DType::float32};
  View src = {Layout::contiguous({2, 9}, DType::float32)};
  View dst = {Layout::contiguous({3, 6}, DType::float32)};
  RunOptions run = {};
};

void expect_all_throw(ErrorCode code, const char* words, void (*spoil)(Call&)) {
  SCOPED_TRACE(words);
  const Traffic traffic = run_ranks(3, [&](const SharedTransport& transport) {
    std::vector<float> x(18, 1.0F);
    std::vector<float> y(18, 7.0F);
    Call call;
    call.src.data = x.data();
    call.dst.data = y.data();
    if (transport->rank() == 1) spoil(call);
    try {
      DistPlan(transport, call.shape, call.perm, DType::float32, call.options)
          .run(call.src, call.dst, call.run);
      ADD_FAILURE() << words << ": rank " << transport->rank() << " did not throw";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), code) << error.what();
      EXPECT_THAT(error.what(),
                  AllOf(HasSubstr(words), HasSubstr(transport->rank() == 1 ? "" : "rank 1")));
    }
    EXPECT_THAT(y, testing::Each(7.0F));
  });
  EXPECT_FALSE(traffic.deadlocked);
  EXPECT_EQ(traffic.messages, 0);
}

TEST(DistPlan, EveryRankThrowsIfOneHasABadPlan) {
  using enum ErrorCode;
  expect_all_throw(axis, "names axis 2", [](Call& c) { c.perm = {2, 0}; });
  expect_all_throw(value, "negative extent", [](Call& c) { c.shape = {-6, 9}; });
  expect_all_throw(value, "overflows", [](Call& c) { c.shape = {1LL << 40, 1LL << 40}; });
  expect_all_throw(value, "src_grid (3,) has 1 axes", [](Call& c) { c.options.src_grid = {3}; });
  expect_all_throw(value, "product is 3", [](Call& c) { c.options.dst_grid = {2, 1}; });
  expect_all_throw(value, "positive", [](Call& c) { c.options.dst_grid = {-3, -1}; });
  expect_all_throw(value, "at least 8", [](Call& c) { c.options.max_scratch_bytes = 7; });
  expect_all_throw(type, "records", [](Call& c) { c.options.dtype = Element::opaque(4); });
}

TEST(DistPlan, EveryRankThrowsIfOneHasBadTensors) {
  using enum ErrorCode;
  expect_all_throw(value, "shape (1, 9)", [](Call& c) { c.src.layout.shape[0] = 1; });
  expect_all_throw(value, "int32", [](Call& c) { c.dst.layout.element = DType::int32; });
  expect_all_throw(value, "strides", [](Call& c) { c.src.layout.byte_strides = {4}; });
  expect_all_throw(value, "read-only", [](Call& c) { c.dst.writable = false; });
  expect_all_throw(value, "overlaps", [](Call& c) { c.dst.layout.byte_strides[0] = 8; });
  expect_all_throw(value, "null", [](Call& c) { c.src.data = nullptr; });
  expect_all_throw(value, "cuda:0", [](Call& c) { c.src.device.kind = DeviceKind::cuda; });
  expect_all_throw(value, "alpha",
                   [](Call& c) { c.run.alpha = std::vector<std::complex<double>>(); });
  static const ValueOptions doubled{.scale = 2.0};
  expect_all_throw(value, "takes no scale", [](Call& c) { c.run.values = &doubled; });
}

TEST(DistPlan, EveryRankThrowsIfTheyDisagree) {
  using enum ErrorCode;
  expect_all_throw(value, "rank 1 has shape (6, 10)", [](Call& c) { c.shape = {6, 10}; });
  expect_all_throw(value, "perm (0, 1)", [](Call& c) { c.perm = {0, 1}; });
  expect_all_throw(value, "grid (1, 3)", [](Call& c) { c.options.dst_grid = {1, 3}; });
  expect_all_throw(value, "to int32", [](Call& c) { c.options.dtype = DType::int32; });
  expect_all_throw(value, "bytes 64", [](Call& c) { c.options.max_scratch_bytes = 64; });
  expect_all_throw(value, "alpha 1.0000000001", [](Call& c) { c.run.alpha = 1.0000000001; });
  expect_all_throw(value, "beta 1", [](Call& c) { c.run.beta = 1.0; });
  expect_all_throw(value, "conj", [](Call& c) { c.run.conj = true; });
}

TEST(SimulatedRanks, FindADeadlock) {
  const Traffic traffic = run_ranks(2, [](const SharedTransport& transport) {
    std::byte byte{};
    const mpi::detail::Message message{1 - transport->rank(), &byte, 1};
    transport->start(Direction::send, {&message, 1});
    transport->wait(Direction::send);
  });
  EXPECT_TRUE(traffic.deadlocked);
}

}  // namespace
}  // namespace restride::dist
