/* How threads share a parallel loop, whoever owns them. A team's leader starts loops, and its
   helpers wait in their seats for the next. No helper has to turn up. */
#ifndef KILN_BASE_THREADS_TEAM_H
#define KILN_BASE_THREADS_TEAM_H

#include <semaphore.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/tensor/buffer.h"
#include "base/threads/pool.h"

typedef struct kiln_job {
  kiln_threads threads;
  int64_t task_count;
  int64_t grain;
  kiln_task_range *run;
  void *context;
} kiln_job;

typedef struct kiln_seat {
  /* Its share of the job's tasks. */
  alignas(KILN_ALIGNMENT) _Atomic int64_t next;
  int64_t end;
  alignas(KILN_ALIGNMENT) atomic_int state;
  sem_t wake;
} kiln_seat;

typedef struct kiln_team {
  alignas(KILN_ALIGNMENT) atomic_bool is_busy;
  int size;
  /* Whether helpers may join or should leave, and the number that are working. */
  alignas(KILN_ALIGNMENT) atomic_int attendance;
  kiln_seat *seats; /* The first is the leader's. */
  kiln_job job;
  uint64_t float_mode;
} kiln_team;

void kiln_seat_init(kiln_seat *seat);

/* False if the team is in the middle of a job. Otherwise the caller must start and finish one. */
bool kiln_team_claim(kiln_team *team);

/* Sets the helpers to work. */
void kiln_team_start(kiln_team *team, kiln_job job);

/* Works on the job until it is done. */
void kiln_team_finish(kiln_team *team);

/* Helps with each job until the team is dismissed, and keeps the last job's floating-point mode. */
void kiln_team_serve(kiln_team *team, int seat, int spin_microseconds);
void kiln_team_dismiss(kiln_team *team);

#endif
