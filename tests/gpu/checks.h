// A small stand-in for GoogleTest, which a machine with a GPU may lack.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "restride/error.h"

namespace restride::testing {

/// Fails by throwing.
struct Check {
  std::string name;
  std::function<void()> run;
};

void require(bool holds, const std::string& what);
/// Requires `call` to throw an Error with this code, whose message holds these words.
void require_error(ErrorCode code, const std::string& words, const std::function<void()>& call);

/// Runs the checks that are named, or all if none is. Returns the exit status.
int run_checks(const std::vector<Check>& checks, std::span<const std::string> names);
/// A main() that prints what `run` throws.
int run_program(int (*run)(std::span<const std::string> arguments), int argc, char** argv);

}  // namespace restride::testing
