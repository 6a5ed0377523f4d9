// Up to 16 bytes in registers: one element, or the lanes of a wide access.

typedef struct Bits {
  u64 low;
  u64 high;
#ifdef HAS_PTX
  // Copied member by member: NVRTC 13.0 can loop for ever on chains of whole-struct copies.
  __device__ Bits() {}
  __device__ Bits(const Bits& other) : low(other.low), high(other.high) {}
  __device__ void operator=(const Bits& other) { low = other.low, high = other.high; }
#endif
} Bits;

FUNCTION Bits bits_of(u64 low, u64 high) {
  Bits bits;
  bits.low = low;
  bits.high = high;
  return bits;
}

// The lowest `bytes` bytes set, for 1 to 8.
FUNCTION u64 mask_of(u32 bytes) { return ~(u64)0 >> ((64 - 8 * bytes) & 63); }

FUNCTION Bits get_lane(Bits pack, u32 lane, u32 size) {
  if (size & 16) return pack;
  const u32 bit = 8 * lane * size;
  return bits_of(((bit & 64 ? pack.high : pack.low) >> (bit & 63)) & mask_of(size), 0);
}

// Expects that lane of `pack` to be zero, and the element to have no bits beyond its size.
FUNCTION void put_lane(Bits* pack, u32 lane, u32 size, Bits element) {
  const u32 bit = 8 * lane * size;
  const u64 moved = element.low << (bit & 63);
  pack->low |= bit & 64 ? 0 : moved;
  pack->high |= bit & 64 ? moved : element.high;
}

// `bytes` is a power of two, and divides the address.
FUNCTION Bits load(u64 address, u32 bytes) {
  if (bytes & 16) {
    const u64x2 both = *AT(const u64x2, address);
    return bits_of(both.x, both.y);
  }
  if (bytes & 8) return bits_of(*AT(const u64, address), 0);
  if (bytes & 4) return bits_of(*AT(const u32, address), 0);
  if (bytes & 2) return bits_of(*AT(const u16, address), 0);
  return bits_of(*AT(const u8, address), 0);
}

FUNCTION void store(u64 address, u32 bytes, Bits bits) {
  if (bytes & 16) {
#ifdef HAS_PTX  // NVRTC may split a struct's store into halves, and not join them again.
    asm volatile("st.global.v2.u64 [%0], {%1, %2};" ::"l"(address), "l"(bits.low), "l"(bits.high)
                 : "memory");
#else
    u64x2 both;
    both.x = bits.low;
    both.y = bits.high;
    *AT(u64x2, address) = both;
#endif
  } else if (bytes & 8) {
    *AT(u64, address) = bits.low;
  } else if (bytes & 4) {
    *AT(u32, address) = (u32)bits.low;
  } else if (bytes & 2) {
    *AT(u16, address) = (u16)bits.low;
  } else {
    *AT(u8, address) = (u8)bits.low;
  }
}

FUNCTION Bits load_bytewise(u64 address, u32 bytes) {
  Bits bits = bits_of(0, 0);
  ROLLED for (u32 i = 0; i < bytes; ++i) put_lane(&bits, i, 1, load(address + i, 1));
  return bits;
}

FUNCTION void store_bytewise(u64 address, u32 bytes, Bits bits) {
  ROLLED for (u32 i = 0; i < bytes; ++i) store(address + i, 1, get_lane(bits, i, 1));
}

// A staged tile lies in shared memory in the source's order, with a word of padding after every 32
// words and another after every 1024. For the usual pitches, the words that a warp reads from a few
// columns then fall at most two to a bank, or four for a cube: see tests/gpu/schedule_test.cc.
enum { STAGE_WORDS = TILE_BYTES / 4 + TILE_BYTES / 128 + TILE_BYTES / 4096 };

FUNCTION u32 padded(u32 offset) { return offset + 4 * ((offset >> 7) + (offset >> 12)); }

FUNCTION Bits load_staged(SHARED const u32* stage, u32 offset, u32 bytes) {
  SHARED const u8* const at = (SHARED const u8*)stage + padded(offset);
  if (bytes & 1) return bits_of(*at, 0);
  if (bytes & 2) return bits_of(*(SHARED const u16*)at, 0);
  SHARED const u32* const words = (SHARED const u32*)at;
  if (bytes & 4) return bits_of(words[0], 0);
  const u64 low = words[0] | (u64)words[1] << 32;
  return bits_of(low, bytes & 8 ? 0 : words[2] | (u64)words[3] << 32);
}

FUNCTION void store_staged(SHARED u32* stage, u32 offset, u32 bytes, Bits bits) {
  SHARED u8* const at = (SHARED u8*)stage + padded(offset);
  if (bytes & 1) {
    *at = (u8)bits.low;
  } else if (bytes & 2) {
    *(SHARED u16*)at = (u16)bits.low;
  } else {
    SHARED u32* const words = (SHARED u32*)at;
    words[0] = (u32)bits.low;
    if (bytes & (8 | 16)) words[1] = (u32)(bits.low >> 32);
    if (bytes & 16) {
      words[2] = (u32)bits.high;
      words[3] = (u32)(bits.high >> 32);
    }
  }
}
