#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor/buffer.h"
#include "tests/support/session.h"

static const kiln_session_options PLAIN = {0};

static const char COUNTER[] =
    "variable total = f32[2]{10, 20}\n"
    "variable frozen = f32[2]{1}\n"
    "entry learn {\n"
    "  %x = input f32[2]; %ok = input bool[]; %h = variable name=total\n"
    "  %old = read %h : f32[2]; %new = add %old, %x; %t = assign %h, %new after=[%old]\n"
    "  %checked = assert %ok name=\"not ok\" after=[%t]; return %old, %new\n"
    "}\n"
    "entry predict {\n"
    "  %h = variable name=total; %v = read %h : f32[2]\n"
    "  %g = variable name=frozen; %w = read %g : f32[2]; %y = add %v, %w; return %y\n"
    "}";

static void check_counter(kiln_session *session) {
  expect_run(session, "x=f32[2]{1,2} ok=bool[]{1}", "old=f32[2]{10,20} new=f32[2]{11,22}");
  expect_run_error(session, "x=f32[2]{1,2} ok=bool[]{0}", "not ok");
  expect_call(session, "predict", "", "y=f32[2]{12,23}");
  expect_variables(session, "total=f32[2]{11,22}");
}

static void test_a_failed_run_changes_nothing(void **state) {
  check_both_ways(COUNTER, PLAIN, check_counter);
}

static void test_assign_is_all_or_nothing(void **state) {
  const char *names[] = {"frozen", "nope"};
  kiln_session *session = open_session(COUNTER, "");
  expect_error(try_assign(session, "total=f32[2]{0} frozen=f32[2]{0}"), "named mutable");
  kiln_session_destroy(session);
  expect_error(try_open(COUNTER, (kiln_session_options){.mutable_weights = names, 2}, &session),
               "no weight \"nope\"");

  session = open_with(COUNTER, (kiln_session_options){.mutable_weights = names, 1});
  expect_error(try_assign(session, "total=f32[2]{0} frozen=f32[3]{0}"),
               "variable \"frozen\": expected f32[2], got f32[3]");
  expect_error(try_assign(session, "total=f32[2]{0} frozen=i32[2]{0}"), "got i32[2]");
  expect_error(try_assign(session, "total=f32[2]{0} total=f32[2]{0}"), "given twice");
  expect_variables(session, "total=f32[2]{10,20} frozen=f32[2]{1,1}");
  expect_success(try_assign(session, "frozen=f32[2]{5,6} total=f32[2]{1}"));
  expect_call(session, "predict", "", "y=f32[2]{6,7}");
  kiln_session_destroy(session);
}

static void check_uninitialised(kiln_session *session) {
  expect_variables(session, "");
  expect_call(session, "set", "x=i32[1]{4}", "");
  expect_run(session, "", "y=i32[1]{4}");
  expect_call(session, "set", "x=i32[3]{5}", "");
  expect_run(session, "", "y=i32[3]{5,5,5}");
}

static void test_a_write_may_change_the_shape(void **state) {
  static const char MODEL[] =
      "variable v : i32 rank=1\n"
      "entry get { %h = variable name=v; %y = read %h : i32[n]; return %y }\n"
      "entry set { %x = input i32[m]; %h = variable name=v; %t = assign %h, %x; return }";
  check_both_ways(MODEL, PLAIN, check_uninitialised);
  kiln_session *session = open_session(MODEL, "");
  expect_run_error(session, "", "variable \"v\": it is read before it has a value");
  kiln_session_destroy(session);
}

static const char ALIASED[] =
    "variable a = f32[1]{1}; variable b = f32[1]{2}\n"
    "entry main {\n"
    "  %x = input f32[1]; %same = input bool[]; %ha = variable name=a; %hb = variable name=b\n"
    "  %h = select %same, %ha, %hb; %t = tanh %x; %done = assign %ha, %t\n"
    "  %v = read %h after=[%done] : f32[1]; %y = add %t, %v; return %y\n"
    "}";

static void check_aliases(kiln_session *session) {
  expect_run(session, "x=f32[1]{0} same=bool[]{1}", "y=f32[1]{0}");
  expect_run(session, "x=f32[1]{0} same=bool[]{0}", "y=f32[1]{2}");
}

static void test_a_read_sees_a_write_through_another_handle(void **state) {
  check_both_ways(ALIASED, PLAIN, check_aliases);
  kiln_session *session =
      open_session(ALIASED, "--disable_resource_variable_safety_checks_for_debugging");
  expect_run(session, "x=f32[1]{0} same=bool[]{1}", "y=f32[1]{1}");
  kiln_session_destroy(session);
}

static void test_a_listed_variable_never_becomes_a_constant(void **state) {
  kiln_session *session = open_session(
      "variable v = f32[]{1}\n"
      "entry main {\n"
      "  %h = variable name=v; %y = read %h : f32[]; %never = constant bool[]{false}\n"
      "  %z = if %never, %h, %y : f32[]"
      " { %h = input handle[]; %a = input f32[]; %t = assign %h, %a; return %a }"
      " { %h = input handle[]; %a = input f32[]; return %a }; return %z\n"
      "}",
      "");
  expect_success(try_assign(session, "v=f32[]{2}"));
  expect_run(session, "", "z=f32[]{2}");
  kiln_session_destroy(session);
}

static void check_loop_writes(kiln_session *session) {
  expect_run(session, "p=bool[]{1}", "");
  expect_variables(session, "v=i32[]{16}");
}

static void test_a_loop_writes_through_a_captured_handle(void **state) {
  check_both_ways(
      "variable v = i32[]{1}\n"
      "entry main {\n"
      "  %p = input bool[]; %h = variable name=v; %zero = constant i32[]{0}\n"
      "  %last = while %p, %zero, %h : i32[] {\n"
      "    %unused = input i32[]; %h = input handle[]; %old = read %h : i32[]\n"
      "    %new = add %old, %old; %t = assign %h, %new after=[%old]\n"
      "    %limit = constant i32[]{10}; %again = less %new, %limit; return %again, %new\n"
      "  }; return\n"
      "}",
      PLAIN, check_loop_writes);
}

static int64_t times_packed(kiln_session *session) {
  char *report;
  expect_success(kiln_session_report(session, KILN_REPORT_PROFILE, &report));
  const char *pack = strstr(report, "\"name\":\"pack\"");
  assert_non_null(pack);
  int64_t calls = strtol(strchr(strstr(pack, "\"calls\""), ':') + 1, NULL, 10);
  free(report);
  return calls;
}

static void expect_sum(kiln_session *session, const char *outputs) {
  arrays_text got;
  expect_success(try_run(session, (kiln_run_options){.profile = true}, "x=f32[64,64]{1}", &got));
  assert_string_equal(got.text, outputs);
}

static void test_a_weight_is_packed_once_for_each_swap(void **state) {
  kiln_session *session = open_session(
      "variable w mutable = f32[64,128]{1}\n"
      "entry main {\n"
      "  %x = input f32[n,64]; %h = variable name=w; %w = read %h : f32[64,128]\n"
      "  %p = dot %x, %w dtype=f32; %y = reduce %p combiner=max axes=[0,1]; return %y\n"
      "}",
      "");
  kiln_session *clone;
  expect_success(kiln_session_clone(session, &clone));
  expect_sum(session, "y=f32[1,1]{64}");
  expect_sum(clone, "y=f32[1,1]{64}");
  assert_int_equal(times_packed(session), 1);
  expect_success(try_assign(session, "w=f32[64,128]{2}"));
  expect_sum(session, "y=f32[1,1]{128}");
  expect_sum(session, "y=f32[1,1]{128}");
  assert_int_equal(times_packed(session), 2);
  expect_sum(clone, "y=f32[1,1]{64}");
  kiln_session_destroy(clone);
  kiln_session_destroy(session);
}

#define TABLE_UPDATE                                                                       \
  "%i = input i64[2]; %u = input f32[2,4]; %ok = input bool[]; %h = variable name=table\n" \
  "%old = read %h : f32[1000,4]; %new = scatter %old, %u, %i combiner=add\n"

static const char TABLE[] =
    "variable table mutable = f32[1000,4]{0}\n"
    "entry update {" TABLE_UPDATE
    "  %t = assign %h, %new; %checked = assert %ok name=\"not ok\" after=[%t]; return }\n"
    "entry preview {" TABLE_UPDATE
    "  %y = reduce %new combiner=add axes=[0,1]; return %y }\n"
    "entry total {\n"
    "  %h = variable name=table; %v = read %h : f32[1000,4]\n"
    "  %y = reduce %v combiner=add axes=[0,1]; return %y }";

static void check_updates(kiln_session *session) {
  expect_success(try_assign(session, "table=f32[1000,4]{0}"));
  expect_run(session, "i=i64[2]{3,-1} u=f32[2,4]{1} ok=bool[]{1}", "");
  expect_run_error(session, "i=i64[2]{3,3} u=f32[2,4]{5} ok=bool[]{0}", "not ok");
  expect_run_error(session, "i=i64[2]{3,1000} u=f32[2,4]{5} ok=bool[]{1}", "out of range");
  expect_call(session, "total", "", "y=f32[1,1]{8}");
}

/* The limit leaves no room for a copy of the table. */
static void test_a_scatter_updates_a_variable_in_place(void **state) {
  check_both_ways(TABLE, (kiln_session_options){.flags = "--memory_limit=8000"}, check_updates);
}

static void test_a_scatter_spares_what_others_see(void **state) {
  kiln_session *session = open_session(TABLE, "");
  check_updates(session);
  const char *inputs = "i=i64[2]{0,1} u=f32[2,4]{1} ok=bool[]{1}";
  expect_call(session, "preview", inputs, "y=f32[1,1]{16}");
  kiln_session *clone;
  expect_success(kiln_session_clone(session, &clone));
  expect_run(session, inputs, "");
  expect_call(session, "total", "", "y=f32[1,1]{16}");
  expect_call(clone, "total", "", "y=f32[1,1]{8}");
  kiln_session_destroy(clone);
  kiln_session_destroy(session);
}

static const char RECURRENT[] =
    "%h = input f32[batch,2]; %x = input f32[batch,2]\n"
    "%h_next = add %h, %x; %y = neg %h_next; return %y, %h_next";
static const kiln_session_options WITH_STATE = {.states = &(kiln_state){"h", "h_next"}, 1};

static void check_state(kiln_session *session) {
  assert_int_equal(kiln_session_signature(session, 0)->input_count, 1);
  expect_variables(session, "h=f32[1,2]{0,0}");
  expect_run(session, "x=f32[2,2]{1}", "y=f32[2,2]{-1,-1,-1,-1}");
  expect_run(session, "x=f32[2,2]{1,2,3,4}", "y=f32[2,2]{-2,-3,-4,-5}");
  expect_run_error(session, "x=f32[1,2]{1}", "variable \"h\": expected f32[batch,2], got f32[2,2]");
  expect_success(kiln_session_reset(session));
  expect_run(session, "x=f32[1,2]{7}", "y=f32[1,2]{-7,-7}");
}

static void test_a_state_takes_its_first_sizes_from_the_run(void **state) {
  check_both_ways(RECURRENT, WITH_STATE, check_state);
}

static void test_a_states_output_stays_if_it_is_asked_for(void **state) {
  kiln_session_options options = WITH_STATE;
  options.outputs = (const char *[]){"h_next"};
  options.output_count = 1;
  kiln_session *session = open_with(RECURRENT, options);
  expect_run(session, "x=f32[1,2]{1}", "h_next=f32[1,2]{1,1}");
  expect_run(session, "x=f32[1,2]{1}", "h_next=f32[1,2]{2,2}");
  kiln_session_destroy(session);
}

static void test_bad_states_are_named(void **state) {
  static const char MODEL[] = "%h = input f32[2]; %y = cast %h dtype=i32; return %y";
  const struct {
    kiln_state pair;
    const char *message;
  } cases[] = {
      {{"c", "y"}, "the state \"c\" is not an input; the inputs are: h"},
      {{"h", "z"}, "\"z\" is not an output; the outputs are: y"},
      {{"h", "y"}, "the state \"h\" is f32[2], but its output \"y\" is i32[2]"},
      {{"h", NULL}, "lacks its input or its output"},
  };
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    kiln_session *session;
    expect_error(try_open(MODEL, (kiln_session_options){.states = &cases[i].pair, 1}, &session),
                 cases[i].message);
  }
}

static const char CACHE[] =
    "%past = input f32[2,length]; %x = input f32[2,n]; %ok = input bool[]\n"
    "%present = concat %past, %x axis=1; %y = reduce %present combiner=add axes=[1]\n"
    "%checked = assert %ok name=\"not ok\" after=[%y]; return %y, %present";
static const kiln_session_options WITH_CACHE = {.states = &(kiln_state){"past", "present"}, 1};

static bool appends_in_place(kiln_session *session) {
  char *report;
  expect_success(kiln_session_report(session, KILN_REPORT_GRAPH, &report));
  bool found = strstr(report, "\"primitive\":\"append\"") != NULL;
  free(report);
  return found;
}

static void check_cache(kiln_session *session) {
  assert_true(appends_in_place(session));
  expect_variables(session, "past=f32[2,0]{}");
  expect_run(session, "x=f32[2,2]{1,2,3,4} ok=bool[]{1}", "y=f32[2,1]{3,7}");
  expect_run_error(session, "x=f32[2,1]{100} ok=bool[]{0}", "not ok");
  expect_run(session, "x=f32[2,1]{5,6} ok=bool[]{1}", "y=f32[2,1]{8,13}");
  expect_variables(session, "past=f32[2,3]{1,2,5,3,4,6}");

  kiln_session *clone;
  expect_success(kiln_session_clone(session, &clone));
  expect_run(session, "x=f32[2,1]{10} ok=bool[]{1}", "y=f32[2,1]{18,23}");
  expect_run(clone, "x=f32[2,1]{20} ok=bool[]{1}", "y=f32[2,1]{28,33}");
  expect_run(session, "x=f32[2,100]{1} ok=bool[]{1}", "y=f32[2,1]{118,123}");
  expect_variables(clone, "past=f32[2,4]{1,2,5,20,3,4,6,20}");
  kiln_session_destroy(clone);

  expect_success(try_assign(session, "past=f32[2,1]{1,2}"));
  expect_run(session, "x=f32[2,0]{} ok=bool[]{1}", "y=f32[2,1]{1,2}");
  expect_success(kiln_session_reset(session));
  expect_run(session, "x=f32[2,1]{3} ok=bool[]{1}", "y=f32[2,1]{3,3}");
}

static void test_a_growing_state(void **state) {
  check_both_ways(CACHE, WITH_CACHE, check_cache);
}

static void check_old_value_needed(kiln_session *session) {
  assert_false(appends_in_place(session));
  expect_run(session, "x=f32[1]{1}", "before=f32[0]{}");
  expect_run(session, "x=f32[1]{2}", "before=f32[1]{-1}");
  expect_variables(session, "past=f32[2]{1,2}");
}

static void test_a_growing_state_whose_old_value_is_needed(void **state) {
  check_both_ways(
      "%past = input f32[length]; %x = input f32[1]; %present = concat %past, %x\n"
      "%before = neg %past; return %before, %present",
      WITH_CACHE, check_old_value_needed);
}

/* Files */

static kiln_status *load_bytes(kiln_session *session, const char *path, uint64_t header_length,
                               const char *rest) {
  FILE *file = fopen(path, "w");
  assert_non_null(file);
  fwrite(&header_length, sizeof header_length, 1, file);
  fputs(rest, file);
  fclose(file);
  return kiln_session_load_variables(session, path);
}

static void test_saving_and_loading(void **state) {
  char *folder = make_test_folder();
  char path[MAX_ARRAYS_TEXT];
  snprintf(path, sizeof path, "%s/state.safetensors", folder);
  kiln_session *session = open_with(CACHE, WITH_CACHE);
  expect_run(session, "x=f32[2,2]{1,2,3,4} ok=bool[]{1}", "y=f32[2,1]{3,7}");
  expect_success(kiln_session_save_variables(session, path));
  expect_error(kiln_session_save_variables(session, folder), "Is a directory");

  static const char HEADER[] =
      "{\"past\":{\"dtype\":\"F32\",\"shape\":[2,2],\"data_offsets\":[0,16]}}    ";
  kiln_buffer *file;
  expect_success(kiln_buffer_map_file(path, &file));
  assert_int_equal(*(uint64_t *)file->data, strlen(HEADER));
  assert_memory_equal(file->data + sizeof(uint64_t), HEADER, strlen(HEADER));
  assert_int_equal(file->bytes, sizeof(uint64_t) + strlen(HEADER) + 4 * sizeof(float));
  kiln_buffer_release(file);

  expect_success(kiln_session_reset(session));
  expect_success(kiln_session_load_variables(session, path));
  expect_variables(session, "past=f32[2,2]{1,2,3,4}");
  kiln_session_destroy(session);
  remove_test_folder(folder);
}

#define ENTRY(name, dtype, shape, offsets) \
  "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

static void test_damaged_files_change_nothing(void **state) {
  static const char *const cases[][2] = {
      {"{", "is not JSON"},
      {"[]", "is not an object"},
      {"{\"v\":1}", "lacks its dtype"},
      {"{" ENTRY("v", "U8", "[4]", "[0,5]") "}", "may be cut short"},
      {"{" ENTRY("v", "U8", "[4]", "[-1,3]") "}", "outside the file"},
      {"{" ENTRY("v", "U8", "[3]", "[0,4]") "}", "do not match its shape"},
      {"{" ENTRY("v", "U8", "[-4]", "[0,4]") "}", "negative size"},
      {"{" ENTRY("v", "U8", "[4.0]", "[0,4]") "}", "not an integer"},
      {"{" ENTRY("v", "F8_E5M2", "[4]", "[0,4]") "}", "unsupported type F8_E5M2"},
      {"{" ENTRY("v", "I8", "[4]", "[0,4]") "}", "expected u8[?], got i8[4]"},
      {"{" ENTRY("v", "U8", "[2]", "[0,2]") "," ENTRY("w", "U8", "[2]", "[2,4]") "}",
       "unknown variable \"w\""},
  };
  char *folder = make_test_folder();
  char path[MAX_ARRAYS_TEXT];
  char content[MAX_ARRAYS_TEXT];
  snprintf(path, sizeof path, "%s/state.safetensors", folder);
  kiln_session *session = open_session(
      "variable v mutable = u8[1]{7}\n"
      "entry main { %h = variable name=v; %y = read %h : u8[n]; return %y }",
      "");
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    snprintf(content, sizeof content, "%sABCD", cases[i][0]);
    expect_error(load_bytes(session, path, strlen(cases[i][0]), content), cases[i][1]);
  }
  expect_error(load_bytes(session, path, 3, "{}"), "not a safetensors file");
  expect_error(load_bytes(session, path, UINT64_MAX, "{}"), "not a safetensors file");
  expect_variables(session, "v=u8[1]{7}");

  static const char GOOD[] =
      "{\"__metadata__\":{\"a\":\"b\"}," ENTRY("v", "U8", "[2]", "[0,2]") "}AB";
  expect_success(load_bytes(session, path, strlen(GOOD) - 2, GOOD));
  expect_variables(session, "v=u8[2]{65,66}");
  kiln_session_destroy(session);
  remove_test_folder(folder);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_a_failed_run_changes_nothing),
      cmocka_unit_test(test_assign_is_all_or_nothing),
      cmocka_unit_test(test_a_write_may_change_the_shape),
      cmocka_unit_test(test_a_read_sees_a_write_through_another_handle),
      cmocka_unit_test(test_a_listed_variable_never_becomes_a_constant),
      cmocka_unit_test(test_a_loop_writes_through_a_captured_handle),
      cmocka_unit_test(test_a_weight_is_packed_once_for_each_swap),
      cmocka_unit_test(test_a_scatter_updates_a_variable_in_place),
      cmocka_unit_test(test_a_scatter_spares_what_others_see),
      cmocka_unit_test(test_a_state_takes_its_first_sizes_from_the_run),
      cmocka_unit_test(test_a_states_output_stays_if_it_is_asked_for),
      cmocka_unit_test(test_bad_states_are_named),
      cmocka_unit_test(test_a_growing_state),
      cmocka_unit_test(test_a_growing_state_whose_old_value_is_needed),
      cmocka_unit_test(test_saving_and_loading),
      cmocka_unit_test(test_damaged_files_change_nothing),
  };
  return RUN_TESTS(tests);
}
