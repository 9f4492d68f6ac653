/* Kernels that differ only in their numbers, such as scales and strides, form a family. All of its
   members call the first one's kernel, and pass what their numbers differ by. */
#ifndef KILN_LOWER_PIPELINE_KERNEL_SHARING_H
#define KILN_LOWER_PIPELINE_KERNEL_SHARING_H

#include "lower/ir/loop.h"

/* Those of all of a module's clusters. */
typedef struct kiln_families kiln_families;

/* They live in `arena`, which need only last until the last call is completed. */
kiln_families *kiln_families_create(kiln_arena *arena);

/* Gives the call its `kernel` and `numbers`. The kernel that `loops` has built must have an arena
   to itself, which is released unless the kernel is the first of its family. */
void kiln_join_family(kiln_families *families, const kiln_loop_builder *loops,
                      kiln_kernel_call *call);

/* Once all have joined, this adds to each call's sizes, and gives each kernel its text. */
void kiln_complete_calls(kiln_families *families, kiln_module *module, kiln_schedule *schedule);

#endif
