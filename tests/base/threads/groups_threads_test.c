/* Groups of threads, and their places in a topology that is made up here. */
#include <ftw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system/cpu.h"
#include "base/threads/groups.h"
#include "tests/support/host_pool.h"
#include "tests/support/session.h"

enum { PATH_BYTES = 512, OPEN_FOLDERS = 8, GROUPS = 2, EACH = 2, DEADLINE_SECONDS = 120 };

static void write_file(const char *root, int processor, const char *name, int first_sharer) {
  char path[PATH_BYTES];
  snprintf(path, sizeof path, "%s/cpu%d/%s", root, processor, name);
  for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
  FILE *file = fopen(path, "w");
  fprintf(file, "%d,%d\n", first_sharer, processor);
  fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  return remove(path);
}

/* Two nodes, numbered in turns, of two caches each: {0,4} {2,6} and {1,5} {3,7}. */
static void read_two_nodes(kiln_topology *topology) {
  char *root = make_test_folder();
  for (int processor = 0; processor < 8; processor++) {
    write_file(root, processor, processor % 2 == 0 ? "node0" : "node1", 0);
    write_file(root, processor, "cache/index0/shared_cpu_list", processor);
    write_file(root, processor, "cache/index3/shared_cpu_list", processor % 4);
  }
  kiln_topology_read(root, topology);
  nftw(root, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
  free(root);
}

/* `allowed` and `places` list processors as digits. */
static void expect_places(const kiln_topology *topology, const char *allowed, int count,
                          const char *places) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const char *digit = allowed; *digit != '\0'; digit++) {
    CPU_SET(*digit - '0', &mask);
  }
  char text[PATH_BYTES] = "";
  char *cursor = text;
  for (int part = 0; part < count; part++) {
    cpu_set_t place = kiln_topology_place(topology, &mask, part, count);
    if (part > 0) *cursor++ = ' ';
    for (int processor = 0; processor < 10; processor++) {
      if (CPU_ISSET(processor, &place)) *cursor++ = (char)('0' + processor);
    }
  }
  assert_string_equal(text, places);
}

static void test_places_follow_nodes_then_caches_within_the_mask(void **state) {
  static kiln_topology topology;
  read_two_nodes(&topology);
  assert_false(kiln_topology_is_uniform(&topology));
  expect_places(&topology, "01234567", 1, "01234567");
  expect_places(&topology, "01234567", 2, "0246 1357");
  expect_places(&topology, "01234567", 3, "0246 1256 1357");
  expect_places(&topology, "01234567", 4, "04 26 15 37");
  expect_places(&topology, "01234567", 8, "04 04 26 26 15 15 37 37");
  expect_places(&topology, "0246", 2, "04 26");
  expect_places(&topology, "014", 3, "04 04 1");
  expect_places(&topology, "5", 2, "5 5");
  expect_places(&topology, "89", 2, "89 89");
}

static void test_a_system_that_says_nothing_is_uniform(void **state) {
  static kiln_topology topology;
  kiln_topology_read("/no/such/folder", &topology);
  assert_true(kiln_topology_is_uniform(&topology));
}

/* Ends only if every thread of every group takes one task. */
typedef struct meeting {
  kiln_groups groups;
  atomic_int arrivals;
  pid_t threads[GROUPS * EACH];
  cpu_set_t masks[GROUPS * EACH];
} meeting;

typedef struct delegation {
  meeting *all;
  int group;
} delegation;

static void meet(void *context, int worker, int64_t begin, int64_t end) {
  const delegation *from = context;
  int seat = from->group * EACH + worker;
  from->all->threads[seat] = syscall(SYS_gettid);
  sched_getaffinity(0, sizeof(cpu_set_t), &from->all->masks[seat]);
  from->all->arrivals++;
  while (from->all->arrivals < GROUPS * EACH) {
    sched_yield();
  }
}

static void send_delegation(void *all, int group) {
  kiln_parallel_for((kiln_threads){EACH}, EACH, 1, meet, &(delegation){all, group});
}

static void hold_meeting(void *context) {
  meeting *all = context;
  kiln_run_groups(all->groups, send_delegation, all);
}

static cpu_set_t mask_of(pid_t thread) {
  cpu_set_t mask;
  assert_int_equal(sched_getaffinity(thread, sizeof mask, &mask), 0);
  return mask;
}

/* The real processors, each with a cache of its own. */
static const kiln_topology *scattered_topology(void) {
  static kiln_topology topology = {CPU_SETSIZE};
  for (int i = 0; i < CPU_SETSIZE; i++) {
    topology.processors[i] = (kiln_processor){0, i, i};
  }
  return &topology;
}

static void test_workers_move_to_their_places_and_back(void **state) {
  cpu_set_t allowed = mask_of(0);
  meeting all = {{GROUPS, {EACH}, scattered_topology()}};
  hold_meeting(&all);
  assert_int_equal(all.threads[0], syscall(SYS_gettid));
  assert_true(CPU_EQUAL(&all.masks[0], &allowed));

  cpu_set_t first = kiln_topology_place(all.groups.topology, &allowed, 0, GROUPS);
  cpu_set_t second = kiln_topology_place(all.groups.topology, &allowed, 1, GROUPS);
  bool is_caller_first = CPU_EQUAL(&all.masks[1], &first);
  assert_true(CPU_EQUAL(&all.masks[1], is_caller_first ? &first : &second));
  assert_true(CPU_EQUAL(&all.masks[2], is_caller_first ? &second : &first));
  assert_true(CPU_EQUAL(&all.masks[3], &all.masks[2]));
  for (int i = 0; i < GROUPS * EACH; i++) {
    cpu_set_t after = mask_of(all.threads[i]);
    assert_true(CPU_EQUAL(&after, &allowed));
  }
}

static void test_workers_keep_within_the_callers_mask(void **state) {
  cpu_set_t allowed = mask_of(0);
  cpu_set_t narrow;
  CPU_ZERO(&narrow);
  CPU_SET(sched_getcpu(), &narrow);
  assert_int_equal(sched_setaffinity(0, sizeof narrow, &narrow), 0);
  meeting all = {{GROUPS, {EACH}, scattered_topology()}};
  hold_meeting(&all);
  assert_int_equal(sched_setaffinity(0, sizeof allowed, &allowed), 0);
  for (int i = 0; i < GROUPS * EACH; i++) {
    assert_true(CPU_EQUAL(&all.masks[i], &narrow));
  }
}

static void test_a_hosts_threads_are_not_moved(void **state) {
  cpu_set_t allowed = mask_of(0);
  host_pool pool = {HOST_AT_ONCE};
  kiln_lender lender = {lent_by(&pool).parallel_loop, &pool, kiln_cpu_float_mode()};
  meeting all = {{GROUPS, {EACH}, scattered_topology()}};
  kiln_borrow_threads(&lender, hold_meeting, &all);
  assert_int_equal(pool.loop_count, 1);
  for (int i = 0; i < GROUPS * EACH; i++) {
    assert_true(CPU_EQUAL(&all.masks[i], &allowed));
  }
}

static void count_task(void *count, int worker, int64_t begin, int64_t end) {
  *(atomic_int *)count += 1;
}

static void count_tasks(void *count, int group) {
  kiln_parallel_for((kiln_threads){EACH}, 5, 1, count_task, count);
}

static void count_in_groups(void *count, int group) {
  kiln_run_groups((kiln_groups){3, {EACH}}, count_tasks, count);
}

static void count_from_task(void *count, int worker, int64_t begin, int64_t end) {
  count_in_groups(count, 0);
}

static void test_groups_nest_in_loops_and_in_groups(void **state) {
  for (int round = 0; round < 50; round++) {
    atomic_int count = 0;
    kiln_parallel_for((kiln_threads){2}, 2, 1, count_from_task, &count);
    kiln_run_groups((kiln_groups){2, {EACH}}, count_in_groups, &count);
    assert_int_equal(count, 4 * 3 * 5);
  }
}

enum { CORES = 2, TOO_MANY = 8, SLOW_TASKS = 64 };

/* A task is slow enough that every thread that may join does. */
static void note_worker(void *tasks_by_worker, int worker, int64_t begin, int64_t end) {
  usleep(1000);
  ((int *)tasks_by_worker)[worker]++;
}

static void run_slow_tasks(void *tasks_by_worker) {
  kiln_threads threads = {TOO_MANY, .core_count = CORES};
  kiln_parallel_for(threads, SLOW_TASKS, 1, note_worker, tasks_by_worker);
}

static void test_no_more_threads_work_than_there_are_cores(void **state) {
  int own[TOO_MANY] = {0};
  run_slow_tasks(own);
  assert_int_equal(own[0] + own[1], SLOW_TASKS);

  host_pool pool = {HOST_AT_ONCE};
  kiln_lender lender = {lent_by(&pool).parallel_loop, &pool, kiln_cpu_float_mode()};
  int lent[TOO_MANY] = {0};
  kiln_borrow_threads(&lender, run_slow_tasks, lent);
  assert_int_equal(lent[0] + lent[1], SLOW_TASKS);
}

int main(void) {
  alarm(DEADLINE_SECONDS); /* A broken pool hangs. */
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_places_follow_nodes_then_caches_within_the_mask),
      cmocka_unit_test(test_a_system_that_says_nothing_is_uniform),
      cmocka_unit_test(test_workers_move_to_their_places_and_back),
      cmocka_unit_test(test_workers_keep_within_the_callers_mask),
      cmocka_unit_test(test_a_hosts_threads_are_not_moved),
      cmocka_unit_test(test_groups_nest_in_loops_and_in_groups),
      cmocka_unit_test(test_no_more_threads_work_than_there_are_cores),
  };
  return RUN_TESTS(tests);
}
