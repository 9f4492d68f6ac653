/* The ops that take or give indices. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/arithmetic.h"
#include "kernels/families.h"

/* A gather's data is [outer, addressed, block], and its result is [outer, picks, block]. A scatter
   has the same layout, with its updates in the result's place. */
typedef struct addressing {
  const kiln_tensor *data;
  const kiln_tensor *picked;
  int64_t addressed;
  int64_t block;
  int64_t pick_count;
  int64_t block_count; /* In `picked`. */
  kiln_tensor picks;   /* Each pick's place among the addressed. */
} addressing;

/* Appends one more index to each pick, as the last digit of a mixed-radix number. */
static kiln_status *append_index(const addressing *layout, const kiln_tensor *indices, int axis,
                                 bool from_start) {
  int64_t extent = layout->data->extents[axis];
  int64_t least = from_start ? 0 : -extent;
  kiln_tensor tensors[] = {layout->picks, *indices};
  kiln_walk walk = kiln_walk_over(tensors, KILN_COUNT_OF(tensors));
  int64_t *picks = layout->picks.data;
  for (int64_t position = 0; position < layout->pick_count;) {
    kiln_span spans[KILN_COUNT_OF(tensors)];
    kiln_scalar loaded[KILN_MAX_SPAN];
    int64_t count = kiln_walk_spans(&walk, position, layout->pick_count, spans);
    kiln_span_load(&spans[1], loaded);
    for (int64_t i = 0; i < count; i++, position++) {
      int64_t index = loaded[i].integer;
      if (index < least || index >= extent) {
        return kiln_error(KILN_INVALID_ARGUMENT,
                          "index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                          extent);
      }
      picks[position] = picks[position] * extent + (index < 0 ? index + extent : index);
    }
  }
  return NULL;
}

static int first_index_of(const kiln_call *call) {
  return call->operation.op == KILN_OP_SCATTER ? 2 : 1;
}

static const kiln_tensor *picked_of(const kiln_call *call) {
  return call->operation.op == KILN_OP_SCATTER ? &call->operands[1] : &call->results[0];
}

static int index_rank_of(const kiln_call *call) {
  int index_count = call->operation.operand_count - first_index_of(call);
  return picked_of(call)->rank - call->operands[0].rank + index_count;
}

static int64_t count_picks(const kiln_call *call) {
  int axis = (int)call->operation.attributes->axis;
  return kiln_extent_product(picked_of(call), axis, axis + index_rank_of(call));
}

/* Whether a scatter might add so many floats to one element that rounding errors would pile up. */
static bool may_make_long_sums(const kiln_call *call) {
  enum { MAX_PLAIN_PICKS = 1024 };
  return call->operation.attributes->combiner == KILN_OP_ADD &&
         call->operands[0].dtype == KILN_F32 && count_picks(call) > MAX_PLAIN_PICKS;
}

/* For the picks, and then for the totals of long sums. */
size_t kiln_indexing_scratch(const kiln_call *call) {
  size_t bytes = count_picks(call) * sizeof(int64_t);
  if (!may_make_long_sums(call)) return bytes;
  const kiln_tensor *data = &call->operands[0];
  int axis = (int)call->operation.attributes->axis;
  return bytes + kiln_extent_product(data, axis, data->rank) * sizeof(double);
}

static kiln_status *resolve(const kiln_call *call, addressing *layout) {
  int first_index = first_index_of(call);
  const kiln_tensor *data = layout->data;
  int axis = (int)call->operation.attributes->axis;
  int index_count = call->operation.operand_count - first_index;
  int index_rank = index_rank_of(call);
  layout->addressed = kiln_extent_product(data, axis, axis + index_count);
  layout->block = kiln_extent_product(data, axis + index_count, data->rank);
  layout->block_count = kiln_extent_product(layout->picked, 0, axis + index_rank);

  kiln_tensor *picks = &layout->picks;
  KILN_RETURN_IF_ERROR(
      kiln_tensor_describe(KILN_I64, index_rank, &layout->picked->extents[axis], picks));
  picks->data = call->scratch;
  memset(picks->data, 0, kiln_tensor_bytes(picks));
  layout->pick_count = kiln_tensor_count(picks);
  for (int i = 0; i < index_count; i++) {
    KILN_RETURN_IF_ERROR(append_index(layout, &call->operands[first_index + i], axis + i,
                                      call->operation.attributes->from_start));
  }
  return NULL;
}

/* Where in the data a block of the picked tensor belongs. */
static int64_t data_offset(const addressing *layout, int64_t block) {
  const int64_t *picks = layout->picks.data;
  int64_t outer = block / layout->pick_count;
  return (outer * layout->addressed + picks[block % layout->pick_count]) * layout->block;
}

static void gather_range(void *context, int worker, int64_t begin, int64_t end) {
  const addressing *layout = context;
  size_t block_bytes = layout->block * kiln_dtype_bytes(layout->data->dtype);
  for (int64_t block = begin; block < end; block++) {
    memcpy(kiln_address(layout->picked, block * layout->block),
           kiln_address(layout->data, data_offset(layout, block)), block_bytes);
  }
}

kiln_status *kiln_run_gather(const kiln_call *call) {
  addressing layout = {.data = &call->operands[0], .picked = picked_of(call)};
  KILN_RETURN_IF_ERROR(resolve(call, &layout));
  kiln_share_work(call, layout.block_count, layout.block, gather_range, &layout);
  return NULL;
}

/* Puts the block of updates at offset `from` at offset `to` of the data. */
typedef void updater(const addressing *layout, kiln_op combiner, int64_t from, int64_t to);

static void overwrite(const addressing *layout, kiln_op combiner, int64_t from, int64_t to) {
  memcpy(kiln_address(layout->data, to), kiln_address(layout->picked, from),
         layout->block * kiln_dtype_bytes(layout->data->dtype));
}

static void combine(const addressing *layout, kiln_op combiner, int64_t from, int64_t to) {
  for (int64_t done = 0; done < layout->block; done += KILN_MAX_SPAN) {
    kiln_span target = kiln_span_at(layout->data, to + done, layout->block - done);
    kiln_span source = kiln_span_at(layout->picked, from + done, target.count);
    kiln_scalar held[KILN_MAX_SPAN];
    kiln_scalar updates[KILN_MAX_SPAN];
    kiln_span_load(&target, held);
    kiln_span_load(&source, updates);
    kiln_apply(combiner, target.dtype, target.count, held, updates, held);
    kiln_span_store(&target, held);
  }
}

static void overwrite_word(const addressing *layout, kiln_op combiner, int64_t from, int64_t to) {
  ((uint32_t *)layout->data->data)[to] = ((const uint32_t *)layout->picked->data)[from];
}

static void add_floats(const addressing *layout, kiln_op combiner, int64_t from, int64_t to) {
  float *sums = (float *)layout->data->data + to;
  const float *updates = (const float *)layout->picked->data + from;
  for (int64_t i = 0; i < layout->block; i++) {
    sums[i] += updates[i];
  }
}

/* With an index for each element, the general ones would spend their time getting ready. */
static updater *choose_updater(const addressing *layout, kiln_op combiner) {
  kiln_dtype dtype = layout->data->dtype;
  if (combiner == KILN_OP_ADD && dtype == KILN_F32) return add_floats;
  if (combiner != KILN_NO_OP) return combine;
  return layout->block == 1 && kiln_dtype_bytes(dtype) == sizeof(uint32_t) ? overwrite_word
                                                                           : overwrite;
}

/* Adds the updates of one outer position in f64. With fewer picks than addressed blocks, only the
   picked blocks are converted. */
static void add_long_sums(const addressing *layout, int64_t outer) {
  const int64_t *picks = layout->picks.data;
  double *totals = (double *)layout->picks.data + layout->pick_count;
  int64_t block = layout->block;
  float *data = (float *)layout->data->data + outer * layout->addressed * block;
  const float *updates = (const float *)layout->picked->data + outer * layout->pick_count * block;
  bool converts_all = layout->addressed <= layout->pick_count;
  int64_t converted = kiln_smaller(layout->addressed, layout->pick_count);
  for (int64_t i = 0; i < converted; i++) {
    int64_t first = (converts_all ? i : picks[i]) * block;
    for (int64_t j = first; j < first + block; j++) {
      totals[j] = data[j];
    }
  }
  for (int64_t i = 0; i < layout->pick_count; i++) {
    for (int64_t j = 0; j < block; j++) {
      totals[picks[i] * block + j] += updates[i * block + j];
    }
  }
  for (int64_t i = 0; i < converted; i++) {
    int64_t first = (converts_all ? i : picks[i]) * block;
    for (int64_t j = first; j < first + block; j++) {
      data[j] = (float)totals[j];
    }
  }
}

kiln_status *kiln_run_scatter(const kiln_call *call) {
  KILN_RETURN_IF_ERROR(kiln_run_reshape(call));
  addressing layout = {.data = &call->results[0], .picked = picked_of(call)};
  KILN_RETURN_IF_ERROR(resolve(call, &layout));
  if (may_make_long_sums(call)) {
    for (int64_t outer = 0; outer < layout.block_count / layout.pick_count; outer++) {
      add_long_sums(&layout, outer);
    }
    return NULL;
  }
  kiln_op combiner = call->operation.attributes->combiner;
  updater *update = choose_updater(&layout, combiner);
  const int64_t *picks = layout.picks.data;
  for (int64_t first = 0; first < layout.block_count; first += layout.pick_count) {
    int64_t start = first / layout.pick_count * layout.addressed;
    for (int64_t i = 0; i < layout.pick_count; i++) {
      update(&layout, combiner, (first + i) * layout.block, (start + picks[i]) * layout.block);
    }
  }
  return NULL;
}

kiln_status *kiln_run_nonzero(const kiln_call *call) {
  const kiln_tensor *operand = &call->operands[0];
  const uint8_t *elements = operand->data;
  int64_t element_count = kiln_tensor_count(operand);
  int64_t true_count = 0;
  for (int64_t i = 0; i < element_count; i++) {
    true_count += elements[i] != 0;
  }
  kiln_tensor *result = &call->results[0];
  int64_t extents[] = {operand->rank, true_count};
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(KILN_I64, KILN_COUNT_OF(extents), extents, result));
  KILN_RETURN_IF_ERROR(kiln_tensor_allocate(result));

  int64_t *coordinates = result->data;
  int64_t column = 0;
  for (int64_t i = 0; i < element_count && column < true_count; i++) {
    if (elements[i] == 0) continue;
    int64_t position = i;
    for (int axis = operand->rank - 1; axis >= 0; axis--) {
      coordinates[axis * true_count + column] = position % operand->extents[axis];
      position /= operand->extents[axis];
    }
    column++;
  }
  return NULL;
}
