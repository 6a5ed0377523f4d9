// The rows of the table of methods. Each is defined in the file that has its candidates.
#pragma once

#include "cpu/method.h"

namespace restride::cpu {

extern const Method small_method;
extern const Method rows_method;
extern const Method tiles_method;
extern const Method direct_method;
extern const Method columns_method;
extern const Method bands_method;
extern const Method stacks_method;

}  // namespace restride::cpu
