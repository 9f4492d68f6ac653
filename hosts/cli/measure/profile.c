#include "hosts/cli/measure/profile.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "hosts/cli/arrays/array.h"
#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/peak_rates.h"
#include "hosts/cli/measure/timing.h"
#include "hosts/cli/support/output_file.h"

enum { SHOWN_STEPS = 40 };

static json_t *read_steps(kiln_session *session) {
  json_t *report = read_report(session, KILN_REPORT_PROFILE);
  json_t *steps = json_incref(json_object_get(report, "profile"));
  json_decref(report);
  return steps;
}

static bool is_same_step(const json_t *step, const json_t *other) {
  return json_equal(json_object_get(step, "node"), json_object_get(other, "node")) &&
         json_equal(json_object_get(step, "name"), json_object_get(other, "name"));
}

const json_t *find_step(const json_t *steps, const json_t *wanted, size_t likely_position) {
  size_t count = json_array_size(steps);
  for (size_t i = 0; i < count; i++) {
    const json_t *step = json_array_get(steps, (likely_position + i) % count);
    if (is_same_step(step, wanted)) return step;
  }
  return NULL;
}

/* Every number in a step is a total over all of the session's profiled runs. */
static void average_since(json_t *step, const json_t *earlier, double runs) {
  const char *key = NULL;
  json_t *total = NULL;
  json_object_foreach(step, key, total) {
    if (!json_is_number(total)) continue;
    double added = json_number_value(total) - number_at(earlier, key);
    json_object_set_new(step, key, json_real(added / runs));
  }
}

run_profile profile_warm_runs(const model_job *job, double seconds) {
  json_t *earlier = read_steps(job->session);
  /* Other work may have had the caches, and the workers may have gone to sleep. */
  free_outputs(job, run_job(job));
  model_job profiled = *job;
  profiled.options.profile = true;
  run_times times = time_job(&profiled, 1, seconds);
  json_t *steps = read_steps(job->session);
  for (size_t i = 0; i < json_array_size(steps); i++) {
    json_t *step = json_array_get(steps, i);
    average_since(step, find_step(earlier, step, i), (double)times.runs);
  }
  json_decref(earlier);
  return (run_profile){steps, 1 / times.runs_per_second};
}

double total_seconds(const json_t *steps) {
  double seconds = 0;
  for (size_t i = 0; i < json_array_size(steps); i++) {
    seconds += number_at(json_array_get(steps, i), "seconds");
  }
  return seconds;
}

static json_t *describe_inputs(const array_list *inputs) {
  json_t *list = json_array();
  for (size_t i = 0; i < inputs->count; i++) {
    char *type = format_type(&inputs->arrays[i]);
    json_t *name = make_json_text(inputs->arrays[i].name);
    json_array_append_new(list, json_pack("{s:o, s:s}", "name", name, "type", type));
    free(type);
  }
  return list;
}

json_t *measure_profile(const model_job *job, double seconds) {
  json_t *steps = profile_warm_runs(job, seconds).steps;
  size_t threads = count_threads(job->session);
  json_t *limits = json_pack("{s:f, s:f}", "flops_per_second", measure_flops_per_second(threads),
                             "bytes_per_second", measure_bytes_per_second(threads));
  return json_pack("{s:o, s:o, s:o}", "inputs", describe_inputs(&job->inputs), "limits", limits,
                   "steps", steps);
}

typedef struct ranked_step {
  double rank;
  json_t *step;
} ranked_step;

static int highest_first(const void *left, const void *right) {
  double difference = ((const ranked_step *)right)->rank - ((const ranked_step *)left)->rank;
  return (difference > 0) - (difference < 0);
}

json_t *sort_steps(const json_t *steps, double (*rank)(const json_t *step)) {
  size_t count = json_array_size(steps);
  ranked_step *ranked = allocate(count, sizeof *ranked);
  for (size_t i = 0; i < count; i++) {
    json_t *step = json_array_get(steps, i);
    ranked[i] = (ranked_step){rank(step), step};
  }
  qsort(ranked, count, sizeof *ranked, highest_first);
  json_t *sorted = json_array();
  for (size_t i = 0; i < count; i++) {
    json_array_append(sorted, ranked[i].step);
  }
  free(ranked);
  return sorted;
}

static double seconds_of(const json_t *step) {
  return number_at(step, "seconds");
}

void print_step_name(const json_t *step) {
  printf("%s %s ", text_at(step, "kind"), text_at(step, "name"));
  print_name(stdout, text_at(step, "type"));
  print_origins(step);
  putchar('\n');
}

static void print_step(const json_t *step, const json_t *limits, double run_seconds) {
  double seconds = fmax(number_at(step, "seconds"), 1e-12);
  double flops = number_at(step, "flops") / seconds;
  double bytes = number_at(step, "bytes") / seconds;
  double share_of_limit = fmax(flops / number_at(limits, "flops_per_second"),
                               bytes / number_at(limits, "bytes_per_second"));
  printf("%9.4f %5.1f%% %6.0f %8.1f %7.1f %5.0f%%  ", seconds * 1e3, 100 * seconds / run_seconds,
         number_at(step, "calls"), flops / 1e9, bytes / 1e9, 100 * share_of_limit);
  print_step_name(step);
}

void print_profile(const json_t *profile) {
  const json_t *limits = json_object_get(profile, "limits");
  const json_t *steps = json_object_get(profile, "steps");
  size_t count = json_array_size(steps);
  json_t *sorted = sort_steps(steps, seconds_of);
  double run_seconds = total_seconds(steps);

  printf("\nThis machine's limits: %.0f GFLOP/s, and %.0f GB/s from memory\n",
         number_at(limits, "flops_per_second") / 1e9, number_at(limits, "bytes_per_second") / 1e9);
  puts("       ms  share  calls  GFLOP/s    GB/s  limit  step");
  double hidden_seconds = run_seconds;
  for (size_t i = 0; i < count && i < SHOWN_STEPS; i++) {
    print_step(json_array_get(sorted, i), limits, run_seconds);
    hidden_seconds -= seconds_of(json_array_get(sorted, i));
  }
  if (count > SHOWN_STEPS) {
    printf("%9.4f %5.1f%%  in %zu more, which --json lists\n", hidden_seconds * 1e3,
           100 * hidden_seconds / run_seconds, count - SHOWN_STEPS);
  }
  json_decref(sorted);
}

/* Its times are in microseconds. */
static json_t *make_event(json_t *step, double start_nanoseconds, double nanoseconds) {
  char *origins = count_origins(step);
  const char *name = *origins == '\0' ? text_at(step, "name") : origins;
  json_t *event = json_pack("{s:s, s:s, s:s, s:i, s:i, s:f, s:f, s:O}", "name", name, "cat",
                            text_at(step, "kind"), "ph", "X", "pid", 1, "tid", 1, "ts",
                            start_nanoseconds / 1e3, "dur", nanoseconds / 1e3, "args", step);
  free(origins);
  return event;
}

void write_trace(const json_t *profile, const char *path) {
  /* Perfetto rounds each start and length, and drops an event that then overlaps the one before. */
  const double gap_nanoseconds = 1;
  const json_t *steps = json_object_get(profile, "steps");
  json_t *events = json_array();
  double start = 0;
  for (size_t i = 0; i < json_array_size(steps); i++) {
    json_t *step = json_array_get(steps, i);
    double nanoseconds = round(number_at(step, "seconds") * 1e9);
    json_array_append_new(events, make_event(step, start, nanoseconds));
    start += nanoseconds + gap_nanoseconds;
  }
  FILE *file = open_output(path);
  json_dumpf(events, file, JSON_COMPACT | JSON_REAL_PRECISION(DBL_DIG));
  close_output(file, path);
  json_decref(events);
}
