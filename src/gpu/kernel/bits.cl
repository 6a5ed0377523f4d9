// Up to 16 bytes in registers: one element, or the lanes of a wide access. A GPU's registers have 32
// bits, and lanes that are cut from words of 64 cost it twice the instructions.

typedef struct Bits {
  u32 x, y, z, w;
#ifdef HAS_PTX
  // Copied member by member: NVRTC 13.0 can loop for ever on chains of whole-struct copies.
  __device__ Bits() {}
  __device__ Bits(const Bits& other) : x(other.x), y(other.y), z(other.z), w(other.w) {}
  __device__ void operator=(const Bits& other) { x = other.x, y = other.y, z = other.z, w = other.w; }
#endif
} Bits;

FUNCTION Bits of_words(u32 x, u32 y, u32 z, u32 w) {
  Bits bits;
  bits.x = x;
  bits.y = y;
  bits.z = z;
  bits.w = w;
  return bits;
}

FUNCTION Bits bits_of(u64 low, u64 high) {
  return of_words((u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32));
}

// An element of up to 8 bytes, as one number.
FUNCTION u64 number_of(Bits bits, u32 size) { return size & 8 ? join_words(bits.x, bits.y) : bits.x; }

FUNCTION u32 word_of(Bits bits, u32 index) {
  return index & 2 ? (index & 1 ? bits.w : bits.z) : index & 1 ? bits.y : bits.x;
}

// The lowest `bytes` bytes set, for 1 to 8.
FUNCTION u64 mask_of(u32 bytes) { return ~(u64)0 >> ((64 - 8 * bytes) & 63); }

FUNCTION Bits get_lane(Bits pack, u32 lane, u32 size) {
  if (size & 16) return pack;
  const u32 byte = lane * size, word = word_of(pack, byte / 4);
  if (size & 8) return of_words(word, word_of(pack, byte / 4 + 1), 0, 0);
  return of_words(word >> 8 * (byte % 4) & (u32)mask_of(size), 0, 0, 0);
}

// Expects that lane of `pack` to be zero, and the element to have no bits beyond its size.
FUNCTION void put_lane(Bits* pack, u32 lane, u32 size, Bits element) {
  const u32 byte = lane * size, word = byte / 4, moved = element.x << 8 * (byte % 4);
  pack->x |= word == 0 ? moved : 0;
  pack->y |= word == 1 ? moved : word == 0 ? element.y : 0;
  pack->z |= word == 2 ? moved : element.z;
  pack->w |= word == 3 ? moved : word == 2 ? element.y : element.w;
}

// `bytes` is a power of two, and divides the address.
#define DEFINE_ACCESSES(load, store, Address, at)                                 \
  FUNCTION Bits load(Address address, u32 bytes) {                                \
    if (bytes & 16) {                                                             \
      const u32x4 words = *at(const u32x4, address);                              \
      return of_words(words.x, words.y, words.z, words.w);                        \
    }                                                                             \
    if (bytes & 8) {                                                              \
      const u32x2 words = *at(const u32x2, address);                              \
      return of_words(words.x, words.y, 0, 0);                                    \
    }                                                                             \
    if (bytes & 4) return of_words(*at(const u32, address), 0, 0, 0);             \
    return of_words(bytes & 2 ? *at(const u16, address) : *at(const u8, address), 0, 0, 0); \
  }                                                                               \
  FUNCTION void store(Address address, u32 bytes, Bits bits) {                    \
    if (bytes & 16) {                                                             \
      const u32x4 words = {bits.x, bits.y, bits.z, bits.w};                       \
      *at(u32x4, address) = words;                                                \
    } else if (bytes & 8) {                                                       \
      const u32x2 words = {bits.x, bits.y};                                       \
      *at(u32x2, address) = words;                                                \
    } else if (bytes & 4) {                                                       \
      *at(u32, address) = bits.x;                                                 \
    } else if (bytes & 2) {                                                       \
      *at(u16, address) = (u16)bits.x;                                            \
    } else {                                                                      \
      *at(u8, address) = (u8)bits.x;                                              \
    }                                                                             \
  }
#define IN_STAGE(type, address) ((SHARED type*)(address))
DEFINE_ACCESSES(load_plainly, store_plainly, u64, AT)
DEFINE_ACCESSES(load_staged, store_staged, SHARED u8*, IN_STAGE)

// Left to itself, NVRTC splits wide accesses, and puts off each load until it is needed.
FUNCTION Bits load(u64 address, u32 bytes) {
#ifdef HAS_PTX
  u32 x, y, z, w;
  if (bytes & 16) {
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(address));
    return of_words(x, y, z, w);
  }
  if (bytes & 8) {
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(x), "=r"(y) : "l"(address));
    return of_words(x, y, 0, 0);
  }
#endif
  return load_plainly(address, bytes);
}

FUNCTION void store(u64 address, u32 bytes, Bits bits) {
#ifdef HAS_PTX
  if (bytes & 16) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w)
                 : "memory");
    return;
  }
  if (bytes & 8) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(bits.x), "r"(bits.y) : "memory");
    return;
  }
#endif
  store_plainly(address, bytes, bits);
}

FUNCTION Bits load_bytewise(u64 address, u32 bytes) {
  Bits bits = bits_of(0, 0);
  ROLLED for (u32 i = 0; i < bytes; ++i) put_lane(&bits, i, 1, load(address + i, 1));
  return bits;
}

FUNCTION void store_bytewise(u64 address, u32 bytes, Bits bits) {
  ROLLED for (u32 i = 0; i < bytes; ++i) store(address + i, 1, get_lane(bits, i, 1));
}

// The host defines ANY_x and ALL_x: the bits that any task has in its x, and that all have. NARROWED
// hands them to the compiler, which then drops each branch that no task takes. So a batch of one
// dtype gets straight code for it, and a mixed batch pays only for what is in it.
#define NARROWED(word, x) (((word) & ANY_##x) | ALL_##x)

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
