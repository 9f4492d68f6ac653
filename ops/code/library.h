/* The functions that generated code may call. */
#ifndef KILN_OPS_CODE_LIBRARY_H
#define KILN_OPS_CODE_LIBRARY_H

#include "base/status.h"
#include "base/tensor/dtype.h"
#include "ops/op.h"

typedef struct kiln_library_function {
  const char *name;
  void (*address)(void);
  kiln_op op; /* KILN_LOOP_CALL finds it by this and `dtype`. KILN_NO_OP if only LLVM calls it. */
  kiln_dtype dtype;
} kiln_library_function;

extern const kiln_library_function kiln_library_functions[];
extern const int kiln_library_function_count;

#endif
