#include "cluster/cycles.h"

#include <stdlib.h>

#include "graph/primitives.h"
#include "tests/support/clusters.h"

static void a_path_through_an_outside_op_prevents_a_merge(void **state) {
  expect_layout("", "%x = input f32[4]; %a = tanh %x; %u = erf %a; %y = add %a, %u; return %y",
                "tanh erf add");
  expect_layout("", "%x = input f32[4]; %a = tanh %x; %u = neg %a; %y = add %a, %u; return %y",
                "{tanh neg add}");
}

static void outside_ops_move_out_of_the_way(void **state) {
  expect_layout("",
                "%x = input f32[4]; %a = tanh %x; %late = erf %a; %early = erf %x\n"
                "%y = add %a, %early; return %y, %late",
                "erf {tanh add} erf");
}

enum { VERTICES = 24, EDGES = 40 };

typedef struct edge {
  int from;
  int to;
} edge;

/* By brute force: whether `from` reaches `to` in two or more steps. */
static bool has_detour(kiln_dag *dag, const edge *edges, int from, int to) {
  bool is_reached[VERTICES] = {0};
  for (int round = 0; round < VERTICES; round++) {
    for (int i = 0; i < EDGES; i++) {
      int tail = kiln_dag_leader(dag, edges[i].from);
      int head = kiln_dag_leader(dag, edges[i].to);
      if (tail != head && (is_reached[tail] || (tail == from && head != to))) {
        is_reached[head] = true;
      }
    }
  }
  return is_reached[to];
}

static void expect_rising_ranks(kiln_dag *dag, const edge *edges) {
  int ranks[VERTICES] = {0};
  int rank = 0;
  for (int at = kiln_dag_next(dag, -1); at >= 0; at = kiln_dag_next(dag, at)) {
    ranks[at] = ++rank;
  }
  for (int i = 0; i < EDGES; i++) {
    int tail = kiln_dag_leader(dag, edges[i].from);
    int head = kiln_dag_leader(dag, edges[i].to);
    assert_true(tail == head || (ranks[tail] > 0 && ranks[tail] < ranks[head]));
  }
}

static void contraction_agrees_with_brute_force(void **state) {
  unsigned seed = 1;
  for (int trial = 0; trial < 200; trial++) {
    kiln_dag *dag = kiln_dag_create(&empty_module()->scratch, VERTICES);
    edge edges[EDGES];
    for (int i = 0; i < EDGES; i++) {
      int to = 1 + rand_r(&seed) % (VERTICES - 1);
      edges[i] = (edge){rand_r(&seed) % to, to};
      kiln_dag_add_edge(dag, edges[i].from, to);
    }
    for (int i = 0; i < EDGES; i++) {
      int from = kiln_dag_leader(dag, edges[i].from);
      int to = kiln_dag_leader(dag, edges[i].to);
      if (from == to) continue;
      bool is_blocked = has_detour(dag, edges, from, to);
      assert_int_equal(kiln_dag_contract(dag, from, to), !is_blocked);
      expect_rising_ranks(dag, edges);
    }
  }
}

/* Each link takes from one outside op and feeds another, so the order changes at every merge, and
   always at the same place. */
static void a_cluster_with_many_neighbours_stays_in_order(void **state) {
  enum { LINKS = 30000 };
  kiln_module *module = empty_module();
  kiln_builder builder = {kiln_function_create(module, "main")};
  KILN_APPEND(&module->arena, &module->entries, builder.function);
  kiln_value *source = kiln_input(&builder, "x", &(kiln_type){KILN_F32});
  kiln_value *sum = source;
  for (int i = 0; i < LINKS; i++) {
    source = kiln_erf(&builder, source);
    sum = kiln_add(&builder, sum, source);
    kiln_erf(&builder, sum);
  }
  kiln_output(&builder, "y", sum);
  cluster_module(module, "");
  assert_int_equal(builder.function->nodes.count, 2 + 2 * LINKS);
}

/* Walking each detour would take some 10^11 steps. */
static void long_skip_connections_are_refused_at_a_glance(void **state) {
  enum { LENGTH = 1000 * 1000 };
  kiln_arena arena = {0};
  kiln_dag *dag = kiln_dag_create(&arena, LENGTH);
  for (int i = 1; i < LENGTH; i++) {
    kiln_dag_add_edge(dag, i / 2, i);
    kiln_dag_add_edge(dag, i - 1, i);
  }
  for (int i = 3; i < LENGTH; i++) {
    assert_false(kiln_dag_contract(dag, i / 2, i));
  }
  assert_true(kiln_dag_contract(dag, 1, 2));
  kiln_arena_release(&arena);
}

/* Each layer has a residual edge around an outside op, and uses a mask that all layers share. */
static void a_hundred_thousand_nodes_cluster(void **state) {
  enum { LAYERS = 25000 };
  kiln_module *module = empty_module();
  kiln_builder builder = {kiln_function_create(module, "main")};
  KILN_APPEND(&module->arena, &module->entries, builder.function);
  kiln_value *x = kiln_input(&builder, "x", &(kiln_type){KILN_F32});
  kiln_value *mask = kiln_neg(&builder, x);
  for (int i = 0; i < LAYERS; i++) {
    kiln_value *masked = kiln_mul(&builder, kiln_erf(&builder, x), mask);
    x = kiln_tanh(&builder, kiln_add(&builder, x, masked));
  }
  kiln_output(&builder, "y", x);
  cluster_module(module, "");
  assert_int_equal(builder.function->nodes.count, 1 + 2 * LAYERS);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_path_through_an_outside_op_prevents_a_merge),
      cmocka_unit_test(outside_ops_move_out_of_the_way),
      cmocka_unit_test(contraction_agrees_with_brute_force),
      cmocka_unit_test(a_cluster_with_many_neighbours_stays_in_order),
      cmocka_unit_test(long_skip_connections_are_refused_at_a_glance),
      cmocka_unit_test(a_hundred_thousand_nodes_cluster),
  };
  return RUN_TESTS(tests);
}
