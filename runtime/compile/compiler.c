#include "runtime/compile/compiler.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/system/cpu.h"
#include "cluster/cluster.h"
#include "graph/passes/optimize.h"
#include "lower/lower.h"
#include "runtime/compile/compile_clusters.h"
#include "runtime/compile/describe_model.h"
#include "runtime/compile/program_builder.h"
#include "runtime/compile/summarize.h"
#include "runtime/jit/dump.h"

/* From the imported graph to clusters */

static void destroy_onednn_op(void *op) {
  kiln_onednn_destroy(op);
}

static void add_onednn_op(kiln_compiler *compiler, kiln_node *node) {
  kiln_executable *executable = compiler->executable;
  kiln_onednn_op **op = &compiler->uncompiled[node->id].onednn;
  kiln_status *status =
      kiln_onednn_create(kiln_contraction_spec_of(node), executable->settings->threads, op);
  kiln_raise_if_error(kiln_error_at(status, node));
  kiln_arena_defer(&executable->arena, destroy_onednn_op, *op);
  KILN_APPEND(&compiler->module->arena, &compiler->onednn_ops, node);
}

static bool does_work(const kiln_node *node) {
  return node->op != KILN_OP_INPUT && node->op != KILN_OP_CONSTANT && node->op != KILN_OP_VARIABLE;
}

static void list_nodes_by_backend(kiln_compiler *compiler, const kiln_function *function,
                                  bool in_cluster) {
  kiln_arena *arena = &compiler->module->arena;
  for (int i = 0; i < function->nodes.count; i++) {
    kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_CLUSTER) {
      compiler->uncompiled[node->id].cluster_name =
          kiln_format(&compiler->executable->arena, "cluster_%d", compiler->clusters.count);
      KILN_APPEND(arena, &compiler->clusters, node);
    } else if (node->on_onednn) {
      add_onednn_op(compiler, node);
    } else if (node->op == KILN_OP_CONSTANT) {
      compiler->constant_bytes += kiln_tensor_bytes(node->attributes->literal);
    } else if (!in_cluster && does_work(node)) {
      KILN_APPEND(arena, &compiler->outside_ops, node);
    }
    for (int j = 0; j < node->regions.count; j++) {
      list_nodes_by_backend(compiler, node->regions.items[j],
                            in_cluster || node->op == KILN_OP_CLUSTER);
    }
  }
}

static kiln_batch_split split_of(kiln_copier *copier, const kiln_function *entry,
                                 const kiln_batch_proof *proof) {
  kiln_arena *arena = copier->arena;
  if (proof->refusal != NULL) return (kiln_batch_split){kiln_copy_string(arena, proof->refusal)};
  kiln_batch_split split = {
      .name = kiln_copy_string(arena, proof->name),
      .input_axes = kiln_arena_copy(arena, proof->input_axes, entry->inputs.count, sizeof(int)),
      .output_axes = kiln_arena_copy(arena, proof->output_axes, entry->outputs.count, sizeof(int)),
      .is_loosened = proof->loosened != NULL,
  };
  for (int i = 0; i < proof->requirements.count; i++) {
    KILN_APPEND(arena, &split.requirements,
                kiln_copy_requirement(copier, &proof->requirements.items[i]));
  }
  return split;
}

static void add_batch_splits(kiln_compiler *compiler, const kiln_batch_proof *proofs) {
  const kiln_function_list *entries = &compiler->module->entries;
  compiler->batch_splits = KILN_NEW_ARRAY(compiler->copier.arena, kiln_batch_split, entries->count);
  for (int i = 0; i < entries->count; i++) {
    compiler->batch_splits[i] = split_of(&compiler->copier, entries->items[i], &proofs[i]);
  }
}

static void cluster_for_lowering(kiln_module *module, const kiln_flags *flags) {
  kiln_cluster(module, flags, kiln_lower_refusal);
}

static bool never(kiln_contraction_spec spec) {
  return false;
}

static void prepare_module(void *context) {
  kiln_compiler *compiler = context;
  kiln_module *module = compiler->module;
  kiln_state_table *state_table = &compiler->executable->state_table;
  state_table->fresh_types = kiln_copy_fresh_types(&compiler->copier, state_table->fresh_types,
                                                   state_table->variable_count);

  const kiln_settings *settings = compiler->executable->settings;
  bool is_for_file = !kiln_is_this_machine(settings->processor);
  kiln_backends backends = {settings->threads.count, is_for_file ? never : kiln_onednn_supports,
                            cluster_for_lowering, kiln_dump_graph, &settings->logger};
  const kiln_batch_proof *proofs = kiln_run_passes(module, &settings->flags, &backends);
  if (proofs != NULL) add_batch_splits(compiler, proofs);

  compiler->node_count = module->node_count;
  compiler->uncompiled = KILN_NEW_ARRAY(&module->arena, kiln_node_code, module->node_count);
  for (int i = 0; i < module->entries.count; i++) {
    list_nodes_by_backend(compiler, module->entries.items[i], false);
  }
}

kiln_status *kiln_compiler_create(kiln_module *module, const kiln_state_table *state_table,
                                  kiln_executable *executable, kiln_compiler **out_compiler) {
  kiln_compiler *compiler = malloc(sizeof *compiler);
  if (compiler == NULL) {
    kiln_module_destroy(module);
    return kiln_out_of_memory();
  }
  *compiler =
      (kiln_compiler){module, executable, kiln_copier_start(&executable->arena, &module->arena)};
  executable->state_table = *state_table;
  kiln_status *status = kiln_attempt(prepare_module, compiler);
  if (status != NULL) kiln_compiler_destroy(compiler);
  *out_compiler = status == NULL ? compiler : NULL;
  return status;
}

enum { LARGE_MODULE_BYTES = 4 << 20 };

void kiln_compiler_destroy(kiln_compiler *compiler) {
  if (compiler == NULL) return;
  bool is_large = compiler->module->arena.bytes > LARGE_MODULE_BYTES;
  kiln_module_destroy(compiler->module);
  free(compiler);
  /* Much of what was freed lies between blocks that stay, where malloc would keep it resident. */
  if (is_large) malloc_trim(0);
}

/* From clusters to programs */

/* Completes a tier and publishes it. `code` is by node id. */
static void add_tier(kiln_compiler *compiler, const kiln_node_code *code, kiln_tier *tier) {
  kiln_executable *executable = compiler->executable;
  kiln_arena *arena = &executable->arena;
  const kiln_function_list *entries = &compiler->module->entries;
  tier->entry_count = entries->count;
  tier->entry_points = KILN_NEW_ARRAY(arena, kiln_entry_point, entries->count);
  for (int i = 0; i < entries->count; i++) {
    const kiln_program *program = kiln_program_build(
        &compiler->copier, entries->items[i], code, &executable->settings->flags, tier->is_interim);
    const kiln_batch_split *split =
        compiler->batch_splits == NULL ? NULL : &compiler->batch_splits[i];
    kiln_open_entry_point(arena, program, split, executable->counters, &tier->entry_points[i]);
  }
  for (int i = 0; i < compiler->clusters.count; i++) {
    tier->falls_back |= code[compiler->clusters.items[i]->id].cluster == NULL;
  }
  tier->summary = kiln_summarize(compiler, code);
  tier->kept_bytes = arena->bytes + compiler->constant_bytes + tier->code_bytes;
  if (tier->is_interim) tier->kept_bytes += compiler->module->arena.bytes;
  kiln_executable_publish(executable, tier);
}

static void add_fallback(void *context) {
  kiln_compiler *compiler = context;
  kiln_tier *tier = KILN_NEW(&compiler->executable->arena, kiln_tier);
  tier->is_interim = !compiler->executable->settings->flags.always_defer_compilation;
  add_tier(compiler, compiler->uncompiled, tier);
}

kiln_status *kiln_compiler_add_fallback(kiln_compiler *compiler) {
  return kiln_attempt(add_fallback, compiler);
}

typedef struct compilation {
  kiln_compiler *compiler;
  kiln_threads threads;
} compilation;

static void compile(void *context) {
  const compilation *job = context;
  kiln_executable *executable = job->compiler->executable;
  int64_t start = kiln_cpu_nanoseconds();
  kiln_tier *tier = KILN_NEW(&executable->arena, kiln_tier);
  add_tier(job->compiler, kiln_compile_clusters(job->compiler, job->threads, tier), tier);
  executable->counters->compiled_signatures++;
  executable->counters->compile_nanoseconds += kiln_cpu_nanoseconds() - start;
}

kiln_status *kiln_compiler_compile(kiln_compiler *compiler, kiln_threads threads) {
  return kiln_attempt(compile, &(compilation){compiler, threads});
}
