#include "tests/support/host_pool.h"

#include <pthread.h>

#include "base/system/cpu.h"
#include "base/threads/pool.h"

typedef struct host_task {
  host_pool *pool;
  void (*run)(void *argument, size_t index);
  void *argument;
  size_t index;
} host_task;

static void check_float_mode(host_pool *pool) {
  enum { EXCEPTION_FLAGS = 0x3f };
  uint64_t changes = kiln_cpu_float_mode() ^ kiln_cpu_standard_float_mode(false);
  if (changes > EXCEPTION_FLAGS) pool->has_lost_float_mode = true;
}

static void *run_task(void *context) {
  const host_task *task = context;
  check_float_mode(task->pool);
  task->run(task->argument, task->index);
  check_float_mode(task->pool);
  return NULL;
}

static void run_loop(void *context, size_t count, void (*run)(void *argument, size_t index),
                     void *argument) {
  host_pool *pool = context;
  pool->loop_count++;
  pool->task_count = count;
  host_task tasks[KILN_MAX_THREADS];
  pthread_t threads[KILN_MAX_THREADS];
  for (size_t i = 0; i < count; i++) {
    tasks[i] = (host_task){pool, run, argument, count - 1 - i};
    if (pool->manner == HOST_AT_ONCE) pthread_create(&threads[i], NULL, run_task, &tasks[i]);
    if (pool->manner == HOST_IN_TURN) run_task(&tasks[i]);
  }
  for (size_t i = 0; pool->manner == HOST_AT_ONCE && i < count; i++) {
    pthread_join(threads[i], NULL);
  }
}

kiln_run_options lent_by(host_pool *pool) {
  return (kiln_run_options){.parallel_loop = run_loop, .parallel_loop_context = pool};
}
