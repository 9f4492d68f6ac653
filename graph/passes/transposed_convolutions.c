/* Turns a transposed convolution into plain ones, which compile and fuse, and can run on integers.

   With stride s, result position q*s + r takes only the taps r, r + s, r + 2*s and so on, from the
   input positions q, q - 1, q - 2. So each phase r is a convolution with those taps in reverse.
   Phases with equally many taps run as one, side by side in its output channels, which are then
   spread out in space. None is given a tap of zero, which would spread an infinity as NaN.

   If the dilation is a multiple of the stride, all taps belong to the first phase. */
#include "base/integer.h"
#include "graph/fold/constants.h"
#include "graph/passes/rewrite.h"
#include "graph/passes/space_to_depth.h"
#include "graph/permutation.h"
#include "graph/quantize/quantized.h"
#include "graph/windows.h"

/* Some phases of each spatial axis. */
typedef struct phases {
  kiln_quantized filter; /* One of floats has only its codes. */
  kiln_integers counts;
  kiln_attributes plain;
} phases;

static bool is_dilated(const kiln_node *node, int axis) {
  return node->attributes->dilations.items[axis] > 1;
}

/* A single input position has no stride to keep, and with this one meets no padding. */
static kiln_integers strides_of(const kiln_node *node) {
  kiln_integers strides = node->attributes->strides;
  for (int axis = 0; axis < strides.count; axis++) {
    if (!kiln_size_is(kiln_dimension(kiln_operand(node, 0), 1 + axis), 1)) continue;
    if (is_dilated(node, axis)) continue;
    strides.items[axis] = kiln_tap_count(node, axis)->bounds.low;
  }
  return strides;
}

/* Takes the last axis as [outer, inner, rest], and exchanges the first two of those. */
static kiln_value *exchange_channels(kiln_builder *builder, kiln_value *value, int64_t outer,
                                     int64_t inner) {
  int last = kiln_rank(value) - 1;
  if (outer == 1 || inner == 1) return value;
  kiln_shape split = value->type.shape;
  split.sizes[last] = kiln_fixed_size(builder, outer);
  kiln_shape_append(&split, kiln_fixed_size(builder, inner));
  kiln_shape_append(&split, kiln_size_floor_over(kiln_dimension(value, last), outer * inner));
  kiln_integers axes = kiln_permutation_identity(split.rank);
  axes.items[last] = last + 1;
  axes.items[last + 1] = last;
  kiln_value *exchanged = kiln_transpose(builder, kiln_reshape(builder, value, &split), &axes);
  return kiln_reshape(builder, exchanged, &value->type.shape);
}

/* A scale or zero point of the output channels, once for each phase of each group. */
static kiln_value *for_each_phase(kiln_builder *builder, kiln_value *parameter, int last,
                                  int64_t phase_count, int64_t groups) {
  if (!kiln_varies_along(parameter, last)) return parameter;
  parameter = kiln_tile_axis(builder, parameter, last, kiln_fixed_size(builder, phase_count));
  return kiln_fold_now(builder, exchange_channels(builder, parameter, phase_count, groups));
}

/* Gives [N, spatial.., phases of each axis.., channels]. */
static kiln_value *convolve(kiln_builder *builder, const kiln_node *node, const phases *some) {
  kiln_quantized filter = some->filter;
  int last = kiln_rank(filter.codes) - 1;
  int64_t groups = node->attributes->groups;
  int64_t phase_count = 1;
  for (int axis = 0; axis < some->counts.count; axis++) {
    phase_count *= some->counts.items[axis];
  }
  filter.codes = kiln_space_to_depth(builder, filter.codes, 0, last, &some->counts);
  /* The output channels of a group must be neighbours, in all of their phases. */
  filter.codes = exchange_channels(builder, filter.codes, phase_count, groups);
  filter.scale = for_each_phase(builder, filter.scale, last, phase_count, groups);
  filter.zero_point = for_each_phase(builder, filter.zero_point, last, phase_count, groups);
  kiln_value *operands[] = {kiln_operand(node, 0), kiln_dequantize(builder, filter, KILN_F32)};
  kiln_value *deep = kiln_build(builder, KILN_OP_CONVOLUTION, operands, 2, &some->plain);
  deep = exchange_channels(builder, deep, groups, phase_count);
  kiln_shape shape = deep->type.shape;
  shape.rank = last;
  for (int axis = 0; axis < some->counts.count; axis++) {
    kiln_shape_append(&shape, kiln_fixed_size(builder, some->counts.items[axis]));
  }
  kiln_shape_append(&shape, kiln_dimension(node->results, last));
  return kiln_reshape(builder, deep, &shape);
}

/* Narrows the next axis to the phases from `first` up to `end`, which have equally many taps. */
static phases choose_phases(kiln_builder *builder, const kiln_node *node, phases some,
                            int64_t first, int64_t end) {
  int axis = some.counts.count;
  int64_t stride = strides_of(node).items[axis];
  int64_t tap_step = is_dilated(node, axis) ? 1 : stride;
  int64_t taps = kiln_ceil_divide(kiln_tap_count(node, axis)->bounds.low - first, tap_step);
  kiln_size_list positions = {0};
  for (int64_t tap = taps - 1; tap >= 0; tap--) {
    for (int64_t phase = first; phase < end; phase++) {
      KILN_APPEND(&kiln_builder_module(builder)->scratch, &positions,
                  kiln_fixed_size(builder, tap * tap_step + phase));
    }
  }
  kiln_shape count = {1, {kiln_fixed_size(builder, positions.count)}};
  kiln_value *indices = kiln_sizes(builder, KILN_I64, &count, positions.items);
  some.filter.codes = kiln_gather(builder, some.filter.codes, &indices, 1, axis);
  kiln_integers_append(&some.counts, end - first);
  int64_t offset = node->attributes->offsets.sizes[axis]->bounds.low;
  int64_t dilation = node->attributes->dilations.items[axis] * tap_step / stride;
  some.plain.dilations.items[axis] = dilation;
  some.plain.offsets.sizes[axis] =
      kiln_fixed_size(builder, (taps - 1) * dilation - offset / stride);
  return some;
}

/* Adds phases that no tap reaches, up to `count` of them on `axis`. */
static kiln_value *add_empty_phases(kiln_builder *builder, kiln_value *result, int axis,
                                    int64_t count) {
  kiln_shape shape = result->type.shape;
  shape.sizes[axis] = kiln_fixed_size(builder, count);
  kiln_shape offsets = kiln_zero_sizes(builder, shape.rank);
  return kiln_pad(builder, result, kiln_number_like(builder, result, 0), &offsets, &shape);
}

/* On each axis, the first few phases may have one tap more than the others. */
static kiln_value *convolve_all(kiln_builder *builder, const kiln_node *node, const phases *some) {
  kiln_integers strides = strides_of(node);
  int axis = some->counts.count;
  if (axis == strides.count) return convolve(builder, node, some);
  int64_t taps = kiln_tap_count(node, axis)->bounds.low;
  int64_t longer = taps % strides.items[axis];
  int phase_axis = 1 + strides.count + axis;
  if (is_dilated(node, axis) || taps < strides.items[axis]) {
    phases reached = choose_phases(builder, node, *some, 0, is_dilated(node, axis) ? 1 : taps);
    return add_empty_phases(builder, convolve_all(builder, node, &reached), phase_axis,
                            strides.items[axis]);
  }
  phases short_phases = choose_phases(builder, node, *some, longer, strides.items[axis]);
  kiln_value *rest = convolve_all(builder, node, &short_phases);
  if (longer == 0) return rest;
  phases long_phases = choose_phases(builder, node, *some, 0, longer);
  kiln_value *parts[] = {convolve_all(builder, node, &long_phases), rest};
  return kiln_concat(builder, parts, 2, phase_axis);
}

/* The last window is padded out to a whole stride, which would dwarf a short result. */
static bool has_sparse_taps(const kiln_node *node) {
  enum { MOST_STRIDE_FOR_EACH_TAP = 64 };
  const kiln_integers *strides = &node->attributes->strides;
  for (int axis = 0; axis < strides->count; axis++) {
    int64_t taps = kiln_tap_count(node, axis)->bounds.low;
    if (strides->items[axis] / MOST_STRIDE_FOR_EACH_TAP > taps) return true;
  }
  return false;
}

/* Rearranging a computed filter costs time in each run. That pays only for a depthwise one, which
   is small, and for which oneDNN has nothing but its reference loops. */
static bool suits_filter(const kiln_node *node, const kiln_value *filter) {
  if (kiln_rank(filter) - 2 > KILN_MAX_PATCH_AXES) return false;
  for (int axis = 0; axis < kiln_rank(filter); axis++) {
    int64_t extent;
    if (!kiln_size_is_constant(kiln_dimension(filter, axis), &extent) || extent == 0) return false;
  }
  return kiln_literal(filter) != NULL ||
         (node->attributes->groups > 1 &&
          kiln_size_is(kiln_dimension(filter, kiln_rank(filter) - 2), 1));
}

static bool has_regular_phases(const kiln_node *node) {
  const kiln_attributes *attributes = node->attributes;
  for (int axis = 0; axis < attributes->strides.count; axis++) {
    int64_t dilation = attributes->dilations.items[axis];
    if (dilation > 1 && dilation % attributes->strides.items[axis] != 0) return false;
    int64_t offset;
    if (!kiln_size_is_constant(attributes->offsets.sizes[axis], &offset) || offset < 0)
      return false;
    if (kiln_ceil_divide(offset, dilation) >= kiln_tap_count(node, axis)->bounds.low) return false;
  }
  return true;
}

static kiln_value *make_plain(kiln_rewriter *rewriter, const kiln_node *node,
                              kiln_quantized filter) {
  if (!kiln_may_rearrange_filters(rewriter->optimizer->flags)) return NULL;
  if (!suits_filter(node, filter.codes) || !has_regular_phases(node)) return NULL;
  if (has_sparse_taps(node)) return NULL;
  kiln_builder *builder = rewriter->builder;
  const kiln_attributes *original = node->attributes;
  kiln_integers strides = strides_of(node);
  phases all = {filter, .plain = *original};
  kiln_shape deep = node->results[0].type.shape;
  kiln_shape skipped = {0};
  for (int i = 0; i < strides.count; i++) {
    int64_t stride = strides.items[i];
    kiln_shape_append(&skipped,
                      kiln_fixed_size(builder, original->offsets.sizes[i]->bounds.low % stride));
    deep.sizes[1 + i] =
        kiln_size_ceil_over(kiln_size_add(original->shape.sizes[i], skipped.sizes[i]), stride);
    deep.sizes[deep.rank - 1] = kiln_size_times(deep.sizes[deep.rank - 1], stride);
    all.plain.strides.items[i] = 1;
    all.plain.shape.sizes[i] = deep.sizes[1 + i];
  }
  kiln_value *result = kiln_reshape(builder, convolve_all(builder, node, &all), &deep);
  result = kiln_depth_to_space(builder, result, &strides);
  for (int i = 0; i < strides.count; i++) {
    result = kiln_slice_axis(builder, result, 1 + i, skipped.sizes[i], original->shape.sizes[i], 1);
  }
  return result;
}

static kiln_value *expand_on_floats(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_TRANSPOSED_CONVOLUTION) return NULL;
  kiln_value *filter = kiln_operand(node, 1);
  return filter->type.dtype == KILN_F32 ? make_plain(rewriter, node, (kiln_quantized){filter})
                                        : NULL;
}

static kiln_value *expand_on_codes(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_TRANSPOSED_CONVOLUTION || node->attributes->dtype != KILN_F32)
    return NULL;
  kiln_quantized filter = kiln_as_quantized(kiln_operand(node, 1));
  if (filter.codes == NULL || kiln_literal(filter.codes) == NULL) return NULL;
  if (kiln_as_quantized(kiln_operand(node, 0)).codes == NULL) return NULL;
  for (int axis = 0; axis < kiln_rank(filter.codes) - 1; axis++) {
    if (kiln_varies_along(filter.scale, axis) || kiln_varies_along(filter.zero_point, axis))
      return NULL;
  }
  return make_plain(rewriter, node, filter);
}

bool kiln_expand_transposed_convolutions(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){expand_on_floats});
}

bool kiln_expand_quantized_transposed_convolutions(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){expand_on_codes});
}
