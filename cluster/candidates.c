/* The policy: which nodes may join a cluster, and in a user's words why the others may not. */
#include "cluster/clustering.h"

typedef struct binding_search {
  const bool *is_bound;
  bool found;
} binding_search;

static void note_if_unbound(void *context, int symbol) {
  binding_search *search = context;
  search->found |= !search->is_bound[symbol];
}

static bool binds_a_symbol(const kiln_clusterer *clusterer, const kiln_node *node) {
  binding_search search = {clusterer->is_bound};
  kiln_node_visit_bindable(node, note_if_unbound, &search);
  return search.found || node->op == KILN_OP_BIND_SIZES;
}

static void mark_bound(void *context, int symbol) {
  bool *is_bound = context;
  is_bound[symbol] = true;
}

/* A node that came from no source op goes by the name of its primitive. */
static bool is_listed(const kiln_flag_list *names, const kiln_node *node) {
  kiln_origins origins = node->provenance.origins;
  for (int i = 0; i < origins.count; i++) {
    if (kiln_flag_list_has(names, origins.items[i]->op)) return true;
  }
  return origins.count == 0 && kiln_flag_list_has(names, kiln_op_name(node->op));
}

static bool is_fusible(kiln_op op) {
  return kiln_op_has(op, KILN_ELEMENTWISE) || kiln_op_has(op, KILN_VIEW) || op == KILN_OP_REDUCE;
}

static bool takes(const kiln_node *node, kiln_dtype_kind kinds) {
  for (int i = 0; i < node->operands.count; i++) {
    if (kiln_dtype_is(kiln_operand(node, i)->type.dtype, kinds)) return true;
  }
  return false;
}

static bool handles_strings(const kiln_node *node) {
  bool gives_strings = node->result_count > 0 && node->results[0].type.dtype == KILN_STRING;
  return gives_strings || takes(node, KILN_KIND_STRING);
}

static const char *const RUN_TIME_SIZE = "it yields a size that is known only once it has run";

/* What rules a node out wherever it stands, its regions aside. */
static const char *own_obstacle(const kiln_clusterer *clusterer, const kiln_node *node) {
  const kiln_flags *flags = clusterer->flags;
  if (node->op == KILN_OP_CLUSTER) return "it is a cluster already";
  if (node->op == KILN_OP_SWITCH || node->op == KILN_OP_MERGE) return "it decides which ops run";
  if (kiln_is_access(node)) return "it reads or writes a variable";
  if (node->op == KILN_OP_CUSTOM) return "it is a custom op";
  if (kiln_op_has(node->op, KILN_STATEFUL)) return "it has a side effect";
  if (binds_a_symbol(clusterer, node)) return RUN_TIME_SIZE;
  if (handles_strings(node)) return "it works on strings";
  if (kiln_is_leaf(node)) return NULL;
  if (node->on_onednn) return "it runs on oneDNN";
  if (node->provenance.mark == KILN_MARK_DO_NOT_COMPILE) return "it is marked not to be compiled";
  if (is_listed(&flags->cluster_exclude_ops, node)) return "--cluster_exclude_ops lists it";
  if (flags->ops_to_cluster.count > 0 && !is_listed(&flags->ops_to_cluster, node)) {
    return "--ops_to_cluster does not list it";
  }
  return takes(node, KILN_KIND_OPAQUE) ? "it takes a variable's handle or a token" : NULL;
}

static const char *obstacle(const kiln_clusterer *clusterer, const kiln_node *node);

static const char *region_obstacle(const kiln_clusterer *clusterer, const kiln_function *region) {
  kiln_arena *arena = &clusterer->module->arena;
  for (int i = 0; i < region->nodes.count; i++) {
    const kiln_node *node = region->nodes.items[i];
    const char *reason = obstacle(clusterer, node);
    if (reason == NULL) continue;
    if (node->op == KILN_OP_INPUT) return "the sizes of its values change as it runs";
    const char *name = kiln_origins_text(arena, node->provenance.origins, kiln_op_name(node->op));
    return kiln_format(arena, "its body holds %s, and %s", name, reason);
  }
  return NULL;
}

static const char *obstacle(const kiln_clusterer *clusterer, const kiln_node *node) {
  const char *reason = own_obstacle(clusterer, node);
  for (int i = 0; i < node->regions.count && reason == NULL; i++) {
    reason = region_obstacle(clusterer, node->regions.items[i]);
  }
  return reason;
}

static const char *automatic_obstacle(const kiln_flags *flags, const kiln_node *node) {
  if (node->provenance.mark == KILN_MARK_COMPILE) return NULL;
  if (flags->auto_jit == KILN_AUTO_JIT_OFF) return "--auto_jit=-1 turns clustering off";
  if (!flags->cpu_global_jit) return "--cpu_global_jit=false turns clustering off";
  if (flags->auto_jit == KILN_AUTO_JIT_FUSIBLE && !is_fusible(node->op)) {
    return "--auto_jit=fusible takes only elementwise ops, views and reductions";
  }
  return NULL;
}

static void judge_op(kiln_clusterer *clusterer, kiln_member *member) {
  kiln_node *node = member->node;
  node->outside = automatic_obstacle(clusterer->flags, node);
  if (node->outside == NULL) node->outside = obstacle(clusterer, node);
  if (node->outside == NULL) node->outside = clusterer->refuse(node);
  if (node->outside == NULL && clusterer->fuel == 0) node->outside = "--clustering_fuel ran out";
  if (node->outside != NULL) return;
  clusterer->fuel--;
  member->role = KILN_ROLE_INSIDE;
}

/* An access joins a group, so that it splits no cluster, but runs beside the compiled body. */
static void judge_access(const kiln_clusterer *clusterer, kiln_member *member) {
  kiln_node *node = member->node;
  if (binds_a_symbol(clusterer, node)) {
    node->outside = RUN_TIME_SIZE;
  } else if (node->op == KILN_OP_READ) {
    node->outside = "variables are read before a cluster runs";
    member->role = KILN_ROLE_BEFORE;
  } else {
    node->outside = "variables are written after a cluster has run";
    member->role = KILN_ROLE_AFTER;
  }
}

void kiln_pick_candidates(kiln_clustering *clustering) {
  kiln_clusterer *clusterer = clustering->clusterer;
  for (int position = 0; position < clustering->count; position++) {
    kiln_member *member = &clustering->members[position];
    if (kiln_is_access(member->node)) {
      judge_access(clusterer, member);
    } else if (!kiln_is_leaf(member->node)) {
      judge_op(clusterer, member);
    }
    kiln_node_visit_bindable(member->node, mark_bound, clusterer->is_bound);
  }
}
