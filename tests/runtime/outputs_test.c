/* Outputs in memory that the caller offers. */
#include <string.h>

#include "tests/support/session.h"

enum { OUTPUT_COUNT = 4, ROOM = 64, UNTOUCHED = 0x55 };

typedef struct offer {
  _Alignas(float) unsigned char memory[OUTPUT_COUNT][ROOM];
  size_t offset;
  bool declines;
  int requests[OUTPUT_COUNT];
} offer;

static void *place(void *context, size_t index, const kiln_array *output) {
  offer *host = context;
  host->requests[index]++;
  return host->declines ? NULL : host->memory[index] + host->offset;
}

static void expect_placed_run(kiln_session *session, offer *host, const char *inputs,
                              const char *outputs) {
  memset(host->memory, UNTOUCHED, sizeof host->memory);
  arrays_text results;
  kiln_run_options options = {.place_output = place, .place_output_context = host};
  expect_success(try_run(session, options, inputs, &results));
  assert_string_equal(results.text, outputs);
}

static void check_placement(kiln_session *session) {
  static const char results[] =
      "a=f32[3]{-1,-2,-3} b=f32[3,1]{-1,-2,-3} x=f32[3]{1,2,3} c=f32[3]{-1,-4,-9}";
  offer host = {.offset = sizeof(float)};
  expect_placed_run(session, &host, "x=f32[3]{1,2,3}", results);
  assert_memory_equal(host.memory[0] + host.offset, ((float[]){-1, -2, -3}), sizeof(float[3]));
  assert_memory_equal(host.memory[3] + host.offset, ((float[]){-1, -4, -9}), sizeof(float[3]));
  assert_int_equal(host.memory[0][host.offset - 1], UNTOUCHED);
  assert_int_equal(host.memory[0][host.offset + sizeof(float[3])], UNTOUCHED);
  assert_int_equal(host.requests[0], 1);
  assert_int_equal(host.requests[2], 0);

  host = (offer){.declines = true};
  expect_placed_run(session, &host, "x=f32[3]{1,2,3}", results);
  host = (offer){.offset = 1};
  expect_placed_run(session, &host, "x=f32[3]{1,2,3}", results);
  assert_int_equal(host.memory[0][host.offset], UNTOUCHED);
}

static void test_kernels_write_where_the_caller_says(void **state) {
  check_both_ways(
      "%x = input f32[n]\n %a = neg %x\n %b = reshape %a shape=[n,1]\n"
      "%c = mul %a, %x\n return %a, %b, %x, %c",
      (kiln_session_options){0}, check_placement);
}

static void check_late_sizes(kiln_session *session) {
  offer host = {0};
  expect_placed_run(session, &host, "x=f32[2]{1,2} s=i64[2]{1,2}", "y=f32[1,2]{-1,-2}");
  expect_placed_run(session, &host, "x=f32[2]{1,2} s=i64[2]{2,1}", "y=f32[2,1]{-1,-2}");
}

static void test_a_shape_may_be_learned_after_the_data(void **state) {
  check_both_ways(
      "%x = input f32[n]\n %s = input i64[2]\n %a = neg %x\n"
      "%t = bind_sizes %s elements=[p,q]\n %y = reshape %a shape=[p,q]\n return %y",
      (kiln_session_options){0}, check_late_sizes);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_kernels_write_where_the_caller_says),
      cmocka_unit_test(test_a_shape_may_be_learned_after_the_data),
  };
  return RUN_TESTS(tests);
}
