#include "lower/templates/attention_common.h"

#include <math.h>

#include "lower/math/dispatch.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/attention_nodes.h"

kiln_instruction *kiln_emit_weights(kiln_emitter *emitter, kiln_instruction *scores,
                                    kiln_instruction *peaks) {
  kiln_loop_builder *loops = emitter->loops;
  return kiln_emit_function(loops, KILN_OP_EXP, kiln_emit(loops, KILN_OP_SUB, scores, peaks));
}

void kiln_add_to_totals(kiln_emitter *emitter, const kiln_attention_stack *stack,
                        const kiln_size *slot, kiln_instruction *decay, kiln_instruction *sum) {
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *total = kiln_load(emitter, stack->totals, KILN_F64, slot);
  total = kiln_emit_fma(loops, total, decay, kiln_emit_cast(loops, sum, KILN_F64));
  kiln_store(emitter, stack->totals, KILN_F64, slot, total);
}

kiln_instruction *kiln_emit_normalizer(kiln_emitter *emitter, kiln_instruction *sum) {
  kiln_loop_builder *loops = emitter->loops;
  const kiln_size *count = kiln_index_of_size(emitter, kiln_key_count(emitter->stage->anchor));
  kiln_instruction *has_keys = kiln_emit_less(emitter, kiln_fixed_index(emitter, 0), count);
  kiln_instruction *reciprocal = kiln_emit(loops, KILN_OP_DIV, kiln_emit_like(loops, sum, 1), sum);
  return kiln_emit_select(loops, has_keys, reciprocal, kiln_emit_like(loops, sum, 0));
}

kiln_instruction *kiln_emit_normalized(kiln_emitter *emitter, kiln_instruction *total,
                                       kiln_instruction *normalizer) {
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *result = kiln_emit(loops, KILN_OP_MUL, total, normalizer);
  if (!emitter->stage->anchor->attributes->clears_nan_rows) return result;
  /* The weights of a row of NaN add up to 0 or to NaN. */
  kiln_instruction *infinity = kiln_emit_like(loops, normalizer, INFINITY);
  kiln_instruction *is_sound = kiln_emit(loops, KILN_OP_LESS, normalizer, infinity);
  return kiln_emit_select(loops, is_sound, result, kiln_emit_like(loops, result, 0));
}
