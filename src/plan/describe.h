// From what users pass (views and permutations) to a checked batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "plan/batch.h"
#include "restride/detail/message.h"
#include "restride/layout.h"
#include "restride/options.h"
#include "restride/plan.h"

namespace restride {

/// The layouts of one source and its destination, as the user gave them.
struct Signature {
  Layout src;
  Layout dst;
};

/// A batch, and the tensors that it may run on.
struct Description {
  size_t tensor_count() const { return signature_index.size(); }
  const Signature& signature_of(size_t tensor) const { return signatures[signature_index[tensor]]; }

  Batch batch;
  std::vector<Signature> signatures;  ///< Equal neighbours share one.
  std::vector<uint32_t> signature_index;
  /// What the batch's Values were made from. Its addresses may be out of date.
  std::shared_ptr<const ValueOptions> asked_values = nullptr;
  Gaps gaps = Gaps::keep;
};

/// Throws unless a copy can go from the one to the other.
void check_convertible(Element src, Element dst, Label src_label, Label dst_label);
/// Throws unless there is one for all, or one for each of so many `what`.
void check_perm_count(const Permutations& perms, size_t count, const char* what);

/// What a SmallVector may have on the heap, with malloc's own word.
template <class T, size_t InlineCount>
size_t heap_bytes(const SmallVector<T, InlineCount>& values) {
  return values.size() > InlineCount ? 2 * values.size() * sizeof(T) + sizeof(size_t) : 0;
}

/// The memory that it takes.
size_t held_bytes(const Batch& batch);
size_t held_bytes(const Description& description);

/// Into C order, and into `dtype` or else each source's own.
Description describe_permute(std::span<const View> srcs, const Permutations& perms,
                             std::optional<Element> dtype);
Description describe_permute(std::span<const View> srcs, const Permutations& perms,
                             std::span<const View> dsts);
/// Each source is broadcast to its destination.
Description describe_copy(std::span<const View> srcs, std::span<const View> dsts);

/// The same copies with these values, in place of any that they had.
Description describe_values(Description description, const ValueOptions& values);

/// The same copies for tensors of the same dtypes that are stored swapped, conjugated or negated
/// where those of `description` are not, or the reverse.
Description describe_recoded(const Description& description, std::span<const View> srcs,
                             std::span<const View> dsts);

}  // namespace restride
