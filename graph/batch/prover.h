/* The state of one attempt at a proof, for one choice of the symbols that are the batch size.

   Sizes are translated to a pool in which those symbols are one. A value whose shape lacks it is
   shared: every part computes all of it. Any other has it in one axis, whose positions must be
   (outer * batch + row) * inner + offset, and a part computes just the elements of its own rows.
   Whatever breaks this raises KILN_UNSUPPORTED with the reason. */
#ifndef KILN_GRAPH_BATCH_PROVER_H
#define KILN_GRAPH_BATCH_PROVER_H

#include "graph/batch/batch.h"

typedef struct kiln_batch_fact {
  int axis; /* Or KILN_NO_BATCH_AXIS. */
  /* NULL if the value is the same all along the axis, so that any will do. */
  const kiln_size *inner;
  /* If `most` is not NULL, each element is row * stride, plus from 0 to `most`. A value with a
     stride differs in a part, whose rows count from 0, and so may only pick each row's own data. */
  const kiln_size *stride;
  const kiln_size *most;
} kiln_batch_fact;

typedef struct kiln_prover {
  kiln_arena *arena;
  const kiln_size_pool *module_sizes;
  kiln_size_pool sizes;
  const kiln_size *batch;
  const kiln_size **symbols; /* By the module's symbol: its translation, or NULL for none yet. */
  kiln_map translations;     /* By size id. */
  kiln_batch_fact *facts;    /* By value id. */
  const kiln_node *node;     /* The one in hand. */
  KILN_LIST(const kiln_function *) functions; /* Those that have been followed. */
} kiln_prover;

/* prover.c */
void kiln_prover_follow(kiln_prover *prover, const kiln_function *function);
const kiln_size *kiln_prover_size(kiln_prover *prover, const kiln_size *size);
bool kiln_prover_mentions_batch(kiln_prover *prover, const kiln_size *size);

/* The k for which a translated size is k * batch, or NULL. */
const kiln_size *kiln_prover_per_row(kiln_prover *prover, const kiln_size *size);

/* The value's batch axis, from its shape alone. */
int kiln_prover_find_axis(kiln_prover *prover, const kiln_value *value);

/* The fact's `inner`, or if any will do, all that a row has of the axis. */
const kiln_size *kiln_prover_inner(kiln_prover *prover, const kiln_value *value);

/* Both complete a sentence about a node, the second about the one in hand. */
const char *kiln_describe_refusal(kiln_arena *arena, const kiln_node *node, const char *predicate);
_Noreturn void kiln_prover_refuse(kiln_prover *prover, const char *predicate);

/* axes.c: where the result of a node without regions has the rows of its operands. */
kiln_batch_fact kiln_prover_follow_rows(kiln_prover *prover, const kiln_node *node);

/* The axis of the result, or of a scatter's updates, that has the same positions as `axis` of an
   operand. Negative if there is none. */
int kiln_carried_axis(const kiln_node *node, int operand, int axis);

/* fixed.c: a copy of the entry in which an input's axis of a fixed size may also be shorter. */
kiln_function *kiln_loosen_batch(const kiln_function *entry, const kiln_value *input, int axis);

/* positions.c: sets the `stride` and `most` of a node's result. */
void kiln_prover_follow_positions(kiln_prover *prover, const kiln_node *node,
                                  kiln_batch_fact *fact);

/* The index of a gather or scatter that takes each row from its own part of the data, or NULL. */
const kiln_value *kiln_prover_own_rows_index(kiln_prover *prover, const kiln_node *node);

static inline kiln_batch_fact *kiln_fact_of(const kiln_prover *prover, const kiln_value *value) {
  return &prover->facts[value->id];
}

static inline bool kiln_has_rows(const kiln_prover *prover, const kiln_value *value) {
  return kiln_fact_of(prover, value)->axis != KILN_NO_BATCH_AXIS;
}

static inline const kiln_size *kiln_prover_extent(kiln_prover *prover, const kiln_value *value,
                                                  int64_t axis) {
  return kiln_prover_size(prover, kiln_dimension(value, axis));
}

/* The position of a gather's or a scatter's first index. */
static inline int kiln_first_index(const kiln_node *node) {
  return node->op == KILN_OP_SCATTER ? 2 : 1;
}

#endif
