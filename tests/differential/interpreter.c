#include "tests/differential/interpreter.h"

#include "kernels/kernels.h"

kiln_tensor new_tensor(kiln_arena *arena, const kiln_type *type, const int64_t *symbols) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_type_evaluate(type, symbols, &tensor));
  kiln_raise_if_error(kiln_tensor_allocate(&tensor));
  kiln_buffer_release_with(arena, tensor.buffer);
  return tensor;
}

static bool holds(const kiln_tensor *condition) {
  return kiln_tensor_element(condition, 0).integer != 0;
}

/* A dead value is a zeroed tensor. */
static bool is_dead(const kiln_tensor *tensor) {
  return tensor->dtype == KILN_NO_DTYPE;
}

static bool any_is_dead(const kiln_tensor *tensors, int count) {
  for (int i = 0; i < count; i++) {
    if (is_dead(&tensors[i])) return true;
  }
  return false;
}

static void merge(kiln_arena *arena, const kiln_node *node, const kiln_tensor *operands,
                  kiln_tensor *results) {
  for (int i = 0; i < node->operands.count; i++) {
    if (is_dead(&operands[i])) continue;
    results[0] = operands[i];
    results[1] = new_tensor(arena, &node->results[1].type, NULL);
    kiln_scalar_store(KILN_I32, (kiln_scalar){.integer = i}, results[1].data);
    return;
  }
}

static const kiln_tensor *run_node(kiln_arena *arena, const kiln_node *node, kiln_tensor *operands,
                                   const int64_t *symbols) {
  kiln_tensor *results = KILN_NEW_ARRAY(arena, kiln_tensor, node->result_count);
  if (node->op == KILN_OP_MERGE) {
    merge(arena, node, operands, results);
    return results;
  }
  if (any_is_dead(operands, node->operands.count)) return results;
  if (node->op == KILN_OP_SWITCH) {
    results[holds(&operands[1]) ? 1 : 0] = operands[0];
    return results;
  }
  if (node->op == KILN_OP_CONSTANT) return node->attributes->literal;
  if (node->op == KILN_OP_IF) {
    return interpret(arena, node->regions.items[holds(operands) ? 0 : 1], operands + 1, symbols);
  }
  if (node->op == KILN_OP_WHILE) {
    while (holds(operands)) {
      const kiln_tensor *next = interpret(arena, node->regions.items[0], operands + 1, symbols);
      memcpy(operands, next, (node->result_count + 1) * sizeof *operands);
    }
    return operands + 1;
  }
  for (int i = 0; i < node->result_count; i++) {
    results[i] = new_tensor(arena, &node->results[i].type, symbols);
  }
  kiln_raise_if_error(
      kiln_run_primitive(&(kiln_call){kiln_operation_of(node), operands, results, symbols}));
  return results;
}

static kiln_tensor *look_up(kiln_arena *arena, const kiln_tensor *const *tensors,
                            const kiln_value_list *values) {
  kiln_tensor *found = KILN_NEW_ARRAY(arena, kiln_tensor, values->count);
  for (int i = 0; i < values->count; i++) {
    found[i] = *tensors[values->items[i]->id];
  }
  return found;
}

kiln_tensor *interpret(kiln_arena *arena, const kiln_function *function,
                       const kiln_tensor *arguments, const int64_t *symbols) {
  const kiln_tensor **tensors =
      KILN_NEW_ARRAY(arena, const kiln_tensor *, function->module->value_count);
  for (int i = 0; i < function->inputs.count; i++) {
    tensors[function->inputs.items[i]->id] = &arguments[i];
  }
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_INPUT) continue;
    const kiln_tensor *results =
        run_node(arena, node, look_up(arena, tensors, &node->operands), symbols);
    for (int r = 0; r < node->result_count; r++) {
      tensors[node->results[r].id] = &results[r];
    }
  }
  return look_up(arena, tensors, &function->outputs);
}
