/* Means, softmax and normalizations. Reduced axes stay as size 1. Callers widen 16-bit floats. */
#ifndef KILN_IMPORT_DECOMPOSE_NORMALIZATION_H
#define KILN_IMPORT_DECOMPOSE_NORMALIZATION_H

#include "import/decompose/elementwise.h"

/* That of integers is exact, and rounded towards zero. */
kiln_value *kiln_mean(kiln_builder *builder, kiln_value *x, const kiln_integers *axes);

kiln_value *kiln_log_sum_exp(kiln_builder *builder, kiln_value *x, const kiln_integers *axes);
kiln_value *kiln_softmax(kiln_builder *builder, kiln_value *x, const kiln_integers *axes);
kiln_value *kiln_log_softmax(kiln_builder *builder, kiln_value *x, const kiln_integers *axes);

/* The i64 position of the min or max (`combiner`): the first of equals, or the last. */
kiln_value *kiln_arg_reduce(kiln_builder *builder, kiln_op combiner, kiln_value *x, int axis,
                            bool takes_last);

/* 1 / sqrt(variance + epsilon) */
kiln_value *kiln_inverse_deviation(kiln_builder *builder, kiln_value *variance, double epsilon);

typedef struct kiln_normalized {
  kiln_value *result;
  kiln_value *mean;
  kiln_value *variance;
  kiln_value *inverse_deviation;
} kiln_normalized;

/* To mean 0 and variance 1. It takes two passes, so that a large mean costs no accuracy. */
kiln_normalized kiln_standardize(kiln_builder *builder, kiln_value *x, const kiln_integers *axes,
                                 double epsilon);

/* Standardizes each of `groups` runs of the channels of [N, C, spatial..]. Only the statistics are
   reshaped, so the layout pass can still put the channels last. */
kiln_value *kiln_standardize_groups(kiln_builder *builder, kiln_value *x, const kiln_size *groups,
                                    double epsilon);

/* To a mean square of 1. The `mean` is NULL. */
kiln_normalized kiln_rms_normalize(kiln_builder *builder, kiln_value *x, const kiln_integers *axes,
                                   double epsilon);

/* With given statistics, as one multiplication and one addition for each element of `x`. */
kiln_value *kiln_batch_normalize(kiln_builder *builder, kiln_value *x, kiln_value *mean,
                                 kiln_value *variance, kiln_value *scale, kiln_value *bias,
                                 double epsilon);

#endif
