#include "tensor/pattern.h"

#include <algorithm>

#include "restride/detail/message.h"

namespace restride {
namespace {

constexpr std::string_view ellipsis_name = "...";
// Far more than a tensor has room for, and few enough to be searched one by one.
constexpr size_t max_names = 1024;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

Message subject(std::optional<size_t> item) {
  return item ? message_of(Label{"src", *item}) : message_of("the stacked list");
}

}  // namespace

template <class... Parts>
void Pattern::reject(Place place, const Parts&... parts) const {
  fail_at(text_, place, message_of(parts...));
}

Pattern::Pattern(std::string_view text, const AxisSizes& sizes) : text_(text) {
  const std::vector<Token> tokens = tokenize(text);
  const auto arrow = std::ranges::find(tokens, Token::arrow, &Token::kind);
  if (arrow == tokens.end()) {
    reject(tokens.back().place,
           "the pattern needs \"->\" between the input's axes and the result's");
  }
  const Token* const end = parse_side(parse_side(tokens.data(), left_) + 1, right_);
  if (end->kind == Token::arrow) reject(end->place, "the pattern has a second \"->\"");
  for (const Axis& axis : axes_) {
    if (!axis.on_right) {
      reject(axis.place, '"', axis.name, "\" is on the left side only; rearrange drops no axis");
    }
  }
  set_sizes(sizes);
}

// Returns the token that ends the side.
const Token* Pattern::parse_side(const Token* token, std::vector<Group>& side) {
  const bool on_left = &side == &left_;
  const Token* open = nullptr;
  for (; token->kind != Token::arrow && token->kind != Token::finish; ++token) {
    if (token->kind == Token::close) {
      if (open == nullptr) reject(token->place, "this \")\" closes nothing");
      side.back().place.end = token->place.end;
      open = nullptr;
      continue;
    }
    if (open == nullptr) {
      Group& group = side.emplace_back();
      group.place = token->place;
      group.bare_ellipsis = token->kind == Token::ellipsis;
    } else if (token->kind == Token::open) {
      reject(token->place, "parentheses do not nest");
    } else if (token->kind == Token::ellipsis && on_left) {
      reject(token->place, "on the left side, an ellipsis cannot stand in parentheses");
    }
    if (token->kind == Token::open) {
      open = token;
    } else {
      add_term(*token, on_left, side.back());
    }
  }
  if (open != nullptr) reject(open->place, "this \"(\" is not closed");
  return token;
}

void Pattern::add_term(const Token& token, bool on_left, Group& group) {
  const Place place = token.place;
  const std::string_view name = token.kind == Token::word ? place.in(text_) : ellipsis_name;
  if (name == "1") return;
  if (std::ranges::all_of(name, is_digit)) {
    reject(place,
           "an axis with no name must be 1; name this one and pass its size, such as n=", name);
  }
  if (is_digit(name.front())) reject(place, "an axis's name cannot start with a digit");
  if (name.front() == '_' || name.back() == '_') {
    reject(place, "an axis's name cannot start or end with an underscore");
  }

  Axis* axis = find(name);
  if (axis != nullptr && (on_left || axis->on_right)) {
    reject(place, '"', name, "\" appears twice on the ", on_left ? "left" : "right", " side");
  }
  if (on_left) {
    if (axes_.size() == max_names) reject(place, "the pattern has over ", max_names, " axes");
    axis = &axes_.emplace_back(Axis{name, place});
  } else if (axis == nullptr) {
    reject(place, '"', name, "\" is on the right side only; rearrange adds no axis but 1");
  } else {
    axis->on_right = true;
  }
  group.axes.push_back(axis - axes_.data());
}

Pattern::Axis* Pattern::find(std::string_view name) {
  const auto axis = std::ranges::find(axes_, name, &Axis::name);
  return axis == axes_.end() ? nullptr : &*axis;
}

void Pattern::set_sizes(const AxisSizes& sizes) {
  for (const auto& [name, extent] : sizes) {
    Axis* const axis = name == ellipsis_name ? nullptr : find(name);
    if (axis == nullptr) {
      reject({0, text_.size()}, "the size ", name, "=", extent, " is for no axis of the pattern");
    }
    if (extent < 0) reject(axis->place, "the size ", name, "=", extent, " is negative");
    if (axis->extent != unknown) reject(axis->place, "the size of ", name, " is given twice");
    axis->extent = extent;
  }
  for (const Group& group : left_) {
    const Axis* first = nullptr;
    for (const size_t index : group.axes) {
      if (axes_[index].extent != unknown) continue;
      if (first != nullptr) {
        reject(group.place, "the sizes of \"", first->name, "\" and \"", axes_[index].name,
               "\" cannot both be inferred; pass one, such as ", first->name, "=2");
      }
      first = &axes_[index];
    }
  }
}

std::pair<NamedAxes, NamedAxes> Pattern::sides() const {
  const auto named = [this](const std::vector<Group>& side) {
    NamedAxes result;
    for (const Group& group : side) {
      std::vector<std::string>& names = result.emplace_back();
      for (const size_t index : group.axes) {
        const bool merges = axes_[index].name == ellipsis_name && !group.bare_ellipsis;
        names.emplace_back(merges ? "(...)" : axes_[index].name);
      }
    }
    return result;
  };
  return {named(left_), named(right_)};
}

// Appends the extents of the group's axes, which multiply to `extent`.
void Pattern::split(const Group& group, int64_t extent, Dims& extents, const Dims& shape,
                    std::optional<size_t> item) const {
  int64_t known = 1;
  bool infers = false;
  for (const size_t index : group.axes) {
    if (axes_[index].extent == unknown) {
      infers = true;
    } else if (__builtin_mul_overflow(known, axes_[index].extent, &known)) {
      reject(group.place, "the product of these sizes overflows 63 bits");
    }
  }
  if (infers && known == 0) reject(group.place, "no size can be inferred beside a size of 0");
  if (infers ? extent % known != 0 : extent != known) {
    reject(group.place, subject(item), " has shape ", shape, ", whose extent ", extent,
           " here is not ", infers ? "a multiple of " : "", known);
  }
  for (const size_t index : group.axes) {
    extents.push_back(axes_[index].extent == unknown ? extent / known : axes_[index].extent);
  }
}

Regrouping Pattern::apply(const Dims& shape, std::optional<size_t> item) const {
  const bool elides = std::ranges::any_of(left_, &Group::bare_ellipsis);
  const size_t named = left_.size() - (elides ? 1 : 0);
  if (elides ? shape.size() < named : shape.size() != named) {
    const Place side =
        left_.empty() ? Place{} : Place{left_[0].place.begin, left_.back().place.end};
    reject(side, subject(item), " has shape ", shape, " of rank ", shape.size(),
           ", but the pattern needs ", elides ? "at least " : "", "rank ", named);
  }

  // Split. Axis i becomes extents[first[i]] up to extents[first[i + 1]]: one, but for the ellipsis.
  Dims extents;
  Dims first;
  const int64_t* extent = shape.begin();
  for (const Group& group : left_) {
    for (size_t k = 0; k < group.axes.size(); ++k) first.push_back(extents.size() + k);
    if (group.bare_ellipsis) {
      for (size_t k = named; k < shape.size(); ++k) extents.push_back(*extent++);
    } else {
      split(group, *extent++, extents, shape, item);
    }
  }
  first.push_back(extents.size());

  // Extents of 1 move nothing. Without them, what fits in 63 bits also fits in the highest rank.
  Regrouping result{shape, {}, {}, {}};
  Dims position;
  for (const int64_t each : extents) {
    position.push_back(result.extents.size());
    if (each != 1) result.extents.push_back(each);
  }

  // Permute and merge.
  for (const Group& group : right_) {
    if (!group.bare_ellipsis) result.dst_shape.push_back(1);
    if (group.axes.empty()) result.unmerged.push_back(1);
    for (const size_t index : group.axes) {
      for (int64_t k = first[index]; k < first[index + 1]; ++k) {
        result.unmerged.push_back(extents[k]);
        if (extents[k] != 1) result.perm.push_back(position[k]);
        if (group.bare_ellipsis) result.dst_shape.push_back(1);
        int64_t& merged = result.dst_shape.back();
        if (__builtin_mul_overflow(merged, extents[k], &merged)) {
          reject(group.place, "for ", subject(item), ", this extent overflows 63 bits");
        }
      }
    }
  }
  if (result.dst_shape.size() > max_rank) {
    reject({right_[0].place.begin, right_.back().place.end}, "for ", subject(item),
           ", the result has rank ", result.dst_shape.size(), "; the most is ", max_rank);
  }
  if (std::ranges::find(extents, 0) != extents.end()) {
    result.extents = {0};
    result.perm = {0};
  }
  return result;
}

}  // namespace restride
