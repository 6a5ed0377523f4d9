#include "dist/tensors.h"

#include "core/layout.h"
#include "core/region.h"
#include "restride/detail/message.h"

namespace restride::dist {
namespace {

bool has_bytes(const View& view) {
  return view.layout.count() != 0 && view.layout.element.size != 0;
}

void check_part(const View& view, const Layout& planned, Label label) {
  const Layout& found = view.layout;
  check_layout(found, label);
  if (view.device != Device{}) {
    fail(ErrorCode::value, label, " is on ", view.device, ", but ranks exchange host memory only");
  }
  if (found.element.dtype != planned.element.dtype || found.element.size != planned.element.size) {
    fail(ErrorCode::value, label, " has dtype ", found.element, ", but the plan was made for ",
         planned.element);
  }
  if (found.shape != planned.shape) {
    fail(ErrorCode::value, label, " has shape ", found.shape, ", but this rank's box has shape ",
         planned.shape);
  }
  if (view.data == nullptr && has_bytes(view)) {
    fail(ErrorCode::value, label, " has shape ", found.shape, " but a null data pointer");
  }
}

}  // namespace

void check_parts(const View& src, const Layout& planned_src, const View& dst,
                 const Layout& planned_dst) {
  constexpr Label dst_label{"dst", 0};
  check_part(src, planned_src, {"src", 0});
  check_part(dst, planned_dst, dst_label);
  if (!dst.writable) fail(ErrorCode::value, dst_label, " is read-only");

  const Overlap overlaps = has_bytes(dst) ? self_overlap(region_of(dst)) : Overlap::no;
  if (overlaps != Overlap::no) {
    fail(ErrorCode::value, dst_label, " with shape ", dst.layout.shape, " and byte strides ",
         dst.layout.byte_strides, overlaps == Overlap::yes ? " overlaps" : " may overlap",
         " itself");
  }
}

bool may_overlap(const View& a, const View& b) {
  int64_t budget = max_overlap_steps;
  return has_bytes(a) && has_bytes(b) && overlap(region_of(a), region_of(b), budget) != Overlap::no;
}

}  // namespace restride::dist
