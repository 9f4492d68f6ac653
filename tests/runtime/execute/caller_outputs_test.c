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

static void *place_at(void *places, size_t index, const kiln_array *output) {
  return ((float **)places)[index];
}

/* The input lies in the middle of `memory`, and each output is offered every place in it. */
static void check_overlaps(kiln_session *session) {
  enum { LENGTH = 3, INPUT = 3, PLACES = 7 };
  for (int trial = 0; trial < PLACES * PLACES; trial++) {
    float memory[PLACES + LENGTH - 1] = {[INPUT] = 1, 2, 3};
    float *places[] = {memory + trial / PLACES, memory + trial % PLACES};
    kiln_array input = {"x", KILN_F32, 1, (int64_t[]){LENGTH}, memory + INPUT};
    kiln_run_options options = {sizeof options, .place_output = place_at,
                                .place_output_context = (void *)places};
    kiln_array *outputs[2];
    expect_success(kiln_session_run(session, &options, &input, 1, outputs));
    assert_memory_equal(outputs[0]->data, ((float[]){1, 3, 6}), sizeof(float[LENGTH]));
    assert_memory_equal(outputs[1]->data, ((float[]){1, 6, 18}), sizeof(float[LENGTH]));
    assert_memory_equal(input.data, ((float[]){1, 2, 3}), sizeof(float[LENGTH]));
    bool is_apart = places[0] == memory || places[0] == memory + INPUT + LENGTH;
    assert_int_equal(outputs[0]->data == places[0], is_apart);
    kiln_array_destroy(outputs[0]);
    kiln_array_destroy(outputs[1]);
  }
}

static void test_memory_that_the_run_still_reads_is_not_used(void **state) {
  check_both_ways(
      "%x = input f32[n]\n %a = scan %x combiner=add axis=0\n %b = mul %a, %x\n return %a, %b",
      (kiln_session_options){0}, check_overlaps);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_kernels_write_where_the_caller_says),
      cmocka_unit_test(test_a_shape_may_be_learned_after_the_data),
      cmocka_unit_test(test_memory_that_the_run_still_reads_is_not_used),
  };
  return RUN_TESTS(tests);
}
