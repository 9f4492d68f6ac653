/* Fusion as substitution: the element of a value at an index is loaded if the value is stored, and
   is otherwise computed from its operands' elements. */
#ifndef KILN_LOWER_EMIT_ELEMENT_H
#define KILN_LOWER_EMIT_ELEMENT_H

#include "lower/emit/emitter.h"

/* The element of `value` at `index`, which is a scalar if all lanes agree. The index is ignored on
   axes of size 1, and on axes that the value lacks. */
kiln_instruction *kiln_element(kiln_emitter *emitter, const kiln_value *value,
                               const kiln_index *index);

/* Emits `condition && 0 <= position && position < extent`. A NULL condition is true. */
kiln_instruction *kiln_emit_inside(kiln_emitter *emitter, kiln_instruction *condition,
                                   const kiln_size *position, const kiln_size *extent);

/* The element where `condition` holds, and `filler` elsewhere, where the index may be invalid. */
kiln_instruction *kiln_element_if(kiln_emitter *emitter, kiln_instruction *condition,
                                  const kiln_value *value, const kiln_index *index,
                                  kiln_instruction *filler);

/* How wide an epilogue's vectors should be, after a template that works on `lanes` at a time. A
   costly one is a long chain of dependent instructions, and hides their latency only if it takes
   the vectors of several rows at once. */
int kiln_epilogue_lanes(const kiln_emitter *emitter, int lanes);

/* Computes the stage's root for a place in its domain, and stores it. `anchor_element` is the
   anchor's there, or NULL for a map. */
void kiln_finish_element(kiln_emitter *emitter, const kiln_index *index,
                         kiln_instruction *anchor_element);

/* Stores an element of one of the stage's other roots. */
void kiln_store_other_root(kiln_emitter *emitter, const kiln_value *root, const kiln_index *index,
                           kiln_instruction *element);

#endif
