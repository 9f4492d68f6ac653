#include "lower/pipeline/spreading.h"

#include <math.h>

#include "base/integer.h"
#include "lower/emit/nest_search.h"
#include "lower/fuse/stage_cost.h"
#include "lower/fuse/template.h"
#include "lower/strategy/many_threads.h"

static const double WORTHWHILE_FRACTION = 0.95;

static int64_t guess_for(const kiln_stage *stage, const kiln_size *size) {
  kiln_shape domain = kiln_stage_domain(stage);
  return kiln_guess_for_one_example(size, &domain);
}

static int64_t count_tasks(const kiln_fusion *fusion, kiln_pipeline_member member) {
  kiln_tasks tasks = kiln_stage_tasks(member.stage);
  if (tasks.count != NULL) return guess_for(member.stage, tasks.count);
  int rank = member.task_rank;
  if (rank == KILN_ANY_TASK_RANK) {
    rank = tasks.has_divisible_rows ? tasks.shape.rank : tasks.finest_rank;
  }
  return guess_for(member.stage, kiln_shape_product(&fusion->module->sizes, &tasks.shape, 0, rank));
}

/* Threads take multiples of this many of the member's tasks. */
static int64_t grain_of(const kiln_fusion *fusion, kiln_pipeline_member member) {
  kiln_tasks tasks = kiln_stage_tasks(member.stage);
  kiln_pipeline_member finest = {member.stage, tasks.finest_rank};
  bool has_grain = tasks.grain > 0 && count_tasks(fusion, member) == count_tasks(fusion, finest);
  return has_grain ? tasks.grain : 1;
}

static double busiest_share(const kiln_fusion *fusion, int64_t tasks, int64_t grain) {
  int64_t grains = kiln_ceil_divide(tasks, grain);
  double most_tasks = kiln_busiest_share(grains, fusion->target) * (double)(grains * grain);
  return fmin(most_tasks / (double)tasks, 1);
}

static double cycles_of(const kiln_fusion *fusion, const kiln_stage *stage) {
  return (double)guess_for(stage, kiln_stage_cycles(fusion, stage));
}

static double barrier_cycles(const kiln_target *target) {
  const kiln_thread_costs *costs = &target->costs->thread;
  return costs->barrier + costs->barrier_per_thread * target->thread_count;
}

static double cycles_together(const kiln_fusion *fusion, const kiln_line_buffer *lines,
                              const kiln_pipeline_members *members) {
  int first = lines->height > 0 ? 1 : 0;
  int64_t tasks = count_tasks(fusion, members->items[members->count - 1]);
  int64_t grain = 1;
  double cycles = 0;
  for (int i = first; i < members->count; i++) {
    grain = kiln_larger(grain, grain_of(fusion, members->items[i]));
    cycles += cycles_of(fusion, members->items[i].stage);
  }
  double share = busiest_share(fusion, tasks, grain);
  double total = share * cycles + barrier_cycles(fusion->target);
  if (first == 0) return total;

  /* Each thread also computes the rows at the border of its share. */
  double repeated_share = (double)kiln_larger(lines->reach - lines->stride, 0) /
                          (double)count_tasks(fusion, members->items[0]);
  return total + (share + repeated_share) * cycles_of(fusion, members->items[0].stage);
}

static kiln_pipeline_member spread(const kiln_fusion *fusion, kiln_pipeline_member member) {
  const kiln_template *template = member.stage->template;
  if (!template->nest_orders_sums) member.task_rank = KILN_ANY_TASK_RANK;
  if (template->spread != NULL) member.stage = template->spread(fusion, member.stage);
  return member;
}

/* What passed between the stages in strips now goes through memory. */
static double cycles_apart(const kiln_fusion *fusion, const kiln_pipeline_members *members,
                           const kiln_pipeline_member *apart) {
  double total = 0;
  for (int i = 0; i < members->count; i++) {
    const kiln_stage *stage = members->items[i].stage;
    double cycles = cycles_of(fusion, stage);
    if (i < members->count - 1) {
      cycles += fusion->target->costs->element.memory *
                (double)guess_for(stage, kiln_count_elements(fusion, stage));
    }
    double share = busiest_share(fusion, count_tasks(fusion, apart[i]), grain_of(fusion, apart[i]));
    total += share * cycles + barrier_cycles(fusion->target);
  }
  return total;
}

/* Apart, each stage stores all of its result. At sizes far above the guess, that must stay in
   proportion to what the pipeline stores anyway. */
static bool has_modest_results(const kiln_fusion *fusion, const kiln_pipeline_members *members) {
  enum { MOST_GROWTH = 8 };
  const kiln_stage *last = members->items[members->count - 1].stage;
  const kiln_size *most = kiln_size_times(kiln_count_elements(fusion, last), MOST_GROWTH);
  for (int i = 0; i < members->count - 1; i++) {
    const kiln_size *elements = kiln_count_elements(fusion, members->items[i].stage);
    if (kiln_size_is_constant(elements, NULL)) continue;
    if (kiln_size_subtract(most, elements)->bounds.low < 0) return false;
  }
  return true;
}

bool kiln_spread_if_quicker(const kiln_fusion *fusion, const kiln_line_buffer *lines,
                            kiln_pipeline_members *members) {
  if (!kiln_has_many_threads(fusion->target)) return false;
  if (members->count == 1 && members->items[0].stage->template->spread == NULL) return false;
  if (!has_modest_results(fusion, members)) return false;
  kiln_pipeline_member *apart =
      KILN_NEW_ARRAY(fusion->scratch, kiln_pipeline_member, members->count);
  for (int i = 0; i < members->count; i++) {
    apart[i] = spread(fusion, members->items[i]);
  }
  if (cycles_apart(fusion, members, apart) >=
      WORTHWHILE_FRACTION * cycles_together(fusion, lines, members)) {
    return false;
  }
  memcpy(members->items, apart, members->count * sizeof *apart);
  return true;
}
