/* What a name stands for in an ONNX graph, and how that passes through a branch or a loop of the
   IR, which has only tensors of known rank. */
#ifndef KILN_IMPORT_ONNX_VALUE_H
#define KILN_IMPORT_ONNX_VALUE_H

#include "import/common/ragged.h"
#include "import/common/regions.h"
#include "import/onnx/packed.h"

typedef enum onnx_value_kind {
  ONNX_ABSENT, /* An omitted input, or an optional with no element. */
  ONNX_TENSOR,
  /* A tensor whose rank only a run knows. `tensor` has leading axes of size 1 up to the greatest
     rank that it may have, and `shape_data` is its true rank. No decomposition sees one: see
     rank_cases.h.
   */
  ONNX_ANY_RANK,
  ONNX_LIST,   /* A sequence whose `items` are known at import. */
  ONNX_STACK,  /* A sequence of one shape and any length: `tensor` holds it along its first axis. */
  ONNX_RAGGED, /* Any other sequence: `tensor` and `shape_data` are a kiln_ragged's two values. */
} onnx_value_kind;

/* What the import knows of a value, or of all those that may stand in one place. */
typedef struct onnx_form {
  onnx_value_kind kind; /* ONNX_LIST only for an empty one, of which nothing more is known. */
  kiln_dtype dtype;
  unsigned ranks;                       /* A bit for each that the tensor, or an item, may have. */
  kiln_shape shapes[KILN_MAX_RANK + 1]; /* By rank. A size that is not known is NULL. */
} onnx_form;

typedef struct onnx_value {
  onnx_value_kind kind;
  kiln_value *tensor;
  kiln_value_list items;
  const onnx_packed *packed; /* What the tensor is unpacked from, or NULL. */
  kiln_value *shape_data;    /* These two are NULL but for ONNX_ANY_RANK and ONNX_RAGGED. */
  const onnx_form *form;
} onnx_value;

static inline onnx_value onnx_tensor(kiln_value *tensor) {
  return (onnx_value){ONNX_TENSOR, tensor};
}

static inline bool onnx_is_sequence(onnx_value_kind kind) {
  return kind == ONNX_LIST || kind == ONNX_STACK || kind == ONNX_RAGGED;
}

/* A value of the outer region as this one sees it. */
onnx_value onnx_capture(kiln_region_builder *region, onnx_value value);

onnx_value onnx_ragged(kiln_builder *builder, kiln_ragged list);

/* Takes any sequence but an empty list. */
kiln_ragged onnx_as_ragged(kiln_builder *builder, onnx_value sequence);

/* Forms */

onnx_form onnx_form_of(onnx_value value);

/* The form that covers both. Raises if there is none. */
onnx_form onnx_join_forms(const onnx_form *first, const onnx_form *second);

/* Forgets the sizes that have a symbol numbered `symbol` or later. */
void onnx_forget_sizes(onnx_form *form, int symbol);

int onnx_lowest_rank(const onnx_form *form);

/* The value in a form that covers it. For an absent value, it gives any value of that form. */
onnx_value onnx_conform(kiln_builder *builder, onnx_value value, const onnx_form *form);

/* A value of ONNX_ANY_RANK, where it is known to have this rank. */
onnx_value onnx_at_rank(kiln_builder *builder, onnx_value value, int rank);

/* A value that a loop carries. Start one as `{initial, onnx_form_of(initial)}`. */
typedef struct onnx_carried {
  onnx_value initial;
  onnx_form form;
  onnx_value current;
  kiln_while_value *tensor; /* Each is NULL if the form has no such part. */
  kiln_while_value *shape_data;
} onnx_carried;

/* Sets `current`, in each attempt at the loop's body. */
void onnx_carry(kiln_while_builder *loop, onnx_carried *carried);

/* Returns false if `next` needs a wider form, for which the body must be built again. */
bool onnx_advance(kiln_while_builder *loop, onnx_carried *carried, onnx_value next);
onnx_value onnx_final_value(const onnx_carried *carried);

#endif
