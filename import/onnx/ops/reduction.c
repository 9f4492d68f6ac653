#include <math.h>

#include "import/decompose/indexing.h"
#include "import/decompose/normalization.h"
#include "import/onnx/ops.h"
#include "import/onnx/scope.h"

static kiln_integers reduced_axes(const onnx_node *node) {
  int rank = kiln_rank(onnx_input(node, 0));
  return onnx_known_axes(node, 1, onnx_flag(node, "noop_with_empty_axes") ? 0 : rank, rank);
}

/* Gives a result the input's type, and drops its reduced axes unless they are to be kept. */
static kiln_value *finish(kiln_builder *builder, const onnx_node *node, kiln_value *result) {
  kiln_integers axes = reduced_axes(node);
  result = kiln_cast(builder, result, onnx_input(node, 0)->type.dtype);
  return onnx_integer(node, "keepdims", 1) != 0 ? result : kiln_squeeze(builder, result, &axes);
}

static kiln_value *sum(kiln_builder *builder, const onnx_node *node, kiln_value *terms) {
  kiln_integers axes = reduced_axes(node);
  return kiln_reduce(builder, KILN_OP_ADD, terms, &axes);
}

/* Roots and logarithms of integers go through f64. */
static kiln_value *real_input(kiln_builder *builder, const onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  return kiln_dtype_is(x->type.dtype, KILN_KIND_FLOAT) ? x : kiln_cast(builder, x, KILN_F64);
}

static kiln_value *reduce(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = reduced_axes(node);
  return finish(builder, node,
                kiln_reduce(builder, node->op->primitive, onnx_input(node, 0), &axes));
}

static kiln_value *reduce_mean(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = reduced_axes(node);
  return finish(builder, node, kiln_mean(builder, onnx_input(node, 0), &axes));
}

static kiln_value *reduce_l1(kiln_builder *builder, onnx_node *node) {
  return finish(builder, node, sum(builder, node, kiln_abs(builder, onnx_input(node, 0))));
}

static kiln_value *reduce_l2(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = real_input(builder, node);
  return finish(builder, node, kiln_sqrt(builder, sum(builder, node, kiln_mul(builder, x, x))));
}

static kiln_value *reduce_sum_square(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  return finish(builder, node, sum(builder, node, kiln_mul(builder, x, x)));
}

static kiln_value *reduce_log_sum(kiln_builder *builder, onnx_node *node) {
  return finish(builder, node, kiln_log(builder, sum(builder, node, real_input(builder, node))));
}

static kiln_value *reduce_log_sum_exp(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = reduced_axes(node);
  return finish(builder, node, kiln_log_sum_exp(builder, real_input(builder, node), &axes));
}

static kiln_value *arg_reduce(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int axis = onnx_axis(node, 0, kiln_rank(x));
  kiln_value *best =
      kiln_arg_reduce(builder, node->op->primitive, x, axis, onnx_flag(node, "select_last_index"));
  if (onnx_integer(node, "keepdims", 1) != 0) return best;
  return kiln_squeeze(builder, best, &(kiln_integers){1, {axis}});
}

static kiln_value *accumulate(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  return kiln_accumulate(builder, node->op->primitive, x,
                         kiln_axis(onnx_known_integer(node, 1), kiln_rank(x)),
                         onnx_flag(node, "exclusive"), onnx_flag(node, "reverse"));
}

/* No one shift suits all prefixes, so a loop adds one element at a time. It works in f64, where
   its errors do not pile up. */
static kiln_value *log_accumulate_exp(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int axis = onnx_axis(node, 0, kiln_rank(x));
  kiln_value *terms = kiln_move_axis(builder, kiln_cast(builder, x, KILN_F64), axis, 0);
  const kiln_size *count = kiln_dimension(terms, 0);
  kiln_shape item_shape = kiln_shape_splice(&terms->type.shape, 0, 1, &(kiln_shape){0});
  kiln_value *nothing =
      kiln_broadcast(builder, kiln_number_like(builder, terms, -INFINITY), &item_shape);
  kiln_while_builder loop = {onnx_region(builder, node), kiln_size_value(builder, count, KILN_I64)};
  kiln_builder *inner = &loop.body.builder;
  kiln_collection totals;
  do {
    kiln_loop_begin(&loop);
    kiln_while_value *total = kiln_loop_carry(&loop, nothing);
    kiln_value *term =
        kiln_gather(inner, kiln_region_capture(&loop.body, terms), &loop.counter->current, 1, 0);
    kiln_value *pair = kiln_stack(inner, (kiln_value *[]){total->current, term}, 2, 0);
    total->next =
        kiln_reshape(inner, kiln_log_sum_exp(inner, pair, &(kiln_integers){1, {0}}), &item_shape);
    totals = kiln_loop_collect(&loop, total->next, count, false);
  } while (!kiln_loop_finish(&loop, NULL, NULL));
  kiln_value *result = kiln_move_axis(builder, kiln_loop_collected(&loop, &totals), 0, axis);
  return kiln_narrow(builder, result, x->type.dtype);
}

static kiln_value *top_k(kiln_builder *builder, onnx_node *node) {
  onnx_ignore(node, "sorted"); /* If it is 0, any order will do. */
  kiln_value *x = onnx_input(node, 0);
  const kiln_size *count = node->opset < 10
                               ? kiln_fixed_size(builder, onnx_required_integer(node, "k"))
                               : kiln_value_as_size(builder, onnx_input(node, 1), 0);
  kiln_node *sorted = kiln_top_k(builder, x, onnx_axis(node, -1, kiln_rank(x)), count,
                                 onnx_integer(node, "largest", 1) != 0);
  onnx_set_output(node, 1, &sorted->results[1]);
  return &sorted->results[0];
}

/* Losses */

static kiln_value *likelihood_loss_of(kiln_builder *builder, const onnx_node *node,
                                      kiln_value *logs) {
  enum { MEAN, SUM, NONE };
  static const char *const reductions[] = {[MEAN] = "mean", [SUM] = "sum", [NONE] = "none", NULL};
  kiln_value *targets = kiln_cast(builder, onnx_input(node, 1), KILN_I64);
  kiln_expect_rank(logs, kiln_rank(targets) + 1, "the scores");
  kiln_value *is_ignored = kiln_bool_constant(builder, false);
  if (onnx_find_attribute(node, "ignore_index") != NULL) {
    is_ignored = kiln_equal(builder, targets,
                            kiln_index_constant(builder, onnx_integer(node, "ignore_index", 0)));
  }
  targets = kiln_select(builder, is_ignored, kiln_index_constant(builder, 0), targets);
  kiln_indices chosen = kiln_element_indices(builder, kiln_insert_axis(builder, targets, 1), 1);
  kiln_value *losses = kiln_neg(builder, kiln_gather(builder, logs, chosen.items, chosen.count, 0));
  losses = kiln_reshape(builder, losses, &targets->type.shape);

  kiln_value *weights = onnx_optional_input(node, 2);
  weights = weights != NULL
                ? kiln_gather(builder, weights, &targets, 1, 0)
                : kiln_broadcast(builder, kiln_number_like(builder, logs, 1), &targets->type.shape);
  kiln_value *zero = kiln_number_like(builder, logs, 0);
  losses = kiln_select(builder, is_ignored, zero, kiln_mul(builder, losses, weights));
  int reduction = onnx_choice(node, "reduction", reductions);
  if (reduction == NONE) return losses;
  kiln_integers axes = kiln_axis_range(0, kiln_rank(losses));
  kiln_value *total = kiln_reduce(builder, KILN_OP_ADD, losses, &axes);
  if (reduction == MEAN) {
    weights = kiln_select(builder, is_ignored, zero, weights);
    total = kiln_div(builder, total, kiln_reduce(builder, KILN_OP_ADD, weights, &axes));
  }
  return kiln_as_scalar(builder, total);
}

static kiln_value *likelihood_loss(kiln_builder *builder, onnx_node *node) {
  return likelihood_loss_of(builder, node, onnx_input(node, 0));
}

static kiln_value *cross_entropy_loss(kiln_builder *builder, onnx_node *node) {
  kiln_value *logs = kiln_log_softmax(builder, onnx_input(node, 0), &(kiln_integers){1, {1}});
  onnx_set_output(node, 1, logs);
  return likelihood_loss_of(builder, node, logs);
}

const onnx_op onnx_reduction_ops[] = {
    {"ArgMax", arg_reduce, .primitive = KILN_OP_MAX},
    {"ArgMin", arg_reduce, .primitive = KILN_OP_MIN},
    {"CumProd", accumulate, ONNX_WIDENED, KILN_OP_MUL},
    {"CumSum", accumulate, ONNX_WIDENED, KILN_OP_ADD},
    {"LogCumSumExp", log_accumulate_exp},
    {"NegativeLogLikelihoodLoss", likelihood_loss, ONNX_WIDENED},
    {"ReduceL1", reduce_l1, ONNX_WIDENED},
    {"ReduceL2", reduce_l2, ONNX_WIDENED},
    {"ReduceLogSum", reduce_log_sum, ONNX_WIDENED},
    {"ReduceLogSumExp", reduce_log_sum_exp, ONNX_WIDENED},
    {"ReduceMax", reduce, .primitive = KILN_OP_MAX},
    {"ReduceMean", reduce_mean, ONNX_WIDENED},
    {"ReduceMin", reduce, .primitive = KILN_OP_MIN},
    {"ReduceProd", reduce, ONNX_WIDENED, KILN_OP_MUL},
    {"ReduceSum", reduce, ONNX_WIDENED, KILN_OP_ADD},
    {"ReduceSumSquare", reduce_sum_square, ONNX_WIDENED},
    {"SoftmaxCrossEntropyLoss", cross_entropy_loss, ONNX_WIDENED},
    {"TopK", top_k},
    {NULL},
};
