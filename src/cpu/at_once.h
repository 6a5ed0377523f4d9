// Small copies that keep their bits, with no choice and no program.
#pragma once

#include <cstddef>

#include "plan/batch.h"

namespace restride::cpu {

/// The recipe is not empty.
void move_at_once(const Recipe& recipe, const std::byte* src, std::byte* dst);

/// True for a small matrix of contiguous rows. The layout need not be valid.
bool can_transpose_at_once(const Layout& layout);
/// Into C order, and with not even a recipe.
void transpose_at_once(const View& src, std::byte* dst);

}  // namespace restride::cpu
