/* The loop nests that stages are built from. Each runs the emitter's range of tasks. */
#ifndef KILN_LOWER_TEMPLATES_TEMPLATES_H
#define KILN_LOWER_TEMPLATES_TEMPLATES_H

#include "lower/emit/emitter.h"

/* One way to loop over a stage's domain. */
typedef struct kiln_nest {
  int vector_axis; /* Vectors run along the axes from this one on, taken as one. */
  int lanes;
  bool is_interchanged; /* Rows are the inner loop, so a transpose uses up each line it loads. */
  int reduced_lanes;    /* A reduction may run its vectors along the reduced axes instead. */
  bool merges_reduced;  /* It takes all of those as one, not only the last. */
} kiln_nest;

/* The stage's domain, with an axis counted in blocks where the template works on blocks. */
kiln_shape kiln_nest_shape(const kiln_stage *stage);

/* Any stage but a contraction or control flow. */
void kiln_emit_nest(kiln_emitter *emitter, const kiln_nest *nest);

/* The anchor's element at an index. */
kiln_instruction *kiln_emit_reduction(kiln_emitter *emitter, const kiln_nest *nest,
                                      const kiln_index *index);

/* Finishes all of the elements that an index of the nest stands for. */
void kiln_emit_window_tile(kiln_emitter *emitter, const kiln_shape *domain,
                           const kiln_index *index);

/* Transforms the tile at `index`, for all of its `channels`. */
void kiln_emit_winograd_tile(kiln_emitter *emitter, const kiln_index *index, kiln_sweep *channels);

/* Where tap `tap` of the window at `position` reads, along a spatial axis. */
const kiln_size *kiln_tap_position(kiln_emitter *emitter, const kiln_node *node, int spatial_axis,
                                   const kiln_size *position, const kiln_size *tap);

/* A loop over those of the first `tap_count` taps that fall inside an input of `extent`. */
kiln_counted_loop kiln_open_taps(kiln_emitter *emitter, const kiln_node *node, int spatial_axis,
                                 const kiln_size *position, const kiln_size *tap_count,
                                 const kiln_size *extent, kiln_loop_values carried);

#endif
