/* A random tensor is a hash of a key and of each element's position, so it compiles and fuses like
   any other. The key comes from the node's seed and the trips of the loops around it, or else is
   drawn each time that the node runs. */
#include <math.h>

#include "import/indexing.h"
#include "import/normalize.h"
#include "import/onnx/ops.h"
#include "import/onnx/scope.h"

static kiln_value *word(kiln_builder *builder, uint64_t bits) {
  return kiln_scalar_constant(builder, KILN_U64, (kiln_scalar){.integer = (int64_t)bits});
}

static kiln_value *fold_high_bits(kiln_builder *builder, kiln_value *bits, int shift) {
  return kiln_xor(builder, bits, kiln_shift_right(builder, bits, word(builder, shift)));
}

/* The finalizer of SplitMix64. */
static kiln_value *scramble(kiln_builder *builder, kiln_value *bits) {
  bits = kiln_mul(builder, fold_high_bits(builder, bits, 30), word(builder, 0xBF58476D1CE4E5B9));
  bits = kiln_mul(builder, fold_high_bits(builder, bits, 27), word(builder, 0x94D049BB133111EB));
  return fold_high_bits(builder, bits, 31);
}

static kiln_value *seeded_key(kiln_builder *builder, kiln_region *region, uint64_t seed) {
  if (region->outer == NULL) return scramble(builder, word(builder, seed));
  kiln_value *outer = seeded_key(&region->outer->builder, region->outer, seed);
  kiln_value *key = kiln_region_capture(region, outer);
  if (region->trip == NULL) return key;
  return scramble(builder, kiln_add(builder, key, kiln_cast(builder, region->trip, KILN_U64)));
}

static kiln_value *random_bits(kiln_builder *builder, const onnx_node *node,
                               const kiln_shape *shape) {
  kiln_value *key;
  if (onnx_find_attribute(node, "seed") != NULL) {
    kiln_scalar seed = {.real = onnx_real(node, "seed", 0)};
    key = seeded_key(builder, onnx_region(builder, node), seed.integer);
  } else {
    key = kiln_build(builder, KILN_OP_RANDOM_KEY, NULL, 0, NULL);
  }
  kiln_value *positions =
      kiln_positions(builder, KILN_U64, kiln_shape_count(kiln_builder_sizes(builder), shape), 0, 1);
  kiln_value *steps = kiln_mul(builder, kiln_with_number(builder, KILN_OP_ADD, positions, 1),
                               word(builder, 0x9E3779B97F4A7C15));
  return kiln_reshape(builder, scramble(builder, kiln_add(builder, steps, key)), shape);
}

/* The top bits as a number in [0, 1). It takes only as many as `dtype` holds, so none rounds to 1.
 */
static kiln_value *fraction(kiln_builder *builder, kiln_value *bits, kiln_dtype dtype) {
  static const int digits[KILN_DTYPE_LIMIT] = {
      [KILN_F16] = 11, [KILN_BF16] = 8, [KILN_F32] = 24, [KILN_F64] = 53};
  if (digits[dtype] == 0) {
    kiln_raise(KILN_INVALID_MODEL, "expected a float type, but got %s", kiln_dtype_name(dtype));
  }
  kiln_value *top = kiln_shift_right(builder, bits, word(builder, 64 - digits[dtype]));
  return kiln_scale(builder, kiln_cast(builder, top, kiln_dtype_computed(dtype)),
                    ldexp(1, -digits[dtype]));
}

/* The ops whose names end in Like have an input. */
static kiln_type drawn_type(kiln_builder *builder, const onnx_node *node) {
  kiln_integers extents = onnx_integers(node, "shape");
  kiln_type type = {
      KILN_F32, kiln_shape_of_extents(kiln_builder_sizes(builder), extents.count, extents.items)};
  if (node->input_count > 0) type = onnx_input(node, 0)->type;
  type.dtype = onnx_dtype_attribute(node, "dtype", type.dtype);
  return type;
}

static kiln_value *rescaled(kiln_builder *builder, kiln_value *x, double scale, double offset,
                            kiln_dtype dtype) {
  return kiln_cast(builder,
                   kiln_with_number(builder, KILN_OP_ADD, kiln_scale(builder, x, scale), offset),
                   dtype);
}

static kiln_value *uniform(kiln_builder *builder, onnx_node *node) {
  kiln_type type = drawn_type(builder, node);
  double low = onnx_real(node, "low", 0);
  kiln_value *unit = fraction(builder, random_bits(builder, node, &type.shape), type.dtype);
  return rescaled(builder, unit, onnx_real(node, "high", 1) - low, low, type.dtype);
}

/* By the Box-Muller transform. */
static kiln_value *normal(kiln_builder *builder, onnx_node *node) {
  kiln_type type = drawn_type(builder, node);
  kiln_dtype computed = kiln_dtype_computed(type.dtype);
  kiln_value *bits = random_bits(builder, node, &type.shape);
  kiln_value *logarithm = kiln_log1p(builder, kiln_neg(builder, fraction(builder, bits, computed)));
  kiln_value *radius = kiln_sqrt(builder, kiln_scale(builder, logarithm, -2));
  kiln_value *angle =
      kiln_scale(builder, fraction(builder, scramble(builder, bits), computed), 2 * M_PI);
  kiln_value *standard = kiln_mul(builder, radius, kiln_cos(builder, angle));
  return rescaled(builder, standard, onnx_real(node, "scale", 1), onnx_real(node, "mean", 0),
                  type.dtype);
}

static kiln_value *bernoulli(kiln_builder *builder, onnx_node *node) {
  kiln_type type = drawn_type(builder, node);
  kiln_value *chances = kiln_widen(builder, onnx_input(node, 0));
  kiln_value *unit =
      fraction(builder, random_bits(builder, node, &type.shape), chances->type.dtype);
  return kiln_cast(builder, kiln_less(builder, unit, chances), type.dtype);
}

/* A draw counts the classes whose running weight it has passed. */
static kiln_value *multinomial(kiln_builder *builder, onnx_node *node) {
  kiln_value *scores = onnx_input(node, 0);
  kiln_expect_rank(scores, 2, "the input");
  kiln_integers classes = {1, {2}};
  kiln_value *weights = kiln_softmax(builder, kiln_insert_axis(builder, scores, 1), &classes);
  kiln_value *running = kiln_accumulate(builder, KILN_OP_ADD, weights, 2, false, false);
  kiln_shape shape = {
      3,
      {kiln_dimension(scores, 0), kiln_fixed_size(builder, onnx_integer(node, "sample_size", 1)),
       kiln_fixed_size(builder, 1)}};
  kiln_value *draws = fraction(builder, random_bits(builder, node, &shape), scores->type.dtype);
  draws = kiln_mul(builder, draws, kiln_reduce(builder, KILN_OP_MAX, running, &classes));
  kiln_value *passed = kiln_cast(builder, kiln_less_equal(builder, running, draws),
                                 onnx_dtype_attribute(node, "dtype", KILN_I32));
  return kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_ADD, passed, &classes), &classes);
}

const onnx_op onnx_random_ops[] = {
    {"Bernoulli", bernoulli},
    {"Multinomial", multinomial, ONNX_WIDENED},
    {"RandomNormal", normal},
    {"RandomNormalLike", normal},
    {"RandomUniform", uniform},
    {"RandomUniformLike", uniform},
    {NULL},
};
