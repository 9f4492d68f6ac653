/* What the report shows of a module, kept as plain data so that the module can be freed. No run
   reads it. */
#ifndef KILN_RUNTIME_PROGRAM_SUMMARY_H
#define KILN_RUNTIME_PROGRAM_SUMMARY_H

#include "runtime/program/pipeline.h"

typedef struct kiln_cluster_summary {
  const char *name;
  kiln_origins origins;
  int primitive_count;
  KILN_LIST(const kiln_linked_pipeline *) pipelines; /* None if it runs op by op. */
  const char *failure;                               /* Why it did not compile, or NULL. */
} kiln_cluster_summary;

typedef struct kiln_op_summary {
  kiln_op op;
  const kiln_type *type; /* Of its first result, or NULL. */
  kiln_origins origins;
  const char *reason; /* Why it is in no cluster. */
} kiln_op_summary;

typedef struct kiln_contraction_summary {
  const char *key;
  kiln_origins origins;
} kiln_contraction_summary;

typedef KILN_LIST(kiln_op_summary) kiln_op_summary_list;
typedef KILN_LIST(struct kiln_flow_graph *) kiln_flow_graph_list;

/* A pipeline, an op that is not compiled, a variable, or a function's input or output. */
typedef struct kiln_flow_node {
  const char *id;
  const char *kind;
  KILN_LIST(const char *) inputs; /* The ids of the nodes that it reads. */
  const kiln_type *type;
  const kiln_linked_pipeline *pipeline; /* If there is one, it gives the name and the origins. */
  const char *name;
  kiln_origins origins;
  const char *cluster; /* Or NULL. */
  const char *reason;  /* Why an op is not compiled; NULL for other nodes. */
  kiln_flow_graph_list regions;
} kiln_flow_node;

/* How data flows between the things that run in one function. Constants are left out. */
typedef struct kiln_flow_graph {
  const char *name;
  KILN_LIST(kiln_flow_node *) nodes;
} kiln_flow_graph;

typedef struct kiln_summary {
  KILN_LIST(kiln_cluster_summary) clusters;
  KILN_LIST(kiln_contraction_summary) contractions;
  kiln_op_summary_list onednn_ops;
  kiln_op_summary_list outside_ops;
  kiln_flow_graph_list graphs; /* By entry function. */
} kiln_summary;

/* The ids of flow nodes, which also link a profile's steps to them. */
static inline const char *kiln_flow_op_id(kiln_arena *arena, int node_id) {
  return kiln_format(arena, "n%d", node_id);
}

static inline const char *kiln_flow_pipeline_id(kiln_arena *arena, int cluster_id, int pipeline) {
  return kiln_format(arena, "n%d_%d", cluster_id, pipeline);
}

#endif
