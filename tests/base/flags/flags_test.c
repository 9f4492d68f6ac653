#include "base/flags/flags.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/support/manual.h"
#include "tests/support/test.h"

static kiln_arena arena;
static kiln_flags flags;

static void parse_text(void *text) {
  flags = kiln_flags_default(&arena);
  kiln_flags_parse(&arena, text, &flags);
}

static kiln_status *parse(const char *text) {
  return kiln_attempt(parse_text, (void *)text);
}

static kiln_status *parse_file(const char *content, size_t bytes) {
  char path[] = "/tmp/kiln_flags_XXXXXX";
  int file = mkstemp(path);
  assert_int_equal(write(file, content, bytes), bytes);
  close(file);
  kiln_status *status = parse(path);
  unlink(path);
  return status;
}

static void test_defaults(void **state) {
  expect_success(parse(" \n"));
  assert_int_equal(flags.auto_jit, KILN_AUTO_JIT_ON);
  assert_int_equal(flags.min_cluster_size, 1);
  assert_int_equal(flags.max_cluster_size, INT64_MAX);
  assert_int_equal(flags.ops_to_cluster.count, 0);
  assert_true(flags.enable_lazy_compilation);
  assert_string_equal(flags.dump_to, "");
}

static void test_every_kind_of_value(void **state) {
  expect_success(
      parse("--auto_jit=fusible --fast_math --enable_lazy_compilation=False "
            "--contractions=jit --threads=3 --ops_to_cluster=Add,,Tanh"));
  assert_int_equal(flags.auto_jit, KILN_AUTO_JIT_FUSIBLE);
  assert_true(flags.fast_math);
  assert_false(flags.enable_lazy_compilation);
  assert_int_equal(flags.contractions, KILN_CONTRACTIONS_JIT);
  assert_int_equal(flags.threads, 3);
  assert_int_equal(flags.ops_to_cluster.count, 2);
  assert_string_equal(flags.ops_to_cluster.items[1], "Tanh");
}

static void test_last_repeat_wins_under_either_name(void **state) {
  expect_success(
      parse("--auto_jit=2 --tf_xla_auto_jit=-1 --tf_xla_cpu_global_jit "
            "--ops_to_cluster=Add --ops_to_cluster="));
  assert_int_equal(flags.auto_jit, KILN_AUTO_JIT_OFF);
  assert_int_equal(flags.ops_to_cluster.count, 0);
}

static void test_quotes(void **state) {
  expect_success(parse("--dump_to='a \\b=\"' --tuned_on=\"c \\\"d\\\\\""));
  assert_string_equal(flags.dump_to, "a \\b=\"");
  assert_string_equal(flags.tuned_on, "c \"d\\");
  expect_error(parse("--dump_to='a"), "the closing ' is missing");
  expect_error(parse("--dump_to=\"a\\"), "the closing \" is missing");
}

static void test_files(void **state) {
  static const char from_windows[] = "\xEF\xBB\xBF--threads=2\r\n--dump_to=out\r\n";
  expect_success(parse_file(from_windows, strlen(from_windows)));
  assert_int_equal(flags.threads, 2);
  assert_string_equal(flags.dump_to, "out");
  expect_success(parse_file("", 0));
  static const uint_least16_t from_powershell[] = u"\uFEFF--dump_to=\u00E4\U0001F525\r\n";
  size_t bytes = sizeof from_powershell - sizeof from_powershell[0];
  expect_success(parse_file((const char *)from_powershell, bytes));
  assert_string_equal(flags.dump_to, "\u00E4\U0001F525");
  expect_error(parse_file((const char *)from_powershell, bytes - 1), "cut short");
  expect_error(parse_file("-\0-\0", 4), "is not UTF-8 text");
  expect_error(parse("/"), "it is a folder");
  expect_error(parse("/no/such/flags"), "cannot read /no/such/flags");
}

static void test_mistakes(void **state) {
  expect_error(parse("--nope"), "unknown flag --nope");
  expect_error(parse("--tf_xla_min_clustr_size=2"), "the nearest is --min_cluster_size");
  expect_error(parse("--min_cluster_size=2x"), "expected a whole number or none, got \"2x\"");
  expect_error(parse("--threads=-1"), "got \"-1\"");
  expect_error(parse("--threads=99999999999999999999"), "expected a whole number");
  expect_error(parse("--threads 2"), "--threads needs a value");
  expect_error(parse("--fast_math=maybe"), "expected true or false");
  expect_error(parse("--auto_jit=3"), "expected -1, 0, 1, 2 or fusible");
  expect_error(parse("--fast_math threads=2"), "got \"threads=2\"");
}

static const char *flag_table(void) {
  kiln_text text = {&arena};
  kiln_text_print(&text, "| Flag | Type | Default | Meaning |\n|---|---|---|---|\n");
  for (size_t i = 0; kiln_flag_at(i) != NULL; i++) {
    const kiln_flag *flag = kiln_flag_at(i);
    kiln_text_print(&text, "| `--%s` | %s | %s | %s |\n", flag->name, flag->type,
                    flag->default_value, flag->help);
  }
  return text.bytes;
}

static void test_manual_is_current(void **state) {
  expect_manual_to_end_with("docs/flags.md", "| Flag |", flag_table());
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_defaults),
      cmocka_unit_test(test_every_kind_of_value),
      cmocka_unit_test(test_last_repeat_wins_under_either_name),
      cmocka_unit_test(test_quotes),
      cmocka_unit_test(test_files),
      cmocka_unit_test(test_mistakes),
      cmocka_unit_test(test_manual_is_current),
  };
  int result = RUN_TESTS(tests);
  kiln_arena_release(&arena);
  return result;
}
