/* Takes an imported module through the passes, and makes tiers of programs from it. A compiler is
   needed only until its executable has its last tier. */
#ifndef KILN_RUNTIME_COMPILE_COMPILER_H
#define KILN_RUNTIME_COMPILE_COMPILER_H

#include "graph/graph.h"
#include "lower/pack/weights.h"
#include "ops/copier.h"
#include "runtime/execute/executable.h"

typedef struct kiln_compiled_cluster {
  const kiln_schedule *schedule;
  const kiln_linked_pipeline *pipelines; /* In the executable. */
  const kiln_index_list *operands; /* By pipeline: its step's, among the schedule's buffers. */
  const kiln_weights *weights;     /* By buffer. The data is in the executable. */
} kiln_compiled_cluster;

/* What placement and compilation made of a node. */
typedef struct kiln_node_code {
  const char *cluster_name;
  const kiln_compiled_cluster *cluster; /* If NULL, a cluster's body runs op by op. */
  const char *failure;                  /* Why it did not compile, or NULL. */
  kiln_onednn_op *onednn;
} kiln_node_code;

/* All that it keeps for itself is in the module's arena. One thread at a time may use it. */
typedef struct kiln_compiler {
  kiln_module *module;
  kiln_executable *executable;
  kiln_copier copier;             /* Into the executable's arena. */
  kiln_batch_split *batch_splits; /* By entry function, if replicas are asked for. */
  kiln_node_list clusters;
  kiln_node_list onednn_ops;
  kiln_node_list outside_ops;
  size_t constant_bytes;
  int node_count;             /* The module's, once it is clustered. */
  kiln_node_code *uncompiled; /* By node id. */
} kiln_compiler;

/* Takes over the module, even if it fails, and clusters it. `state_table` has the model's states.
 */
kiln_status *kiln_compiler_create(kiln_module *module, const kiln_state_table *state_table,
                                  kiln_executable *executable, kiln_compiler **out_compiler);

/* Destroys the module too. Accepts NULL. */
void kiln_compiler_destroy(kiln_compiler *compiler);

/* Each publishes a tier. Unless compilation is strict, a cluster that fails to compile is left to
   run op by op. */
kiln_status *kiln_compiler_add_fallback(kiln_compiler *compiler);
kiln_status *kiln_compiler_compile(kiln_compiler *compiler, kiln_threads threads);

static inline bool kiln_compiles_strictly(const kiln_flags *flags) {
  return !flags->enable_lazy_compilation && !flags->async_compilation;
}

/* Whether a failure to compile may leave the model to run op by op. A fault that --verify_ir finds
   must fail the call, unless it is in the background, where there is no call to fail. */
static inline bool kiln_may_fall_back(const kiln_flags *flags, const kiln_status *failure) {
  bool is_fault = flags->verify_ir && kiln_status_code(failure) == KILN_INTERNAL;
  return flags->async_compilation || (flags->enable_lazy_compilation && !is_fault);
}

#endif
