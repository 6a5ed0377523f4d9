// Turns any bytes into a batch, and runs it through the planner and the engine against the
// reference; or into a batch of absurd numbers, which must be planned or refused cleanly.
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "support/crowded_trial.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace restride::testing;

  // Each choice takes the bytes that it needs, and is 0 once they have run out.
  std::span input(data, size);
  const Choose choose = [&input](int64_t bound) {
    uint64_t value = 0;
    for (int64_t left = bound - 1; left > 0 && !input.empty(); left >>= 8) {
      value = value << 8 | input.front();
      input = input.subspan(1);
    }
    return static_cast<int64_t>(value % bound);
  };

  if (choose(4) == 3) {
    plan_absurd_batch(choose);
  } else if (const std::string fault = check_crowded_batch(choose); !fault.empty()) {
    std::fprintf(stderr, "%s\n", fault.c_str());
    std::abort();
  }
  return 0;
}
