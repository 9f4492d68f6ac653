/* A call that oneDNN declines runs in C, and still needs nothing of the constant's own memory. */
#include "kernels/onednn.h"
#include "tests/support/ir.h"

enum { LENGTH = 4, RESULTS = 2 };

/* The offset comes to -1, which crops the input; oneDNN has no such convolution. */
static void expect_weights_outlive_their_file(const char *length, const char *offset) {
  kiln_module *module = parse_ir(kiln_format(
      &empty_module()->arena,
      "%%x = input f32[1,%s,1]; %%w = constant f32[2,1,1]{10,100}; %%y = convolution %%x, %%w "
      "dtype=f32 groups=1 strides=[1] dilations=[1] offsets=[%s] shape=[2]; return %%y",
      length, offset));
  const kiln_node *node = module->entries.items[0]->outputs.items[0]->node;
  kiln_tensor *literal = (kiln_tensor *)kiln_literal(kiln_operand(node, 1));
  float file[] = {10, 100};
  expect_success(kiln_buffer_borrow(file, sizeof file, &literal->buffer));
  kiln_buffer_release_with(&module->arena, literal->buffer);
  literal->data = file;
  kiln_onednn_op *op;
  expect_success(kiln_onednn_create(kiln_contraction_spec_of(node), (kiln_threads){1}, &op));
  memset(file, 0, sizeof file);

  float results[RESULTS];
  kiln_tensor operands[] = {
      {KILN_F32, 3, {1, LENGTH, 1}, {LENGTH, 1, 1}, (float[LENGTH]){1, 2, 3, 4}}, *literal};
  kiln_tensor result = {KILN_F32, 3, {1, RESULTS, 1}, {RESULTS, 1, 1}, results};
  kiln_call call = {.operation = kiln_operation_of(node),
                    .operands = operands,
                    .results = &result,
                    .symbols = (int64_t[]){LENGTH},
                    .threads = {1}};
  expect_success(kiln_onednn_run(op, &call, NULL));
  kiln_onednn_destroy(op);
  assert_memory_equal(results, ((float[]){320, 430}), sizeof results);
}

static void weights_that_were_never_packed_are_kept(void **state) {
  expect_weights_outlive_their_file("4", "-1");
}

static void packed_weights_are_unpacked(void **state) {
  expect_weights_outlive_their_file("n", "3-n");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(weights_that_were_never_packed_are_kept),
      cmocka_unit_test(packed_weights_are_unpacked),
  };
  return RUN_TESTS(tests);
}
