#include "cluster/cycles.h"

#include <stdlib.h>

/* Ranks start this far apart, so that a vertex usually fits between two others. */
enum { RANK_SPACING = 1 << 24 };

enum { FIRST_SEARCH_BUDGET = 16 };

typedef enum direction { FORWARD, BACKWARD, DIRECTION_COUNT } direction;
typedef enum finding { NO_DETOUR, DETOUR, UNFINISHED } finding;

typedef struct vertex {
  int parent; /* Itself, for a leader. */
  int64_t rank;
  int beside[DIRECTION_COUNT]; /* The leaders in order form a ring, through `origin`. */
  int64_t reached_by;          /* The last search that reached it. */
  int64_t listed_by;           /* The last tidying that kept it. */
  /* Merging leaves repeats and former leaders here, until `tidy_neighbours`. */
  kiln_position_list neighbours[DIRECTION_COUNT];
  /* In the forest of longest paths. It is numbered `first`, and its descendants up to `last`. */
  int depth;
  int ancestor; /* The nearest, or `origin`. */
  int first;
  int last;
} vertex;

struct kiln_dag {
  kiln_arena *arena;
  vertex *vertices;
  int origin;                 /* An extra vertex, of rank zero. */
  int64_t clock;              /* Numbers searches and tidyings. */
  kiln_position_list reached; /* By the last search, from its start on. */
  bool has_forest;
};

/* The order */

static void unlink_vertex(vertex *vertices, int removed) {
  const int *beside = vertices[removed].beside;
  vertices[beside[BACKWARD]].beside[FORWARD] = beside[FORWARD];
  vertices[beside[FORWARD]].beside[BACKWARD] = beside[BACKWARD];
}

/* Spreads out the ranks of as many vertices after `anchor` as it takes to find room for them. */
static void respace(const kiln_dag *dag, int anchor) {
  vertex *vertices = dag->vertices;
  int64_t rank = vertices[anchor].rank;
  int64_t gaps = 2;
  int end = vertices[vertices[anchor].beside[FORWARD]].beside[FORWARD];
  for (; end != dag->origin && vertices[end].rank - rank < gaps * gaps; gaps++) {
    end = vertices[end].beside[FORWARD];
  }
  int64_t step = end == dag->origin ? RANK_SPACING : (vertices[end].rank - rank) / gaps;
  for (int at = vertices[anchor].beside[FORWARD]; at != end; at = vertices[at].beside[FORWARD]) {
    rank += step;
    vertices[at].rank = rank;
  }
}

static void insert_after(const kiln_dag *dag, int anchor, int inserted) {
  vertex *vertices = dag->vertices;
  int next = vertices[anchor].beside[FORWARD];
  vertices[inserted].beside[BACKWARD] = anchor;
  vertices[inserted].beside[FORWARD] = next;
  vertices[anchor].beside[FORWARD] = vertices[next].beside[BACKWARD] = inserted;
  respace(dag, anchor);
}

int kiln_dag_next(const kiln_dag *dag, int leader) {
  int next = dag->vertices[leader < 0 ? dag->origin : leader].beside[FORWARD];
  return next == dag->origin ? -1 : next;
}

/* The forest. Each vertex hangs from its deepest predecessor in the graph as it was given. Merging
   breaks no path, so this shows many at a glance, such as the long way round a skip connection. */

static void hang_vertices(const kiln_dag *dag) {
  vertex *vertices = dag->vertices;
  for (int i = 0; i < dag->origin; i++) {
    const kiln_position_list *predecessors = &vertices[i].neighbours[BACKWARD];
    int deepest = dag->origin;
    for (int j = 0; j < predecessors->count; j++) {
      int other = predecessors->items[j];
      if (vertices[other].depth > vertices[deepest].depth) deepest = other;
    }
    vertices[i].ancestor = deepest;
    vertices[i].depth = vertices[deepest].depth + 1;
  }
}

static void grow_forest(kiln_dag *dag) {
  hang_vertices(dag);
  vertex *vertices = dag->vertices;
  int *descendant_counts = KILN_NEW_ARRAY(dag->arena, int, dag->origin + 1);
  for (int i = dag->origin - 1; i >= 0; i--) {
    descendant_counts[vertices[i].ancestor] += descendant_counts[i] + 1;
  }
  for (int i = 0; i < dag->origin; i++) {
    vertex *ancestor = &vertices[vertices[i].ancestor];
    vertices[i].first = vertices[i].last = ancestor->last + 1;
    ancestor->last += descendant_counts[i] + 1;
  }
  dag->has_forest = true;
}

/* False means only that the forest does not show it. */
static bool surely_reaches(const vertex *start, const vertex *goal, direction way) {
  const vertex *above = way == FORWARD ? start : goal;
  const vertex *below = way == FORWARD ? goal : start;
  return above->first < below->first && below->first <= above->last;
}

/* The graph */

kiln_dag *kiln_dag_create(kiln_arena *arena, int vertex_count) {
  kiln_dag *dag = KILN_NEW(arena, kiln_dag);
  *dag = (kiln_dag){arena, KILN_NEW_ARRAY(arena, vertex, vertex_count + 1), vertex_count};
  dag->vertices[dag->origin] = (vertex){.beside = {dag->origin, dag->origin}};
  for (int i = 0; i < vertex_count; i++) {
    dag->vertices[i].parent = i;
    insert_after(dag, i == 0 ? dag->origin : i - 1, i);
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

/* Gathers what `start` reaches short of the rank of `goal`, and tells whether one of those
   vertices leads to the goal. It looks at no more than `budget` edges. */
static finding search(kiln_dag *dag, int start, int goal, direction way, int64_t budget) {
  int64_t this_search = ++dag->clock;
  int64_t limit = dag->vertices[goal].rank;
  kiln_position_list *reached = &dag->reached;
  reached->count = 0;
  KILN_APPEND(dag->arena, reached, start);
  for (int next = 0; next < reached->count; next++) {
    budget -= dag->vertices[reached->items[next]].neighbours[way].count;
    if (budget < 0) return UNFINISHED;
    const kiln_position_list *neighbours = tidy_neighbours(dag, reached->items[next], way);
    for (int i = 0; i < neighbours->count; i++) {
      if (neighbours->items[i] == goal && next > 0) return DETOUR;
      vertex *neighbour = &dag->vertices[neighbours->items[i]];
      bool is_between = way == FORWARD ? neighbour->rank < limit : neighbour->rank > limit;
      if (!is_between || neighbour->reached_by == this_search) continue;
      if (surely_reaches(neighbour, &dag->vertices[goal], way)) return DETOUR;
      neighbour->reached_by = this_search;
      KILN_APPEND(dag->arena, reached, neighbours->items[i]);
    }
  }
  return NO_DETOUR;
}

static int compare_ranks(const void *left, const void *right, void *context) {
  const vertex *vertices = context;
  int64_t difference = vertices[*(const int *)left].rank - vertices[*(const int *)right].rank;
  return (difference > 0) - (difference < 0);
}

/* Moves all that the last search reached just past its goal, which makes the edge's ends adjacent.
 */
static void move_past(kiln_dag *dag, int goal, direction way) {
  kiln_position_list *moved = &dag->reached;
  qsort_r(moved->items, moved->count, sizeof(int), compare_ranks, dag->vertices);
  int anchor = way == FORWARD ? goal : dag->vertices[goal].beside[BACKWARD];
  for (int i = 0; i < moved->count; i++) {
    unlink_vertex(dag->vertices, moved->items[i]);
    insert_after(dag, anchor, moved->items[i]);
    anchor = moved->items[i];
  }
}

static void merge(kiln_dag *dag, int from, int to) {
  vertex *leader = &dag->vertices[from];
  vertex *absorbed = &dag->vertices[to];
  absorbed->parent = from;
  unlink_vertex(dag->vertices, to);
  for (int way = 0; way < DIRECTION_COUNT; way++) {
    kiln_join_positions(dag->arena, &leader->neighbours[way], absorbed->neighbours[way]);
  }
}

/* A search from either end settles the matter, so the two take turns on a growing budget. */
bool kiln_dag_contract(kiln_dag *dag, int from, int to) {
  if (!dag->has_forest) grow_forest(dag);
  const int starts[] = {[FORWARD] = from, [BACKWARD] = to};
  const int goals[] = {[FORWARD] = to, [BACKWARD] = from};
  direction way = BACKWARD;
  for (int64_t budget = FIRST_SEARCH_BUDGET;; budget *= 2) {
    finding found = search(dag, starts[way], goals[way], way, budget);
    if (found == DETOUR) return false;
    if (found == NO_DETOUR) break;
    way = way == FORWARD ? BACKWARD : FORWARD;
  }
  move_past(dag, goals[way], way);
  merge(dag, from, to);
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
