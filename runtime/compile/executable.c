#include "runtime/compile/executable.h"

#include <stdlib.h>

#include "base/system/cpu.h"
#include "cluster/cluster.h"
#include "graph/passes/optimize.h"
#include "lower/lower.h"
#include "runtime/compile/compile_clusters.h"
#include "runtime/compile/program_builder.h"
#include "runtime/jit/dump.h"

/* From the imported graph to clusters */

static void destroy_onednn_op(void *op) {
  kiln_onednn_destroy(op);
}

static void add_onednn_op(kiln_executable *executable, kiln_node *node) {
  kiln_onednn_op **op = &executable->uncompiled[node->id].onednn;
  kiln_raise_if_error(kiln_error_at(
      kiln_onednn_create(kiln_contraction_spec_of(node), executable->settings->threads, op), node));
  kiln_arena_defer(&executable->arena, destroy_onednn_op, *op);
  KILN_APPEND(&executable->arena, &executable->onednn_ops, node);
}

static bool does_work(const kiln_node *node) {
  return node->op != KILN_OP_INPUT && node->op != KILN_OP_CONSTANT && node->op != KILN_OP_VARIABLE;
}

static void take_stock(kiln_executable *executable, const kiln_function *function,
                       bool in_cluster) {
  kiln_arena *arena = &executable->arena;
  for (int i = 0; i < function->nodes.count; i++) {
    kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_CLUSTER) {
      executable->uncompiled[node->id].cluster_name =
          kiln_format(arena, "cluster_%d", executable->clusters.count);
      KILN_APPEND(arena, &executable->clusters, node);
    } else if (node->on_onednn) {
      add_onednn_op(executable, node);
    } else if (node->op == KILN_OP_CONSTANT) {
      executable->constant_bytes += kiln_tensor_bytes(node->attributes->literal);
    } else if (!in_cluster && does_work(node)) {
      KILN_APPEND(arena, &executable->outside_ops, node);
    }
    for (int j = 0; j < node->regions.count; j++) {
      take_stock(executable, node->regions.items[j], in_cluster || node->op == KILN_OP_CLUSTER);
    }
  }
}

static void cluster_for_lowering(kiln_module *module, const kiln_flags *flags) {
  kiln_cluster(module, flags, kiln_lower_refusal);
}

static void run_pipeline(void *context) {
  kiln_executable *executable = context;
  kiln_module *module = executable->module;
  kiln_backends backends = {executable->settings->threads.count, kiln_onednn_supports,
                            cluster_for_lowering, kiln_dump_graph, &executable->settings->logger};
  executable->batch_proofs = kiln_run_passes(module, &executable->settings->flags, &backends);

  executable->node_count = module->node_count;
  executable->uncompiled = KILN_NEW_ARRAY(&executable->arena, kiln_node_code, module->node_count);
  for (int i = 0; i < module->entries.count; i++) {
    take_stock(executable, module->entries.items[i], false);
  }
}

kiln_status *kiln_executable_create(kiln_module *module, const kiln_state_table *layout,
                                    const kiln_settings *settings, kiln_counters *counters,
                                    kiln_executable **out_executable) {
  kiln_executable *executable = calloc(1, sizeof *executable);
  if (executable == NULL) {
    kiln_module_destroy(module);
    return kiln_out_of_memory();
  }
  *executable = (kiln_executable){module, settings, counters, *layout};
  kiln_status *status = kiln_attempt(run_pipeline, executable);
  if (status != NULL) kiln_executable_destroy(executable);
  *out_executable = status == NULL ? executable : NULL;
  return status;
}

void kiln_executable_destroy(kiln_executable *executable) {
  if (executable == NULL) return;
  kiln_arena_release(&executable->arena);
  kiln_module_destroy(executable->module);
  free(executable);
}

/* From clusters to programs */

static void close_routine(void *resource) {
  kiln_entry_point *routine = resource;
  while (routine->idle != NULL) {
    kiln_workspace *workspace = routine->idle;
    routine->idle = workspace->next_idle;
    kiln_workspace_destroy(workspace);
  }
  pthread_mutex_destroy(&routine->lock);
}

static void publish(kiln_executable *executable, kiln_tier *edition, bool is_interim) {
  kiln_arena *arena = &executable->arena;
  const kiln_function_list *entries = &executable->module->entries;
  edition->routines = KILN_NEW_ARRAY(arena, kiln_entry_point, entries->count);
  for (int i = 0; i < entries->count; i++) {
    kiln_entry_point *routine = &edition->routines[i];
    routine->program = kiln_program_build(arena, entries->items[i], edition->code,
                                          &executable->settings->flags, is_interim);
    if (executable->batch_proofs != NULL) routine->batch_proof = &executable->batch_proofs[i];
    routine->profile = KILN_NEW_ARRAY(arena, kiln_step_profile, routine->program->steps.count);
    routine->counters = executable->counters;
    pthread_mutex_init(&routine->lock, NULL);
    kiln_arena_defer(arena, close_routine, routine);
  }
  for (int i = 0; i < executable->clusters.count; i++) {
    edition->falls_back |= edition->code[executable->clusters.items[i]->id].cluster == NULL;
  }
  edition->is_interim = is_interim;
  edition->earlier = atomic_load(&executable->edition);
  if (is_interim) kiln_file_set_enter(executable->settings->files);
  atomic_store(&executable->edition, edition);
}

static void add_fallback(void *context) {
  kiln_executable *executable = context;
  kiln_tier *edition = KILN_NEW(&executable->arena, kiln_tier);
  edition->code = executable->uncompiled;
  publish(executable, edition, !executable->settings->flags.always_defer_compilation);
}

kiln_status *kiln_executable_add_fallback(kiln_executable *executable) {
  return kiln_attempt(add_fallback, executable);
}

typedef struct compilation {
  kiln_executable *executable;
  kiln_threads threads;
} compilation;

static void discard_staged(void *context, kiln_node *node) {
  if (node->op == KILN_OP_CONSTANT) kiln_buffer_discard(node->attributes->literal->buffer);
}

static void compile(void *context) {
  const compilation *job = context;
  int64_t start = kiln_cpu_nanoseconds();
  /* Runs of an interim edition read the constants where they are, and may still be going on. */
  bool has_interim = atomic_load(&job->executable->edition) != NULL;
  publish(job->executable, kiln_compile_clusters(job->executable, job->threads), false);
  if (has_interim) {
    kiln_file_set_leave(job->executable->settings->files);
  } else {
    kiln_visit_nodes(job->executable->module, discard_staged, NULL);
  }
  job->executable->counters->compiled_signatures++;
  job->executable->counters->compile_nanoseconds += kiln_cpu_nanoseconds() - start;
}

kiln_status *kiln_executable_compile(kiln_executable *executable, kiln_threads threads) {
  return kiln_attempt(compile, &(compilation){executable, threads});
}

/* Runs */

const kiln_tier *kiln_executable_begin_run(const kiln_executable *executable) {
  const kiln_tier *edition = atomic_load(&executable->edition);
  if (!edition->is_interim) return edition;
  kiln_file_set_enter(executable->settings->files);
  /* A compilation may have ended just before that, and the files' copies with it. */
  edition = atomic_load(&executable->edition);
  if (!edition->is_interim) kiln_file_set_leave(executable->settings->files);
  return edition;
}

void kiln_executable_end_run(const kiln_executable *executable, const kiln_tier *edition) {
  if (edition->is_interim) kiln_file_set_leave(executable->settings->files);
}

/* Workspaces */

kiln_status *kiln_routine_take_workspace(kiln_entry_point *routine, const kiln_settings *settings,
                                         kiln_allowance allowance, kiln_workspace **out_workspace) {
  pthread_mutex_lock(&routine->lock);
  kiln_workspace *workspace = routine->idle;
  if (workspace != NULL) routine->idle = workspace->next_idle;
  pthread_mutex_unlock(&routine->lock);
  if (workspace == NULL) {
    KILN_RETURN_IF_ERROR(kiln_workspace_create(routine->program, settings, &workspace));
  }
  kiln_workspace_allow(workspace, allowance);
  *out_workspace = workspace;
  return NULL;
}

void kiln_routine_return_workspace(kiln_entry_point *routine, kiln_workspace *workspace) {
  kiln_workspace_trim(workspace, routine->counters->runs);
  pthread_mutex_lock(&routine->lock);
  workspace->next_idle = routine->idle;
  routine->idle = workspace;
  pthread_mutex_unlock(&routine->lock);
}

static void trim_routine(kiln_entry_point *routine) {
  pthread_mutex_lock(&routine->lock);
  for (kiln_workspace *idle = routine->idle; idle != NULL; idle = idle->next_idle) {
    kiln_workspace_trim(idle, routine->counters->runs);
  }
  pthread_mutex_unlock(&routine->lock);
}

void kiln_executable_trim(const kiln_executable *executable) {
  const kiln_tier *edition = atomic_load(&executable->edition);
  for (; edition != NULL; edition = edition->earlier) {
    for (int i = 0; i < executable->module->entries.count; i++) {
      trim_routine(&edition->routines[i]);
    }
  }
}

size_t kiln_executable_arena_bytes(const kiln_executable *executable) {
  const kiln_tier *edition = atomic_load(&executable->edition);
  size_t bytes = 0;
  for (int i = 0; i < executable->module->entries.count; i++) {
    kiln_entry_point *routine = &edition->routines[i];
    pthread_mutex_lock(&routine->lock);
    for (const kiln_workspace *idle = routine->idle; idle != NULL; idle = idle->next_idle) {
      if (idle->arena != NULL) bytes += idle->arena->bytes;
    }
    pthread_mutex_unlock(&routine->lock);
  }
  return bytes;
}

size_t kiln_executable_bytes(const kiln_executable *executable) {
  /* A node with its value and attributes, and its share of the passes' garbage and the loop IR. */
  enum { BYTES_PER_NODE = 2048 };
  const kiln_tier *edition = atomic_load(&executable->edition);
  return (size_t)executable->node_count * BYTES_PER_NODE + executable->constant_bytes +
         edition->code_bytes + kiln_executable_arena_bytes(executable);
}
