#ifndef KILN_LOWER_TEMPLATES_COPY_H
#define KILN_LOWER_TEMPLATES_COPY_H

#include "lower/fuse/fusion.h"

/* Adds a stage that copies `value` from one buffer to another. */
void kiln_add_copy(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_value *value,
                   int source, int destination);

#endif
