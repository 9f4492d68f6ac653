#include "hosts/cli/measure/scaling.h"

#include <stdlib.h>

#include "hosts/cli/job/report.h"
#include "hosts/cli/measure/profile.h"
#include "hosts/cli/measure/timing.h"

enum { ROUNDS = 7, SHOWN_STEPS = 8 };

/* What the report says of a simulated step. */
static const char *const MEASURES[] = {"ranges", "serial_seconds", "parallel_seconds",
                                       "longest_seconds", "barrier_seconds"};

/* The parts of a predicted time. All but the first are lost. */
static const char *const PARTS[] = {"even_seconds", "imbalance_seconds", "serial_seconds",
                                    "barrier_seconds"};

static void add_to(json_t *object, const char *key, double amount) {
  json_object_set_new(object, key, json_real(number_at(object, key) + amount));
}

static double lost_seconds(const json_t *step) {
  return number_at(step, "seconds") - number_at(step, "even_seconds");
}

/* Measuring */

static model_job open_for_threads(const model_job *job, const model_arguments *model,
                                  size_t threads) {
  model_job reopened = *job;
  char *flags = format_text("--threads=%zu --replicas=1 --simulate_threads", threads);
  check(open_model(model, flags, &reopened.session));
  free(flags);
  /* A signature may be compiled only when it is seen again. */
  free_outputs(&reopened, run_job(&reopened));
  free_outputs(&reopened, run_job(&reopened));
  return reopened;
}

/* The first round's steps, each with its medians. So one interruption spoils no result. */
static json_t *take_medians(json_t *const *rounds) {
  json_t *steps = json_deep_copy(rounds[0]);
  for (size_t i = 0; i < json_array_size(steps); i++) {
    json_t *step = json_array_get(steps, i);
    for (size_t j = 0; j < COUNT_OF(MEASURES); j++) {
      double values[ROUNDS];
      for (size_t round = 0; round < ROUNDS; round++) {
        values[round] = number_at(find_step(rounds[round], step, i), MEASURES[j]);
      }
      json_object_set_new(step, MEASURES[j], json_real(quantile(values, ROUNDS, 0.5)));
    }
  }
  return steps;
}

/* Predicting */

static json_t *predict_step(const json_t *step, size_t threads) {
  double serial = number_at(step, "serial_seconds");
  double parallel = number_at(step, "parallel_seconds");
  double longest = number_at(step, "longest_seconds");
  double barriers = number_at(step, "barrier_seconds");
  json_t *predicted = json_pack("{s:i}", "count", 1);
  const char *const kept[] = {"kind", "name", "type", "ops", "ranges"};
  for (size_t i = 0; i < COUNT_OF(kept); i++) {
    json_object_set(predicted, kept[i], json_object_get(step, kept[i]));
  }
  add_to(predicted, "seconds", serial + longest + barriers);
  add_to(predicted, "even_seconds", (serial + parallel) / (double)threads);
  add_to(predicted, "imbalance_seconds", longest - parallel / (double)threads);
  add_to(predicted, "serial_seconds", serial - serial / (double)threads);
  add_to(predicted, "barrier_seconds", barriers);
  return predicted;
}

static void add_times(json_t *total, const json_t *step) {
  add_to(total, "seconds", number_at(step, "seconds"));
  for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
    add_to(total, PARTS[i], number_at(step, PARTS[i]));
  }
}

static bool are_alike(const json_t *step, const json_t *other) {
  const char *const keys[] = {"kind", "name", "type", "ranges"};
  for (size_t i = 0; i < COUNT_OF(keys); i++) {
    if (!json_equal(json_object_get(step, keys[i]), json_object_get(other, keys[i]))) return false;
  }
  return true;
}

/* Steps that are alike, as one in each layer, count together. The first speaks for them all. */
static void add_step(json_t *list, json_t *step) {
  for (size_t i = 0; i < json_array_size(list); i++) {
    json_t *first = json_array_get(list, i);
    if (!are_alike(first, step)) continue;
    json_object_set_new(first, "count", json_integer((json_int_t)number_at(first, "count") + 1));
    add_times(first, step);
    return;
  }
  json_array_append(list, step);
}

static json_t *predict_run(json_t *const *rounds, size_t threads, double seconds_between_steps) {
  json_t *steps = take_medians(rounds);
  json_t *list = json_array();
  json_t *run = json_pack("{s:I, s:f, s:f}", "threads", (json_int_t)threads, "seconds",
                          seconds_between_steps, "serial_seconds", seconds_between_steps);
  for (size_t i = 0; i < json_array_size(steps); i++) {
    json_t *step = predict_step(json_array_get(steps, i), threads);
    add_times(run, step);
    add_step(list, step);
    json_decref(step);
  }
  json_object_set_new(run, "steps", sort_steps(list, lost_seconds));
  json_decref(list);
  json_decref(steps);
  return run;
}

json_t *predict_scaling(const model_job *job, const model_arguments *model, size_t threads,
                        double seconds) {
  model_job alone = open_for_threads(job, model, 1);
  model_job divided = open_for_threads(job, model, threads);
  json_t *alone_rounds[ROUNDS];
  json_t *divided_rounds[ROUNDS];
  double between_steps[ROUNDS];
  /* They take turns, so that the machine's drift hits both alike. */
  for (size_t i = 0; i < ROUNDS; i++) {
    run_profile profile = profile_warm_runs(&alone, seconds / (2 * ROUNDS));
    alone_rounds[i] = profile.steps;
    between_steps[i] = profile.seconds - total_seconds(profile.steps);
    divided_rounds[i] = profile_warm_runs(&divided, seconds / (2 * ROUNDS)).steps;
  }
  double between = quantile(between_steps, ROUNDS, 0.5);
  json_t *base = predict_run(alone_rounds, 1, between);
  json_t *prediction = predict_run(divided_rounds, threads, between);
  add_to(prediction, "one_thread_seconds", number_at(base, "seconds"));
  add_to(prediction, "speedup", number_at(base, "seconds") / number_at(prediction, "seconds"));

  json_decref(base);
  for (size_t i = 0; i < ROUNDS; i++) {
    json_decref(alone_rounds[i]);
    json_decref(divided_rounds[i]);
  }
  kiln_session_destroy(alone.session);
  kiln_session_destroy(divided.session);
  return prediction;
}

/* Printing */

static void print_times(const json_t *times) {
  printf("%9.4f", number_at(times, "seconds") * 1e3);
  for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
    printf(" %9.4f", number_at(times, PARTS[i]) * 1e3);
  }
}

void print_scaling(const json_t *prediction) {
  double alone = number_at(prediction, "one_thread_seconds");
  double threads = number_at(prediction, "threads");
  printf("\nSimulation of %.0f threads: %.1f times as fast as one, which takes %.4g ms\n", threads,
         number_at(prediction, "speedup"), alone * 1e3);
  printf("Divided for them, the work is %.2f times as much. These steps lose most:\n",
         number_at(prediction, "even_seconds") * threads / alone);
  puts("       ms      even imbalance    serial  barriers  steps ranges");
  print_times(prediction);
  puts("                the whole run");
  const json_t *steps = json_object_get(prediction, "steps");
  for (size_t i = 0; i < json_array_size(steps) && i < SHOWN_STEPS; i++) {
    const json_t *step = json_array_get(steps, i);
    print_times(step);
    printf(" %6.0f %6.0f  ", number_at(step, "count"), number_at(step, "ranges"));
    print_step_name(step);
  }
}
