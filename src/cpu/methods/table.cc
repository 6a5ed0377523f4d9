#include "cpu/methods/table.h"

namespace restride::cpu {

std::span<const Method* const> methods() {
  static constexpr const Method* table[] = {&small_method, &rows_method,    &direct_method,
                                            &tiles_method, &columns_method, &bands_method,
                                            &stacks_method};
  return table;
}

}  // namespace restride::cpu
