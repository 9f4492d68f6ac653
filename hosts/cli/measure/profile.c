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

static void divide_totals(json_t *step, double runs) {
  const char *const totals[] = {"calls", "seconds", "flops", "bytes"};
  for (size_t i = 0; i < COUNT_OF(totals); i++) {
    json_object_set_new(step, totals[i], json_real(number_at(step, totals[i]) / runs));
  }
}

json_t *profile_steps(const model_job *job, double seconds) {
  model_job profiled = *job;
  profiled.options.profile = true;
  size_t runs = time_job(&profiled, 1, seconds).runs;
  json_t *report = read_report(job->session, KILN_REPORT_PROFILE);
  json_t *steps = json_incref(json_object_get(report, "profile"));
  json_decref(report);
  for (size_t i = 0; i < json_array_size(steps); i++) {
    divide_totals(json_array_get(steps, i), (double)runs);
  }
  return steps;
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
  json_t *steps = profile_steps(job, seconds);
  size_t threads = count_threads(job->session);
  json_t *limits = json_pack("{s:f, s:f}", "flops_per_second", measure_flops_per_second(threads),
                             "bytes_per_second", measure_bytes_per_second(threads));
  return json_pack("{s:o, s:o, s:o}", "inputs", describe_inputs(&job->inputs), "limits", limits,
                   "steps", steps);
}

static int slowest_first(const void *left, const void *right) {
  double difference = number_at(*(const json_t *const *)right, "seconds") -
                      number_at(*(const json_t *const *)left, "seconds");
  return (difference > 0) - (difference < 0);
}

static void print_step(const json_t *step, const json_t *limits, double run_seconds) {
  double seconds = fmax(number_at(step, "seconds"), 1e-12);
  double flops = number_at(step, "flops") / seconds;
  double bytes = number_at(step, "bytes") / seconds;
  double share_of_limit = fmax(flops / number_at(limits, "flops_per_second"),
                               bytes / number_at(limits, "bytes_per_second"));
  printf("%9.4f %5.1f%% %6.0f %8.1f %7.1f %5.0f%%  %s %s ", seconds * 1e3,
         100 * seconds / run_seconds, number_at(step, "calls"), flops / 1e9, bytes / 1e9,
         100 * share_of_limit, text_at(step, "kind"), text_at(step, "name"));
  print_name(stdout, text_at(step, "type"));
  print_origins(step);
  putchar('\n');
}

void print_profile(const json_t *profile) {
  const json_t *limits = json_object_get(profile, "limits");
  const json_t *steps = json_object_get(profile, "steps");
  size_t count = json_array_size(steps);
  const json_t **sorted = allocate(count, sizeof *sorted);
  double run_seconds = total_seconds(steps);
  for (size_t i = 0; i < count; i++) {
    sorted[i] = json_array_get(steps, i);
  }
  qsort(sorted, count, sizeof *sorted, slowest_first);

  printf("\nThis machine's limits: %.0f GFLOP/s, and %.0f GB/s from memory\n",
         number_at(limits, "flops_per_second") / 1e9, number_at(limits, "bytes_per_second") / 1e9);
  puts("       ms  share  calls  GFLOP/s    GB/s  limit  step");
  double hidden_seconds = run_seconds;
  for (size_t i = 0; i < count && i < SHOWN_STEPS; i++) {
    print_step(sorted[i], limits, run_seconds);
    hidden_seconds -= number_at(sorted[i], "seconds");
  }
  if (count > SHOWN_STEPS) {
    printf("%9.4f %5.1f%%  in %zu more, which --json lists\n", hidden_seconds * 1e3,
           100 * hidden_seconds / run_seconds, count - SHOWN_STEPS);
  }
  free(sorted);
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
