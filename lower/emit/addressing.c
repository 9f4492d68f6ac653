/* Indices, and the loads and stores that they become. */
#include "base/integer.h"
#include "lower/emit/emitter.h"
#include "lower/emit/sheets.h"
#include "lower/math/elementwise.h"

enum { MAX_SPAN_PER_LANE = 3, FEWEST_SHUFFLED_LANES = 4, SPAN_MULTIPLE = 4 };

const kiln_size *kiln_flatten_axes(kiln_emitter *emitter, const kiln_shape *shape, int begin,
                                   int end, const kiln_index *index) {
  const kiln_size *position = kiln_fixed_index(emitter, 0);
  for (int axis = begin; axis < end; axis++) {
    if (kiln_size_is(shape->sizes[axis], 1)) continue;
    position = kiln_size_add(kiln_size_multiply(position, shape->sizes[axis]), index->sizes[axis]);
  }
  return position;
}

const kiln_size *kiln_flat_index(kiln_emitter *emitter, const kiln_shape *shape,
                                 const kiln_index *index) {
  return kiln_flatten_axes(emitter, shape, 0, shape->rank, index);
}

/* Each index is a difference of quotients, so that flattening it again cancels them. */
void kiln_unflatten(kiln_emitter *emitter, const kiln_shape *shape, int begin, int end,
                    const kiln_size *position, kiln_index *index) {
  index->rank = shape->rank;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  const kiln_size *outer_quotient = zero;
  for (int axis = begin; axis < end; axis++) {
    index->sizes[axis] = zero;
    if (kiln_size_is(shape->sizes[axis], 1)) continue;
    const kiln_size *stride = kiln_shape_product(&emitter->indices, shape, axis + 1, end);
    const kiln_size *quotient = kiln_size_floor_divide(position, stride);
    index->sizes[axis] =
        kiln_size_subtract(quotient, kiln_size_multiply(outer_quotient, shape->sizes[axis]));
    outer_quotient = quotient;
  }
}

/* Cuts both shapes into runs of axes with equal products, so an axis that the reshape keeps also
   keeps its index. */
kiln_index kiln_reshape_index(kiln_emitter *emitter, const kiln_shape *from,
                              const kiln_index *index, const kiln_shape *to) {
  kiln_size_pool *pool = &emitter->indices;
  kiln_index result = {to->rank};
  int from_end = from->rank;
  int to_end = to->rank;
  for (int from_begin = from_end - 1; from_begin > 0; from_begin--) {
    const kiln_size *product = kiln_shape_product(pool, from, from_begin, from_end);
    int to_begin = to_end;
    while (to_begin >= 0 && kiln_shape_product(pool, to, to_begin, to_end) != product) {
      to_begin--;
    }
    if (to_begin < 0) continue;
    const kiln_size *position = kiln_flatten_axes(emitter, from, from_begin, from_end, index);
    kiln_unflatten(emitter, to, to_begin, to_end, position, &result);
    from_end = from_begin;
    to_end = to_begin;
  }
  kiln_unflatten(emitter, to, 0, to_end, kiln_flatten_axes(emitter, from, 0, from_end, index),
                 &result);
  return result;
}

kiln_instruction *kiln_buffer_argument(kiln_emitter *emitter, int buffer) {
  kiln_kernel_builder *kernel = emitter->kernel;
  for (int i = 0; i < kernel->buffers.count; i++) {
    if (kernel->call.buffers.items[i] == buffer) return kernel->buffers.items[i];
  }
  kiln_instruction *argument =
      kiln_emit_argument(emitter->loops, KILN_LOOP_BUFFER, kernel->buffers.count);
  KILN_APPEND(kernel->call_arena, &kernel->call.buffers, buffer);
  KILN_APPEND(emitter->loops->arena, &kernel->buffers, argument);
  return argument;
}

/* offset = first + lane * stride. Both are NULL if the lanes have no such pattern. */
typedef struct lane_pattern {
  const kiln_size *first;
  const kiln_size *stride;
} lane_pattern;

static lane_pattern find_pattern(kiln_emitter *emitter, const kiln_size *offset) {
  if (kiln_is_uniform(emitter, offset)) return (lane_pattern){offset, kiln_fixed_index(emitter, 0)};
  const kiln_size *stride = kiln_size_slope(offset, emitter->vector.lane);
  if (stride == NULL || !kiln_is_uniform(emitter, stride)) return (lane_pattern){0};
  const kiln_size *first =
      kiln_size_subtract(offset, kiln_size_multiply(stride, emitter->vector.lane));
  return kiln_is_uniform(emitter, first) ? (lane_pattern){first, stride} : (lane_pattern){0};
}

const kiln_size *kiln_replace_lane(kiln_emitter *emitter, const kiln_size *offset,
                                   const kiln_size *lane, const kiln_size *replacement) {
  const kiln_size **replacements =
      KILN_NEW_ARRAY(emitter->scratch, const kiln_size *, emitter->bindings.count);
  replacements[kiln_size_as_symbol(lane)] = replacement;
  return kiln_size_substitute(&emitter->indices, offset, replacements);
}

/* Makes one half of the current vector current, and returns `offset` for that half. */
static const kiln_size *enter_half(kiln_emitter *emitter, kiln_vector whole, int half,
                                   const kiln_size *offset) {
  int lanes = whole.lanes / 2;
  emitter->vector = kiln_whole_vector(emitter, lanes);
  if (whole.mask != NULL) {
    emitter->vector.mask = kiln_emit_extract(emitter->loops, whole.mask, half * lanes, lanes);
  }
  return kiln_replace_lane(emitter, offset, whole.lane,
                           kiln_size_plus(emitter->vector.lane, (int64_t)half * lanes));
}

/* Whether a vector that spans several rows is made of whole registers that are each contiguous. */
static bool is_contiguous_in_parts(kiln_emitter *emitter, const kiln_size *offset) {
  kiln_vector whole = emitter->vector;
  if (whole.lanes * (int)sizeof(float) <= emitter->loops->target->vector_bytes) return false;
  bool holds = true;
  for (int half = 0; half < 2 && holds; half++) {
    const kiln_size *part = enter_half(emitter, whole, half, offset);
    const kiln_size *stride = find_pattern(emitter, part).stride;
    holds = stride != NULL ? kiln_size_is(stride, 1) : is_contiguous_in_parts(emitter, part);
  }
  emitter->vector = whole;
  return holds;
}

/* Weights, strips and the stack are in cache already. */
static bool may_miss_cache(const kiln_emitter *emitter, const kiln_instruction *buffer) {
  if (buffer->kind != KILN_LOOP_BUFFER) return false;
  int position = emitter->kernel->call.buffers.items[buffer->immediate.integer];
  kiln_storage_kind kind = emitter->fusion->schedule->buffers.items[position].kind;
  return kind != KILN_STORAGE_WEIGHTS && kind != KILN_STORAGE_STRIP;
}

static void prefetch_ahead(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                           const kiln_size *first, bool for_writing) {
  if (emitter->lookahead == NULL || !may_miss_cache(emitter, buffer)) return;
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(dtype);
  const kiln_size *start = kiln_size_times(kiln_size_add(first, emitter->lookahead), element_bytes);
  for (int64_t byte = 0; byte < emitter->vector.lanes * element_bytes; byte += KILN_ALIGNMENT) {
    kiln_emit_prefetch(emitter->loops, buffer, kiln_emit_size(emitter, kiln_size_plus(start, byte)),
                       for_writing);
  }
}

static kiln_instruction *load_scalar(kiln_emitter *emitter, kiln_instruction *buffer,
                                     kiln_dtype dtype, const kiln_size *offset) {
  return kiln_emit_load(emitter->loops, buffer, kiln_emit_size(emitter, offset), dtype, 1, NULL);
}

static kiln_instruction *load_vector(kiln_emitter *emitter, kiln_instruction *buffer,
                                     kiln_dtype dtype, const kiln_size *offset) {
  return kiln_emit_load(emitter->loops, buffer, kiln_emit_size(emitter, offset), dtype,
                        emitter->vector.lanes, emitter->vector.mask);
}

/* Lanes that lie at fixed places in a short span, as those of a small stride, a reversal or a
   repetition do. */
typedef struct lane_places {
  const kiln_size *first; /* The span's offset, or NULL if there is no such span. */
  int64_t span;
  int64_t places[KILN_MAX_LANES];
} lane_places;

static lane_places find_places(kiln_emitter *emitter, const kiln_size *offset) {
  kiln_vector vector = emitter->vector;
  lane_places found = {0};
  if (vector.mask != NULL || vector.lanes < FEWEST_SHUFFLED_LANES) return found;
  const kiln_size *start =
      kiln_replace_lane(emitter, offset, vector.lane, kiln_fixed_index(emitter, 0));
  if (!kiln_is_uniform(emitter, start)) return found;
  const kiln_size *distance = kiln_size_subtract(offset, start);
  int64_t most = (int64_t)MAX_SPAN_PER_LANE * vector.lanes;
  kiln_bounds reach = {0, 0};
  for (int lane = 0; lane < vector.lanes; lane++) {
    const kiln_size *own =
        kiln_replace_lane(emitter, distance, vector.lane, kiln_fixed_index(emitter, lane));
    int64_t *place = &found.places[lane];
    if (!kiln_size_is_constant(own, place)) return found;
    reach = (kiln_bounds){kiln_smaller(reach.low, *place), kiln_larger(reach.high, *place)};
    if (reach.high - most >= reach.low) return found;
  }
  for (int lane = 0; lane < vector.lanes; lane++) {
    found.places[lane] -= reach.low;
  }
  found.first = kiln_size_plus(start, reach.low);
  found.span = reach.high - reach.low + 1;
  return found;
}

/* Two contiguous loads cover the span. They may overlap, so that neither reads outside it. */
static kiln_instruction *load_shuffled(kiln_emitter *emitter, kiln_instruction *buffer,
                                       kiln_dtype dtype, lane_places lanes) {
  if (lanes.span == 1) return load_scalar(emitter, buffer, dtype, lanes.first);
  int64_t length = 2;
  if (lanes.span >= SPAN_MULTIPLE) {
    length = kiln_round_up(kiln_ceil_divide(lanes.span, 2), SPAN_MULTIPLE);
  }
  if (lanes.span == emitter->vector.lanes) length = lanes.span;
  int64_t high_start = lanes.span - length;
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *low =
      kiln_emit_load(loops, buffer, kiln_emit_size(emitter, lanes.first), dtype, (int)length, NULL);
  kiln_instruction *high = low;
  if (high_start > 0) {
    kiln_instruction *offset = kiln_emit_size(emitter, kiln_size_plus(lanes.first, high_start));
    high = kiln_emit_load(loops, buffer, offset, dtype, (int)length, NULL);
  }
  for (int lane = 0; lane < emitter->vector.lanes; lane++) {
    if (lanes.places[lane] >= length) lanes.places[lane] += length - high_start;
  }
  return kiln_emit_shuffle(loops, low, high, lanes.places, emitter->vector.lanes);
}

static kiln_instruction *load_strided(kiln_emitter *emitter, kiln_instruction *buffer,
                                      kiln_dtype dtype, lane_pattern pattern) {
  int64_t stride_bytes =
      kiln_index_guess(emitter, pattern.stride) * (int64_t)kiln_dtype_bytes(dtype);
  emitter->kernel->strides_across_lines |= stride_bytes >= KILN_ALIGNMENT;
  kiln_instruction *scalars[KILN_MAX_LANES];
  for (int lane = 0; lane < emitter->vector.lanes; lane++) {
    const kiln_size *offset = kiln_size_add(pattern.first, kiln_size_times(pattern.stride, lane));
    scalars[lane] = load_scalar(emitter, buffer, dtype, offset);
  }
  return kiln_emit_pack(emitter->loops, scalars, emitter->vector.lanes);
}

/* For lanes that are not contiguous. A gather is the last resort. */
static kiln_instruction *load_apart(kiln_emitter *emitter, kiln_instruction *buffer,
                                    kiln_dtype dtype, const kiln_size *offset,
                                    lane_pattern pattern) {
  lane_places places = find_places(emitter, offset);
  if (places.first != NULL) return load_shuffled(emitter, buffer, dtype, places);
  if (pattern.stride != NULL && emitter->vector.mask == NULL) {
    return load_strided(emitter, buffer, dtype, pattern);
  }
  return load_vector(emitter, buffer, dtype, offset);
}

static kiln_instruction *load_stored(kiln_emitter *emitter, kiln_instruction *buffer,
                                     kiln_dtype dtype, const kiln_size *offset);

static kiln_instruction *load_halves(kiln_emitter *emitter, kiln_instruction *buffer,
                                     kiln_dtype dtype, const kiln_size *offset) {
  kiln_vector whole = emitter->vector;
  kiln_instruction *low =
      load_stored(emitter, buffer, dtype, enter_half(emitter, whole, 0, offset));
  kiln_instruction *high =
      load_stored(emitter, buffer, dtype, enter_half(emitter, whole, 1, offset));
  emitter->vector = whole;
  return kiln_emit_join(emitter->loops, low, high);
}

static kiln_instruction *load_stored(kiln_emitter *emitter, kiln_instruction *buffer,
                                     kiln_dtype dtype, const kiln_size *offset) {
  lane_pattern pattern = find_pattern(emitter, offset);
  if (pattern.stride == NULL) {
    if (is_contiguous_in_parts(emitter, offset)) return load_halves(emitter, buffer, dtype, offset);
    return load_apart(emitter, buffer, dtype, offset, pattern);
  }
  if (kiln_size_is(pattern.stride, 0)) return load_scalar(emitter, buffer, dtype, pattern.first);
  if (kiln_size_is(pattern.stride, 1)) {
    prefetch_ahead(emitter, buffer, dtype, pattern.first, false);
    return load_vector(emitter, buffer, dtype, pattern.first);
  }
  if (pattern.stride->bounds.low == 0 && pattern.stride->bounds.high == 1) {
    /* An axis that may or may not be broadcast. */
    kiln_open_if(emitter->loops,
                 kiln_emit_less(emitter, kiln_fixed_index(emitter, 0), pattern.stride), 1);
    kiln_open_else(emitter->loops, load_vector(emitter, buffer, dtype, pattern.first));
    return kiln_close_if(emitter->loops, load_scalar(emitter, buffer, dtype, pattern.first));
  }
  return load_apart(emitter, buffer, dtype, offset, pattern);
}

kiln_instruction *kiln_load(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                            const kiln_size *offset) {
  if (kiln_follows_sheet(emitter, offset)) return kiln_load_sheet(emitter, buffer, dtype, offset);
  kiln_instruction *stored = load_stored(emitter, buffer, kiln_memory_dtype(dtype), offset);
  return kiln_emit_from_memory(emitter->loops, stored, dtype);
}

void kiln_store(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                const kiln_size *offset, kiln_instruction *value) {
  if (kiln_follows_sheet(emitter, offset)) {
    kiln_store_sheet(emitter, buffer, dtype, offset, value);
    return;
  }
  kiln_loop_builder *loops = emitter->loops;
  int lanes = emitter->vector.lanes;
  lane_pattern pattern = find_pattern(emitter, offset);
  if (pattern.stride == NULL && is_contiguous_in_parts(emitter, offset)) {
    kiln_vector whole = emitter->vector;
    for (int half = 0; half < 2; half++) {
      kiln_instruction *part = kiln_emit_extract(loops, value, half * lanes / 2, lanes / 2);
      kiln_store(emitter, buffer, dtype, enter_half(emitter, whole, half, offset), part);
    }
    emitter->vector = whole;
    return;
  }
  bool is_contiguous = pattern.stride != NULL && kiln_size_is(pattern.stride, 1);
  if (is_contiguous) prefetch_ahead(emitter, buffer, dtype, pattern.first, true);
  kiln_instruction *where = is_contiguous
                                ? kiln_emit_size(emitter, pattern.first)
                                : kiln_emit_splat(loops, kiln_emit_size(emitter, offset), lanes);
  kiln_instruction *stored =
      kiln_emit_splat(loops, kiln_emit_to_memory(loops, value, dtype), lanes);
  kiln_emit_store(loops, buffer, where, stored, emitter->vector.mask);
}
