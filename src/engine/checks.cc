#include "engine/checks.h"

#include <algorithm>
#include <utility>

#include "core/layout.h"
#include "core/scaling.h"
#include "engine/backends.h"
#include "plan/sums.h"
#include "restride/detail/devices.h"
#include "restride/detail/message.h"

namespace restride {
namespace {

void check_buffer(const Layout& found, const Layout& planned, const Batch& batch, Label label,
                  bool is_src) {
  check_layout(found, label);
  if (!is_c_contiguous(found)) {
    fail(ErrorCode::value, label, " has shape ", found.shape, " and byte strides ",
         found.byte_strides, ", but blocks need a contiguous buffer");
  }
  if (found.count() >= planned.count()) return;
  const auto check_end = [&](int64_t end, Label block) {
    if (end <= found.count() * found.element.size) return;
    fail(ErrorCode::value, block, " ends at element ", end / found.element.size, ", outside the ",
         label.list, " buffer of ", found.count(), " elements");
  };
  if (const Sums* const sums = batch.sums.get(); sums != nullptr && is_src) {
    for (size_t i = 0; i < sums->groups.size(); ++i) {
      const Sums::Group& group = sums->groups[i];
      for (const Sums::Block& source : sums->sources_of(group)) {
        if (group.count == 0) break;
        check_end(static_cast<int64_t>(region_of(group, source, nullptr).end()), {"groups", i});
      }
    }
    return;
  }
  for (size_t i = 0; i < batch.items.size(); ++i) {
    const Recipe& recipe = batch.recipe_of(i);
    if (recipe.count == 0) continue;
    check_end(is_src ? batch.items[i].src_offset + recipe.src_reach.high
                     : batch.items[i].dst_offset + recipe.dst_reach.high,
              label_of_block(batch, i));
  }
}

// Throws unless the plan can take tensor i, although it is not just as planned.
[[gnu::noinline]] Match check_difference(const Description& description, Layout Signature::*side,
                                         const Layout& found, size_t i) {
  const bool is_src = side == &Signature::src;
  const Label label{is_src ? "src" : "dst", i};
  const Layout& planned = description.signature_of(i).*side;
  if (found.element.dtype != planned.element.dtype || found.element.size != planned.element.size) {
    fail(ErrorCode::value, label, " has dtype ", found.element, ", but the plan was made for ",
         planned.element);
  }
  const Match match = found.element == planned.element ? Match::exact : Match::recoded;
  if (same_geometry(found, planned)) return match;
  if (description.batch.shares_buffers) {
    check_buffer(found, planned, description.batch, label, is_src);
    return match;
  }
  if (found.shape != planned.shape) {
    fail(ErrorCode::value, label, " has shape ", found.shape, ", but the plan was made for ",
         planned.shape);
  }
  fail(ErrorCode::value, label, " has byte strides ", found.byte_strides,
       ", but the plan was made for ", planned.byte_strides);
}

}  // namespace

Device common_device(std::span<const View> srcs, std::span<const View> dsts) {
  if (srcs.empty()) return {};
  const Device device = srcs.front().device;
  const auto check = [device](std::span<const View> views, const char* list) {
    for (size_t i = 0; i < views.size(); ++i) {
      if (views[i].device == device) continue;
      const bool are_sycls = device.kind == DeviceKind::xpu && views[i].device.kind == device.kind;
      fail(ErrorCode::value, Label{list, i}, " is on ", views[i].device, ", but ", Label{"src", 0},
           " is on ", device, "; one call takes tensors of one device",
           are_sycls ? ", in one SYCL context" : "");
    }
  };
  check(srcs, "src");
  check(dsts, "dst");
  return device;
}

void detail::check_one_device(std::span<const View> srcs, std::span<const View> dsts) {
  common_device(srcs, dsts);
}

void check_reachable(std::span<const View> srcs, std::span<const View> dsts) {
  Backend& backend = backend_for(srcs.front().device);
  for (const auto& [views, list] : {std::pair(srcs, "src"), std::pair(dsts, "dst")}) {
    for (size_t i = 0; i < views.size(); ++i) {
      if (views[i].layout.count() == 0) continue;
      if (const char* const why = backend.why_unreachable(views[i].data)) {
        fail(ErrorCode::value, Label{list, i}, " ", why, ", so ", views[i].device,
             " cannot address it");
      }
    }
  }
}

Match check_match(const Description& description, Layout Signature::*side,
                  std::span<const View> views) {
  if (views.size() != description.tensor_count()) {
    fail(ErrorCode::value, "got ", views.size(),
         side == &Signature::src ? " sources" : " destinations", ", but the plan takes ",
         description.tensor_count());
  }
  Match match = Match::exact;
  for (size_t i = 0; i < views.size(); ++i) {
    if (same_tensor(views[i].layout, description.signature_of(i).*side)) [[likely]]
      continue;
    match = std::max(match, check_difference(description, side, views[i].layout, i));
  }
  return match;
}

void check_operand_devices(const Description& description, const ValueOptions& values,
                           Device device) {
  for_each_tensor(values, description.tensor_count(), [&](size_t k, size_t i, const View& view) {
    check_operand_device(k, i, view, description.signature_of(i).dst.shape, device);
  });
}

void check_operands_usable(const Description& description, const ValueOptions& values,
                           Device device) {
  check_operand_devices(description, values, device);
  for_each_tensor(values, description.tensor_count(), [&](size_t k, size_t i, const View& view) {
    if (view.layout.count() == 0) return;
    const char* const why = view.data == nullptr ? "has a null data pointer"
                                                 : backend_for(device).why_unreachable(view.data);
    if (why != nullptr) fail(ErrorCode::value, mention_operand(k, i, view.layout), ", but ", why);
  });
}

void check_scalars(const Batch& batch, const RunOptions& options) {
  const bool shared = options.alpha.shared() && options.beta.shared();
  if (shared && !is_scaled(options.alpha[0], options.beta[0])) return;
  check_count(options.alpha, "alpha", batch.items.size());
  check_count(options.beta, "beta", batch.items.size());

  for (size_t i = 0; i < batch.items.size(); ++i) {
    if (!is_scaled(options.alpha[i], options.beta[i])) continue;
    const Recipe& recipe = batch.recipe_of(i);
    const Label label = batch.shares_buffers ? label_of_block(batch, i) : Label{"dst", i};
    if (!is_float(recipe.dst.dtype) && !is_complex(recipe.dst.dtype) &&
        batch.operands_of(i) == nullptr) {
      fail(ErrorCode::type, label, " has dtype ", recipe.dst,
           ", but alpha and beta need a float or complex destination");
    }
    if ((options.alpha[i].imag() != 0 || options.beta[i].imag() != 0) &&
        !is_complex(arithmetic_dtype(recipe.src.dtype, recipe.dst.dtype))) {
      fail(ErrorCode::type, label, " has dtype ", recipe.dst, " and its source ", recipe.src,
           ", but a complex alpha or beta needs a complex tensor");
    }
  }
}

}  // namespace restride
