/* An activation between a dequantizer and a quantizer is a function of one byte. Its 256 results
   are worked out here, and it becomes a gather from them. */
#include "graph/fold/constants.h"
#include "graph/passes/rewrite.h"

/* Costs in simple ops: the least that is worth a look-up, and a limit that bounds the recursion. */
enum { LEAST_WORK = 12, MOST_WORK = 256, COSTLY_WORK = 8 };

/* A value whose elements each depend on one element of `source` alone. */
typedef struct byte_function {
  kiln_value *source;
  int work;
} byte_function;

static void **slot_of(kiln_map *functions, const kiln_value *value) {
  return kiln_map_slot(functions, &value->id, sizeof value->id);
}

static void record(kiln_map *functions, const kiln_value *value, byte_function function) {
  *slot_of(functions, value) = kiln_arena_copy(functions->arena, &function, 1, sizeof function);
}

static bool is_number(const kiln_value *value) {
  return kiln_rank(value) == 0 && kiln_literal(value) != NULL;
}

/* NULL if the value is none. */
static byte_function *function_of(kiln_map *functions, kiln_value *value) {
  if (*slot_of(functions, value) == NULL && value->type.dtype == KILN_U8) {
    record(functions, value, (byte_function){value});
  }
  return *slot_of(functions, value);
}

/* Its source is NULL unless all operands are numbers, or functions of the same bytes. */
static byte_function compose(kiln_map *functions, const kiln_node *node) {
  byte_function result = {NULL, kiln_op_has(node->op, KILN_COSTLY) ? COSTLY_WORK : 1};
  for (int i = 0; i < node->operands.count; i++) {
    if (is_number(kiln_operand(node, i))) continue;
    const byte_function *operand = function_of(functions, kiln_operand(node, i));
    if (operand == NULL || (result.source != NULL && result.source != operand->source))
      return (byte_function){0};
    result.source = operand->source;
    result.work += operand->work;
  }
  return result;
}

static kiln_value *tabulate(kiln_rewriter *rewriter, kiln_value *value) {
  kiln_builder *builder = rewriter->builder;
  if (is_number(value)) return value;
  byte_function *function = function_of(rewriter->context, value);
  if (function->source == value) {
    kiln_shape shape = {1, {kiln_fixed_size(builder, UINT8_MAX + 1)}};
    return kiln_fold_now(builder, kiln_iota(builder, KILN_U8, &shape, 0));
  }
  const kiln_node *node = value->node;
  if (node->op == KILN_OP_GATHER) return kiln_operand(node, 0);
  kiln_value *operands[3];
  for (int i = 0; i < node->operands.count; i++) {
    operands[i] = tabulate(rewriter, kiln_operand(node, i));
  }
  return kiln_fold_now(builder, kiln_rebuild(rewriter, node, operands, node->attributes));
}

static kiln_value *look_up(kiln_rewriter *rewriter, kiln_node *node) {
  if (!kiln_op_has(node->op, KILN_ELEMENTWISE)) return NULL;
  byte_function function = compose(rewriter->context, node);
  if (function.source == NULL || function.work > MOST_WORK) return NULL;
  record(rewriter->context, node->results, function);
  if (node->results[0].type.dtype != KILN_U8 || function.work < LEAST_WORK) return NULL;
  kiln_value *table = tabulate(rewriter, node->results);
  kiln_value *indices = kiln_cast(rewriter->builder, function.source, KILN_I32);
  kiln_value *found = kiln_gather(rewriter->builder, table, &indices, 1, 0);
  /* What follows is then worth a table too, which takes this one's place. */
  record(rewriter->context, found, (byte_function){function.source, LEAST_WORK});
  return found;
}

bool kiln_tabulate_byte_functions(kiln_optimizer *optimizer) {
  if (optimizer->flags->disable_constant_folding) return false;
  kiln_map functions = {&optimizer->module->scratch};
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){look_up, .context = &functions});
}
