/* The executor: one run of a program, and the steps that it is made of. */
#ifndef KILN_RUNTIME_EXECUTE_EXECUTE_H
#define KILN_RUNTIME_EXECUTE_EXECUTE_H

#include "runtime/execute/workspace.h"

/* Totals for one step, over the runs that were profiled. */
typedef struct kiln_step_profile {
  _Atomic int64_t calls;
  _Atomic int64_t nanoseconds; /* Not counting the steps in its regions. */
  _Atomic int64_t bytes;
  _Atomic int64_t flops;
  /* With --simulate_threads: see kiln_simulation. What is not in a parallel loop is serial. */
  _Atomic int64_t ranges;
  _Atomic int64_t serial_nanoseconds;
  _Atomic int64_t parallel_nanoseconds;
  _Atomic int64_t longest_nanoseconds;
  _Atomic int64_t barrier_nanoseconds;
} kiln_step_profile;

typedef struct kiln_undo_record kiln_undo_record;

/* Offers a step's result a place outside the run's own memory, or leaves `out_data` NULL. */
typedef struct kiln_placer {
  kiln_status *(*place)(void *context, const kiln_step *step, int slot, size_t bytes,
                        void **out_data);
  void *context;
} kiln_placer;

typedef struct kiln_run {
  kiln_workspace *workspace;
  const kiln_state_table *state_table;
  uint64_t number; /* Among the runs of its session. */
  bool has_begun;  /* The inputs' shapes have met the first segment's requirements. */
  struct kiln_vocabulary *vocabulary;
  kiln_transaction transaction;
  kiln_undo_record *undo_log; /* The latest first. */
  kiln_watch watch;
  kiln_step_profile *profile; /* By step, or NULL. */
  int64_t profiled_nanoseconds;
  int64_t arena_bytes;                /* What the running segment uses. */
  int64_t held_bytes;                 /* In buffers, for --memory_limit. */
  kiln_placer placer;                 /* May be zeroed. */
  kiln_joined_output *joined_outputs; /* By output, if replicas have computed them; else NULL. */
} kiln_run;

/* Runs a procedure whose inputs are in place. Its outputs then stay until kiln_leave_procedure. */
kiln_status *kiln_run_procedure(kiln_run *run, const kiln_procedure *procedure);
void kiln_leave_procedure(kiln_run *run, const kiln_procedure *procedure);

/* An output of the entry procedure, once that has run. The tensor borrows its data. */
bool kiln_output_is_live(const kiln_run *run, int position);
kiln_status *kiln_view_output(const kiln_run *run, int position, kiln_tensor *out_tensor);

/* Releases whatever a run that stops short still holds. */
void kiln_abandon_run(kiln_run *run);

/* Memory and buffers that count against the run's limit. */
kiln_status *kiln_run_hold(kiln_run *run, size_t bytes);
kiln_status *kiln_run_allocate(kiln_run *run, size_t bytes, kiln_buffer **out_buffer);
kiln_status *kiln_run_allocate_tensor(kiln_run *run, kiln_tensor *tensor);
void kiln_release_slot(kiln_run *run, int slot);

/* Replaces a tensor's data with a dense copy, in a new buffer. The old one is not released. */
kiln_status *kiln_run_copy_tensor(kiln_run *run, kiln_tensor *tensor);

/* Moves the workspace's `passed` tensors into the bindings' slots, even if it fails. Sets the
   symbols on their binding axes, and checks every other size. `names` is for messages, or NULL.
 */
kiln_status *kiln_bind_shapes(kiln_run *run, const kiln_shape_binding_list *bindings,
                              const kiln_port *names);

/* The same for the entry procedure's inputs, of which it copies any that is not dense. */
kiln_status *kiln_bind_inputs(kiln_run *run, const kiln_port *names);

typedef kiln_status *kiln_step_runner(kiln_run *run, const kiln_step *step);

/* The step's described operands, with their data. None has a reference to its buffer. */
kiln_tensor *kiln_step_operands(kiln_run *run, const kiln_step *step);

/* control_steps.c */
kiln_step_runner kiln_step_if, kiln_step_while, kiln_step_extend, kiln_step_switch, kiln_step_merge,
    kiln_step_all_live;

/* state_steps.c */
kiln_step_runner kiln_step_read, kiln_step_assign, kiln_step_append, kiln_step_enqueue,
    kiln_step_dequeue;

/* debug_steps.c */
kiln_step_runner kiln_step_check_numerics, kiln_step_verify;

/* bind_shapes.c */
kiln_step_runner kiln_step_bind_sizes;

/* profile.c: runs the step, and adds to its totals. */
kiln_status *kiln_profile_step(kiln_run *run, const kiln_step *step, kiln_step_runner *runner);

static inline kiln_cell *kiln_cell_at(const kiln_run *run, int slot) {
  return &run->workspace->cells[slot];
}

static inline bool kiln_dies_at(const kiln_run *run, int slot, const kiln_step *step) {
  return run->workspace->program->slots.items[slot].last_step == step;
}

#endif
