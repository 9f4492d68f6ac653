/* Which variables and queues a model has, and which of them each entry function uses. */
#ifndef KILN_RUNTIME_STATE_STATE_TABLE_H
#define KILN_RUNTIME_STATE_STATE_TABLE_H

#include "ops/type.h"
#include "ops/variable.h"

typedef enum kiln_use {
  KILN_UNUSED,
  KILN_USE_READ,
  KILN_USE_WRITE,
} kiln_use;

typedef struct kiln_queue_info {
  const char *name;
  int64_t capacity; /* 0 means any. */
} kiln_queue_info;

typedef struct kiln_state_table {
  const kiln_variable *variables;
  int variable_count;
  /* By variable: a state's type when it is fresh, in terms of a run's inputs; else NULL. */
  const kiln_type **fresh_types;
  KILN_LIST(kiln_queue_info) queues;
} kiln_state_table;

typedef struct kiln_queue_use {
  int queue;
  int enqueue_count;
  int dequeue_count;
} kiln_queue_use;

typedef struct kiln_access {
  kiln_use *uses;           /* By variable. */
  KILN_LIST(int) variables; /* Those that are used. */
  KILN_LIST(kiln_queue_use) queues;
} kiln_access;

/* The same use of every variable. Raises. */
kiln_access kiln_access_to_all(kiln_arena *arena, const kiln_state_table *state_table,
                               kiln_use use);

enum { KILN_DOES_NOT_GROW = -1, KILN_GROWS_ON_SEVERAL_AXES = -2 };

/* A state grows along the axis on which it starts empty. */
int kiln_growing_axis(const kiln_state_table *state_table, int variable);
bool kiln_has_growing_state(const kiln_state_table *state_table);

/* The queue's position, or -1. */
int kiln_find_queue(const kiln_state_table *state_table, const char *name);

#endif
