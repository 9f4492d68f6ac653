/* All that runs and reports need of a module: its tiers of programs. A compiler fills it
   (runtime/compile/compiler.h), and can then be destroyed, with the module. */
#ifndef KILN_RUNTIME_EXECUTE_EXECUTABLE_H
#define KILN_RUNTIME_EXECUTE_EXECUTABLE_H

#include "ops/reliance.h"
#include "runtime/execute/entry_point.h"
#include "runtime/program/summary.h"

/* One way to run the module: compiled, or op by op. */
typedef struct kiln_tier {
  kiln_entry_point *entry_points; /* By entry function. */
  int entry_count;
  kiln_summary summary;
  int kernel_count; /* Distinct ones. */
  size_t code_bytes;
  size_t kept_bytes; /* An estimate of the executable's memory with this tier, less workspaces. */
  bool falls_back;   /* Some cluster runs op by op. */
  bool is_interim;   /* It awaits a compilation, and reads constants in the model's files. */
  const struct kiln_tier *earlier; /* The one that it has replaced, or NULL. */
} kiln_tier;

/* Start one as `kiln_executable executable = {settings, counters}`. Releasing its arena frees it.
 */
typedef struct kiln_executable {
  const kiln_settings *settings;
  kiln_counters *counters;
  kiln_state_table state_table;     /* The model's, with fresh types in these programs' symbols. */
  kiln_relied_inputs relied_inputs; /* Empty if it serves every run. */
  kiln_arena arena;
  _Atomic(const kiln_tier *) tier; /* The best so far, or NULL. None is ever freed early. */
} kiln_executable;

/* Later runs take this tier. One thread at a time may call it, while others run an earlier tier. */
void kiln_executable_publish(kiln_executable *executable, kiln_tier *tier);

/* The best tier so far. What it reads stays in memory until the run ends. */
const kiln_tier *kiln_executable_begin_run(const kiln_executable *executable);
void kiln_executable_end_run(const kiln_executable *executable, const kiln_tier *tier);

/* Trims the idle workspaces of every tier. */
void kiln_executable_trim(const kiln_executable *executable);

/* The memory in the arenas of the tier's idle workspaces. */
size_t kiln_tier_arena_bytes(const kiln_tier *tier);

/* An estimate of all the memory that releasing it would free. */
size_t kiln_executable_bytes(const kiln_executable *executable);

#endif
