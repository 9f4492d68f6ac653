/* From the bodies of a module's clusters to loop IR. */
#ifndef KILN_LOWER_LOWER_H
#define KILN_LOWER_LOWER_H

#include "base/flags/flags.h"
#include "lower/ir/schedule.h"

/* Why a node cannot be lowered, its regions aside; NULL if it can. */
const char *kiln_lower_refusal(const kiln_node *node);

/* Each body is lowered to stages and then to kernels, before the next one. Clusters share kernels,
   so all schedules are completed at the end. These functions raise. */
typedef struct kiln_lowering kiln_lowering;

/* `arena` need only last until the schedules are complete. */
kiln_lowering *kiln_lowering_start(kiln_arena *arena, kiln_module *module,
                                   const kiln_target *target, const kiln_flags *flags);

/* Leaves the body as it is. The schedule lives in the module's arena, and its sizes mention only
   symbols that are bound before the cluster runs. So far it has only its buffers. */
kiln_schedule *kiln_lower_to_stages(kiln_lowering *lowering, const kiln_function *body);

/* Adds that schedule's pipelines. The module's scratch arena must not have been released since. */
void kiln_lower_to_kernels(kiln_lowering *lowering);

void kiln_complete_schedule(kiln_lowering *lowering, kiln_schedule *schedule);

#endif
