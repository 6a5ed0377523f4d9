// Runs the trials of support/trial.h on a GPU. Nothing here needs GoogleTest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpu/parts.h"
#include "plan/backend.h"
#include "support/trial.h"

namespace restride::testing {

/// Where tensors start on the device.
enum class Alignment : uint8_t {
  line,     ///< At a multiple of 64 bytes.
  element,  ///< Up to three elements further on, which rules out wide accesses.
  byte,     ///< Anywhere.
};

/// A copy of a host tensor, and of the gaps in it, in an allocation of its own.
class Mirror {
 public:
  /// The copy starts `shift` bytes into the allocation, and `margin` bytes follow it.
  Mirror(const View& host, Device device, int64_t shift = 0, int64_t margin = 0);

  const View& view() const { return view_; }
  /// Copies the tensor back. Throws if a byte before or after it has changed.
  void copy_back() const;

 private:
  Backend* backend_;
  std::span<std::byte> host_;
  int64_t shift_;
  int64_t bytes_;
  std::shared_ptr<void> memory_;
  View view_;
};

/// Mirrors a trial's tensors, runs a program on them, and requires it to be one launch.
Trial::Call on_device(Device device, const gpu::Choice& choice, Alignment alignment);

}  // namespace restride::testing
