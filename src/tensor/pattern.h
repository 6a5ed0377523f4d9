// Einops patterns, such as "b (h w) c -> b c h w". Pure text and integer code: it sees no memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "restride/detail/regrouping.h"
#include "restride/rearrange.h"
#include "tensor/pattern_text.h"

namespace restride {

class Pattern {
 public:
  /// Throws, pointing at the place, for all that is wrong whatever the shape. `text` outlives this.
  Pattern(std::string_view text, const AxisSizes& sizes);

  /// Throws, pointing at the place, if the shape does not fit. The message is about source `item`,
  /// or without one about a stacked list.
  Regrouping apply(const Dims& shape, std::optional<size_t> item) const;

  std::pair<NamedAxes, NamedAxes> sides() const;

 private:
  static constexpr int64_t unknown = -1;

  /// A name, or the ellipsis.
  struct Axis {
    std::string_view name;
    Place place;  ///< On the left side.
    int64_t extent = unknown;
    bool on_right = false;
  };
  /// What stands for one axis of a tensor: a name, a 1, or names in parentheses. A bare ellipsis
  /// stands for any number of them.
  struct Group {
    SmallVector<size_t, 4> axes;
    Place place;
    bool bare_ellipsis = false;
  };

  const Token* parse_side(const Token* token, std::vector<Group>& side);
  void add_term(const Token& token, bool on_left, Group& group);
  void set_sizes(const AxisSizes& sizes);
  Axis* find(std::string_view name);
  void split(const Group& group, int64_t extent, Dims& extents, const Dims& shape,
             std::optional<size_t> item) const;
  template <class... Parts>
  [[noreturn, gnu::cold]] void reject(Place place, const Parts&... parts) const;

  std::string_view text_;
  std::vector<Axis> axes_;  ///< In the order of the left side.
  std::vector<Group> left_;
  std::vector<Group> right_;
};

}  // namespace restride
