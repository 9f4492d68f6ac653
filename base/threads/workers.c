#include "base/threads/workers.h"

#include <pthread.h>
#include <signal.h>

static kiln_seat seats[KILN_MAX_THREADS];
static kiln_share shares[KILN_MAX_THREADS];
static kiln_team team = {.size = 1, .seats = seats, .shares = shares};

static void *serve(void *seat) {
  kiln_team_serve(&team, (int)((kiln_seat *)seat - seats), 0);
  return NULL;
}

/* A forked child has none of the workers, and starts its own when it needs them. */
static void forget_workers(void) {
  team = (kiln_team){.size = 1, .seats = seats, .shares = shares};
}

static void watch_forks(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}

/* Workers block every signal, which leaves them all to the host's threads. */
static bool start_worker(kiln_seat *seat) {
  kiln_seat_init(seat);
  sigset_t all_signals;
  sigset_t host_signals;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &host_signals);
  pthread_t thread;
  bool started = pthread_create(&thread, NULL, serve, seat) == 0;
  pthread_sigmask(SIG_SETMASK, &host_signals, NULL);
  if (started) {
    pthread_setname_np(thread, "kiln");
    pthread_detach(thread);
  }
  return started;
}

kiln_team *kiln_workers_claim(int size) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  if (!kiln_team_claim(&team)) return NULL;
  while (team.size < size && start_worker(&seats[team.size])) {
    team.size++;
  }
  return &team;
}
