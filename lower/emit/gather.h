/* Elements whose places come from data. An index out of range ends the kernel with an error. */
#ifndef KILN_LOWER_EMIT_GATHER_H
#define KILN_LOWER_EMIT_GATHER_H

#include "lower/emit/emitter.h"

kiln_instruction *kiln_gather_element(kiln_emitter *emitter, const kiln_node *gather,
                                      const kiln_index *index);

/* Where a scatter writes its update at `index`. */
kiln_index kiln_scattered_index(kiln_emitter *emitter, const kiln_node *scatter,
                                const kiln_index *index);

#endif
