/* A pipeline as a program holds it: machine code, its arguments and its sizes, with no loop IR. */
#ifndef KILN_RUNTIME_PROGRAM_PIPELINE_H
#define KILN_RUNTIME_PROGRAM_PIPELINE_H

#include "ops/kernel_abi.h"
#include "ops/origin.h"
#include "ops/type.h"

/* What a kernel was compiled from, and to. No run reads it. Equal kernels share one. */
typedef struct kiln_kernel_source {
  const char *name; /* Of its template. */
  const char *text; /* Its loop IR. */
  const void *code; /* See ops/code/machine_code.h. */
  size_t code_bytes;
} kiln_kernel_source;

/* A gather or a scatter whose indices a kernel checks. */
typedef struct kiln_checked_op {
  kiln_op op;
  kiln_origins origins;
} kiln_checked_op;

typedef struct kiln_linked_call {
  kiln_kernel_entry *entry;
  int argument_count; /* It takes the next so many of the pipeline's `arguments`. */
  int sharded_stages; /* How many stages its shards cover, or 0: see ops/kernel_abi.h. */
  kiln_size_list sizes;
  KILN_LIST(kiln_checked_op) checked;
  const kiln_kernel_source *source;
  kiln_origins origins;
  const kiln_type *result_type; /* That of the last buffer that it writes, or NULL. */
} kiln_linked_call;

/* A buffer that a kernel is given. */
typedef struct kiln_kernel_argument {
  bool is_strip;
  int position; /* Among the pipeline's strips, or else among its step's operands. */
} kiln_kernel_argument;

/* A buffer in each thread's scratch memory. */
typedef struct kiln_strip_size {
  const kiln_size *task_bytes;
  int64_t fixed_bytes; /* Those that it has whatever its tasks. */
} kiln_strip_size;

/* A thread takes a strip of tasks through all of the calls, so what passes between them stays in
   its cache. */
typedef struct kiln_linked_pipeline {
  int number; /* Within its cluster. */
  KILN_LIST(kiln_linked_call) calls;
  KILN_LIST(kiln_kernel_argument) arguments; /* Of all calls, one after another. */
  KILN_LIST(kiln_strip_size) strips;
  const kiln_size *task_count;
  const kiln_size *cycles; /* An estimate, for all of the tasks. */
  const kiln_size *flops;  /* Of its contractions, for profiles. */
  int64_t grain;           /* Strips work best as multiples of this many tasks. */
  int64_t strip_tasks;     /* The best length for a strip, or 0 if that is what fits in cache. */
  kiln_line_buffer line_buffer; /* Its `buffer` is a position among the strips. */
  bool is_control;              /* Instead, each call is one task: an If or While of its own. */
} kiln_linked_pipeline;

#endif
