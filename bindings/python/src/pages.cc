#include "pages.h"

#include <sys/mman.h>
#include <unistd.h>

namespace restride::python {

#ifdef MADV_HUGEPAGE
namespace {

void advise(void* start, int64_t bytes, uintptr_t page, int advice) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  const uintptr_t first = (address + page - 1) & -page, last = (address + bytes) & -page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, advice);
}

}  // namespace

void ask_for_huge_pages(void* start, int64_t bytes) noexcept {
  advise(start, bytes, huge_page_bytes, MADV_HUGEPAGE);
}
void refuse_huge_pages(void* start, int64_t bytes) noexcept {
  advise(start, bytes, getpagesize(), MADV_NOHUGEPAGE);
}
#else
void ask_for_huge_pages(void*, int64_t) noexcept {}
void refuse_huge_pages(void*, int64_t) noexcept {}
#endif

}  // namespace restride::python
