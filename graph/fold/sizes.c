#include "graph/fold/sizes.h"

#include "graph/fold/constants.h"
#include "graph/primitives.h"

/* Tensors wrap and sizes do not. Arithmetic on shapes has coefficients below these; a hash of a
   size has larger ones, and is left to run. */
#define MAX_I32_COEFFICIENT ((int64_t)1 << 20)
#define MAX_I64_COEFFICIENT ((int64_t)1 << 32)

typedef struct folding {
  kiln_builder *builder;
  const kiln_node *node;
  int count;
  const kiln_size *elements[KILN_MAX_KNOWN_ELEMENTS]; /* NULL where unknown. */
} folding;

const kiln_size *kiln_known_element(const kiln_builder *builder, const kiln_value *value,
                                    int64_t position) {
  if (value->node->op == KILN_OP_SIZES) return value->node->attributes->elements.items[position];
  const kiln_tensor *literal = kiln_literal(value);
  if (literal == NULL || !kiln_dtype_is(literal->dtype, KILN_KIND_BITS)) return NULL;
  int64_t integer = kiln_tensor_element(literal, position).integer;
  return literal->dtype == KILN_U64 && integer < 0 ? NULL : kiln_fixed_size(builder, integer);
}

int kiln_small_count(const kiln_value *value) {
  int64_t count = 1;
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    int64_t extent;
    if (!kiln_size_is_constant(kiln_dimension(value, axis), &extent)) return -1;
    if (extent < 0 || extent > KILN_MAX_KNOWN_ELEMENTS) return -1;
    count *= extent;
    if (count > KILN_MAX_KNOWN_ELEMENTS) return -1;
  }
  return (int)count;
}

int64_t kiln_broadcast_position(const kiln_value *narrow, const kiln_value *wide,
                                int64_t position) {
  int64_t found = 0;
  int64_t stride = 1;
  for (int axis = kiln_rank(narrow) - 1; axis >= 0; axis--) {
    int64_t extent = kiln_dimension(wide, axis)->bounds.low;
    if (!kiln_size_is(kiln_dimension(narrow, axis), 1)) {
      found += position % extent * stride;
      stride *= extent;
    }
    position /= extent;
  }
  return found;
}

const kiln_size *kiln_size_truncating_divide(const kiln_size *dividend, const kiln_size *divisor) {
  if (divisor->bounds.high < 0) {
    dividend = kiln_size_times(dividend, -1);
    divisor = kiln_size_times(divisor, -1);
  }
  if (divisor->bounds.low < 0) return NULL;
  if (dividend->bounds.low >= 0) return kiln_size_floor_divide(dividend, divisor);
  const kiln_size *zero = kiln_size_constant(dividend->pool, 0);
  const kiln_size *above = kiln_size_max(dividend, zero);
  const kiln_size *below = kiln_size_max(kiln_size_times(dividend, -1), zero);
  return kiln_size_subtract(kiln_size_floor_divide(above, divisor),
                            kiln_size_floor_divide(below, divisor));
}

static const kiln_size *absolute(const kiln_size *size) {
  return kiln_size_max(size, kiln_size_times(size, -1));
}

static const kiln_size *truncating_remainder(const kiln_size *dividend, const kiln_size *divisor) {
  const kiln_size *quotient = kiln_size_truncating_divide(dividend, divisor);
  if (quotient == NULL) return NULL;
  const kiln_size *rest = kiln_size_subtract(dividend, kiln_size_multiply(quotient, divisor));
  const kiln_size *one = kiln_size_constant(dividend->pool, 1);
  return kiln_size_multiply(rest, kiln_size_min(absolute(divisor), one));
}

static const kiln_size *decide(const kiln_size *any_size, bool is_true, bool is_false) {
  return is_true || is_false ? kiln_size_constant(any_size->pool, is_true) : NULL;
}

static bool is_below(const kiln_size *left, const kiln_size *right) {
  if (left->bounds.high < right->bounds.low) return true;
  return left->bounds.low < right->bounds.high &&
         kiln_size_is_at_most(kiln_size_plus(left, 1), right);
}

static const kiln_size *equal(const kiln_size *left, const kiln_size *right) {
  return decide(left, left == right, is_below(left, right) || is_below(right, left));
}

static const kiln_size *less(const kiln_size *left, const kiln_size *right) {
  return decide(left, is_below(left, right), kiln_size_is_at_most(right, left));
}

static const kiln_size *less_equal(const kiln_size *left, const kiln_size *right) {
  return decide(left, kiln_size_is_at_most(left, right), is_below(right, left));
}

static kiln_size_function *const binary_functions[KILN_OP_LIMIT] = {
    [KILN_OP_ADD] = kiln_size_add,
    [KILN_OP_SUB] = kiln_size_subtract,
    [KILN_OP_MUL] = kiln_size_multiply,
    [KILN_OP_DIV] = kiln_size_truncating_divide,
    [KILN_OP_REM] = truncating_remainder,
    [KILN_OP_MIN] = kiln_size_min,
    [KILN_OP_MAX] = kiln_size_max,
    [KILN_OP_EQUAL] = equal,
    [KILN_OP_LESS] = less,
    [KILN_OP_LESS_EQUAL] = less_equal,
};

static const kiln_size *apply_unary(const kiln_node *node, const kiln_size *size) {
  if (node->op == KILN_OP_NEG) return kiln_size_times(size, -1);
  if (node->op == KILN_OP_ABS) return absolute(size);
  if (node->op != KILN_OP_CAST) return NULL;
  if (node->attributes->dtype != KILN_BOOL) return size;
  return decide(size, size->bounds.low > 0 || size->bounds.high < 0, kiln_size_is(size, 0));
}

static const kiln_size *operand_element(const folding *work, int operand, int position) {
  const kiln_value *value = kiln_operand(work->node, operand);
  int64_t own_position = kiln_broadcast_position(value, work->node->results, position);
  return kiln_known_element(work->builder, value, own_position);
}

static const kiln_size *elementwise_element(const folding *work, int position) {
  const kiln_node *node = work->node;
  if (kiln_dtype_is(kiln_operand(node, 0)->type.dtype, KILN_KIND_FLOAT)) {
    return kiln_truncated_element(work->builder, kiln_operand(node, 0), position);
  }
  const kiln_size *first = operand_element(work, 0, position);
  if (first == NULL) return NULL;
  if (node->operands.count == 1) return apply_unary(node, first);
  if (node->op == KILN_OP_SELECT) {
    return operand_element(work, kiln_size_is(first, 0) ? 2 : 1, position);
  }
  const kiln_size *second = operand_element(work, 1, position);
  kiln_size_function *function = binary_functions[node->op];
  return second == NULL || function == NULL ? NULL : function(first, second);
}

static void fold_reduction(folding *work) {
  const kiln_value *operand = kiln_operand(work->node, 0);
  kiln_size_function *combine = binary_functions[work->node->attributes->combiner];
  if (combine == NULL || operand->node->op != KILN_OP_SIZES) return;
  for (int i = 0; i < kiln_small_count(operand); i++) {
    const kiln_size *element = kiln_known_element(work->builder, operand, i);
    const kiln_size **total =
        &work->elements[kiln_broadcast_position(work->node->results, operand, i)];
    *total = *total == NULL ? element : combine(*total, element);
  }
}

/* How many of the first operands supply the elements that an op moves; the rest are indices. */
static int moved_operand_count(const kiln_node *node) {
  if (kiln_op_has(node->op, KILN_VIEW) || node->op == KILN_OP_GATHER) return 1;
  if (node->op == KILN_OP_CONCAT || node->op == KILN_OP_PAD) return node->operands.count;
  return node->op == KILN_OP_SCATTER && node->attributes->combiner == KILN_NO_OP ? 2 : 0;
}

static kiln_tensor scratch_tensor(kiln_arena *scratch, const kiln_type *type) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_type_evaluate(type, NULL, &tensor));
  tensor.data = kiln_arena_allocate(scratch, kiln_tensor_bytes(&tensor), 1);
  return tensor;
}

/* Runs the op on tensors that number the elements, and sees where each number ends up. */
static void fold_movement(folding *work) {
  const kiln_node *node = work->node;
  kiln_module *module = kiln_builder_module(work->builder);
  int moved_count = moved_operand_count(node);
  kiln_dtype dtype = node->results[0].type.dtype;
  if (moved_count == 0 || kiln_dtype_bits(dtype) < 32 || module->evaluate == NULL) return;
  kiln_tensor *operands = KILN_NEW_ARRAY(&module->scratch, kiln_tensor, node->operands.count);
  kiln_size_list sources = {0};
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    operands[i] = scratch_tensor(&module->scratch, &operand->type);
    if (i >= moved_count) {
      if (kiln_literal(operand) == NULL) return;
      kiln_tensor_copy(kiln_literal(operand), &operands[i]);
      continue;
    }
    for (int j = 0; j < kiln_small_count(operand); j++) {
      kiln_scalar number = {.integer = sources.count};
      kiln_scalar_store(dtype, number, kiln_tensor_address(&operands[i], j));
      KILN_APPEND(&module->scratch, &sources, kiln_known_element(work->builder, operand, j));
    }
  }
  kiln_tensor result = scratch_tensor(&module->scratch, &node->results[0].type);
  kiln_raise_if_error(module->evaluate(kiln_operation_of(node), operands, &result));
  for (int i = 0; i < work->count && sources.count > 0; i++) {
    work->elements[i] = sources.items[kiln_tensor_element(&result, i).integer];
  }
}

static void find_elements(void *context) {
  folding *work = context;
  if (kiln_op_has(work->node->op, KILN_ELEMENTWISE)) {
    for (int i = 0; i < work->count; i++) {
      work->elements[i] = elementwise_element(work, i);
    }
  } else if (work->node->op == KILN_OP_REDUCE) {
    fold_reduction(work);
  } else if (!kiln_attributes_mention_symbols(work->node->attributes)) {
    fold_movement(work);
  }
}

static bool has_small_coefficients(const kiln_size *size, int64_t limit) {
  for (int i = 0; i < size->term_count; i++) {
    if (size->terms[i].coefficient > limit || size->terms[i].coefficient < -limit) return false;
  }
  return true;
}

static bool is_representable(const kiln_size *size, kiln_dtype dtype) {
  if (size == NULL) return false;
  if (dtype == KILN_I64) {
    return kiln_size_is_constant(size, NULL) || has_small_coefficients(size, MAX_I64_COEFFICIENT);
  }
  int64_t highest = dtype == KILN_U64 ? INT64_MAX - 1 : kiln_scalar_highest(dtype).integer;
  if (size->bounds.low >= kiln_scalar_lowest(dtype).integer && size->bounds.high <= highest) {
    return true;
  }
  return dtype == KILN_I32 && has_small_coefficients(size, MAX_I32_COEFFICIENT);
}

/* Graphs that compute their shapes in i32 take for granted that products of sizes fit. */
static void require_i32(kiln_builder *builder, const kiln_size *size) {
  const char *subject = "a size that is computed in i32";
  kiln_require(builder, kiln_fixed_size(builder, INT32_MIN), KILN_AT_MOST, size, subject);
  kiln_require(builder, size, KILN_AT_MOST, kiln_fixed_size(builder, INT32_MAX), subject);
}

static bool is_candidate(const kiln_node *node) {
  if (!kiln_is_evaluable(node) || node->operands.count == 0) return false;
  if (!kiln_dtype_is(node->results[0].type.dtype, KILN_KIND_BITS)) return false;
  if (node->op == KILN_OP_CAST && kiln_dtype_is(node->attributes->dtype, KILN_KIND_INTEGER)) {
    return true;
  }
  /* What a select does not choose need not be known. */
  int needed_count = node->op == KILN_OP_SELECT ? 1 : node->operands.count;
  for (int i = 0; i < needed_count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    bool is_known = operand->node->op == KILN_OP_SIZES || operand->node->op == KILN_OP_CONSTANT;
    if (!is_known || !kiln_dtype_is(operand->type.dtype, KILN_KIND_BITS)) return false;
    if (kiln_small_count(operand) < 0) return false;
  }
  return true;
}

kiln_value *kiln_fold_sizes(kiln_builder *builder, const kiln_node *node) {
  if (!is_candidate(node)) return NULL;
  const kiln_type *type = &node->results[0].type;
  folding work = {builder, node, kiln_small_count(node->results)};
  if (work.count < 0 || !kiln_succeeded(kiln_attempt(find_elements, &work))) return NULL;
  for (int i = 0; i < work.count; i++) {
    if (!is_representable(work.elements[i], type->dtype)) return NULL;
  }
  for (int i = 0; i < work.count && type->dtype == KILN_I32; i++) {
    require_i32(builder, work.elements[i]);
  }
  return kiln_sizes(builder, type->dtype, &type->shape, work.elements);
}
