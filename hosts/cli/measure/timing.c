#include "hosts/cli/measure/timing.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Beyond this, samples of a very short run would show up in the peak memory. */
enum { MAX_SAMPLES = 1 << 16 };

typedef struct caller {
  const model_job *job;
  double deadline;
  size_t runs;
  double *samples; /* An even sample of its runs' times. */
} caller;

double now_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double time_on_threads(void *(*work)(void *item), void *items, size_t count, size_t item_bytes) {
  pthread_t *threads = allocate(count, sizeof *threads);
  double start = now_seconds();
  for (size_t i = 1; i < count; i++) {
    int error = pthread_create(&threads[i], NULL, work, (char *)items + i * item_bytes);
    if (error != 0) fail("cannot start a thread: %s", strerror(error));
  }
  work(items);
  for (size_t i = 1; i < count; i++) {
    pthread_join(threads[i], NULL);
  }
  free(threads);
  return now_seconds() - start;
}

static int compare_values(const void *left, const void *right) {
  double difference = *(const double *)left - *(const double *)right;
  return (difference > 0) - (difference < 0);
}

double quantile(double *values, size_t count, double fraction) {
  qsort(values, count, sizeof *values, compare_values);
  return values[(size_t)fmax(ceil(fraction * (double)count) - 1, 0)];
}

static void *call_repeatedly(void *item) {
  caller *self = item;
  unsigned short generator[3] = {0};
  double end = 0;
  do {
    double start = now_seconds();
    free_outputs(self->job, run_job(self->job));
    end = now_seconds();
    /* Reservoir sampling. */
    size_t slot = self->runs++;
    if (slot >= MAX_SAMPLES) slot = (size_t)(erand48(generator) * (double)self->runs);
    if (slot < MAX_SAMPLES) self->samples[slot] = end - start;
  } while (end < self->deadline);
  return NULL;
}

run_times time_job(const model_job *job, size_t caller_count, double seconds) {
  double *samples = allocate(caller_count * MAX_SAMPLES, sizeof *samples);
  caller *callers = allocate(caller_count, sizeof *callers);
  for (size_t i = 0; i < caller_count; i++) {
    callers[i] = (caller){job, now_seconds() + seconds, .samples = samples + i * MAX_SAMPLES};
  }
  double elapsed = time_on_threads(call_repeatedly, callers, caller_count, sizeof *callers);

  size_t runs = 0;
  size_t count = 0;
  for (size_t i = 0; i < caller_count; i++) {
    size_t kept = callers[i].runs < MAX_SAMPLES ? callers[i].runs : MAX_SAMPLES;
    memmove(samples + count, callers[i].samples, kept * sizeof *samples);
    count += kept;
    runs += callers[i].runs;
  }
  run_times times = {.runs = runs,
                     .runs_per_second = (double)runs / elapsed,
                     .median = quantile(samples, count, 0.5),
                     .p90 = quantile(samples, count, 0.9),
                     .p99 = quantile(samples, count, 0.99)};
  free(callers);
  free(samples);
  return times;
}
