// For the benchmark and the tests: forcing the CPU engine's choices, and the counts that `make
// tune` fits.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "restride/export.h"
#include "restride/layout.h"
#include "restride/options.h"

namespace restride::detail {

/// As the benchmark's --force takes it. It holds for the plans that are compiled from now on.
RESTRIDE_API void force(const std::string& choices);

/// That of the kind of core whose costs are in use.
RESTRIDE_API const char* profile_name();

struct Survey {
  struct Choice {
    std::string forcing;
    std::string description;
    std::vector<std::pair<const char*, double>> counts;
  };

  std::vector<double> blend;    ///< The weight of each level's costs.
  std::vector<Choice> choices;  ///< The most promising first.
};

RESTRIDE_API Survey survey(std::span<const View> srcs, const Permutations& perms,
                           std::span<const View> dsts, bool has_alpha, bool has_beta);

/// The seconds that a GPU takes for what `queue` puts on its default stream, by its own clock.
RESTRIDE_API double time_on(Device device, const std::function<void()>& queue);

}  // namespace restride::detail
