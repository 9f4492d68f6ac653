/* The ops that read by indices, or give them. */
#include "base/integer.h"
#include "kernels/families.h"
#include "kernels/picks.h"

size_t kiln_gather_scratch(const kiln_call *call) {
  kiln_picks picks = kiln_describe_picks(call);
  return kiln_picks_bytes(&picks);
}

static void gather_range(void *context, int worker, int64_t begin, int64_t end) {
  const kiln_picks *picks = context;
  const kiln_tensor *data = &picks->call->operands[0];
  int64_t bytes = picks->slice * (int64_t)kiln_dtype_bytes(data->dtype);
  char *result = picks->picked->data;
  for (int64_t outer = begin / picks->count; begin < end; outer++) {
    const char *addressed = (const char *)data->data + outer * picks->addressed * bytes;
    int64_t first = outer * picks->count;
    for (int64_t last = kiln_smaller(first + picks->count, end); begin < last; begin++) {
      kiln_copy_block(result + begin * bytes, addressed + picks->places[begin - first] * bytes,
                      bytes);
    }
  }
}

kiln_status *kiln_run_gather(const kiln_call *call) {
  kiln_picks picks = kiln_describe_picks(call);
  KILN_RETURN_IF_ERROR(kiln_resolve_picks(&picks));
  kiln_share_work(call, picks.outer * picks.count, picks.slice, gather_range, &picks);
  return NULL;
}

/* A search for true elements takes two passes over parts of the operand. The first counts them. */

enum { MAX_PARTS = 64, SHORTEST_PART = 32768, WORD = sizeof(uint64_t), FOUND_AT_ONCE = 256 };

typedef struct search {
  const kiln_tensor *operand;
  const kiln_tensor *result;
  int64_t part_length;
  int64_t starts[MAX_PARTS + 1]; /* Each part's first column of the result. */
} search;

static int64_t end_of_part(const search *job, int64_t part) {
  return kiln_smaller((part + 1) * job->part_length, kiln_tensor_count(job->operand));
}

static void count_parts(void *context, int worker, int64_t begin, int64_t end) {
  enum { RUN = 64 };
  search *job = context;
  const uint8_t *elements = job->operand->data;
  for (int64_t part = begin; part < end; part++) {
    int64_t position = part * job->part_length;
    int64_t last = end_of_part(job, part);
    int64_t count = 0;
    for (; position + RUN <= last; position += RUN) {
      uint8_t in_run = 0;
      for (int i = 0; i < RUN; i++) {
        in_run += elements[position + i] != 0;
      }
      count += in_run;
    }
    for (; position < last; position++) {
      count += elements[position] != 0;
    }
    job->starts[part + 1] = count;
  }
}

/* Turns the positions into coordinates, from the last axis to the first. Most share a row with the
   one before, and need no division. */
static void write_coordinates(const search *job, int64_t *positions, int64_t count,
                              int64_t column) {
  int64_t *coordinates = (int64_t *)job->result->data + column;
  for (int axis = job->operand->rank - 1; axis > 0; axis--) {
    int64_t extent = job->operand->extents[axis];
    int64_t *along_axis = coordinates + axis * job->result->extents[1];
    for (int64_t i = 0, row = 0; i < count; i++) {
      row += positions[i] >= (row + 1) * extent;
      if (positions[i] >= (row + 1) * extent) row = positions[i] / extent;
      along_axis[i] = positions[i] - row * extent;
      positions[i] = row;
    }
  }
  memcpy(coordinates, positions, count * sizeof *positions);
}

static void search_part(const search *job, int64_t part) {
  const uint8_t *elements = job->operand->data;
  int64_t position = part * job->part_length;
  int64_t last = end_of_part(job, part);
  for (int64_t column = job->starts[part]; position < last;) {
    int64_t found[FOUND_AT_ONCE + WORD];
    int64_t count = 0;
    for (; position + WORD <= last && count < FOUND_AT_ONCE; position += WORD) {
      if (memcmp(elements + position, &(uint64_t){0}, WORD) == 0) continue;
      for (int64_t i = position; i < position + WORD; i++) {
        found[count] = i;
        count += elements[i] != 0;
      }
    }
    for (; position < last && count < FOUND_AT_ONCE; position++) {
      found[count] = position;
      count += elements[position] != 0;
    }
    /* An input that its owner changes meanwhile must not overrun the result. */
    count = kiln_smaller(count, job->starts[part + 1] - column);
    write_coordinates(job, found, count, column);
    column += count;
  }
}

static void search_parts(void *context, int worker, int64_t begin, int64_t end) {
  for (int64_t part = begin; part < end; part++) {
    search_part(context, part);
  }
}

kiln_status *kiln_run_nonzero(const kiln_call *call) {
  const kiln_tensor *operand = &call->operands[0];
  kiln_tensor *result = &call->results[0];
  int64_t element_count = kiln_tensor_count(operand);
  search job = {operand, result,
                kiln_larger(kiln_ceil_divide(element_count, MAX_PARTS), SHORTEST_PART)};
  int64_t part_count = kiln_ceil_divide(element_count, job.part_length);
  kiln_share_work(call, part_count, job.part_length, count_parts, &job);
  for (int64_t part = 0; part < part_count; part++) {
    job.starts[part + 1] += job.starts[part];
  }
  int64_t extents[] = {operand->rank, job.starts[part_count]};
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(KILN_I64, KILN_COUNT_OF(extents), extents, result));
  KILN_RETURN_IF_ERROR(kiln_tensor_allocate(result));
  if (kiln_tensor_count(result) > 0) {
    kiln_share_work(call, part_count, job.part_length, search_parts, &job);
  }
  return NULL;
}
