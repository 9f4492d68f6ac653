/* Computes before a loop what is the same in every iteration.

   The loop may run no iteration, so only nodes that cannot fail move. Views and constants move only
   along with other work: inside the body they fuse with their users and cost nothing. */
#include "graph/fold/constants.h"
#include "graph/infer.h"
#include "graph/passes/control_flow.h"

typedef struct invariant {
  kiln_value *outside; /* The same value, before the loop. */
  bool uses_capture;
} invariant;

typedef struct hoisting {
  kiln_builder *builder;
  kiln_node *loop;
  kiln_function *body;
  kiln_map invariants; /* By value id. */
  kiln_map inner_symbols;
  bool has_inner_symbol;
} hoisting;

static const invariant *find_invariant(const hoisting *state, const kiln_value *value) {
  return kiln_map_find(&state->invariants, &value->id, sizeof value->id);
}

static void add_invariant(hoisting *state, const kiln_value *value, invariant found) {
  *kiln_map_slot(&state->invariants, &value->id, sizeof value->id) =
      kiln_arena_copy(state->invariants.arena, &found, 1, sizeof found);
}

static void check_symbol(void *context, int symbol) {
  hoisting *state = context;
  if (kiln_map_find(&state->inner_symbols, &symbol, sizeof symbol)) state->has_inner_symbol = true;
}

static bool can_fail(kiln_module *module, const kiln_node *node) {
  kiln_op op = node->op;
  if (op == KILN_OP_GATHER || op == KILN_OP_SCATTER || op == KILN_OP_POOL_BOXES) return true;
  kiln_function stand_in = {module};
  kiln_infer(&(kiln_builder){&stand_in}, node);
  return stand_in.requirements.count > 0;
}

static bool is_movable(hoisting *state, const kiln_node *node) {
  if (node->op != KILN_OP_CONSTANT && !kiln_is_evaluable(node)) return false;
  if (node->result_count != 1 || node->after.count > 0) return false;
  for (int i = 0; i < node->operands.count; i++) {
    if (find_invariant(state, kiln_operand(node, i)) == NULL) return false;
  }
  state->has_inner_symbol = false;
  kiln_node_visit_symbols(node, check_symbol, state);
  return !state->has_inner_symbol && !can_fail(state->body->module, node);
}

static invariant copy_before_loop(hoisting *state, const kiln_node *node) {
  invariant copy = {0};
  kiln_value_list operands = {0};
  for (int i = 0; i < node->operands.count; i++) {
    const invariant *operand = find_invariant(state, kiln_operand(node, i));
    KILN_APPEND(state->invariants.arena, &operands, operand->outside);
    copy.uses_capture = copy.uses_capture || operand->uses_capture;
  }
  kiln_builder builder = {state->builder->function, node->provenance};
  copy.outside = kiln_build(&builder, node->op, operands.items, operands.count, node->attributes);
  return copy;
}

/* The new input takes over the node's value. */
static void capture_instead(hoisting *state, kiln_node *node, kiln_value *outside) {
  kiln_value *value = node->results;
  kiln_node *input = kiln_input(&(kiln_builder){state->body}, NULL, &value->type)->node;
  input->results = value;
  value->node = input;
  state->body->inputs.items[state->body->inputs.count - 1] = value;
  KILN_APPEND(&state->body->module->arena, &state->loop->operands, outside);
}

/* The body's list is rebuilt with its inputs, old and new, at the front. */
static bool hoist_nodes(hoisting *state) {
  kiln_module *module = state->body->module;
  kiln_node_list nodes = state->body->nodes;
  kiln_node_list staying = {0};
  int input_count = state->body->inputs.count;
  state->body->nodes = (kiln_node_list){0};
  for (int i = 0; i < nodes.count; i++) {
    kiln_node *node = nodes.items[i];
    if (is_movable(state, node)) {
      invariant copy = copy_before_loop(state, node);
      add_invariant(state, node->results, copy);
      if (copy.uses_capture && !kiln_op_has(node->op, KILN_VIEW)) {
        capture_instead(state, node, copy.outside);
        continue;
      }
    }
    KILN_APPEND(&module->arena, node->op == KILN_OP_INPUT ? &state->body->nodes : &staying, node);
  }
  for (int i = 0; i < staying.count; i++) {
    KILN_APPEND(&module->arena, &state->body->nodes, staying.items[i]);
  }
  return state->body->inputs.count > input_count;
}

static bool hoist_from_loop(kiln_builder *builder, kiln_node *loop) {
  kiln_function *body = loop->regions.items[0];
  hoisting state = {builder, loop, body, {&body->module->scratch}, kiln_inner_symbols(loop, body)};
  for (int i = loop->result_count; i < body->inputs.count; i++) {
    kiln_value *captured = kiln_argument(loop, i);
    if (!kiln_type_equal(&captured->type, &body->inputs.items[i]->type)) continue;
    add_invariant(&state, body->inputs.items[i], (invariant){captured, true});
  }
  int outer_count = builder->function->nodes.count;
  if (hoist_nodes(&state)) return true;
  builder->function->nodes.count = outer_count;
  return false;
}

static bool hoist(kiln_builder *builder, kiln_node *node, void *context) {
  bool has_changed = node->op == KILN_OP_WHILE && hoist_from_loop(builder, node);
  KILN_APPEND(&kiln_builder_module(builder)->arena, &builder->function->nodes, node);
  return has_changed;
}

bool kiln_hoist_loop_invariants(kiln_optimizer *optimizer) {
  return kiln_rewrite_control_flow(optimizer->module, hoist, NULL);
}
