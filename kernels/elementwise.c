/* The ops that make or check each element on its own. */
#include <errno.h>
#include <unistd.h>

#include "kernels/arithmetic.h"
#include "kernels/families.h"
#include "kernels/float_maps.h"

typedef struct mapping {
  kiln_op op;
  kiln_float_map *on_floats; /* Or NULL. */
  kiln_walk walk;            /* The result, then the operands. */
} mapping;

static void map_span(const mapping *map, const kiln_span *spans) {
  kiln_scalar operands[KILN_MAX_WALKED - 1][KILN_MAX_SPAN];
  for (int i = 1; i < map->walk.tensor_count; i++) {
    kiln_span_load(&spans[i], operands[i - 1]);
  }
  int64_t count = spans[0].count;
  kiln_scalar *results = operands[0];
  if (map->op == KILN_OP_SELECT) {
    for (int64_t i = 0; i < count; i++) {
      results[i] = operands[operands[0][i].integer ? 1 : 2][i];
    }
  } else if (map->op == KILN_OP_CAST) {
    kiln_convert(spans[1].dtype, spans[0].dtype, count, results);
  } else {
    kiln_apply(map->op, spans[1].dtype, count, operands[0], operands[1], results);
  }
  kiln_span_store(&spans[0], results);
}

/* An operand's elements side by side. It keeps a broadcast one from one span to the next. */
typedef struct staging {
  float elements[KILN_MAX_SPAN];
  kiln_span source;
} staging;

static const void *side_by_side(const kiln_span *span, staging *room) {
  if (span->stride == 1 || span->count == 1) return span->data;
  if (room->source.data == span->data && room->source.count >= span->count) return room->elements;
  room->source = *span;
  if (span->dtype == KILN_BOOL) {
    for (int64_t i = 0; i < span->count; i++) {
      ((char *)room->elements)[i] = span->data[i * span->stride];
    }
  } else {
    for (int64_t i = 0; i < span->count; i++) {
      room->elements[i] = ((const float *)span->data)[i * span->stride];
    }
  }
  return room->elements;
}

static void map_floats(const mapping *map, const kiln_span *spans, staging *rooms) {
  const void *operands[KILN_MAX_WALKED - 1];
  for (int i = 1; i < map->walk.tensor_count; i++) {
    operands[i - 1] = side_by_side(&spans[i], &rooms[i - 1]);
  }
  map->on_floats(spans[0].count, operands, spans[0].data);
}

static void map_range(void *context, int worker, int64_t begin, int64_t end) {
  const mapping *map = context;
  staging rooms[KILN_MAX_WALKED - 1];
  for (int i = 0; i < KILN_COUNT_OF(rooms); i++) {
    rooms[i].source.data = NULL;
  }
  kiln_cursor cursor = kiln_cursor_at(&map->walk, begin, end);
  while (kiln_cursor_next(&cursor)) {
    if (map->on_floats != NULL) {
      map_floats(map, cursor.spans, rooms);
    } else {
      map_span(map, cursor.spans);
    }
  }
}

static void map_tensors(const kiln_call *call, kiln_op op, const kiln_tensor *tensors, int count) {
  mapping map = {op, kiln_find_float_map(op, tensors[count - 1].dtype),
                 kiln_walk_over(tensors, count)};
  kiln_share_work(call, kiln_tensor_count(&tensors[0]), 1, map_range, &map);
}

void kiln_cast_tensor(const kiln_call *call, const kiln_tensor *source,
                      const kiln_tensor *destination) {
  map_tensors(call, KILN_OP_CAST, (kiln_tensor[]){*destination, *source}, 2);
}

void kiln_convert_tensor(const kiln_tensor *source, const kiln_tensor *destination) {
  if (source->dtype == destination->dtype) {
    kiln_tensor_copy(source, destination);
  } else if (kiln_tensor_count(source) > 0) {
    kiln_cast_tensor(&(kiln_call){0}, source, destination);
  }
}

kiln_status *kiln_run_elementwise(const kiln_call *call) {
  if (call->operation.op == KILN_OP_BITCAST) return kiln_run_reshape(call);
  kiln_tensor tensors[KILN_MAX_WALKED] = {call->results[0]};
  int operand_count = call->operation.operand_count;
  for (int i = 0; i < operand_count; i++) {
    tensors[i + 1] = call->operands[i];
  }
  map_tensors(call, call->operation.op, tensors, operand_count + 1);
  return NULL;
}

kiln_status *kiln_run_iota(const kiln_call *call) {
  const kiln_tensor *result = &call->results[0];
  int axis = (int)call->operation.attributes->axis;
  int64_t repeats = kiln_extent_product(result, axis + 1, result->rank);
  int64_t count = kiln_tensor_count(result);
  for (int64_t first = 0; first < count; first += KILN_MAX_SPAN) {
    kiln_span span = kiln_span_at(result, first, count - first);
    kiln_scalar positions[KILN_MAX_SPAN];
    for (int64_t i = 0; i < span.count; i++) {
      positions[i].integer = (first + i) / repeats % result->extents[axis];
    }
    kiln_convert(KILN_I64, result->dtype, span.count, positions);
    kiln_span_store(&span, positions);
  }
  return NULL;
}

kiln_status *kiln_run_sizes(const kiln_call *call) {
  const kiln_size_list *elements = &call->operation.attributes->elements;
  const kiln_tensor *result = &call->results[0];
  for (int i = 0; i < elements->count; i++) {
    kiln_scalar size;
    if (!kiln_size_evaluate(elements->items[i], call->symbols, &size.integer)) {
      return kiln_error(KILN_INVALID_ARGUMENT, "a size does not fit in 64 bits");
    }
    kiln_scalar_store(result->dtype, size, kiln_address(result, i));
  }
  return NULL;
}

kiln_status *kiln_run_random_key(const kiln_call *call) {
  if (getentropy(call->results[0].data, sizeof(uint64_t)) == 0) return NULL;
  return kiln_error(KILN_IO_ERROR, "cannot get a random number: %s", strerror(errno));
}

kiln_status *kiln_run_run_number(const kiln_call *call) {
  *(uint64_t *)call->results[0].data = call->run_number;
  return NULL;
}

kiln_status *kiln_run_assert(const kiln_call *call) {
  const kiln_tensor *conditions = &call->operands[0];
  size_t bytes = kiln_tensor_bytes(conditions);
  if (bytes == 0 || memchr(conditions->data, false, bytes) == NULL) return NULL;
  const char *message = call->operation.attributes->name;
  return kiln_error(KILN_INVALID_ARGUMENT, "%s", message != NULL ? message : "an assertion failed");
}
