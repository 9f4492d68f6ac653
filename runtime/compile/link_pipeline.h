/* From a pipeline of the lowering's schedule to the form that a program holds. */
#ifndef KILN_RUNTIME_COMPILE_LINK_PIPELINE_H
#define KILN_RUNTIME_COMPILE_LINK_PIPELINE_H

#include "runtime/compile/compiler.h"

/* The result lives in the executable, and its calls lack only their `entry` and `source`.
   `out_operands` gets the schedule's buffers that the pipeline's step must name. Raises. */
kiln_linked_pipeline kiln_link_pipeline(kiln_compiler *compiler, const kiln_schedule *schedule,
                                        int number, kiln_index_list *out_operands);

#endif
