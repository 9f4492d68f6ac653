#include "runtime/execute/entry_point.h"

static void close_entry_point(void *resource) {
  kiln_entry_point *entry_point = resource;
  while (entry_point->idle != NULL) {
    kiln_workspace *workspace = entry_point->idle;
    entry_point->idle = workspace->next_idle;
    kiln_workspace_destroy(workspace);
  }
  pthread_mutex_destroy(&entry_point->lock);
}

void kiln_open_entry_point(kiln_arena *arena, const kiln_program *program,
                           const kiln_batch_split *batch_split, const kiln_counters *counters,
                           kiln_entry_point *out_entry_point) {
  kiln_step_profile *profile = KILN_NEW_ARRAY(arena, kiln_step_profile, program->steps.count);
  *out_entry_point = (kiln_entry_point){program, batch_split, profile, counters,
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
  kiln_arena_defer(arena, close_entry_point, out_entry_point);
}

kiln_status *kiln_take_workspace(kiln_entry_point *entry_point, const kiln_settings *settings,
                                 kiln_allowance allowance, kiln_workspace **out_workspace) {
  pthread_mutex_lock(&entry_point->lock);
  kiln_workspace *workspace = entry_point->idle;
  if (workspace != NULL) entry_point->idle = workspace->next_idle;
  pthread_mutex_unlock(&entry_point->lock);
  if (workspace == NULL) {
    KILN_RETURN_IF_ERROR(kiln_workspace_create(entry_point->program, settings, &workspace));
  }
  kiln_workspace_allow(workspace, allowance);
  *out_workspace = workspace;
  return NULL;
}

void kiln_return_workspace(kiln_entry_point *entry_point, kiln_workspace *workspace) {
  kiln_workspace_trim(workspace, entry_point->counters->runs);
  pthread_mutex_lock(&entry_point->lock);
  workspace->next_idle = entry_point->idle;
  entry_point->idle = workspace;
  pthread_mutex_unlock(&entry_point->lock);
}

void kiln_trim_idle_workspaces(kiln_entry_point *entry_point) {
  pthread_mutex_lock(&entry_point->lock);
  for (kiln_workspace *idle = entry_point->idle; idle != NULL; idle = idle->next_idle) {
    kiln_workspace_trim(idle, entry_point->counters->runs);
  }
  pthread_mutex_unlock(&entry_point->lock);
}

size_t kiln_idle_arena_bytes(kiln_entry_point *entry_point) {
  size_t bytes = 0;
  pthread_mutex_lock(&entry_point->lock);
  for (const kiln_workspace *idle = entry_point->idle; idle != NULL; idle = idle->next_idle) {
    if (idle->arena != NULL) bytes += idle->arena->bytes;
  }
  pthread_mutex_unlock(&entry_point->lock);
  return bytes;
}
