/* The control template: an If or While as one kernel, with no dispatch between its stages. */
#include "lower/fuse/stage_cost.h"
#include "lower/pipeline/nest_search.h"

enum { CYCLES_BETWEEN_PAUSES = 1 << 22, LEAST_ITERATION_CYCLES = 64 };

static void emit_stages(kiln_kernel_builder *kernel, const kiln_fusion *fusion,
                        const kiln_stage_list *stages) {
  for (int i = 0; i < stages->count; i++) {
    const kiln_stage *stage = stages->items[i];
    kernel->call.origins =
        kiln_origins_join(kernel->call_arena, kernel->call.origins, stage->origins);
    if (stage->kind == KILN_TEMPLATE_CONTROL) {
      kiln_emit_control(kernel, fusion, stage);
      continue;
    }
    kiln_plan chosen = kiln_choose_plan((kiln_plan){fusion, stage, 0, true});
    kiln_emit_plan(fusion->scratch, kernel, &chosen);
  }
}

static const kiln_size *iterations_between_pauses(const kiln_fusion *fusion,
                                                  const kiln_stage *loop) {
  const kiln_size *each = kiln_size_plus(kiln_stage_cycles(fusion, loop), LEAST_ITERATION_CYCLES);
  const kiln_size *budget = kiln_size_constant(each->pool, CYCLES_BETWEEN_PAUSES);
  return kiln_size_plus(kiln_size_floor_divide(budget, each), 1);
}

/* All of a loop's state is in its buffers, so it can pause after any iteration and be called again.
   Loops do not nest, as only the outermost could resume. */
void kiln_emit_control(kiln_kernel_builder *kernel, const kiln_fusion *fusion,
                       const kiln_stage *stage) {
  kiln_emitter *emitter = kiln_emitter_create(fusion->scratch, kernel, fusion, stage);
  kiln_loop_builder *loops = emitter->loops;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  bool is_loop = stage->anchor->op == KILN_OP_WHILE;
  const kiln_size *trips =
      is_loop ? kiln_index_argument(emitter, iterations_between_pauses(fusion, stage))
              : kiln_fixed_index(emitter, 1);
  kiln_counted_loop iterations = kiln_open_loop(emitter, zero, trips, (kiln_loop_values){0});
  kiln_instruction *condition = kiln_buffer_argument(emitter, stage->condition);
  kiln_open_if(loops, kiln_load(emitter, condition, KILN_BOOL, zero), 1);
  emit_stages(kernel, fusion, &stage->regions[0]);
  if (is_loop) emit_stages(kernel, fusion, &stage->regions[1]);
  kiln_open_else(loops, NULL);
  if (is_loop) {
    kiln_emit_exit(loops, 0, NULL, 0);
  } else {
    emit_stages(kernel, fusion, &stage->regions[1]);
  }
  kiln_close_if(loops, NULL);
  kiln_close_loop(emitter, &iterations);
  if (is_loop) kiln_emit_exit(loops, KILN_EXIT_PAUSED, NULL, 0);
}
