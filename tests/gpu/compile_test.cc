// Compiles the kernel with the vendors' own compilers, which need no GPU, and reads what comes out.
// counts.py reads NVIDIA's machine code more closely.
//
//   gpu_compile_test nvrtc|hiprtc quick|full [CHECK...]
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "gpu/checks.h"
#include "gpu/rtc.h"
#include "gpu/schedule.h"
#include "gpu/sum_tables.h"
#include "plan/describe.h"
#include "restride/detail/message.h"
#include "support/random_case.h"

namespace restride::testing {
namespace {

using namespace gpu;

// With this many, four groups fit in the 65,536 registers of an NVIDIA multiprocessor.
constexpr int max_registers = 64;
// Likewise in the 512 of each of an AMD compute unit's lanes.
constexpr int max_amd_registers = 128;
// A compiler that loops for ever ends the test with SIGALRM.
constexpr unsigned seconds_to_compile = 300;

constexpr void* nowhere = nullptr;  // Planning reads no data.

struct Sample {
  std::string name;
  Variant variant;
  bool lean = true;  // It is for one pair of dtypes, so it must be fast as well as right.
};

Variant variant_for(std::span<const View> srcs, const Dims& perm, DType to, u32 mode,
                    Strategy strategy = Strategy::automatic) {
  const Description description = describe_permute(srcs, perm, Element(to));
  return make_schedule(description.batch, {strategy}).outline.variant({mode, mode});
}

Sample sample(DType from, DType to, const Dims& perm, u32 mode = 0,
              Strategy strategy = Strategy::automatic) {
  const View src(nowhere, Layout::contiguous({256, 256}, from));
  const char* const scaling = mode & READS_DST ? "_beta" : mode & SCALED ? "_alpha" : "";
  return {concat(perm[0] == 0 ? "copy_" : "transpose_", name_of(from), "_to_", name_of(to), scaling,
                 "_", name_of(strategy)),
          variant_for({&src, 1}, perm, to, mode, strategy)};
}

Sample quantising(DType from, DType to) {
  Sample scaled = sample(from, to, {1, 0}, SCALED | OPERANDS);
  scaled.name += "_with_operands";
  scaled.variant.operand.include(FLOAT32 | 4);
  scaled.lean = false;
  return scaled;
}

Sample in_some_items(Sample scaled) {
  scaled.name += "_in_some_items";
  scaled.variant.mode.all &= ~(SCALED | OPERANDS);
  return scaled;
}

Sample summing(DType from, DType to, u32 mode) {
  const View src(nowhere, Layout::contiguous({256, 256}, from));
  const Term terms[] = {{2.0, src, {0, 1}}, {-1.0, src, {1, 0}}};
  const View dst(nowhere, Layout::contiguous({256, 256}, to));
  Variant variant = SumTables(*describe_sum(terms, dst).sums).variant;
  variant.mode.include(mode);
  return {concat("sum_", name_of(from), "_to_", name_of(to)), variant, mode == 0};
}

std::vector<Sample> samples(bool full) {
  using enum DType;
  const Dims copy = {0, 1}, transpose = {1, 0};
  const View ragged[] = {{nowhere, Layout::contiguous({2048, 2048}, float32)},
                         {nowhere, Layout::contiguous({8, 8}, float32)}};
  const KnownBits any_format{2 * E8M0 - 1, 0}, any_mode{2 * UNSATURATED - 1, 0};
  // Items of mixed widths get no patches.
  const KnownBits mixed_mode{(any_mode.any & ~METHOD) | SINGLES | LISTED | STAGED, 0};
  std::vector<Sample> samples = {
      sample(float32, float32, transpose, SCALED | READS_DST),
      sample(float16, bfloat16, copy),
      {"large_and_small_items", variant_for(ragged, transpose, float32, 0)},
      {"everything",
       {any_format, any_format, mixed_mode, {256, 64, 16, 1}, true, any_format},
       false},
      quantising(float32, float8_e4m3fn),
      sample(float32, float32, transpose),
      sample(float32, float32, transpose, 0, Strategy::grouptile),
      sample(float64, float64, transpose, SCALED),
      sample(uint8, uint8, transpose),
      sample(int64, float16, copy),
      summing(float64, float64, 0),
      summing(float16, complex64, SCALED | READS_DST | COMPLEX_ALPHA | BYTEWISE),
      in_some_items(quantising(float32, float32)),
      in_some_items(quantising(uint8, bfloat16))};
  if (!full) return samples;
  for (const DType from : all_dtypes()) {
    for (const DType to : all_dtypes()) {
      const bool scales = is_float(to) || is_complex(to);
      samples.push_back(sample(from, to, transpose, scales ? SCALED | READS_DST : 0));
      samples.push_back(sample(from, to, copy));
      samples.rbegin()[0].lean = samples.rbegin()[1].lean = false;
      if (scales && (from == to || to == float32))
        samples.push_back(summing(from, to, SCALED | READS_DST));
    }
  }
  return samples;
}

int count_of(const std::string& word, const std::string& text) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

void check_ptx(const std::string& ptx, const Sample& sample) {
  // No division, no fused multiply-add, no flushed subnormal, no generic access, no stack.
  for (const char* word : {"\tdiv.", "\trem.", "\tfma.", ".ftz", "\tld.u", "\tld.v", "\tst.u",
                           "\tst.v", ".local", "\tcall"}) {
    require(count_of(word, ptx) == 0, concat("the PTX has ", word));
  }
  require(count_of("bar.sync", ptx) == (sample.variant.mode.any & STAGED ? 1 : 0),
          "wrong barriers");
}

void check_nvrtc(const Sample& sample, int capability) {
  static const Nvrtc nvrtc(13, capability);
  alarm(seconds_to_compile);
  const Compiled compiled = nvrtc.compile(move_source(sample.variant), capability, true);
  const std::string& log = compiled.log;
  require(compiled.code.starts_with("\177ELF") && count_of("warning", log) == 0, log);
  require(count_of(" 0 bytes stack frame, 0 bytes spill stores", log) == 1, log);
  const long registers = std::strtol(&log.at(log.find("Used ") + 5), nullptr, 10);
  require(registers > 0 && (!sample.lean || registers <= max_registers), log);
  check_ptx(compiled.assembly, sample);
}

// A small number in an AMD code object's notes, which are in MessagePack.
int note_of(const std::string& key, const std::string& code) {
  const auto* const value = reinterpret_cast<const uint8_t*>(&code.at(code.find(key) + key.size()));
  return value[0] == 0xCC ? value[1] : value[0];
}

void check_hiprtc(const Sample& sample, const std::string& architecture) {
  static const Hiprtc hiprtc(rocm_folders().back());
  alarm(seconds_to_compile);
  const auto [code, assembly, log] = hiprtc.compile(move_source(sample.variant), architecture);
  require(code.starts_with("\177ELF") && count_of("warning", log) == 0, log);
  require(count_of("amdhsa--" + architecture, code) != 0, "the code is for another architecture");
  require(note_of(".private_segment_fixed_size", code) == 0, "the kernel uses scratch memory");
  require(note_of(".vgpr_spill_count", code) == 0, "the kernel spills");
  const int registers = note_of(".vgpr_count", code);
  require(!sample.lean || registers <= max_amd_registers, concat(registers, " vector registers"));
}

int run(std::span<const std::string> arguments) {
  if (arguments.size() < 2 || (arguments[0] != "nvrtc" && arguments[0] != "hiprtc")) {
    throw std::runtime_error("usage: gpu_compile_test nvrtc|hiprtc quick|full [CHECK...]");
  }
  const bool nvidia = arguments[0] == "nvrtc";
  const std::vector<std::string> targets =
      nvidia ? std::vector<std::string>{"sm_90", "sm_80"}
             : std::vector<std::string>{"gfx942", "gfx90a", "gfx1100"};
  std::vector<Check> checks;
  for (const std::string& target : targets) {
    std::vector<Sample> chosen = samples(arguments[1] == "full");
    if (target != targets[0]) chosen.resize(arguments[1] == "full" ? 9 : 2);
    for (const Sample& sample : chosen) {
      checks.push_back({concat(target, "/", sample.name), [=] {
                          nvidia ? check_nvrtc(sample, std::stoi(target.substr(3)))
                                 : check_hiprtc(sample, target);
                        }});
    }
  }
  return run_checks(checks, arguments.subspan(2));
}

}  // namespace
}  // namespace restride::testing

int main(int argc, char** argv) {
  return restride::testing::run_program(restride::testing::run, argc, argv);
}
