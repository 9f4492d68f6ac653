/* The ops that pick the first few elements of each line in some order. Threads take whole lines. If
   those are too few, they rank parts of one line, and the parts are merged in pairs. */
#include "base/integer.h"
#include "kernels/families.h"
#include "kernels/ranking.h"

enum { SHORTEST_PART = 16384 };

/* The operand is [outer, length, inner]. */
typedef struct sorting {
  const kiln_call *call;
  kiln_ranking ranking;
  bool prefers_last;         /* Of equals. The line is then ranked from its end. */
  const kiln_tensor *values; /* Or NULL, if only the positions are wanted. */
  const kiln_tensor *positions;
  int64_t element_bytes;
  int64_t length;
  int64_t inner;
  int64_t line_count;
  int64_t part_count; /* Of each line. */
  int64_t list_count; /* One for each part, or else for each worker. */
  int64_t room;       /* In a list. */
  kiln_ranked *entries;
  kiln_ranked *spare;
} sorting;

static sorting plan_sorting(const kiln_call *call) {
  const kiln_tensor *operand = &call->operands[0];
  int axis = (int)call->operation.attributes->axis;
  sorting sort = {call, .ranking.kept = call->results[0].extents[axis],
                  .element_bytes = (int64_t)kiln_dtype_bytes(operand->dtype),
                  .length = operand->extents[axis],
                  .inner = kiln_extent_product(operand, axis + 1, operand->rank)};
  sort.line_count = kiln_extent_product(operand, 0, axis) * sort.inner;
  int64_t threads = kiln_larger(call->threads.count, 1);
  int64_t parts = kiln_smaller(threads, sort.length / SHORTEST_PART);
  sort.part_count = parts > sort.line_count ? parts : 1;
  sort.list_count = sort.part_count > 1 ? parts : kiln_smaller(threads, sort.line_count);
  /* Lists share no cache line, as each thread writes its own all the time. */
  int64_t part_length = kiln_ceil_divide(sort.length, sort.part_count);
  sort.room = kiln_round_up(kiln_ranking_room(part_length, sort.ranking.kept),
                            2 * KILN_ALIGNMENT / sizeof(kiln_ranked));
  return sort;
}

size_t kiln_ranking_scratch(const kiln_call *call) {
  sorting sort = plan_sorting(call);
  return 2 * sort.list_count * sort.room * sizeof(kiln_ranked);
}

typedef struct line {
  kiln_span elements;
  int64_t result_offset; /* Of its first result. */
} line;

static inline line line_at(const sorting *sort, int64_t number) {
  const kiln_tensor *operand = &sort->call->operands[0];
  int64_t outer = sort->inner == 1 ? number : number / sort->inner;
  int64_t column = number - outer * sort->inner;
  int64_t first =
      (outer * sort->length + (sort->prefers_last ? sort->length - 1 : 0)) * sort->inner;
  kiln_span elements = {operand->dtype,
                        (char *)operand->data + (first + column) * sort->element_bytes,
                        sort->prefers_last ? -sort->inner : sort->inner, sort->length};
  return (line){elements, outer * sort->ranking.kept * sort->inner + column};
}

static inline void write_results(const sorting *sort, const line *ranked,
                                 const kiln_ranked *entries, int64_t begin, int64_t end) {
  int64_t *positions = sort->positions->data;
  int64_t bytes = sort->element_bytes;
  for (int64_t i = begin; i < end; i++) {
    int64_t position = entries[i].position;
    int64_t offset = ranked->result_offset + i * sort->inner;
    positions[offset] = sort->prefers_last ? sort->length - 1 - position : position;
    if (sort->values == NULL) continue;
    kiln_copy_block((char *)sort->values->data + offset * bytes,
                    ranked->elements.data + position * ranked->elements.stride * bytes, bytes);
  }
}

static void rank_lines(void *context, int worker, int64_t begin, int64_t end) {
  const sorting *sort = context;
  kiln_ranked *entries = sort->entries + worker * sort->room;
  for (int64_t number = begin; number < end; number++) {
    line ranked = line_at(sort, number);
    kiln_rank_line(&sort->ranking, &ranked.elements, entries, sort->spare + worker * sort->room);
    write_results(sort, &ranked, entries, 0, sort->ranking.kept);
  }
}

/* One line in parts */

typedef struct merging {
  sorting sort; /* Its entries and spare change places in each round. */
  line whole;
  int64_t merged_parts; /* In each list so far. A list starts in the place of its first part. */
} merging;

static int64_t start_of_part(const sorting *sort, int64_t part) {
  return sort->length * kiln_smaller(part, sort->part_count) / sort->part_count;
}

static void rank_parts(void *context, int worker, int64_t begin, int64_t end) {
  const merging *merge = context;
  const sorting *sort = &merge->sort;
  for (int64_t part = begin; part < end; part++) {
    int64_t start = start_of_part(sort, part);
    kiln_span elements = merge->whole.elements;
    elements.data += start * elements.stride * sort->element_bytes;
    elements.count = start_of_part(sort, part + 1) - start;
    kiln_ranked *entries = sort->entries + part * sort->room;
    int64_t count =
        kiln_rank_line(&sort->ranking, &elements, entries, sort->spare + part * sort->room);
    for (int64_t i = 0; i < count; i++) {
      entries[i].position += start;
    }
  }
}

static int64_t list_length(const sorting *sort, int64_t first_part, int64_t part_count) {
  int64_t length = start_of_part(sort, first_part + part_count) - start_of_part(sort, first_part);
  return kiln_smaller(length, sort->ranking.kept);
}

static void merge_pair(const sorting *sort, int64_t first_part, int64_t parts) {
  int64_t second_part = kiln_smaller(first_part + parts, sort->part_count);
  const kiln_ranked *left = sort->entries + first_part * sort->room;
  const kiln_ranked *right = sort->entries + second_part * sort->room;
  const kiln_ranked *left_end = left + list_length(sort, first_part, parts);
  const kiln_ranked *right_end = right + list_length(sort, second_part, parts);
  kiln_ranked *merged = sort->spare + first_part * sort->room;
  const kiln_ranked *merged_end = merged + list_length(sort, first_part, 2 * parts);
  while (merged < merged_end && left < left_end && right < right_end) {
    bool takes_right = right->key < left->key;
    /* Indexing takes the place of a branch, which would be mispredicted half of the time. */
    const kiln_ranked *heads[] = {left, right};
    *merged++ = *heads[takes_right];
    left += !takes_right;
    right += takes_right;
  }
  memcpy(merged, left < left_end ? left : right, (merged_end - merged) * sizeof *merged);
}

static void merge_pairs(void *context, int worker, int64_t begin, int64_t end) {
  const merging *merge = context;
  for (int64_t pair = begin; pair < end; pair++) {
    merge_pair(&merge->sort, 2 * pair * merge->merged_parts, merge->merged_parts);
  }
}

static void write_merged(void *context, int worker, int64_t begin, int64_t end) {
  const merging *merge = context;
  write_results(&merge->sort, &merge->whole, merge->sort.entries, begin, end);
}

static void rank_in_parts(const sorting *sort, int64_t number) {
  merging merge = {*sort, line_at(sort, number), 1};
  kiln_share_work(sort->call, sort->part_count, SHORTEST_PART, rank_parts, &merge);
  for (; merge.merged_parts < sort->part_count; merge.merged_parts *= 2) {
    kiln_share_work(sort->call, kiln_ceil_divide(sort->part_count, 2 * merge.merged_parts),
                    sort->ranking.kept, merge_pairs, &merge);
    kiln_ranked *merged = merge.sort.spare;
    merge.sort.spare = merge.sort.entries;
    merge.sort.entries = merged;
  }
  kiln_share_work(sort->call, sort->ranking.kept, 1, write_merged, &merge);
}

static void run_sorting(sorting *sort) {
  /* An element costs several times as much as in a plain pass. */
  enum { ELEMENT_COST = 4 };
  sort->entries = sort->call->scratch;
  sort->spare = sort->entries + sort->list_count * sort->room;
  if (sort->part_count > 1) {
    for (int64_t number = 0; number < sort->line_count; number++) {
      rank_in_parts(sort, number);
    }
    return;
  }
  kiln_call narrowed = *sort->call;
  narrowed.threads.count = (int)sort->list_count;
  kiln_share_work(&narrowed, sort->line_count, ELEMENT_COST * sort->length, rank_lines, sort);
}

kiln_status *kiln_run_arg_reduce(const kiln_call *call) {
  sorting sort = plan_sorting(call);
  sort.ranking.is_descending = call->operation.attributes->combiner == KILN_OP_MAX;
  sort.ranking.is_nan_first = true;
  sort.prefers_last = call->operation.attributes->reverse;
  sort.positions = &call->results[0];
  run_sorting(&sort);
  return NULL;
}

kiln_status *kiln_run_top_k(const kiln_call *call) {
  sorting sort = plan_sorting(call);
  sort.ranking.is_descending = sort.ranking.is_nan_first = call->operation.attributes->reverse;
  sort.values = &call->results[0];
  sort.positions = &call->results[1];
  run_sorting(&sort);
  return NULL;
}
