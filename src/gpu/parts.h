// Chooses a recipe's method. Where its extents do not divide into patches, what is left over at the
// edges becomes a part of its own, with another method. So the kernel knows no ragged edge.
#pragma once

#include <cstdint>
#include <vector>

#include "gpu/box.h"
#include "gpu/variant.h"
#include "plan/batch.h"
#include "restride/options.h"

namespace restride::gpu {

/// What Plan::tuned may vary.
struct Choice {
  Strategy strategy = Strategy::automatic;
  int threads = 256;
  int thread_bytes = 64;
  /// The source's runs in a tile that transposes are 2 to this power times as long as in a square.
  int stretch = 0;
};

/// What is the same for all items of a batch.
struct Setting {
  Setting(const Batch& batch, const Choice& choice);

  Choice choice;
  Sizes sizes;
  /// Only then can the kernel tell while compiling which register holds which element.
  bool has_one_width = true;
};

struct Part {
  Strategy strategy() const;

  u32 method;
  const char* reason;  ///< Why that one, in a user's words.
  Box box;             ///< Its points are patches.
  int lanes = 1;
  int slots = 1;
  Heading heading = {};  ///< With the formats, and the steps within a patch.
};

/// For an element that moves as units of `size` bytes.
u32 format_of(Element element, int size);

/// The largest first. Expects a recipe that is not empty. Only one whose addresses are `aligned`
/// gets wide accesses.
std::vector<Part> parts_of(const Recipe& recipe, const Setting& setting, bool aligned);

}  // namespace restride::gpu
