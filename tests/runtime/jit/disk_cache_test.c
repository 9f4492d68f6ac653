#include "runtime/jit/disk_cache.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/support/log.h"
#include "tests/support/session.h"

static kiln_arena arena;

static const char MODEL[] = "%x = input f32[2]; %y = neg %x; return %y";

/* --verify_ir leaves whole programs out of the cache, so that these tests see only its kernels. */
static const char *flags_for(const char *folder, const char *more) {
  return kiln_format(&arena, "--verify_ir --persistent_cache_directory=%s/a/cache %s", folder,
                     more);
}

/* Kernels leave the process with their last session, so each call is like a new process. */
static int64_t count_compilations(const char *folder, const char *more_flags) {
  kiln_session *session = open_session(MODEL, flags_for(folder, more_flags));
  expect_run(session, "x=f32[2]{1,2}", "y=f32[2]{-1,-2}");
  int64_t compilations = stat_of(session, "compilations");
  assert_int_equal(compilations + stat_of(session, "cache_loads"), 1);
  kiln_session_destroy(session);
  return compilations;
}

static const char *only_file(const char *folder) {
  glob_t found;
  assert_int_equal(glob(kiln_format(&arena, "%s/a/cache/*", folder), 0, NULL, &found), 0);
  assert_int_equal(found.gl_pathc, 1);
  const char *path = kiln_format(&arena, "%s", found.gl_pathv[0]);
  globfree(&found);
  return path;
}

static void test_a_damaged_entry_is_a_miss(void **state) {
  char *folder = make_test_folder();
  assert_int_equal(count_compilations(folder, ""), 1);
  assert_int_equal(count_compilations(folder, ""), 0);

  assert_int_equal(truncate(only_file(folder), 100), 0);
  assert_int_equal(count_compilations(folder, "--persistent_cache_read_only"), 1);
  assert_int_equal(count_compilations(folder, ""), 1);
  assert_int_equal(count_compilations(folder, "--persistent_cache_read_only"), 0);

  FILE *file = fopen(only_file(folder), "r+");
  assert_non_null(file);
  fputc('!', file);
  fclose(file);
  assert_int_equal(count_compilations(folder, ""), 1);
  assert_int_equal(truncate(only_file(folder), 0), 0);
  assert_int_equal(count_compilations(folder, ""), 1);
  remove_test_folder(folder);
}

static void test_a_kernel_already_in_the_process_is_stored(void **state) {
  char *folder = make_test_folder();
  kiln_session *uncached = open_session(MODEL, "");
  kiln_session_destroy(open_session(MODEL, flags_for(folder, "")));
  kiln_session_destroy(uncached);
  assert_int_equal(count_compilations(folder, ""), 0);
  remove_test_folder(folder);
}

static kiln_digest key_of(const char *text) {
  kiln_digest key = kiln_cache_key_start();
  kiln_digest_text(&key, text);
  return key;
}

static void store(const kiln_flags *flags, kiln_digest key) {
  expect_success(
      kiln_cache_store_entry(flags, key, KILN_ENTRY_KERNEL, &(kiln_piece){"code", 4}, 1));
}

static bool has_entry(const kiln_flags *flags, const char *text) {
  kiln_buffer *loaded;
  expect_success(kiln_cache_load_entry(flags, key_of(text), KILN_ENTRY_KERNEL, &loaded));
  if (loaded == NULL) return false;
  assert_int_equal(loaded->bytes, 4);
  assert_memory_equal(loaded->data, "code", 4);
  kiln_buffer_release(loaded);
  return true;
}

static void test_the_budget_drops_the_least_recently_used(void **state) {
  enum { ENTRY_BYTES = 12, CLOCK_TICK_MICROSECONDS = 20000 };
  char *folder = make_test_folder();
  kiln_flags flags = {.persistent_cache_directory = folder,
                      .persistent_cache_bytes = (int64_t)2 * ENTRY_BYTES};
  const char *foreign = kiln_format(&arena, "%s/notes.kernel", folder);
  expect_success(kiln_replace_file(foreign, &(kiln_piece){MODEL, sizeof MODEL}, 1, S_IRWXU));
  store(&flags, key_of("first"));
  store(&flags, key_of("second"));
  usleep(CLOCK_TICK_MICROSECONDS);
  assert_true(has_entry(&flags, "first"));
  assert_false(has_entry(&flags, "third"));
  store(&flags, key_of("third"));
  kiln_cache_trim(&flags);
  assert_true(has_entry(&flags, "first"));
  assert_false(has_entry(&flags, "second"));
  assert_true(has_entry(&flags, "third"));
  assert_int_equal(access(foreign, F_OK), 0);
  remove_test_folder(folder);
}

static void test_what_others_can_write_is_not_run(void **state) {
  char *folder = make_test_folder();
  assert_int_equal(count_compilations(folder, ""), 1);
  assert_int_equal(chmod(only_file(folder), DEFFILEMODE), 0);
  assert_int_equal(count_compilations(folder, ""), 1);
  assert_int_equal(chmod(kiln_format(&arena, "%s/a/cache", folder), S_IRWXU | S_IWOTH), 0);
  kiln_session *session;
  expect_error(try_open(MODEL, (kiln_session_options){.flags = flags_for(folder, "")}, &session),
               "other users can write");
  remove_test_folder(folder);
}

/* An entry with a right checksum and no code in it cannot be linked. */
static void plant_unlinkable_entry(const char *folder) {
  enum { HALF_KEY_DIGITS = 16, HEXADECIMAL = 16 };
  assert_int_equal(count_compilations(folder, ""), 1);
  const char *name = strrchr(only_file(folder), '/') + 1;
  const char *high = kiln_format(&arena, "%.*s", HALF_KEY_DIGITS, name);
  kiln_digest key = {strtoull(name + HALF_KEY_DIGITS, NULL, HEXADECIMAL),
                     strtoull(high, NULL, HEXADECIMAL)};
  kiln_flags flags = {.persistent_cache_directory = kiln_format(&arena, "%s/a/cache", folder),
                      .persistent_cache_bytes = INT64_MAX};
  store(&flags, key);
}

static void test_a_failed_compilation_falls_back_unless_strict(void **state) {
  char *folder = make_test_folder();
  plant_unlinkable_entry(folder);
  kiln_session *session;
  expect_error(try_open(MODEL, (kiln_session_options){.flags = flags_for(folder, "")}, &session),
               "cannot compile cluster_0");

  heard_log log = {0};
  session = open_with(MODEL, logging_to(&log, flags_for(folder, "--enable_lazy_compilation")));
  expect_heard(&log, "warning: cannot compile cluster_0, which will run op by op: a kernel");
  for (int run = 1; run <= 3; run++) {
    expect_run(session, "x=f32[2]{1,2}", "y=f32[2]{-1,-2}");
    assert_int_equal(stat_of(session, "fallbacks"), run);
    assert_int_equal(stat_of(session, "failed_compilations"), 1);
  }
  assert_int_equal(log.warning_count, 1);
  kiln_session_destroy(session);
  remove_test_folder(folder);
}

static void expect_log(const char *folder, int warning_count, const char *part_of_line) {
  heard_log log = {0};
  kiln_session_destroy(open_with(MODEL, logging_to(&log, flags_for(folder, ""))));
  expect_heard(&log, part_of_line);
  assert_int_equal(log.warning_count, warning_count);
}

static void test_the_host_hears_how_the_cache_served(void **state) {
  char *folder = make_test_folder();
  expect_log(folder, 0, "1 compiled, 0 from the persistent cache");
  expect_log(folder, 0, "0 compiled, 1 from the persistent cache");
  const char *entry = only_file(folder);
  assert_int_equal(truncate(entry, 100), 0);
  expect_log(folder, 1, kiln_format(&arena, "1 of 1 kernels: cannot use %s: it is damaged", entry));
  assert_int_equal(chmod(entry, DEFFILEMODE), 0);
  expect_log(folder, 1, "only you or root can write");
  assert_int_equal(unlink(entry), 0);
  assert_int_equal(mkdir(entry, S_IRWXU), 0);
  expect_log(folder, 1, "cannot write");
  remove_test_folder(folder);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_a_damaged_entry_is_a_miss),
      cmocka_unit_test(test_a_kernel_already_in_the_process_is_stored),
      cmocka_unit_test(test_the_budget_drops_the_least_recently_used),
      cmocka_unit_test(test_what_others_can_write_is_not_run),
      cmocka_unit_test(test_the_host_hears_how_the_cache_served),
      cmocka_unit_test(test_a_failed_compilation_falls_back_unless_strict),
  };
  int result = RUN_TESTS(tests);
  kiln_arena_release(&arena);
  return result;
}
