// What the host tells the kernel. Both compile this file, so it keeps to the C that they share.
//
// A launch is a list of tasks, each one tile of one item. A task names a geometry, which all tiles
// of a recipe share, and the geometry names the digits that turn a thread's index into offsets.
#ifndef RESTRIDE_KERNEL
#pragma once

#include <cstdint>

namespace restride::gpu {

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;
#endif

enum {
  THREADS = 256,       // In a group. Every GPU runs as many, whatever its warp size.
  SLOTS = 4,           // The loads that a thread has in flight before it uses the first.
  ACCESS_BYTES = 16,   // The widest load or store.
  TILE_BYTES = 16384,  // On a tile's wider side: one widest access for every slot of a group.
  SMALL_TEAM = 8,      // Threads that share a tiny item, and
  MEDIUM_TEAM = 32,    // a small one. Larger items take whole groups.
};

// A format says how one side's elements are stored: a size, a dtype and flags, each as a bit.
enum {
  SIZE = 31,  // 1, 2, 4, 8 or 16 bytes.
  BOOL = 1 << 5,
  SIGNED = 1 << 6,
  UNSIGNED = 1 << 7,
  E4M3 = 1 << 8,
  E5M2 = 1 << 9,
  FLOAT16 = 1 << 10,
  BFLOAT16 = 1 << 11,
  FLOAT32 = 1 << 12,
  FLOAT64 = 1 << 13,
  COMPLEX = 1 << 14,  // Two numbers of the float dtype.
  SWAPPED = 1 << 15,
  CONJUGATED = 1 << 16,
  NEGATED = 1 << 17,

  INTEGER = BOOL | SIGNED | UNSIGNED,
  FLOAT = E4M3 | E5M2 | FLOAT16 | BFLOAT16 | FLOAT32 | FLOAT64,
  DTYPE = SIZE | INTEGER | FLOAT | COMPLEX,
};

// A mode says what is done to a tile. Its first bits come from the task, the rest from the run.
enum {
  STAGED = 1 << 0,    // The tile passes through shared memory.
  WIDE_SRC = 1 << 1,  // The strides allow wide loads.
  WIDE_DST = 1 << 2,  // The strides allow wide stores.
  CROSSED = 1 << 3,   // A thread's slots are neighbours in the source: it transposes them itself.
  TEAMS = 1 << 4,     // Several tasks share a group.
  RECODED = 1 << 5,   // The two formats differ.

  CONJ = 1 << 6,
  SCALED = 1 << 7,
  READS_DST = 1 << 8,
  ALPHA_IS_ONE = 1 << 9,
  BETA_IS_ONE = 1 << 10,
  COMPLEX_ALPHA = 1 << 11,
  COMPLEX_BETA = 1 << 12,
  BYTEWISE = 1 << 13,  // Some element is not aligned to its size.
};

#define TABLE_ROW struct __attribute__((aligned(16)))

// One loop of a tile. index / extent is (mul_high(index, reciprocal) + index) >> shift.
typedef TABLE_ROW {
  u32 extent;
  u32 reciprocal;
  u32 shift;
  u32 cut;  // 0 for a whole loop. Else the tile may end early, at the task's limit 1 or 2.
  i64 src_stride;
  i64 dst_stride;
}
Digit;

// An order in which threads visit a tile's elements. Slot k of a thread is k * step further on.
typedef TABLE_ROW {
  u32 first_digit;  // The innermost.
  u32 end_digit;
  u32 count;
  u32 step;
}
Walk;

typedef TABLE_ROW {
  Walk fill;   // In the source's order, into shared memory. Only for staged tiles.
  Walk drain;  // In the destination's order. A staged tile's source strides are in shared memory.
  u32 src_format;
  u32 dst_format;
  i64 lane_stride;  // The source stride of the drain's innermost digit.
}
Geometry;

typedef TABLE_ROW {
  i64 src_offset;  // From the item's buffer to the tile.
  i64 dst_offset;
  u32 item;
  u32 geometry;
  u32 mode;
  u16 limit1;
  u16 limit2;
}
Task;

typedef TABLE_ROW {
  u64 src;
  u64 dst;
}
Addresses;

// Alpha and beta, as real and imaginary parts, rounded to each precision.
typedef TABLE_ROW {
  u64 alpha64[2];
  u64 beta64[2];
  float alpha32[2];
  float beta32[2];
  u32 mode;
}
Factors;

// The kernel's one argument. Groups of small teams come first, then those of medium teams.
typedef struct {
  Addresses addresses;  // Of every item, if there is no table of them.
  Factors factors;      // Likewise.
  u64 address_table;
  u64 factor_table;
  u64 tasks;
  u64 geometries;
  u64 digits;
  u32 first_group;
  u32 small_groups;
  u32 medium_groups;
} Launch;

#undef TABLE_ROW

#ifndef RESTRIDE_KERNEL
}  // namespace restride::gpu
#endif
