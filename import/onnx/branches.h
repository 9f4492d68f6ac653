/* Branches whose sides may give values of different forms, or may not fit the shapes at all. */
#ifndef KILN_IMPORT_ONNX_BRANCHES_H
#define KILN_IMPORT_ONNX_BRANCHES_H

#include "import/onnx/scope.h"

/* One side of a branch. It stays at one address, since its scope points to its region. */
typedef struct onnx_side {
  kiln_region_builder region;
  onnx_scope scope;
  const onnx_value *results;
  const kiln_status *failure; /* Why it could not be built, or NULL. */
} onnx_side;

onnx_side *onnx_begin_side(onnx_scope *outer, const char *name);

/* Calls `build`. If that finds the side invalid or unsupported, the side fails instead of the
   import. Other errors, and any that asks for a specialized import, pass through. */
void onnx_attempt_side(onnx_side *side, void (*build)(void *context), void *context);

/* Builds the `if`, and returns `count` values that cover the results of both sides. A side that has
   failed becomes an error of the runs that take it; if both have, this raises. Sizes with symbols
   from `first_inner_symbol` on may be known only inside the sides. */
onnx_value *onnx_join_sides(kiln_value *condition, onnx_side *if_true, onnx_side *if_false,
                            int count, int first_inner_symbol);

_Noreturn void onnx_raise_again(const kiln_status *failure);

#endif
