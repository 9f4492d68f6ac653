#include "import/onnx/rank_cases.h"

#include "import/onnx/branches.h"

/* Each further value of open rank that one step takes multiplies its cases. */
enum { MAX_NESTED_SPLITS = 6 };

typedef struct graph_walk {
  const onnx_graph *graph;
  kiln_map last_readers; /* Of onnx_step, by name. It is filled for the first split. */
} graph_walk;

typedef struct rank_case {
  onnx_scope *outer;
  kiln_value
      *condition; /* These two are NULL in the last case, which is the rest of the one before. */
  onnx_side *rest;
  onnx_side *side;
} rank_case;

typedef struct split {
  graph_walk *walk;
  onnx_scope *scope;
  int depth;        /* How many splits lie around it. */
  const char *root; /* The name of the value whose rank it asks for. NULL if it is not open. */
  KILN_LIST(rank_case) cases;
  kiln_name_list inside; /* What the cases define and later steps read. */
  int first_inner_symbol;
} split;

static void build_steps(split state, const onnx_step *begin, const onnx_step *end);

static kiln_arena *scratch_of(const split *state) {
  return state->scope->values.arena;
}

/* Liveness */

static void find_last_readers(graph_walk *walk) {
  const onnx_graph *graph = walk->graph;
  for (int i = 0; i < graph->steps.count; i++) {
    onnx_step *step = &graph->steps.items[i];
    for (int j = 0; j < step->needs.count; j++) {
      *kiln_map_name_slot(&walk->last_readers, step->needs.items[j]) = step;
    }
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    *kiln_map_name_slot(&walk->last_readers, graph->outputs.items[i]) =
        graph->steps.items + graph->steps.count;
  }
}

static bool is_read_after(const split *state, const char *name, const onnx_step *step) {
  const onnx_step *last = kiln_map_find_name(&state->walk->last_readers, name);
  return name[0] != '\0' && last != NULL && last > step;
}

static void update_inside(split *state, const onnx_step *step) {
  for (size_t i = 0; i < step->stored->n_outputs; i++) {
    KILN_APPEND(scratch_of(state), &state->inside, step->stored->outputs[i]);
  }
  int kept = 0;
  for (int i = 0; i < state->inside.count; i++) {
    const char *name = state->inside.items[i];
    if (is_read_after(state, name, step)) state->inside.items[kept++] = name;
  }
  state->inside.count = kept;
}

/* Opening and joining */

typedef struct root_binding {
  onnx_side *side;
  const char *root;
  int rank;
} root_binding;

/* It fails if the padded tensor's sizes rule this case out, as in a first attempt at a loop. */
static void bind_root(void *context) {
  const root_binding *job = context;
  onnx_value padded = onnx_look_up(&job->side->scope, job->root);
  onnx_bind(&job->side->scope, job->root,
            onnx_at_rank(&job->side->region.builder, padded, job->rank));
}

static void open_split(split *state, const char *root) {
  if (state->depth == MAX_NESTED_SPLITS) {
    kiln_raise(KILN_UNSUPPORTED, "a node takes over %d values whose ranks depend on data",
               MAX_NESTED_SPLITS);
  }
  if (state->walk->last_readers.count == 0) find_last_readers(state->walk);
  onnx_scope *outer = state->scope;
  const onnx_form *form = onnx_find(outer, root)->form;
  state->root = root;
  state->first_inner_symbol = kiln_builder_sizes(&outer->region->builder)->symbols.count;
  onnx_side *rest = NULL;
  for (int rank = 0; form->ranks >> rank != 0; rank++) {
    if ((form->ranks >> rank & 1) == 0) continue;
    rank_case next = {outer, .side = rest};
    if (form->ranks >> rank > 1) {
      kiln_builder *builder = &outer->region->builder;
      next.condition = kiln_equal(builder, onnx_look_up(outer, root).shape_data,
                                  kiln_index_constant(builder, rank));
      next.side = onnx_begin_side(outer, "then");
      next.rest = rest = onnx_begin_side(outer, "else");
      outer = &rest->scope;
    }
    onnx_attempt_side(next.side, bind_root, &(root_binding){next.side, root, rank});
    KILN_APPEND(scratch_of(state), &state->cases, next);
  }
}

typedef struct joining {
  const split *state;
  const rank_case *first; /* Of those that are joined; the later ones are its `rest`. */
  const onnx_value **out_results;
} joining;

static void join_cases(void *context) {
  const joining *job = context;
  const rank_case *first = job->first;
  *job->out_results = onnx_join_sides(first->condition, first->side, first->rest,
                                      job->state->inside.count, job->state->first_inner_symbol);
}

static void close_split(split *state) {
  if (state->root == NULL) return;
  const rank_case *cases = state->cases.items;
  for (int i = 0; i < state->cases.count; i++) {
    onnx_side *side = cases[i].side;
    if (side->failure == NULL) side->results = onnx_look_up_all(&side->scope, &state->inside);
  }
  for (int i = state->cases.count - 2; i > 0; i--) {
    onnx_side *around = cases[i - 1].rest;
    onnx_attempt_side(around, join_cases, &(joining){state, &cases[i], &around->results});
  }
  const onnx_value *results;
  join_cases(&(joining){state, cases, &results});
  for (int i = 0; i < state->inside.count; i++) {
    onnx_bind(state->scope, state->inside.items[i], results[i]);
  }
  *state = (split){state->walk, state->scope, state->depth};
}

/* A case that has opened a rank of its own would split again, and so on without a bound. Otherwise
   the cases stay apart while they differ in a rank, or know a value that a join would hide. */
static bool should_stay_open(const split *state) {
  bool differs = false;
  for (int i = 0; i < state->inside.count; i++) {
    unsigned ranks = 0;
    for (int j = 0; j < state->cases.count; j++) {
      const onnx_side *side = state->cases.items[j].side;
      if (side->failure != NULL) continue;
      const onnx_value *value = onnx_find(&side->scope, state->inside.items[i]);
      if (value->kind == ONNX_ANY_RANK) return false;
      if (value->kind != ONNX_TENSOR) continue;
      ranks |= 1U << kiln_rank(value->tensor);
      differs |= kiln_is_known(value->tensor) || __builtin_popcount(ranks) > 1;
    }
  }
  return differs;
}

/* Steps */

typedef struct case_step {
  const split *state;
  onnx_side *side;
  const onnx_step *step;
} case_step;

static void build_case_step(void *context) {
  const case_step *job = context;
  split inner = {job->state->walk, &job->side->scope, job->state->depth + 1};
  build_steps(inner, job->step, job->step + 1);
}

static void build_in_cases(split *state, const onnx_step *step) {
  for (int i = 0; i < state->cases.count; i++) {
    onnx_side *side = state->cases.items[i].side;
    if (side->failure == NULL)
      onnx_attempt_side(side, build_case_step, &(case_step){state, side, step});
  }
  update_inside(state, step);
  if (!should_stay_open(state)) close_split(state);
}

static bool depends_on_split(const split *state, const onnx_step *step) {
  for (int i = 0; state->root != NULL && i < step->needs.count; i++) {
    const char *name = step->needs.items[i];
    if (strcmp(name, state->root) == 0) return true;
    for (int j = 0; j < state->inside.count; j++) {
      if (strcmp(name, state->inside.items[j]) == 0) return true;
    }
  }
  return false;
}

static const char *find_open_rank(const onnx_scope *scope, const onnx_step *step) {
  for (int i = 0; i < step->needs.count; i++) {
    const onnx_value *value = onnx_find(scope, step->needs.items[i]);
    if (value != NULL && value->kind == ONNX_ANY_RANK) return step->needs.items[i];
  }
  return NULL;
}

static void build_steps(split state, const onnx_step *begin, const onnx_step *end) {
  for (const onnx_step *step = begin; step < end; step++) {
    if (!depends_on_split(&state, step)) {
      const char *root = find_open_rank(state.scope, step);
      if (root == NULL) {
        onnx_build_step(state.scope, step);
        continue;
      }
      close_split(&state);
      open_split(&state, root);
    }
    build_in_cases(&state, step);
  }
  close_split(&state);
}

void onnx_build_in_rank_cases(onnx_scope *scope, const onnx_graph *graph) {
  if (graph->steps.count == 0) return;
  graph_walk walk = {graph, {scope->values.arena}};
  build_steps((split){&walk, scope}, graph->steps.items, graph->steps.items + graph->steps.count);
}
