/* What the lowering knows about a template. Fusion, pipelines and the search for a nest ask this
   descriptor, and never which template it is. docs/adding-a-template.md is a recipe. */
#ifndef KILN_LOWER_FUSE_TEMPLATE_H
#define KILN_LOWER_FUSE_TEMPLATE_H

#include "lower/fuse/fusion.h"

struct kiln_emitter;
struct kiln_nest;
struct kiln_nest_search;

/* How a stage's work can be divided among threads. */
typedef struct kiln_tasks {
  /* What the stage loops over. A task is one position along some of its leading axes, whose number
     is the *task rank*. */
  kiln_shape shape;
  int finest_rank; /* The greatest task rank in a shared pipeline; 0 if it can share none. */
  int only_rank;   /* If not 0, the one task rank at which it shares, whatever a task costs. */
  /* If set, the template splits its own work into this many tasks. */
  const kiln_size *count;
  /* A task writes tiles, not rows of the result, so no reader can share the stage's pipeline. */
  bool writes_tiles;
  bool is_serial_loop; /* It is a whole loop, which may run beside other such loops. */
  int sharded_stages;  /* How many stages its shards cover, or 0: see ops/kernel_abi.h. */
  /* The vectors of a row need nothing from each other, so different threads may take them. */
  bool has_divisible_rows;
  /* If not 0, strips of the finest tasks should be multiples of `grain`, and `strip_tasks` long. */
  int64_t grain;
  int64_t strip_tasks;
} kiln_tasks;

/* Only `name` and `emit` are required. */
struct kiln_template {
  const char *name; /* Of its kernels, in reports and dumps. */

  /* Whether a node is an anchor of this template. */
  bool (*matches)(const kiln_node *node);

  /* Whether an anchor can run in the loops of some earlier ones, and gains by it. All of them must
     read their operands at the same indices. By default, each anchor has its own stage. */
  bool (*takes_sibling)(const kiln_fusion *fusion, const kiln_node_list *earlier,
                        const kiln_node *anchor);

  /* Called once a stage has its anchor. It may set the stage's `data`, change its `reads`, and add
     buffers, and stages that run before it. */
  void (*fuse)(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage *stage);

  /* The anchor reads each element of its operands once, so inlining them repeats no work. */
  bool reads_operands_once;

  /* Whether an anchor sums products, whose denormal terms may be flushed: see emit/denormals.h. By
     default, none does. */
  bool (*sums_products)(const kiln_node *anchor);

  /* By default, tasks may be as fine as the elements of the stage's domain. */
  kiln_tasks (*tasks)(const kiln_stage *stage);

  /* The stage with finer tasks, which let it share no pipeline: see pipeline/spreading.h. By
     default, it has no others. */
  const kiln_stage *(*spread)(const kiln_fusion *fusion, const kiln_stage *stage);

  /* A position of its nest may be computed twice, since it reads nothing that it writes. */
  bool may_repeat_work;

  /* Its nest sets the order of a sum, and so must not change with the number of threads. */
  bool nest_orders_sums;

  /* Along how many leading axes of its tasks the anchor reads the operand at `position` only at the
     task's own position. The operand's stage can share a pipeline at those task ranks, as far as
     its extents are the result's. By default, none. */
  int (*aligned_axes)(const kiln_node *anchor, int position);

  /* Estimates for the whole stage: see stage_cost.h. By default, those of a map. */
  const kiln_size *(*cycles)(const kiln_fusion *fusion, const kiln_stage *stage);
  const kiln_size *(*flops)(const kiln_fusion *fusion, const kiln_stage *stage);

  /* Offers the nests that are worth trying: see emit/nest_search.h. By default there is no search,
     and `emit` gets an empty nest. */
  void (*offer_nests)(const kiln_fusion *fusion, const kiln_stage *stage,
                      struct kiln_nest_search *search);

  /* Emits the loops for the emitter's range of tasks. */
  void (*emit)(struct kiln_emitter *emitter, const struct kiln_nest *nest);
};

static inline kiln_tasks kiln_stage_tasks(const kiln_stage *stage) {
  if (stage->template->tasks != NULL) return stage->template->tasks(stage);
  kiln_shape domain = kiln_stage_domain(stage);
  return (kiln_tasks){domain, .finest_rank = domain.rank, .has_divisible_rows = true};
}

#endif
