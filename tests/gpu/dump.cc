// Writes out the launch of one batch, for counts.py and for compilers that are programs.
//
//   gpu_dump FOLDER SRC_DTYPE DST_DTYPE [COMPUTE_CAPABILITY]
//
// Its input has the permutation in the first line, and a shape in each of the others. FOLDER gets
// kernel.cl and launch.json; with a capability also kernel.cubin and kernel.log.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

#include "gpu/checks.h"
#include "gpu/maps.h"
#include "gpu/rtc.h"
#include "gpu/schedule.h"
#include "plan/describe.h"
#include "restride/detail/message.h"
#include "support/random_case.h"

namespace restride::testing {
namespace {

using namespace gpu;

constexpr int warp = 32;

DType dtype_of(const std::string& name) {
  const std::vector<DType> dtypes = all_dtypes();
  const auto found =
      std::ranges::find_if(dtypes, [&](DType each) { return name_of(each) == name; });
  require(found != dtypes.end(), "no dtype is named " + name);
  return *found;
}

Dims read_line() {
  std::string line;
  std::getline(std::cin, line);
  std::istringstream words(line);
  Dims numbers;
  for (int64_t number = 0; words >> number;) numbers.push_back(number);
  return numbers;
}

std::string summary_of(const Schedule& schedule) {
  const Outline& outline = schedule.outline;
  const Sizes& sizes = outline.moving.sizes;
  std::vector<u32> methods(outline.groups * sizes.threads / warp);  // Of each warp.
  int64_t thread = 0, members = 0;
  for (const Task& task : schedule.tasks) {
    const int64_t group = thread / sizes.threads;
    for (int i = 0; i < task.members; ++i) methods[(thread + i) / warp] |= task.mode & METHOD;
    members += task.members;
    thread += team_of(
        (group >= outline.small_groups) + (group >= outline.small_groups + outline.medium_groups),
        sizes);
  }
  std::map<u32, int64_t> warps;
  for (const u32 each : methods) ++warps[each];
  std::string pairs;
  for (const auto& [each, count] : warps)
    pairs += concat(pairs.empty() ? "[" : ", [", each, ", ", count, "]");
  return concat(R"({"threads": )", sizes.threads, R"(, "members": )", members,
                R"(, "table_bytes": )", schedule.maps.size() + schedule.tasks.size() * sizeof(Task),
                R"(, "warps": [)", pairs, "]}");
}

int run(std::span<const std::string> arguments) {
  require(arguments.size() >= 3, "usage: gpu_dump FOLDER SRC_DTYPE DST_DTYPE [COMPUTE_CAPABILITY]");
  const DType from = dtype_of(arguments[1]);
  const Dims perm = read_line();
  std::vector<View> srcs;
  for (Dims shape = read_line(); !shape.empty(); shape = read_line()) {
    srcs.emplace_back(static_cast<void*>(nullptr), Layout::contiguous(shape, from));
  }
  const Schedule schedule =
      make_schedule(describe_permute(srcs, perm, dtype_of(arguments[2])).batch, {});
  const Source source = move_source(schedule.outline.variant({0, 0}));

  const auto write = [&](const char* name, const std::string& bytes) {
    require(!(std::ofstream(concat(arguments[0], "/", name)) << bytes).fail(),
            concat("cannot write ", name));
  };
  write("kernel.cl", source.text);
  write("launch.json", summary_of(schedule));
  if (arguments.size() == 3) return 0;
  const int capability = std::stoi(arguments[3]);
  const Compiled compiled = Nvrtc(13, capability).compile(source, capability, true);
  write("kernel.cubin", compiled.code);
  write("kernel.log", compiled.log);
  return 0;
}

}  // namespace
}  // namespace restride::testing

int main(int argc, char** argv) {
  return restride::testing::run_program(restride::testing::run, argc, argv);
}
