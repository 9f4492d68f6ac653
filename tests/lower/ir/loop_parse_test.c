#include "lower/ir/loop_parse.h"

#include "codegen/codegen.h"
#include "tests/support/lowering.h"

static const char *assembly_of(kiln_arena *arena, const kiln_loop_kernel *kernel) {
  kiln_buffer *text;
  expect_success(kiln_codegen_compile(kiln_target_of_host(), kernel, KILN_ASSEMBLY, &text));
  kiln_buffer_release_with(arena, text);
  return kiln_format(arena, "%.*s", (int)text->bytes, text->data);
}

static void expect_round_trip(const char *model) {
  kiln_arena *arena = &empty_module()->arena;
  const kiln_schedule *schedule = lower_for("avx2", model);
  assert_true(schedule->pipelines.count > 0);
  for (int i = 0; i < schedule->pipelines.count; i++) {
    const kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      const kiln_loop_kernel *kernel = pipeline->calls.items[j].kernel;
      const kiln_loop_kernel *parsed = kiln_loop_parse(arena, kernel->text);
      assert_string_equal(kiln_loop_print(arena, parsed), kernel->text);
      assert_string_equal(assembly_of(arena, parsed), assembly_of(arena, kernel));
    }
  }
}

static void a_parsed_kernel_compiles_to_the_same_code(void **state) {
  expect_round_trip("%x = input f32[n,m]; %y = reduce %x combiner=max axes=[1]; return %y");
  expect_round_trip("%x = input f32[n]; %s = sin %x; %y = log %s; return %y");
  expect_round_trip("%x = input f64[n]; %y = atan2 %x, %x; return %y");
  expect_round_trip("%x = input f16[n,3]; %i = input i32[m]; %y = gather %x, %i; return %y");
  expect_round_trip(
      "%x = input u8[n,8]; %w = input i8[8,16]; %y = dot %x, %w dtype=i32; return %y");
  expect_round_trip(
      "%x = input i64[n]; %c = constant i64[]{9007199254740993}; %y = div %c, %x; return %y");
}

static void parse_text(void *text) {
  kiln_loop_parse(&empty_module()->arena, text);
}

static void other_text_is_refused(void **state) {
  expect_error(kiln_attempt(parse_text, "map {\n}"), "expected kernel");
  expect_error(kiln_attempt(parse_text, "kernel map {\n  %1:i64 = neg %0\n}"), "that is defined");
  expect_error(kiln_attempt(parse_text, "kernel map {\n  %1:i64 = spin 1\n}"), "an instruction");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_parsed_kernel_compiles_to_the_same_code),
      cmocka_unit_test(other_text_is_refused),
  };
  return RUN_TESTS(tests);
}
