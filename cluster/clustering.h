/* What the steps of clustering share. Within a function, nodes go by their position. */
#ifndef KILN_CLUSTER_CLUSTERING_H
#define KILN_CLUSTER_CLUSTERING_H

#include "cluster/cluster.h"
#include "graph/dependencies.h"

/* Where a node runs, relative to the cluster op that its group becomes. */
typedef enum kiln_role {
  KILN_ROLE_OUTSIDE,
  KILN_ROLE_BEFORE,
  KILN_ROLE_INSIDE,
  KILN_ROLE_AFTER,
} kiln_role;

typedef struct kiln_member {
  kiln_node *node;
  kiln_role role; /* Every node but a candidate is outside. */
  int liveness;   /* Nodes with the same number are live in the same runs. */
  int scope;      /* Zero for none. */
  int group;      /* The position of one node of its group. */
} kiln_member;

/* The state that spans a module's functions. */
typedef struct kiln_clusterer {
  kiln_module *module;
  const kiln_flags *flags;
  kiln_refusal *refuse;
  int64_t fuel;
  int cluster_count;
  int *positions;            /* By node id. */
  bool *is_bound;            /* By symbol: whether a node in sight binds it. */
  bool *escapes;             /* By value id: whether it is needed outside its cluster. */
  kiln_value **replacements; /* By value id: the cluster result that stands for it. */
} kiln_clusterer;

/* The state for one function. */
typedef struct kiln_clustering {
  kiln_clusterer *clusterer;
  kiln_arena *arena;
  kiln_function *function;
  int count;
  kiln_member *members;
  kiln_position_list *dependencies;
  KILN_LIST(kiln_position_list) groups; /* Every node is in one, and they can run in this order. */
} kiln_clustering;

static inline kiln_member *kiln_producer(const kiln_clustering *clustering,
                                         const kiln_value *value) {
  return &clustering->members[clustering->clusterer->positions[value->node->id]];
}

/* A node's operands, then its control edges. */
static inline int kiln_awaited_count(const kiln_node *node) {
  return node->operands.count + node->after.count;
}

static inline kiln_value **kiln_awaited(const kiln_node *node, int i) {
  int operand_count = node->operands.count;
  return i < operand_count ? &node->operands.items[i] : &node->after.items[i - operand_count];
}

/* Each body holds its own copy of these, so they tie no clusters together. */
static inline bool kiln_is_copied(const kiln_node *node) {
  return node->op == KILN_OP_CONSTANT || node->op == KILN_OP_SIZES;
}

/* These name a value and compute nothing. */
static inline bool kiln_is_leaf(const kiln_node *node) {
  return kiln_is_copied(node) || node->op == KILN_OP_INPUT || node->op == KILN_OP_VARIABLE;
}

static inline bool kiln_is_access(const kiln_node *node) {
  return node->op == KILN_OP_READ || node->op == KILN_OP_ASSIGN;
}

/* The steps, in their order. variables.h has those that concern variables. */

/* Sets each member's `liveness`, which is KILN_ALWAYS_LIVE unless a switch decides it. */
enum { KILN_ALWAYS_LIVE = 0 };
void kiln_analyze_deadness(kiln_clustering *clustering);

/* Sets each member's `scope`. */
void kiln_assign_scopes(kiln_clustering *clustering);

/* Gives each candidate its role and each other node its reason. Marks the symbols that the
   function binds in `is_bound`. */
void kiln_pick_candidates(kiln_clustering *clustering);

/* Merges candidates along edges. Sets `groups` and each member's `group`. */
void kiln_contract(kiln_clustering *clustering);

/* Takes out of clusters what gains nothing there, dissolves the small ones, and sets `escapes`. */
void kiln_decluster(kiln_clustering *clustering);

/* Rewrites the function with a cluster op for each group that has a node inside. */
void kiln_outline(kiln_clustering *clustering);

#endif
