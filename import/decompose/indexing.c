#include "import/decompose/indexing.h"

#include "base/integer.h"
#include "import/common/specialize.h"
#include "import/decompose/elementwise.h"

/* Past the end of any axis, and small enough for arithmetic. */
#define FAR KILN_MAX_TENSOR_BYTES

enum { MAX_REVISITED_NODES = 4096 };

/* Slices */

kiln_shape kiln_slice_bounds(kiln_builder *builder, kiln_value *bounds) {
  if (!kiln_is_known(bounds)) {
    bounds = kiln_clamp(builder, kiln_cast(builder, bounds, KILN_I64), -(double)FAR, (double)FAR);
  }
  return kiln_value_as_shape(builder, bounds, -FAR);
}

/* Whether the function begins by requiring as much: see kiln_assume_limits. */
static bool is_required_at_most(const kiln_function *function, const kiln_size *size,
                                const kiln_size *limit) {
  for (int i = 0; i < function->requirements.count && i < KILN_MAX_LIMITS; i++) {
    const kiln_requirement *known = &function->requirements.items[i];
    if (known->relation == KILN_AT_MOST && kiln_size_is_at_most(known->right, limit) &&
        kiln_size_is_at_most(size, known->left)) {
      return true;
    }
  }
  return false;
}

/* A bound as a position in [lowest, size + lowest]. Exporters write huge ones for "to the end". */
static const kiln_size *resolve_bound(kiln_builder *builder, const kiln_size *bound,
                                      const kiln_size *size, int64_t lowest) {
  const kiln_size *first = kiln_fixed_size(builder, lowest);
  const kiln_size *last = kiln_size_plus(size, lowest);
  int64_t far = kiln_size_is_constant(size, NULL) ? FAR : KILN_MAX_DIMENSION;
  if (bound->bounds.low >= far) return last;
  if (bound->bounds.high <= -far) return first;
  if (bound->bounds.low >= 0) {
    return is_required_at_most(builder->function, bound, last) ? bound : kiln_size_min(bound, last);
  }
  if (bound->bounds.high < 0) return kiln_size_max(kiln_size_add(bound, size), first);
  /* x[-n:] of n elements starts at 0, even if n is 0. */
  if (kiln_size_is(kiln_size_add(bound, size), 0)) {
    return kiln_size_min(kiln_fixed_size(builder, 0), last);
  }
  const kiln_size *depth = kiln_size_max(kiln_size_times(bound, -1), kiln_fixed_size(builder, 0));
  const kiln_size *is_negative = kiln_size_min(depth, kiln_fixed_size(builder, 1));
  const kiln_size *position = kiln_size_add(bound, kiln_size_multiply(is_negative, size));
  return kiln_size_min(kiln_size_max(position, first), last);
}

kiln_value *kiln_slice_range(kiln_builder *builder, kiln_value *value, int axis,
                             const kiln_size *start, const kiln_size *end, int64_t step) {
  if (step == 0) kiln_raise(KILN_INVALID_MODEL, "a slice cannot have a step of 0");
  step = kiln_larger(kiln_smaller(step, INT32_MAX), -INT32_MAX);
  const kiln_size *size = kiln_dimension(value, axis);
  int64_t lowest = step > 0 ? 0 : -1;
  start = resolve_bound(builder, start, size, lowest);
  end = resolve_bound(builder, end, size, lowest);
  const kiln_size *distance =
      step > 0 ? kiln_size_subtract(end, start) : kiln_size_subtract(start, end);
  if (!kiln_size_is_at_most(step > 0 ? start : end, step > 0 ? end : start)) {
    distance = kiln_size_max(distance, kiln_fixed_size(builder, 0));
  }
  const kiln_size *count = kiln_size_ceil_over(distance, step > 0 ? step : -step);
  return kiln_slice_axis(builder, value, axis, start, count, step);
}

/* Padding */

kiln_value *kiln_fold_positions(kiln_builder *builder, kiln_value *positions, const kiln_size *size,
                                kiln_pad_mode mode) {
  if (mode == KILN_PAD_EDGE) return kiln_clamp_index(builder, positions, size);
  const kiln_size *period = mode == KILN_PAD_WRAP ? size : kiln_size_times(size, 2);
  if (mode == KILN_PAD_REFLECT) period = kiln_size_plus(period, -2);
  kiln_value *phase =
      kiln_floor_mod(builder, positions, kiln_size_value(builder, period, KILN_I64));
  if (mode == KILN_PAD_WRAP) return phase;
  const kiln_size *turn = mode == KILN_PAD_REFLECT ? period : kiln_size_plus(period, -1);
  return kiln_min(builder, phase,
                  kiln_sub(builder, kiln_size_value(builder, turn, KILN_I64), phase));
}

static const kiln_size *positive_part(kiln_builder *builder, const kiln_size *size, int sign) {
  return kiln_size_max(kiln_size_times(size, sign), kiln_fixed_size(builder, 0));
}

/* The length of a padded axis. With symbolic amounts on several axes, the count of elements would
   have too many terms, so such a length gets a name. */
static const kiln_size *padded_size(kiln_builder *builder, const kiln_size *before,
                                    const kiln_size *size, const kiln_size *after) {
  const kiln_size *growth = kiln_size_add(before, after);
  const kiln_size *total = kiln_size_add(size, growth);
  return growth->term_count > 1 ? kiln_name_size(builder, total) : total;
}

static kiln_value *pad_from_inside(kiln_builder *builder, kiln_value *value, int axis,
                                   const kiln_size *before, const kiln_size *after,
                                   kiln_pad_mode mode) {
  if (kiln_size_is(before, 0) && kiln_size_is(after, 0)) return value;
  const kiln_size *size = kiln_dimension(value, axis);
  const kiln_size *skipped = positive_part(builder, before, -1);
  const kiln_size *kept = padded_size(builder, kiln_size_times(skipped, -1), size,
                                      kiln_size_times(positive_part(builder, after, -1), -1));
  value = kiln_slice_axis(builder, value, axis, skipped, kept, 1);
  kiln_value *positions =
      kiln_positions(builder, KILN_I64, padded_size(builder, before, size, after), 0, 1);
  positions = kiln_sub(builder, positions,
                       kiln_size_value(builder, positive_part(builder, before, 1), KILN_I64));
  positions = kiln_fold_positions(builder, positions, kept, mode);
  if (size->bounds.high <= INT32_MAX) positions = kiln_cast(builder, positions, KILN_I32);
  return kiln_gather(builder, value, &positions, 1, axis);
}

/* Cropping comes last here, which gives the same and allows cutting more than the value has. */
static kiln_value *pad_and_crop(kiln_builder *builder, kiln_value *value, int axis,
                                const kiln_size *before, const kiln_size *after,
                                kiln_value *filler) {
  const kiln_size *size = kiln_dimension(value, axis);
  kiln_shape offsets = kiln_zero_sizes(builder, kiln_rank(value));
  kiln_shape padded = value->type.shape;
  offsets.sizes[axis] = positive_part(builder, before, 1);
  padded.sizes[axis] =
      padded_size(builder, offsets.sizes[axis], size, positive_part(builder, after, 1));
  if (padded.sizes[axis] != size) value = kiln_pad(builder, value, filler, &offsets, &padded);
  return kiln_slice_axis(builder, value, axis, positive_part(builder, before, -1),
                         padded_size(builder, before, size, after), 1);
}

/* The axes that surely only grow are padded together. */
static kiln_value *pad_with_filler(kiln_builder *builder, kiln_value *value,
                                   const kiln_shape *before, const kiln_shape *after,
                                   kiln_value *filler) {
  kiln_shape offsets = kiln_zero_sizes(builder, kiln_rank(value));
  kiln_shape growth = offsets;
  for (int axis = 0; axis < offsets.rank; axis++) {
    const kiln_size *first = before->sizes[axis];
    const kiln_size *last = after->sizes[axis];
    if (first->bounds.low >= 0 && last->bounds.low >= 0) {
      offsets.sizes[axis] = first;
      growth.sizes[axis] = kiln_size_add(first, last);
    } else {
      value = pad_and_crop(builder, value, axis, first, last, filler);
    }
  }
  kiln_shape padded = {0};
  for (int axis = 0; axis < offsets.rank; axis++) {
    kiln_shape_append(&padded, kiln_size_add(kiln_dimension(value, axis), growth.sizes[axis]));
  }
  if (kiln_shape_equal(&padded, &value->type.shape)) return value;
  return kiln_pad(builder, value, filler, &offsets, &padded);
}

kiln_value *kiln_pad_by(kiln_builder *builder, kiln_value *value, const kiln_shape *before,
                        const kiln_shape *after, kiln_pad_mode mode, kiln_value *filler) {
  if (mode == KILN_PAD_CONSTANT) {
    filler = filler == NULL ? kiln_number_like(builder, value, 0) : kiln_as_scalar(builder, filler);
    return pad_with_filler(builder, value, before, after, filler);
  }
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    value = pad_from_inside(builder, value, axis, before->sizes[axis], after->sizes[axis], mode);
  }
  return value;
}

/* Gathers and scatters */

kiln_indices kiln_element_indices(kiln_builder *builder, kiln_value *indices, int axis) {
  kiln_indices all = {kiln_rank(indices)};
  for (int i = 0; i < all.count; i++) {
    all.items[i] =
        i == axis ? indices
                  : kiln_positions(builder, KILN_I64, kiln_dimension(indices, i), i, all.count);
  }
  return all;
}

kiln_indices kiln_tuple_indices(kiln_builder *builder, kiln_value *tuples, int batch_rank) {
  int last = kiln_axis(-1, kiln_rank(tuples));
  int64_t width;
  if (!kiln_size_is_constant(kiln_dimension(tuples, last), &width) || batch_rank > last ||
      width > KILN_MAX_RANK - batch_rank) {
    kiln_raise(KILN_INVALID_MODEL, "indices of shape %s do not end in a list of coordinates",
               kiln_shape_text(kiln_scratch(builder), &tuples->type.shape));
  }
  kiln_indices all = {0};
  for (int axis = 0; axis < batch_rank; axis++) {
    all.items[all.count++] =
        kiln_positions(builder, KILN_I64, kiln_dimension(tuples, axis), axis, last);
  }
  for (int i = 0; i < width; i++) {
    all.items[all.count++] = kiln_entry(builder, tuples, last, i, (int)width);
  }
  return all;
}

kiln_value *kiln_index_from_start(kiln_builder *builder, kiln_value *index, const kiln_size *size) {
  index = kiln_cast(builder, index, KILN_I64);
  kiln_value *wrapped = kiln_add(builder, index, kiln_size_value(builder, size, KILN_I64));
  return kiln_select(builder, kiln_with_number(builder, KILN_OP_LESS, index, 0), wrapped, index);
}

kiln_value *kiln_clamp_index(kiln_builder *builder, kiln_value *index, const kiln_size *size) {
  kiln_value *last = kiln_size_value(builder, kiln_size_plus(size, -1), index->type.dtype);
  return kiln_min(builder, kiln_relu(builder, index), last);
}

kiln_value *kiln_diagonal_numbers(kiln_builder *builder, const kiln_shape *shape) {
  int row_axis = kiln_axis(-2, shape->rank);
  kiln_value *rows = kiln_positions(builder, KILN_I64, shape->sizes[row_axis], 0, 2);
  return kiln_sub(builder, kiln_positions(builder, KILN_I64, shape->sizes[row_axis + 1], 1, 2),
                  rows);
}

kiln_value *kiln_one_hot_mask(kiln_builder *builder, kiln_value *indices, const kiln_size *depth,
                              int axis) {
  kiln_value *positions = kiln_positions(builder, KILN_I64, depth, axis, kiln_rank(indices) + 1);
  indices = kiln_insert_axis(builder, kiln_cast(builder, indices, KILN_I64), axis);
  return kiln_equal(builder, indices, positions);
}

/* Exporters search a mask again for each tensor that it indexes. No pass can merge the searches, as
   each names its own count. */
static kiln_value *earlier_search(const kiln_builder *builder, const kiln_value *mask) {
  const kiln_node_list *nodes = &builder->function->nodes;
  for (int i = nodes->count - 1; i >= 0 && nodes->count - i <= MAX_REVISITED_NODES; i--) {
    kiln_node *node = nodes->items[i];
    bool is_same = node->op == KILN_OP_NONZERO && kiln_operand(node, 0) == mask;
    if (is_same && node->after.count + builder->after.count == 0) return node->results;
  }
  return NULL;
}

kiln_value *kiln_nonzero(kiln_builder *builder, kiln_value *value) {
  kiln_value *mask = kiln_cast(builder, value, KILN_BOOL);
  kiln_value *earlier = earlier_search(builder, mask);
  if (earlier != NULL) return earlier;
  const kiln_size *count =
      kiln_size_symbol(kiln_builder_sizes(builder), NULL, 0, KILN_MAX_DIMENSION);
  kiln_type type = {KILN_I64, {2, {kiln_fixed_size(builder, kiln_rank(value)), count}}};
  kiln_node_spec spec = {KILN_OP_NONZERO, &mask, 1, .result_types = &type, .result_count = 1};
  return &kiln_build_node(builder, &spec)->results[0];
}

kiln_value *kiln_first_occurrences(kiln_builder *builder, kiln_value *first_equals) {
  kiln_value *positions = kiln_iota(builder, KILN_I64, &first_equals->type.shape, 0);
  return kiln_flatten(builder, kiln_nonzero(builder, kiln_equal(builder, first_equals, positions)));
}

kiln_value *kiln_group_numbers(kiln_builder *builder, kiln_value *first_equals,
                               kiln_value *firsts) {
  kiln_value *numbers = kiln_iota(builder, KILN_I64, &firsts->type.shape, 0);
  kiln_value *by_position = kiln_zeros(builder, KILN_I64, &first_equals->type.shape);
  by_position = kiln_scatter(builder, by_position, numbers, &firsts, 1, 0, KILN_NO_OP);
  return kiln_gather(builder, by_position, &first_equals, 1, 0);
}

kiln_node *kiln_top_k(kiln_builder *builder, kiln_value *value, int axis, const kiln_size *count,
                      bool greatest) {
  kiln_attributes attributes = {.axis = axis, .reverse = greatest, .shape = value->type.shape};
  attributes.shape.sizes[axis] = count;
  return kiln_build_node(builder, &(kiln_node_spec){KILN_OP_TOP_K, &value, 1, &attributes});
}

/* Moves the elements one place along `axis`, and puts `filler` in the place that comes free. */
static kiln_value *shifted(kiln_builder *builder, kiln_value *value, int axis, bool backward,
                           kiln_value *filler) {
  const kiln_size *size = kiln_dimension(value, axis);
  kiln_shape longer = value->type.shape;
  longer.sizes[axis] = kiln_size_plus(size, 1);
  kiln_shape offsets = {0};
  while (offsets.rank < longer.rank) {
    kiln_shape_append(&offsets, kiln_fixed_size(builder, offsets.rank == axis && !backward));
  }
  kiln_value *padded = kiln_pad(builder, value, filler, &offsets, &longer);
  return kiln_slice_axis(builder, padded, axis, kiln_fixed_size(builder, backward), size, 1);
}

kiln_value *kiln_accumulate(kiln_builder *builder, kiln_op combiner, kiln_value *value, int axis,
                            bool exclusive, bool reverse) {
  if (exclusive) {
    kiln_dtype dtype = value->type.dtype;
    kiln_value *identity = kiln_scalar_constant(builder, dtype, kiln_op_identity(combiner, dtype));
    value = shifted(builder, value, axis, reverse, identity);
  }
  kiln_attributes attributes = {.combiner = combiner, .axis = axis, .reverse = reverse};
  return kiln_build(builder, KILN_OP_SCAN, &value, 1, &attributes);
}

kiln_value *kiln_reverse_sequences(kiln_builder *builder, kiln_value *value, kiln_value *lengths,
                                   int batch_axis, int time_axis) {
  int rank = kiln_rank(value);
  lengths = kiln_along_axis(builder, kiln_cast(builder, lengths, KILN_I64), batch_axis, rank);
  kiln_value *steps =
      kiln_positions(builder, KILN_I64, kiln_dimension(value, time_axis), time_axis, rank);
  kiln_value *mirrored =
      kiln_sub(builder, kiln_with_number(builder, KILN_OP_SUB, lengths, 1), steps);
  kiln_value *sources = kiln_select(builder, kiln_less(builder, steps, lengths), mirrored, steps);
  /* The axes after these two are copied whole. */
  kiln_shape addressed = value->type.shape;
  addressed.rank = (int)kiln_larger(batch_axis, time_axis) + 1;
  kiln_integers trailing = kiln_axis_range(addressed.rank, rank);
  sources = kiln_broadcast(builder, kiln_squeeze(builder, sources, &trailing), &addressed);
  kiln_indices indices = kiln_element_indices(builder, sources, time_axis);
  return kiln_gather(builder, value, indices.items, indices.count, 0);
}
