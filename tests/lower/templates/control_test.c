/* Loops that update carried tensors in place, and those that threads share. */
#include "lower/lower.h"
#include "tests/support/lowering.h"
#include "tests/support/session.h"

/* For `%i` from 0 to 2, `rows` makes `%u` and `%v`, which replace that row of `%a` and of `%b`. */
#define LOOP(rows)                                                                \
  "%x = input f32[3,40]; %p = constant bool[]{1}; %zero = constant i64[]{0};"     \
  "%e = mul %x, %x;"                                                              \
  "%n, %y, %z = while %p, %zero, %x, %e : i64[], f32[3,40], f32[3,40] {"          \
  "  %i = input i64[]; %a = input f32[3,40]; %b = input f32[3,40];"               \
  "  %one = constant i64[]{1}; %end = constant i64[]{3}; %j = add %i, %one;" rows \
  ";"                                                                             \
  "  %c = scatter %a, %u, %i; %d = scatter %b, %v, %i;"                           \
  "  %more = less %j, %end; return %more, %j, %c, %d };"                          \
  "%r = concat %y, %z axis=0; return %r"

static void a_tensor_is_read_before_it_is_updated(void **state) {
  static const char *const models[] = {
      LOOP("%u = gather %b, %i; %v = gather %a, %i"),
      LOOP("%g = gather %a, %i; %u = slice %g offsets=[39] strides=[-1] shape=[40];"
           "%v = add %g, %g"),
      LOOP("%s = slice %b offsets=[0,39] strides=[1,-1] shape=[1,40]; %v = reshape %s shape=[40];"
           "%k = constant f32[]{2}; %u = broadcast %k shape=[40]"),
  };
  kiln_array input = make_matrix(KILN_F32, 3, 40, small_number);
  for (int i = 0; i < KILN_COUNT_OF(models); i++) {
    assert_non_null(strstr(summarize(lower_for("avx2", models[i])), "control"));
    expect_agreement(models[i], &input, 1);
  }
}

static void a_tensor_that_is_read_whole_is_left_to_the_executor(void **state) {
  kiln_module *module = parse_ir(LOOP("%t = neg %a; %u = gather %t, %i; %v = neg %u"));
  const kiln_node *joined = module->entries.items[0]->outputs.items[0]->node;
  const kiln_node *loop = kiln_operand(joined, 0)->node;
  assert_string_equal(kiln_lower_refusal(loop), "its body holds a scatter that does not compile");
}

/* Three trips, whose stages are a dot, a reduction, maps, a collector and copies. */
#define RECURRENCE(results, start)                                                               \
  results " = while %p, %zero, " start                                                           \
          ", %all, %w : i64[], f32[n,8], f32[3,n,8] {"                                           \
          "  %i = input i64[]; %h = input f32[n,8]; %a = input f32[3,n,8]; %m = input f32[8,8];" \
          "  %one = constant i64[]{1}; %end = constant i64[]{3}; %j = add %i, %one;"             \
          "  %d = dot %h, %m dtype=f32; %top = reduce %d combiner=max axes=[1];"                 \
          "  %g = sub %d, %top; %c = scatter %a, %g, %i;"                                        \
          "  %more = less %j, %end; return %more, %j, %g, %c };"
#define RECURRENCE_INPUTS                                              \
  "%x = input f32[n,8]; %w = input f32[8,8]; %p = constant bool[]{1};" \
  "%zero = constant i64[]{0}; %row = reshape %x shape=[1,n,8];"        \
  "%all = broadcast %row shape=[3,n,8];"

static double small_sign(int64_t row, int64_t column) {
  return (double)((row * 5 + column * column) % 3 - 1);
}

static int sharded_stages_of(const char *model) {
  const kiln_schedule *schedule = lower_for("avx2", model);
  assert_non_null(strstr(summarize(schedule), "control"));
  int count = 0;
  for (int i = 0; i < schedule->pipelines.count; i++) {
    count += schedule->pipelines.items[i].calls.items[0].sharded_stages;
  }
  return count;
}

static void only_symbolic_sizes_make_shards(void **state) {
  assert_true(sharded_stages_of(RECURRENCE_INPUTS RECURRENCE("%k, %y, %z", "%x") "return %z") > 0);
  assert_int_equal(sharded_stages_of(LOOP("%u = gather %b, %i; %v = gather %a, %i")), 0);
}

static void shards_cover_each_stage_at_any_size(void **state) {
  static const char *const models[] = {
      RECURRENCE_INPUTS RECURRENCE("%k, %y, %z", "%x") "return %z",
      RECURRENCE_INPUTS "%e = neg %x;" RECURRENCE("%k, %y, %z", "%x")
          RECURRENCE("%l, %u, %v", "%e") "%r = add %z, %v; return %r",
      "%x = input f32[n,8]; %w = input f32[8,8]; %s = reduce %w combiner=max axes=[0,1];"
      "%t = reshape %s shape=[]; %z = constant f32[]{0}; %p = less %z, %t;"
      "%y = if %p, %x : f32[n,8] { %a = input f32[n,8]; %b = reduce %a combiner=add axes=[1];"
      "  %c = sub %a, %b; return %c } { %a = input f32[n,8]; return %a }; return %y",
      /* An If inside a loop, which takes each arm in turn. */
      "%x = input f32[n,8]; %w = input f32[8,8]; %p = constant bool[]{1};"
      "%q, %y = while %p, %p, %x : bool[], f32[n,8] { %f = input bool[]; %a = input f32[n,8];"
      "  %b = if %f, %a : f32[n,8] { %c = input f32[n,8]; %d = abs %c; return %d }"
      "    { %c = input f32[n,8]; %d = reduce %c combiner=max axes=[1]; %e = sub %c, %d; return %e "
      "};"
      "  %g = add %a, %b; %h = not %f; return %f, %h, %g }; return %y",
  };
  static const int64_t row_counts[] = {0, 1, 67, 30011};
  for (int i = 0; i < KILN_COUNT_OF(models); i++) {
    assert_true(sharded_stages_of(models[i]) > 0);
    for (int j = 0; j < KILN_COUNT_OF(row_counts); j++) {
      kiln_array inputs[] = {make_matrix(KILN_F32, row_counts[j], 8, small_number),
                             make_matrix(KILN_F32, 8, 8, small_sign)};
      expect_agreement(models[i], inputs, KILN_COUNT_OF(inputs));
    }
  }
}

static void a_bad_index_in_a_shard_ends_the_loop(void **state) {
  const char *model =
      "%x = input i64[n]; %p = constant bool[]{1};"
      "%y = while %p, %x : i64[n] { %a = input i64[n]; %t = constant i64[3]{1,2,7};"
      "  %b = gather %t, %a; %more = constant bool[]{1}; return %more, %b }; return %y";
  kiln_session *session = open_session(model, "--threads=4");
  expect_run_error(session, "x=i64[200000]{0}", "index 7 is out of range for size 3");
  kiln_session_destroy(session);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_tensor_is_read_before_it_is_updated),
      cmocka_unit_test(a_tensor_that_is_read_whole_is_left_to_the_executor),
      cmocka_unit_test(only_symbolic_sizes_make_shards),
      cmocka_unit_test(shards_cover_each_stage_at_any_size),
      cmocka_unit_test(a_bad_index_in_a_shard_ends_the_loop),
  };
  return RUN_TESTS(tests);
}
