#include "lower/emit/gather.h"

#include "lower/emit/element.h"
#include "lower/math/elementwise.h"

/* How often the indices of a vector are expected to lie close together, where they may. */
static const double ODDS_OF_NEIGHBOURS = 0.95;

/* Checks */

static void exit_if_any(kiln_emitter *emitter, const kiln_node *node, kiln_instruction *is_bad,
                        kiln_instruction *given, const kiln_size *size) {
  kiln_loop_builder *loops = emitter->loops;
  if (is_bad->lanes > 1 && emitter->vector.mask != NULL) {
    is_bad = kiln_emit(loops, KILN_OP_AND, emitter->vector.mask, is_bad);
  }
  kiln_open_if(loops, kiln_emit_any(loops, is_bad), 0);
  kiln_kernel_call *call = &emitter->kernel->call;
  KILN_APPEND(emitter->kernel->call_arena, &call->checked, node);
  kiln_instruction *least =
      kiln_emit_constant(loops, given->dtype, kiln_op_identity(KILN_OP_MAX, given->dtype));
  kiln_instruction *bad_only =
      kiln_emit_select(loops, kiln_emit_pinned(loops, is_bad), given, least);
  kiln_instruction *example = kiln_emit_fold_lanes(loops, KILN_OP_MAX, bad_only, 1);
  kiln_instruction *details[] = {kiln_emit_cast(loops, example, KILN_I64),
                                 kiln_emit_size(emitter, size)};
  kiln_emit_exit(loops, call->checked.count, details, KILN_COUNT_OF(details));
  kiln_close_if(loops, NULL);
}

/* Whether `position` is outside 0 up to `limit`. Unsigned, a negative one is also too large. */
static kiln_instruction *is_outside(kiln_loop_builder *loops, kiln_instruction *position,
                                    kiln_instruction *limit) {
  kiln_dtype dtype = position->dtype == KILN_I32 ? KILN_U32 : KILN_U64;
  return kiln_emit(loops, KILN_OP_LESS_EQUAL,
                   kiln_emit_convert(loops, KILN_OP_BITCAST, limit, dtype),
                   kiln_emit_convert(loops, KILN_OP_BITCAST, position, dtype));
}

/* Indices of 32 bits take half the registers, so they stay that narrow if their axis allows it. */
static kiln_instruction *load_index(kiln_emitter *emitter, const kiln_value *indices,
                                    const kiln_index *index, const kiln_size *size) {
  kiln_instruction *given = kiln_element(emitter, indices, index);
  return size->bounds.high <= INT32_MAX ? given : kiln_emit_cast(emitter->loops, given, KILN_I64);
}

static const kiln_size *checked_position(kiln_emitter *emitter, const kiln_node *node,
                                         kiln_instruction *given, const kiln_size *size) {
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *extent = kiln_emit_cast(loops, kiln_emit_size(emitter, size), given->dtype);
  kiln_instruction *position = given;
  if (!node->attributes->from_start) {
    position = kiln_emit_select(loops, kiln_emit_immediate(loops, KILN_OP_LESS, given, 0),
                                kiln_emit(loops, KILN_OP_ADD, given, extent), given);
  }
  exit_if_any(emitter, node, is_outside(loops, position, extent), given, size);
  return kiln_bind(emitter, kiln_emit_cast(loops, position, KILN_I64),
                   (kiln_bounds){0, kiln_size_plus(size, -1)->bounds.high}, 0);
}

/* The place in the data of a gather's result, or of a scatter's update. */
static kiln_index place_in_data(kiln_emitter *emitter, const kiln_node *node, int first_operand,
                                const kiln_index *index) {
  const kiln_value *data = kiln_operand(node, 0);
  int first_axis = (int)node->attributes->axis;
  int index_count = node->operands.count - first_operand;
  kiln_index within_indices = {index->rank - kiln_rank(data) + index_count};
  for (int i = 0; i < within_indices.rank; i++) {
    within_indices.sizes[i] = index->sizes[first_axis + i];
  }
  kiln_index place = *index;
  place.rank = first_axis;
  for (int i = 0; i < index_count; i++) {
    const kiln_size *size = kiln_index_of_size(emitter, kiln_dimension(data, first_axis + i));
    kiln_instruction *given =
        load_index(emitter, kiln_operand(node, first_operand + i), &within_indices, size);
    kiln_shape_append(&place, checked_position(emitter, node, given, size));
  }
  for (int axis = first_axis + within_indices.rank; axis < index->rank; axis++) {
    kiln_shape_append(&place, index->sizes[axis]);
  }
  return place;
}

kiln_index kiln_scattered_index(kiln_emitter *emitter, const kiln_node *scatter,
                                const kiln_index *index) {
  return place_in_data(emitter, scatter, 2, index);
}

static kiln_instruction *gather_lanes(kiln_emitter *emitter, const kiln_node *gather,
                                      const kiln_index *index) {
  kiln_index place = place_in_data(emitter, gather, 1, index);
  return kiln_element(emitter, kiln_operand(gather, 0), &place);
}

/* Tables of bytes */

/* NULL unless the gather looks a vector of bytes up in a stored table of 256. */
static kiln_instruction *look_up(kiln_emitter *emitter, const kiln_node *gather,
                                 const kiln_index *index) {
  const kiln_value *data = kiln_operand(gather, 0);
  int table = kiln_buffer_of(emitter->fusion, data);
  if (kiln_rank(data) != 1 || !kiln_size_is(kiln_dimension(data, 0), KILN_TABLE_BYTES) ||
      data->type.dtype != KILN_U8 || table == KILN_NO_BUFFER) {
    return NULL;
  }
  kiln_instruction *indices = kiln_element(emitter, kiln_operand(gather, 1), index);
  kiln_instruction *narrow = indices->op == KILN_OP_CAST ? indices->operands.items[0] : indices;
  if (narrow->dtype != KILN_U8 || narrow->lanes == 1) return NULL;
  return kiln_emit_look_up(emitter->loops, kiln_buffer_argument(emitter, table), narrow);
}

/* Neighbours. A resize or a padding gathers along each row with one list of indices, which mostly
   lie close together. A vector is then a permutation of one or two contiguous ones. */

/* How many contiguous vectors a vector's indices may well fall into; 0 if that is unlikely. */
static int count_source_vectors(const kiln_emitter *emitter, const kiln_node *gather,
                                const kiln_index *index) {
  const kiln_value *data = kiln_operand(gather, 0);
  int last = kiln_rank(data) - 1;
  int lanes = emitter->vector.lanes;
  bool fills_register = lanes * (int)sizeof(float) == emitter->loops->target->vector_bytes &&
                        kiln_dtype_bytes(kiln_dtype_computed(data->type.dtype)) == sizeof(float);
  if (!fills_register || emitter->vector.mask != NULL || emitter->is_trying_neighbours) return 0;
  if (last == 0 || gather->attributes->axis != last || index->rank != last + 1) return 0;
  for (int axis = 0; axis <= last; axis++) {
    bool varies_by_lane = !kiln_is_uniform(emitter, index->sizes[axis]);
    if (varies_by_lane != (axis == last)) return 0;
  }
  const kiln_size *extent = kiln_dimension(data, last);
  bool is_downsampled =
      kiln_size_guess(extent) > kiln_size_guess(kiln_dimension(gather->results, last));
  if (is_downsampled && extent->bounds.high >= 2 * (int64_t)lanes) return 2;
  return extent->bounds.high >= lanes ? 1 : 0;
}

/* `offsets` count from `first`, along the last axis of the data. */
static kiln_instruction *permute_sources(kiln_emitter *emitter, const kiln_value *data,
                                         kiln_index place, const kiln_size *first,
                                         kiln_instruction *offsets, int source_count) {
  kiln_loop_builder *loops = emitter->loops;
  int lanes = emitter->vector.lanes;
  kiln_instruction *result = NULL;
  for (int start = 0; start < source_count * lanes; start += lanes) {
    place.sizes[place.rank - 1] = kiln_size_add(kiln_size_plus(first, start), emitter->vector.lane);
    kiln_instruction *picked =
        kiln_emit_permute(loops, kiln_element(emitter, data, &place), offsets);
    kiln_instruction *is_earlier = kiln_emit_immediate(loops, KILN_OP_LESS, offsets, start);
    result = result == NULL ? picked : kiln_emit_select(loops, is_earlier, result, picked);
  }
  return result;
}

/* The sources lie inside the row, so indices that fall into them need no other check. */
static kiln_instruction *gather_neighbours(kiln_emitter *emitter, const kiln_node *gather,
                                           const kiln_index *index, int source_count) {
  kiln_loop_builder *loops = emitter->loops;
  const kiln_value *data = kiln_operand(gather, 0);
  int last = index->rank - 1;
  int lanes = emitter->vector.lanes;
  int span = source_count * lanes;
  const kiln_size *size = kiln_index_of_size(emitter, kiln_dimension(data, last));
  kiln_instruction *given =
      load_index(emitter, kiln_operand(gather, 1), &(kiln_index){1, {index->sizes[last]}}, size);
  given = kiln_emit_splat(loops, given, lanes);

  kiln_instruction *latest =
      kiln_emit_cast(loops, kiln_emit_size(emitter, kiln_size_plus(size, -span)), given->dtype);
  kiln_instruction *first =
      kiln_emit_machine_min_max(loops, KILN_OP_MIN, kiln_emit_extract(loops, given, 0, 1), latest);
  kiln_instruction *offsets = kiln_emit(loops, KILN_OP_SUB, given, first);
  kiln_instruction *is_far = is_outside(loops, offsets, kiln_emit_like(loops, first, span));
  kiln_instruction *misses = kiln_emit(loops, KILN_OP_OR, kiln_emit_any(loops, is_far),
                                       kiln_emit_immediate(loops, KILN_OP_LESS, first, 0));

  emitter->is_trying_neighbours = true;
  kiln_open_if(loops, kiln_emit_unary(loops, KILN_OP_NOT, misses), ODDS_OF_NEIGHBOURS);
  const kiln_size *start = kiln_bind(emitter, kiln_emit_cast(loops, first, KILN_I64),
                                     (kiln_bounds){0, size->bounds.high - span}, 0);
  kiln_open_else(loops, permute_sources(emitter, data, *index, start,
                                        kiln_emit_cast(loops, offsets, KILN_I32), source_count));
  /* Unless the indices are pinned, their checks are computed ahead of the branch. */
  kiln_index place = *index;
  place.sizes[last] = checked_position(emitter, gather, kiln_emit_pinned(loops, given), size);
  kiln_instruction *element = kiln_close_if(loops, kiln_element(emitter, data, &place));
  emitter->is_trying_neighbours = false;
  return element;
}

kiln_instruction *kiln_gather_element(kiln_emitter *emitter, const kiln_node *gather,
                                      const kiln_index *index) {
  kiln_instruction *bytes = look_up(emitter, gather, index);
  if (bytes != NULL) return bytes;
  int source_count = count_source_vectors(emitter, gather, index);
  if (source_count > 0) return gather_neighbours(emitter, gather, index, source_count);
  return gather_lanes(emitter, gather, index);
}
