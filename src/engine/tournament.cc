#include "engine/tournament.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <vector>

#include "restride/detail/message.h"

namespace restride {
namespace {

// Shorter work is repeated until a sample lasts this long, far above the clock's own cost.
constexpr double sample_seconds = 200e-6;
// The heats take this share of the time at most. The rest is for the final, among so many of the
// fastest and the usual program.
constexpr double heats_share = 0.6;
constexpr size_t finalists = 3;
constexpr int most_final_rounds = 12;
// A smaller gain may be noise, and is no reason to leave the usual program.
constexpr double least_gain = 0.03;
constexpr ptrdiff_t listed = 8;

struct Entry {
  const Alternative* alternative;  // Null for the usual program.
  std::unique_ptr<Program> program;
  double best = INFINITY;  // Seconds for one run.
};

std::string report_on(const std::vector<Entry>& entries, size_t offered, const Entry& kept) {
  std::string text = concat("tuned: timed ", entries.size(), " of ", offered, " candidates\n");
  for (const Entry& entry : entries) {
    if (&entry - entries.data() >= listed && entry.alternative != nullptr) continue;
    text +=
        concat(&entry == &kept ? "  kept " : "       ", std::fixed, std::setprecision(1),
               std::setw(9), entry.best * 1e6, " us  ",
               entry.alternative != nullptr ? entry.alternative->description : "as untuned", "\n");
  }
  return text;
}

}  // namespace

Winner hold_tournament(std::unique_ptr<Program> usual, const Stopwatch& stopwatch, double seconds) {
  double spent = 0;
  // The first run makes a program's tables, and leaves the caches as that program does.
  const auto sample = [&](Entry& entry) {
    const double first = stopwatch(*entry.program, 1);
    spent += first;
    entry.best = std::min(entry.best, first);
    if (spent >= seconds) return;
    const auto runs = static_cast<int64_t>(std::ceil(sample_seconds / std::max(entry.best, 1e-7)));
    const double all = stopwatch(*entry.program, runs);
    spent += all;
    entry.best = std::min(entry.best, all / static_cast<double>(runs));
  };

  const std::vector<Alternative> alternatives = usual->alternatives();
  std::vector<Entry> entries;
  sample(entries.emplace_back(Entry{nullptr, std::move(usual)}));
  for (const Alternative& alternative : alternatives) {
    if (spent >= heats_share * seconds) break;
    sample(entries.emplace_back(Entry{&alternative, alternative.compile()}));
    // Only the finalists keep their tables, which are large in a large batch.
    std::ranges::stable_sort(entries.begin() + 1, entries.end(), {}, &Entry::best);
    if (entries.size() > 1 + finalists) entries[1 + finalists].program = nullptr;
  }
  for (int round = 0; round < most_final_rounds && entries.size() > 1; ++round) {
    for (Entry& entry : entries) {
      if (entry.program != nullptr && spent < seconds) sample(entry);
    }
  }

  const double to_beat = (1 - least_gain) * entries.front().best;
  std::ranges::stable_sort(entries, {}, &Entry::best);
  Entry& kept = entries.front().best < to_beat
                    ? entries.front()
                    : *std::ranges::find(entries, nullptr, &Entry::alternative);
  return {std::move(kept.program), report_on(entries, 1 + alternatives.size(), kept)};
}

}  // namespace restride
