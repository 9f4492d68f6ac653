/* An imported module, taken through the pipeline to programs that can run. */
#ifndef KILN_RUNTIME_COMPILE_EXECUTABLE_H
#define KILN_RUNTIME_COMPILE_EXECUTABLE_H

#include <pthread.h>

#include "graph/batch/batch.h"
#include "runtime/execute/execute.h"

/* What a session's report counts. */
typedef struct kiln_counters {
  _Atomic int64_t runs;
  _Atomic int64_t fallbacks; /* Runs in which a cluster went op by op. */
  _Atomic int64_t replicated_runs;
  _Atomic int64_t compilations;
  _Atomic int64_t compile_nanoseconds;
  _Atomic int64_t cache_loads;
  _Atomic int64_t failed_compilations;
  _Atomic int64_t compiled_signatures;
  _Atomic int64_t evictions;
} kiln_counters;

/* A program, with what its runs leave behind. */
typedef struct kiln_entry_point {
  const kiln_program *program;
  const kiln_batch_proof *batch_proof; /* NULL unless replicas are asked for. */
  kiln_step_profile *profile;
  const kiln_counters *counters;
  pthread_mutex_t lock;
  kiln_workspace *idle;
  atomic_bool has_few_loops; /* Its last run on borrowed threads had one parallel loop at most. */
} kiln_entry_point;

/* One way to run the module: compiled, or op by op. */
typedef struct kiln_tier {
  kiln_entry_point *routines; /* By entry function. */
  const kiln_node_code *code;
  int kernel_count; /* Distinct ones. */
  size_t code_bytes;
  bool falls_back;
  bool is_interim; /* It awaits a compilation, and reads constants in the model's files. */
  const struct kiln_tier *earlier; /* The one that it has replaced, or NULL. */
} kiln_tier;

typedef struct kiln_executable {
  kiln_module *module;
  const kiln_settings *settings;
  kiln_counters *counters;
  kiln_state_table layout; /* The model's, with fresh types in this module's symbols. */
  kiln_arena arena;
  kiln_batch_proof *batch_proofs; /* By entry function, if replicas are asked for. */
  kiln_node_list clusters;
  kiln_node_list onednn_ops;
  kiln_node_list outside_ops;
  size_t constant_bytes;
  int node_count;                     /* The module's, once it is clustered. */
  kiln_node_code *uncompiled;         /* By node id. */
  _Atomic(const kiln_tier *) edition; /* The best so far, or NULL. None is ever freed early. */
} kiln_executable;

/* Takes over the module, even if it fails, and clusters it. `layout` has the model's states. */
kiln_status *kiln_executable_create(kiln_module *module, const kiln_state_table *layout,
                                    const kiln_settings *settings, kiln_counters *counters,
                                    kiln_executable **out_executable);
void kiln_executable_destroy(kiln_executable *executable);

/* Each sets a new edition. One thread at a time may call them, while others run an older edition.
   Unless compilation is strict, a cluster that fails to compile is left to run op by op. */
kiln_status *kiln_executable_add_fallback(kiln_executable *executable);
kiln_status *kiln_executable_compile(kiln_executable *executable, kiln_threads threads);

/* The best edition so far. What it reads stays in memory until the run ends. */
const kiln_tier *kiln_executable_begin_run(const kiln_executable *executable);
void kiln_executable_end_run(const kiln_executable *executable, const kiln_tier *edition);

/* The memory in the arenas of workspaces that are not in use. */
size_t kiln_executable_arena_bytes(const kiln_executable *executable);

/* Trims the workspaces that are not in use. The others are trimmed as they are returned. */
void kiln_executable_trim(const kiln_executable *executable);

/* An estimate of all the memory that destroying it would free. */
size_t kiln_executable_bytes(const kiln_executable *executable);

kiln_status *kiln_routine_take_workspace(kiln_entry_point *routine, const kiln_settings *settings,
                                         kiln_allowance allowance, kiln_workspace **out_workspace);
void kiln_routine_return_workspace(kiln_entry_point *routine, kiln_workspace *workspace);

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
