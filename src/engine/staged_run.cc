#include "engine/staged_run.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "engine/profile.h"
#include "plan/describe.h"

namespace restride {
namespace {

// Moves those of the hazards that are better not saved whole to a list of their own.
std::vector<size_t> take_mirrored(const Batch& batch, Buffers buffers, Room room,
                                  std::vector<size_t>& hazards) {
  const auto bytes_of = [&batch](size_t item) {
    return batch.recipe_of(item).count * batch.recipe_of(item).src.size;
  };
  int64_t bytes = 0;
  for (const size_t item : hazards) bytes += bytes_of(item);
  std::vector<size_t> mirrored;
  // A box would not know where in the item it lies, which a scale needs.
  if (bytes <= room.temporary_bytes || batch.values != nullptr) return mirrored;
  for (const size_t item : std::exchange(hazards, {})) {
    const bool suits = bytes_of(item) >= room.least_item_bytes && is_mirrored(batch, buffers, item);
    (suits ? mirrored : hazards).push_back(item);
  }
  return mirrored;
}

std::vector<size_t> with_repeats(std::vector<size_t> items, std::span<const Repeat> repeats) {
  for (const Repeat& repeat : repeats) items.push_back(repeat.item);
  std::ranges::sort(items);
  return items;
}

bool have_one_operand(const NumberOrView& a, const NumberOrView& b) {
  if (a.index() != b.index()) return false;
  if (const View* const view = std::get_if<View>(&a)) return view->data == std::get<View>(b).data;
  const double* const number = std::get_if<double>(&a);
  return number == nullptr ||
         std::bit_cast<uint64_t>(*number) == std::bit_cast<uint64_t>(std::get<double>(b));
}

void check_repeated_operands(const Batch& batch, const ValueOptions& values, Repeat repeat) {
  const auto [item, original] = repeat;
  const OperandNest* const nest = batch.operands_of(item);
  if (!have_one_operand(values.scale[item], values.scale[original]) ||
      !have_one_operand(values.shift[item], values.shift[original]) ||
      (nest != nullptr && *nest != *batch.operands_of(original))) {
    fail(ErrorCode::value, Label{"dst", item}, " overlaps ", Label{"dst", original},
         "; the same copy may come twice only with the same scale and shift");
  }
}

// Copying once is the same as copying twice only if the copies are equal, and add to nothing.
void check_repeats(std::span<const Repeat> repeats, const RunOptions& options) {
  const auto bits_of = [&options](size_t item) {
    return std::bit_cast<std::array<uint64_t, 2>>(options.alpha[item]);
  };
  for (const auto& [item, original] : repeats) {
    if (bits_of(item) != bits_of(original) || options.beta[item] != 0.0 ||
        options.beta[original] != 0.0) {
      fail(ErrorCode::value, Label{"dst", item}, " overlaps ", Label{"dst", original},
           "; the same copy may come twice only with the same alpha, and no beta");
    }
  }
}

}  // namespace

void leave_in_place(const Batch& batch, const Backend& backend, std::vector<size_t>& hazards,
                    Buffers& buffers) {
  if (!backend.room().moves_in_place) return;
  buffers.in_place =
      std::erase_if(hazards, [&](size_t item) { return is_in_place(batch, buffers, item); }) > 0;
}

StagedItems::StagedItems(const Batch& batch, Buffers buffers, Hazards hazards, Backend& backend)
    : backend(&backend),
      room_bytes(backend.room().temporary_bytes),
      repeats(std::move(hazards.repeats)),
      saved(std::move(hazards.overwritten)),
      mirrored(take_mirrored(batch, buffers, backend.room(), saved)) {
  for (const Repeat& repeat : repeats) {
    if (buffers.values != nullptr) check_repeated_operands(batch, *buffers.values, repeat);
  }
}

StagedRun::StagedRun(const Batch& batch, StagedItems items, Strategy strategy)
    : batch_(batch),
      items_(std::move(items)),
      staging_(stage_sources(batch, items_.saved, with_repeats(items_.mirrored, items_.repeats))),
      save_(items_.backend->compile(staging_.save, strategy)),
      finish_(items_.backend->compile(staging_.finish, strategy)) {
  for (const size_t item : items_.mirrored) {
    by_recipe_.try_emplace(batch.items[item].recipe, batch.recipe_of(item), *items_.backend,
                           strategy);
  }
}

size_t StagedRun::held_bytes() const {
  size_t bytes = restride::held_bytes(staging_.save) + restride::held_bytes(staging_.finish) +
                 save_->held_bytes() + finish_->held_bytes();
  for (const auto& [recipe, run] : by_recipe_) bytes += run.held_bytes();
  return bytes;
}

void StagedRun::run(Buffers buffers, const RunOptions& options) const {
  check_repeats(items_.repeats, options);
  items_.backend->check_arithmetic(batch_, options);
  const auto options_of = [&options](size_t item) {
    return RunOptions{options.alpha[item], options.beta[item], options.conj, options.stream};
  };
  int64_t bytes = staging_.temporary_bytes;
  for (const size_t item : items_.mirrored) {
    const MirroredRun& run = by_recipe_.at(batch_.items[item].recipe);
    run.prepare(options_of(item));
    bytes = std::max(bytes, run.temporary_bytes());
  }
  const std::shared_ptr<void> temporary =
      bytes > 0 ? items_.backend->allocate(bytes, options.stream) : nullptr;

  SmallVector<const void*, 2> srcs;
  SmallVector<void*, 2> dsts;
  for (size_t i = 0; i < batch_.items.size(); ++i) {
    srcs.push_back(buffers.src[batch_.buffer_of(i)]);
    dsts.push_back(buffers.dst[batch_.buffer_of(i)]);
  }
  SmallVector<const void*, 2> saved;
  for (const size_t item : items_.saved)
    saved.push_back(std::exchange(srcs[item], temporary.get()));
  const SmallVector<void*, 2> temporaries(items_.saved.size(), temporary.get());

  const RunOptions plain{.stream = options.stream};
  count_pass(staging_.save, plain, save_->run({saved, temporaries}, plain));
  int launches = finish_->run({srcs, dsts, buffers.in_place, buffers.values}, options);
  // Their memory is theirs alone, now that any other item that reads it is done.
  for (const size_t item : items_.mirrored) {
    std::byte* const start = static_cast<std::byte*>(dsts[item]) + batch_.items[item].dst_offset;
    launches +=
        by_recipe_.at(batch_.items[item].recipe).run(start, temporary.get(), options_of(item));
  }
  count_pass(items_.mirrored.empty() ? staging_.finish : batch_, options, launches);
}

}  // namespace restride
