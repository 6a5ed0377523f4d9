// The buffers of one run, checked.
#pragma once

#include <span>

#include "engine/checks.h"
#include "plan/backend.h"

namespace restride {

class Addresses {
 public:
  Addresses(std::span<const View> srcs, std::span<const View> dsts, const ValueOptions* values)
      : values_(values) {
    src_.reserve(srcs.size());
    dst_.reserve(dsts.size());
    for (size_t i = 0; i < srcs.size(); ++i) src_.push_back(data_of(srcs[i], {"src", i}));
    for (size_t i = 0; i < dsts.size(); ++i) {
      if (!dsts[i].writable) fail(ErrorCode::value, Label{"dst", i}, " is read-only");
      dst_.push_back(data_of(dsts[i], {"dst", i}));
    }
    if (!srcs.empty() && srcs[0].device.kind == DeviceKind::xpu) [[unlikely]]
      check_reachable(srcs, dsts);
  }

  Buffers buffers() const { return {src_, dst_, false, values_}; }

 private:
  static void* data_of(const View& view, Label label) {
    check_not_null(view.data, view.layout, label);
    return view.data;
  }

  SmallVector<const void*, 8> src_;
  SmallVector<void*, 8> dst_;
  const ValueOptions* values_;
};

}  // namespace restride
