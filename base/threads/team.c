/* The leader calls all helpers with one store, which they watch while they spin, so starting a job
   costs it little more for many than for one. It waits only for helpers that have joined, so one
   that is slow to wake costs nothing. */
#include "base/threads/team.h"

#include <sched.h>

#include "base/system/cpu.h"

enum {
  JOB_OPEN = 1 << 30,
  DISMISSED = 1 << 29,
  SPINS_BETWEEN_CHECKS = 128,
  /* A call is its serial number times this, plus the number of threads that it is for. */
  CALL_STEP = 2 * KILN_MAX_THREADS,
};

void kiln_seat_init(kiln_seat *seat) {
  atomic_init(&seat->is_asleep, false);
  sem_init(&seat->wake, 0, 0);
}

static void work_on_job(kiln_team *team, int thread) {
  for (;;) {
    int64_t range = kiln_take_next_range(&team->job, team->shares, thread);
    if (range == KILN_NO_RANGE) return;
    kiln_run_range(&team->job, thread, range);
  }
}

/* Helpers */

typedef struct helper {
  kiln_team *team;
  int seat;
  int spin_microseconds;
  uint64_t last_call;
} helper;

/* Whether there is a new call, and one that includes this helper. */
static bool hears_call(helper *self) {
  uint64_t call = atomic_load(&self->team->call);
  if (call == self->last_call) return false;
  self->last_call = call;
  return self->seat < (int)(call % CALL_STEP);
}

static bool spin_until_called(helper *self) {
  int64_t deadline = kiln_cpu_nanoseconds() + (int64_t)self->spin_microseconds * 1000;
  do {
    for (int spin = 0; spin < SPINS_BETWEEN_CHECKS; spin++) {
      if (hears_call(self)) return true;
      kiln_cpu_pause();
    }
    /* A thread that has work, of this process or another, may be waiting for this core. */
    sched_yield();
  } while (kiln_cpu_nanoseconds() < deadline);
  return false;
}

/* The helper says that it sleeps before it listens once more, and the leader calls before it looks
   for sleepers, so one of them notices the other. If the leader clears `is_asleep`, it posts. */
static bool sleep_until_called(helper *self) {
  kiln_seat *seat = &self->team->seats[self->seat];
  atomic_store(&seat->is_asleep, true);
  bool is_called = hears_call(self);
  if (is_called && atomic_exchange(&seat->is_asleep, false)) return true;
  while (sem_wait(&seat->wake) != 0) {
    /* A signal or a debugger interrupted the wait. */
  }
  return is_called;
}

/* Returns false if the team is dismissed. */
static bool answer_call(helper *self) {
  kiln_team *team = self->team;
  int attendance = atomic_fetch_add(&team->attendance, 1);
  /* A helper that woke late may have met a later job, with fewer threads. */
  if ((attendance & JOB_OPEN) && self->seat < team->job.threads.count) {
    self->spin_microseconds = team->job.threads.spin_microseconds;
    kiln_cpu_set_float_mode(team->float_mode);
    work_on_job(team, self->seat);
  }
  atomic_fetch_sub(&team->attendance, 1);
  return !(attendance & DISMISSED);
}

void kiln_team_serve(kiln_team *team, int seat, int spin_microseconds) {
  helper self = {team, seat, spin_microseconds};
  for (;;) {
    bool is_called = spin_until_called(&self) || sleep_until_called(&self);
    if (is_called && !answer_call(&self)) return;
  }
}

/* The leader */

static void call_helpers(kiln_team *team, int thread_count) {
  uint64_t number = atomic_load_explicit(&team->call, memory_order_relaxed) / CALL_STEP + 1;
  atomic_store(&team->call, number * CALL_STEP + thread_count);
  for (int thread = 1; thread < thread_count; thread++) {
    kiln_seat *seat = &team->seats[thread];
    if (atomic_load(&seat->is_asleep) && atomic_exchange(&seat->is_asleep, false)) {
      sem_post(&seat->wake);
    }
  }
}

bool kiln_team_claim(kiln_team *team) {
  return !atomic_exchange(&team->is_busy, true);
}

void kiln_team_start(kiln_team *team, kiln_job job) {
  job.threads.count = (int)kiln_smaller(job.threads.count, team->size);
  kiln_deal_shares(&job, team->shares);
  team->job = job;
  team->float_mode = kiln_cpu_float_mode();
  atomic_fetch_add(&team->attendance, JOB_OPEN);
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
  atomic_fetch_add(&team->attendance, DISMISSED);
  call_helpers(team, team->size);
}
