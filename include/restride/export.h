// The library is built with hidden symbols; this marks the ones that programs may link to.
#pragma once

#define RESTRIDE_API __attribute__((visibility("default")))
