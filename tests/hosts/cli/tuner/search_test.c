/* The search of `kiln tune`, on real sessions with made-up times. */
#include "hosts/cli/tuner/search.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/session.h"

static const char PRODUCTS[] =
    "%x = input f32[batch,4]; %w = constant f32[4,8]{0.5}; %v = constant f32[8,4]{0.5}\n"
    "%a = dot %x, %w dtype=f32 origins=[MatMul \"layer#1\"]; %t = tanh %a\n"
    "%y = dot %t, %v dtype=f32 origins=[MatMul \"second\"]; return %y";

/* What each flag multiplies a run's time by, round after round; the last factor repeats. */
typedef struct effect {
  const char *flag;
  double factors[8];
  int round;
} effect;

static effect *effects;

static double scripted_time(const contestant *runner, double seconds) {
  double time = 1;
  for (effect *each = effects; each->flag != NULL; each++) {
    if (strstr(runner->flags, each->flag) == NULL) continue;
    time *= each->factors[each->round];
    bool has_next = each->round + 1 < KILN_COUNT_OF(each->factors);
    if (has_next && each->factors[each->round + 1] > 0) each->round++;
  }
  return time;
}

typedef struct trial {
  char *folder;
  char *model_path;
  job_arguments arguments;
  search state;
} trial;

static void start_trial(trial *test, const char *model, const char *size, effect *script) {
  effects = script;
  *test = (trial){make_test_folder()};
  test->model_path = format_text("%s/model.kiln", test->folder);
  FILE *file = fopen(test->model_path, "w");
  fputs(model, file);
  fclose(file);
  test->arguments.model.path = test->model_path;
  append_flag(&test->arguments.model.flags, "threads", "4");
  push_string(&test->arguments.inputs.dimensions, size);
  test->state = start_search(&test->arguments, scripted_time);
}

static void finish_trial(trial *test) {
  finish_search(&test->state);
  free_job_arguments(&test->arguments);
  free(test->model_path);
  remove_test_folder(test->folder);
}

static void expect_verdict(trial *test, const char *flag, char *value, const char *expected) {
  char *verdict = try_candidate(&test->state, &(candidate){flag, value}, 1);
  assert_string_equal(verdict + strspn(verdict, " "), expected);
  free(verdict);
}

/* As a user would open it, with the saved file as KILN_FLAGS. */
static kiln_session *open_tuned(const trial *test) {
  char *path = format_text("%s/kiln.flags", test->folder);
  save_flags(&test->state, path);
  setenv("KILN_FLAGS", path, 1);
  kiln_session *session = NULL;
  expect_success(kiln_session_create(test->model_path, NULL, &session));
  reset_flags_in_environment();
  free(path);
  return session;
}

static void test_winners_build_on_each_other_and_reach_the_file(void **state) {
  trial test;
  start_trial(&test, PRODUCTS, "batch=4",
              (effect[]){{"--replicas=2", {0.5}}, {"--winograd", {2}}, {"--auto_jit", {0.8}}, {0}});
  expect_verdict(&test, REPLICAS_FLAG, "2", "500 ms against 1000 ms, kept");
  expect_verdict(&test, "winograd", "false", "1000 ms against 500 ms");
  expect_verdict(&test, "auto_jit", "-1", "400 ms against 500 ms, kept");
  assert_string_equal(test.state.best.flags, "--replicas=2\n--auto_jit=-1\n");
  assert_true(measure_speedup(&test.state, 1) == 2.5);
  assert_int_equal(stat_of(test.state.best.job.session, "clusters"), 0);

  kiln_session *tuned = open_tuned(&test);
  expect_run(tuned, "x=f32[2,4]{0}", "y=f32[2,4]{0,0,0,0,0,0,0,0}");
  assert_int_equal(stat_of(tuned, "threads"), 4);
  assert_int_equal(stat_of(tuned, "clusters"), 0);
  assert_int_equal(stat_of(tuned, "replicated_runs"), 1);
  kiln_session_destroy(tuned);
  finish_trial(&test);
}

/* Each challenger is twice as fast, if only the steps that it changes are timed. */
static double halving_time(const contestant *runner, double seconds) {
  assert_non_null(runner->untimed_steps);
  return 1.0 / (1 << stat_of(runner->job.session, "onednn_ops"));
}

static void test_choices_add_up(void **state) {
  trial test;
  start_trial(&test, PRODUCTS, "batch=4", (effect[]){{0}});
  test.state.measure = halving_time;
  expect_verdict(&test, CHOICES_FLAG, "dot:f32:nx4:4x8:nx8/form=onednn",
                 "500 ms against 1000 ms, kept");
  expect_verdict(&test, CHOICES_FLAG, "dot:f32:nx8:8x4:nx4/vectors=1", "500 ms against 500 ms");
  expect_verdict(&test, CHOICES_FLAG, "dot:f32:nx8:8x4:nx4/form=onednn",
                 "250 ms against 500 ms, kept");
  kiln_session *tuned = open_tuned(&test);
  assert_int_equal(stat_of(tuned, "onednn_ops"), 2);
  kiln_session_destroy(tuned);
  finish_trial(&test);
}

static void test_noise_is_not_kept(void **state) {
  trial test;
  start_trial(&test, PRODUCTS, "batch=4",
              (effect[]){{"--tile_vectors=2", {0.97}},
                         {"--tile_vectors=3", {0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 1.01}},
                         {"--tile_vectors=4", {0.1, 0.99}},
                         {0}});
  expect_verdict(&test, "tile_vectors", "2", "970 ms against 1000 ms");
  expect_verdict(&test, "tile_vectors", "3", "500 ms against 1000 ms");
  expect_verdict(&test, "tile_vectors", "4", "990 ms against 1000 ms");
  assert_string_equal(test.state.best.flags, "");
  finish_trial(&test);
}

static void test_speed_excuses_no_fault(void **state) {
  trial test;
  start_trial(&test,
              "%x = input f32[batch]; %tiny = constant f32[]{1e-39}; %y = mul %x, %tiny\n"
              "%all = reduce %y combiner=max axes=[0]; return %all",
              "batch=4", (effect[]){{"--", {0.1}}, {0}});
  expect_verdict(&test, "flush_denormals", "true", "changes the output \"all\"");
  char *verdict = try_candidate(&test.state, &(candidate){"memory_limit", "1"}, 1);
  assert_non_null(strstr(verdict, "failed: "));
  free(verdict);
  expect_verdict(&test, REPLICAS_FLAG, "2", "these inputs run whole");
  assert_string_equal(test.state.best.flags, "");
  finish_trial(&test);
}

static bool proposes(const candidate_list *candidates, const char *label) {
  for (size_t i = 0; i < candidates->count; i++) {
    if (strcmp(candidates->items[i].label, label) == 0) return true;
  }
  return false;
}

static void test_replicas_divide_the_threads(void **state) {
  trial test;
  start_trial(&test, PRODUCTS, "batch=4", (effect[]){{0}});
  candidate_list candidates = list_candidates(&test.state.best.job, "--threads=4");
  assert_true(proposes(&candidates, "--replicas=2") && proposes(&candidates, "--replicas=4"));
  assert_false(proposes(&candidates, "--replicas=3") || proposes(&candidates, "--threads=2"));
  free_candidates(&candidates);
  finish_trial(&test);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_winners_build_on_each_other_and_reach_the_file),
      cmocka_unit_test(test_choices_add_up),
      cmocka_unit_test(test_noise_is_not_kept),
      cmocka_unit_test(test_speed_excuses_no_fault),
      cmocka_unit_test(test_replicas_divide_the_threads),
  };
  return RUN_TESTS(tests);
}
