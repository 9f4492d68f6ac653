#include "lower/pack/sparse_lists.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

enum { STEPS_PER_RANGE = 4096 };

typedef struct listing {
  const kiln_packed_panels *panels;
  bool *is_listed; /* For each step of each panel. */
  char *list;
} listing;

char *kiln_packed_step(const kiln_packed_panels *panels, int64_t step) {
  if (panels->layout->is_striped) {
    int64_t stripe_steps = panels->panel_count * panels->step_count / KILN_STRIPES;
    step = step % KILN_STRIPES * stripe_steps + step / KILN_STRIPES;
  }
  return panels->data + step * panels->step_bytes;
}

static void mark_steps(void *context, int worker, int64_t begin, int64_t end) {
  const listing *job = context;
  const kiln_packed_panels *panels = job->panels;
  int run = kiln_listing_run(panels->layout);
  for (int64_t step = begin * panels->step_count; step < end * panels->step_count; step += run) {
    char gathered[KILN_MAX_RUN_BYTES];
    for (int i = 0; i < run; i++) {
      memcpy(gathered + i * panels->step_bytes, kiln_packed_step(panels, step + i),
             panels->step_bytes);
    }
    unsigned listed = kiln_listed_steps(panels->layout, panels->dtype, gathered);
    for (int i = 0; i < run; i++) {
      job->is_listed[step + i] = listed & 1U << i;
    }
  }
}

/* Fills in `fields` unless that is NULL. Returns the bytes of the whole list. */
static int64_t lay_out(const listing *job, int64_t *fields) {
  const kiln_packed_panels *panels = job->panels;
  int64_t end = panels->panel_count * KILN_LIST_FIELDS * (int64_t)sizeof *fields;
  for (int64_t panel = 0; panel < panels->panel_count; panel++) {
    int64_t start = kiln_round_up(end, KILN_ALIGNMENT);
    int64_t count = 0;
    for (int64_t step = 0; step < panels->step_count; step++) {
      count += job->is_listed[panel * panels->step_count + step];
    }
    int64_t positions = panels->layout->listing == KILN_LIST_NONZERO ? panels->step_count : count;
    end = start + (count + 1) * panels->step_bytes + positions * (int64_t)sizeof(int32_t);
    if (fields == NULL) continue;
    fields[panel * KILN_LIST_FIELDS + KILN_LIST_OFFSET] = start;
    fields[panel * KILN_LIST_FIELDS + KILN_LIST_COUNT] = count;
  }
  return end;
}

static void move_panel(const listing *job, int64_t panel) {
  const int64_t *fields = (int64_t *)job->list + panel * KILN_LIST_FIELDS;
  int64_t count = fields[KILN_LIST_COUNT];
  int64_t step_bytes = job->panels->step_bytes;
  char *entries = job->list + fields[KILN_LIST_OFFSET];
  memset(entries + count * step_bytes, 0, step_bytes);
  int32_t *listed_positions = (int32_t *)(entries + (count + 1) * step_bytes);
  int32_t *other_positions = listed_positions + count;
  for (int32_t position = 0; position < job->panels->step_count; position++) {
    int64_t step = panel * job->panels->step_count + position;
    if (job->is_listed[step]) {
      memcpy(entries, kiln_packed_step(job->panels, step), step_bytes);
      memset(kiln_packed_step(job->panels, step), 0, step_bytes);
      entries += step_bytes;
      *listed_positions++ = position;
    } else if (job->panels->layout->listing == KILN_LIST_NONZERO) {
      *other_positions++ = position;
    }
  }
}

static void move_steps(void *context, int worker, int64_t begin, int64_t end) {
  for (int64_t panel = begin; panel < end; panel++) {
    move_panel(context, panel);
  }
}

kiln_status *kiln_list_steps(const kiln_packed_panels *panels, kiln_threads threads,
                             kiln_buffer **out_list) {
  listing job = {panels, malloc(panels->panel_count * panels->step_count)};
  if (job.is_listed == NULL) return kiln_out_of_memory();
  int64_t grain = kiln_ceil_divide(STEPS_PER_RANGE, panels->step_count);
  kiln_parallel_for(threads, panels->panel_count, grain, mark_steps, &job);
  kiln_status *status = kiln_buffer_create(lay_out(&job, NULL), out_list);
  if (status == NULL) {
    job.list = (*out_list)->data;
    lay_out(&job, (int64_t *)job.list);
    kiln_parallel_for(threads, panels->panel_count, grain, move_steps, &job);
  }
  free(job.is_listed);
  return status;
}
