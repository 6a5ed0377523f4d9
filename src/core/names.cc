// The names of dtypes, devices, strategies and roundings, in both directions.
#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "restride/detail/message.h"
#include "restride/options.h"
#include "restride/values.h"

namespace restride {
namespace {

using Names = std::span<const std::string_view>;

// Each in the order of its enum.
constexpr auto dtype_names = [] {
  std::array<std::string_view, detail::dtype_count> names;
  std::ranges::transform(detail::dtype_facts, names.begin(), &detail::DTypeFacts::name);
  return names;
}();
constexpr std::string_view device_names[] = {"cpu", "cuda", "hip", "opencl", "xpu"};
constexpr std::string_view strategy_names[] = {"auto", "elementwise", "threadtile", "grouptile"};
constexpr std::string_view rounding_names[] = {"trunc", "nearest", "up"};

template <class Enum>
std::string_view name_in(Names names, Enum value) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? names[index] : "invalid";
}

size_t index_in(Names names, std::string_view name, const char* what, ErrorCode code) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return i;
  }
  std::string known;
  for (const std::string_view each : names) known += concat(known.empty() ? "" : ", ", each);
  fail(code, "unknown ", what, " \"", name, "\"; expected one of ", known);
}

}  // namespace

std::string_view name_of(DType dtype) noexcept { return name_in(dtype_names, dtype); }

DType dtype_named(std::string_view name) {
  // "opaque" is no dtype that a name alone can give: it has no size.
  const Names named = Names(dtype_names).subspan(1);
  return static_cast<DType>(1 + index_in(named, name, "dtype", ErrorCode::type));
}

std::string_view name_of(Strategy strategy) noexcept { return name_in(strategy_names, strategy); }

Strategy strategy_named(std::string_view name) {
  return static_cast<Strategy>(index_in(strategy_names, name, "strategy", ErrorCode::value));
}

std::string_view name_of(Rounding rounding) noexcept { return name_in(rounding_names, rounding); }

Rounding rounding_named(std::string_view name) {
  return static_cast<Rounding>(index_in(rounding_names, name, "rounding", ErrorCode::value));
}

std::string name_of(Device device) {
  const std::string kind(name_in(device_names, device.kind));
  return device.kind == DeviceKind::cpu ? kind : kind + ':' + std::to_string(device.index);
}

Device device_named(std::string_view name) {
  const size_t colon = name.find(':');
  Device device;
  device.kind = static_cast<DeviceKind>(
      index_in(device_names, name.substr(0, colon), "device", ErrorCode::value));
  if (colon == std::string_view::npos) return device;

  const char* const end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + colon + 1, end, device.index);
  const bool exists = device.kind == DeviceKind::cpu ? device.index == 0 : device.index >= 0;
  if (parsed.ec != std::errc() || parsed.ptr != end || !exists) {
    fail(ErrorCode::value, "device \"", name, "\" has a bad index; expected a name such as cuda:0");
  }
  return device;
}

}  // namespace restride
