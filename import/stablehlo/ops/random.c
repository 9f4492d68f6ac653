/* Random numbers. StableHLO leaves open which bits a state gives, and Kiln gives those of XLA on
   the CPU. Philox and Threefry are from Salmon et al., "Parallel random numbers: as easy as 1, 2,
   3". JAX's default keys need none of this, as it writes their rounds out. */
#include "import/decompose/random.h"

#include <math.h>

#include "import/stablehlo/ops.h"
#include "import/stablehlo/ops/bits.h"

enum { WORD_BITS = 32 };

static kiln_value *low_word(kiln_builder *builder, kiln_value *wide) {
  return kiln_cast(builder, wide, KILN_U32);
}

static kiln_value *high_word(kiln_builder *builder, kiln_value *wide) {
  return low_word(builder, kiln_with_number(builder, KILN_OP_SHIFT_RIGHT, wide, WORD_BITS));
}

static kiln_value *join_words(kiln_builder *builder, kiln_value *low, kiln_value *high) {
  high =
      kiln_with_number(builder, KILN_OP_SHIFT_LEFT, kiln_cast(builder, high, KILN_U64), WORD_BITS);
  return kiln_or(builder, kiln_cast(builder, low, KILN_U64), high);
}

/* Scalars of u64. Threefry counts in `low` alone. */
typedef struct generator {
  kiln_value *key;
  kiln_value *low;
  kiln_value *high;
} generator;

/* The state that lies `steps` later. */
static generator advanced(kiln_builder *builder, generator state, kiln_value *steps) {
  kiln_value *low = kiln_add(builder, state.low, steps);
  kiln_value *carry = kiln_cast(builder, kiln_less(builder, low, state.low), KILN_U64);
  return (generator){state.key, low, kiln_add(builder, state.high, carry)};
}

/* Gives the next `count` states, and moves past them. */
static generator take_states(kiln_builder *builder, generator *state, const kiln_size *count) {
  generator taken = advanced(builder, *state, kiln_positions(builder, KILN_U64, count, 0, 1));
  *state = advanced(builder, *state, kiln_size_value(builder, count, KILN_U64));
  return taken;
}

static void philox_rounds(kiln_builder *builder, generator states, kiln_value *words[4]) {
  enum { ROUNDS = 10 };
  static const uint32_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
  static const uint32_t key_steps[] = {0x9E3779B9, 0xBB67AE85};
  kiln_value *key[] = {low_word(builder, states.key), high_word(builder, states.key)};
  words[0] = low_word(builder, states.low);
  words[1] = high_word(builder, states.low);
  words[2] = low_word(builder, states.high);
  words[3] = high_word(builder, states.high);
  for (int round = 0; round < ROUNDS; round++) {
    kiln_value *products[2];
    for (int i = 0; i < 2; i++) {
      products[i] = kiln_scale(builder, kiln_cast(builder, words[2 * i], KILN_U64), multipliers[i]);
    }
    for (int i = 0; i < 2; i++) {
      kiln_value *mixed = kiln_xor(builder, high_word(builder, products[1 - i]), words[2 * i + 1]);
      words[2 * i] = kiln_xor(builder, mixed, key[i]);
      words[2 * i + 1] = low_word(builder, products[1 - i]);
      key[i] = kiln_with_number(builder, KILN_OP_ADD, key[i], key_steps[i]);
    }
  }
}

static kiln_value *philox(kiln_builder *builder, generator *state, const kiln_shape *shape,
                          bool is_wide) {
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), shape);
  int per_state = is_wide ? 2 : 4;
  kiln_value *words[4];
  philox_rounds(builder, take_states(builder, state, kiln_size_ceil_over(count, per_state)), words);
  for (int i = 0; is_wide && i < per_state; i++) {
    words[i] = join_words(builder, words[2 * i], words[2 * i + 1]);
  }
  kiln_value *all = kiln_flatten(builder, kiln_stack(builder, words, per_state, 1));
  all = kiln_slice_axis(builder, all, 0, kiln_fixed_size(builder, 0), count, 1);
  return kiln_reshape(builder, all, shape);
}

static void threefry_rounds(kiln_builder *builder, generator states, kiln_value *words[2]) {
  enum { INJECTIONS = 5, ROUNDS_BETWEEN = 4, KEY_PARITY = 0x1BD11BDA };
  static const int rotations[2][ROUNDS_BETWEEN] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  kiln_value *keys[3] = {low_word(builder, states.key), high_word(builder, states.key)};
  keys[2] = kiln_with_number(builder, KILN_OP_XOR, kiln_xor(builder, keys[0], keys[1]), KEY_PARITY);
  words[0] = kiln_add(builder, low_word(builder, states.low), keys[0]);
  words[1] = kiln_add(builder, high_word(builder, states.low), keys[1]);
  for (int i = 0; i < INJECTIONS; i++) {
    for (int round = 0; round < ROUNDS_BETWEEN; round++) {
      int bits = rotations[i % 2][round];
      kiln_value *up = kiln_with_number(builder, KILN_OP_SHIFT_LEFT, words[1], bits);
      kiln_value *down = kiln_with_number(builder, KILN_OP_SHIFT_RIGHT, words[1], WORD_BITS - bits);
      words[0] = kiln_add(builder, words[0], words[1]);
      words[1] = kiln_xor(builder, words[0], kiln_or(builder, up, down));
    }
    words[0] = kiln_add(builder, words[0], keys[(i + 1) % 3]);
    words[1] = kiln_add(builder, words[1],
                        kiln_with_number(builder, KILN_OP_ADD, keys[(i + 2) % 3], i + 1));
  }
}

/* The two words of a state are neighbours along the first even axis, or else the longest. */
static int paired_axis(const kiln_shape *shape) {
  int longest = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (kiln_size_is_multiple(shape->sizes[axis], 2)) return axis;
    if (shape->sizes[axis]->bounds.high > shape->sizes[longest]->bounds.high) longest = axis;
  }
  return longest;
}

static kiln_value *threefry(kiln_builder *builder, generator *state, const kiln_shape *shape,
                            bool is_wide) {
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  kiln_shape whole = shape->rank > 0 ? *shape : (kiln_shape){1, {kiln_fixed_size(builder, 1)}};
  kiln_shape half = whole;
  int axis = paired_axis(&whole);
  if (!is_wide) half.sizes[axis] = kiln_size_ceil_over(half.sizes[axis], 2);
  kiln_value *words[2];
  threefry_rounds(builder, take_states(builder, state, kiln_shape_count(sizes, &half)), words);
  if (is_wide) return kiln_reshape(builder, join_words(builder, words[0], words[1]), shape);
  for (int i = 0; i < 2; i++) {
    words[i] = kiln_reshape(builder, words[i], &half);
  }
  kiln_value *all =
      kiln_merge_axes(builder, kiln_stack(builder, words, 2, axis + 1), axis, axis + 2);
  all = kiln_slice_axis(builder, all, axis, kiln_fixed_size(builder, 0), whole.sizes[axis], 1);
  return kiln_reshape(builder, all, shape);
}

static kiln_value *generate_bits(kiln_builder *builder, hlo_node *node) {
  enum { THREE_FRY = 1 };
  kiln_value *given = hlo_operand(node, 0);
  kiln_expect_rank(given, 1, "the state");
  int count = kiln_size_is(kiln_dimension(given, 0), 3) ? 3 : 2;
  hlo_expect(given->type.dtype == KILN_U64, "a state of u64");
  kiln_value *key = kiln_entry(builder, given, 0, 0, count);
  generator state = {key, kiln_entry(builder, given, 0, 1, count),
                     count == 3 ? kiln_entry(builder, given, 0, 2, count) : key};
  kiln_shape shape = node->operands.count == 1
                         ? hlo_static_result_shape(node, 1)
                         : kiln_value_as_shape(builder, hlo_operand(node, 1), 0);
  kiln_dtype dtype = hlo_result_dtype(node, 1);
  bool is_wide = kiln_dtype_bits(dtype) > WORD_BITS;
  kiln_value *bits = hlo_integer(node, "rng_algorithm") == THREE_FRY
                         ? threefry(builder, &state, &shape, is_wide)
                         : philox(builder, &state, &shape, is_wide);
  hlo_add_result(node, kiln_stack(builder, (kiln_value *[]){key, state.low, state.high}, count, 0));
  hlo_add_result(node,
                 kiln_bitcast(builder, kiln_cast(builder, bits, hlo_unsigned_like(dtype)), dtype));
  return NULL;
}

/* `rng` has no state, and gives other numbers on each run. */

static kiln_value *fresh_bits(kiln_builder *builder, const kiln_shape *shape) {
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), shape);
  kiln_value *counters = kiln_add(builder, kiln_positions(builder, KILN_U64, count, 0, 1),
                                  kiln_build(builder, KILN_OP_RANDOM_KEY, NULL, 0, NULL));
  return kiln_reshape(builder, kiln_scramble(builder, counters), shape);
}

/* An f64 from 0 up to, but not, 1. */
static kiln_value *fresh_fractions(kiln_builder *builder, const kiln_shape *shape) {
  enum { FRACTION_BITS = 53 };
  kiln_value *bits = kiln_with_number(builder, KILN_OP_SHIFT_RIGHT, fresh_bits(builder, shape),
                                      64 - FRACTION_BITS);
  return kiln_scale(builder, kiln_cast(builder, bits, KILN_F64), ldexp(1, -FRACTION_BITS));
}

/* By the transform of Box and Muller. */
static kiln_value *fresh_normals(kiln_builder *builder, const kiln_shape *shape) {
  kiln_value *logarithm = kiln_log1p(builder, kiln_neg(builder, fresh_fractions(builder, shape)));
  kiln_value *radius = kiln_sqrt(builder, kiln_scale(builder, logarithm, -2));
  kiln_value *angle = kiln_scale(builder, fresh_fractions(builder, shape), 2 * M_PI);
  return kiln_mul(builder, radius, kiln_cos(builder, angle));
}

static kiln_value *sample(kiln_builder *builder, hlo_node *node) {
  enum { NORMAL = 2 };
  kiln_dtype dtype = hlo_result_dtype(node, 0);
  kiln_shape shape = kiln_value_as_shape(builder, hlo_operand(node, 2), 0);
  bool is_float = kiln_dtype_is(dtype, KILN_KIND_FLOAT);
  kiln_value *a = kiln_cast(builder, hlo_operand(node, 0), is_float ? KILN_F64 : KILN_U64);
  kiln_value *b = kiln_cast(builder, hlo_operand(node, 1), a->type.dtype);
  if (is_float && hlo_integer(node, "rng_distribution") == NORMAL) {
    kiln_value *deviations = kiln_mul(builder, fresh_normals(builder, &shape), b);
    return kiln_cast(builder, kiln_add(builder, a, deviations), dtype);
  }
  kiln_value *range = kiln_sub(builder, b, a);
  kiln_value *offsets = is_float ? kiln_mul(builder, fresh_fractions(builder, &shape), range)
                                 : kiln_rem(builder, fresh_bits(builder, &shape), range);
  kiln_value *numbers = kiln_cast(builder, kiln_add(builder, a, offsets), dtype);
  /* Rounding may reach the upper end, which is not in the range. */
  return kiln_select(builder, kiln_less(builder, numbers, hlo_operand(node, 1)), numbers,
                     hlo_operand(node, 0));
}

const hlo_op hlo_random_ops[] = {
    {"rng_bit_generator", generate_bits, {"rng_algorithm"}},
    {"@stablehlo.dynamic_rng_bit_generator", generate_bits},
    {"rng", sample, {"rng_distribution"}},
    {NULL},
};
