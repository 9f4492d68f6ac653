/* Seeded random graphs, rich in what the rewrites look for, must give the same bits before and
   after optimization. They leave out the rewrites that may round differently. */
#include "graph/passes/optimize.h"

#include <inttypes.h>
#include <math.h>

#include "graph/primitives.h"
#include "graph/text/text.h"
#include "graph/verify.h"
#include "kernels/kernels.h"
#include "tests/support/passes.h"
#include "tests/support/random.h"

enum { GRAPH_COUNT = 1500, NODE_COUNT = 24, MOST_ELEMENTS = 4000, RECENT_VALUES = 3 };

/* The values of the two symbols. */
static const int64_t symbol_values[][2] = {{3, 3}, {1, 2}, {0, 1}};

typedef struct generator {
  kiln_builder builder;
  kiln_value_list values;
  random_source source;
} generator;

static int below(random_source *source, int limit) {
  return (int)random_between(source, 0, limit - 1);
}

static kiln_scalar random_number(random_source *source, kiln_dtype dtype) {
  static const double reals[] = {0, -0.0, 1, 1, -1, 2, 0.5, -4, INFINITY, -INFINITY, NAN, 256};
  static const double integers[] = {0, 0, 1, 1, -1, 2, -7, 127, 300, INT32_MIN};
  return kiln_scalar_of(dtype, kiln_dtype_is(dtype, KILN_KIND_FLOAT)
                                   ? RANDOM_ITEM(source, reals)
                                   : RANDOM_ITEM(source, integers));
}

static kiln_tensor allocate(kiln_arena *arena, const kiln_type *type, const int64_t *symbols) {
  kiln_tensor tensor;
  expect_success(kiln_type_evaluate(type, symbols, &tensor));
  tensor.data = kiln_arena_allocate(arena, kiln_tensor_bytes(&tensor), 1);
  return tensor;
}

static void fill(random_source *source, const kiln_tensor *tensor) {
  for (int64_t i = 0; i < kiln_tensor_count(tensor); i++) {
    kiln_scalar_store(tensor->dtype, random_number(source, tensor->dtype),
                      kiln_tensor_address(tensor, i));
  }
}

static kiln_value *random_constant(generator *state, const kiln_value *like) {
  kiln_type type = like->type;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (kiln_size_is_constant(type.shape.sizes[axis], NULL) && below(&state->source, 3) == 0) {
      continue;
    }
    type.shape.sizes[axis] = kiln_fixed_size(&state->builder, 1);
  }
  kiln_tensor tensor = allocate(&kiln_builder_module(&state->builder)->scratch, &type, NULL);
  fill(&state->source, &tensor);
  return kiln_constant(&state->builder, &tensor);
}

/* An earlier value of the same type, if one is found soon. */
static kiln_value *partner(generator *state, kiln_value *value) {
  for (int attempt = 0; attempt < 4; attempt++) {
    kiln_value *other = state->values.items[below(&state->source, state->values.count)];
    if (kiln_type_equal(&other->type, &value->type)) return other;
  }
  return random_constant(state, value);
}

static kiln_value *add_arithmetic(generator *state, kiln_value *value, int axis) {
  static const kiln_op for_bools[] = {KILN_OP_AND, KILN_OP_OR, KILN_OP_XOR};
  static const kiln_op for_numbers[] = {KILN_OP_ADD, KILN_OP_SUB, KILN_OP_MUL, KILN_OP_DIV,
                                        KILN_OP_MIN, KILN_OP_MAX, KILN_OP_LESS};
  kiln_op op = value->type.dtype == KILN_BOOL ? RANDOM_ITEM(&state->source, for_bools)
                                              : RANDOM_ITEM(&state->source, for_numbers);
  kiln_value *other = partner(state, value);
  if (below(&state->source, 2) == 0) return kiln_binary(&state->builder, op, other, value);
  return kiln_binary(&state->builder, op, value, other);
}

static kiln_value *add_unary(generator *state, kiln_value *value, int axis) {
  static const double exponents[] = {1, 2, -1, 0.5};
  kiln_builder *builder = &state->builder;
  if (value->type.dtype == KILN_BOOL) return kiln_not(builder, value);
  if (value->type.dtype != KILN_F32 || below(&state->source, 2) == 0) {
    return kiln_neg(builder, value);
  }
  return kiln_pow(builder, value,
                  kiln_number_like(builder, value, RANDOM_ITEM(&state->source, exponents)));
}

static kiln_value *add_cast(generator *state, kiln_value *value, int axis) {
  static const kiln_dtype dtypes[] = {KILN_BOOL, KILN_I8,  KILN_U8,  KILN_U16,  KILN_I32, KILN_U64,
                                      KILN_I64,  KILN_F16, KILN_F32, KILN_BF16, KILN_F32, KILN_F64};
  return kiln_cast(&state->builder, value, RANDOM_ITEM(&state->source, dtypes));
}

static kiln_value *add_select(generator *state, kiln_value *value, int axis) {
  kiln_value *condition = kiln_cast(&state->builder, partner(state, value), KILN_BOOL);
  if (below(&state->source, 2) == 0) condition = kiln_not(&state->builder, condition);
  return kiln_select(&state->builder, condition, value, partner(state, value));
}

static kiln_value *add_transpose(generator *state, kiln_value *value, int axis) {
  kiln_integers axes = {0};
  while (axes.count < kiln_rank(value)) {
    int next = below(&state->source, kiln_rank(value));
    if (!kiln_integers_contain(&axes, next)) kiln_integers_append(&axes, next);
  }
  return kiln_transpose(&state->builder, value, &axes);
}

/* Adds an axis of size 1, or merges two axes. */
static kiln_value *add_reshape(generator *state, kiln_value *value, int axis) {
  bool merges = axis > 0 && below(&state->source, 2) == 0;
  kiln_shape shape = {0};
  for (int i = 0; i < kiln_rank(value); i++) {
    if (i == axis && !merges) kiln_shape_append(&shape, kiln_fixed_size(&state->builder, 1));
    const kiln_size *size = kiln_dimension(value, i);
    if (i == axis && merges) size = kiln_size_multiply(shape.sizes[--shape.rank], size);
    kiln_shape_append(&shape, size);
  }
  return kiln_reshape(&state->builder, value, &shape);
}

static kiln_value *add_broadcast(generator *state, kiln_value *value, int axis) {
  kiln_shape shape = value->type.shape;
  const kiln_size *sizes[] = {kiln_builder_sizes(&state->builder)->symbols.items[0],
                              kiln_fixed_size(&state->builder, 2)};
  for (int i = 0; i <= axis; i++) {
    if (kiln_size_is(shape.sizes[i], 1)) shape.sizes[i] = RANDOM_ITEM(&state->source, sizes);
  }
  return kiln_broadcast(&state->builder, value, &shape);
}

static kiln_value *add_slice(generator *state, kiln_value *value, int axis) {
  kiln_builder *builder = &state->builder;
  const kiln_size *extent = kiln_dimension(value, axis);
  const kiln_size *half = kiln_size_floor_over(extent, 2);
  switch (below(&state->source, 4)) {
    case 0:
      return kiln_slice_axis(builder, value, axis, kiln_size_plus(extent, -1), extent, -1);
    case 1:
      return kiln_slice_axis(builder, value, axis, kiln_fixed_size(builder, 1), half, 2);
    case 2:
      return kiln_slice_axis(builder, value, axis, kiln_fixed_size(builder, 0), half, 1);
    default:
      return kiln_slice_axis(builder, value, axis, half, kiln_size_subtract(extent, half), 1);
  }
}

static kiln_value *add_concat(generator *state, kiln_value *value, int axis) {
  kiln_value *parts[] = {add_slice(state, value, axis), add_slice(state, value, axis), value};
  return kiln_concat(&state->builder, parts, 2 + below(&state->source, 2), axis);
}

static kiln_value *add_pad(generator *state, kiln_value *value, int axis) {
  kiln_builder *builder = &state->builder;
  kiln_shape shape = value->type.shape;
  kiln_shape offsets = {0};
  for (int i = 0; i < shape.rank; i++) {
    kiln_shape_append(&offsets, kiln_fixed_size(builder, i == axis));
  }
  shape.sizes[axis] = kiln_size_plus(shape.sizes[axis], 1 + below(&state->source, 2));
  return kiln_pad(builder, value, kiln_number_like(builder, value, 1), &offsets, &shape);
}

static kiln_value *add_reduce(generator *state, kiln_value *value, int axis) {
  kiln_op combiner =
      kiln_dtype_is(value->type.dtype, KILN_KIND_INTEGER) ? KILN_OP_ADD : KILN_OP_MAX;
  return kiln_reduce(&state->builder, combiner, value, &(kiln_integers){1, {axis}});
}

static kiln_value *add_gather(generator *state, kiln_value *value, int axis) {
  if (kiln_dimension(value, axis)->bounds.low < 1) return value;
  kiln_scalar end = {.integer = -below(&state->source, 2)};
  kiln_value *index = kiln_scalar_constant(&state->builder, KILN_I64, end);
  return kiln_gather(&state->builder, value, &index, 1, axis);
}

static bool is_manageable(const kiln_value *value) {
  int64_t count;
  const kiln_size *size =
      kiln_rank(value) == 0 ? NULL
                            : kiln_shape_count(kiln_dimension(value, 0)->pool, &value->type.shape);
  return size != NULL && kiln_rank(value) <= 5 && size->weight < 40 &&
         kiln_size_evaluate(size, symbol_values[0], &count) && count <= MOST_ELEMENTS;
}

static void add_node(generator *state) {
  static kiln_value *(*const makers[])(generator *, kiln_value *, int) = {
      add_arithmetic, add_arithmetic, add_arithmetic, add_unary,  add_cast,   add_select,
      add_transpose,  add_transpose,  add_reshape,    add_slice,  add_concat, add_pad,
      add_broadcast,  add_broadcast,  add_reduce,     add_gather,
  };
  int back = below(&state->source, 2) * below(&state->source, RECENT_VALUES);
  kiln_value *value = state->values.items[state->values.count - 1 - back];
  int axis = below(&state->source, kiln_rank(value));
  value = RANDOM_ITEM(&state->source, makers)(state, value, axis);
  if (!is_manageable(value)) return;
  KILN_APPEND(&kiln_builder_module(&state->builder)->scratch, &state->values, value);
}

static void generate(kiln_module *module, uint64_t seed) {
  const char *start =
      "%a = input f32[n,1,4]; %b = input i32[2,m,3]; %c = input f32[2,3,1,4]; return";
  kiln_parse_module(module, start, strlen(start));
  generator state = {{module->entries.items[0]}, .source = {seed}};
  const kiln_value_list *inputs = &state.builder.function->inputs;
  for (int i = 0; i < RECENT_VALUES; i++) {
    KILN_APPEND(&module->scratch, &state.values, inputs->items[(seed + i) % inputs->count]);
  }
  for (int i = 0; i < NODE_COUNT; i++) {
    add_node(&state);
    if (i % 8 == 7) kiln_output(&state.builder, "y", state.values.items[state.values.count - 1]);
  }
}

static void expect_requirements_hold(const kiln_function *function, const int64_t *symbols) {
  for (int i = 0; i < function->requirements.count; i++) {
    const kiln_requirement *requirement = &function->requirements.items[i];
    int64_t left = 0;
    int64_t right = 0;
    assert_true(kiln_size_evaluate(requirement->left, symbols, &left));
    assert_true(kiln_size_evaluate(requirement->right, symbols, &right));
    assert_true(kiln_relation_holds(requirement->relation, left, right));
  }
}

/* Gives the outputs. */
static kiln_tensor *interpret(kiln_module *module, const int64_t *symbols) {
  kiln_arena *arena = &module->arena;
  const kiln_function *function = module->entries.items[0];
  expect_requirements_hold(function, symbols);
  kiln_tensor *tensors = KILN_NEW_ARRAY(arena, kiln_tensor, module->value_count);
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    kiln_tensor *result = &tensors[node->results[0].id];
    kiln_tensor *operands = KILN_NEW_ARRAY(arena, kiln_tensor, node->operands.count);
    *result = allocate(arena, &node->results[0].type, symbols);
    for (int j = 0; j < node->operands.count; j++) {
      operands[j] = tensors[kiln_operand(node, j)->id];
    }
    if (node->op == KILN_OP_INPUT) {
      fill(&(random_source){i}, result);
    } else if (node->op == KILN_OP_CONSTANT) {
      kiln_tensor_copy(node->attributes->literal, result);
    } else {
      expect_success(
          kiln_run_primitive(&(kiln_call){kiln_operation_of(node), operands, result, symbols}));
    }
  }
  kiln_tensor *outputs = KILN_NEW_ARRAY(arena, kiln_tensor, function->outputs.count);
  for (int i = 0; i < function->outputs.count; i++) {
    outputs[i] = tensors[function->outputs.items[i]->id];
  }
  return outputs;
}

static bool agree(const kiln_tensor *left, const kiln_tensor *right) {
  if (kiln_tensor_bytes(left) != kiln_tensor_bytes(right)) return false;
  bool is_float = kiln_dtype_is(left->dtype, KILN_KIND_FLOAT);
  for (int64_t i = 0; i < kiln_tensor_count(left); i++) {
    kiln_scalar first = kiln_tensor_element(left, i);
    kiln_scalar second = kiln_tensor_element(right, i);
    if (is_float && isnan(first.real) && isnan(second.real)) continue;
    if (first.integer != second.integer) return false;
  }
  return true;
}

static void check_graph(kiln_module *module, uint64_t seed) {
  generate(module, seed);
  widen_halves(module);
  kiln_tensor *expected[KILN_COUNT_OF(symbol_values)];
  for (int i = 0; i < KILN_COUNT_OF(symbol_values); i++) {
    expected[i] = interpret(module, symbol_values[i]);
  }
  kiln_flags flags = kiln_flags_read(&module->arena, NULL);
  kiln_optimize(module, &flags);
  kiln_verify(module);
  for (int i = 0; i < KILN_COUNT_OF(symbol_values); i++) {
    const kiln_tensor *actual = interpret(module, symbol_values[i]);
    for (int j = 0; j < module->entries.items[0]->outputs.count; j++) {
      if (!agree(&expected[i][j], &actual[j])) {
        fail_msg("seed %" PRIu64 ", output %d differs", seed, j);
      }
    }
  }
}

static void optimization_keeps_the_answer(void **state) {
  seed_range seeds = chosen_seeds(GRAPH_COUNT);
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    kiln_module *module = NULL;
    expect_success(kiln_module_create(kiln_evaluate, &module));
    check_graph(module, seed);
    kiln_module_destroy(module);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(optimization_keeps_the_answer)};
  return RUN_TESTS(tests);
}
