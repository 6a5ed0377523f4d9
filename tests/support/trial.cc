#include "support/trial.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "restride/detail/message.h"
#include "support/reference.h"
#include "support/settings.h"

namespace restride::testing {
namespace {

std::string braced(const Dims& dims) {
  std::string text;
  for (const int64_t value : dims) text += concat(text.empty() ? "" : ", ", value);
  return "{" + text + "}";
}

std::string describe(const Layout& layout) {
  const Element e = layout.element;
  const std::string element = e.dtype == DType::opaque
                                  ? concat("Element::opaque(", e.size, ")")
                                  : concat("dtype_named(\"", name_of(e.dtype), "\")");
  return concat("{", element, e.swapped ? " /* swapped */" : "",
                e.conjugated ? " /* conjugated */" : "", e.negated ? " /* negated */" : "", ", ",
                braced(layout.shape), ", ", braced(layout.byte_strides), "}");
}

std::string describe(const NumberOrLayout& operand) {
  if (const Layout* const layout = std::get_if<Layout>(&operand))
    return "Layout" + describe(*layout);
  return operand.index() == 0 ? "{}" : concat(std::showpoint, std::get<double>(operand));
}

bool has_operands(const Copy& copy) { return copy.scale.index() != 0 || copy.shift.index() != 0; }

// Most are of a size that leaves a product within the range of a byte.
void fill_operand(const View& view, std::mt19937_64& random) {
  Dims axes;
  for (size_t k = 0; k < view.layout.rank(); ++k) axes.push_back(static_cast<int64_t>(k));
  std::uniform_real_distribution<double> value(-2, 2);
  for_each_element(view.layout, axes, view.layout, [&](int64_t at, int64_t) {
    if (random() % 16 == 0) return;
    write_value({value(random)}, static_cast<std::byte*>(view.data) + at, view.layout.element);
  });
}

void fill_randomly(const GuardedTensor& tensor, bool ordinary_values, std::mt19937_64& random) {
  const std::span<std::byte> bytes = tensor.bytes();
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  if (!ordinary_values) return;
  // Random bits seldom give a sum in which both terms matter, so half get values of one size.
  const View& view = tensor.view();
  Dims axes;
  for (size_t k = 0; k < view.layout.rank(); ++k) axes.push_back(static_cast<int64_t>(k));
  std::uniform_real_distribution<double> value(-300, 300);
  for_each_element(view.layout, axes, view.layout, [&](int64_t at, int64_t) {
    if (random() % 2 == 0) return;
    write_value({value(random), value(random)}, static_cast<std::byte*>(view.data) + at,
                view.layout.element);
  });
}

bool moves_plain_bits(const Copy& copy, const Case& batch) {
  const DType dtype = copy.src.element.dtype;
  return copy.src.element == copy.dst.element && copy.alpha == 1.0 && copy.beta == 0.0 &&
         !(batch.conj && is_complex(dtype)) && !has_operands(copy) &&
         !(batch.saturate == true && (is_float(dtype) || is_complex(dtype)));
}

}  // namespace

bool Case::has_values() const {
  return rounding != Rounding::trunc || saturate || std::ranges::any_of(copies, has_operands);
}

Copy dense_copy(const Dims& shape, const Dims& perm, Element src, Element dst) {
  Dims permuted;
  for (const int64_t axis : perm) permuted.push_back(shape[axis]);
  return {Layout::contiguous(shape, src), perm, Layout::contiguous(permuted, dst)};
}

std::string describe(const Case& batch) {
  std::string text = "Case{{\n";
  for (const Copy& copy : batch.copies) {
    text += concat("  {", describe(copy.src), ", ", braced(copy.perm), ", ", describe(copy.dst),
                   ", std::complex<double>", copy.alpha, ", std::complex<double>", copy.beta,
                   has_operands(copy) ? concat(", ", describe(copy.scale), ", ",
                                               describe(copy.shift), ", ", braced(copy.scale_block))
                                      : "",
                   "},\n");
  }
  if (batch.has_values()) {
    return concat(text, "}, ", batch.conj, ", Rounding::", name_of(batch.rounding), ", ",
                  batch.saturate ? concat(*batch.saturate) : "{}", "}");
  }
  return text + (batch.conj ? "}, true}" : "}}");
}

GuardedTensor::GuardedTensor(const Layout& layout, int64_t gap) {
  int64_t low = 0;
  int64_t high = layout.count() == 0 ? 0 : layout.element.size;
  for (size_t k = 0; k < layout.rank() && layout.count() != 0; ++k) {
    const int64_t distance = (layout.shape[k] - 1) * layout.byte_strides[k];
    (distance < 0 ? low : high) += distance;
  }
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = (high - low + std::max<int64_t>(gap, 0) + page - 1) / page * page;
  const size_t length = usable + 2 * page;
  void* const mapped = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {mapped, [length](void* start) { munmap(start, length); }};
  bytes_ = {static_cast<std::byte*>(mapped) + page, static_cast<size_t>(usable)};
  mprotect(bytes_.data(), usable, PROT_READ | PROT_WRITE);
  view_ = {bytes_.data() + (gap < 0 ? usable - high : gap - low), layout};
}

Trial::Trial(Case batch, uint64_t seed, const Fill& fill) : case_(std::move(batch)) {
  std::mt19937_64 random(seed);
  const auto place = [&](const Layout& layout, bool ordinary_values) {
    constexpr int64_t gaps[] = {-1, -1, -1, 0, 0, 8, 16, 48, 1, 35};
    GuardedTensor tensor(layout, gaps[random() % std::size(gaps)]);
    fill_randomly(tensor, ordinary_values, random);
    return tensor;
  };
  const auto place_operand = [&](const NumberOrLayout& operand) -> NumberOrView {
    if (operand.index() == 0) return {};
    if (const double* const number = std::get_if<double>(&operand)) return *number;
    View view = src_memory_.emplace_back(place(std::get<Layout>(operand), false)).view();
    fill_operand(view, random);
    return view;
  };
  std::vector<NumberOrView> scales;
  std::vector<NumberOrView> shifts;
  std::vector<Dims> blocks;
  std::vector<Dims> perms;
  std::vector<std::complex<double>> alphas;
  std::vector<std::complex<double>> betas;
  std::vector<View> expected_views;
  for (const Copy& copy : case_.copies) {
    perms.push_back(copy.perm);
    alphas.push_back(copy.alpha);
    betas.push_back(copy.beta);
    scales.push_back(place_operand(copy.scale));
    shifts.push_back(place_operand(copy.shift));
    blocks.push_back(copy.scale_block);
    const bool ordinary = !moves_plain_bits(copy, case_) && !fill;
    srcs_.push_back(src_memory_.emplace_back(place(copy.src, ordinary)).view());
    if (fill) fill(srcs_.back());
    const GuardedTensor& dst = dst_memory_.emplace_back(place(copy.dst, copy.beta != 0.0));
    dsts_.push_back(dst.view());
    before_.emplace_back(dst.bytes().begin(), dst.bytes().end());
    const ptrdiff_t start = static_cast<std::byte*>(dst.view().data) - dst.bytes().data();
    expected_views.emplace_back(expected_.emplace_back(before_.back()).data() + start, copy.dst);
  }
  perms_ = perms;
  if (case_.has_values()) {
    values_ = std::make_shared<ValueOptions>(
        ValueOptions{scales, shifts, blocks, case_.rounding, case_.saturate});
  }
  options_ = {.alpha = alphas, .beta = betas, .conj = case_.conj, .values = values_.get()};
  reference_permute(srcs_, perms_, expected_views, options_);
}

std::string Trial::check(const Call& call) {
  for (size_t i = 0; i < dsts_.size(); ++i) {
    std::ranges::copy(before_[i], dst_memory_[i].bytes().begin());
  }
  call(srcs_, perms_, dsts_, options_);
  for (size_t i = 0; i < dsts_.size(); ++i) {
    const std::string fault = compare(i);
    if (!fault.empty()) return concat("item ", i, ": ", fault, " in\n", describe(case_));
  }
  return "";
}

std::string Trial::compare(size_t item) {
  const Copy& copy = case_.copies[item];
  const std::span<std::byte> found = dst_memory_[item].bytes();
  std::vector<std::byte>& expected = expected_[item];
  if (found.empty() || std::memcmp(found.data(), expected.data(), found.size()) == 0) return "";

  const ptrdiff_t start = static_cast<std::byte*>(dsts_[item].data) - found.data();
  if (!moves_plain_bits(copy, case_)) {
    // Adopts the NaNs that were found, after which the bytes must agree.
    for_each_element(copy.src, copy.perm, copy.dst, [&](int64_t, int64_t to) {
      if (same_but_for_nan_payload(&found[start + to], &expected[start + to], copy.dst.element)) {
        std::copy_n(&found[start + to], copy.dst.element.size, &expected[start + to]);
      }
    });
  }
  const auto [wrong, right] = std::ranges::mismatch(found, expected);
  if (wrong == found.end()) return "";
  return concat("byte ", wrong - found.begin() - start, " is ", static_cast<int>(*wrong), ", not ",
                static_cast<int>(*right));
}

void permute_by_new_plan(std::span<const View> srcs, const Permutations& perms,
                         std::span<const View> dsts, const RunOptions& options) {
  Plan::permute(srcs, perms, dsts).run(srcs, dsts, options);
}

std::string check_every_path(Trial& trial) {
  return check_every_path([&trial] { return trial.check(permute_by_new_plan); });
}

std::string check_every_path(const std::function<std::string()>& check) {
  for (const cpu::Kernels& kernels : cpu::all_kernels()) {
    const cpu::Settings small{&kernels, &cpu::usual_tuning()};
    const cpu::Settings large{&kernels, &tiny_tuning(), {.prefetch = true, .stream = true}};
    for (const auto& [settings, threads] : {std::pair{small, 1}, {large, 3}}) {
      const UseSettings use(settings, threads);
      const std::string fault = check();
      if (!fault.empty()) return concat(cpu::to_text(settings), ", ", fault);
    }
  }
  return "";
}

}  // namespace restride::testing
