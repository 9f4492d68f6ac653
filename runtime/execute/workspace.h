/* What one run of a program needs for itself. Workspaces are kept and used again, with their plans,
   so a warm run allocates nothing here. An arena that runs have long left mostly empty is freed. */
#ifndef KILN_RUNTIME_EXECUTE_WORKSPACE_H
#define KILN_RUNTIME_EXECUTE_WORKSPACE_H

#include "base/files/mapped_files.h"
#include "base/flags/flags.h"
#include "base/log.h"
#include "runtime/execute/launch.h"
#include "runtime/memory/arena_planner.h"
#include "runtime/program/program.h"
#include "runtime/state/transactions.h"

/* The limits and the machine that a session's runs are planned for. */
typedef struct kiln_settings {
  kiln_flags flags;
  kiln_threads threads;
  const kiln_target *target;
  const kiln_target *processor; /* That runs the code: the host, unless it goes to a file. */
  kiln_logger logger;
  kiln_file_set *files; /* Those that constants may point into. */
} kiln_settings;

/* The threads and memory of one run. A replica gets a share of its session's. */
typedef struct kiln_allowance {
  kiln_threads threads;
  int64_t memory_limit;
} kiln_allowance;

/* An output of a run that is split among replicas. */
typedef struct kiln_joined_output {
  kiln_buffer *buffer;
  kiln_tensor tensor; /* Borrows the buffer. With KILN_NO_DTYPE if the output is dead. */
  bool is_in_place;   /* In a replica's workspace: its kernels wrote straight to the buffer. */
} kiln_joined_output;

/* A slot during a run. */
typedef struct kiln_cell {
  void *data;
  kiln_buffer *buffer;     /* A reference, or NULL if the data is in the arena or borrowed. */
  size_t bytes;            /* Of a step's result. */
  size_t offset;           /* In the arena. */
  kiln_arena_range *range; /* While its segment is planned. */
  int64_t version;         /* Of a variable that the run reads and does not write. */
} kiln_cell;

typedef struct kiln_step_plan {
  kiln_launch *launch;
  kiln_call call; /* Its tensors are described, and get their data when the step runs. */
  kiln_tensor *operands;
  size_t scratch_offset;
} kiln_step_plan;

typedef struct kiln_segment_plan {
  bool is_valid;
  int64_t *symbol_values; /* Those that it was made for. */
  size_t arena_bytes;
} kiln_segment_plan;

typedef struct kiln_workspace {
  struct kiln_workspace *next_idle;
  kiln_arena memory; /* Holds the arrays below. */
  const kiln_program *program;
  const kiln_settings *settings;
  kiln_allowance allowance; /* What its plans are for. */
  kiln_buffer *arena;       /* NULL until a plan asks for it. */
  bool fills_arena;         /* A segment has needed over half of it, since it was last trimmed. */
  int64_t filled_at;        /* The count of the model's runs when that last happened. */
  int64_t *symbols;
  bool *gates;
  kiln_cell *cells;
  kiln_step_plan *steps;
  kiln_segment_plan *segments;
  kiln_content *view;  /* For the run's transaction. */
  kiln_tensor *passed; /* Tensors on their way to shape bindings. */
  void **pointers;     /* A launch's buffers. */
  kiln_arena_range *ranges;
  kiln_joined_output *joined_outputs; /* By output. */
} kiln_workspace;

kiln_status *kiln_workspace_create(const kiln_program *program, const kiln_settings *settings,
                                   kiln_workspace **out_workspace);
void kiln_workspace_destroy(kiln_workspace *workspace);

/* Drops the plans, if they were made for another allowance. */
void kiln_workspace_allow(kiln_workspace *workspace, kiln_allowance allowance);

/* Frees an arena that has not been filled for KILN_RUNS_BEFORE_FREEING of the model's runs. No run
   may be using the workspace. */
void kiln_workspace_trim(kiln_workspace *workspace, int64_t run_count);

/* Checks the segment's requirements and lays out its memory, unless its symbols are as before. Then
   makes sure that the arena holds it. */
kiln_status *kiln_workspace_plan(kiln_workspace *workspace, const kiln_segment *segment);

kiln_status *kiln_over_memory_limit(int64_t needed, int64_t limit);

#endif
