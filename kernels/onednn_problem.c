#include "kernels/onednn_problem.h"

#include "base/integer.h"
#include "kernels/families.h"

/* Stands in for a symbolic size when a layout for the weights is chosen. */
enum { TYPICAL_SIZE = 64 };

static kiln_onednn_layout start_layout(const kiln_tensor *tensor) {
  static const dnnl_data_type_t types[KILN_DTYPE_LIMIT] = {
      [KILN_F32] = dnnl_f32, [KILN_I32] = dnnl_s32, [KILN_U8] = dnnl_u8, [KILN_I8] = dnnl_s8};
  return (kiln_onednn_layout){types[tensor->dtype]};
}

static void append_axis(kiln_onednn_layout *layout, int64_t extent, int64_t stride) {
  layout->extents[layout->rank] = extent;
  layout->strides[layout->rank++] = stride;
}

static void append_axes(kiln_onednn_layout *layout, const kiln_tensor *tensor, int begin, int end) {
  for (int axis = begin; axis < end; axis++) {
    append_axis(layout, tensor->extents[axis], tensor->strides[axis]);
  }
}

/* If it does, the other operand's batch is only more rows. */
static bool has_one_matrix(const kiln_tensor *weights) {
  return kiln_extent_product(weights, 0, weights->rank - 2) == 1;
}

kiln_onednn_layout kiln_onednn_weights_layout(const kiln_operation *operation,
                                              const kiln_tensor *weights) {
  kiln_onednn_layout layout = start_layout(weights);
  int last = weights->rank - 1;
  if (operation->op == KILN_OP_DOT) {
    append_axes(&layout, weights, has_one_matrix(weights) ? last - 1 : 0, weights->rank);
    return layout;
  }
  int64_t groups = operation->attributes->groups;
  int64_t group_outputs = weights->extents[last] / groups;
  if (groups > 1) append_axis(&layout, groups, group_outputs * weights->strides[last]);
  append_axis(&layout, group_outputs, weights->strides[last]);
  append_axes(&layout, weights, last - 1, last);
  append_axes(&layout, weights, 0, last - 1);
  return layout;
}

/* Of the first operand or the result, which are dense. */
static kiln_onednn_layout activation_layout(const kiln_call *call, const kiln_tensor *tensor) {
  kiln_onednn_layout layout = start_layout(tensor);
  int last = tensor->rank - 1;
  if (call->operation.op != KILN_OP_DOT) {
    append_axes(&layout, tensor, 0, 1);
    append_axes(&layout, tensor, last, tensor->rank);
    append_axes(&layout, tensor, 1, last);
  } else if (has_one_matrix(&call->operands[1])) {
    append_axis(&layout, kiln_extent_product(tensor, 0, last), tensor->extents[last]);
    append_axis(&layout, tensor->extents[last], 1);
  } else {
    append_axes(&layout, tensor, 0, tensor->rank);
  }
  return layout;
}

/* How many elements of an axis a window stretches over. */
static int64_t window_reach(const kiln_operation *operation, const kiln_tensor *filter, int axis) {
  return (filter->extents[axis] - 1) * operation->attributes->dilations.items[axis] + 1;
}

/* oneDNN turns a stride or a dilation into a 32-bit offset, even one that no window ever takes. */
static bool has_modest_strides(const kiln_operation *operation, const kiln_tensor *covered,
                               int axis) {
  enum { ALWAYS_MODEST = 256 };
  int64_t longest = kiln_larger(covered->extents[axis + 1], ALWAYS_MODEST);
  return operation->attributes->strides.items[axis] <= longest &&
         operation->attributes->dilations.items[axis] <= longest;
}

static bool find_padding(const kiln_call *call, kiln_onednn_problem *problem) {
  const kiln_operation *operation = &call->operation;
  bool is_transposed = operation->op == KILN_OP_TRANSPOSED_CONVOLUTION;
  const kiln_tensor *covered = is_transposed ? &call->results[0] : &call->operands[0];
  const kiln_tensor *windows = is_transposed ? &call->operands[0] : &call->results[0];
  for (int axis = 0; axis < covered->rank - 2; axis++) {
    if (!has_modest_strides(operation, covered, axis)) return false;
    int64_t stride = operation->attributes->strides.items[axis];
    int64_t reach = window_reach(operation, &call->operands[1], axis);
    int64_t before = problem->padding_before[axis];
    int64_t end = (windows->extents[axis + 1] - 1) * stride + reach;
    if (end > INT32_MAX || before < 0 || before >= reach) return false;
    int64_t after = end - before - covered->extents[axis + 1];
    if (after <= -stride || after >= reach) return false;
    /* oneDNN rounds the number of windows down, which drops the same tail. */
    problem->padding_after[axis] = kiln_larger(after, 0);
  }
  return true;
}

/* oneDNN does much of its index arithmetic in 32 bits. */
static bool has_fitting_size(const kiln_tensor *tensor) {
  return kiln_tensor_count(tensor) > 0 && kiln_tensor_bytes(tensor) <= INT32_MAX;
}

/* oneDNN adds up floats in f32 however many there are, so the C kernel takes the longest sums. It
   mostly adds them in blocks, but for one row by a computed matrix it adds them one after another.
 */
static bool has_modest_depth(const kiln_call *call, bool has_constant) {
  enum { MAX_SERIAL_DEPTH = 1024, MAX_BLOCKED_DEPTH = 16384 };
  const kiln_tensor *right = &call->operands[1];
  if (right->dtype != KILN_F32) return true;
  bool is_dot = call->operation.op == KILN_OP_DOT;
  int64_t depth = kiln_extent_product(right, is_dot ? right->rank - 2 : 0, right->rank - 1);
  bool is_serial = is_dot && call->results[0].extents[right->rank - 2] == 1 && !has_constant;
  return depth <= (is_serial ? MAX_SERIAL_DEPTH : MAX_BLOCKED_DEPTH);
}

/* Completes a problem that has its `padding_before`. */
static bool complete_problem(const kiln_call *call, bool has_constant,
                             kiln_onednn_problem *problem) {
  if (!has_modest_depth(call, has_constant)) return false;
  /* oneDNN picks its kernels by strides, so even an axis of size 1 gets the row-major one. */
  kiln_tensor tensors[] = {call->operands[0], call->operands[1], call->results[0]};
  for (int i = 0; i < KILN_COUNT_OF(tensors); i++) {
    if (!has_fitting_size(&tensors[i])) return false;
    for (int axis = 0; axis < tensors[i].rank; axis++) {
      tensors[i].strides[axis] = kiln_extent_product(&tensors[i], axis + 1, tensors[i].rank);
    }
  }
  problem->input = activation_layout(call, &tensors[0]);
  problem->weights = kiln_onednn_weights_layout(&call->operation, &tensors[1]);
  problem->result = activation_layout(call, &tensors[2]);
  problem->thread_count = call->threads.count;
  return call->operation.op == KILN_OP_DOT || find_padding(call, problem);
}

bool kiln_onednn_problem_of(const kiln_call *call, bool has_constant,
                            kiln_onednn_problem *out_problem) {
  *out_problem = (kiln_onednn_problem){0};
  kiln_status *status = kiln_call_offsets(call, out_problem->padding_before);
  bool has_offsets = status == NULL;
  kiln_status_destroy(status);
  return has_offsets && complete_problem(call, has_constant, out_problem);
}

static int64_t constant_or(const kiln_size *size, int64_t otherwise) {
  int64_t value;
  return kiln_size_is_constant(size, &value) ? value : otherwise;
}

/* Gives a spatial axis with any symbolic size a whole number of windows, and no padding. */
static void choose_spatial_sizes(const kiln_contraction_spec *spec, int axis, kiln_tensor *input,
                                 kiln_tensor *result, int64_t *out_padding) {
  const kiln_attributes *attributes = spec->operation.attributes;
  if (kiln_size_is_constant(spec->left->shape.sizes[axis + 1], NULL) &&
      kiln_size_is_constant(attributes->shape.sizes[axis], NULL) &&
      kiln_size_is_constant(attributes->offsets.sizes[axis], out_padding)) {
    return;
  }
  int64_t covered = (TYPICAL_SIZE - 1) * attributes->strides.items[axis] +
                    window_reach(&spec->operation, spec->weights, axis);
  bool is_transposed = spec->operation.op == KILN_OP_TRANSPOSED_CONVOLUTION;
  input->extents[axis + 1] = is_transposed ? TYPICAL_SIZE : covered;
  result->extents[axis + 1] = is_transposed ? covered : TYPICAL_SIZE;
}

static bool redescribe(kiln_tensor *tensor) {
  kiln_status *status = kiln_tensor_describe(tensor->dtype, tensor->rank, tensor->extents, tensor);
  bool is_valid = status == NULL;
  kiln_status_destroy(status);
  return is_valid;
}

bool kiln_onednn_typical_problem(const kiln_contraction_spec *spec, kiln_threads threads,
                                 kiln_onednn_problem *out_problem) {
  *out_problem = (kiln_onednn_problem){0};
  const kiln_operation *operation = &spec->operation;
  const kiln_tensor *weights = spec->weights;
  if (!has_fitting_size(weights)) return false;
  bool is_dot = operation->op == KILN_OP_DOT;
  int last = weights->rank - 1;
  kiln_tensor operands[] = {{spec->left->dtype, weights->rank}, *weights};
  kiln_tensor result = {operation->attributes->dtype, weights->rank};
  for (int axis = 0; axis < last; axis++) {
    int64_t typical = !is_dot ? 1 : axis < last - 1 ? weights->extents[axis] : TYPICAL_SIZE;
    operands[0].extents[axis] = constant_or(spec->left->shape.sizes[axis], typical);
    result.extents[axis] = constant_or(spec->result->shape.sizes[axis], typical);
  }
  operands[0].extents[last] =
      weights->extents[last - 1] * (is_dot ? 1 : operation->attributes->groups);
  result.extents[last] = weights->extents[last];
  for (int axis = 0; !is_dot && axis < last - 1; axis++) {
    choose_spatial_sizes(spec, axis, &operands[0], &result, &out_problem->padding_before[axis]);
  }
  return redescribe(&operands[0]) && redescribe(&result) &&
         complete_problem(&(kiln_call){*operation, operands, &result, NULL, threads}, true,
                          out_problem);
}
