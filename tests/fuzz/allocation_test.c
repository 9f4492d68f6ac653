/* Lives through a session while one allocation fails, or all from that one on. Each call must give
   the right result or KILN_OUT_OF_MEMORY. Under ASan, this also finds what such a call leaks. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/text.h"
#include "tests/fuzz/allocators.h"
#include "tests/support/session.h"

/* Under ASan each item of an arena is an allocation, and there are too many to try them all. */
#ifdef __SANITIZE_ADDRESS__
enum { MAX_TRIALS = 40 };
#else
enum { MAX_TRIALS = 1000 };
#endif

static const char MODEL[] =
    "variable total = f32[2]{1, 2}\n"
    "%x = input f32[n,2]\n"
    "%w = constant f32[2,2]{1, 2, 3, 4}\n"
    "%product = dot %x, %w dtype=f32\n"
    "%running = scan %product combiner=add axis=0\n"
    "%sum = reduce %running combiner=add axes=[0]\n"
    "%flat = reshape %sum shape=[2]\n"
    "%handle = variable name=total\n"
    "%old = read %handle : f32[2]\n"
    "%new = add %old, %flat\n"
    "%written = assign %handle, %new after=[%old]\n"
    "return %new\n";

typedef struct life {
  const char *model_path;
  const char *variables_path;
  const char *flags;
  kiln_session *session;
  kiln_session *clone;
} life;

static kiln_status *add_row(kiln_session *session, float expected) {
  const kiln_array input = {"x", KILN_F32, 2, (const int64_t[]){1, 2}, (const float[]){1, 1}};
  kiln_run_options options = {sizeof options, .profile = true};
  kiln_array *output;
  KILN_RETURN_IF_ERROR(kiln_session_run(session, &options, &input, 1, &output));
  assert_true(((const float *)output->data)[0] == expected);
  kiln_array_destroy(output);
  return NULL;
}

static kiln_status *read_total(kiln_session *session, float expected) {
  kiln_array *total;
  KILN_RETURN_IF_ERROR(kiln_session_read_variables(session, &total));
  assert_true(((const float *)total->data)[0] == expected);
  kiln_array_destroy(total);
  return NULL;
}

static kiln_status *load(life *now) {
  kiln_session_options options = {sizeof options, .threads = 2, .flags = now->flags};
  return kiln_session_create(now->model_path, &options, &now->session);
}

static kiln_status *run(life *now) {
  return add_row(now->session, 5);
}

static kiln_status *save(life *now) {
  return kiln_session_save_variables(now->session, now->variables_path);
}

static kiln_status *run_again(life *now) {
  return add_row(now->session, 9);
}

static kiln_status *restore(life *now) {
  return kiln_session_load_variables(now->session, now->variables_path);
}

static kiln_status *make_clone(life *now) {
  return kiln_session_clone(now->session, &now->clone);
}

static kiln_status *read_clone(life *now) {
  return read_total(now->clone, 5);
}

static kiln_status *report(life *now) {
  char *json = NULL;
  KILN_RETURN_IF_ERROR(
      kiln_session_report(now->session, KILN_REPORT_GRAPH | KILN_REPORT_PROFILE, &json));
  assert_non_null(strstr(json, "\"stats\""));
  free(json);
  return NULL;
}

typedef kiln_status *call(life *now);
static call *const WHOLE_LIFE[] = {load,       run,        save,   run_again, restore,
                                   make_clone, read_clone, report, NULL};

/* A call that has failed must work once there is memory again. Gives the count of allocations. */
static int64_t live(life now, call *const *calls, int64_t spared, int64_t failures) {
  fail_allocations(spared, failures);
  for (int i = 0; calls[i] != NULL; i++) {
    kiln_status *status = calls[i](&now);
    if (status == NULL) continue;
    allow_allocations();
    if (kiln_status_code(status) != KILN_OUT_OF_MEMORY) {
      fail_msg("call %d, allocation %" PRId64 ": %s", i, spared, kiln_status_message(status));
    }
    kiln_status_destroy(status);
    expect_success(calls[i](&now));
  }
  kiln_session_destroy(now.clone);
  kiln_session_destroy(now.session);
  return allow_allocations();
}

static void live_through_failures(const char *model, const char *flags, call *const *calls) {
  kiln_arena arena = {0};
  char *folder = make_test_folder();
  life start = {kiln_format(&arena, "%s/model", folder), kiln_format(&arena, "%s/saved", folder),
                flags};
  FILE *file = fopen(start.model_path, "w");
  assert_non_null(file);
  fputs(model, file);
  fclose(file);

  int64_t count = live(start, calls, 0, 0);
  assert_true(count > 0);
  for (int64_t spared = 0; spared < count; spared += kiln_ceil_divide(count, MAX_TRIALS)) {
    live(start, calls, spared, 1);
    live(start, calls, spared, INT64_MAX);
  }
  remove_test_folder(folder);
  kiln_arena_release(&arena);
}

static void a_whole_life(void **state) {
  static const char *const FLAGS[] = {"--auto_jit=-1", "--enable_lazy_compilation=false",
                                      "--async_compilation"};
  kiln_session *holder = open_session(MODEL, ""); /* Its kernels are not compiled again. */
  for (int i = 0; i < KILN_COUNT_OF(FLAGS); i++) {
    live_through_failures(MODEL, FLAGS[i], WHOLE_LIFE);
  }
  kiln_session_destroy(holder);
}

static void compiling_a_kernel(void **state) {
  live_through_failures("%x = input f32[]; %y = neg %x; return %y",
                        "--enable_lazy_compilation=false", (call *const[]){load, NULL});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_whole_life),
      cmocka_unit_test(compiling_a_kernel),
  };
  return RUN_TESTS(tests);
}
