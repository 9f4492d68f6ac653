/* The shifts and factors here are those that define each hash, and have no other meaning. */
// NOLINTBEGIN(readability-magic-numbers)
#include "base/hashes.h"

#include <string.h>

enum { WORD = sizeof(uint64_t) };

/* Up to a word of bytes, as a little-endian number. */
static inline uint64_t number_at(const char *bytes, size_t length) {
  uint64_t number = 0;
  memcpy(&number, bytes, length);
  return number;
}

static inline uint64_t word_at(const char *bytes) {
  return number_at(bytes, WORD);
}

static inline uint64_t rotate_right(uint64_t word, int count) {
  return word >> count | word << (64 - count);
}

static inline uint64_t rotate_left(uint64_t word, int count) {
  return rotate_right(word, 64 - count);
}

static inline uint64_t fold_high_bits(uint64_t word) {
  return word ^ word >> 47;
}

/* FarmHash has a form for each range of lengths. */

static const uint64_t PRIME_0 = 0xc3a5c85c97cb3127;
static const uint64_t PRIME_1 = 0xb492b66fbe98f273;
static const uint64_t PRIME_2 = KILN_FARM_HASH_OF_NOTHING;

typedef struct pair {
  uint64_t low;
  uint64_t high;
} pair;

static uint64_t merge(pair words, uint64_t factor) {
  uint64_t mixed = fold_high_bits((words.low ^ words.high) * factor);
  return fold_high_bits((words.high ^ mixed) * factor) * factor;
}

static uint64_t farm_1_to_3(const uint8_t *bytes, size_t length) {
  uint64_t front = bytes[0] + 256 * bytes[length / 2];
  uint64_t back = length + 4 * (uint64_t)bytes[length - 1];
  return fold_high_bits(front * PRIME_2 ^ back * PRIME_0) * PRIME_2;
}

static uint64_t farm_4_to_7(const char *bytes, size_t length, uint64_t factor) {
  return merge((pair){length + 8 * number_at(bytes, 4), number_at(bytes + length - 4, 4)}, factor);
}

static uint64_t farm_8_to_16(const char *bytes, size_t length, uint64_t factor) {
  uint64_t first = word_at(bytes) + PRIME_2;
  uint64_t last = word_at(bytes + length - WORD);
  pair words = {rotate_right(last, 37) * factor + first, (rotate_right(first, 25) + last) * factor};
  return merge(words, factor);
}

/* Halves two words from the front of the bytes and two from their back. */
static pair mix_ends(pair front, pair back, uint64_t addend) {
  return (pair){rotate_right(front.low + front.high, 43) + rotate_right(back.low, 30) + back.high,
                front.low + rotate_right(front.high + addend, 18) + back.low};
}

static uint64_t farm_17_to_64(const char *bytes, size_t length, uint64_t factor) {
  const char *end = bytes + length;
  uint64_t first = word_at(bytes) * (length <= 32 ? PRIME_1 : PRIME_2);
  pair outer = mix_ends((pair){first, word_at(bytes + 8)},
                        (pair){word_at(end - 8) * factor, word_at(end - 16) * PRIME_2}, PRIME_2);
  uint64_t hash = merge(outer, factor);
  if (length <= 32) return hash;
  pair front = {word_at(bytes + 16) * factor, word_at(bytes + 24)};
  pair back = {(outer.low + word_at(end - 32)) * factor, (hash + word_at(end - 24)) * factor};
  return merge(mix_ends(front, back, first), factor);
}

enum { FARM_BLOCK = 64 };

typedef struct farm_state {
  uint64_t x, y, z;
  pair halves[2]; /* What each half of the last block gave. */
} farm_state;

static pair mix_half_block(const char *bytes, pair seeds) {
  uint64_t start = seeds.low + word_at(bytes);
  uint64_t sum = start + word_at(bytes + 8) + word_at(bytes + 16);
  uint64_t last = word_at(bytes + 24);
  return (pair){sum + last,
                rotate_right(seeds.high + start + last, 21) + rotate_right(sum, 44) + start};
}

static farm_state absorb_block(farm_state old, const char *block, uint64_t factor,
                               uint64_t weight) {
  pair first = old.halves[0];
  pair second = old.halves[1];
  farm_state next;
  next.x = rotate_right(old.z + second.low, 33) * factor;
  next.y = rotate_right(old.y + first.high + word_at(block + 48), 42) * factor +
           first.low * weight + word_at(block + 40);
  next.z = rotate_right(old.x + old.y + first.low + word_at(block + 8), 37) * factor ^
           second.high * weight;
  next.halves[0] = mix_half_block(block, (pair){first.high * factor, next.z + second.low});
  next.halves[1] =
      mix_half_block(block + 32, (pair){next.x + second.high, next.y + word_at(block + 16)});
  return next;
}

/* The last block ends with the bytes, and so may overlap the one before it. */
static uint64_t farm_blocks(const char *bytes, size_t length) {
  farm_state state = {81 * PRIME_2 + word_at(bytes), 81 * PRIME_1 + 113};
  state.z = fold_high_bits(state.y * PRIME_2 + 113) * PRIME_2;
  for (size_t done = 0; done + FARM_BLOCK < length; done += FARM_BLOCK) {
    state = absorb_block(state, bytes + done, PRIME_1, 1);
  }
  uint64_t factor = PRIME_1 + 2 * (state.z % 256);
  pair *halves = state.halves;
  halves[1].low += (length - 1) % FARM_BLOCK;
  halves[0].low += halves[1].low;
  halves[1].low += halves[0].low;
  state = absorb_block(state, bytes + length - FARM_BLOCK, factor, 9);
  uint64_t lows = merge((pair){halves[0].low, halves[1].low}, factor);
  uint64_t highs = merge((pair){halves[0].high, halves[1].high}, factor);
  return merge((pair){lows + fold_high_bits(state.y) * PRIME_0 + state.z, highs + state.x}, factor);
}

uint64_t kiln_farm_hash(const char *bytes, size_t length) {
  uint64_t factor = PRIME_2 + 2 * length;
  if (length == 0) return KILN_FARM_HASH_OF_NOTHING;
  if (length < 4) return farm_1_to_3((const uint8_t *)bytes, length);
  if (length < 8) return farm_4_to_7(bytes, length, factor);
  if (length <= 16) return farm_8_to_16(bytes, length, factor);
  return length <= FARM_BLOCK ? farm_17_to_64(bytes, length, factor) : farm_blocks(bytes, length);
}

static uint64_t farm_hash(const char *bytes, size_t length, const uint64_t key[2]) {
  return kiln_farm_hash(bytes, length);
}

/* SipHash */

static inline void sip_rounds(uint64_t state[4], int count) {
  for (int i = 0; i < count; i++) {
    state[0] += state[1];
    state[2] += state[3];
    state[1] = rotate_left(state[1], 13) ^ state[0];
    state[3] = rotate_left(state[3], 16) ^ state[2];
    state[0] = rotate_left(state[0], 32) + state[3];
    state[2] += state[1];
    state[1] = rotate_left(state[1], 17) ^ state[2];
    state[3] = rotate_left(state[3], 21) ^ state[0];
    state[2] = rotate_left(state[2], 32);
  }
}

static inline void sip_absorb(uint64_t state[4], uint64_t word) {
  state[3] ^= word;
  sip_rounds(state, 2);
  state[0] ^= word;
}

static uint64_t sip_hash(const char *bytes, size_t length, const uint64_t key[2]) {
  uint64_t state[] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                      key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
  size_t done = 0;
  for (; done + WORD <= length; done += WORD) {
    sip_absorb(state, word_at(bytes + done));
  }
  sip_absorb(state, number_at(bytes + done, length - done) | (uint64_t)length << 56);
  state[2] ^= 0xff;
  sip_rounds(state, 4);
  return state[0] ^ state[1] ^ state[2] ^ state[3];
}

/* MurmurHash */

static uint64_t murmur_hash(const char *bytes, size_t length, const uint64_t key[2]) {
  const uint64_t factor = KILN_MURMUR_FACTOR;
  uint64_t hash = key[0] ^ length * factor;
  size_t done = 0;
  for (; done + WORD <= length; done += WORD) {
    hash = (hash ^ fold_high_bits(word_at(bytes + done) * factor) * factor) * factor;
  }
  if (done < length) hash = (hash ^ number_at(bytes + done, length - done)) * factor;
  return fold_high_bits(fold_high_bits(hash) * factor);
}
// NOLINTEND(readability-magic-numbers)

kiln_keyed_hash *kiln_hash_named(const char *name) {
  if (name == NULL) return NULL;
  if (strcmp(name, "farm") == 0) return farm_hash;
  if (strcmp(name, "sip") == 0) return sip_hash;
  return strcmp(name, "murmur") == 0 ? murmur_hash : NULL;
}
