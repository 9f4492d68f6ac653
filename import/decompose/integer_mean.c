#include "import/decompose/integer_mean.h"

enum { HALF_BITS = 32 };

kiln_integer_parts kiln_cut_integers(kiln_builder *builder, kiln_value *terms) {
  kiln_dtype dtype = terms->type.dtype;
  if (kiln_dtype_bits(dtype) <= HALF_BITS) {
    return (kiln_integer_parts){dtype, 1, {kiln_cast(builder, terms, KILN_I64)}};
  }
  kiln_value *low = kiln_with_number(builder, KILN_OP_AND, terms, UINT32_MAX);
  kiln_value *high = kiln_with_number(builder, KILN_OP_SHIFT_RIGHT, terms, HALF_BITS);
  return (kiln_integer_parts){
      dtype, 2, {kiln_cast(builder, low, KILN_I64), kiln_cast(builder, high, KILN_I64)}};
}

typedef struct division {
  kiln_value *quotient; /* Rounded down. */
  kiln_value *remainder;
} division;

static division divide(kiln_builder *builder, kiln_value *dividend, kiln_value *divisor) {
  kiln_value *remainder = kiln_floor_mod(builder, dividend, divisor);
  return (division){kiln_div(builder, kiln_sub(builder, dividend, remainder), divisor), remainder};
}

/* In u64, where it wraps to the right bits for either sign. */
static kiln_value *join_halves(kiln_builder *builder, kiln_value *high, kiln_value *low) {
  high =
      kiln_with_number(builder, KILN_OP_SHIFT_LEFT, kiln_cast(builder, high, KILN_U64), HALF_BITS);
  return kiln_add(builder, high, kiln_cast(builder, low, KILN_U64));
}

/* A long division, whose digits are the parts. */
static division divide_parts(kiln_builder *builder, const kiln_integer_parts *sums,
                             kiln_value *count) {
  division result = divide(builder, sums->items[sums->count - 1], count);
  if (sums->count > 1) {
    division high = result;
    result = divide(builder, join_halves(builder, high.remainder, sums->items[0]),
                    kiln_cast(builder, count, KILN_U64));
    result.quotient = join_halves(builder, high.quotient, result.quotient);
  }
  result.quotient = kiln_cast(builder, result.quotient, sums->dtype);
  return result;
}

kiln_value *kiln_floored_mean(kiln_builder *builder, const kiln_integer_parts *sums,
                              kiln_value *count) {
  return divide_parts(builder, sums, count).quotient;
}

kiln_value *kiln_truncated_mean(kiln_builder *builder, const kiln_integer_parts *sums,
                                kiln_value *count) {
  division mean = divide_parts(builder, sums, count);
  kiln_value *is_negative = kiln_with_number(builder, KILN_OP_LESS, mean.quotient, 0);
  kiln_value *rounds_up = kiln_and(builder, is_negative, kiln_is_positive(builder, mean.remainder));
  return kiln_add(builder, mean.quotient, kiln_cast(builder, rounds_up, sums->dtype));
}
