/* Where a stage treats denormal numbers as zero, on a processor that is slow to multiply them.

   A sum of products may do so, but the plain arithmetic that is fused with it may not. Switching
   costs cycles, so a stage switches only once if that provably changes nothing but the sum. */
#ifndef KILN_LOWER_EMIT_DENORMALS_H
#define KILN_LOWER_EMIT_DENORMALS_H

#include "lower/emit/emitter.h"

kiln_flush_scope kiln_choose_flush_scope(const kiln_fusion *fusion, const kiln_stage *stage);

/* A template calls these around the code that sums its anchor's products, in one body. The epilogue
   must stay outside. */
void kiln_open_products(kiln_emitter *emitter);
void kiln_close_products(kiln_emitter *emitter);

#endif
