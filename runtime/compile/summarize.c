#include "runtime/compile/summarize.h"

#include "graph/contraction_key.h"

static const char *outside_reason(kiln_arena *arena, const kiln_node *node) {
  if (node->outside != NULL) return kiln_copy_string(arena, node->outside);
  return node->op == KILN_OP_SIZES ? "it only lists sizes, which the plan knows" : "not clustered";
}

kiln_op_summary kiln_summarize_op(kiln_copier *copier, const kiln_node *node) {
  const kiln_type *type = node->result_count == 0 ? NULL : &node->results[0].type;
  return (kiln_op_summary){node->op, kiln_copy_type(copier, type),
                           kiln_copy_origins(copier, node->provenance.origins),
                           outside_reason(copier->arena, node)};
}

static kiln_op_summary_list summarize_ops(kiln_copier *copier, const kiln_node_list *nodes) {
  kiln_op_summary_list summaries = {0};
  for (int i = 0; i < nodes->count; i++) {
    KILN_APPEND(copier->arena, &summaries, kiln_summarize_op(copier, nodes->items[i]));
  }
  return summaries;
}

/* The primitives of a cluster that do work, and their origins, each once. */
typedef struct body_survey {
  kiln_map seen;
  KILN_LIST(const kiln_origin *) origins;
  int primitive_count;
} body_survey;

static void add_origins(body_survey *found, kiln_origins origins) {
  for (int i = 0; i < origins.count; i++) {
    void **seen = kiln_map_slot(&found->seen, (const void *)&origins.items[i], sizeof(void *));
    if (*seen == NULL) KILN_APPEND(found->seen.arena, &found->origins, origins.items[i]);
    *seen = found;
  }
}

static void survey_body(body_survey *found, const kiln_function *body) {
  for (int i = 0; i < body->nodes.count; i++) {
    const kiln_node *node = body->nodes.items[i];
    if (node->op == KILN_OP_INPUT || node->op == KILN_OP_CONSTANT) continue;
    found->primitive_count++;
    add_origins(found, node->provenance.origins);
    for (int j = 0; j < node->regions.count; j++) {
      survey_body(found, node->regions.items[j]);
    }
  }
}

static kiln_cluster_summary summarize_cluster(kiln_compiler *compiler, const kiln_node *cluster,
                                              const kiln_node_code *code) {
  body_survey found = {{&compiler->module->scratch}};
  survey_body(&found, cluster->regions.items[0]);
  kiln_origins origins = {found.origins.items, found.origins.count};
  kiln_cluster_summary summary = {code->cluster_name, kiln_copy_origins(&compiler->copier, origins),
                                  found.primitive_count, .failure = code->failure};
  for (int i = 0; code->cluster != NULL && i < code->cluster->schedule->pipelines.count; i++) {
    KILN_APPEND(compiler->copier.arena, &summary.pipelines, &code->cluster->pipelines[i]);
  }
  return summary;
}

typedef struct contraction_survey {
  kiln_copier *copier;
  kiln_summary *summary;
} contraction_survey;

static void summarize_contraction(void *context, kiln_node *node) {
  const contraction_survey *found = context;
  if (!kiln_op_has(node->op, KILN_CONTRACTION)) return;
  kiln_arena *arena = found->copier->arena;
  kiln_contraction_summary contraction = {
      kiln_contraction_key(arena, node),
      kiln_copy_origins(found->copier, node->provenance.origins)};
  KILN_APPEND(arena, &found->summary->contractions, contraction);
}

kiln_summary kiln_summarize(kiln_compiler *compiler, const kiln_node_code *code) {
  kiln_copier *copier = &compiler->copier;
  kiln_summary summary = {0};
  for (int i = 0; i < compiler->clusters.count; i++) {
    const kiln_node *cluster = compiler->clusters.items[i];
    KILN_APPEND(copier->arena, &summary.clusters,
                summarize_cluster(compiler, cluster, &code[cluster->id]));
  }
  kiln_visit_nodes(compiler->module, summarize_contraction,
                   &(contraction_survey){copier, &summary});
  summary.onednn_ops = summarize_ops(copier, &compiler->onednn_ops);
  summary.outside_ops = summarize_ops(copier, &compiler->outside_ops);
  summary.graphs = kiln_summarize_flow(compiler, code);
  kiln_arena_release(&compiler->module->scratch);
  return summary;
}
