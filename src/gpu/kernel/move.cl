// The kernel: every group, or every team within one, moves one tile of one item.
//
//   elementwise   drain, one element to a slot
//   threadtile    drain, LANES elements to a slot; crossed, it transposes SLOTS x LANES of them
//   grouptile     fill shared memory in the source's order, then drain it in the destination's
//
// The host defines, for the batch at hand:
//
//   LANES         the elements in one widest access
//   Offset        i32, or i64 if some tile spans more than that counts
//   ANY_x, ALL_x  the bits that any task has, and that all have, in its x: SRC, DST or MODE
//
// NARROWED hands those bits to the compiler, which then drops each branch that no task takes. So a
// batch of one dtype gets straight code for it, and a mixed batch pays only for what is in it.

#define NARROWED(word, x) (((word) & ANY_##x) | ALL_##x)

// The source elements in one load of a crossed tile.
enum { ACROSS = LANES < SLOTS ? LANES : SLOTS };

typedef struct {
  u64 src;
  u64 dst;
  u64 digits;
  u32 src_format;
  u32 dst_format;
  u32 mode;
  u32 limit1;
  u32 limit2;
  u32 member;  // This thread's place in its team, and
  u32 team;    // how many threads that has.
  Offset lane_stride;
  Factors factors;
} Tile;

// Where a thread's slots lie in the tile. One that lies outside has the source offset 0, so that
// loads from the source need no branch.
typedef struct {
  Offset src[SLOTS];
  Offset dst[SLOTS];
  bool inside[SLOTS];
} Slots;

FUNCTION Slots locate(const Tile* tile, Walk walk, u32 first) {
  Slots slots;
  u32 index[SLOTS];
  i32 room[SLOTS];  // Negative once the slot has passed some limit.
  UNROLLED for (u32 k = 0; k < SLOTS; ++k) {
    index[k] = first + k * walk.step;
    slots.src[k] = slots.dst[k] = 0;
    room[k] = walk.count - 1 - index[k];
  }
  ROLLED for (u32 d = walk.first_digit; d < walk.end_digit; ++d) {
    const Digit digit = AT(const Digit, tile->digits)[d];
    const u32 limit = digit.cut == 0 ? digit.extent : digit.cut == 1 ? tile->limit1 : tile->limit2;
    UNROLLED for (u32 k = 0; k < SLOTS; ++k) {
      const u32 quotient = (mul_high(index[k], digit.reciprocal) + index[k]) >> digit.shift;
      const u32 position = index[k] - quotient * digit.extent;
      slots.src[k] += (Offset)position * (Offset)digit.src_stride;
      slots.dst[k] += (Offset)position * (Offset)digit.dst_stride;
      room[k] |= limit - 1 - position;
      index[k] = quotient;
    }
  }
  UNROLLED for (u32 k = 0; k < SLOTS; ++k) {
    slots.inside[k] = room[k] >= 0;
    if (!slots.inside[k]) slots.src[k] = 0;
  }
  return slots;
}

FUNCTION bool is_aligned(u64 address, u32 bytes) { return ((u32)address & (bytes - 1)) == 0; }

// Wide accesses are only made where they are aligned; single elements may lie anywhere.
FUNCTION Bits load_lanes(u64 address, u32 size, u32 lanes) {
  if (lanes == 1 && (ANY_MODE & BYTEWISE)) return load_bytewise(address, size);
  return load(address, lanes * size);
}

FUNCTION void store_lanes(u64 address, u32 size, u32 lanes, Bits bits) {
  if (lanes == 1 && (ANY_MODE & BYTEWISE)) {
    store_bytewise(address, size, bits);
  } else {
    store(address, lanes * size, bits);
  }
}

FUNCTION void fill(const Tile* tile, Walk walk, SHARED u32* stage, u32 lanes) {
  const u32 size = tile->src_format & SIZE;
  ROLLED for (u32 first = THREAD * lanes; first < walk.step; first += THREADS * lanes) {
    const Slots slots = locate(tile, walk, first);
    Bits x[SLOTS];
    UNROLLED for (u32 k = 0; k < SLOTS; ++k) {
      x[k] = load_lanes(tile->src + slots.src[k], size, lanes);
    }
    // The stage has room for the slots outside the tile. If their stores had a condition, compilers
    // would move each load behind it, and the loads would no longer be in flight together.
    UNROLLED for (u32 k = 0; k < SLOTS; ++k) {
      store_staged(stage, (first + k * walk.step) * size, lanes * size, x[k]);
    }
  }
}

// Sets x[k] to the source elements of slot k, in the destination's order.
FUNCTION void gather(const Tile* tile, const Slots* slots, SHARED const u32* stage, u32 lanes,
                     Bits* x) {
  const u32 size = tile->src_format & SIZE;
  UNROLLED for (u32 k = 0; k < SLOTS; ++k) x[k] = bits_of(0, 0);

  if (tile->mode & STAGED) {
    UNROLLED for (u32 k = 0; k < SLOTS; ++k) UNROLLED for (u32 lane = 0; lane < lanes; ++lane) {
      const u32 offset = (u32)slots->src[k] + lane * (u32)tile->lane_stride;
      put_lane(&x[k], lane, size, load_staged(stage, offset, size));
    }
  } else if (lanes == 1 || ((tile->mode & WIDE_SRC) && is_aligned(tile->src, lanes * size))) {
    UNROLLED for (u32 k = 0; k < SLOTS; ++k) {
      x[k] = load_lanes(tile->src + slots->src[k], size, lanes);
    }
  } else if ((tile->mode & CROSSED) && is_aligned(tile->src, ACROSS * size)) {
    UNROLLED for (u32 k = 0; k < SLOTS; k += ACROSS) {
      UNROLLED for (u32 lane = 0; lane < lanes; ++lane) {
        const Offset offset = slots->src[k] + (Offset)lane * tile->lane_stride;
        const Bits row = load(tile->src + offset, ACROSS * size);
        UNROLLED for (u32 j = 0; j < ACROSS; ++j) {
          put_lane(&x[k + j], lane, size, get_lane(row, j, size));
        }
      }
    }
  } else {
    UNROLLED for (u32 k = 0; k < SLOTS; ++k) UNROLLED for (u32 lane = 0; lane < lanes; ++lane) {
      const Offset offset = slots->src[k] + (Offset)lane * tile->lane_stride;
      put_lane(&x[k], lane, size, load_lanes(tile->src + offset, size, 1));
    }
  }
}

FUNCTION Bits transform_lanes(const Tile* tile, u32 lanes, Bits x, Bits y) {
  const u32 src = tile->src_format, dst = tile->dst_format;
  if (!(tile->mode & (RECODED | CONJ | SCALED))) return x;
  Bits result = bits_of(0, 0);
  UNROLLED for (u32 lane = 0; lane < lanes; ++lane) {
    Bits element = get_lane(x, lane, src & SIZE), old = get_lane(y, lane, dst & SIZE);
    transform(src, dst, tile->mode, &tile->factors, &element, &old);
    put_lane(&result, lane, dst & SIZE, element);
  }
  return result;
}

FUNCTION void drain(const Tile* tile, Walk walk, SHARED const u32* stage, u32 lanes) {
  const u32 size = tile->dst_format & SIZE;
  ROLLED for (u32 first = tile->member * lanes; first < walk.step; first += tile->team * lanes) {
    const Slots slots = locate(tile, walk, first);
    Bits x[SLOTS], y[SLOTS];
    UNROLLED for (u32 k = 0; k < SLOTS; ++k) {
      y[k] = bits_of(0, 0);
      if ((tile->mode & READS_DST) && slots.inside[k]) {
        y[k] = load_lanes(tile->dst + slots.dst[k], size, lanes);
      }
    }
    gather(tile, &slots, stage, lanes, x);
    UNROLLED for (u32 k = 0; k < SLOTS; ++k) {
      const Bits result = transform_lanes(tile, lanes, x[k], y[k]);
      if (slots.inside[k]) store_lanes(tile->dst + slots.dst[k], size, lanes, result);
    }
  }
}

// Returns this thread's task, and sets the size of its team.
FUNCTION u32 find_task(u32 group, u32 small_groups, u32 medium_groups, u32* team) {
  *team = THREADS;
  if (!(ANY_MODE & TEAMS)) return group;
  if (group < small_groups) {
    *team = SMALL_TEAM;
    return group * (THREADS / SMALL_TEAM) + THREAD / SMALL_TEAM;
  }
  const u32 small_tasks = small_groups * (THREADS / SMALL_TEAM);
  group -= small_groups;
  if (group < medium_groups) {
    *team = MEDIUM_TEAM;
    return small_tasks + group * (THREADS / MEDIUM_TEAM) + THREAD / MEDIUM_TEAM;
  }
  return small_tasks + medium_groups * (THREADS / MEDIUM_TEAM) + (group - medium_groups);
}

KERNEL(THREADS) restride_move(const Launch launch) {
  SHARED_ARRAY u32 stage[ANY_MODE & STAGED ? STAGE_WORDS : 1];

  Tile tile;
  const u32 index =
      find_task(launch.first_group + GROUP, launch.small_groups, launch.medium_groups, &tile.team);
  const Task task = AT(const Task, launch.tasks)[index];
  const Geometry geometry = AT(const Geometry, launch.geometries)[task.geometry];
  Addresses addresses = launch.addresses;
  if (launch.address_table) addresses = AT(const Addresses, launch.address_table)[task.item];
  tile.factors = launch.factors;
  if ((ANY_MODE & SCALED) && launch.factor_table) {
    tile.factors = AT(const Factors, launch.factor_table)[task.item];
  }
  tile.src = addresses.src + task.src_offset;
  tile.dst = addresses.dst + task.dst_offset;
  tile.digits = launch.digits;
  tile.src_format = NARROWED(geometry.src_format, SRC);
  tile.dst_format = NARROWED(geometry.dst_format, DST);
  tile.mode = NARROWED(task.mode | tile.factors.mode, MODE);
  tile.limit1 = task.limit1;
  tile.limit2 = task.limit2;
  tile.member = THREAD & (tile.team - 1);
  tile.lane_stride = (Offset)geometry.lane_stride;

  if (tile.mode & STAGED) {
    if ((tile.mode & WIDE_SRC) && is_aligned(tile.src, LANES * (tile.src_format & SIZE))) {
      fill(&tile, geometry.fill, stage, LANES);
    } else {
      fill(&tile, geometry.fill, stage, 1);
    }
  }
  if (ANY_MODE & STAGED) BARRIER();
  if ((tile.mode & WIDE_DST) && is_aligned(tile.dst, LANES * (tile.dst_format & SIZE))) {
    drain(&tile, geometry.drain, stage, LANES);
  } else {
    drain(&tile, geometry.drain, stage, 1);
  }
}
