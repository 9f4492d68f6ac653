/* oneDNN against the C kernels. Floats are small whole numbers, so both must be exact. */
#include "kernels/onednn.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/integer.h"
#include "graph/primitives.h"
#include "kernels/span.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

enum { SYMBOL_COUNT = 2, MOST_SYMBOL = 40 };

typedef struct trial {
  random_source random;
  kiln_module *module;
  kiln_builder builder;
  const kiln_size *symbols[SYMBOL_COUNT];
  kiln_threads threads;
  bool has_bytes;
  const kiln_node *node;
  kiln_onednn_op *op;
} trial;

static trial start_trial(uint64_t seed) {
  trial test = {{seed}};
  expect_success(kiln_module_create(kiln_evaluate, &test.module));
  test.builder.function = kiln_function_create(test.module, "main");
  for (int i = 0; i < SYMBOL_COUNT; i++) {
    test.symbols[i] = kiln_size_symbol(&test.module->sizes, NULL, 0, MOST_SYMBOL);
  }
  test.threads.count = (int)random_between(&test.random, 1, 3);
  return test;
}

static void end_trial(trial *test) {
  kiln_onednn_destroy(test->op);
  kiln_module_destroy(test->module);
}

static kiln_tensor random_tensor(random_source *random, const kiln_type *type,
                                 const int64_t *symbols) {
  kiln_tensor tensor;
  expect_success(kiln_type_evaluate(type, symbols, &tensor));
  expect_success(kiln_tensor_allocate(&tensor));
  int64_t limit = type->dtype == KILN_F32 ? 3 : UINT8_MAX;
  if (type->dtype == KILN_I8 && random_one_in(random, 2)) limit = 64; /* It takes one pass. */
  for (int64_t i = 0; i < kiln_tensor_count(&tensor); i++) {
    kiln_scalar element =
        kiln_scalar_of(type->dtype, (double)random_between(random, -limit, limit));
    kiln_scalar_store(type->dtype, element, kiln_address(&tensor, i));
  }
  return tensor;
}

/* The same elements, perhaps unaligned, in column-major order or backwards along an axis. */
static kiln_tensor awkward_copy(random_source *random, const kiln_tensor *dense) {
  kiln_tensor view = *dense;
  expect_success(kiln_buffer_create(kiln_tensor_bytes(dense) + 1, &view.buffer));
  view.data = view.buffer->data + random_one_in(random, 4);
  if (kiln_tensor_count(dense) == 0) return view;
  if (random_one_in(random, 2)) {
    for (int axis = 0; axis < view.rank; axis++) {
      view.strides[axis] = axis == 0 ? 1 : view.strides[axis - 1] * view.extents[axis - 1];
    }
  }
  if (random_one_in(random, 4)) {
    view.data = kiln_address(&view, (view.extents[0] - 1) * view.strides[0]);
    view.strides[0] = -view.strides[0];
  }
  kiln_tensor_copy(dense, &view);
  return view;
}

static kiln_value *random_weights(trial *test, const kiln_type *type) {
  if (!kiln_shape_is_static(&type->shape) || random_one_in(&test->random, 3)) {
    return kiln_input(&test->builder, "weights", type);
  }
  kiln_tensor dense = random_tensor(&test->random, type, NULL);
  kiln_tensor view = awkward_copy(&test->random, &dense);
  kiln_value *weights = kiln_constant(&test->builder, &view);
  kiln_buffer_release(dense.buffer);
  kiln_buffer_release(view.buffer);
  return weights;
}

static const kiln_size *fixed(trial *test, int64_t low, int64_t high) {
  int64_t size = random_one_in(&test->random, 60) ? 0 : random_between(&test->random, low, high);
  return kiln_fixed_size(&test->builder, size);
}

static const kiln_size *fixed_or_symbolic(trial *test, int64_t high) {
  if (random_one_in(&test->random, 4)) return RANDOM_ITEM(&test->random, test->symbols);
  return fixed(test, 1, high);
}

static void build(trial *test, kiln_op op, const kiln_type *input, const kiln_type *weights,
                  const kiln_attributes *attributes) {
  kiln_type left = {test->has_bytes ? KILN_U8 : KILN_F32, input->shape};
  kiln_type right = {test->has_bytes ? KILN_I8 : KILN_F32, weights->shape};
  kiln_attributes typed = *attributes;
  typed.dtype = test->has_bytes ? KILN_I32 : KILN_F32;
  kiln_value *operands[] = {kiln_input(&test->builder, "x", &left), random_weights(test, &right)};
  test->node = kiln_build(&test->builder, op, operands, 2, &typed)->node;
  assert_true(kiln_onednn_supports(kiln_contraction_spec_of(test->node)));
  expect_success(
      kiln_onednn_create(kiln_contraction_spec_of(test->node), test->threads, &test->op));
}

static void build_dot(trial *test) {
  kiln_type left = {KILN_F32};
  kiln_type right = {KILN_F32};
  const kiln_size *one = kiln_fixed_size(&test->builder, 1);
  for (int64_t axes = random_between(&test->random, 0, 2); axes > 0; axes--) {
    const kiln_size *batch = axes == 1 ? fixed_or_symbolic(test, 3) : fixed(test, 1, 3);
    kiln_shape_append(&left.shape, random_one_in(&test->random, 4) ? one : batch);
    kiln_shape_append(&right.shape, random_one_in(&test->random, 2) ? one : batch);
  }
  const kiln_size *depth = fixed_or_symbolic(test, random_one_in(&test->random, 4) ? 2 : 70);
  kiln_shape_append(&left.shape, fixed_or_symbolic(test, random_one_in(&test->random, 4) ? 1 : 40));
  kiln_shape_append(&left.shape, depth);
  kiln_shape_append(&right.shape, depth);
  kiln_shape_append(&right.shape, fixed(test, 1, random_one_in(&test->random, 4) ? 1 : 100));
  build(test, KILN_OP_DOT, &left, &right, &(kiln_attributes){.dtype = KILN_F32});
}

/* Mostly the sizes that padding on both sides gives, and sometimes more or fewer. */
static void add_spatial_axis(trial *test, kiln_op op, const kiln_size *extent, kiln_shape *filter,
                             kiln_attributes *attributes) {
  random_source *random = &test->random;
  int64_t taps = random_between(random, 1, 4);
  int64_t stride = random_one_in(random, 2) ? 1 : random_between(random, 2, 3);
  int64_t dilation = random_one_in(random, 4) ? 2 : 1;
  int64_t reach = (taps - 1) * dilation + 1;
  int64_t excess = random_one_in(random, 8) ? 2 : 0;
  int64_t before = random_between(random, -excess, reach - 1 + excess);
  int64_t padding = before + random_between(random, -excess, reach - 1 + excess);
  const kiln_size *size =
      op == KILN_OP_CONVOLUTION
          ? kiln_size_floor_over(kiln_size_plus(extent, padding - reach + stride), stride)
          : kiln_size_plus(kiln_size_times(extent, stride), reach - stride - padding);
  kiln_shape_append(filter, kiln_fixed_size(&test->builder, taps));
  kiln_integers_append(&attributes->strides, stride);
  kiln_integers_append(&attributes->dilations, dilation);
  kiln_shape_append(&attributes->offsets, kiln_fixed_size(&test->builder, before));
  kiln_shape_append(&attributes->shape, kiln_size_max(size, kiln_fixed_size(&test->builder, 0)));
}

static void build_windowed(trial *test, kiln_op op) {
  static const int64_t group_counts[] = {1, 1, 1, 2, 3, 16};
  kiln_attributes attributes = {.dtype = KILN_F32,
                                .groups = RANDOM_ITEM(&test->random, group_counts)};
  kiln_type input = {KILN_F32, {1, {fixed(test, 1, 2)}}};
  kiln_type filter = {KILN_F32};
  for (int64_t axes = random_between(&test->random, 1, 3); axes > 0; axes--) {
    const kiln_size *extent = axes == 1 ? fixed_or_symbolic(test, 20) : fixed(test, 1, 6);
    kiln_shape_append(&input.shape, extent);
    add_spatial_axis(test, op, extent, &filter.shape, &attributes);
  }
  int64_t most_channels = kiln_larger(24 / attributes.groups, 1);
  const kiln_size *depth = fixed(test, 1, most_channels);
  kiln_shape_append(&input.shape, kiln_size_times(depth, attributes.groups));
  kiln_shape_append(&filter.shape, depth);
  kiln_shape_append(&filter.shape,
                    kiln_size_times(fixed(test, 1, most_channels), attributes.groups));
  build(test, op, &input, &filter, &attributes);
}

static kiln_status *run_onednn(const trial *test, const kiln_call *call) {
  kiln_tensor operands[] = {call->operands[0], call->operands[1]};
  if (kiln_literal(kiln_operand(test->node, 1)) != NULL) operands[1].data = NULL;
  kiln_call without_constant = *call;
  without_constant.operands = operands;
  size_t bytes;
  kiln_buffer *scratch;
  KILN_RETURN_IF_ERROR(kiln_onednn_scratch_bytes(test->op, &without_constant, &bytes));
  KILN_RETURN_IF_ERROR(kiln_buffer_create(bytes, &scratch));
  memset(scratch->data, UINT8_MAX, bytes);
  kiln_status *status = kiln_onednn_run(test->op, &without_constant, scratch->data);
  kiln_buffer_release(scratch);
  return status;
}

static bool have_equal_elements(const kiln_tensor *left, const kiln_tensor *right) {
  for (int64_t i = 0; i < kiln_tensor_count(left); i++) {
    bool is_equal = left->dtype == KILN_F32
                        ? ((const float *)left->data)[i] == ((const float *)right->data)[i]
                        : ((const int32_t *)left->data)[i] == ((const int32_t *)right->data)[i];
    if (!is_equal) return false;
  }
  return true;
}

static bool agrees_at_random_sizes(const trial *test, random_source *random) {
  int64_t symbols[SYMBOL_COUNT];
  for (int i = 0; i < SYMBOL_COUNT; i++) {
    symbols[i] = random_between(random, 0, MOST_SYMBOL);
  }
  const kiln_node *node = test->node;
  kiln_tensor tensors[] = {random_tensor(random, &kiln_operand(node, 0)->type, symbols),
                           random_tensor(random, &kiln_operand(node, 1)->type, symbols),
                           random_tensor(random, &node->results[0].type, symbols),
                           random_tensor(random, &node->results[0].type, symbols)};
  const kiln_tensor *literal = kiln_literal(kiln_operand(node, 1));
  if (literal != NULL) kiln_tensor_copy(literal, &tensors[1]);
  expect_success(kiln_run_primitive(
      &(kiln_call){kiln_operation_of(node), tensors, &tensors[2], symbols, test->threads}));
  expect_success(run_onednn(
      test, &(kiln_call){kiln_operation_of(node), tensors, &tensors[3], symbols, test->threads}));
  bool agrees = have_equal_elements(&tensors[2], &tensors[3]);
  for (int i = 0; i < KILN_COUNT_OF(tensors); i++) {
    kiln_buffer_release(tensors[i].buffer);
  }
  return agrees;
}

static void compare_over_seeds(kiln_op op) {
  seed_range seeds = chosen_seeds(100);
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    trial test = start_trial(seed);
    test.has_bytes = op != KILN_OP_TRANSPOSED_CONVOLUTION && seed % 2 == 1;
    if (op == KILN_OP_DOT) {
      build_dot(&test);
    } else {
      build_windowed(&test, op);
    }
    for (int run = 0; run < 2; run++) {
      if (!agrees_at_random_sizes(&test, &test.random)) fail_msg("KILN_SEED=%" PRIu64, seed);
    }
    end_trial(&test);
  }
}

static void dots_agree(void **state) {
  compare_over_seeds(KILN_OP_DOT);
}

static void convolutions_agree(void **state) {
  compare_over_seeds(KILN_OP_CONVOLUTION);
}

static void transposed_convolutions_agree(void **state) {
  compare_over_seeds(KILN_OP_TRANSPOSED_CONVOLUTION);
}

typedef struct caller {
  const trial *test;
  random_source random;
  int disagreements;
} caller;

static void *call_at_many_sizes(void *context) {
  caller *self = context;
  for (int run = 0; run < 2 * MOST_SYMBOL; run++) {
    self->disagreements += !agrees_at_random_sizes(self->test, &self->random);
  }
  return NULL;
}

static void threads_share_an_op_while_its_plans_are_evicted(void **state) {
  enum { CALLERS = 4 };
  trial test = start_trial(0);
  const kiln_size *width = kiln_fixed_size(&test.builder, 33);
  build(&test, KILN_OP_DOT, &(kiln_type){KILN_F32, {2, {test.symbols[0], width}}},
        &(kiln_type){KILN_F32, {2, {width, width}}}, &(kiln_attributes){.dtype = KILN_F32});
  pthread_t threads[CALLERS];
  caller callers[CALLERS];
  for (int i = 0; i < CALLERS; i++) {
    callers[i] = (caller){&test, {i}};
    assert_int_equal(pthread_create(&threads[i], NULL, call_at_many_sizes, &callers[i]), 0);
  }
  for (int i = 0; i < CALLERS; i++) {
    pthread_join(threads[i], NULL);
    assert_int_equal(callers[i].disagreements, 0);
  }
  end_trial(&test);
}

static void inexact_types_are_refused(void **state) {
  static const kiln_dtype dtypes[] = {KILN_I8, KILN_F16, KILN_BF16, KILN_F64};
  trial test = start_trial(0);
  for (int i = 0; i < KILN_COUNT_OF(dtypes); i++) {
    kiln_type type = {dtypes[i], {2, {test.symbols[0], test.symbols[0]}}};
    kiln_value *square = kiln_input(&test.builder, "x", &type);
    assert_false(kiln_onednn_supports(
        kiln_contraction_spec_of(kiln_dot(&test.builder, square, square, dtypes[i])->node)));
  }
  end_trial(&test);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(dots_agree),
      cmocka_unit_test(convolutions_agree),
      cmocka_unit_test(transposed_convolutions_agree),
      cmocka_unit_test(threads_share_an_op_while_its_plans_are_evicted),
      cmocka_unit_test(inexact_types_are_refused),
  };
  return RUN_TESTS(tests);
}
