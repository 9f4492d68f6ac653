/* A job's tasks are dealt out as one contiguous share for each thread, so that a thread meets the
   same data from job to job. A thread that finishes its share helps with the others'. The caller
   waits only for workers that have joined, so one that is slow to wake costs nothing. */
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/cpu.h"
#include "base/integer.h"

enum {
  JOB_OPEN = 1 << 30,
  SPINS_BETWEEN_CHECKS = 128,
};

typedef struct share {
  alignas(KILN_ALIGNMENT) _Atomic int64_t next;
  int64_t end;
} share;

typedef enum worker_state { WORKER_IDLE, WORKER_CALLED, WORKER_ASLEEP } worker_state;

typedef struct worker {
  alignas(KILN_ALIGNMENT) atomic_int state;
  sem_t wake;
} worker;

static struct {
  alignas(KILN_ALIGNMENT) atomic_bool is_busy;
  int worker_count;
  /* JOB_OPEN while workers may join, plus the number that have. */
  alignas(KILN_ALIGNMENT) atomic_int attendance;
  kiln_threads threads;
  uint64_t float_mode;
  int64_t grain;
  kiln_task_range *run;
  void *context;
  share shares[KILN_MAX_THREADS];
  worker workers[KILN_MAX_THREADS]; /* The first is unused: thread 0 is the caller. */
} pool;

static void work_on_job(int thread) {
  for (int i = 0; i < pool.threads.count; i++) {
    share *tasks = &pool.shares[(thread + i) % pool.threads.count];
    while (atomic_load_explicit(&tasks->next, memory_order_relaxed) < tasks->end) {
      int64_t begin = atomic_fetch_add_explicit(&tasks->next, pool.grain, memory_order_relaxed);
      if (begin >= tasks->end) break;
      pool.run(pool.context, thread, begin, kiln_smaller(begin + pool.grain, tasks->end));
    }
  }
}

static bool join_job(void) {
  int attendance = atomic_load(&pool.attendance);
  while (attendance & JOB_OPEN) {
    if (atomic_compare_exchange_weak(&pool.attendance, &attendance, attendance + 1)) return true;
  }
  return false;
}

static bool spin_until_called(worker *self, int microseconds) {
  int64_t deadline = kiln_cpu_nanoseconds() + (int64_t)microseconds * 1000;
  do {
    for (int spin = 0; spin < SPINS_BETWEEN_CHECKS; spin++) {
      if (atomic_load_explicit(&self->state, memory_order_relaxed) == WORKER_CALLED) return true;
      kiln_cpu_pause();
    }
  } while (kiln_cpu_nanoseconds() < deadline);
  return false;
}

static void wait_until_called(worker *self, int spin_microseconds) {
  int expected = WORKER_IDLE;
  if (!spin_until_called(self, spin_microseconds) &&
      atomic_compare_exchange_strong(&self->state, &expected, WORKER_ASLEEP)) {
    while (sem_wait(&self->wake) != 0) {
      /* A debugger interrupted the wait. */
    }
  }
  atomic_store(&self->state, WORKER_IDLE);
}

static void *serve(void *argument) {
  worker *self = argument;
  int thread = (int)(self - pool.workers);
  int spin_microseconds = 0;
  for (;;) {
    wait_until_called(self, spin_microseconds);
    if (!join_job()) continue;
    /* A worker that woke late may have met a later job, with fewer threads. */
    if (thread < pool.threads.count) {
      spin_microseconds = pool.threads.spin_microseconds;
      kiln_cpu_set_float_mode(pool.float_mode);
      work_on_job(thread);
    }
    atomic_fetch_sub(&pool.attendance, 1);
  }
  return NULL;
}

/* A forked child has none of the workers, and starts its own when it needs them. */
static void forget_workers(void) {
  pool.worker_count = 0;
  atomic_store(&pool.attendance, 0);
  atomic_store(&pool.is_busy, false);
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

/* Workers block every signal, which leaves them all to the host's threads. */
static bool start_worker(worker *fresh) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  atomic_store(&fresh->state, WORKER_IDLE);
  sem_init(&fresh->wake, 0, 0);

  sigset_t all_signals;
  sigset_t host_signals;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &host_signals);
  pthread_t thread;
  bool started = pthread_create(&thread, NULL, serve, fresh) == 0;
  pthread_sigmask(SIG_SETMASK, &host_signals, NULL);
  if (started) {
    pthread_setname_np(thread, "kiln");
    pthread_detach(thread);
  }
  return started;
}

/* How many of the wanted threads there are. If the system refuses one, the job makes do. */
static int gather_threads(int wanted) {
  while (pool.worker_count + 1 < wanted && start_worker(&pool.workers[pool.worker_count + 1])) {
    pool.worker_count++;
  }
  return (int)kiln_smaller(wanted, pool.worker_count + 1);
}

static void deal_shares(int64_t task_count) {
  int64_t range_count = kiln_ceil_divide(task_count, pool.grain);
  for (int thread = 0; thread < pool.threads.count; thread++) {
    int64_t first_range = range_count * thread / pool.threads.count;
    int64_t last_range = range_count * (thread + 1) / pool.threads.count;
    share *tasks = &pool.shares[thread];
    atomic_store_explicit(&tasks->next, first_range * pool.grain, memory_order_relaxed);
    tasks->end = kiln_smaller(last_range * pool.grain, task_count);
  }
}

static void run_job(void) {
  atomic_store(&pool.attendance, JOB_OPEN);
  for (int thread = 1; thread < pool.threads.count; thread++) {
    worker *helper = &pool.workers[thread];
    if (atomic_exchange(&helper->state, WORKER_CALLED) == WORKER_ASLEEP) sem_post(&helper->wake);
  }
  work_on_job(0);
  atomic_fetch_sub(&pool.attendance, JOB_OPEN);
  for (unsigned spin = 1; atomic_load(&pool.attendance) != 0; spin++) {
    /* The worker that is awaited may need this very core. */
    if (spin % SPINS_BETWEEN_CHECKS == 0) sched_yield();
    kiln_cpu_pause();
  }
}

void kiln_parallel_for(kiln_threads threads, int64_t task_count, int64_t grain,
                       kiln_task_range *run, void *context) {
  if (threads.count <= 1 || task_count <= grain || atomic_exchange(&pool.is_busy, true)) {
    for (int64_t begin = 0; begin < task_count; begin += grain) {
      run(context, 0, begin, kiln_smaller(begin + grain, task_count));
    }
    return;
  }
  int64_t wanted = kiln_smaller(threads.count, kiln_ceil_divide(task_count, grain));
  threads.count = gather_threads((int)kiln_smaller(wanted, KILN_MAX_THREADS));
  pool.threads = threads;
  pool.float_mode = kiln_cpu_float_mode();
  pool.grain = grain;
  pool.run = run;
  pool.context = context;
  deal_shares(task_count);
  run_job();
  atomic_store_explicit(&pool.is_busy, false, memory_order_release);
}
