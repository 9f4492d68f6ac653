/* A job's tasks are dealt out as one contiguous share for each thread, so that a thread meets the
   same data from job to job. A thread that finishes its share helps with the others'. The leader
   waits only for helpers that have joined, so one that is slow to wake costs nothing. */
#include "base/threads/team.h"

#include <sched.h>

#include "base/integer.h"
#include "base/system/cpu.h"

enum {
  JOB_OPEN = 1 << 30,
  DISMISSED = 1 << 29,
  SPINS_BETWEEN_CHECKS = 128,
};

typedef enum seat_state { SEAT_IDLE, SEAT_CALLED, SEAT_ASLEEP } seat_state;

void kiln_seat_init(kiln_seat *seat) {
  atomic_init(&seat->state, SEAT_IDLE);
  sem_init(&seat->wake, 0, 0);
}

static void work_on_job(kiln_team *team, int thread) {
  const kiln_job *job = &team->job;
  for (int i = 0; i < job->threads.count; i++) {
    kiln_seat *share = &team->seats[(thread + i) % job->threads.count];
    while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
      int64_t begin = atomic_fetch_add_explicit(&share->next, job->grain, memory_order_relaxed);
      if (begin >= share->end) break;
      job->run(job->context, thread, begin, kiln_smaller(begin + job->grain, share->end));
    }
  }
}

/* Helpers */

static bool join_job(kiln_team *team) {
  int attendance = atomic_load(&team->attendance);
  while (attendance & JOB_OPEN) {
    if (atomic_compare_exchange_weak(&team->attendance, &attendance, attendance + 1)) return true;
  }
  return false;
}

static bool spin_until_called(kiln_seat *seat, int microseconds) {
  int64_t deadline = kiln_cpu_nanoseconds() + (int64_t)microseconds * 1000;
  do {
    for (int spin = 0; spin < SPINS_BETWEEN_CHECKS; spin++) {
      if (atomic_load_explicit(&seat->state, memory_order_relaxed) == SEAT_CALLED) return true;
      kiln_cpu_pause();
    }
    /* A thread that has work, of this process or another, may be waiting for this core. */
    sched_yield();
  } while (kiln_cpu_nanoseconds() < deadline);
  return false;
}

static void wait_until_called(kiln_seat *seat, int spin_microseconds) {
  int expected = SEAT_IDLE;
  if (!spin_until_called(seat, spin_microseconds) &&
      atomic_compare_exchange_strong(&seat->state, &expected, SEAT_ASLEEP)) {
    while (sem_wait(&seat->wake) != 0) {
      /* A signal or a debugger interrupted the wait. */
    }
  }
  atomic_store(&seat->state, SEAT_IDLE);
}

void kiln_team_serve(kiln_team *team, int seat, int spin_microseconds) {
  for (;;) {
    wait_until_called(&team->seats[seat], spin_microseconds);
    if (!join_job(team)) {
      if (atomic_load(&team->attendance) == DISMISSED) return;
      continue;
    }
    /* A helper that woke late may have met a later job, with fewer threads. */
    if (seat < team->job.threads.count) {
      spin_microseconds = team->job.threads.spin_microseconds;
      kiln_cpu_set_float_mode(team->float_mode);
      work_on_job(team, seat);
    }
    atomic_fetch_sub(&team->attendance, 1);
  }
}

/* The leader */

static void call_helpers(kiln_team *team, int thread_count) {
  for (int thread = 1; thread < thread_count; thread++) {
    kiln_seat *seat = &team->seats[thread];
    if (atomic_exchange(&seat->state, SEAT_CALLED) == SEAT_ASLEEP) sem_post(&seat->wake);
  }
}

static void deal_shares(kiln_team *team) {
  const kiln_job *job = &team->job;
  int64_t range_count = kiln_ceil_divide(job->task_count, job->grain);
  for (int thread = 0; thread < job->threads.count; thread++) {
    int64_t first_range = range_count * thread / job->threads.count;
    int64_t last_range = range_count * (thread + 1) / job->threads.count;
    kiln_seat *share = &team->seats[thread];
    atomic_store_explicit(&share->next, first_range * job->grain, memory_order_relaxed);
    share->end = kiln_smaller(last_range * job->grain, job->task_count);
  }
}

bool kiln_team_claim(kiln_team *team) {
  return !atomic_exchange(&team->is_busy, true);
}

void kiln_team_start(kiln_team *team, kiln_job job) {
  job.threads.count = (int)kiln_smaller(job.threads.count, team->size);
  team->job = job;
  team->float_mode = kiln_cpu_float_mode();
  deal_shares(team);
  atomic_store(&team->attendance, JOB_OPEN);
  call_helpers(team, job.threads.count);
}

void kiln_team_finish(kiln_team *team) {
  work_on_job(team, 0);
  atomic_fetch_sub(&team->attendance, JOB_OPEN);
  for (unsigned spin = 1; atomic_load(&team->attendance) != 0; spin++) {
    /* The helper that is awaited may need this very core. */
    if (spin % SPINS_BETWEEN_CHECKS == 0) sched_yield();
    kiln_cpu_pause();
  }
  atomic_store_explicit(&team->is_busy, false, memory_order_release);
}

void kiln_team_dismiss(kiln_team *team) {
  atomic_store(&team->attendance, DISMISSED);
  call_helpers(team, team->size);
}
