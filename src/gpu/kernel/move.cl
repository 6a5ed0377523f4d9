// The kernel. A thread reads its task, then its entry of the task's map, then all of its source, and
// only then converts and stores.
//
// The host defines, for the batch at hand:
//
//   THREADS       of a group
//   THREAD_BYTES  of the source, that a thread has in flight
//   SRC_BYTES     of the widest source element
//   LANES, SIDE   the elements in a wide access, and in one of a crossed patch
//   ANY_x, ALL_x  the bits that any task has, and that all have, in its x: SRC, DST, OPERAND or MODE
//   NO_FLOAT64    if the device has no such arithmetic

enum {
  STAGED_SLOTS = SLOTS_OF(STAGED_BYTES(THREAD_BYTES), 1, SRC_BYTES),
  STAGE_BYTES = ANY_MODE & STAGED ? THREADS * STAGED_SLOTS * SRC_BYTES * 5 / 4 : 16,
  // With beta, the destination is read so many accesses at a time.
  OLD_LOADS = 4,
  LONG_ENTRIES = LISTED | STAGED,
};

typedef struct {
  u64 src;
  u64 dst;
  Heading heading;
  Bits entry;  // This thread's Place, List or Passage.
  u32 mode;
  u32 member;  // This thread's place in its team.
  u32 slots;   // This thread's.
  Factors factors;
  u64 operands;  // The address of its item's ItemOperands.
} Tile;

// Constants wherever it is used, so that all loops over it unroll and its elements stay in registers.
typedef struct {
  u32 rows;
  u32 columns;
  u32 lanes;  // The elements in one access.
  u32 slots;  // At most.
} Patch;

FUNCTION Patch patch_of(u32 rows, u32 columns, u32 lanes) {
  const Patch patch = {rows, columns, lanes,
                       SLOTS_OF(THREAD_BYTES, rows * columns / lanes, lanes * SRC_BYTES)};
  return patch;
}

FUNCTION Patch singles(u32 slots) {
  const Patch patch = {1, 1, 1, slots};
  return patch;
}

FUNCTION u64 stepped(u64 address, i32 step, u32 count) { return address + (i64)step * (i32)count; }

// A thread that has work has one slot at least, which spares that slot its test.
FUNCTION bool has_slot(u32 slot, u32 slots) { return slot == 0 || slot < slots; }

FUNCTION u64 divide(u64 x, Divisor divisor) { return high_product(2 * x, divisor.factor) >> divisor.shift; }

// Adds the offsets of the two cells of an access's first element. This is the only index arithmetic
// that is left to the kernel, and only batches with operands have it. It returns no struct, on which
// NVRTC 13.0 would loop for ever.
FUNCTION void find_cells(const Tile* tile, u64 dst, i64* found) {
  const u64 loops = AT(const ItemOperands, tile->operands)->loops;
  const u32 rank = AT(const ItemOperands, tile->operands)->rank;
  u64 offset = dst - AT(const ItemOperands, tile->operands)->dst;
  ROLLED for (u32 k = 0; k < rank; ++k) {
    const CellLoop loop = AT(const CellLoop, loops)[k];
    const u64 step = divide(offset, loop.by_dst_stride);
    const i64 cell = divide(step + loop.phase, loop.by_block);
    offset -= step * loop.dst_stride;
    found[0] += cell * loop.strides[0];
    found[1] += cell * loop.strides[1];
  }
}

FUNCTION void load_cells(const Tile* tile, const i64* found, u32 lane, Cells* cells) {
  UNROLLED for (u32 k = 0; k < 2; ++k) {
    const u64 first = AT(const ItemOperands, tile->operands)->first_cells[k];
    const i64 offset = found[k] + lane * AT(const ItemOperands, tile->operands)->lane_steps[k];
    cells->formats[k] = NARROWED(AT(const ItemOperands, tile->operands)->formats[k], OPERAND);
    cells->cells[k] = bits_of(AT(const ItemOperands, tile->operands)->numbers[k], 0);
    if (first) cells->cells[k] = load_lanes(first + offset, cells->formats[k] & SIZE, 1);
  }
}

// Store `index` of a patch, from the patch's loads. It goes to `address`, and `old` is what it
// replaces, if beta needs that.
//
//   loads    a0 a1 a2 b0 | b1 b2 c0 c1 | c2 d0 d1 d2     4 rows, 3 columns, 4 lanes
//   stores   a0 b0 c0 d0 | a1 b1 c1 d1 | a2 b2 c2 d2
FUNCTION Bits result_of(const Tile* tile, Patch patch, const Bits* loads, u32 index, u64 address, Bits old) {
  const u32 src = tile->heading.src_format, dst = tile->heading.dst_format;
  const bool keeps_bits = !(tile->mode & (RECODED | CONJ | SCALED | SATURATED));
  if (keeps_bits && patch.rows == 1) return loads[index];
  i64 found[2] = {0, 0};
  if (tile->mode & OPERANDS) find_cells(tile, address, found);
  Bits result = bits_of(0, 0);
  UNROLLED for (u32 lane = 0; lane < patch.lanes; ++lane) {
    const u32 to = index * patch.lanes + lane;
    const u32 from = to % patch.rows * patch.columns + to / patch.rows;
    Bits x = get_lane(loads[from / patch.lanes], from % patch.lanes, src & SIZE);
    Bits y = get_lane(old, lane, dst & SIZE);
    Cells cells;
    if (tile->mode & OPERANDS) load_cells(tile, found, lane, &cells);
    if (!keeps_bits) transform(src, dst, tile->mode, &tile->factors, &cells, &x, &y);
    put_lane(&result, lane, dst & SIZE, x);
  }
  return result;
}

// The end of every method: converts and stores the first `slots` of a thread, from `dst` on.
FUNCTION void write_slots(const Tile* tile, Patch patch, const Bits* loads, u32 slots, u64 dst) {
  const u32 size = tile->heading.dst_format & SIZE;
  const u32 accesses = patch.rows * patch.columns / patch.lanes, count = patch.slots * accesses;
#define ADDRESS(i)                                                \
  stepped(stepped(dst, tile->heading.dst_slot, (i) / accesses), \
          tile->heading.dst_step, (i) % accesses)
  Bits old[MOST_LOADS];
  UNROLLED for (u32 i = 0; i < count; ++i) {
    if (i % OLD_LOADS == 0) {
      UNROLLED for (u32 j = 0; j < OLD_LOADS; ++j) {
        old[i + j] = bits_of(0, 0);
        if ((tile->mode & READS_DST) && i + j < count && has_slot((i + j) / accesses, slots)) {
          old[i + j] = load_lanes(ADDRESS(i + j), size, patch.lanes);
        }
      }
    }
    if (!has_slot(i / accesses, slots)) return;
    const Bits result =
        result_of(tile, patch, loads + i / accesses * accesses, i % accesses, ADDRESS(i), old[i]);
    store_lanes(ADDRESS(i), size, patch.lanes, result);
  }
#undef ADDRESS
}

FUNCTION void read_slots(const Tile* tile, Patch patch, Bits* loads, u32 slots, u64 src) {
  const u32 accesses = patch.rows * patch.columns / patch.lanes;
  UNROLLED for (u32 k = 0; k < patch.slots; ++k) UNROLLED for (u32 i = 0; i < accesses; ++i) {
    const u64 address = stepped(stepped(src, tile->heading.src_slot, k), tile->heading.src_step, i);
    if (has_slot(k, slots)) {
      loads[k * accesses + i] = load_lanes(address, tile->heading.src_format & SIZE, patch.lanes);
    }
  }
}

FUNCTION void move_patches(const Tile* tile, Patch patch) {
  const Bits entry = get_lane(tile->entry, ANY_MODE & LONG_ENTRIES ? tile->member % 2 : 0, sizeof(Place));
  const Place place = {entry.x, entry.y};
  Bits loads[MOST_LOADS];
  read_slots(tile, patch, loads, tile->slots, tile->src + place.src);
  write_slots(tile, patch, loads, tile->slots, tile->dst + place.dst);
}

FUNCTION void move_listed(const Tile* tile) {
  const Patch patch = singles(LEAST(LISTED_SLOTS, SLOTS_OF(THREAD_BYTES, 1, SRC_BYTES)));
  const u32 size = tile->heading.src_format & SIZE;
  Bits loads[LISTED_SLOTS];
  UNROLLED for (u32 k = 0; k < patch.slots; ++k) {
    const u32 element = word_of(tile->entry, k / 2) >> 16 * (k % 2) & 0xFFFF;
    if (has_slot(k, tile->slots)) loads[k] = load_lanes(tile->src + element * size, size, 1);
  }
  write_slots(tile, patch, loads, tile->slots,
              tile->dst + tile->member * (tile->heading.dst_format & SIZE));
}

// The stores end with a return. Behind conditions of their own, NVRTC would move them up among the
// loads, and the first would hold up the rest.
FUNCTION void fill(const Tile* tile, Passage passage, SHARED u8* stage) {
  const u32 slots = passage.fill >> 16;
  if (slots == 0) return;
  Bits loads[STAGED_SLOTS];
  read_slots(tile, singles(STAGED_SLOTS), loads, slots, tile->src + passage.src);
  stage += passage.fill & 0xFFFF;
  UNROLLED for (u32 k = 0; k < STAGED_SLOTS; ++k, stage += tile->heading.src_step) {
    if (!has_slot(k, slots)) return;
    store_staged(stage, tile->heading.src_format & SIZE, loads[k]);
  }
}

FUNCTION void drain(const Tile* tile, Passage passage, SHARED u8* stage) {
  const u32 slots = passage.drain >> 16;
  if (slots == 0) return;
  Bits loads[STAGED_SLOTS];
  stage += passage.drain & 0xFFFF;
  UNROLLED for (u32 k = 0; k < STAGED_SLOTS; ++k, stage += tile->heading.dst_step) {
    if (has_slot(k, slots)) loads[k] = load_staged(stage, tile->heading.src_format & SIZE);
  }
  write_slots(tile, singles(STAGED_SLOTS), loads, slots, tile->dst + passage.dst);
}

FUNCTION Task load_task(u64 tasks, u32 index) {
  const u64 at = tasks + index * (u64)sizeof(Task);
  const Bits offsets = load(at, 16), rest = load(at + 16, 16);
  const Task task = {(i64)join_words(offsets.x, offsets.y), (i64)join_words(offsets.z, offsets.w),
                     rest.x, rest.y, (u16)rest.z, (u16)(rest.z >> 16), (u16)rest.w, (u16)(rest.w >> 16)};
  return task;
}

// Among longer entries, a Place comes with its neighbour, which spares the load a branch.
FUNCTION Bits load_entry(u64 entries, u32 member, u32 method) {
  if (!(ANY_MODE & LONG_ENTRIES)) return load(entries + member * sizeof(Place), sizeof(Place));
  const bool is_long = !(ANY_MODE & METHOD & ~LONG_ENTRIES) || (method & LONG_ENTRIES);
  return load(entries + (is_long ? member : member / 2) * sizeof(List), sizeof(List));
}

// Returns this thread's task, and sets its place in the team.
FUNCTION u32 find_task(u32 group, u32 small_groups, u32 medium_groups, u32* member) {
  // So many of the groups before this one have several teams.
  const u32 small = LEAST(group, small_groups);
  const u32 medium = LEAST(group - small, medium_groups);
  const u32 first = group + small * (THREADS / SMALL_TEAM - 1) + medium * (THREADS / MEDIUM_TEAM - 1);
  const u32 team = group < small_groups             ? THREAD / SMALL_TEAM
                   : group - small < medium_groups ? THREAD / MEDIUM_TEAM
                                                   : 0;
  *member = THREAD - team * (group < small_groups ? SMALL_TEAM : MEDIUM_TEAM);
  return first + team;
}

KERNEL(THREADS, ANY_MODE & READS_DST) restride_move(const Launch launch) {
  SHARED_ARRAY u32x4 stage[STAGE_BYTES / 16];

  Tile tile;
  const Task task = load_task(launch.tasks, find_task(
      launch.first_group + GROUP, launch.small_groups, launch.medium_groups, &tile.member));
  const bool has_work = tile.member < task.members;
  if (!has_work && !(ANY_MODE & STAGED)) return;  // Else all must reach the barrier.
  const u32 method = has_work ? NARROWED(task.mode, MODE) : 0;

  // None of these loads waits for another.
  const u64 map = launch.maps + 16 * (u64)task.map;
  tile.entry = load_entry(map + sizeof(Heading), has_work ? tile.member : 0, method);
  tile.heading = *AT(const Heading, map);
  if (launch.address_table) {
    const Addresses addresses = AT(const Addresses, launch.address_table)[task.item];
    tile.src = addresses.src;
    tile.dst = addresses.dst;
  } else {
    tile.src = launch.addresses[task.item & launch.buffer_mask].src;
    tile.dst = launch.addresses[task.item & launch.buffer_mask].dst;
  }
  tile.factors = launch.factors;
  if ((ANY_MODE & SCALED) && launch.factor_table) {
    tile.factors = AT(const Factors, launch.factor_table)[task.item];
  }
  tile.operands = launch.operand_table + task.item * (u64)sizeof(ItemOperands);
  tile.src += task.src_offset;
  tile.dst += task.dst_offset;
  tile.heading.src_format = NARROWED(tile.heading.src_format, SRC);
  tile.heading.dst_format = NARROWED(tile.heading.dst_format, DST);
  tile.mode = NARROWED(task.mode | tile.factors.mode, MODE);
  tile.slots = task.slots - (tile.member >= task.full);

  const Passage passage = {tile.entry.x, tile.entry.y, tile.entry.z, tile.entry.w};
  if (method & STAGED) {
    fill(&tile, passage, (SHARED u8*)stage);
  } else if (method & LISTED) {
    move_listed(&tile);
  } else if (method & SINGLES) {
    move_patches(&tile, patch_of(1, 1, 1));
  } else if (method & ROWS) {
    move_patches(&tile, patch_of(1, LANES, LANES));
  } else if (method & CROSSED) {
    move_patches(&tile, patch_of(SIDE, SIDE, SIDE));
  } else if (method & SPLIT2) {
    move_patches(&tile, patch_of(LANES, 2, LANES));
  } else if (method & SPLIT3) {
    move_patches(&tile, patch_of(LANES, 3, LANES));
  } else if (method & SPLIT4) {
    move_patches(&tile, patch_of(LANES, 4, LANES));
  } else if (method & MERGE2) {
    move_patches(&tile, patch_of(2, LANES, LANES));
  } else if (method & MERGE3) {
    move_patches(&tile, patch_of(3, LANES, LANES));
  } else if (method & MERGE4) {
    move_patches(&tile, patch_of(4, LANES, LANES));
  }
  if (ANY_MODE & STAGED) BARRIER();
  if (method & STAGED) drain(&tile, passage, (SHARED u8*)stage);
}
