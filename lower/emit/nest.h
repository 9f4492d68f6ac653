/* The outer loops that most templates share: rows of tasks, and vectors along each row. */
#ifndef KILN_LOWER_EMIT_NEST_H
#define KILN_LOWER_EMIT_NEST_H

#include "lower/emit/emitter.h"

/* One way to loop over the shape of a stage's tasks. */
typedef struct kiln_nest {
  int vector_axis; /* Vectors run along the axes from this one on, taken as one. */
  int lanes;
  bool is_interchanged; /* Rows are the inner loop, so a transpose reuses its cache lines. */
  /* The same choice for the loops inside, which the template emits itself. */
  int inner_vector_axis;
  int inner_lanes; /* 0 if those loops have no vectors of their own. */
  /* The innermost axis of the rows has a loop of its own, so that a row starts with no division. */
  bool has_nested_rows;
  /* The last axis is short, and is left out of the vectors. The template computes one vector for
     each of its positions, and interleaves those. */
  bool unrolls_last_axis;
  /* Vectors are sheets of `lanes` rows by `lanes` positions: see sheets.h. Those rows are
     neighbours along the axes from `sheet_axis` up to the vector axis. */
  bool has_sheets;
  int sheet_axis;
  int row_parts; /* If over 1, each row is cut into this many tasks. */
} kiln_nest;

/* Emits the work for one vector of positions in `shape`, which is that of the stage's tasks. */
typedef void kiln_vector_body(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                              const kiln_index *index);

void kiln_emit_nest(kiln_emitter *emitter, const kiln_nest *nest, kiln_vector_body *body);

/* Emits the work for one row, and so must run the sweep over its vectors. `index` is set only along
   the axes before the nest's vector axis. */
typedef void kiln_row_body(kiln_emitter *emitter, const kiln_index *index, kiln_sweep *vectors);

/* For a template that has work to do once in each row. The nest must not be interchanged. */
void kiln_emit_rows(kiln_emitter *emitter, const kiln_nest *nest, kiln_row_body *body);

/* The axes that the nest's loops go over: the stage's, less one that is unrolled. */
kiln_shape kiln_swept_shape(const kiln_stage *stage, const kiln_nest *nest);

#endif
