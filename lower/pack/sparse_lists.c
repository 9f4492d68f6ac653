#include "lower/pack/sparse_lists.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

enum { PANEL_ROWS_PER_RANGE = 4096 };

typedef struct listing {
  const kiln_packed_panels *panels;
  bool *is_listed; /* For each panel row of each panel. */
  char *list;
} listing;

char *kiln_packed_panel_row(const kiln_packed_panels *panels, int64_t panel_row) {
  if (panels->layout->is_striped) {
    int64_t stripe_panel_rows = panels->panel_count * panels->panel_row_count / KILN_STRIPES;
    panel_row = panel_row % KILN_STRIPES * stripe_panel_rows + panel_row / KILN_STRIPES;
  }
  return panels->data + panel_row * panels->panel_row_bytes;
}

static void mark_panel_rows(void *context, int worker, int64_t begin, int64_t end) {
  const listing *job = context;
  const kiln_packed_panels *panels = job->panels;
  int bundle = kiln_listed_bundle_rows(panels->layout);
  for (int64_t panel_row = begin * panels->panel_row_count;
       panel_row < end * panels->panel_row_count; panel_row += bundle) {
    char gathered[KILN_MAX_BUNDLE_BYTES];
    for (int i = 0; i < bundle; i++) {
      memcpy(gathered + i * panels->panel_row_bytes, kiln_packed_panel_row(panels, panel_row + i),
             panels->panel_row_bytes);
    }
    unsigned listed = kiln_listed_panel_rows(panels->layout, panels->dtype, gathered);
    for (int i = 0; i < bundle; i++) {
      job->is_listed[panel_row + i] = listed & 1U << i;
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
    for (int64_t panel_row = 0; panel_row < panels->panel_row_count; panel_row++) {
      count += job->is_listed[panel * panels->panel_row_count + panel_row];
    }
    int64_t positions =
        panels->layout->listing == KILN_LIST_NONZERO ? panels->panel_row_count : count;
    end = start + (count + 1) * panels->panel_row_bytes + positions * (int64_t)sizeof(int32_t);
    if (fields == NULL) continue;
    fields[panel * KILN_LIST_FIELDS + KILN_LIST_OFFSET] = start;
    fields[panel * KILN_LIST_FIELDS + KILN_LIST_COUNT] = count;
  }
  return end;
}

static void move_panel(const listing *job, int64_t panel) {
  const int64_t *fields = (int64_t *)job->list + panel * KILN_LIST_FIELDS;
  int64_t count = fields[KILN_LIST_COUNT];
  int64_t panel_row_bytes = job->panels->panel_row_bytes;
  char *entries = job->list + fields[KILN_LIST_OFFSET];
  memset(entries + count * panel_row_bytes, 0, panel_row_bytes);
  int32_t *listed_positions = (int32_t *)(entries + (count + 1) * panel_row_bytes);
  int32_t *other_positions = listed_positions + count;
  for (int32_t position = 0; position < job->panels->panel_row_count; position++) {
    int64_t panel_row = panel * job->panels->panel_row_count + position;
    if (job->is_listed[panel_row]) {
      memcpy(entries, kiln_packed_panel_row(job->panels, panel_row), panel_row_bytes);
      memset(kiln_packed_panel_row(job->panels, panel_row), 0, panel_row_bytes);
      entries += panel_row_bytes;
      *listed_positions++ = position;
    } else if (job->panels->layout->listing == KILN_LIST_NONZERO) {
      *other_positions++ = position;
    }
  }
}

static void move_panel_rows(void *context, int worker, int64_t begin, int64_t end) {
  for (int64_t panel = begin; panel < end; panel++) {
    move_panel(context, panel);
  }
}

kiln_status *kiln_list_panel_rows(const kiln_packed_panels *panels, kiln_threads threads,
                                  kiln_buffer **out_list) {
  listing job = {panels, malloc(panels->panel_count * panels->panel_row_count)};
  if (job.is_listed == NULL) return kiln_out_of_memory();
  int64_t grain = kiln_ceil_divide(PANEL_ROWS_PER_RANGE, panels->panel_row_count);
  kiln_parallel_for(threads, panels->panel_count, grain, mark_panel_rows, &job);
  kiln_status *status = kiln_buffer_create(lay_out(&job, NULL), out_list);
  if (status == NULL) {
    job.list = (*out_list)->data;
    lay_out(&job, (int64_t *)job.list);
    kiln_parallel_for(threads, panels->panel_count, grain, move_panel_rows, &job);
  }
  free(job.is_listed);
  return status;
}
