/* How threads share a parallel loop, whoever owns them. A team's leader starts loops, and its
   helpers wait in their seats for the next. No helper has to turn up. */
#ifndef KILN_BASE_THREADS_TEAM_H
#define KILN_BASE_THREADS_TEAM_H

#include <semaphore.h>

#include "base/threads/shares.h"

typedef struct kiln_seat {
  alignas(KILN_ALIGNMENT) atomic_bool is_asleep;
  sem_t wake;
} kiln_seat;

/* What different threads write lies in different cache lines. */
typedef struct kiln_team {
  int size;
  kiln_seat *seats; /* The first of each is the leader's. */
  kiln_share *shares;
  alignas(KILN_ALIGNMENT) atomic_bool is_busy;
  /* Whether helpers may join or should leave, and the number that have come. */
  alignas(KILN_ALIGNMENT) atomic_int attendance;
  alignas(KILN_ALIGNMENT) _Atomic uint64_t call; /* Idle helpers wait for it to change. */
  alignas(KILN_ALIGNMENT) kiln_job job;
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
