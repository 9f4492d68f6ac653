#include "import/decompose/indexing.h"
#include "import/decompose/normalization.h"
#include "import/tensorflow/call.h"

/* An axis may be listed twice. */
static kiln_integers reduced_axes(tf_call *call) {
  int rank = kiln_rank(tf_input(call, 0));
  kiln_integers listed = tf_constant_integers(call, 1);
  kiln_integers axes = {0};
  for (int i = 0; i < listed.count; i++) {
    int axis = kiln_axis(listed.items[i], rank);
    if (!kiln_integers_contain(&axes, axis)) kiln_integers_append(&axes, axis);
  }
  return axes;
}

static kiln_value *drop_unless_kept(tf_call *call, kiln_value *reduced, const kiln_integers *axes) {
  return tf_truth(call, "keep_dims", false) ? reduced : kiln_squeeze(call->builder, reduced, axes);
}

static kiln_value *import_reduce(tf_call *call) {
  kiln_integers axes = reduced_axes(call);
  return drop_unless_kept(call, kiln_reduce(call->builder, call->variant, tf_input(call, 0), &axes),
                          &axes);
}

static kiln_value *import_mean(tf_call *call) {
  kiln_integers axes = reduced_axes(call);
  return drop_unless_kept(call, kiln_mean(call->builder, tf_input(call, 0), &axes), &axes);
}

static kiln_value *sum_of_squares(kiln_builder *builder, kiln_value *x, const kiln_integers *axes) {
  return kiln_reduce(builder, KILN_OP_ADD, kiln_mul(builder, x, x), axes);
}

/* The squares of integers may not fit in their type, so they go through f64. */
static kiln_value *import_norm(tf_call *call) {
  kiln_integers axes = reduced_axes(call);
  kiln_value *x = tf_input(call, 0);
  kiln_dtype dtype = x->type.dtype;
  if (kiln_dtype_is(dtype, KILN_KIND_INTEGER)) x = kiln_cast(call->builder, x, KILN_F64);
  kiln_value *norm = kiln_sqrt(call->builder, sum_of_squares(call->builder, x, &axes));
  return drop_unless_kept(call, kiln_narrow(call->builder, norm, dtype), &axes);
}

static kiln_value *import_l2_loss(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_integers all = kiln_axis_range(0, kiln_rank(x));
  kiln_value *sum = kiln_as_scalar(call->builder, sum_of_squares(call->builder, x, &all));
  return kiln_scale(call->builder, sum, 0.5);
}

/* TensorFlow passes over a NaN, which the primitive would choose. */
static kiln_value *import_arg_reduce(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  if (kiln_dtype_is(x->type.dtype, KILN_KIND_FLOAT)) {
    kiln_scalar worst = kiln_op_identity(call->variant, x->type.dtype);
    x = kiln_select(builder, kiln_is_nan(builder, x),
                    kiln_scalar_constant(builder, x->type.dtype, worst), x);
  }
  int axis = kiln_axis(tf_constant_integer(call, 1), kiln_rank(x));
  kiln_value *positions = kiln_arg_reduce(builder, call->variant, x, axis, false);
  positions = kiln_squeeze(builder, positions, &(kiln_integers){1, {axis}});
  return kiln_cast(builder, positions, tf_type(call, "output_type", KILN_I64));
}

static kiln_value *import_accumulate(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  return kiln_accumulate(call->builder, call->variant, x,
                         kiln_axis(tf_constant_integer(call, 1), kiln_rank(x)),
                         tf_truth(call, "exclusive", false), tf_truth(call, "reverse", false));
}

static kiln_value *import_top_k(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_node *top =
      kiln_top_k(call->builder, x, kiln_axis(-1, kiln_rank(x)), tf_size(call, 1, 0), true);
  tf_give(call, &top->results[0]);
  return kiln_cast(call->builder, &top->results[1], tf_type(call, "index_type", KILN_I32));
}

const tf_op tf_reduction_ops[] = {
    {"Sum", import_reduce, KILN_OP_ADD, .widens = true},
    {"Prod", import_reduce, KILN_OP_MUL, .widens = true},
    {"Min", import_reduce, KILN_OP_MIN},
    {"Max", import_reduce, KILN_OP_MAX},
    {"All", import_reduce, KILN_OP_AND},
    {"Any", import_reduce, KILN_OP_OR},
    {"Mean", import_mean, .widens = true},
    {"EuclideanNorm", import_norm, .widens = true},
    {"L2Loss", import_l2_loss, .widens = true},
    {"ArgMin", import_arg_reduce, KILN_OP_MIN},
    {"ArgMax", import_arg_reduce, KILN_OP_MAX},
    {"Cumsum", import_accumulate, KILN_OP_ADD},
    {"Cumprod", import_accumulate, KILN_OP_MUL},
    {"TopKV2", import_top_k, .outputs = "values indices"},
    {0},
};
