// Settings of the CPU engine under which small tensors take the ways of large ones.
#pragma once

#include "cpu/settings.h"
#include "restride/runtime.h"

namespace restride::testing {

/// For caches so small that a few kilobytes are many tiles, and are shared between threads.
inline const cpu::Tuning& tiny_tuning() {
  static const cpu::Tuning tuning = [] {
    cpu::Tuning tiny(cpu::Machine{4096, {4 << 10, 8}, {32 << 10, 8}, 32 << 10});
    tiny.profile.thread_bytes = tiny.part_bytes = tiny.staged_bytes = 8 << 10;
    tiny.profile.lead_bytes = 1 << 10;
    tiny.profile.leading_bytes = 2 << 10;
    tiny.profile.fetches_next_item = true;
    tiny.profile.runs = {.prefetched_bytes = 1 << 10,
                         .string_bytes = 2 << 10,
                         .parted_bytes = 2 << 10,
                         .row_lead_bytes = 1 << 10,
                         .stored_lead_bytes = 1 << 10};
    return tiny;
  }();
  return tuning;
}

/// For the largest caches that make a difference, and so the largest strips and tables.
inline const cpu::Tuning& huge_tuning() {
  static const cpu::Tuning tuning = [] {
    cpu::Tuning huge(cpu::Machine{16 << 10, {192 << 10, 12}, {16 << 20, 16}, 64 << 20});
    huge.profile.weaves_rows = false;  // A weave would hide the other gathers of wide units.
    return huge;
  }();
  return tuning;
}

/// While it lives, new plans take these settings, and calls so many threads.
class UseSettings {
 public:
  UseSettings(const cpu::Settings& settings, int threads) : settings_(settings) {
    cpu::use_settings(&settings_);
    set_num_threads(threads);
  }
  ~UseSettings() {
    cpu::use_settings(nullptr);
    set_num_threads(outer_threads_);
  }
  UseSettings(const UseSettings&) = delete;
  UseSettings& operator=(const UseSettings&) = delete;

 private:
  cpu::Settings settings_;
  int outer_threads_ = get_num_threads();
};

}  // namespace restride::testing
