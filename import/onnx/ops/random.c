/* A random tensor is a hash of a key and of each element's position, so it compiles and fuses like
   any other. The key comes from the node's seed, the run and the trips of the loops around it, or
   else is drawn each time that the node runs. */
#include <math.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "import/decompose/indexing.h"
#include "import/decompose/normalization.h"
#include "import/decompose/random.h"
#include "import/onnx/ops.h"
#include "import/onnx/scope.h"

/* Nodes with one seed draw the same numbers, as in ONNX Runtime. But tf2onnx gives the seed 0 to
   all ops that had none, and two dropouts must not share a mask. There the node's name is the seed.
 */
static uint64_t seed_of(const onnx_node *node) {
  kiln_scalar seed = {.real = onnx_real(node, "seed", 0)};
  if (seed.real != 0 || node->name == NULL) return (uint64_t)seed.integer;
  return XXH3_64bits(node->name, strlen(node->name));
}

static kiln_value *key_of(kiln_builder *builder, const onnx_node *node) {
  if (onnx_find_attribute(node, "seed") == NULL) {
    return kiln_build(builder, KILN_OP_RANDOM_KEY, NULL, 0, NULL);
  }
  kiln_value *seed = kiln_scramble(builder, kiln_u64_constant(builder, seed_of(node)));
  return kiln_scramble(builder, kiln_add(builder, seed, kiln_occasion(onnx_region(builder, node))));
}

static kiln_value *random_bits(kiln_builder *builder, const onnx_node *node,
                               const kiln_shape *shape) {
  kiln_value *key = key_of(builder, node);
  kiln_value *positions =
      kiln_positions(builder, KILN_U64, kiln_shape_count(kiln_builder_sizes(builder), shape), 0, 1);
  kiln_value *steps = kiln_mul(builder, kiln_with_number(builder, KILN_OP_ADD, positions, 1),
                               kiln_u64_constant(builder, 0x9E3779B97F4A7C15));
  return kiln_reshape(builder, kiln_scramble(builder, kiln_add(builder, steps, key)), shape);
}

/* The top bits as a number in [0, 1). It takes only as many as `dtype` holds, so none rounds to 1.
 */
static kiln_value *fraction(kiln_builder *builder, kiln_value *bits, kiln_dtype dtype) {
  static const int digits[KILN_DTYPE_LIMIT] = {
      [KILN_F16] = 11, [KILN_BF16] = 8, [KILN_F32] = 24, [KILN_F64] = 53};
  if (digits[dtype] == 0) {
    kiln_raise(KILN_INVALID_MODEL, "expected a float type, but got %s", kiln_dtype_name(dtype));
  }
  kiln_value *top = kiln_shift_right(builder, bits, kiln_u64_constant(builder, 64 - digits[dtype]));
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
      kiln_scale(builder, fraction(builder, kiln_scramble(builder, bits), computed), 2 * M_PI);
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
