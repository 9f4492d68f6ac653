#include "kernels/kernels.h"

#include "base/integer.h"
#include "kernels/families.h"

/* Tens of microseconds of work, which is worth waking a thread for. */
enum { ELEMENTS_IN_A_RANGE = 16384 };

static kiln_primitive *const primitives[KILN_OP_LIMIT] = {
    [KILN_OP_SIZES] = kiln_run_sizes,
    [KILN_OP_IOTA] = kiln_run_iota,
    [KILN_OP_RESHAPE] = kiln_run_reshape,
    [KILN_OP_TRANSPOSE] = kiln_run_transpose,
    [KILN_OP_BROADCAST] = kiln_run_broadcast,
    [KILN_OP_SLICE] = kiln_run_slice,
    [KILN_OP_PAD] = kiln_run_pad,
    [KILN_OP_CONCAT] = kiln_run_concat,
    [KILN_OP_GATHER] = kiln_run_gather,
    [KILN_OP_SCATTER] = kiln_run_scatter,
    [KILN_OP_REDUCE] = kiln_run_reduce,
    [KILN_OP_ARG_REDUCE] = kiln_run_arg_reduce,
    [KILN_OP_SCAN] = kiln_run_scan,
    [KILN_OP_TOP_K] = kiln_run_top_k,
    [KILN_OP_FOURIER_TRANSFORM] = kiln_run_fourier_transform,
    [KILN_OP_COUNTING_SORT] = kiln_run_counting_sort,
    [KILN_OP_FIRST_EQUAL] = kiln_run_first_equal,
    [KILN_OP_DETERMINANT] = kiln_run_determinant,
    [KILN_OP_REPLACE_TAIL] = kiln_run_replace_tail,
    [KILN_OP_POOL_BOXES] = kiln_run_pool_boxes,
    [KILN_OP_DECISION_FOREST] = kiln_run_decision_forest,
    [KILN_OP_POOL_ROWS] = kiln_run_pool_rows,
    [KILN_OP_DECIMAL] = kiln_run_decimal,
    [KILN_OP_HASH_TEXT] = kiln_run_hash_text,
    [KILN_OP_DOT] = kiln_run_dot,
    [KILN_OP_CONVOLUTION] = kiln_run_convolution,
    [KILN_OP_TRANSPOSED_CONVOLUTION] = kiln_run_convolution,
    [KILN_OP_REDUCE_WINDOW] = kiln_run_reduce_window,
    [KILN_OP_DEQUANTIZE_BLOCKS] = kiln_run_dequantize_blocks,
    [KILN_OP_DEQUANTIZE_ROWS] = kiln_run_dequantize_rows,
    [KILN_OP_NONZERO] = kiln_run_nonzero,
    [KILN_OP_NON_MAX_SUPPRESSION] = kiln_run_non_max_suppression,
    [KILN_OP_RANDOM_KEY] = kiln_run_random_key,
    [KILN_OP_RUN_NUMBER] = kiln_run_run_number,
    [KILN_OP_CUSTOM] = kiln_run_custom,
    [KILN_OP_ASSERT] = kiln_run_assert,
};

static kiln_scratch_rule *const scratch_rules[KILN_OP_LIMIT] = {
    [KILN_OP_GATHER] = kiln_gather_scratch,
    [KILN_OP_SCATTER] = kiln_scatter_scratch,
    [KILN_OP_FOURIER_TRANSFORM] = kiln_fourier_scratch,
    [KILN_OP_POOL_BOXES] = kiln_box_pooling_scratch,
    [KILN_OP_DECISION_FOREST] = kiln_forest_scratch,
    [KILN_OP_POOL_ROWS] = kiln_row_pooling_scratch,
    [KILN_OP_ARG_REDUCE] = kiln_ranking_scratch,
    [KILN_OP_TOP_K] = kiln_ranking_scratch,
    [KILN_OP_COUNTING_SORT] = kiln_counting_sort_scratch,
    [KILN_OP_FIRST_EQUAL] = kiln_first_equal_scratch,
    [KILN_OP_DETERMINANT] = kiln_determinant_scratch,
};

/* An op that is to put something into an empty result has a bad index to report. */
static bool places_something(const kiln_call *call) {
  kiln_op op = call->operation.op;
  if (op == KILN_OP_COUNTING_SORT) return kiln_tensor_bytes(&call->operands[0]) > 0;
  bool has_updates = op == KILN_OP_SCATTER || op == KILN_OP_POOL_ROWS;
  return has_updates && kiln_tensor_bytes(&call->operands[1]) > 0;
}

/* Whether a call has nothing to do, because its result is empty. */
static bool is_idle(const kiln_call *call) {
  kiln_op op = call->operation.op;
  bool only_fills_results = !kiln_op_has(op, KILN_DECLARED) && !kiln_op_has(op, KILN_EFFECT);
  return only_fills_results && !places_something(call) && kiln_tensor_bytes(&call->results[0]) == 0;
}

size_t kiln_primitive_scratch_bytes(const kiln_call *call) {
  kiln_scratch_rule *rule = scratch_rules[call->operation.op];
  if (rule == NULL) return 0;
  /* A scatter that works in place has no result yet when its scratch is planned. */
  return call->operation.op != KILN_OP_SCATTER && is_idle(call) ? 0 : rule(call);
}

static kiln_status *run_with_own_scratch(kiln_primitive *run, kiln_call call) {
  kiln_buffer *scratch;
  KILN_RETURN_IF_ERROR(kiln_buffer_create(kiln_primitive_scratch_bytes(&call), &scratch));
  call.scratch = scratch->data;
  kiln_status *status = run(&call);
  kiln_buffer_release(scratch);
  return status;
}

kiln_status *kiln_run_primitive(const kiln_call *call) {
  kiln_op op = call->operation.op;
  kiln_primitive *run = kiln_op_has(op, KILN_ELEMENTWISE) ? kiln_run_elementwise : primitives[op];
  if (run == NULL) return kiln_error(KILN_INTERNAL, "%s has no kernel", kiln_op_name(op));
  if (is_idle(call)) return NULL;
  bool lacks_scratch = call->scratch == NULL && scratch_rules[op] != NULL;
  return lacks_scratch ? run_with_own_scratch(run, *call) : run(call);
}

kiln_status *kiln_evaluate(kiln_operation operation, const kiln_tensor *operands,
                           kiln_tensor *results) {
  return kiln_run_primitive(&(kiln_call){operation, operands, results});
}

kiln_status *kiln_call_offsets(const kiln_call *call, int64_t *out_offsets) {
  const kiln_shape *offsets = &call->operation.attributes->offsets;
  for (int axis = 0; axis < offsets->rank; axis++) {
    /* The bound keeps the kernels' own index arithmetic from overflowing. */
    if (!kiln_size_evaluate(offsets->sizes[axis], call->symbols, &out_offsets[axis]) ||
        out_offsets[axis] < -KILN_MAX_TENSOR_BYTES || out_offsets[axis] > KILN_MAX_TENSOR_BYTES) {
      return kiln_error(KILN_INVALID_ARGUMENT, "the offset on axis %d is too large", axis);
    }
  }
  return NULL;
}

void kiln_share_work(const kiln_call *call, int64_t task_count, int64_t task_cost,
                     kiln_task_range *run, void *context) {
  int64_t grain = kiln_ceil_divide(ELEMENTS_IN_A_RANGE, kiln_larger(task_cost, 1));
  kiln_parallel_for(call->threads, task_count, grain, run, context);
}

int64_t kiln_extent_product(const kiln_tensor *tensor, int begin, int end) {
  int64_t product = 1;
  for (int axis = begin; axis < end; axis++) {
    product *= tensor->extents[axis];
  }
  return product;
}

kiln_tensor kiln_with_axes_last(const kiln_tensor *tensor, const kiln_integers *axes) {
  kiln_tensor view = *tensor;
  int next_kept = 0;
  int next_moved = tensor->rank - axes->count;
  for (int axis = 0; axis < tensor->rank; axis++) {
    int place = kiln_integers_contain(axes, axis) ? next_moved++ : next_kept++;
    view.extents[place] = tensor->extents[axis];
    view.strides[place] = tensor->strides[axis];
  }
  return view;
}
