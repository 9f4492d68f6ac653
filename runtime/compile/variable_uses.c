#include "runtime/compile/variable_uses.h"

#include <inttypes.h>

#include "ops/copier.h"

typedef struct survey {
  kiln_arena *arena;
  const kiln_function *entry;
  kiln_state_table *state_table;
  kiln_access access;
  bool writes_unknown_handle;
} survey;

static void use_variable(survey *found, const kiln_node *handle, kiln_use use) {
  int variable = kiln_module_find_variable(found->entry->module, handle->attributes->name);
  kiln_use *known = &found->access.uses[variable];
  if (*known == KILN_UNUSED) KILN_APPEND(found->arena, &found->access.variables, variable);
  if (use > *known) *known = use;
}

static int declare_queue(survey *found, const kiln_attributes *attributes) {
  kiln_state_table *state_table = found->state_table;
  int queue = kiln_find_queue(state_table, attributes->name);
  if (queue < 0) {
    queue = state_table->queues.count;
    const char *name = attributes->name == NULL ? "" : attributes->name;
    KILN_APPEND(found->arena, &state_table->queues,
                (kiln_queue_info){kiln_copy_string(found->arena, name)});
  }
  if (attributes->capacity > 0) state_table->queues.items[queue].capacity = attributes->capacity;
  return queue;
}

static kiln_queue_use *use_queue(survey *found, int queue) {
  kiln_access *access = &found->access;
  for (int i = 0; i < access->queues.count; i++) {
    if (access->queues.items[i].queue == queue) return &access->queues.items[i];
  }
  KILN_APPEND(found->arena, &access->queues, (kiln_queue_use){queue});
  return &access->queues.items[access->queues.count - 1];
}

static void survey_queue_op(survey *found, const kiln_node *node, bool is_in_control_flow) {
  if (is_in_control_flow) {
    kiln_raise(KILN_UNSUPPORTED, "%s: a queue cannot be used inside control flow",
               kiln_origins_text(found->arena, node->provenance.origins, kiln_op_name(node->op)));
  }
  kiln_queue_use *use = use_queue(found, declare_queue(found, node->attributes));
  *(node->op == KILN_OP_ENQUEUE ? &use->enqueue_count : &use->dequeue_count) += 1;
  const kiln_queue_info *queue = &found->state_table->queues.items[use->queue];
  if (queue->capacity > 0 && use->enqueue_count > queue->capacity) {
    kiln_raise(KILN_INVALID_MODEL, "one run stages more than the %" PRId64 " items of queue \"%s\"",
               queue->capacity, queue->name);
  }
}

static void survey_function(survey *found, const kiln_function *function, bool is_in_control_flow) {
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_VARIABLE) use_variable(found, node, KILN_USE_READ);
    if (node->op == KILN_OP_ASSIGN || node->op == KILN_OP_APPEND) {
      const kiln_node *handle = kiln_operand(node, 0)->node;
      if (handle->op == KILN_OP_VARIABLE) {
        use_variable(found, handle, KILN_USE_WRITE);
      } else {
        found->writes_unknown_handle = true;
      }
    }
    if (node->op == KILN_OP_ENQUEUE || node->op == KILN_OP_DEQUEUE) {
      survey_queue_op(found, node, is_in_control_flow);
    }
    for (int j = 0; j < node->regions.count; j++) {
      survey_function(found, node->regions.items[j],
                      is_in_control_flow || node->op != KILN_OP_CLUSTER);
    }
  }
}

kiln_access kiln_access_of(kiln_arena *arena, const kiln_function *entry,
                           kiln_state_table *state_table) {
  survey found = {
      arena, entry, state_table, {KILN_NEW_ARRAY(arena, kiln_use, state_table->variable_count)}};
  survey_function(&found, entry, false);
  for (int i = 0; found.writes_unknown_handle && i < found.access.variables.count; i++) {
    found.access.uses[found.access.variables.items[i]] = KILN_USE_WRITE;
  }
  return found.access;
}
