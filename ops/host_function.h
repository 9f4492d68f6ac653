/* What a `custom` node calls. */
#ifndef KILN_OPS_HOST_FUNCTION_H
#define KILN_OPS_HOST_FUNCTION_H

#include "kiln/custom_op.h"

/* Of inputs, and of outputs. A call describes them on the stack. */
enum { KILN_MAX_CUSTOM_ARRAYS = 32 };

typedef struct kiln_host_function {
  const char *(*run)(void *context, const kiln_custom_call *call);
  void *context;
  const kiln_graph_attribute *attributes;
  size_t attribute_count;
} kiln_host_function;

#endif
