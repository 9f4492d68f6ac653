/* Chooses a stage's tasks and loops, and emits them. */
#ifndef KILN_LOWER_EMIT_NEST_SEARCH_H
#define KILN_LOWER_EMIT_NEST_SEARCH_H

#include "lower/emit/nest.h"

enum { KILN_ANY_TASK_RANK = -1 };

typedef struct kiln_stage_loops {
  const kiln_fusion *fusion;
  const kiln_stage *stage;
  int task_rank;       /* Tasks are the positions along this many leading axes. */
  bool runs_all_tasks; /* It is part of a larger kernel. */
  kiln_nest nest;
} kiln_stage_loops;

/* Fills in the nest, and the task rank if that is KILN_ANY_TASK_RANK. It releases the fusion's
   `trial` arena. */
kiln_stage_loops kiln_choose_loops(kiln_stage_loops base);

const kiln_size *kiln_count_tasks(const kiln_stage_loops *chosen);
void kiln_emit_stage(kiln_arena *scratch, kiln_kernel_builder *kernel,
                     const kiln_stage_loops *chosen);

/* Emits only the shards from `first` up to `end` of the stage's tasks: see ops/kernel_abi.h. */
void kiln_emit_shards(kiln_arena *scratch, kiln_kernel_builder *kernel,
                      const kiln_stage_loops *chosen, kiln_instruction *first,
                      kiln_instruction *end);

/* For a template's `offer_nests`. Of two nests that cost the same, the first one offered wins. */

typedef struct kiln_nest_search kiln_nest_search;

/* LLVM splits a vector that is wider than a register, which interleaves independent work and so
   hides latency. A template that works on tiles has such work already, and asks for fewer. */
enum { KILN_MAX_VECTOR_REGISTERS = 4 };

void kiln_offer_nest(kiln_nest_search *search, kiln_nest nest);

/* Offers vectors of up to `registers`, from each axis on that is not before `first_axis`. */
void kiln_offer_vectors(kiln_nest_search *search, int first_axis, int registers);

/* Offers vectors along the axes before the last, if that one is short. */
void kiln_offer_unrolled_last_axis(kiln_nest_search *search);

/* Offers sheets, if a nest that was offered before reads across cache lines. They may overlap, so
   the template must be one that `may_repeat_work`. */
void kiln_offer_sheets(kiln_nest_search *search);

/* Offers vectors in the template's inner loops alone, where those cover `extent` positions. They
   start at each of `axes` in turn. */
void kiln_offer_inner_vectors(kiln_nest_search *search, const kiln_integers *axes,
                              const kiln_size *extent);

/* All that an elementwise stage can use: scalars, and vectors from any axis on. */
void kiln_offer_any_nest(const kiln_fusion *fusion, const kiln_stage *stage,
                         kiln_nest_search *search);

#endif
