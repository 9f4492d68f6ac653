/* Conversions between element types. */
#include <float.h>
#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/tensorflow/call.h"

enum { F16_MANT_DIG = 11, BF16_MANT_DIG = 8 };

/* The casts for which TensorFlow heeds `Truncate`, and the bits of the fraction that each loses.
   The others round whatever it says. */
static const struct {
  kiln_dtype from;
  kiln_dtype to;
  int lost_bits;
} truncations[] = {
    {KILN_F64, KILN_F32, DBL_MANT_DIG - FLT_MANT_DIG},
    {KILN_F64, KILN_F16, DBL_MANT_DIG - F16_MANT_DIG},
    {KILN_F32, KILN_F16, FLT_MANT_DIG - F16_MANT_DIG},
    {KILN_F32, KILN_BF16, FLT_MANT_DIG - BF16_MANT_DIG},
};

/* A NaN is left alone, since clearing its bits could make it an infinity. */
static kiln_value *clear_low_bits(kiln_builder *builder, kiln_value *x, int count) {
  kiln_value *bits = kiln_bitcast(builder, x, x->type.dtype == KILN_F64 ? KILN_I64 : KILN_I32);
  bits = kiln_with_number(builder, KILN_OP_AND, bits, -(double)(INT64_C(1) << count));
  return kiln_select(builder, kiln_is_nan(builder, x), x,
                     kiln_bitcast(builder, bits, x->type.dtype));
}

static kiln_value *truncate_for(kiln_builder *builder, kiln_value *x, kiln_dtype dtype) {
  for (int i = 0; i < KILN_COUNT_OF(truncations); i++) {
    if (truncations[i].from != x->type.dtype || truncations[i].to != dtype) continue;
    return clear_low_bits(builder, x, truncations[i].lost_bits);
  }
  return x;
}

/* The primitive saturates. TensorFlow takes a float to a small integer type through a wider one, so
   that 256.0 wraps to a u8 of 0, and -1.0 to 255. */
static kiln_dtype integer_on_the_way_to(kiln_dtype dtype) {
  if (dtype == KILN_U32) return KILN_I64;
  return kiln_dtype_bits(dtype) < kiln_dtype_bits(KILN_I32) ? KILN_I32 : dtype;
}

/* On x86-64, TensorFlow turns a NaN, or a number that does not fit, into the lowest signed integer.
   Look-ups and hashes must see that very number. */
static kiln_value *float_to_integer(kiln_builder *builder, kiln_value *x, kiln_dtype dtype) {
  kiln_value *whole = kiln_cast(builder, x, dtype);
  /* A size that has passed through a float fits, and a select would hide it. */
  bool is_size = kiln_is_known(whole) && kiln_literal(whole) == NULL;
  if (dtype == KILN_U64 || is_size) return whole;
  double limit = ldexp(1, kiln_dtype_bits(dtype) - 1);
  kiln_value *fits = kiln_less(builder, x, kiln_number_like(builder, x, limit));
  kiln_value *lowest = kiln_cast(builder, kiln_number_like(builder, x, -INFINITY), dtype);
  return kiln_select(builder, fits, whole, lowest);
}

static kiln_value *import_cast(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_dtype dtype = tf_type(call, "DstT", KILN_NO_DTYPE);
  if (tf_truth(call, "Truncate", false)) x = truncate_for(builder, x, dtype);
  if (kiln_dtype_is(x->type.dtype, KILN_KIND_FLOAT) && kiln_dtype_is(dtype, KILN_KIND_INTEGER)) {
    x = float_to_integer(builder, x, integer_on_the_way_to(dtype));
  }
  return kiln_cast(builder, x, dtype);
}

static kiln_value *import_bitcast(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  if (x->type.dtype == KILN_STRING) kiln_raise(KILN_INVALID_MODEL, "it does not take strings");
  return kiln_bitcast(call->builder, x, tf_type(call, "type", KILN_NO_DTYPE));
}

const tf_op tf_cast_ops[] = {
    {"Cast", import_cast},
    {"Bitcast", import_bitcast},
    {0},
};
