// Feeds any bytes to the einops pattern parser. A pattern is either refused with a message that
// underlines a place, or gives a regrouping that moves every element exactly once.
//
// The first byte is the rank, the next ones are extents and the sizes of "a" and "b", and the rest
// is the pattern: as text, or for an odd first byte as one word a byte, so that many are valid.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "core/layout.h"
#include "tensor/pattern.h"

namespace restride {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

void check(const Regrouping& regrouping) {
  const Layout src = Layout::contiguous(regrouping.src_shape, DType::uint8);
  const Layout split = split_axes(src, regrouping.extents);
  require(split.count() == src.count() && is_c_contiguous(split));
  require(std::ranges::count(regrouping.extents, 1) == 0);
  Dims axes = regrouping.perm;
  std::ranges::sort(axes);
  require(axes.size() == split.rank());
  for (size_t k = 0; k < axes.size(); ++k) require(axes[k] == static_cast<int64_t>(k));
  require(Layout{DType::uint8, regrouping.dst_shape, {}}.count() == src.count());
}

void fuzz(std::string_view input) {
  const auto next = [&input]() -> int64_t {
    if (input.empty()) return 0;
    const auto byte = static_cast<uint8_t>(input.front());
    input.remove_prefix(1);
    return byte;
  };
  const int64_t first = next();
  Dims shape(first / 2 % 6);
  for (int64_t& extent : shape) extent = next() % 13;
  AxisSizes sizes;
  for (const char* name : {"a", "b"}) {
    const int64_t byte = next();
    if (byte < 192) continue;
    sizes.emplace_back(name, byte < 248 ? byte % 8 - 1 : int64_t{1} << (byte - 193));
  }
  constexpr const char* words[] = {"a ", "b ", "c ", "1 ", "(", ")", "...", "->"};
  std::string pattern(first % 2 == 0 ? input : "");
  while (first % 2 != 0 && !input.empty()) pattern += words[next() % 8];

  Regrouping regrouping;
  try {
    regrouping = Pattern(pattern, sizes).apply(shape, 0);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(std::ranges::count(message, '\n') == 2 && message.ends_with('^'));
    return;
  }
  check(regrouping);
  if (std::ranges::count(shape, 0) == 0) check(regrouping.inverse());
}

}  // namespace
}  // namespace restride

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  restride::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
