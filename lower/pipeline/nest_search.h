/* Chooses a stage's tasks and loops, and emits them. */
#ifndef KILN_LOWER_PIPELINE_NEST_SEARCH_H
#define KILN_LOWER_PIPELINE_NEST_SEARCH_H

#include "lower/templates/templates.h"

enum { KILN_ANY_TASK_RANK = -1 };

typedef struct kiln_plan {
  const kiln_fusion *fusion;
  const kiln_stage *stage; /* Not control flow. */
  int task_rank;           /* Tasks are the positions along this many leading axes. */
  bool runs_all_tasks;     /* It is part of a larger kernel. */
  kiln_nest nest;
} kiln_plan;

/* Fills in the nest, and the task rank if that is KILN_ANY_TASK_RANK. */
kiln_plan kiln_choose_plan(kiln_plan base);

const kiln_size *kiln_count_tasks(const kiln_plan *plan);
void kiln_emit_plan(kiln_arena *scratch, kiln_kernel_builder *kernel, const kiln_plan *plan);

/* An If or While, with the stages of its regions. */
void kiln_emit_control(kiln_kernel_builder *kernel, const kiln_fusion *fusion,
                       const kiln_stage *stage);

#endif
