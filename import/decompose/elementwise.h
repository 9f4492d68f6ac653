/* Elementwise functions that are a few primitives each. NaN passes through all of them. */
#ifndef KILN_IMPORT_DECOMPOSE_ELEMENTWISE_H
#define KILN_IMPORT_DECOMPOSE_ELEMENTWISE_H

#include "import/common/shapes.h"

/* A binary primitive with a number on its right. */
kiln_value *kiln_with_number(kiln_builder *builder, kiln_op op, kiln_value *left, double right);

/* These build nothing for a factor of 1, or an addend of NULL. */
kiln_value *kiln_scale(kiln_builder *builder, kiln_value *x, double factor);
kiln_value *kiln_add_optional(kiln_builder *builder, kiln_value *x, kiln_value *addend);

kiln_value *kiln_reciprocal(kiln_builder *builder, kiln_value *x);
kiln_value *kiln_sign(kiln_builder *builder, kiln_value *x);
kiln_value *kiln_is_nan(kiln_builder *builder, kiln_value *x);
kiln_value *kiln_is_positive(kiln_builder *builder, kiln_value *x);
kiln_value *kiln_clamp(kiln_builder *builder, kiln_value *x, double low, double high);

/* The least normal number of the type that `x` is computed in. */
double kiln_least_normal(const kiln_value *x);

/* Rounded correctly even if a pass multiplies by the reciprocal, so whole quotients stay whole. */
kiln_value *kiln_exact_quotient(kiln_builder *builder, kiln_value *dividend, kiln_value *divisor);

/* The remainder that has the divisor's sign. */
kiln_value *kiln_floor_mod(kiln_builder *builder, kiln_value *dividend, kiln_value *divisor);

/* In the base's type, for any two number types. An integer power of an integer is exact. */
kiln_value *kiln_power(kiln_builder *builder, kiln_value *base, kiln_value *exponent);

/* Activations */

kiln_value *kiln_relu(kiln_builder *builder, kiln_value *x);
kiln_value *kiln_leaky_relu(kiln_builder *builder, kiln_value *x, kiln_value *slope);
kiln_value *kiln_thresholded_relu(kiln_builder *builder, kiln_value *x, double threshold);
kiln_value *kiln_elu(kiln_builder *builder, kiln_value *x, double alpha);
kiln_value *kiln_hard_sigmoid(kiln_builder *builder, kiln_value *x, double slope, double offset);
kiln_value *kiln_softplus(kiln_builder *builder, kiln_value *x);
kiln_value *kiln_softsign(kiln_builder *builder, kiln_value *x);
kiln_value *kiln_swish(kiln_builder *builder, kiln_value *x, double steepness);
kiln_value *kiln_gelu(kiln_builder *builder, kiln_value *x, bool through_tanh);

#endif
