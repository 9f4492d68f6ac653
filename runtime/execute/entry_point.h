/* A program that runs can enter, with the pool of workspaces that they share. */
#ifndef KILN_RUNTIME_EXECUTE_ENTRY_POINT_H
#define KILN_RUNTIME_EXECUTE_ENTRY_POINT_H

#include <pthread.h>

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

/* How replicas may divide a batch among them. It is what a run needs of a kiln_batch_proof. */
typedef struct kiln_batch_split {
  const char *refusal; /* Why they may not, in which case the rest is unset; or NULL. */
  const char *name;    /* Of the batch size. */
  const int *input_axes;
  const int *output_axes;
  kiln_requirement_list requirements; /* On the whole batch, though each part might meet them. */
  bool is_loosened; /* The program also takes smaller batches than the model declares. */
} kiln_batch_split;

typedef struct kiln_entry_point {
  const kiln_program *program;
  const kiln_batch_split *batch_split; /* NULL unless replicas are asked for. */
  kiln_step_profile *profile;          /* By step. */
  const kiln_counters *counters;
  pthread_mutex_t lock;
  kiln_workspace *idle;
  atomic_bool has_few_loops; /* Its last run on borrowed threads had one parallel loop at most. */
} kiln_entry_point;

/* The entry point and its workspaces last as long as the arena. Raises. */
void kiln_open_entry_point(kiln_arena *arena, const kiln_program *program,
                           const kiln_batch_split *batch_split, const kiln_counters *counters,
                           kiln_entry_point *out_entry_point);

/* Any thread may call the rest. */
kiln_status *kiln_take_workspace(kiln_entry_point *entry_point, const kiln_settings *settings,
                                 kiln_allowance allowance, kiln_workspace **out_workspace);
void kiln_return_workspace(kiln_entry_point *entry_point, kiln_workspace *workspace);

/* Trims the workspaces that are not in use. The others are trimmed as they are returned. */
void kiln_trim_idle_workspaces(kiln_entry_point *entry_point);

/* The memory in the arenas of the workspaces that are not in use. */
size_t kiln_idle_arena_bytes(kiln_entry_point *entry_point);

#endif
