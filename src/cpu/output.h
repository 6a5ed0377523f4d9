// The second half of a tile's way: from contiguous runs of source elements to the destination,
// converted and scaled a few cache lines at a time.
#pragma once

#include <complex>
#include <cstdint>

#include "cpu/kernels/kernels.h"
#include "cpu/route.h"
#include "plan/batch.h"

namespace restride::cpu {

/// What one thread needs while it writes.
struct OutputScratch {
  Chunk x[2];
  Chunk y[2];
  Chunk packed;
  LineCombiner combiner;
};

/// Runs of `length` elements. The source is contiguous, and the destination evenly spaced.
struct ElementRuns {
  const std::byte* src;
  std::byte* dst;
  int64_t length;
  int64_t dst_step;
  int64_t count;
  const int64_t* src_offsets;
  const int64_t* dst_offsets;
  bool staged;  ///< As in Runs.
};

class Output {
 public:
  /// Everything that decides what happens to an item's values.
  struct Request {
    bool operator==(const Request&) const = default;
    /// False if a writer or a band kernel does it all.
    bool needs_stages() const;

    Element src;
    Element dst;
    std::complex<double> alpha;
    std::complex<double> beta;
  };

  /// Plans the stages again only if they differ from the last request's.
  void prepare(const Kernels& kernels, const Request& request);

  /// True if bits move unchanged, so that a gather may write the destination itself.
  bool is_plain() const { return form_ == Form::plain; }

  const Request& request() const { return request_; }
  bool has_stages() const { return form_ > Form::scaled; }
  /// What a writer has to compute, or null if it only copies.
  const Arithmetic* writers_arithmetic() const {
    return form_ == Form::scaled ? arithmetic_ : nullptr;
  }
  Writer writer(bool stream) const;

  /// For a request with stages and beta == 0: gives the final values of contiguous elements.
  void convert(const std::byte* src, std::byte* dst, int64_t count, OutputScratch& scratch) const {
    if (form_ == Form::converted && from_src_.is_direct()) {
      from_src_.run(src, dst, count, scratch.x);
    } else {
      Prefetcher idle;
      write_run(src, dst, count, request_.dst.size, false, idle, scratch);
    }
  }

  /// The kernels report the destination's bytes. Streaming needs contiguous runs and beta == 0.
  void write(const ElementRuns& runs, bool stream, Prefetcher& prefetcher,
             OutputScratch& scratch) const;

 private:
  enum class Form : uint8_t {
    plain,
    scaled,     // Real scalars on the dtype that they are computed in: one writer does it all.
    converted,  // No arithmetic.
    general,
  };

  void write_short_runs(const ElementRuns& runs, Prefetcher& prefetcher,
                        OutputScratch& scratch) const;
  void write_run(const std::byte* src, std::byte* dst, int64_t length, int64_t dst_step,
                 bool stream, Prefetcher& prefetcher, OutputScratch& scratch) const;
  void write_chunk(const std::byte* src, std::byte* dst, int64_t count, int64_t dst_step,
                   bool stream, Prefetcher& prefetcher, OutputScratch& scratch) const;
  const std::byte* compute(const std::byte* src, const std::byte* dst, int64_t count,
                           int64_t dst_step, OutputScratch& scratch) const;
  void move_spaced(const std::byte* src, int64_t src_step, std::byte* dst, int64_t dst_step,
                   int64_t count) const;

  const Kernels* kernels_ = nullptr;
  Request request_;
  Form form_ = Form::plain;
  const Arithmetic* arithmetic_ = nullptr;
  int64_t arithmetic_size_ = 0;
  int64_t chunk_length_ = 0;
  Route from_src_;  // To the arithmetic's dtype, or with no arithmetic to the destination's.
  Route from_dst_;
  Route to_dst_;
};

}  // namespace restride::cpu
