#include "cluster/variables.h"

/* The name of the variable that a node accesses, or NULL if that is not known before the run. */
static const char *known_variable(const kiln_node *node) {
  if (!kiln_is_access(node)) return NULL;
  const kiln_node *handle = kiln_operand(node, 0)->node;
  return handle->op == KILN_OP_VARIABLE ? handle->attributes->name : NULL;
}

static bool may_write(const kiln_node *node) {
  return node->op == KILN_OP_ASSIGN ||
         (node->regions.count > 0 && kiln_node_contains(node, KILN_EFFECT));
}

static bool may_access(const kiln_node *node) {
  return kiln_is_access(node) ||
         (node->regions.count > 0 && kiln_node_contains(node, KILN_STATEFUL));
}

/* Forwarding */

/* The node stays, with its control edges, so whatever it ordered is still in order. */
static void forward(kiln_module *module, const kiln_member *write, const kiln_member *read) {
  kiln_value *written = kiln_operand(write->node, 1);
  kiln_node *node = read->node;
  bool has_happened = write->liveness == KILN_ALWAYS_LIVE || write->liveness == read->liveness;
  if (!has_happened || !kiln_type_equal(&written->type, &node->results[0].type)) return;
  KILN_APPEND(&module->arena, &node->after, &write->node->results[0]);
  KILN_APPEND(&module->arena, &node->after, kiln_operand(node, 0));
  node->op = KILN_OP_RESHAPE;
  node->operands.items[0] = written;
  node->attributes =
      kiln_attributes_intern(&module->attributes, &(kiln_attributes){.shape = written->type.shape});
}

void kiln_forward_writes(kiln_clustering *clustering) {
  kiln_map last_writes = {clustering->arena};
  for (int position = 0; position < clustering->count; position++) {
    kiln_member *member = &clustering->members[position];
    const char *name = known_variable(member->node);
    if (name == NULL) {
      if (may_write(member->node)) last_writes = (kiln_map){clustering->arena};
    } else if (member->node->op == KILN_OP_ASSIGN) {
      *kiln_map_name_slot(&last_writes, name) = member;
    } else {
      const kiln_member *write = kiln_map_find_name(&last_writes, name);
      if (write != NULL) forward(clustering->clusterer->module, write, member);
    }
  }
}

/* Ordering */

static bool may_alias(const kiln_node *first, const kiln_node *second) {
  const char *first_name = known_variable(first);
  const char *second_name = known_variable(second);
  return first_name == NULL || second_name == NULL || strcmp(first_name, second_name) == 0;
}

/* Goes back through `earlier` as far as a write that already follows all that matter. */
static void depend_on_conflicts(kiln_clustering *clustering, int position,
                                const kiln_position_list *earlier) {
  const kiln_node *node = clustering->members[position].node;
  for (int i = earlier->count - 1; i >= 0; i--) {
    const kiln_node *other = clustering->members[earlier->items[i]].node;
    if (!may_alias(node, other)) continue;
    KILN_APPEND(clustering->arena, &clustering->dependencies[position], earlier->items[i]);
    bool covers = known_variable(node) != NULL || known_variable(other) == NULL;
    if (covers && may_write(other)) return;
  }
}

void kiln_order_accesses(kiln_clustering *clustering) {
  kiln_position_list accesses = {0};
  kiln_position_list writes = {0};
  for (int position = 0; position < clustering->count; position++) {
    const kiln_node *node = clustering->members[position].node;
    if (!may_access(node)) continue;
    bool is_write = may_write(node);
    depend_on_conflicts(clustering, position, is_write ? &accesses : &writes);
    KILN_APPEND(clustering->arena, &accesses, position);
    if (is_write) KILN_APPEND(clustering->arena, &writes, position);
  }
}

/* Safety */

kiln_accesses kiln_accesses_of(const kiln_clustering *clustering, int position) {
  kiln_accesses accesses = {0};
  kiln_op op = clustering->members[position].node->op;
  if (op == KILN_OP_READ) KILN_APPEND(clustering->arena, &accesses.reads, position);
  if (op == KILN_OP_ASSIGN) KILN_APPEND(clustering->arena, &accesses.writes, position);
  return accesses;
}

static bool would_read_stale(const kiln_clustering *clustering, const kiln_position_list *writes,
                             const kiln_position_list *reads) {
  const kiln_member *members = clustering->members;
  for (int i = 0; i < writes->count && reads->count > 0; i++) {
    for (int j = 0; j < reads->count; j++) {
      int write = writes->items[i];
      int read = reads->items[j];
      if (write < read && may_alias(members[write].node, members[read].node)) return true;
    }
  }
  return false;
}

bool kiln_accesses_may_join(const kiln_clustering *clustering, const kiln_accesses *first,
                            const kiln_accesses *second) {
  return !would_read_stale(clustering, &first->writes, &second->reads) &&
         !would_read_stale(clustering, &second->writes, &first->reads);
}
