/* What a cluster is lowered to: pipelines that run one after another, over numbered buffers. */
#ifndef KILN_LOWER_IR_SCHEDULE_H
#define KILN_LOWER_IR_SCHEDULE_H

#include "base/system/target.h"
#include "graph/graph.h"
#include "lower/layout/panel_layout.h"
#include "lower/layout/winograd_matrices.h"
#include "ops/kernel_abi.h"

typedef struct kiln_loop_kernel kiln_loop_kernel;

/* Names the kernel's template, such as "contract" or "reduce". */
const char *kiln_loop_kernel_name(const kiln_loop_kernel *kernel);

/* The kernel as text. Kernels with the same text are the same kernel. */
const char *kiln_loop_kernel_text(const kiln_loop_kernel *kernel);

typedef struct kiln_buffer_use {
  bool is_read;
  bool is_written;
} kiln_buffer_use;

/* What the kernel does with its buffer argument at `position`. */
kiln_buffer_use kiln_loop_kernel_use(const kiln_loop_kernel *kernel, int position);

typedef enum kiln_storage_kind {
  KILN_STORAGE_INPUT,     /* The body's argument at `position`. */
  KILN_STORAGE_OUTPUT,    /* The body's result at `position`. */
  KILN_STORAGE_WEIGHTS,   /* `literal`, prepared once at load. */
  KILN_STORAGE_TEMPORARY, /* Live from the first pipeline that names it to the last. */
  KILN_STORAGE_STRIP,     /* Part of one pipeline's scratch memory; its pointer is not read. */
} kiln_storage_kind;

/* All buffers are dense and aligned to their element type. No two that are live overlap. */
typedef struct kiln_storage {
  kiln_storage_kind kind;
  kiln_type type;
  int position;
  const kiln_tensor *literal;
  /* If its width is not 0, the weights are panels, or with a listing they are the list. */
  kiln_panel_layout layout;
  int panels; /* For KILN_LIST_LARGE: the buffer that its panel rows are taken out of. */
  int batch_rank;
  bool is_packed;              /* A temporary that one stage fills with panels. */
  kiln_winograd_kind winograd; /* If there is one, the weights are this transform of `literal`. */
  const kiln_size *task_bytes; /* A strip's bytes for each task. */
  int64_t fixed_bytes;         /* And those that it has whatever its tasks. */
} kiln_storage;

/* One call of a kernel. */
typedef struct kiln_kernel_call {
  const kiln_loop_kernel *kernel;
  KILN_LIST(int) buffers; /* Positions in the schedule's buffers. */
  kiln_size_list sizes;
  const int64_t *numbers; /* Until the schedule is complete: see pipeline/kernel_sharing.h. */
  KILN_LIST(const kiln_node *) checked;
  kiln_origins origins;
  int sharded_stages; /* How many stages its shards cover, or 0: see ops/kernel_abi.h. */
} kiln_kernel_call;

/* Stages that divide into the same tasks. A thread takes a strip of tasks through all of the
   stages, so what passes between them stays in its cache. */
typedef struct kiln_pipeline {
  KILN_LIST(kiln_kernel_call) calls;
  const kiln_size *task_count;
  const kiln_size *cycles; /* An estimate, for all of the tasks. */
  const kiln_size *flops;  /* Of its contractions, for profiles. */
  int64_t grain;           /* Strips work best as multiples of this many tasks. */
  int64_t strip_tasks;     /* The best length for a strip, or 0 if that is what fits in cache. */
  kiln_line_buffer line_buffer;
  /* Each stage is instead one task: an If or While, which needs nothing from the others. */
  bool is_control;
} kiln_pipeline;

typedef struct kiln_schedule {
  KILN_LIST(kiln_storage) buffers;
  KILN_LIST(kiln_pipeline) pipelines;
} kiln_schedule;

#endif
