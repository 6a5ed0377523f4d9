// Picks a candidate and a policy for each recipe of a batch, by predicted time. Nothing is timed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "cpu/caching.h"
#include "cpu/method.h"
#include "cpu/settings.h"
#include "plan/batch.h"

namespace restride::cpu {

/// All that is chosen for a recipe.
struct Option {
  const Method* method = nullptr;
  uint8_t size = 0;
  Policy policy = {};
};

inline Forcing forcing_of(Option option) {
  return {option.method, option.size, option.policy.prefetch, option.policy.stream};
}

struct Estimate {
  Option option;
  const Candidate& candidate;  ///< It has no tables, and lasts only for the call that gets this.
  Work work;
  double nanoseconds;
};

class Chooser {
 public:
  /// For a batch that touches so many bytes, with scalars that give at least this form.
  Chooser(const Settings& settings, int64_t batch_bytes, Form form);

  Level level() const { return settings_.tuning->level_of(batch_bytes_); }
  size_t fitted_sizes() const { return settings_.tuning->profile.fitted_sizes; }

  /// What the methods are to move for this recipe.
  Nest nest_of(const Recipe& recipe) const;
  /// `bytes` are those of all the recipe's items. If they are few, it may follow a similar one.
  Option choose(const Nest& nest, int64_t bytes);
  /// Calls visit() for every option within `forcing` that can move the recipe, in the first so many
  /// sizes, or in the method's least_sizes.
  void estimate(const Nest& nest, const Forcing& forcing, size_t sizes,
                const std::function<void(const Estimate&)>& visit) const;
  /// The forcing, and no streaming stores in a batch that the cache holds unless it asks for them.
  /// Nor then any prefetch of what the hardware follows.
  Forcing usual(const Nest& nest, Forcing forcing) const;
  Offer plan(const Nest& nest, Option option, Arena& arena) const;
  Problem problem(const Nest& nest, bool streams) const;

 private:
  // A recipe for which all options were tried.
  struct Precedent {
    Nest nest;
    Option option;
    double nanoseconds;  // Predicted, for each element.
  };

  bool may_stream(const Nest& nest) const;
  Option choose_small(const Nest& nest, int64_t bytes) const;
  Option first_offer(const Nest& nest) const;
  Precedent search(const Nest& nest, int64_t bytes);
  bool can_follow(const Nest& nest, int64_t bytes, const Precedent& precedent) const;

  const Settings& settings_;
  int64_t batch_bytes_;
  int64_t unspent_bytes_;  // Of the batch, which have not yet paid for a search.
  Form form_;
  std::vector<Precedent> precedents_;
};

/// What a run needs to know of one recipe.
struct Choice {
  const Candidate* candidate = nullptr;  ///< Null for an empty recipe.
  BareGather bare;
  Option option;
  bool is_flat_copy = false;  ///< Streaming::copy_items moves it, in place of the candidate.
  uint32_t misalignment = 0;  ///< The bits that must be zero in the destination's address.
  Element src;
  Element dst;
  int64_t tile_count = 0;
  int64_t tile_bytes = 0;  ///< Of the source, on average.
  int64_t dst_reach = 0;
  /// Where no tile is prefetched, so much of an item's source still is, an item early.
  int64_t early_bytes = 0;
};

/// The choices for a whole batch, under one form of scalars.
class Choices {
 public:
  Choices(const Batch& batch, const Settings& settings, Form form);

  const Choice& operator[](uint32_t recipe) const { return choices_[recipe]; }
  /// Has each part that any of them has.
  Policy policy() const { return policy_; }
  /// False if one of them asks for an alignment of the destination.
  bool suit_any_address() const { return misalignment_ == 0; }
  /// True if one of them has early_bytes.
  bool fetch_early() const { return fetch_early_; }
  /// The items that each of Fronts takes in a round, or 0 if they are best taken in order.
  size_t turn() const { return turn_; }
  size_t held_bytes() const { return arena_.held_bytes() + choices_.size() * sizeof(Choice); }

 private:
  Arena arena_;
  std::vector<Choice> choices_;
  Policy policy_ = {};
  uint32_t misalignment_ = 0;
  bool fetch_early_ = false;
  size_t turn_ = 0;
};

/// The bytes that each recipe reads and writes, in all its items.
std::vector<int64_t> bytes_by_recipe(const Batch& batch);

}  // namespace restride::cpu
