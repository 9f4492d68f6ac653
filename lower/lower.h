/* From a cluster's body to loop IR. */
#ifndef KILN_LOWER_LOWER_H
#define KILN_LOWER_LOWER_H

#include "base/flags/flags.h"
#include "lower/ir/schedule.h"

/* Why a node cannot be lowered, its regions aside; NULL if it can. */
const char *kiln_lower_refusal(const kiln_node *node);

/* Leaves the body as it is. The schedule lives in the module's arena, and its sizes mention only
   symbols that are bound before the cluster runs. Raises. */
kiln_schedule *kiln_lower(const kiln_function *body, const kiln_target *target,
                          const kiln_flags *flags);

#endif
