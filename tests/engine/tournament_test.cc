// The timing behind Plan::tuned, on programs whose times are made up.
#include "engine/tournament.h"

#include <gmock/gmock.h>

#include <vector>

namespace restride {
namespace {

using ::testing::HasSubstr;

struct Pretender final : Program {
  explicit Pretender(double seconds, std::vector<double> others = {})
      : seconds(seconds), others(std::move(others)) {}

  int run(Buffers, const RunOptions&) const override { return 0; }
  void prepare(const RunOptions&) const override {}
  std::unique_ptr<Binding> bind(Buffers) const override { return nullptr; }
  size_t held_bytes() const override { return 0; }
  std::string explain() const override { return ""; }
  std::vector<Alternative> alternatives() const override {
    std::vector<Alternative> all;
    all.reserve(others.size());
    for (const double other : others) {
      all.push_back({"way " + std::to_string(all.size()),
                     [other] { return std::make_unique<Pretender>(other); }});
    }
    return all;
  }

  double seconds;
  std::vector<double> others;
};

double seconds_of(const Program& program) {
  return dynamic_cast<const Pretender&>(program).seconds;
}

class Tournament : public ::testing::Test {
 protected:
  Winner hold(double usual, std::vector<double> others, double seconds) {
    const auto stopwatch = [this](const Program& program, int64_t runs) {
      spent += seconds_of(program) * runs;
      return seconds_of(program) * runs;
    };
    return hold_tournament(std::make_unique<Pretender>(usual, std::move(others)), stopwatch,
                           seconds);
  }

  double spent = 0;
};

TEST_F(Tournament, KeepsTheFastest) {
  const Winner winner = hold(5e-3, {6e-3, 4e-3, 9e-3, 7e-3, 8e-3, 2e-3, 3e-3}, 10);
  EXPECT_EQ(seconds_of(*winner.program), 2e-3);
  EXPECT_THAT(winner.report, HasSubstr("timed 8 of 8 candidates\n  kept    2000.0 us  way 5\n"));
  EXPECT_LT(spent, 1);
}

TEST_F(Tournament, KeepsTheUsualProgramUnlessAnotherIsClearlyFaster) {
  const Winner winner = hold(1e-3, {0.99e-3}, 10);
  EXPECT_EQ(seconds_of(*winner.program), 1e-3);
  EXPECT_THAT(winner.report, HasSubstr("kept    1000.0 us  as untuned"));
}

TEST_F(Tournament, StopsWithinOneRunOfItsTime) {
  EXPECT_THAT(hold(0.02, std::vector(50, 0.01), 0.25).report, HasSubstr(" of 51 candidates"));
  EXPECT_NEAR(spent, 0.26, 0.011);
  spent = 0;
  EXPECT_EQ(seconds_of(*hold(3, {1}, 0.25).program), 3);
  EXPECT_EQ(spent, 3);
}

}  // namespace
}  // namespace restride
