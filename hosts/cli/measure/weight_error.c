#include "hosts/cli/measure/weight_error.h"

#include <math.h>
#include <string.h>

#include "hosts/cli/arrays/array.h"
#include "hosts/cli/job/report.h"

/* A new session, so that its variables have their first values. */
static kiln_array **run_afresh(const model_job *job, const model_arguments *model,
                               const char *flags) {
  model_job fresh = *job;
  check(open_model(model, flags, &fresh.session));
  kiln_array **outputs = run_job(&fresh);
  kiln_session_destroy(fresh.session);
  return outputs;
}

/* JSON has no infinity, so null stands for it. */
static json_t *make_number(double value) {
  return isfinite(value) ? json_real(value) : json_null();
}

static double divide_or_zero(double part, double whole) {
  return part == 0 ? 0 : part / whole;
}

static json_t *compare_floats(const kiln_array *original, const kiln_array *converted) {
  double largest_error = 0;
  double largest_value = 0;
  double squared_errors = 0;
  double squared_values = 0;
  size_t count = count_elements(original);
  for (size_t i = 0; i < count; i++) {
    double value = read_element(original, i);
    double error = distance_between(value, read_element(converted, i));
    largest_error = fmax(largest_error, error);
    squared_errors += error * error;
    if (!isfinite(value)) continue;
    largest_value = fmax(largest_value, fabs(value));
    squared_values += value * value;
  }
  return json_pack("{s:o, s:o, s:o}", "max_absolute", make_number(largest_error), "max_relative",
                   make_number(divide_or_zero(largest_error, largest_value)), "rms_relative",
                   make_number(sqrt(divide_or_zero(squared_errors, squared_values))));
}

static json_t *compare_exactly(const kiln_array *original, const kiln_array *converted) {
  return json_pack("{s:I, s:I}", "differing", (json_int_t)count_differing(original, converted),
                   "elements", (json_int_t)count_elements(original));
}

static json_t *compare_output(const kiln_array *original, const kiln_array *converted) {
  if (!types_agree(original, converted)) return json_pack("{s:b}", "changes_shape", true);
  return is_float(original->dtype) ? compare_floats(original, converted)
                                   : compare_exactly(original, converted);
}

json_t *measure_weight_errors(const model_job *job, const model_arguments *model) {
  kiln_array **originals = run_afresh(job, model, "--weights=original --f16_cache=false");
  kiln_array **converted = run_afresh(job, model, "");
  json_t *errors = json_array();
  for (size_t i = 0; i < job->output_count; i++) {
    json_t *error = compare_output(originals[i], converted[i]);
    json_object_set_new(error, "output", make_json_text(originals[i]->name));
    json_array_append_new(errors, error);
  }
  free_outputs(job, originals);
  free_outputs(job, converted);
  return errors;
}

static double bound_at(const json_t *error, const char *key) {
  return json_is_null(json_object_get(error, key)) ? INFINITY : number_at(error, key);
}

static bool converts_weights(const json_t *report) {
  return strcmp(text_at(report, "weights"), "original") != 0;
}

static bool converts_cache(const json_t *report) {
  return json_is_true(json_object_get(report, "f16_cache"));
}

bool converts_numbers(const json_t *report) {
  return converts_weights(report) || converts_cache(report);
}

void print_weight_errors(const json_t *errors, const json_t *report) {
  fputs("\nThe error from", stdout);
  if (converts_weights(report)) printf(" --weights=%s", text_at(report, "weights"));
  if (converts_cache(report)) fputs(" --f16_cache", stdout);
  puts(", on these inputs:");
  for (size_t i = 0; i < json_array_size(errors); i++) {
    const json_t *error = json_array_get(errors, i);
    fputs("  ", stdout);
    print_name(stdout, text_at(error, "output"));
    if (json_object_get(error, "changes_shape") != NULL) {
      puts(": has another shape");
    } else if (json_object_get(error, "differing") != NULL) {
      printf(": %.0f of %.0f elements differ\n", number_at(error, "differing"),
             number_at(error, "elements"));
    } else {
      printf(": at most %.3g, or %.2e of the largest value; %.2e in root mean square\n",
             bound_at(error, "max_absolute"), bound_at(error, "max_relative"),
             bound_at(error, "rms_relative"));
    }
  }
}
