// Exits while another thread is in a threaded call, and copies from a static destructor. This is a
// program of its own, so that its exit status is the verdict.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "engine/arrays.h"
#include "support/settings.h"

namespace restride::testing {
namespace {

bool transposes_right() {
  Floats values = counting(128 * 128);
  permute_copy(dense(values, {128, 128}), {1, 0}, dense(values, {128, 128}));
  for (int at = 0; at < 128 * 128; ++at) {
    const int from = at % 128 * 128 + at / 128;
    if (values[at] != static_cast<float>(from)) return false;
  }
  return true;
}

std::atomic<int> runs{0};

void wait_for_more_runs() {
  for (const int enough = runs + 3; runs < enough;) std::this_thread::yield();
}

// Made before the library's first call, so destroyed after all that the library makes.
struct LastWord {
  ~LastWord() {
    if (runs > 0) wait_for_more_runs();
    if (!transposes_right()) std::abort();
  }
} last_word;

TEST(Exit, WithWorkPending) {
  set_num_threads(4);
  static const cpu::Settings settings{cpu::usual_settings().kernels, &tiny_tuning()};
  cpu::use_settings(&settings);
  ASSERT_TRUE(transposes_right());
  std::thread([] {
    while (transposes_right()) ++runs;
    std::abort();
  }).detach();
  wait_for_more_runs();
}

}  // namespace
}  // namespace restride::testing
