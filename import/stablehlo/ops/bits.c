/* Ops that look at the bits of numbers. */
#include "import/stablehlo/ops/bits.h"

#include <math.h>

#include "import/stablehlo/ops.h"

static int bits_in(kiln_dtype dtype) {
  return dtype == KILN_BOOL ? 1 : kiln_dtype_bits(dtype);
}

static int width_of(const kiln_value *value) {
  return bits_in(value->type.dtype);
}

static kiln_dtype integer_like(kiln_dtype dtype, bool is_signed) {
  static const kiln_dtype by_bytes[][2] = {[1] = {KILN_U8, KILN_I8},
                                           [2] = {KILN_U16, KILN_I16},
                                           [4] = {KILN_U32, KILN_I32},
                                           [8] = {KILN_U64, KILN_I64}};
  return by_bytes[kiln_dtype_bytes(dtype)][is_signed];
}

kiln_dtype hlo_unsigned_like(kiln_dtype dtype) {
  return integer_like(dtype, false);
}

static kiln_value *as_integers(kiln_builder *builder, kiln_value *value, bool is_signed) {
  return kiln_bitcast(builder, value, integer_like(value->type.dtype, is_signed));
}

kiln_value *hlo_bits_like(kiln_builder *builder, const kiln_value *like, uint64_t bits) {
  return kiln_scalar_constant(builder, like->type.dtype, (kiln_scalar){.integer = (int64_t)bits});
}

static kiln_value *with_bits(kiln_builder *builder, kiln_op op, kiln_value *left, uint64_t right) {
  return kiln_binary(builder, op, left, hlo_bits_like(builder, left, right));
}

static uint64_t low_bits(int64_t count) {
  return ((uint64_t)1 << count) - 1;
}

/* The magnitude of a negative float counts the wrong way, so its bits are flipped. */
kiln_value *hlo_total_order(kiln_builder *builder, kiln_value *x) {
  kiln_value *bits = as_integers(builder, x, true);
  kiln_value *signs = with_bits(builder, KILN_OP_SHIFT_RIGHT, bits, width_of(x) - 1);
  return kiln_xor(builder, bits, with_bits(builder, KILN_OP_AND, signs, low_bits(width_of(x) - 1)));
}

static kiln_value *shift(kiln_builder *builder, hlo_node *node, kiln_op op, bool is_signed) {
  kiln_value_list operands = hlo_operand_range(node, 0, 2);
  hlo_unify_shapes(builder, operands);
  kiln_value *shifted = kiln_binary(builder, op, as_integers(builder, operands.items[0], is_signed),
                                    as_integers(builder, operands.items[1], is_signed));
  return kiln_bitcast(builder, shifted, operands.items[0]->type.dtype);
}

static kiln_value *shift_left(kiln_builder *builder, hlo_node *node) {
  bool is_signed = kiln_dtype_is(hlo_operand(node, 0)->type.dtype, KILN_KIND_SIGNED);
  return shift(builder, node, KILN_OP_SHIFT_LEFT, is_signed);
}

static kiln_value *shift_right_arithmetic(kiln_builder *builder, hlo_node *node) {
  return shift(builder, node, KILN_OP_SHIFT_RIGHT, true);
}

static kiln_value *shift_right_logical(kiln_builder *builder, hlo_node *node) {
  return shift(builder, node, KILN_OP_SHIFT_RIGHT, false);
}

/* Adds neighbouring groups of 1, 2, 4.. bits. */
static kiln_value *count_ones(kiln_builder *builder, kiln_value *bits) {
  for (int group = 1; group < width_of(bits); group *= 2) {
    uint64_t every_other_group = UINT64_MAX / (((uint64_t)1 << group) + 1);
    kiln_value *high = with_bits(builder, KILN_OP_SHIFT_RIGHT, bits, group);
    bits = kiln_add(builder, with_bits(builder, KILN_OP_AND, bits, every_other_group),
                    with_bits(builder, KILN_OP_AND, high, every_other_group));
  }
  return bits;
}

static kiln_value *population_count(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  return kiln_bitcast(builder, count_ones(builder, as_integers(builder, x, false)), x->type.dtype);
}

/* Sets every bit below the highest one, and counts the others. */
static kiln_value *count_leading_zeros(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_value *bits = as_integers(builder, x, false);
  for (int distance = 1; distance < width_of(x); distance *= 2) {
    bits = kiln_or(builder, bits, with_bits(builder, KILN_OP_SHIFT_RIGHT, bits, distance));
  }
  return kiln_bitcast(builder, count_ones(builder, kiln_not(builder, bits)), x->type.dtype);
}

/* Where each narrow part lies in a wide number, along a last axis. The lowest comes first. */
static kiln_value *part_shifts(kiln_builder *builder, kiln_dtype wide, int part_bits) {
  const kiln_size *count = kiln_fixed_size(builder, bits_in(wide) / part_bits);
  return kiln_scale(builder, kiln_positions(builder, wide, count, 0, 1), part_bits);
}

static kiln_value *split_into_parts(kiln_builder *builder, kiln_value *x, kiln_dtype dtype) {
  kiln_value *bits = kiln_insert_axis(builder, as_integers(builder, x, false), kiln_rank(x));
  bits = kiln_shift_right(builder, bits, part_shifts(builder, bits->type.dtype, bits_in(dtype)));
  if (dtype == KILN_BOOL) {
    return kiln_cast(builder, with_bits(builder, KILN_OP_AND, bits, 1), dtype);
  }
  return kiln_bitcast(builder, kiln_cast(builder, bits, hlo_unsigned_like(dtype)), dtype);
}

static kiln_value *join_parts(kiln_builder *builder, kiln_value *x, kiln_dtype dtype) {
  kiln_dtype wide = hlo_unsigned_like(dtype);
  kiln_integers last = {1, {kiln_axis(-1, kiln_rank(x))}};
  kiln_value *bits = x->type.dtype == KILN_BOOL ? x : as_integers(builder, x, false);
  bits = kiln_shift_left(builder, kiln_cast(builder, bits, wide),
                         part_shifts(builder, wide, width_of(x)));
  bits = kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_OR, bits, &last), &last);
  return kiln_bitcast(builder, bits, dtype);
}

static kiln_value *bitcast_convert(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_dtype dtype = hlo_result_type(node, 0)->dtype;
  if (bits_in(dtype) == width_of(x)) return kiln_bitcast(builder, x, dtype);
  if (bits_in(dtype) < width_of(x)) return split_into_parts(builder, x, dtype);
  return join_parts(builder, x, dtype);
}

static int mantissa_bits(kiln_dtype dtype) {
  static const int bits[KILN_DTYPE_LIMIT] = {
      [KILN_F16] = 10, [KILN_BF16] = 7, [KILN_F32] = 23, [KILN_F64] = 52};
  return bits[dtype];
}

/* Rounds away the low bits, with halves going to even. */
static kiln_value *round_mantissa(kiln_builder *builder, kiln_value *bits, int dropped) {
  kiln_value *last_kept = with_bits(builder, KILN_OP_SHIFT_RIGHT, bits, dropped);
  kiln_value *bias = with_bits(builder, KILN_OP_ADD, with_bits(builder, KILN_OP_AND, last_kept, 1),
                               low_bits(dropped - 1));
  return with_bits(builder, KILN_OP_AND, kiln_add(builder, bits, bias), ~low_bits(dropped));
}

/* What is too large for `kept` bits of exponent becomes infinite, and what is too small 0. */
static kiln_value *limit_exponent(kiln_builder *builder, kiln_value *bits, int mantissa, int kept) {
  int stored = width_of(bits) - 1 - mantissa;
  uint64_t mask = low_bits(stored) << mantissa;
  uint64_t highest = (low_bits(stored - 1) + low_bits(kept - 1)) << mantissa;
  uint64_t vanishing = (low_bits(stored - 1) - low_bits(kept - 1)) << mantissa;
  kiln_value *exponent = with_bits(builder, KILN_OP_AND, bits, mask);
  kiln_value *zero = with_bits(builder, KILN_OP_AND, bits, (uint64_t)1 << (width_of(bits) - 1));
  bits = kiln_select(builder, with_bits(builder, KILN_OP_LESS_EQUAL, exponent, highest), bits,
                     with_bits(builder, KILN_OP_OR, zero, mask));
  return kiln_select(builder, with_bits(builder, KILN_OP_LESS_EQUAL, exponent, vanishing), zero,
                     bits);
}

static kiln_value *reduce_precision(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_expect_floats(x);
  int64_t kept_exponent = hlo_integer(node, "exponent_bits");
  int64_t kept_mantissa = hlo_integer(node, "mantissa_bits");
  hlo_expect(kept_exponent >= 1 && kept_mantissa >= 0, "a format with an exponent");
  int mantissa = mantissa_bits(x->type.dtype);
  kiln_value *bits = as_integers(builder, x, false);
  if (kept_mantissa < mantissa) bits = round_mantissa(builder, bits, mantissa - (int)kept_mantissa);
  if (kept_exponent < width_of(x) - 1 - mantissa) {
    bits = limit_exponent(builder, bits, mantissa, (int)kept_exponent);
  }
  /* A format without a mantissa has no NaN. */
  kiln_value *for_nan = kept_mantissa > 0 ? x : kiln_number_like(builder, x, INFINITY);
  return kiln_select(builder, kiln_is_nan(builder, x), for_nan,
                     kiln_bitcast(builder, bits, x->type.dtype));
}

const hlo_op hlo_bits_ops[] = {
    {"shift_left", shift_left},
    {"shift_right_arithmetic", shift_right_arithmetic},
    {"shift_right_logical", shift_right_logical},
    {"popcnt", population_count},
    {"count_leading_zeros", count_leading_zeros},
    {"bitcast_convert", bitcast_convert},
    {"reduce_precision", reduce_precision, {"exponent_bits mantissa_bits"}},
    {NULL},
};
