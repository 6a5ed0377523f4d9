#include "gpu/signals.h"

#include <csignal>
#include <mutex>

namespace restride::gpu {
namespace {

constexpr int standard_signals = 32;

// Guards on several threads share the first one's record, since a later one may find the runtime's
// handlers already in place.
std::mutex mutex;
int guards = 0;
struct sigaction kept[standard_signals];

bool serves_faults(int signal, const struct sigaction& action) {
  return (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE) &&
         (action.sa_flags & SA_RESETHAND) == 0;
}

}  // namespace

KeptSignals::KeptSignals() {
  const std::lock_guard lock(mutex);
  if (guards++ > 0) return;
  for (int signal = 1; signal < standard_signals; ++signal) {
    sigaction(signal, nullptr, &kept[signal]);
  }
}

KeptSignals::~KeptSignals() {
  const std::lock_guard lock(mutex);
  --guards;
  for (int signal = 1; signal < standard_signals; ++signal) {
    struct sigaction now = {};
    sigaction(signal, nullptr, &now);
    if (now.sa_handler == kept[signal].sa_handler || serves_faults(signal, now)) continue;
    sigaction(signal, &kept[signal], nullptr);
  }
}

}  // namespace restride::gpu
