/* Branches whose sides may differ in rank, and nodes that are built once for each rank.

   Where the rank of a value depends on data, each node that takes the value becomes a chain of
   branches with a case for each rank. The cases are joined again after the node, so the graph grows
   only where the rank is still open. A case that does not fit its op fails only if a run takes it.
 */
#ifndef KILN_IMPORT_ONNX_CASES_H
#define KILN_IMPORT_ONNX_CASES_H

#include "import/onnx/scope.h"

/* Builds one side of a branch of `node`, and returns a value for each of the node's outputs. */
typedef const onnx_value *onnx_side(void *context, const onnx_node *node,
                                    kiln_region_builder *region, bool holds);

/* Sets the node's outputs to the results of the side that the scalar `condition` picks. If the
   sides do not fit together and the model's inputs settle the condition, it raises instead, for an
   import that builds only the side that is taken. */
void onnx_build_branch(onnx_node *node, kiln_value *condition, onnx_side *side, void *context);

/* Builds a node of a model, with as many cases as it needs. */
void onnx_build_in_cases(onnx_node *node);

#endif
