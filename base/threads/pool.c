#include "base/threads/pool.h"

#include "base/integer.h"
#include "base/system/cpu.h"
#include "base/threads/groups.h"
#include "base/threads/simulation.h"
#include "base/threads/workers.h"

/* Where a thread gets help: from its group's team, or else its lender, or else Kiln's workers. */
typedef struct help {
  kiln_team *team;
  kiln_lender *lender;
} help;

static _Thread_local help current;

static bool must_ask_lender(void) {
  return current.team == NULL && current.lender != NULL;
}

static kiln_team *claim_team(int size) {
  if (current.team == NULL) return kiln_workers_claim(size);
  return kiln_team_claim(current.team) ? current.team : NULL;
}

/* Threads beyond the cores would only take turns on them, and spin while others have work. */
static int count_on_cores(kiln_threads threads, int group_count) {
  if (threads.core_count == 0) return threads.count;
  return (int)kiln_smaller(threads.count, kiln_larger(threads.core_count / group_count, 1));
}

/* A lender's threads may be bound to other cores than the caller, so they are judged as they
 * arrive.
 */
static kiln_threads fit_to_cores(kiln_threads threads, int group_count) {
  if (current.lender == NULL) threads.count = count_on_cores(threads, group_count);
  return threads;
}

void kiln_borrow_threads(kiln_lender *lender, void (*work)(void *context), void *context) {
  help before = current;
  current = (help){.lender = lender};
  work(context);
  current = before;
}

/* Loops */

static void run_alone(const kiln_job *job) {
  for (int64_t begin = 0; begin < job->task_count; begin += job->grain) {
    job->run(job->context, 0, begin, kiln_smaller(begin + job->grain, job->task_count));
  }
}

static void run_with_team(void *context, int group) {
  const kiln_job *job = context;
  kiln_team *team = claim_team(job->threads.count);
  if (team == NULL) {
    run_alone(job);
    return;
  }
  kiln_team_start(team, *job);
  kiln_team_finish(team);
}

/* A job with too many ranges for a share to count runs on one thread too. */
static int count_useful_threads(const kiln_job *job) {
  if (job->threads.count <= 1 || job->task_count <= job->grain) return 1;
  int64_t ranges = kiln_count_ranges(job);
  if (ranges > KILN_MAX_RANGES) return 1;
  return (int)kiln_smaller(kiln_smaller(job->threads.count, ranges), KILN_MAX_THREADS);
}

void kiln_parallel_for(kiln_threads threads, int64_t task_count, int64_t grain,
                       kiln_task_range *run, void *context) {
  kiln_job job = {threads, task_count, grain, run, context};
  job.threads.count = count_useful_threads(&job);
  if (job.threads.count > 1 && kiln_try_simulating(&job)) return;
  job.threads = fit_to_cores(job.threads, 1);
  if (job.threads.count == 1) {
    run_alone(&job);
    return;
  }
  if (current.lender != NULL) current.lender->loop_count++;
  if (must_ask_lender()) {
    kiln_run_groups((kiln_groups){1, job.threads}, run_with_team, &job);
  } else {
    run_with_team(&job, 0);
  }
}

/* Groups. Each is a team with one task of an outer loop for each seat. The first task to arrive
   leads it, so no task ever waits for one that has not started. */

typedef struct gathering {
  kiln_groups groups;
  kiln_group_work *work;
  void *context;
  kiln_lender *lender;
  uint64_t float_mode;
  cpu_set_t allowed; /* The caller's mask. */
  int first_place;   /* Where the caller is. */
  kiln_team *teams;
  atomic_int arrivals[KILN_MAX_GROUPS];
} gathering;

/* Whether this thread would compete for the caller's cores, when those are all taken. */
static bool is_surplus(const gathering *all, int seat) {
  if (seat < count_on_cores(all->groups.threads, all->groups.count)) return false;
  cpu_set_t own;
  return sched_getaffinity(0, sizeof own, &own) == 0 && CPU_EQUAL(&own, &all->allowed);
}

static void take_seat(const gathering *all, int group, int seat) {
  kiln_team *team = &all->teams[group];
  if (seat >= team->size || is_surplus(all, seat)) return;
  help help_before = current;
  uint64_t float_mode_before = kiln_cpu_float_mode();
  current = (help){team, all->lender};
  if (seat == 0) {
    kiln_cpu_set_float_mode(all->float_mode);
    all->work(all->context, group);
    kiln_team_dismiss(team);
  } else {
    kiln_team_serve(team, seat, all->groups.threads.spin_microseconds);
  }
  kiln_cpu_set_float_mode(float_mode_before);
  current = help_before;
}

/* Tasks go round the groups, so that each has a leader before any has a helper. */
static void arrive(void *context, size_t task) {
  gathering *all = context;
  int group = (int)(task % all->groups.count);
  take_seat(all, group, atomic_fetch_add(&all->arrivals[group], 1));
}

static cpu_set_t place_of(const gathering *all, int group) {
  int count = all->groups.count;
  return kiln_topology_place(all->groups.topology, &all->allowed,
                             (all->first_place + group) % count, count);
}

/* The caller cannot be moved to its group, so its group's place is the one that it is in. */
static bool find_places(gathering *all) {
  if (all->groups.topology == NULL || kiln_topology_is_uniform(all->groups.topology)) return false;
  int processor = sched_getcpu();
  if (processor < 0 || sched_getaffinity(0, sizeof all->allowed, &all->allowed) != 0) return false;
  for (all->first_place = 0; all->first_place < all->groups.count; all->first_place++) {
    cpu_set_t place = place_of(all, 0);
    if (CPU_ISSET(processor, &place)) return true;
  }
  return false;
}

static void arrive_in_place(void *context, int worker, int64_t task, int64_t end) {
  gathering *all = context;
  cpu_set_t before;
  bool moves = all->groups.topology != NULL && worker != 0 &&
               sched_getaffinity(0, sizeof before, &before) == 0;
  if (moves) {
    cpu_set_t place = place_of(all, (int)(task % all->groups.count));
    sched_setaffinity(0, sizeof place, &place);
  }
  arrive(all, task);
  if (moves) sched_setaffinity(0, sizeof before, &before);
}

static void gather_from_team(gathering *all, int size) {
  kiln_threads threads = all->groups.threads;
  threads.count = size;
  threads = fit_to_cores(threads, 1);
  kiln_team *team = claim_team(threads.count);
  if (team == NULL) return;
  bool has_own_workers = current.team == NULL;
  if (!has_own_workers || !find_places(all)) all->groups.topology = NULL;
  all->arrivals[0] = 1;
  kiln_team_start(team, (kiln_job){threads, size, 1, arrive_in_place, all});
  take_seat(all, 0, 0);
  kiln_team_finish(team);
}

/* The host may run other work of its own on this thread meanwhile. */
static void gather_from_lender(gathering *all, int size) {
  if (count_on_cores(all->groups.threads, all->groups.count) < all->groups.threads.count) {
    sched_getaffinity(0, sizeof all->allowed, &all->allowed);
  }
  help before = current;
  current = (help){0};
  kiln_cpu_set_float_mode(all->lender->float_mode);
  all->lender->loop(all->lender->context, size, arrive, all);
  kiln_cpu_set_float_mode(all->float_mode);
  current = before;
}

void kiln_run_groups(kiln_groups groups, kiln_group_work *work, void *context) {
  groups.threads = fit_to_cores(groups.threads, groups.count);
  int each = groups.threads.count;
  int size = groups.count * each;
  kiln_seat seats[KILN_MAX_THREADS];
  kiln_share shares[KILN_MAX_THREADS];
  kiln_team teams[KILN_MAX_GROUPS];
  for (int i = 0; i < size; i++) {
    kiln_seat_init(&seats[i]);
  }
  for (int i = 0; i < groups.count; i++) {
    teams[i] = (kiln_team){.size = each, .seats = &seats[i * each], .shares = &shares[i * each]};
  }
  gathering all = {groups, work, context, current.lender, kiln_cpu_float_mode(), .teams = teams};
  if (must_ask_lender()) {
    gather_from_lender(&all, size);
  } else {
    gather_from_team(&all, size);
  }
  /* The team was busy, or the lender failed. */
  for (int i = 0; i < groups.count; i++) {
    if (all.arrivals[i] == 0) take_seat(&all, i, 0);
  }
}
