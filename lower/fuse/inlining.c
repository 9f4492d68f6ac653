#include "lower/fuse/inlining.h"

#include "base/integer.h"
#include "lower/fuse/template.h"
#include "lower/strategy/graph_queries.h"

enum {
  MAX_STAGE_NODES = 128, /* Bounds a kernel's compile time, and the recursion that emits it. */
  MAX_INLINED_PARTS = 4,
  MAX_DEQUANTIZING_NODES = 2,
  FEWEST_ROW_ELEMENTS = 8,
  MOST_ROWS_FOR_EACH_GATHERED = 4,
};

static int cast_growth(const kiln_node *node) {
  if (node->op != KILN_OP_CAST) return 0;
  return kiln_dtype_bits(node->results[0].type.dtype) -
         kiln_dtype_bits(kiln_operand(node, 0)->type.dtype);
}

static bool is_affine(const kiln_node *node) {
  return node->op == KILN_OP_MUL || node->op == KILN_OP_SUB || node->op == KILN_OP_ADD;
}

/* Whether a value is a narrow one, widened and then shifted or scaled by constants. It is cheaper
   to do that again than to store it. */
static bool only_dequantizes(const kiln_node *node) {
  for (int i = 0; i < MAX_DEQUANTIZING_NODES; i++) {
    if (!is_affine(node) || kiln_literal(kiln_operand(node, 1)) == NULL) break;
    node = kiln_operand(node, 0)->node;
  }
  return cast_growth(node) > 0 && kiln_operand(node, 0)->type.dtype != KILN_BOOL;
}

typedef bool node_test(const kiln_node *node);

/* Whether a value is, or comes by elementwise ops from, a node of its shape that passes `test`. */
static bool comes_from(const kiln_value *value, node_test *test, int *visits_left) {
  const kiln_node *node = value->node;
  if (!kiln_op_has(node->op, KILN_ELEMENTWISE)) return test(node);
  for (int i = 0; i < node->operands.count && --*visits_left > 0; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    bool is_whole = kiln_shape_equal(&operand->type.shape, &value->type.shape);
    if (is_whole && comes_from(operand, test, visits_left)) return true;
  }
  return false;
}

static bool is_contraction(const kiln_node *node) {
  return kiln_op_has(node->op, KILN_CONTRACTION);
}

/* Whether a value narrows a contraction's result, which belongs in that one's epilogue. */
static bool only_requantizes(const kiln_node *node) {
  return cast_growth(node) < 0 &&
         comes_from(node->results, is_contraction, &(int){2 * MAX_STAGE_NODES});
}

/* Whether a value only shifts or scales one that several nodes read, and so is in memory anyway. */
static bool only_adjusts(const kiln_fusion *fusion, const kiln_node *node) {
  if (!is_affine(node)) return false;
  const kiln_shape *shape = &node->results[0].type.shape;
  const kiln_value *adjusted = kiln_operand(node, 0);
  return kiln_demand_of(fusion, adjusted)->uses > 1 &&
         kiln_shape_equal(&adjusted->type.shape, shape) &&
         !kiln_shape_equal(&kiln_operand(node, 1)->type.shape, shape);
}

/* Whether computing the value again in each reader is cheaper than storing it. */
static bool is_worth_repeating(const kiln_fusion *fusion, const kiln_node *node,
                               const kiln_demand *read) {
  if (read->is_repeated || !kiln_op_has(node->op, KILN_ELEMENTWISE)) return false;
  return read->is_picked || only_dequantizes(node) || only_adjusts(fusion, node);
}

/* Pooling and attention convert 16-bit floats as they load them, which costs less than storing them
   as f32. */
static bool widens_on_loading(const kiln_node *node, const kiln_stage *stage) {
  if (node->op != KILN_OP_CAST || !kiln_dtype_is_half(kiln_operand(node, 0)->type.dtype)) {
    return false;
  }
  kiln_op anchor = stage->anchor == NULL ? KILN_NO_OP : stage->anchor->op;
  return anchor == KILN_OP_REDUCE_WINDOW || anchor == KILN_OP_ATTENTION ||
         anchor == KILN_OP_ATTENTION_PARTS;
}

bool kiln_can_inline(const kiln_fusion *fusion, const kiln_node *node, const kiln_demand *read) {
  if (node->op == KILN_OP_BYTE_BLOCKS) return true;
  if (read->depth < MAX_STAGE_NODES && node->op == KILN_OP_RESHAPE) return true;
  if (read->needs_memory || read->depth >= MAX_STAGE_NODES) return false;
  if (node->operands.count == 0 || kiln_op_has(node->op, KILN_VIEW)) return true;
  if (is_worth_repeating(fusion, node, read) || widens_on_loading(node, read->stage)) return true;
  if (!read->in_epilogue && only_requantizes(node)) return false;
  if (read->context == KILN_MANY_CONTEXTS || read->stage->node_count >= MAX_STAGE_NODES) {
    return false;
  }
  if (fusion->anchor_template(node) != NULL) {
    return read->in_epilogue && read->stage->anchor == NULL;
  }
  if (node->op == KILN_OP_CONCAT && node->operands.count > MAX_INLINED_PARTS) return false;
  return !read->is_repeated || kiln_is_single(&node->results[0]);
}

static bool may_be_anchor(const kiln_node *node) {
  if (node->op == KILN_OP_RESHAPE) {
    return comes_from(kiln_operand(node, 0), may_be_anchor, &(int){MAX_STAGE_NODES});
  }
  return node->operands.count > 0 && !kiln_op_has(node->op, KILN_VIEW) &&
         node->op != KILN_OP_GATHER;
}

bool kiln_is_one_map(const kiln_fusion *fusion, const kiln_node *concat) {
  int last = kiln_rank(concat->results) - 1;
  if (concat->attributes->axis != last || last == 0) return false;
  bool is_narrow = kiln_dimension(concat->results, last)->bounds.high <= KILN_MAX_UNROLLED_EXTENT;
  bool has_whole_vectors = concat->operands.count <= MAX_INLINED_PARTS;
  for (int i = 0; i < concat->operands.count; i++) {
    const kiln_value *part = kiln_operand(concat, i);
    int64_t width;
    if (!kiln_size_is_constant(kiln_dimension(part, last), &width)) return false;
    if (comes_from(part, may_be_anchor, &(int){MAX_STAGE_NODES})) return false;
    has_whole_vectors &= width % kiln_float_lanes(fusion->target) == 0;
  }
  return is_narrow || has_whole_vectors;
}

static bool picks_from_few(const kiln_node *node) {
  int last = kiln_rank(&node->results[0]) - 1;
  if (node->op != KILN_OP_SLICE || last < 0) return false;
  int64_t choices = kiln_dimension(kiln_operand(node, 0), last)->bounds.high;
  return kiln_size_is(kiln_dimension(&node->results[0], last), 1) && choices > 1 &&
         choices <= MAX_INLINED_PARTS;
}

/* Whether an operand is indices that a gather applies to several rows of its data. */
static bool indexes_many_rows(const kiln_node *node, int position) {
  if (node->op != KILN_OP_GATHER || position == 0) return false;
  for (int axis = 0; axis < node->attributes->axis; axis++) {
    if (!kiln_size_is(kiln_dimension(node->results, axis), 1)) return true;
  }
  return false;
}

/* Whether a node gathers whole rows that fill a vector. Only its own layout makes those loads. */
static bool gathers_rows(const kiln_node *node) {
  if (node->op != KILN_OP_GATHER) return false;
  const kiln_value *data = kiln_operand(node, 0);
  int last = kiln_rank(data) - 1;
  return node->attributes->axis + node->operands.count - 1 <= last &&
         kiln_dimension(data, last)->bounds.high >= FEWEST_ROW_ELEMENTS;
}

/* Whether fusing an operand would turn the loads of whole rows into loads of single elements. A
   transpose is quicker as a pass of its own, unless few of its rows are gathered. */
static bool would_break_rows(const kiln_node *node, int position) {
  const kiln_value *operand = kiln_operand(node, position);
  if (node->op == KILN_OP_TRANSPOSE && !kiln_has_adjacent_columns(node->results)) {
    return comes_from(operand, gathers_rows, &(int){MAX_STAGE_NODES});
  }
  if (position > 0 || !gathers_rows(node) || kiln_has_adjacent_columns(operand)) return false;
  kiln_size_pool *pool = kiln_dimension(operand, 0)->pool;
  return kiln_size_guess(kiln_shape_count(pool, &operand->type.shape)) <=
         MOST_ROWS_FOR_EACH_GATHERED *
             kiln_size_guess(kiln_shape_count(pool, &node->results->type.shape));
}

kiln_demand kiln_demand_on_operand(kiln_fusion *fusion, const kiln_node *node, int position,
                                   kiln_demand read) {
  const kiln_value *operand = kiln_operand(node, position);
  const kiln_value *result = &node->results[0];
  bool is_elementwise = kiln_op_has(node->op, KILN_ELEMENTWISE);
  bool is_reshape = node->op == KILN_OP_RESHAPE;
  read.depth++;
  if (is_elementwise && kiln_shape_equal(&operand->type.shape, &result->type.shape)) return read;

  if (read.context != KILN_MANY_CONTEXTS) read.context = ++fusion->context_count;
  read.is_picked = picks_from_few(node);
  read.in_epilogue = read.in_epilogue && is_reshape && kiln_same_inner_size(operand, result);
  /* Indices that cross a reshape and then another view need divisions, too slow to repeat. */
  read.needs_memory =
      is_reshape && (read.needs_memory || (read.is_repeated && kiln_splits_or_merges_axes(node)));
  read.needs_memory |= would_break_rows(node, position);
  const kiln_template *template = fusion->anchor_template(node);
  bool reads_once = template == NULL || template->reads_operands_once;
  read.is_repeated |= is_elementwise || node->op == KILN_OP_BROADCAST || !reads_once ||
                      indexes_many_rows(node, position);
  return read;
}

void kiln_add_demand(kiln_fusion *fusion, const kiln_value *value, kiln_demand read) {
  kiln_demand *known = kiln_demand_of(fusion, value);
  if (known->context != 0 && known->context != read.context) read.context = KILN_MANY_CONTEXTS;
  read.depth = (int)kiln_larger(read.depth, known->depth);
  read.is_repeated |= known->is_repeated;
  read.needs_memory |= known->needs_memory;
  read.is_picked &= known->context == 0 || known->is_picked;
  read.uses = known->uses;
  *known = read;
}

void kiln_count_uses(kiln_fusion *fusion, const kiln_function *function) {
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_INPUT) kiln_demand_of(fusion, &node->results[0])->uses++;
    for (int j = 0; j < node->operands.count; j++) {
      kiln_demand_of(fusion, kiln_operand(node, j))->uses++;
    }
  }
}

bool kiln_is_read_again(const kiln_fusion *fusion, const kiln_value *value) {
  return kiln_demand_of(fusion, value)->context == KILN_MANY_CONTEXTS;
}
