/* From a cluster's body to loop IR. */
#ifndef KILN_LOWER_LOWER_H
#define KILN_LOWER_LOWER_H

#include "base/flags.h"
#include "lower/schedule.h"

/* Why a node cannot be lowered, its regions aside; NULL if it can. */
const char *kiln_lower_refusal(const kiln_node *node);

/* Leaves the body as it is. The schedule lives in the module's arena, and its sizes mention only
   symbols that are bound before the cluster runs. Raises. */
kiln_schedule *kiln_lower(const kiln_function *body, const kiln_target *target,
                          const kiln_flags *flags);

/* Names the kernel's template, such as "dot" or "reduce". */
const char *kiln_loop_kernel_name(const kiln_loop_kernel *kernel);

/* The kernel as text. Kernels with the same text are the same kernel. */
const char *kiln_loop_kernel_text(const kiln_loop_kernel *kernel);

typedef struct kiln_buffer_use {
  bool is_read;
  bool is_written;
} kiln_buffer_use;

/* What the kernel does with its buffer argument at `position`. */
kiln_buffer_use kiln_loop_kernel_use(const kiln_loop_kernel *kernel, int position);

#endif
