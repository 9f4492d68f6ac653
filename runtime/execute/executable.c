#include "runtime/execute/executable.h"

/* An interim tier counts as a reader of the model's files until it is replaced. */
void kiln_executable_publish(kiln_executable *executable, kiln_tier *tier) {
  kiln_file_set *files = executable->settings->files;
  tier->earlier = atomic_load(&executable->tier);
  if (tier->is_interim) kiln_file_set_enter(files);
  atomic_store(&executable->tier, tier);
  if (tier->earlier != NULL && tier->earlier->is_interim) kiln_file_set_leave(files);
}

const kiln_tier *kiln_executable_begin_run(const kiln_executable *executable) {
  const kiln_tier *tier = atomic_load(&executable->tier);
  if (!tier->is_interim) return tier;
  kiln_file_set_enter(executable->settings->files);
  /* A compilation may have ended just before that, and the files' copies with it. */
  tier = atomic_load(&executable->tier);
  if (!tier->is_interim) kiln_file_set_leave(executable->settings->files);
  return tier;
}

void kiln_executable_end_run(const kiln_executable *executable, const kiln_tier *tier) {
  if (tier->is_interim) kiln_file_set_leave(executable->settings->files);
}

void kiln_executable_trim(const kiln_executable *executable) {
  for (const kiln_tier *tier = atomic_load(&executable->tier); tier != NULL; tier = tier->earlier) {
    for (int i = 0; i < tier->entry_count; i++) {
      kiln_trim_idle_workspaces(&tier->entry_points[i]);
    }
  }
}

size_t kiln_tier_arena_bytes(const kiln_tier *tier) {
  size_t bytes = 0;
  for (int i = 0; i < tier->entry_count; i++) {
    bytes += kiln_idle_arena_bytes(&tier->entry_points[i]);
  }
  return bytes;
}

size_t kiln_executable_bytes(const kiln_executable *executable) {
  const kiln_tier *tier = atomic_load(&executable->tier);
  return tier->kept_bytes + kiln_tier_arena_bytes(tier);
}
