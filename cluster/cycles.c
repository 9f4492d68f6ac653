#include "cluster/cycles.h"

#include <stdlib.h>

typedef enum direction { FORWARD, BACKWARD, DIRECTION_COUNT } direction;

typedef struct vertex {
  int parent; /* Itself, for a leader. */
  int rank;
  int64_t reached_by; /* The last search that reached it. */
  int64_t listed_by;  /* The last tidying that kept it. */
  /* Merging leaves repeats and former leaders here, until `tidy_neighbours`. */
  kiln_position_list neighbours[DIRECTION_COUNT];
} vertex;

struct kiln_dag {
  kiln_arena *arena;
  vertex *vertices;
  int64_t clock;                               /* Numbers searches and tidyings. */
  kiln_position_list reached[DIRECTION_COUNT]; /* By the last search each way, from its start. */
  kiln_position_list ranks;
};

kiln_dag *kiln_dag_create(kiln_arena *arena, int vertex_count) {
  kiln_dag *dag = KILN_NEW(arena, kiln_dag);
  dag->arena = arena;
  dag->vertices = KILN_NEW_ARRAY(arena, vertex, vertex_count);
  for (int i = 0; i < vertex_count; i++) {
    dag->vertices[i] = (vertex){.parent = i, .rank = i};
  }
  return dag;
}

void kiln_dag_add_edge(kiln_dag *dag, int from, int to) {
  KILN_APPEND(dag->arena, &dag->vertices[from].neighbours[FORWARD], to);
  KILN_APPEND(dag->arena, &dag->vertices[to].neighbours[BACKWARD], from);
}

int kiln_dag_leader(kiln_dag *dag, int member) {
  vertex *vertices = dag->vertices;
  while (vertices[member].parent != member) {
    vertices[member].parent = vertices[vertices[member].parent].parent;
    member = vertices[member].parent;
  }
  return member;
}

int kiln_dag_rank(const kiln_dag *dag, int leader) {
  return dag->vertices[leader].rank;
}

static const kiln_position_list *tidy_neighbours(kiln_dag *dag, int leader, direction way) {
  kiln_position_list *list = &dag->vertices[leader].neighbours[way];
  int64_t tidying = ++dag->clock;
  dag->vertices[leader].listed_by = tidying;
  int kept = 0;
  for (int i = 0; i < list->count; i++) {
    int neighbour = kiln_dag_leader(dag, list->items[i]);
    if (dag->vertices[neighbour].listed_by == tidying) continue;
    dag->vertices[neighbour].listed_by = tidying;
    list->items[kept++] = neighbour;
  }
  list->count = kept;
  return list;
}

/* Gathers what `start` reaches short of the rank of `goal`. Stops with true if one of those
   vertices leads to the goal. */
static bool finds_detour(kiln_dag *dag, int start, int goal, direction way) {
  int64_t search = ++dag->clock;
  int limit = dag->vertices[goal].rank;
  kiln_position_list *reached = &dag->reached[way];
  reached->count = 0;
  KILN_APPEND(dag->arena, reached, start);
  for (int next = 0; next < reached->count; next++) {
    const kiln_position_list *neighbours = tidy_neighbours(dag, reached->items[next], way);
    for (int i = 0; i < neighbours->count; i++) {
      if (neighbours->items[i] == goal && next > 0) return true;
      vertex *neighbour = &dag->vertices[neighbours->items[i]];
      bool is_between = way == FORWARD ? neighbour->rank < limit : neighbour->rank > limit;
      if (!is_between || neighbour->reached_by == search) continue;
      neighbour->reached_by = search;
      KILN_APPEND(dag->arena, reached, neighbours->items[i]);
    }
  }
  return false;
}

static int compare_ranks(const void *left, const void *right, void *context) {
  const vertex *vertices = context;
  return vertices[*(const int *)left].rank - vertices[*(const int *)right].rank;
}

/* Deals the ranks of both searches out again: the head's ancestors, then the head, then the tail
   and its descendants. Nothing that must keep its place is then between the edge's ends. */
static void reorder(kiln_dag *dag) {
  kiln_position_list *behind = &dag->reached[BACKWARD];
  kiln_position_list *ahead = &dag->reached[FORWARD];
  qsort_r(behind->items, behind->count, sizeof(int), compare_ranks, dag->vertices);
  qsort_r(ahead->items, ahead->count, sizeof(int), compare_ranks, dag->vertices);
  kiln_position_list *moved = behind;
  for (int i = 0; i < ahead->count; i++) {
    KILN_APPEND(dag->arena, moved, ahead->items[i]);
  }

  kiln_position_list *ranks = &dag->ranks;
  ranks->count = 0;
  for (int i = 0; i < moved->count; i++) {
    KILN_APPEND(dag->arena, ranks, moved->items[i]);
  }
  qsort_r(ranks->items, ranks->count, sizeof(int), compare_ranks, dag->vertices);
  for (int i = 0; i < ranks->count; i++) {
    ranks->items[i] = dag->vertices[ranks->items[i]].rank;
  }
  for (int i = 0; i < moved->count; i++) {
    dag->vertices[moved->items[i]].rank = ranks->items[i];
  }
}

static void merge(kiln_dag *dag, int from, int to, int rank) {
  vertex *leader = &dag->vertices[from];
  vertex *absorbed = &dag->vertices[to];
  absorbed->parent = from;
  leader->rank = rank;
  for (int way = 0; way < DIRECTION_COUNT; way++) {
    kiln_join_positions(dag->arena, &leader->neighbours[way], absorbed->neighbours[way]);
  }
}

bool kiln_dag_contract(kiln_dag *dag, int from, int to) {
  const int ends[] = {[FORWARD] = from, [BACKWARD] = to};
  /* A large cluster has many edges, and a search from the other end often settles the matter. */
  bool is_tail_cheaper =
      dag->vertices[from].neighbours[FORWARD].count < dag->vertices[to].neighbours[BACKWARD].count;
  direction first = is_tail_cheaper ? FORWARD : BACKWARD;
  direction second = is_tail_cheaper ? BACKWARD : FORWARD;
  if (finds_detour(dag, ends[first], ends[second], first)) return false;

  bool can_move_freely = dag->reached[first].count == 1;
  if (!can_move_freely) {
    finds_detour(dag, ends[second], ends[first], second);
    reorder(dag);
  }
  merge(dag, from, to, dag->vertices[ends[second]].rank);
  return true;
}

void kiln_join_positions(kiln_arena *arena, kiln_position_list *list, kiln_position_list other) {
  kiln_position_list shorter = other;
  if (other.count > list->count) {
    shorter = *list;
    *list = other;
  }
  for (int i = 0; i < shorter.count; i++) {
    KILN_APPEND(arena, list, shorter.items[i]);
  }
}
