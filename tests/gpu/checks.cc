#include "gpu/checks.h"

#include <algorithm>
#include <ctime>
#include <iostream>
#include <stdexcept>

namespace restride::testing {
namespace {

bool passes(const Check& check) {
  const std::clock_t start = std::clock();
  try {
    check.run();
  } catch (const std::exception& error) {
    std::cout << "FAILED " << check.name << ": " << error.what() << '\n' << std::flush;
    return false;
  }
  const std::clock_t milliseconds = (std::clock() - start) / (CLOCKS_PER_SEC / 1000);
  std::cout << "ok     " << check.name << " (" << milliseconds << " ms of CPU)\n" << std::flush;
  return true;
}

}  // namespace

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error(what);
}

void require_error(ErrorCode code, const std::string& words, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const std::string message = error.what();
    return require(error.code() == code && message.find(words) != std::string::npos,
                   "expected an error with \"" + words + "\", but got: " + message);
  }
  require(false, "expected an error with \"" + words + "\", but got none");
}

int run_checks(const std::vector<Check>& checks, std::span<const std::string> names) {
  for (const std::string& name : names) {
    require(std::ranges::count(checks, name, &Check::name) != 0, "no check is named " + name);
  }
  int run = 0, failed = 0;
  for (const Check& check : checks) {
    if (!names.empty() && std::ranges::count(names, check.name) == 0) continue;
    ++run;
    failed += !passes(check);
  }
  std::cout << run - failed << " of " << run << " checks passed\n";
  return failed != 0;
}

int run_program(int (*run)(std::span<const std::string>), int argc, char** argv) {
  try {
    return run(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}

}  // namespace restride::testing
