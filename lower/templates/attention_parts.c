#include "lower/templates/attention_parts.h"

#include "lower/strategy/attention_nodes.h"

kiln_instruction *kiln_emit_normalizer(kiln_emitter *emitter, kiln_instruction *sum) {
  kiln_loop_builder *loops = emitter->loops;
  const kiln_size *count = kiln_index_of_size(emitter, kiln_key_count(emitter->stage->anchor));
  kiln_instruction *has_keys = kiln_emit_less(emitter, kiln_fixed_index(emitter, 0), count);
  kiln_instruction *reciprocal = kiln_emit(loops, KILN_OP_DIV, kiln_emit_like(loops, sum, 1), sum);
  return kiln_emit_select(loops, has_keys, reciprocal, kiln_emit_like(loops, sum, 0));
}
