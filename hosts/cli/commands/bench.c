/* kiln bench */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/commands/commands.h"
#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/profile.h"
#include "hosts/cli/measure/scaling.h"
#include "hosts/cli/measure/timing.h"
#include "hosts/cli/measure/weight_error.h"

enum { SECONDS = 0x100, WARM_UP, CALLERS, JSON, PROFILE, PREDICT, TRACE, COMPILED };
enum { MAX_CALLERS = 1024, MAX_THREADS = 256 };

static const struct argp_option OPTIONS[] = {
    {"seconds", SECONDS, "SECONDS", 0, "How long to time (default 3)"},
    {"warm-up", WARM_UP, "SECONDS", 0, "How long to run before that (default 0.5)"},
    {"callers", CALLERS, "NUMBER", 0, "How many threads call at once (default 1)"},
    {"json", JSON, NULL, 0, "Print the results as JSON"},
    {"profile", PROFILE, NULL, 0, "Time each kernel, against this machine's limits"},
    {"predict", PREDICT, "THREADS", 0,
     "Profile, and simulate this many threads (default 16), or 0"},
    {"trace", TRACE, "FILE", 0, "Profile, and write an average run for Perfetto"},
    COMPILED_OPTION(COMPILED),
    {0},
};

typedef struct bench_arguments {
  job_arguments job;
  double seconds;
  double warm_up_seconds;
  size_t callers;
  bool as_json;
  bool profiles;
  size_t predicted_threads;
  const char *trace_path;
} bench_arguments;

static error_t parse_option(int key, char *value, struct argp_state *state) {
  bench_arguments *arguments = state->input;
  switch (key) {
    case ARGP_KEY_INIT:
      state->child_inputs[0] = &arguments->job;
      return 0;
    case SECONDS:
      arguments->seconds = parse_seconds("--seconds", value);
      return 0;
    case WARM_UP:
      arguments->warm_up_seconds = strcmp(value, "0") == 0 ? 0 : parse_seconds("--warm-up", value);
      return 0;
    case CALLERS:
      arguments->callers = parse_integer("--callers", value, 1, MAX_CALLERS);
      return 0;
    case JSON:
      arguments->as_json = true;
      return 0;
    case PROFILE:
      arguments->profiles = true;
      return 0;
    case PREDICT:
      arguments->profiles = true;
      arguments->predicted_threads = parse_integer("--predict", value, 0, MAX_THREADS);
      return 0;
    case COMPILED:
      arguments->job.model.is_compiled = true;
      return 0;
    case TRACE:
      arguments->profiles = true;
      arguments->trace_path = value;
      return 0;
    default:
      return ARGP_ERR_UNKNOWN;
  }
}

/* getrusage would count the memory of the program that started this one. */
static json_int_t peak_memory_bytes(void) {
  const char key[] = "VmHWM:";
  FILE *status = fopen("/proc/self/status", "r");
  if (status == NULL) fail("cannot read /proc/self/status: %s", strerror(errno));
  json_int_t kibibytes = 0;
  char line[BUFSIZ];
  while (fgets(line, sizeof line, status) != NULL) {
    if (strncmp(line, key, strlen(key)) == 0) kibibytes = strtoll(line + strlen(key), NULL, 10);
  }
  fclose(status);
  return kibibytes * 1024;
}

static json_t *measure(const model_job *job, const bench_arguments *arguments) {
  double first_seconds = time_job(job, 1, 0).median;
  if (arguments->warm_up_seconds > 0) time_job(job, arguments->callers, arguments->warm_up_seconds);
  run_times times = time_job(job, arguments->callers, arguments->seconds);

  json_t *results = read_report(job->session, 0);
  const struct {
    const char *key;
    json_t *value;
  } fields[] = {
      {"first_run_seconds", json_real(first_seconds)},
      {"callers", json_integer((json_int_t)arguments->callers)},
      {"runs", json_integer((json_int_t)times.runs)},
      {"median_seconds", json_real(times.median)},
      {"p90_seconds", json_real(times.p90)},
      {"p99_seconds", json_real(times.p99)},
      {"runs_per_second", json_real(times.runs_per_second)},
      {"peak_memory_bytes", json_integer(peak_memory_bytes())},
  };
  for (size_t i = 0; i < COUNT_OF(fields); i++) {
    json_object_set_new(results, fields[i].key, fields[i].value);
  }
  return results;
}

static void print_results(const json_t *results) {
  const json_t *stats = json_object_get(results, "stats");
  printf("load and compile  %.3f s\n", number_at(stats, "load_seconds"));
  printf("compile alone     %.3f s for ", number_at(stats, "compile_seconds"));
  print_count((size_t)number_at(stats, "kernels"), "distinct kernel");
  printf("\nfirst run         %.4g ms\n", number_at(results, "first_run_seconds") * 1e3);
  printf("latency           %.4g ms median, %.4g ms p90, %.4g ms p99, over %.0f runs\n",
         number_at(results, "median_seconds") * 1e3, number_at(results, "p90_seconds") * 1e3,
         number_at(results, "p99_seconds") * 1e3, number_at(results, "runs"));
  printf("throughput        %.1f runs/s with ", number_at(results, "runs_per_second"));
  print_count((size_t)number_at(results, "callers"), "caller");
  fputs(" and up to ", stdout);
  print_count((size_t)number_at(stats, "threads"), "thread");
  printf(" a run\npeak memory       %.0f MB\n", number_at(results, "peak_memory_bytes") / 1e6);
  const json_t *errors = json_object_get(results, "weight_errors");
  if (errors != NULL) print_weight_errors(errors, results);
  const json_t *profile = json_object_get(results, "profile");
  if (profile != NULL) print_profile(profile);
  const json_t *prediction = json_object_get(results, "prediction");
  if (prediction != NULL) print_scaling(prediction);
}

void bench_command(int argument_count, char **argument_list) {
  const struct argp_child children[] = {{job_parser()}, {0}};
  const struct argp parser = {OPTIONS, parse_option, NULL,
                              "Measures a model's latency, throughput and memory.", children};
  bench_arguments arguments = {
      .seconds = 3, .warm_up_seconds = 0.5, .callers = 1, .predicted_threads = 16};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, &arguments);

  model_job job = start_job(&arguments.job);
  json_t *results = measure(&job, &arguments);
  if (arguments.profiles) {
    json_object_set_new(results, "profile", measure_profile(&job, arguments.seconds));
  }
  if (arguments.profiles && arguments.predicted_threads > 0) {
    json_object_set_new(results, "prediction",
                        predict_scaling(&job, &arguments.job.model, arguments.predicted_threads,
                                        arguments.seconds));
  }
  /* A compiled file no longer has the original numbers to compare with. */
  if (converts_numbers(results) && !arguments.job.model.is_compiled) {
    json_object_set_new(results, "weight_errors",
                        measure_weight_errors(&job, &arguments.job.model));
  }
  if (arguments.as_json) {
    print_json(results);
  } else {
    print_results(results);
  }
  if (arguments.trace_path != NULL) {
    write_trace(json_object_get(results, "profile"), arguments.trace_path);
  }
  json_decref(results);
  finish_job(&job);
  free_job_arguments(&arguments.job);
}
