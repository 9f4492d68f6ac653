/* No primitive fuses a product, so it is made exact: in f64 for a narrower type, and as the sum of
   two numbers for f64 itself. */
#include "import/decompose/fused_multiply_add.h"

#include <math.h>

#include "import/decompose/elementwise.h"

typedef struct number_pair {
  kiln_value *high;
  kiln_value *low;
} number_pair;

/* Veltkamp's split gives two parts of 26 bits, whose products are exact. */
static number_pair split(kiln_builder *builder, kiln_value *x) {
  kiln_value *scaled = kiln_with_number(builder, KILN_OP_MUL, x, 0x1p27 + 1);
  kiln_value *high = kiln_sub(builder, scaled, kiln_sub(builder, scaled, x));
  return (number_pair){high, kiln_sub(builder, x, high)};
}

/* Dekker's product gives the rounded product and its error. */
static number_pair exact_product(kiln_builder *builder, kiln_value *a, kiln_value *b) {
  number_pair left = split(builder, a);
  number_pair right = split(builder, b);
  kiln_value *product = kiln_mul(builder, a, b);
  kiln_value *error = kiln_sub(builder, kiln_mul(builder, left.high, right.high), product);
  error = kiln_add(builder, error, kiln_mul(builder, left.high, right.low));
  error = kiln_add(builder, error, kiln_mul(builder, left.low, right.high));
  return (number_pair){product, kiln_add(builder, error, kiln_mul(builder, left.low, right.low))};
}

kiln_value *kiln_fused_multiply_add(kiln_builder *builder, kiln_value *a, kiln_value *b,
                                    kiln_value *c) {
  kiln_dtype dtype = a->type.dtype;
  if (dtype != KILN_F64) {
    kiln_value *product =
        kiln_mul(builder, kiln_cast(builder, a, KILN_F64), kiln_cast(builder, b, KILN_F64));
    return kiln_cast(builder, kiln_add(builder, product, kiln_cast(builder, c, KILN_F64)), dtype);
  }
  number_pair product = exact_product(builder, a, b);
  kiln_value *plain = kiln_add(builder, product.high, c);
  /* The error is not finite where a part overflows, and adding an error of 0 would lose a -0. */
  kiln_value *error = kiln_abs(builder, product.low);
  kiln_value *corrects = kiln_and(builder, kiln_is_positive(builder, error),
                                  kiln_with_number(builder, KILN_OP_LESS, error, INFINITY));
  return kiln_select(builder, corrects, kiln_add(builder, plain, product.low), plain);
}
