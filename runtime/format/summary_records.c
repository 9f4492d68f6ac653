/* The records of runtime/program/summary.h, so that a loaded model has the same report. */
#include "runtime/format/records.h"
#include "runtime/program/summary.h"

static void transfer_cluster(kiln_codec *codec, void *record) {
  kiln_cluster_summary *cluster = record;
  kiln_transfer_string(codec, &cluster->name);
  kiln_transfer_origins(codec, &cluster->origins);
  KILN_TRANSFER(codec, cluster->primitive_count);
  KILN_TRANSFER_LIST(codec, cluster->pipelines, kiln_transfer_pipeline);
  kiln_transfer_string(codec, &cluster->failure);
}

static void transfer_op(kiln_codec *codec, void *record) {
  kiln_op_summary *op = record;
  KILN_TRANSFER(codec, op->op);
  kiln_transfer_type(codec, &op->type);
  kiln_transfer_origins(codec, &op->origins);
  kiln_transfer_string(codec, &op->reason);
}

static void transfer_contraction(kiln_codec *codec, void *record) {
  kiln_contraction_summary *contraction = record;
  kiln_transfer_string(codec, &contraction->key);
  kiln_transfer_origins(codec, &contraction->origins);
}

static kiln_transfer transfer_shared_graph;

static void transfer_node(kiln_codec *codec, void *record) {
  kiln_flow_node *node = record;
  kiln_transfer_string(codec, &node->id);
  kiln_transfer_string(codec, &node->kind);
  KILN_TRANSFER_LIST(codec, node->inputs, kiln_transfer_string);
  kiln_transfer_type(codec, &node->type);
  kiln_transfer_pipeline(codec, &node->pipeline);
  kiln_transfer_string(codec, &node->name);
  kiln_transfer_origins(codec, &node->origins);
  kiln_transfer_string(codec, &node->cluster);
  kiln_transfer_string(codec, &node->reason);
  KILN_TRANSFER_LIST(codec, node->regions, transfer_shared_graph);
}

static void transfer_shared_node(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_flow_node), transfer_node);
}

static void transfer_graph(kiln_codec *codec, void *record) {
  kiln_flow_graph *graph = record;
  kiln_transfer_string(codec, &graph->name);
  KILN_TRANSFER_LIST(codec, graph->nodes, transfer_shared_node);
}

static void transfer_shared_graph(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_flow_graph), transfer_graph);
}

void kiln_transfer_summary(kiln_codec *codec, void *record) {
  kiln_summary *summary = record;
  KILN_TRANSFER_LIST(codec, summary->clusters, transfer_cluster);
  KILN_TRANSFER_LIST(codec, summary->contractions, transfer_contraction);
  KILN_TRANSFER_LIST(codec, summary->outside_ops, transfer_op);
  KILN_TRANSFER_LIST(codec, summary->graphs, transfer_shared_graph);
}
