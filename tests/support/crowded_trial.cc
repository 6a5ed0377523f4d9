#include "support/crowded_trial.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "restride/detail/message.h"
#include "support/reference.h"
#include "support/refusal.h"

namespace restride::testing {
namespace {

enum class Entry : uint8_t { one_shot, plan, bound, blocks };

// The bytes [low, high) around element (0, 0, ...).
std::pair<int64_t, int64_t> reach_of(const Layout& layout) {
  int64_t low = 0;
  int64_t high = layout.element.size;
  for (size_t k = 0; k < layout.rank(); ++k) {
    const int64_t distance = std::max<int64_t>(layout.shape[k] - 1, 0) * layout.byte_strides[k];
    (distance < 0 ? low : high) += distance;
  }
  return {low, high};
}

Dims element_strides(const Layout& layout) {
  Dims strides = layout.byte_strides;
  for (int64_t& stride : strides) stride /= layout.element.size;
  return strides;
}

Case crowded_case(const Choose& choose, Entry entry) {
  Case batch = random_case(choose, {1 + choose(8), 40, choose(2) == 0});
  for (Copy& copy : batch.copies) {
    // Spreading a tensor out leaves gaps for the others; any stride at all may fold it on itself.
    for (Layout* layout : {&copy.src, &copy.dst}) {
      const int64_t spread = 1 + choose(4);
      for (int64_t& stride : layout->byte_strides) {
        stride = choose(16) == 15 ? choose(81) - 40 : stride * spread;
      }
    }
    if (entry != Entry::blocks) continue;
    const Copy& first = batch.copies.front();
    copy = {Layout::strided(copy.src.shape, element_strides(copy.src), first.src.element),
            copy.perm,
            Layout::strided(copy.dst.shape, element_strides(copy.dst), first.dst.element),
            first.alpha, first.beta};
  }
  return batch;
}

class CrowdedTrial {
 public:
  explicit CrowdedTrial(const Choose& choose)
      : entry_(static_cast<Entry>(choose(4))), case_(crowded_case(choose, entry_)) {
    const int64_t room = int64_t{8} << choose(9);
    std::vector<std::complex<double>> alphas;
    std::vector<std::complex<double>> betas;
    for (const Copy& copy : case_.copies) {
      src_offsets_.push_back(place(copy.src, choose(room)));
      dst_offsets_.push_back(place(copy.dst, choose(room)));
      perms_.push_back(copy.perm);
      alphas.push_back(copy.alpha);
      betas.push_back(copy.beta);
    }
    options_ = {.alpha = alphas, .beta = betas, .conj = case_.conj};
    std::minstd_rand random(1 + choose(256));
    for (std::byte& byte : memory_) byte = static_cast<std::byte>(random() >> 8);
  }

  std::string check() {
    const std::string fault = find_fault();
    if (fault.empty()) return "";
    return concat(fault, ", by entry ", static_cast<int>(entry_), " from offsets ", src_offsets_,
                  " to ", dst_offsets_, " in\n", describe(case_));
  }

 private:
  using Memory = std::vector<std::byte>;

  // Grows the memory to hold the tensor, and returns the offset of its element (0, 0, ...).
  int64_t place(const Layout& layout, int64_t slot) {
    const auto [low, high] = reach_of(layout);
    const bool aligned = entry_ == Entry::blocks || slot % 4 != 3;
    const int64_t offset = slot * (aligned ? layout.element.size : 1) - low;
    memory_.resize(std::max<size_t>(memory_.size(), offset + high));
    return offset;
  }

  std::vector<View> views(Memory& memory, Layout Copy::*side) const {
    const Dims& offsets = side == &Copy::src ? src_offsets_ : dst_offsets_;
    std::vector<View> result(offsets.size());
    for (size_t i = 0; i < result.size(); ++i) {
      result[i] = {memory.data() + offsets[i], case_.copies[i].*side};
    }
    return result;
  }

  void for_each_dst_element(const std::function<void(const Copy&, int64_t)>& visit) const {
    for (size_t i = 0; i < case_.copies.size(); ++i) {
      const Copy& copy = case_.copies[i];
      for_each_element(copy.src, copy.perm, copy.dst,
                       [&](int64_t, int64_t to) { visit(copy, dst_offsets_[i] + to); });
    }
  }

  // The offsets of each element that copy i reads and writes.
  std::set<std::pair<int64_t, int64_t>> moves_of(size_t i) const {
    const Copy& copy = case_.copies[i];
    std::set<std::pair<int64_t, int64_t>> moves;
    for_each_element(copy.src, copy.perm, copy.dst, [&](int64_t from, int64_t to) {
      moves.emplace(src_offsets_[i] + from, dst_offsets_[i] + to);
    });
    return moves;
  }

  bool repeats_an_earlier_copy(size_t i) const {
    const Copy& a = case_.copies[i];
    for (size_t j = 0; j < i && entry_ != Entry::blocks; ++j) {
      const Copy& b = case_.copies[j];
      if (a.alpha == b.alpha && a.beta == 0.0 && b.beta == 0.0 && moves_of(i) == moves_of(j)) {
        return true;
      }
    }
    return false;
  }

  bool dsts_share_a_byte(bool with_repeats) const {
    std::vector<bool> written(memory_.size());
    bool shared = false;
    for (size_t i = 0; i < case_.copies.size(); ++i) {
      if (!with_repeats && repeats_an_earlier_copy(i)) continue;
      const Copy& copy = case_.copies[i];
      for_each_element(copy.src, copy.perm, copy.dst, [&](int64_t, int64_t to) {
        const int64_t at = dst_offsets_[i] + to;
        for (int64_t byte = at; byte < at + copy.dst.element.size; ++byte) {
          shared = shared || written[byte];
          written[byte] = true;
        }
      });
    }
    return shared;
  }

  void run_blocks() {
    const Element from = case_.copies[0].src.element;
    const Element to = case_.copies[0].dst.element;
    std::vector<Block> blocks(case_.copies.size());
    for (size_t i = 0; i < blocks.size(); ++i) {
      const Copy& copy = case_.copies[i];
      blocks[i] = {copy.src.shape, src_offsets_[i] / from.size, dst_offsets_[i] / to.size,
                   element_strides(copy.src), element_strides(copy.dst)};
    }
    const auto buffer = [this](Element element) {
      const auto length = static_cast<int64_t>(memory_.size()) / element.size;
      return View(memory_.data(), Layout::contiguous({length}, element));
    };
    Plan::from_blocks(blocks, perms_, from, {.dtype = to}).run(buffer(from), buffer(to), options_);
  }

  void run() {
    if (entry_ == Entry::blocks) return run_blocks();
    const std::vector<View> srcs = views(memory_, &Copy::src);
    const std::vector<View> dsts = views(memory_, &Copy::dst);
    if (entry_ == Entry::one_shot) return batched_permute(srcs, perms_, dsts, options_);
    const Plan plan = Plan::permute(srcs, perms_, dsts);
    if (entry_ == Entry::plan) return plan.run(srcs, dsts, options_);
    plan.bind(srcs, dsts).run(options_);
  }

  std::string find_fault() {
    Memory before = memory_;
    std::string refusal = refusal_of([this] { run(); });
    // A repeat is made once if its dtypes are the same too, and is then compared like any other.
    if (dsts_share_a_byte(true) && (refusal != "no error" || dsts_share_a_byte(false))) {
      if (refusal.find(" overlaps ") == std::string::npos) return "overlap gave " + refusal;
      return memory_ == before ? "" : "a refused call wrote";
    }
    if (refusal != "no error") return refusal;

    Memory expected = before;
    reference_permute(views(before, &Copy::src), perms_, views(expected, &Copy::dst), options_);
    for_each_dst_element([&](const Copy& copy, int64_t at) {
      if (same_but_for_nan_payload(&memory_[at], &expected[at], copy.dst.element)) {
        std::memcpy(&expected[at], &memory_[at], copy.dst.element.size);
      }
    });
    if (std::memcmp(memory_.data(), expected.data(), memory_.size()) == 0) return "";
    return concat("byte ", std::ranges::mismatch(memory_, expected).in1 - memory_.begin(),
                  " is wrong");
  }

  Entry entry_;
  Case case_;
  Dims src_offsets_;
  Dims dst_offsets_;
  std::vector<Dims> perms_;
  RunOptions options_;
  Memory memory_;
};

// Near a power of two, where sums and products start to overflow.
int64_t absurd_number(const Choose& choose) {
  const uint64_t magnitude = (uint64_t{1} << choose(64)) + choose(3) - 1;
  return static_cast<int64_t>(choose(4) == 3 ? 0 - magnitude : magnitude);
}

void spoil(Copy& copy, const Choose& choose) {
  Dims* const lists[] = {&copy.src.shape, &copy.src.byte_strides, &copy.perm, &copy.dst.shape,
                         &copy.dst.byte_strides};
  Dims& list = *lists[choose(5)];
  if (list.empty() || choose(8) == 7) return list.resize(choose(70), 1);
  list[choose(static_cast<int64_t>(list.size()))] = absurd_number(choose);
}

}  // namespace

std::string check_crowded_batch(const Choose& choose) { return CrowdedTrial(choose).check(); }

bool plan_absurd_batch(const Choose& choose) {
  std::vector<View> srcs;
  std::vector<View> dsts;
  std::vector<Dims> perms;
  std::vector<Block> blocks;
  for (Copy& copy : random_case(choose, {3, 1000, choose(2) == 0}).copies) {
    for (int64_t faults = choose(4); faults > 0; --faults) spoil(copy, choose);
    srcs.emplace_back(copy.src);
    dsts.emplace_back(copy.dst);
    perms.push_back(copy.perm);
    blocks.push_back({copy.src.shape, absurd_number(choose), absurd_number(choose),
                      copy.src.byte_strides, choose(2) == 0 ? Dims{} : copy.dst.byte_strides});
  }
  const Element dtype = dsts[0].layout.element;
  const std::function<Plan()> builders[] = {
      [&] { return Plan::permute(srcs, perms); },
      [&] { return Plan::permute(srcs, perms, {.dtype = dtype}); },
      [&] { return Plan::permute(srcs, perms, dsts); }, [&] { return Plan::copy(srcs, dsts); },
      [&] { return Plan::from_blocks(blocks, perms, dtype); }};
  // Explaining a plan compiles it for the CPU.
  return refusal_of([&] { builders[choose(5)]().explain(); }) != "no error";
}

}  // namespace restride::testing
