#include "cpu/explain.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>
#include <vector>

#include "cpu/survey.h"
#include "restride/detail/message.h"

namespace restride::cpu {
namespace {

// Items with one method and policy.
struct Group {
  int64_t items = 0;
  int64_t shapes = 0;
  int64_t bytes = 0;
  uint32_t largest = 0;  // The recipe with the most bytes.
};

std::string_view words_for(Level level) {
  constexpr std::string_view words[] = {"fits in L2", "fits in the last cache",
                                        "fills much of the last cache", "exceeds the caches"};
  return words[static_cast<size_t>(level)];
}

// How each other method compares with the chosen one, or why it cannot serve.
std::string compare_methods(const Chooser& chooser, const Nest& nest, Option chosen) {
  const auto least_time = [&](const Forcing& forcing) {
    double least = INFINITY;
    chooser.estimate(nest, forcing, chooser.fitted_sizes(),
                     [&least](const Estimate& each) { least = std::min(least, each.nanoseconds); });
    return least;
  };
  const double own = least_time(forcing_of(chosen));
  std::string text;
  for (const Method* const method : methods()) {
    if (method == chosen.method) continue;
    Arena arena;
    const char* const refusal = chooser.plan(nest, {method}, arena).refusal;
    const double time = least_time(chooser.usual(nest, {.method = method}));
    text += concat("    not ", method->name, ": ");
    if (std::isinf(time)) {
      text += concat(refusal != nullptr ? refusal : "it has no size that suits", "\n");
    } else {
      text += concat("predicted to take ", std::fixed, std::setprecision(2), time / own,
                     " times as long", time < own ? ", but was not tried, or not allowed\n" : "\n");
    }
  }
  return text;
}

}  // namespace

std::string explain(const Batch& batch, const Settings& settings, int64_t threads,
                    const std::function<const Choices&(Form)>& choices) {
  const Chooser chooser(settings, touched_bytes(batch), first_form(batch));
  std::string text = concat("simd: ", settings.kernels->name, "\nthreads: ", threads,
                            "\nlaunches: 0\nthe batch ", words_for(chooser.level()), "\n");
  const Choices& plain = choices(first_form(batch));
  const std::vector<int64_t> bytes = bytes_by_recipe(batch);
  std::map<std::string, Group> by_name;
  std::vector<Group*> group_of(bytes.size());
  for (uint32_t i = 0; i < bytes.size(); ++i) {
    if (plain[i].candidate == nullptr) continue;
    Group& group = *(group_of[i] = &by_name[name_of(plain[i].option)]);
    if (group.shapes++ == 0 || bytes[i] > bytes[group.largest]) group.largest = i;
    group.bytes += bytes[i];
  }
  for (const Item& item : batch.items) {
    if (Group* const group = group_of[item.recipe]) ++group->items;
  }
  std::vector<std::pair<std::string, Group>> groups(by_name.begin(), by_name.end());
  std::ranges::stable_sort(groups, std::greater(),
                           [](const auto& each) { return each.second.bytes; });

  for (const auto& [name, group] : groups) {
    const Recipe& recipe = batch.recipes[group.largest];
    const Choice& choice = plain[group.largest];
    const Nest nest = chooser.nest_of(recipe);
    Dims extents;
    for (size_t k = nest.loops.size(); k-- > 0;) extents.push_back(nest.loops[k].extent);
    text +=
        concat(group.items, group.items == 1 ? " item: " : " items: ", name, "\n    ",
               group.shapes > 1 ? "such as " : "", extents, " of ",
               is_complex(recipe.src.dtype) && !is_complex(nest.src.dtype) ? "real parts in " : "",
               nest.src);
    if (nest.src != nest.dst) text += concat(" to ", nest.dst);
    text +=
        concat(", ", choice.candidate->describe(), "\n    ", choice.option.method->summary, "\n");
    if (choice.option.method != methods().front())
      text += compare_methods(chooser, nest, choice.option);
    if (!is_float(recipe.dst.dtype) && !is_complex(recipe.dst.dtype)) continue;
    const bool is_general = batch.values != nullptr;
    for (const auto& [form, words] :
         {std::pair{is_general ? Form::general : Form::scaled, "alpha"},
          {is_general ? Form::general_updated : Form::updated, "beta"}}) {
      const std::string other = name_of(choices(form)[group.largest].option);
      if (other != name) text += concat("    with ", words, ": ", other, "\n");
    }
  }
  return text;
}

}  // namespace restride::cpu
