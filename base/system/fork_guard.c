#include "base/system/fork_guard.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t no_holds = PTHREAD_COND_INITIALIZER;
static int hold_count;

static void before_fork(void) {
  pthread_mutex_lock(&lock);
  while (hold_count > 0) {
    pthread_cond_wait(&no_holds, &lock);
  }
}

static void in_parent(void) {
  pthread_mutex_unlock(&lock);
}

/* Another thread may have been waiting to fork too. */
static void in_child(void) {
  pthread_cond_init(&no_holds, NULL);
  pthread_mutex_unlock(&lock);
}

static void watch_forks(void) {
  pthread_atfork(before_fork, in_parent, in_child);
}

void kiln_hold_forks(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(&lock);
  hold_count++;
  pthread_mutex_unlock(&lock);
}

void kiln_allow_forks(void) {
  pthread_mutex_lock(&lock);
  if (--hold_count == 0) pthread_cond_broadcast(&no_holds);
  pthread_mutex_unlock(&lock);
}
