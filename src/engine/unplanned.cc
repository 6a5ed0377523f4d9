#include "engine/unplanned.h"

#include <utility>

#include "core/layout.h"
#include "core/permutation.h"
#include "cpu/at_once.h"
#include "engine/profile.h"

namespace restride {

bool can_go_unplanned(const View& src, const Permutations& perm, const RunOptions& options) {
  const Element element = src.layout.element;
  return src.data != nullptr && src.device.kind == DeviceKind::cpu && !element.conjugated &&
         !element.negated && perm.size() == 1 && options.alpha.shared() && options.beta.shared() &&
         options.alpha[0] == 1.0 && options.beta[0] == 0.0 && !options.conj &&
         options.values == nullptr;
}

bool transpose_unplanned(const View& src, const Dims& perm, const detail::Allocate& allocate) {
  const Layout& layout = src.layout;
  if (perm.size() != 2 || perm[0] != 1 || perm[1] != 0 || !cpu::can_transpose_at_once(layout)) {
    return false;
  }
  check_layout(layout, {"src", 0});
  cpu::transpose_at_once(src,
                         static_cast<std::byte*>(allocate({layout.shape[1], layout.shape[0]})));
  count_pass(2 * layout.count() * layout.element.size);
  return true;
}

void permute_unplanned(const View& src, const Dims& perm, const detail::Allocate& allocate) {
  const Label label{"src", 0};
  check_layout(src.layout, label);
  const Layout from = permuted(src.layout, checked_permutation(perm, src.layout.shape, label));
  const Layout to = contiguous_layout(from.shape, from.element, {"dst", 0});
  auto* const dst = static_cast<std::byte*>(allocate(to.shape));
  NormalisedCopy copy = normalise(from, to);
  const Recipe recipe(from.element, to.element, std::move(copy.loops));
  if (recipe.count == 0) return;
  cpu::move_at_once(recipe, static_cast<const std::byte*>(src.data), dst);
  count_pass(2 * recipe.count * to.element.size);
}

}  // namespace restride
