/* Random numbers from Philox 4x32-10, so that a stateless op gives what it does in TensorFlow. A
   stateful op takes its key from its seeds, or draws a new one each time if it has none. */
#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/random.h"
#include "import/tensorflow/call.h"

enum { WORDS = 4, WORD_BITS = 32, ROUNDS = 10, FRACTION_BITS = 23 };
enum { PHILOX = 1, AUTOMATIC = 3 };
enum { UNIFORM, NORMAL };

static const uint32_t MULTIPLIERS[] = {0xD2511F53, 0xCD9E8D57};
static const uint32_t KEY_STEPS[] = {0x9E3779B9, 0xBB67AE85};
static const uint64_t SEEDING_KEY = 0x02461E293EC8F720;

/* The least number whose logarithm a normal sample is made from. */
static const double LEAST_UNIFORM = 1e-7;

/* Two u32 words. */
typedef struct pair {
  kiln_value *low;
  kiln_value *high;
} pair;

static pair split(kiln_builder *builder, kiln_value *wide) {
  kiln_value *high = kiln_with_number(builder, KILN_OP_SHIFT_RIGHT, wide, WORD_BITS);
  return (pair){kiln_cast(builder, wide, KILN_U32), kiln_cast(builder, high, KILN_U32)};
}

static kiln_value *join(kiln_builder *builder, pair words) {
  kiln_value *high = kiln_cast(builder, words.high, KILN_U64);
  return kiln_or(builder, kiln_cast(builder, words.low, KILN_U64),
                 kiln_with_number(builder, KILN_OP_SHIFT_LEFT, high, WORD_BITS));
}

static pair multiply(kiln_builder *builder, kiln_value *word, uint32_t factor) {
  return split(builder, kiln_scale(builder, kiln_cast(builder, word, KILN_U64), factor));
}

/* Scrambles the two halves of a counter in place. */
static void philox(kiln_builder *builder, pair key, pair *first, pair *second) {
  for (int round = 0; round < ROUNDS; round++) {
    pair left = multiply(builder, first->low, MULTIPLIERS[0]);
    pair right = multiply(builder, second->low, MULTIPLIERS[1]);
    *first =
        (pair){kiln_xor(builder, right.high, kiln_xor(builder, first->high, key.low)), right.low};
    *second =
        (pair){kiln_xor(builder, left.high, kiln_xor(builder, second->high, key.high)), left.low};
    key = (pair){kiln_with_number(builder, KILN_OP_ADD, key.low, KEY_STEPS[0]),
                 kiln_with_number(builder, KILN_OP_ADD, key.high, KEY_STEPS[1])};
  }
}

/* Element `i` of an input, as a u64 vector of one. */
static kiln_value *wide_element(tf_call *call, int position, int i) {
  kiln_builder *builder = call->builder;
  kiln_value *all = kiln_cast(builder, kiln_flatten(builder, tf_input(call, position)), KILN_U64);
  return kiln_slice_axis(builder, all, 0, kiln_fixed_size(builder, i), kiln_fixed_size(builder, 1),
                         1);
}

static kiln_value *import_key_and_counter(tf_call *call) {
  kiln_builder *builder = call->builder;
  pair key = split(builder, wide_element(call, 0, 0));
  pair stream = split(builder, wide_element(call, 0, 1));
  philox(builder, split(builder, kiln_u64_constant(builder, SEEDING_KEY)), &key, &stream);
  tf_give(call, join(builder, key));
  kiln_value *halves[] = {kiln_raise_rank(builder, kiln_u64_constant(builder, 0), 1),
                          join(builder, stream)};
  return kiln_concat(builder, halves, KILN_COUNT_OF(halves), 0);
}

static kiln_value *to_fraction(kiln_builder *builder, kiln_value *word) {
  kiln_value *bits = kiln_with_number(builder, KILN_OP_AND, word, exp2(FRACTION_BITS) - 1);
  return kiln_scale(builder, kiln_cast(builder, bits, KILN_F32), exp2(-FRACTION_BITS));
}

/* Two f32 samples. The normal ones come from the transform of Box and Muller. */
static void draw(tf_call *call, pair words, kiln_value **out_samples) {
  kiln_builder *builder = call->builder;
  out_samples[0] = to_fraction(builder, words.low);
  out_samples[1] = to_fraction(builder, words.high);
  if (call->variant == UNIFORM) return;
  kiln_value *positive = kiln_with_number(builder, KILN_OP_MAX, out_samples[0], LEAST_UNIFORM);
  kiln_value *radius = kiln_sqrt(builder, kiln_scale(builder, kiln_log(builder, positive), -2));
  kiln_value *angle = kiln_scale(builder, out_samples[1], 2 * M_PI);
  out_samples[0] = kiln_mul(builder, kiln_sin(builder, angle), radius);
  out_samples[1] = kiln_mul(builder, kiln_cos(builder, angle), radius);
}

/* Each step of the counter, from `start` in `stream`, gives four samples. */
static kiln_value *sample(tf_call *call, kiln_value *key, kiln_value *start, kiln_value *stream) {
  kiln_builder *builder = call->builder;
  if (tf_type(call, "dtype", KILN_F32) != KILN_F32) {
    kiln_raise(KILN_UNSUPPORTED, "only f32 random numbers are supported");
  }
  kiln_shape shape = tf_sizes(call, 0, 0);
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &shape);
  kiln_value *steps = kiln_positions(builder, KILN_U64, kiln_size_ceil_over(count, WORDS), 0, 1);
  pair first = split(builder, kiln_add(builder, start, steps));
  pair second = split(builder, stream);
  philox(builder, split(builder, key), &first, &second);
  kiln_value *samples[WORDS];
  draw(call, first, &samples[0]);
  draw(call, second, &samples[2]);
  kiln_value *all = kiln_flatten(builder, kiln_stack(builder, samples, WORDS, 1));
  all = kiln_slice_axis(builder, all, 0, kiln_fixed_size(builder, 0), count, 1);
  return kiln_reshape(builder, all, &shape);
}

static kiln_value *import_stateless(tf_call *call) {
  int64_t algorithm = tf_constant_integer(call, 3);
  if (algorithm != PHILOX && algorithm != AUTOMATIC) {
    kiln_raise(KILN_UNSUPPORTED, "only the Philox algorithm is supported");
  }
  return sample(call, wide_element(call, 1, 0), wide_element(call, 2, 0), wide_element(call, 2, 1));
}

/* TensorFlow goes on along the stream that the second seed names. Here each later occasion has a
   stream of its own, so that no op needs a counter. */
static kiln_value *import_stateful(tf_call *call) {
  kiln_builder *builder = call->builder;
  int64_t first_seed = tf_integer(call, "seed", 0);
  int64_t second_seed = tf_integer(call, "seed2", 0);
  kiln_value *zero = kiln_u64_constant(builder, 0);
  if (first_seed == 0 && second_seed == 0) {
    return sample(call, kiln_build(builder, KILN_OP_RANDOM_KEY, NULL, 0, NULL), zero, zero);
  }
  kiln_value *stream = kiln_add(builder, kiln_u64_constant(builder, second_seed),
                                kiln_occasion(call->site.place->region));
  return sample(call, kiln_u64_constant(builder, first_seed), zero, stream);
}

const tf_op tf_random_ops[] = {
    {"RandomUniform", import_stateful, UNIFORM},
    {"RandomStandardNormal", import_stateful, NORMAL},
    {"StatelessRandomGetKeyCounter", import_key_and_counter, .outputs = "key counter"},
    {"StatelessRandomUniformV2", import_stateless, UNIFORM},
    {"StatelessRandomNormalV2", import_stateless, NORMAL},
    {0},
};
