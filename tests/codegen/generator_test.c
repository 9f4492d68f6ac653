#include "codegen/codegen.h"
#include "tests/support/lowering.h"

static const char product_and_sum[] =
    "%x = input f32[n, 40]\n"
    "%w = input f32[40, 50]\n"
    "%p = dot %x, %w dtype=f32\n"
    "%e = exp %p\n"
    "%s = sin %e\n"
    "%y = reduce %s combiner=add axes=[1]\n"
    "return %y";

static void expect_object_of_fresh_generator(kiln_code_generator *used,
                                             const kiln_loop_kernel *kernel) {
  kiln_buffer *expected;
  kiln_buffer *actual;
  expect_success(kiln_codegen_compile(kiln_target_of_host(), kernel, KILN_MACHINE_CODE, &expected));
  expect_success(kiln_generate_code(used, kernel, &actual));
  assert_int_equal(actual->bytes, expected->bytes);
  assert_memory_equal(actual->data, expected->data, expected->bytes);
  kiln_buffer_release(expected);
  kiln_buffer_release(actual);
}

static void an_object_does_not_depend_on_those_before_it(void **state) {
  kiln_code_generator *generator;
  expect_success(kiln_code_generator_create(kiln_target_of_host(), &generator));
  for (int i = 0; kiln_target_at(i) != NULL; i++) {
    const kiln_schedule *schedule = lower_for(kiln_target_at(i)->name, product_and_sum);
    for (int j = 0; j < schedule->pipelines.count; j++) {
      const kiln_pipeline *pipeline = &schedule->pipelines.items[j];
      for (int k = 0; k < pipeline->calls.count; k++) {
        expect_object_of_fresh_generator(generator, pipeline->calls.items[k].kernel);
      }
    }
  }
  kiln_code_generator_destroy(generator);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_object_does_not_depend_on_those_before_it),
  };
  return RUN_TESTS(tests);
}
