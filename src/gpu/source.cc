#include "gpu/source.h"

#include "restride/detail/message.h"

namespace restride::gpu {
namespace {

#include "kernel_text.inc"  // Written by embed.sh.

constexpr char preamble[] = "#define RESTRIDE_KERNEL\n";

std::string define(const char* name, int value) {
  return concat("#define ", name, " ", std::to_string(value), "\n");
}

std::string define(const char* name, KnownBits bits) {
  return concat("#define ANY_", name, " ", std::to_string(bits.any), "u\n",  //
                "#define ALL_", name, " ", std::to_string(bits.all), "u\n");
}

}  // namespace

Source move_source(const Variant& variant) {
  const Sizes& sizes = variant.sizes;
  return {concat(preamble, variant.has_float64 ? "" : "#define NO_FLOAT64\n",
                 define("THREADS", sizes.threads), define("THREAD_BYTES", sizes.thread_bytes),
                 define("SRC_BYTES", sizes.src_bytes), define("LANES", sizes.lanes),
                 define("SIDE", sizes.side()), define("SRC", variant.src),
                 define("DST", variant.dst), define("OPERAND", variant.operand),
                 define("MODE", variant.mode), common_text, values_text,
                 variant.sum_format != 0 ? define("SUM_FORMAT", variant.sum_format) + sum_text
                                         : move_text),
          variant.sum_format != 0 ? "restride_sum" : "restride_move"};
}

Source source_in_dialect(const char* kernel, const char* entry) {
  return {concat(preamble, common_text, kernel), entry};
}

}  // namespace restride::gpu
