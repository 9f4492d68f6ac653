#include "import/decompose/normalization.h"

#include <math.h>

#include "import/decompose/integer_mean.h"

static kiln_value *integer_mean(kiln_builder *builder, kiln_value *x, const kiln_integers *axes,
                                const kiln_size *count) {
  kiln_integer_parts sums = kiln_cut_integers(builder, x);
  for (int i = 0; i < sums.count; i++) {
    sums.items[i] = kiln_reduce(builder, KILN_OP_ADD, sums.items[i], axes);
  }
  return kiln_truncated_mean(builder, &sums, kiln_size_value(builder, count, KILN_I64));
}

kiln_value *kiln_mean(kiln_builder *builder, kiln_value *x, const kiln_integers *axes) {
  const kiln_size *count = kiln_fixed_size(builder, 1);
  for (int i = 0; i < axes->count; i++) {
    count = kiln_size_multiply(count, kiln_dimension(x, axes->items[i]));
  }
  if (kiln_dtype_is(x->type.dtype, KILN_KIND_INTEGER)) return integer_mean(builder, x, axes, count);
  kiln_value *sum = kiln_reduce(builder, KILN_OP_ADD, x, axes);
  if (kiln_size_is(count, 1)) return sum;
  return kiln_div(builder, sum, kiln_size_value(builder, count, x->type.dtype));
}

/* An infinite maximum is not subtracted, since that would turn the result into NaN. */
kiln_value *kiln_log_sum_exp(kiln_builder *builder, kiln_value *x, const kiln_integers *axes) {
  kiln_value *peak = kiln_reduce(builder, KILN_OP_MAX, x, axes);
  kiln_value *is_finite =
      kiln_with_number(builder, KILN_OP_LESS, kiln_abs(builder, peak), INFINITY);
  kiln_value *shift = kiln_select(builder, is_finite, peak, kiln_number_like(builder, x, 0));
  kiln_value *terms = kiln_exp(builder, kiln_sub(builder, x, shift));
  return kiln_add(builder, kiln_log(builder, kiln_reduce(builder, KILN_OP_ADD, terms, axes)),
                  shift);
}

static kiln_value *below_peak(kiln_builder *builder, kiln_value *x, const kiln_integers *axes) {
  return kiln_sub(builder, x, kiln_reduce(builder, KILN_OP_MAX, x, axes));
}

/* A weight whose share would be denormal becomes 0, since some processors are slow to make one. */
kiln_value *kiln_softmax(kiln_builder *builder, kiln_value *x, const kiln_integers *axes) {
  kiln_value *weights = kiln_exp(builder, below_peak(builder, x, axes));
  kiln_value *sum = kiln_reduce(builder, KILN_OP_ADD, weights, axes);
  kiln_value *vanishes =
      kiln_less(builder, weights, kiln_scale(builder, sum, kiln_least_normal(x)));
  weights = kiln_select(builder, vanishes, kiln_number_like(builder, x, 0), weights);
  return kiln_mul(builder, weights, kiln_reciprocal(builder, sum));
}

/* The peak's own term is 1, which would swallow small ones. It stays out of the sum, so that the
   logarithm of a probability near 1 keeps its digits. */
kiln_value *kiln_log_softmax(kiln_builder *builder, kiln_value *x, const kiln_integers *axes) {
  kiln_value *shifted = below_peak(builder, x, axes);
  kiln_value *zero = kiln_number_like(builder, x, 0);
  kiln_value *is_peak = kiln_equal(builder, shifted, zero);
  kiln_value *lower = kiln_select(builder, is_peak, zero, kiln_exp(builder, shifted));
  kiln_value *peaks =
      kiln_reduce(builder, KILN_OP_ADD, kiln_cast(builder, is_peak, x->type.dtype), axes);
  kiln_value *others = kiln_add(builder, kiln_with_number(builder, KILN_OP_SUB, peaks, 1),
                                kiln_reduce(builder, KILN_OP_ADD, lower, axes));
  return kiln_sub(builder, shifted, kiln_log1p(builder, others));
}

kiln_value *kiln_arg_reduce(kiln_builder *builder, kiln_op combiner, kiln_value *x, int axis,
                            bool takes_last) {
  kiln_attributes attributes = {.combiner = combiner, .axis = axis, .reverse = takes_last};
  return kiln_build(builder, KILN_OP_ARG_REDUCE, &x, 1, &attributes);
}

kiln_value *kiln_inverse_deviation(kiln_builder *builder, kiln_value *variance, double epsilon) {
  kiln_value *padded = kiln_with_number(builder, KILN_OP_ADD, variance, epsilon);
  return kiln_reciprocal(builder, kiln_sqrt(builder, padded));
}

kiln_normalized kiln_rms_normalize(kiln_builder *builder, kiln_value *x, const kiln_integers *axes,
                                   double epsilon) {
  kiln_normalized normalized = {.variance = kiln_mean(builder, kiln_mul(builder, x, x), axes)};
  normalized.inverse_deviation = kiln_inverse_deviation(builder, normalized.variance, epsilon);
  normalized.result = kiln_mul(builder, x, normalized.inverse_deviation);
  return normalized;
}

kiln_normalized kiln_standardize(kiln_builder *builder, kiln_value *x, const kiln_integers *axes,
                                 double epsilon) {
  kiln_value *mean = kiln_mean(builder, x, axes);
  kiln_normalized normalized =
      kiln_rms_normalize(builder, kiln_sub(builder, x, mean), axes, epsilon);
  normalized.mean = mean;
  return normalized;
}

/* The mean of each group, repeated for each of its channels. */
static kiln_value *group_means(kiln_builder *builder, kiln_value *x, const kiln_size *groups) {
  kiln_integers spatial = kiln_axis_range(2, kiln_rank(x));
  kiln_value *by_channel = kiln_mean(builder, x, &spatial);
  kiln_value *grouped = kiln_split_axis(builder, by_channel, 1, groups);
  kiln_value *means = kiln_mean(builder, grouped, &(kiln_integers){1, {2}});
  return kiln_reshape(builder, kiln_broadcast(builder, means, &grouped->type.shape),
                      &by_channel->type.shape);
}

kiln_value *kiln_standardize_groups(kiln_builder *builder, kiln_value *x, const kiln_size *groups,
                                    double epsilon) {
  kiln_value *centred = kiln_sub(builder, x, group_means(builder, x, groups));
  kiln_value *variance = group_means(builder, kiln_mul(builder, centred, centred), groups);
  return kiln_mul(builder, centred, kiln_inverse_deviation(builder, variance, epsilon));
}

kiln_value *kiln_batch_normalize(kiln_builder *builder, kiln_value *x, kiln_value *mean,
                                 kiln_value *variance, kiln_value *scale, kiln_value *bias,
                                 double epsilon) {
  kiln_value *factor = kiln_mul(builder, scale, kiln_inverse_deviation(builder, variance, epsilon));
  kiln_value *shift = kiln_sub(builder, bias, kiln_mul(builder, mean, factor));
  return kiln_add(builder, kiln_mul(builder, x, factor), shift);
}
