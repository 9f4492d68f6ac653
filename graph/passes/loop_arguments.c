/* Trims what a loop passes around. A carried value that never changes becomes a captured one, and
   an argument that nothing needs goes. Arguments that bind symbols stay as they are. */
#include "graph/passes/control_flow.h"

typedef enum argument_role { DROPPED, CARRIED, CAPTURED } argument_role;

typedef struct loop_trimming {
  kiln_module *module;
  bool *is_used; /* By value id. */
} loop_trimming;

static void note_used(loop_trimming *state, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    state->is_used[values->items[i]->id] = true;
  }
}

static void note_uses(void *context, kiln_node *node) {
  note_used(context, &node->operands);
  note_used(context, &node->after);
  for (int i = 0; i < node->regions.count; i++) {
    note_used(context, &node->regions.items[i]->outputs);
  }
}

static bool keeps_its_type(const kiln_node *loop, int position) {
  const kiln_type *type = &kiln_argument(loop, position)->type;
  if (!kiln_type_equal(type, &loop->regions.items[0]->inputs.items[position]->type)) return false;
  return position >= loop->result_count || kiln_type_equal(type, &loop->results[position].type);
}

/* What the body needs in order to give its condition, its effects and the results in use. */
static kiln_map find_needed(loop_trimming *state, const kiln_node *loop) {
  kiln_arena *scratch = &state->module->scratch;
  const kiln_function *body = loop->regions.items[0];
  kiln_map next_values = {scratch};
  kiln_node_list pending = {0};
  KILN_APPEND(scratch, &pending, body->outputs.items[0]->node);
  for (int i = 0; i < loop->result_count; i++) {
    kiln_node *input = body->inputs.items[i]->node;
    *kiln_map_slot(&next_values, &input->id, sizeof input->id) = body->outputs.items[1 + i]->node;
    if (state->is_used[loop->results[i].id] || !keeps_its_type(loop, i)) {
      KILN_APPEND(scratch, &pending, input);
    }
  }
  for (int i = 0; i < body->nodes.count; i++) {
    kiln_node *node = body->nodes.items[i];
    bool binds = node->op != KILN_OP_INPUT && kiln_op_has(node->op, KILN_BINDS);
    if (binds || kiln_op_has(node->op, KILN_EFFECT)) KILN_APPEND(scratch, &pending, node);
  }

  kiln_map needed = {scratch};
  while (pending.count > 0) {
    kiln_node *node = pending.items[--pending.count];
    void **slot = kiln_map_slot(&needed, &node->id, sizeof node->id);
    if (*slot != NULL) continue;
    *slot = node;
    for (int i = 0; i < node->operands.count; i++) {
      KILN_APPEND(scratch, &pending, kiln_operand(node, i)->node);
    }
    for (int i = 0; i < node->after.count; i++) {
      KILN_APPEND(scratch, &pending, node->after.items[i]->node);
    }
    kiln_node *next = kiln_map_find(&next_values, &node->id, sizeof node->id);
    if (next != NULL) KILN_APPEND(scratch, &pending, next);
  }
  return needed;
}

static argument_role choose_role(const kiln_node *loop, const kiln_map *needed, int position) {
  const kiln_function *body = loop->regions.items[0];
  const kiln_value *input = body->inputs.items[position];
  bool is_carried = position < loop->result_count;
  if (!keeps_its_type(loop, position)) return is_carried ? CARRIED : CAPTURED;
  if (kiln_map_find(needed, &input->node->id, sizeof input->node->id) == NULL) return DROPPED;
  return is_carried && body->outputs.items[1 + position] != input ? CARRIED : CAPTURED;
}

static void take_arguments(kiln_node *loop, const kiln_node *old_loop,
                           const kiln_function *old_body, const argument_role *roles,
                           argument_role role) {
  kiln_function *body = loop->regions.items[0];
  kiln_arena *arena = &body->module->arena;
  for (int i = 0; i < old_body->inputs.count; i++) {
    if (roles[i] != role) continue;
    KILN_APPEND(arena, &loop->operands, kiln_argument(old_loop, i));
    KILN_APPEND(arena, &body->inputs, old_body->inputs.items[i]);
    KILN_APPEND(arena, &body->nodes, old_body->inputs.items[i]->node);
    if (role != CARRIED) continue;
    KILN_APPEND(arena, &body->outputs, old_body->outputs.items[1 + i]);
    loop->results[loop->result_count++] =
        (kiln_value){loop, body->module->value_count++, old_loop->results[i].type};
  }
}

static void rebuild_loop(kiln_builder *builder, kiln_node *loop, const kiln_map *needed,
                         const argument_role *roles) {
  kiln_arena *arena = &kiln_builder_module(builder)->arena;
  kiln_function *body = loop->regions.items[0];
  const kiln_node old_loop = *loop;
  const kiln_function old_body = *body;
  loop->operands = body->inputs = body->outputs = (kiln_value_list){0};
  body->nodes = (kiln_node_list){0};
  loop->results = KILN_NEW_ARRAY(arena, kiln_value, old_loop.result_count);
  loop->result_count = 0;
  KILN_APPEND(arena, &loop->operands, kiln_operand(&old_loop, 0));
  KILN_APPEND(arena, &body->outputs, old_body.outputs.items[0]);
  take_arguments(loop, &old_loop, &old_body, roles, CARRIED);
  take_arguments(loop, &old_loop, &old_body, roles, CAPTURED);
  for (int i = 0; i < old_body.nodes.count; i++) {
    kiln_node *node = old_body.nodes.items[i];
    if (node->op == KILN_OP_INPUT || !kiln_map_find(needed, &node->id, sizeof node->id)) continue;
    KILN_APPEND(arena, &body->nodes, node);
  }
  KILN_APPEND(arena, &builder->function->nodes, loop);

  kiln_value *next_result = loop->results;
  for (int i = 0; i < old_loop.result_count; i++) {
    kiln_value *source = roles[i] == CARRIED ? next_result++ : kiln_argument(&old_loop, i);
    kiln_redefine(builder, &old_loop.results[i], source);
  }
}

/* A result of a loop with effects also says that they are over, so it cannot bypass the loop. */
static bool trim(kiln_builder *builder, kiln_node *node, void *context) {
  loop_trimming *state = context;
  if (node->op == KILN_OP_WHILE) {
    int count = node->operands.count - 1;
    bool orders = node->after.count > 0 || kiln_node_contains(node, KILN_STATEFUL);
    kiln_map needed = find_needed(state, node);
    argument_role *roles = KILN_NEW_ARRAY(&state->module->scratch, argument_role, count);
    bool changes = false;
    for (int i = 0; i < count; i++) {
      bool is_carried = i < node->result_count;
      bool is_awaited = orders && is_carried && state->is_used[node->results[i].id];
      roles[i] = is_awaited ? CARRIED : choose_role(node, &needed, i);
      changes = changes || roles[i] != (is_carried ? CARRIED : CAPTURED);
    }
    if (changes) {
      rebuild_loop(builder, node, &needed, roles);
      return true;
    }
  }
  KILN_APPEND(&state->module->arena, &builder->function->nodes, node);
  return false;
}

bool kiln_trim_loop_arguments(kiln_optimizer *optimizer) {
  kiln_module *module = optimizer->module;
  loop_trimming state = {module, KILN_NEW_ARRAY(&module->scratch, bool, module->value_count)};
  kiln_visit_nodes(module, note_uses, &state);
  for (int i = 0; i < module->entries.count; i++) {
    note_used(&state, &module->entries.items[i]->outputs);
  }
  return kiln_rewrite_control_flow(module, trim, &state);
}
