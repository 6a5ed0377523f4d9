// All that happens to the values: from contiguous runs of source elements to the destination,
// converted and scaled a few cache lines at a time.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>

#include "core/layout.h"
#include "core/scaling.h"
#include "cpu/kernels/kernels.h"
#include "cpu/values/operands.h"
#include "cpu/values/route.h"

namespace restride::cpu {

/// Runs of `length` elements. The destination is evenly spaced.
struct ElementRuns {
  const std::byte* src;
  std::byte* dst;
  int64_t length;
  int64_t dst_step;
  int64_t count;
  const int64_t* src_offsets;
  const int64_t* dst_offsets;
  bool starts_at_line = false;  ///< These three are as in Runs.
  bool ends_at_line = false;
  int64_t series = 1;
  bool is_ungathered = false;  ///< The source is the tensor's own, and so not in L1.
  /// Unless the source is contiguous, the bytes from element to element: 0 in a fill, with no beta
  /// or operand; or else those of a request that has a SpacedLoop. Only for store().
  std::optional<int64_t> src_step = std::nullopt;
};

/// How one kind of core takes runs best. The first three ways start at about so many bytes.
struct RunTuning {
  static constexpr int64_t never = INT64_MAX;

  /// A loop with ordinary stores asks for its own lines a little ahead, on both sides. In the
  /// caches, Ice Lake gains up to a quarter, and Zen 5 loses as much.
  int64_t prefetched_bytes = long_run_bytes;
  /// A fill takes the CPU's own instruction for a run, with which Zen 5 gains up to twice beyond
  /// L2. So does a plain copy, from half the size unless its rows repeat, and gains a third in L2.
  int64_t string_bytes = never;
  /// The source is streamed as four parts side by side. The hardware's prefetcher then has more
  /// lines under way: a third more on Ice Lake. Zen 4 loses a quarter.
  int64_t parted_bytes = never;
  /// Short rows that stream are fetched once more, from L2 into L1, so far ahead. Zen 5 gains 5%.
  int64_t row_lead_bytes = 0;
  /// A plain copy of rows with ordinary stores asks for those so far ahead, on both sides. Past L2,
  /// Zen 3 gains up to a half.
  int64_t stored_lead_bytes = 0;
  /// Rows of up to so many bytes are quicker without that.
  int64_t unled_bytes = 4 * line_bytes;
  /// A load waits for an earlier store to the same place in another page. So a run goes backwards
  /// if its destination lies up to so much further into a page than its source, as arrays of whole
  /// pages do that were allocated in turn. In L2, Ice Lake gains up to twice.
  int64_t aliased_bytes = 0;
  /// As in WriteContext. Without AVX-512, it takes Ice Lake half as long again.
  bool chains = true;
  /// As in WriteContext; and gathers are `unrolled`. Loads and stores that cross lines take Ice
  /// Lake up to half as long again.
  bool in_half_lines = false;

  /// A long row would push its own lines out of L1.
  bool leads(int64_t row_bytes) const {
    return stored_lead_bytes != 0 && row_bytes > unled_bytes && row_bytes <= least_page;
  }
  /// Judged by the first. Several short runs lie differently, and are best fetched in order.
  bool is_aliased(const Runs& runs) const {
    if (runs.bytes <= ahead_bytes || (runs.count > 1 && runs.bytes < least_page)) return false;
    const auto src = reinterpret_cast<uintptr_t>(runs.src + runs.src_offsets[0]);
    const auto dst = reinterpret_cast<uintptr_t>(runs.dst + runs.dst_offsets[0]);
    return (dst - src - 1) % least_page < static_cast<uint64_t>(aliased_bytes);
  }
};

/// Each thread has its own.
class Epilogue final : Converter {
 public:
  /// Everything that decides what happens to an item's values.
  struct Request {
    Element src;
    Element dst;
    std::complex<double> alpha;
    std::complex<double> beta;
  };

  /// Plans the stages again only if they differ from the last request's.
  void prepare(const Kernels& kernels, Element src, Element dst, const std::complex<double>& alpha,
               const std::complex<double>& beta) {
    const FactorKind kind = kind_of(alpha, beta);
    request_.alpha = alpha;
    request_.beta = beta;
    if (!is_usual_ || !has_stages_for(kernels, src, dst, kind)) {
      plan_stages(kernels, src, dst, kind, {}, false);
    }
  }
  /// The same for an item of a batch that has Values.
  void prepare(const Kernels& kernels, Element src, Element dst, const std::complex<double>& alpha,
               const std::complex<double>& beta, const ItemValues& values);

  const Request& request() const { return request_; }

  /// Both report the destination's bytes as their progress.
  void store(const ElementRuns& runs, Prefetcher& prefetcher);
  /// Expects beta == 0, and unless bits move unchanged, elements that no line divides. Runs that
  /// are shorter than a line or have gaps get ordinary stores.
  void stream(const ElementRuns& runs, Prefetcher& prefetcher, Joints& joints);

  RunTuning tuning;

 private:
  enum class FactorKind : uint8_t { none, real_alpha, real_both, complex };

  static FactorKind kind_of(const std::complex<double>& alpha, const std::complex<double>& beta) {
    if (!is_scaled(alpha, beta)) return FactorKind::none;
    if (alpha.imag() != 0 || beta.imag() != 0) return FactorKind::complex;
    return beta == 0.0 ? FactorKind::real_alpha : FactorKind::real_both;
  }
  bool has_stages_for(const Kernels& kernels, Element src, Element dst, FactorKind kind) const {
    return kernels_ == &kernels && kind == kind_ && same_element(src, request_.src) &&
           same_element(dst, request_.dst);
  }
  bool is_simple_cast() const { return arithmetic_ == nullptr && to_dst_.is_one_stage(); }
  void plan_stages(const Kernels& kernels, Element src, Element dst, FactorKind kind, CastRule rule,
                   bool has_operands);
  void find_single_loops(const Stages& stages);

  void store_line(const std::byte* src, int64_t at, std::byte* dst) override;
  void stream_lines(const std::byte* src, int64_t at, std::byte* dst, int64_t lines, bool in_parts,
                    Prefetcher& prefetcher) override;

  void store_with_operands(const ElementRuns& runs, Prefetcher& prefetcher);
  void stream_with_operands(const ElementRuns& runs, Prefetcher& prefetcher, Joints& joints);
  void write_with_operands(const std::byte* src, std::byte* dst, int64_t count, bool streams,
                           Prefetcher& prefetcher);
  void stream_chunk(const std::byte* src, std::byte* dst, int64_t count, bool in_parts,
                    Prefetcher& prefetcher);
  void store_with_writer(Runs runs, Prefetcher& prefetcher) const;
  bool is_factored(int64_t length, int64_t dst_step) const {
    return factored_ != nullptr && dst_step == request_.dst.size && length * dst_step >= line_bytes;
  }
  Factors factors() const { return {request_.alpha, request_.beta, request_.src.conjugated}; }
  void store_factored(Runs runs, Prefetcher& prefetcher) const;
  void store_spaced(const ElementRuns& runs, Prefetcher& prefetcher) const;
  void store_fills(const ElementRuns& runs, Prefetcher& prefetcher);
  bool is_converted_once(const ElementRuns& runs) const;
  void store_repeated_runs(const ElementRuns& runs, Prefetcher& prefetcher);
  void store_short_runs(const ElementRuns& runs, bool touch, Prefetcher& prefetcher);
  void store_chunk(const std::byte* src, std::byte* dst, int64_t count, int64_t dst_step);
  const std::byte* compute(const std::byte* src, const std::byte* dst, int64_t count,
                           int64_t dst_step);
  std::byte* apply_operands(const std::byte* values, std::byte* results, int64_t count,
                            int64_t dst_step);
  void move_spaced(const std::byte* src, int64_t src_step, std::byte* dst, int64_t dst_step,
                   int64_t count) const;
  int64_t elements_in(int64_t dst_bytes) const;

  const Kernels* kernels_ = nullptr;
  Request request_;
  FactorKind kind_ = FactorKind::none;
  CastRule rule_;
  bool has_operands_ = false;
  bool is_usual_ = true;  // It has neither of those.
  // Where one writer does it all, for a copy or for real factors on the dtype that they are
  // computed in. Otherwise null, and the values go through stages.
  Writer storer_ = nullptr;
  Writer streamer_ = nullptr;
  // Unless null, one loop takes the stages' place: for contiguous elements, and for those with
  // gaps.
  const FactoredCast* factored_ = nullptr;
  SpacedLoop spaced_ = nullptr;
  const Arithmetic* arithmetic_ = nullptr;  // Null if there is none to do.
  int64_t arithmetic_size_ = 0;
  int64_t chunk_length_ = 0;
  // To the arithmetic's dtype.
  Route from_src_;
  Route from_dst_;
  Route to_dst_;  // From that dtype, or with no arithmetic from the source's.
  Chunk x_[2];
  Chunk y_[2];
  Chunk packed_;
  Chunk packed_src_;
  // For operands.
  ScaledCast scaled_cast_ = nullptr;  // If one kernel does it all.
  const std::byte* run_dst_ = nullptr;
  const std::byte* place_ = nullptr;  // Of the next element in the destination, wherever it goes.
  bool prefetches_ = false;
  OperandReader operands_;
};

}  // namespace restride::cpu
