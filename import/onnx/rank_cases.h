/* Specializes the rest of a graph on a rank that only a run knows.

   The first step that takes a value of open rank starts a split: a chain of branches with a case
   for each rank. That step, and each later one that depends on it, is built in every case, where it
   sees plain tensors and can fuse. Other steps stay outside. The cases are joined as soon as they
   no longer differ in rank, so the graph grows only where it must. */
#ifndef KILN_IMPORT_ONNX_RANK_CASES_H
#define KILN_IMPORT_ONNX_RANK_CASES_H

#include "import/onnx/scope.h"

/* Builds all of the graph's steps, and binds in `scope` at least the graph's outputs. */
void onnx_build_in_rank_cases(onnx_scope *scope, const onnx_graph *graph);

#endif
