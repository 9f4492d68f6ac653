/* What only shows from inside. tests/python/test_onnx_*.py test the ops and files by their results.
 */
#include "import/common/protobuf.h"
#include "import/onnx/ops.h"
#include "import/onnx/schema.pb-c.h"
#include "tests/support/ir.h"
#include "tests/support/manual.h"

static kiln_arena arena;

static void test_payloads_stay_in_the_source(void **state) {
  /* extents: 2, an unknown field, raw: "abcd", name: "w" */
  static const uint8_t message[] =
      "\x08\x02\x62\x01?\x4a\x04"
      "abcd"
      "\x42\x01w";
  const Kiln__OnnxTensor *tensor = kiln_protobuf_unpack(&arena, &kiln__onnx_tensor__descriptor,
                                                        (kiln_bytes){message, sizeof message - 1});
  kiln_bytes raw = kiln_protobuf_span(tensor->raw);
  assert_ptr_equal(raw.data, strstr((const char *)message, "abcd"));
  assert_int_equal(raw.bytes, 4);
  assert_string_equal(tensor->name, "w");
  assert_int_equal(tensor->base.n_unknown_fields, 0);
}

static void unpack_tensor(void *text) {
  kiln_protobuf_unpack(&arena, &kiln__onnx_tensor__descriptor, (kiln_bytes){text, strlen(text)});
}

static void test_damaged_messages(void **state) {
  expect_error(kiln_attempt(unpack_tensor, "\x4a\x09xy"), "needs 9 bytes, but 2 remain");
  expect_error(kiln_attempt(unpack_tensor, "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
               "longer than 64 bits");
  expect_error(kiln_attempt(unpack_tensor, "\x0b"), "wire type 3");
  expect_error(kiln_attempt(unpack_tensor, "\x48\x01"), "not a valid OnnxTensor");
}

/* Applies an op to the inputs of `ports`, and compares the result with `expected`. */
static void expect_op(const char *name, const char *ports, const char *expected) {
  kiln_module *module = parse_ir(ports);
  kiln_builder builder = {module->entries.items[0], .fold = kiln_fold_known};
  kiln_value_list *inputs = &builder.function->inputs;
  onnx_value *operands = KILN_NEW_ARRAY(&arena, onnx_value, inputs->count);
  for (int i = 0; i < inputs->count; i++) {
    operands[i] = onnx_tensor(inputs->items[i]);
  }
  onnx_value result = {0};
  onnx_node node = {onnx_find_op("", name), ONNX_NEWEST_OPSET,  operands,
                    inputs->count,          .outputs = &result, .output_count = 1};
  onnx_build(&builder, &node);
  builder.function->outputs.items[0] = result.tensor;
  expect_ir(module, expected);
}

static void test_gemm_multiplies_by_no_ones(void **state) {
  expect_op("Gemm", "%a = input f32[n,3]; %b = input f32[3,2]; %c = input f32[n,2]; return %a",
            "%a = input f32[n,3]; %b = input f32[3,2]; %c = input f32[n,2]\n"
            "%product = dot %a, %b dtype=f32; %sum = add %product, %c; return %sum");
}

static void test_half_precision_is_computed_in_f32(void **state) {
  expect_op("Swish", "%x = input f16[n]; return %x",
            "%x = input f16[n]; %wide = cast %x dtype=f32; %gate = logistic %wide\n"
            "%product = mul %wide, %gate; %y = narrow %product dtype=f16; return %y");
}

static void test_each_op_has_one_row(void **state) {
  for (const onnx_family *family = onnx_families; family->title != NULL; family++) {
    for (const onnx_op *op = family->ops; op->name != NULL; op++) {
      assert_ptr_equal(onnx_find_op(family->domain, op->name), op);
    }
  }
}

static void test_manual_is_current(void **state) {
  kiln_text table = {&arena};
  kiln_text_print(&table, "| Family | Ops |\n|---|---|\n");
  for (const onnx_family *family = onnx_families; family->title != NULL; family++) {
    kiln_text_print(&table, "| %s", family->title);
    if (family->domain[0] != '\0') kiln_text_print(&table, " (`%s`)", family->domain);
    for (const onnx_op *op = family->ops; op->name != NULL; op++) {
      kiln_text_print(&table, "%s %s", op == family->ops ? " |" : ",", op->name);
    }
    kiln_text_print(&table, " |\n");
  }
  expect_manual_to_end_with("docs/onnx.md", "| Family |", table.bytes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_payloads_stay_in_the_source),
      cmocka_unit_test(test_damaged_messages),
      cmocka_unit_test(test_gemm_multiplies_by_no_ones),
      cmocka_unit_test(test_half_precision_is_computed_in_f32),
      cmocka_unit_test(test_each_op_has_one_row),
      cmocka_unit_test(test_manual_is_current),
  };
  int failures = RUN_TESTS(tests);
  kiln_arena_release(&arena);
  return failures;
}
