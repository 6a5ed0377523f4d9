// Advice to the system about the pages of fresh results, which other libraries have allocated.
#pragma once

#include <cstdint>

namespace restride::python {

inline constexpr int64_t huge_page_bytes = 2 << 20;

/// Each holds for the pages that lie wholly within these bytes.
void ask_for_huge_pages(void* start, int64_t bytes) noexcept;
void refuse_huge_pages(void* start, int64_t bytes) noexcept;

}  // namespace restride::python
