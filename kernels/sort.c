/* The ops that pick the first few elements of each line in some order. Each element gets an integer
   key that sorts in that order, and a heap keeps the least so far. */
#include <math.h>

#include "base/integer.h"
#include "kernels/families.h"

#define SIGN_BIT ((uint64_t)1 << 63)

typedef struct entry {
  uint64_t key;
  int64_t position;
} entry;

typedef struct ranking {
  bool is_descending;
  bool is_nan_first;
  bool prefers_last;         /* Of equals. */
  const kiln_tensor *values; /* Or NULL, if only the positions are wanted. */
  const kiln_tensor *positions;

  bool is_float;
  bool is_signed;
  kiln_walk walk;
  int64_t line_length;
  int64_t kept;
  int64_t inner; /* The elements that lie between neighbours in a line. */
  entry *heaps;  /* `kept` entries for each worker. */
} ranking;

/* Unsigned numbers in the order of the elements. Signs are too random to branch on. */
static uint64_t ascending_key(const ranking *rank, kiln_scalar element) {
  if (!rank->is_float) return (uint64_t)element.integer ^ (rank->is_signed ? SIGN_BIT : 0);
  element.real += 0.0; /* The two zeros are equal. */
  uint64_t flipped = -(uint64_t)(element.integer < 0) | SIGN_BIT;
  return (uint64_t)element.integer ^ flipped;
}

static uint64_t key_of(const ranking *rank, kiln_scalar element) {
  if (rank->is_float && isnan(element.real)) return rank->is_nan_first ? 0 : UINT64_MAX;
  uint64_t key = ascending_key(rank, element);
  return rank->is_descending ? ~key : key;
}

static bool precedes(const ranking *rank, entry left, entry right) {
  if (left.key != right.key) return left.key < right.key;
  return rank->prefers_last ? left.position > right.position : left.position < right.position;
}

/* Puts `sinking` at `place` or below it. The heap has its last entry in order on top. */
static void sift_down(const ranking *rank, entry *heap, int64_t count, int64_t place,
                      entry sinking) {
  for (int64_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
    if (child + 1 < count && precedes(rank, heap[child], heap[child + 1])) child++;
    if (!precedes(rank, sinking, heap[child])) break;
    heap[place] = heap[child];
    place = child;
  }
  heap[place] = sinking;
}

static void offer(const ranking *rank, entry *heap, entry offered) {
  if (offered.position < rank->kept) {
    /* Filling from the back keeps the filled part in heap order. */
    sift_down(rank, heap, rank->kept, rank->kept - 1 - offered.position, offered);
  } else if (precedes(rank, offered, heap[0])) {
    sift_down(rank, heap, rank->kept, 0, offered);
  }
}

/* The offset of an element of a line, in a tensor whose lines have `length` elements. */
static int64_t offset_in_line(const ranking *rank, int64_t line, int64_t length, int64_t position) {
  return (line / rank->inner * length + position) * rank->inner + line % rank->inner;
}

/* In a long line of floats, most lose to the last that is kept, and need no key. Returns the first
   from `start` on that may not. */
static int64_t skip_losers(const ranking *rank, double last_kept, const kiln_scalar *elements,
                           int64_t start, int64_t count) {
  if (rank->is_descending) {
    while (start < count && elements[start].real < last_kept) {
      start++;
    }
  } else {
    while (start < count && elements[start].real > last_kept) {
      start++;
    }
  }
  return start;
}

static void fill_heap(const ranking *rank, int64_t line, entry *heap) {
  const kiln_tensor *operand = rank->walk.tensors;
  int64_t start = line * rank->line_length;
  for (int64_t first = 0; first < rank->line_length;) {
    kiln_span span;
    kiln_scalar loaded[KILN_MAX_SPAN];
    kiln_walk_spans(&rank->walk, start + first, start + rank->line_length, &span);
    kiln_span_load(&span, loaded);
    double last_kept = NAN;
    if (rank->is_float && first >= rank->kept) {
      int64_t offset = offset_in_line(rank, line, rank->line_length, heap[0].position);
      last_kept = kiln_scalar_load(operand->dtype, kiln_address(operand, offset)).real;
    }
    for (int64_t i = skip_losers(rank, last_kept, loaded, 0, span.count); i < span.count;
         i = skip_losers(rank, last_kept, loaded, i + 1, span.count)) {
      offer(rank, heap, (entry){key_of(rank, loaded[i]), first + i});
    }
    first += span.count;
  }
}

static void drain_heap(const ranking *rank, int64_t line, entry *heap) {
  const kiln_tensor *operand = rank->walk.tensors;
  int64_t *positions = rank->positions->data;
  for (int64_t last = rank->kept - 1; last >= 0; last--) {
    int64_t from = offset_in_line(rank, line, rank->line_length, heap[0].position);
    int64_t to = offset_in_line(rank, line, rank->kept, last);
    positions[to] = heap[0].position;
    if (rank->values != NULL) {
      memcpy(kiln_address(rank->values, to), kiln_address(operand, from),
             kiln_dtype_bytes(operand->dtype));
    }
    sift_down(rank, heap, last, 0, heap[last]);
  }
}

static void rank_range(void *context, int worker, int64_t begin, int64_t end) {
  const ranking *rank = context;
  entry *heap = &rank->heaps[worker * rank->kept];
  for (int64_t line = begin; line < end; line++) {
    fill_heap(rank, line, heap);
    drain_heap(rank, line, heap);
  }
}

static int64_t count_lines(const kiln_call *call) {
  const kiln_tensor *result = &call->results[0];
  return kiln_tensor_count(result) /
         kiln_larger(result->extents[call->operation.attributes->axis], 1);
}

static int count_workers(const kiln_call *call) {
  return (int)kiln_smaller(kiln_larger(call->threads.count, 1), count_lines(call));
}

/* For the heaps. */
size_t kiln_ranking_scratch(const kiln_call *call) {
  int64_t kept = call->results[0].extents[call->operation.attributes->axis];
  return count_workers(call) * kept * sizeof(entry);
}

static kiln_status *rank_lines(const kiln_call *call, ranking rank) {
  const kiln_tensor *operand = &call->operands[0];
  int axis = (int)call->operation.attributes->axis;
  kiln_tensor lines = kiln_with_axes_last(operand, &(kiln_integers){1, {axis}});
  rank.is_float = kiln_dtype_is(operand->dtype, KILN_KIND_FLOAT);
  rank.is_signed = kiln_dtype_is(operand->dtype, KILN_KIND_SIGNED);
  rank.walk = kiln_walk_over(&lines, 1);
  rank.line_length = operand->extents[axis];
  rank.kept = rank.positions->extents[axis];
  rank.inner = kiln_extent_product(operand, axis + 1, operand->rank);
  rank.heaps = call->scratch;
  kiln_call narrowed = *call;
  narrowed.threads.count = count_workers(call);
  kiln_share_work(&narrowed, count_lines(call), rank.line_length, rank_range, &rank);
  return NULL;
}

kiln_status *kiln_run_arg_reduce(const kiln_call *call) {
  const kiln_attributes *attributes = call->operation.attributes;
  return rank_lines(call, (ranking){.is_descending = attributes->combiner == KILN_OP_MAX,
                                    .is_nan_first = true,
                                    .prefers_last = attributes->reverse,
                                    .positions = &call->results[0]});
}

kiln_status *kiln_run_top_k(const kiln_call *call) {
  bool is_descending = call->operation.attributes->reverse;
  return rank_lines(call, (ranking){.is_descending = is_descending,
                                    .is_nan_first = is_descending,
                                    .values = &call->results[0],
                                    .positions = &call->results[1]});
}
