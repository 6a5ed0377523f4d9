// What the host tells the kernel. Both compile this file, so it keeps to the C that they share.
//
// A launch is a list of tasks, each for one team of threads. A task names a map, in which the host
// has worked out where each thread starts. From there a thread's *slots* lie a constant step apart,
// so the kernel divides nothing and has no loop. Equal tiles share a map.
#ifndef RESTRIDE_KERNEL
#pragma once

#include <cstdint>

namespace restride::gpu {

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i32 = int32_t;
using i64 = int64_t;
#endif

enum {
  ACCESS_BYTES = 16,  // The widest load or store.
  MOST_LOADS = 16,    // Of one thread. It has them all in flight before it uses the first.
  SMALL_TEAM = 8,     // The threads of a task: so many,
  MEDIUM_TEAM = 32,   // so many, or a whole group.
  LISTED_SLOTS = 8,   // At most.
  // Their addresses fit in the kernel's argument, of which OpenCL allows 1 KiB.
  ARGUMENT_BUFFERS = 56,
};

// The slots of a thread that wants `thread_bytes` in flight, and fills each by so many loads.
#define SLOTS_OF(thread_bytes, loads, load_bytes) \
  LEAST(MOST_LOADS / (loads), MOST((thread_bytes) / ((loads) * (load_bytes)), 1))
// A staged tile has this much for each thread at most, and a quarter more for padding. That keeps
// it within the 32 KiB of shared memory that any device has.
#define STAGED_BYTES(thread_bytes) LEAST(thread_bytes, 64)
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))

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
  FNUZ = 1 << 18,  // With E4M3 or E5M2.
  E8M0 = 1 << 19,

  INTEGER = BOOL | SIGNED | UNSIGNED,
  FLOAT = E4M3 | E5M2 | E8M0 | FLOAT16 | BFLOAT16 | FLOAT32 | FLOAT64,
  DTYPE = SIZE | INTEGER | FLOAT | FNUZ | COMPLEX,
};

// A mode says what is done to a tile. Its first bits come from the task, the rest from the run.
enum {
  // The method. In all but the last two, a slot holds a *patch* of rows and columns, which is
  // loaded by rows and stored by columns.
  SINGLES = 1 << 0,  // One element.
  ROWS = 1 << 1,     // One row, as long as a wide access.
  CROSSED = 1 << 2,  // A square.
  SPLIT2 = 1 << 3,   // Pixels of 2, 3 or 4 channels, on their way to planes,
  SPLIT3 = 1 << 4,
  SPLIT4 = 1 << 5,
  MERGE2 = 1 << 6,  // or from them.
  MERGE3 = 1 << 7,
  MERGE4 = 1 << 8,
  LISTED = 1 << 9,   // The destination is one run, and the map lists each element's source.
  STAGED = 1 << 10,  // Single elements pass through shared memory.

  RECODED = 1 << 11,  // The two formats differ.

  CONJ = 1 << 12,
  SCALED = 1 << 13,
  READS_DST = 1 << 14,
  ALPHA_IS_ONE = 1 << 15,
  BETA_IS_ONE = 1 << 16,
  COMPLEX_ALPHA = 1 << 17,
  COMPLEX_BETA = 1 << 18,
  BYTEWISE = 1 << 19,  // Some element is not aligned to its size.
  OPERANDS = 1 << 20,  // The item has a scale or a shift, and is also SCALED.
  NEAREST = 1 << 21,
  UPWARD = 1 << 22,
  SATURATED = 1 << 23,
  UNSATURATED = 1 << 24,

  METHOD = RECODED - 1,
};

#define TABLE_ROW struct __attribute__((aligned(16)))

typedef TABLE_ROW {
  i64 src_offset;  // From the item's buffer to where the map's offsets start.
  i64 dst_offset;
  u32 item;
  u32 map;  // In units of 16 bytes.
  u16 mode;
  u16 members;  // The threads that have work.
  u16 slots;    // The first `full` of them have so many, and the others one fewer.
  u16 full;
}
Task;

// A map is a heading, and then an entry for each member: a Place, a List or a Passage.
typedef TABLE_ROW {
  i32 src_slot;  // From one slot to the next.
  i32 dst_slot;
  // From one access of a patch to the next. If staged, from slot to slot in shared memory.
  i32 src_step;
  i32 dst_step;
  u32 src_format;
  u32 dst_format;
  u64 padding;
}
Heading;

typedef struct __attribute__((aligned(8))) {
  u32 src;
  u32 dst;
} Place;

// Two elements of the source in each word, counted in elements.
typedef TABLE_ROW { u32 pairs[LISTED_SLOTS / 2]; }
List;

// A thread fills some slots of shared memory in the source's order, and drains others in the
// destination's. The low halves of those two words are offsets there, and the high ones count
// slots.
typedef TABLE_ROW {
  u32 src;
  u32 dst;
  u32 fill;
  u32 drain;
}
Passage;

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

// Divides a number of 63 bits: the high half of twice its product with `factor`, shifted.
typedef struct {
  u64 factor;
  u64 shift;
} Divisor;

// An OperandLoop of plan/operands.h.
typedef TABLE_ROW {
  Divisor by_dst_stride;
  Divisor by_block;
  u64 dst_stride;
  u64 phase;
  i64 strides[2];
}
CellLoop;

// An item's scale, and then its shift.
typedef TABLE_ROW {
  u64 first_cells[2];  // Their addresses, or 0 for a number.
  u64 numbers[2];      // Its bits.
  i64 lane_steps[2];   // From one element of a wide access to the next.
  u64 dst;             // Where the item's loops start.
  u64 loops;           // The address of the outermost CellLoop.
  u32 formats[2];
  u32 rank;
}
ItemOperands;

// The kernel's one argument. Groups of small teams come first, then those of medium teams.
typedef struct {
  Factors factors;  // Of every item, if there is no table of them.
  u64 factor_table;
  u64 address_table;
  u64 operand_table;
  u64 tasks;
  u64 maps;
  u32 first_group;
  u32 small_groups;
  u32 medium_groups;
  u32 buffer_mask;                        // From an item to its buffer: all bits, or none.
  Addresses addresses[ARGUMENT_BUFFERS];  // If there is no table of them.
} Launch;

// The kernel of sums has a group of threads for each tile of a group of blocks.
enum {
  SUM_THREADS = 128,
  SUM_TILE = 1024,  // The most elements of a tile,
  SUM_LOOPS = 6,    // and the most loops.
  // Below SUM_TILE, n / extent is n * (2^SUM_SHIFT / extent + 1) >> SUM_SHIFT.
  SUM_SHIFT = 20,
};

typedef TABLE_ROW {
  u32 extents[SUM_LOOPS];  // The innermost in the destination first.
  u32 reciprocals[SUM_LOOPS];
  u32 volume;
  u32 first_source;
  u32 first_item;
  u32 item_count;
  // Of the launch's offsets: where the tile starts in each destination, and then in each source.
  u64 first_offset;
}
SumTask;

typedef TABLE_ROW {
  i64 strides[SUM_LOOPS];
  u32 format;
  u32 term_count;  // A destination's.
  u64 first_term;
}
SumBlock;

typedef TABLE_ROW {
  u64 real;  // The bits of the coefficient's parts, in the sum's precision.
  u64 imag;
  u32 source;  // From its group's first.
  u32 is_complex;
}
SumEntry;

typedef struct {
  Factors factors;  // As in Launch.
  u64 factor_table;
  u64 address_table;
  u64 tasks;
  u64 offsets;
  u64 sources;
  u64 destinations;
  u64 terms;
  u64 dst;
  u32 first_group;
  u32 buffer_mask;
  u64 srcs[ARGUMENT_BUFFERS];
} SumLaunch;

#undef TABLE_ROW

#ifndef RESTRIDE_KERNEL
}  // namespace restride::gpu
#endif
