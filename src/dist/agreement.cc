#include "dist/agreement.h"

#include <array>
#include <iomanip>
#include <new>
#include <optional>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "restride/detail/message.h"

namespace restride::dist {
namespace {

// FNV-1a. Unlike std::hash it is the same whichever compiler built a rank.
int64_t fingerprint(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

// Gives every rank the text of `root`: the maximum, where the others offer the least there is.
std::string broadcast(Transport& transport, int root, std::string_view text) {
  if (transport.rank() != root) text = {};
  auto length = static_cast<int64_t>(text.size());
  transport.take_maximum({&length, 1});
  std::vector<int64_t> letters(length);
  for (size_t i = 0; i < text.size(); ++i) letters[i] = static_cast<uint8_t>(text[i]);
  transport.take_maximum(letters);
  return {letters.begin(), letters.end()};
}

// The lowest rank that raised its hand is found as a maximum, by counting down from the last.
int64_t hand(const Transport& transport, bool raised) {
  return raised ? transport.size() - transport.rank() : 0;
}
int rank_of_hand(const Transport& transport, int64_t hand) {
  return static_cast<int>(transport.size() - hand);
}

// The code; then each part's text, and its index or -1.
std::string encoded(const Error& error) {
  std::ostringstream out;
  out << static_cast<int>(error.code());
  for (const Error::Part& part : error.parts()) {
    if (const auto* const mention = std::get_if<Error::Mention>(&part)) {
      out << std::quoted(mention->list) << std::to_string(mention->index);
    } else {
      out << std::quoted(std::get<std::string>(part)) << -1;
    }
  }
  return out.str();
}

Error report_failure(Transport& transport, int culprit, const Error* own) {
  std::istringstream report(broadcast(transport, culprit, own ? encoded(*own) : ""));
  int code = 0;
  report >> code;
  Message message = message_of("on rank ", culprit, ": ");
  std::string text;
  for (int64_t index = 0; report >> std::quoted(text) >> index;) {
    if (index < 0) append(message, text);
    if (index >= 0) append(message, Label{text.c_str(), static_cast<size_t>(index)});
  }
  return {static_cast<ErrorCode>(code), std::move(message)};
}

Error report_disagreement(Transport& transport, const std::string& intent) {
  const std::string first = broadcast(transport, 0, intent);
  int64_t differs = hand(transport, intent != first);
  transport.take_maximum({&differs, 1});
  const int other = rank_of_hand(transport, differs);
  return {ErrorCode::value, concat("the ranks disagree: rank 0 has ", first, "; rank ", other,
                                   " has ", broadcast(transport, other, intent))};
}

// Returns the reason to stop, if there is one. It is the same on every rank.
std::optional<Error> vote(Transport& transport, const std::string& intent, const Error* own) {
  // The maximum of ~x gives the minimum of x, and the two meet only if all ranks have the same.
  const int64_t print = fingerprint(intent);
  std::array<int64_t, 3> votes = {hand(transport, own != nullptr), print, ~print};
  transport.take_maximum(votes);
  const auto [failed, highest, not_lowest] = votes;

  if (failed != 0) return report_failure(transport, rank_of_hand(transport, failed), own);
  if (highest != ~not_lowest) return report_disagreement(transport, intent);
  return std::nullopt;
}

}  // namespace

void agree(Transport& transport, const std::function<std::string()>& prepare) {
  std::string intent;
  try {
    intent = prepare();
  } catch (const Error& error) {
    refuse(transport, error);
    throw;
  } catch (const std::bad_alloc&) {
    refuse(transport, {ErrorCode::memory, "out of memory"});
    throw;
  } catch (const std::exception& error) {
    refuse(transport, {ErrorCode::device, error.what()});
    throw;
  }
  if (const std::optional<Error> reason = vote(transport, intent, nullptr)) throw Error(*reason);
}

void refuse(Transport& transport, const Error& error) { vote(transport, "", &error); }

}  // namespace restride::dist
