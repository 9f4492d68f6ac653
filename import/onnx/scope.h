/* Builds graphs node by node, and keeps the value of each name. */
#ifndef KILN_IMPORT_ONNX_SCOPE_H
#define KILN_IMPORT_ONNX_SCOPE_H

#include "import/common/specialize.h"
#include "import/onnx/model.h"

/* What the scopes of one import share. */
typedef struct onnx_import {
  kiln_specializer specializer;
  int depth;
  int built_nodes;
  const kiln_size *open_size; /* The one that a node has just failed for lack of, or NULL. */
} onnx_import;

struct onnx_scope {
  onnx_import *import;
  kiln_region_builder *region;
  onnx_scope *parent;      /* Has the names that this one lacks. It may be in the outer region. */
  const onnx_node *caller; /* Of the function that the scope is in, or NULL. */
  const char *prefix;      /* For the names of that function's nodes. */
  kiln_map values;
};

void onnx_bind(onnx_scope *scope, const char *name, onnx_value value);

/* The value as the scope that defines it has it, or NULL. */
const onnx_value *onnx_find(const onnx_scope *scope, const char *name);

/* The value as this scope's region sees it. These raise if a name has none. */
onnx_value onnx_look_up(onnx_scope *scope, const char *name);
onnx_value *onnx_look_up_all(onnx_scope *scope, const kiln_name_list *names);

/* Builds one step, which takes no value of open rank, and binds its outputs. */
void onnx_build_step(onnx_scope *scope, const onnx_step *step);

/* Builds what `scope` does not hold yet, and returns the graph's outputs. */
onnx_value *onnx_build_graph(onnx_scope *scope, const onnx_graph *graph);

/* An empty scope inside `parent`, in the same region or one just inside it. */
onnx_scope onnx_inner_scope(onnx_scope *parent, kiln_region_builder *region);

/* Builds a graph that is an attribute of `node`, in the node's region or one just inside it. */
onnx_value *onnx_build_subgraph(const onnx_node *node, kiln_region_builder *region,
                                const onnx_graph *graph, const onnx_value *arguments,
                                int argument_count);

/* The region that `builder` builds, for a decomposition that needs a loop. */
kiln_region_builder *onnx_region(kiln_builder *builder, const onnx_node *node);

void onnx_expect_results(const onnx_graph *graph, int count);

/* Raises unless that result is a tensor. */
kiln_value *onnx_result_tensor(const onnx_value *results, int position);

static inline void onnx_fix_inputs_of(onnx_scope *scope, const kiln_value *value) {
  kiln_fix_inputs_of(&scope->import->specializer, scope->region, value);
}

/* A host that shares a model with Kiln is better at such nodes, and allows no deferral either. */
static inline bool onnx_takes_open_ranks(const onnx_scope *scope) {
  return scope->import->specializer.request->deferral != NULL;
}

/* Returns true if what depends on `value` is left to the run. Otherwise the caller raises: either
   this has fixed inputs so that the next attempt knows the value, or the import takes no open
   ranks. */
static inline bool onnx_fix_or_leave_to_run(onnx_scope *scope, const kiln_value *value) {
  return onnx_takes_open_ranks(scope) &&
         !kiln_fix_settings_of(&scope->import->specializer, scope->region, value);
}

#endif
