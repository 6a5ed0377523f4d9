// What the extension adds to restride/detail/dlpack.h.
#pragma once

#include <optional>

#include "errors.h"
#include "restride/detail/dlpack.h"
#include "restride/layout.h"

namespace restride::dlpack {

/// Lives while restride asks a producer for a capsule, which may hand the request on to a
/// restride.Tensor. That is how a Tensor knows its consumer.
class OwnRequest {
 public:
  OwnRequest() noexcept { ++depth_; }
  ~OwnRequest() { --depth_; }
  OwnRequest(const OwnRequest&) = delete;
  OwnRequest& operator=(const OwnRequest&) = delete;

  static bool is_open() noexcept { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

/// Element::opaque for a dtype that we can only move; nullopt if it is no whole number of bytes.
std::optional<Element> element_of(DataType dtype) noexcept;

/// Sets view.data and view.layout.
void read_layout(const Tensor& tensor, Element element, View& view, Label label);

}  // namespace restride::dlpack
