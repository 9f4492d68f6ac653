/* Calls, and the functional forms of branches and loops. */
#include "import/tensorflow/branches.h"
#include "import/tensorflow/effects.h"
#include "import/tensorflow/lists.h"

static tf_function *named_function(const tf_call *call, const char *attribute) {
  const Kiln__TfName *name = tf_needed_attribute(call->node, attribute)->function;
  if (name == NULL) kiln_raise(KILN_INVALID_MODEL, "\"%s\" names no function", attribute);
  return tf_graph_callee(call->importer->graph, name);
}

static kiln_value *import_call(tf_call *call) {
  call->outputs =
      tf_evaluate(call->importer, &call->site, named_function(call, "f"), &call->inputs);
  return NULL;
}

/* A region runs only if its node does, so no guard holds inside. */
static tf_site site_inside(const tf_site *outer, tf_region *place) {
  return (tf_site){place, NULL, outer->scope, outer->mark};
}

static tf_value captured(kiln_region_builder *region, tf_value value) {
  for (int part = 0; part < TF_PART_COUNT; part++) {
    kiln_value **tensor = tf_part(&value, part);
    if (*tensor != NULL) *tensor = kiln_region_capture(region, *tensor);
  }
  value.guard = NULL;
  return value;
}

/* A scalar counts unless it is zero, and any other tensor unless it is empty. */
static kiln_value *as_condition(kiln_builder *builder, kiln_value *value) {
  if (kiln_rank(value) == 0) return kiln_cast(builder, value, KILN_BOOL);
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &value->type.shape);
  return kiln_size_value(builder, count, KILN_BOOL);
}

/* Branches */

typedef struct branch {
  kiln_region_builder region;
  tf_region place;
  tf_call call;     /* The node as it looks from inside, with its results as `outputs`. */
  int first_symbol; /* Those before it were made outside. */
} branch;

static void begin_branch(branch *inner, const tf_call *outer, const char *name) {
  kiln_region_begin(&inner->region, outer->site.place->region, name);
  inner->place = tf_region_of(&inner->region);
  inner->first_symbol = kiln_builder_sizes(outer->builder)->symbols.count;
  inner->call = (tf_call){outer->importer, outer->node, outer->variant,
                          site_inside(&outer->site, &inner->place), &inner->region.builder};
  for (int i = 0; i < outer->inputs.count; i++) {
    KILN_APPEND(outer->importer->arena, &inner->call.inputs,
                captured(&inner->region, outer->inputs.items[i]));
  }
}

/* The first input chose the function, and the others are its arguments. */
static void run_branch(tf_call *call, tf_function *function) {
  tf_values arguments = {call->inputs.items + 1, call->inputs.count - 1};
  call->outputs = tf_evaluate(call->importer, &call->site, function, &arguments);
}

static void join_branches(tf_call *call, kiln_value *condition, branch *yes, branch *no) {
  tf_values *results = &yes->call.outputs;
  if (results->count != no->call.outputs.count) {
    kiln_raise(KILN_INVALID_MODEL, "one branch gives %d results, but another gives %d",
               results->count, no->call.outputs.count);
  }
  for (int i = 0; i < results->count; i++) {
    tf_value *first = &results->items[i];
    tf_value *second = &no->call.outputs.items[i];
    tf_reconcile(first, yes->call.builder, second, no->call.builder, yes->first_symbol);
    for (int part = 0; part < TF_PART_COUNT && *tf_part(first, part) != NULL; part++) {
      kiln_output(yes->call.builder, NULL, *tf_part(first, part));
      kiln_output(no->call.builder, NULL, *tf_part(second, part));
    }
  }
  if (yes->region.builder.function->outputs.count == 0) { /* Later effects need one to wait for. */
    kiln_output(yes->call.builder, NULL, kiln_bool_constant(yes->call.builder, true));
    kiln_output(no->call.builder, NULL, kiln_bool_constant(no->call.builder, false));
  }
  kiln_node *node = kiln_build_if(condition, &yes->region, &no->region);
  tf_order_regions(call, node);
  kiln_value *next = node->results;
  for (int i = 0; i < results->count; i++) {
    tf_value result = results->items[i];
    for (int part = 0; part < TF_PART_COUNT && *tf_part(&result, part) != NULL; part++) {
      *tf_part(&result, part) = next++;
    }
    result.guard = NULL;
    tf_give_value(call, result);
  }
}

static kiln_value *import_if(tf_call *call) {
  kiln_value *condition = as_condition(call->builder, tf_input(call, 0));
  tf_function *if_true = named_function(call, "then_branch");
  tf_function *if_false = named_function(call, "else_branch");
  if (kiln_literal(condition) != NULL) {
    run_branch(call, kiln_holds_number(condition, 0) ? if_false : if_true);
    return NULL;
  }
  branch yes;
  branch no;
  begin_branch(&yes, call, "then");
  run_branch(&yes.call, if_true);
  begin_branch(&no, call, "else");
  run_branch(&no.call, if_false);
  join_branches(call, condition, &yes, &no);
  return NULL;
}

/* Chooses among the cases from `begin` up to `end` by halves. An index out of range takes the last
   of all, so it is compared as unsigned. */
static void choose_case(tf_call *call, Kiln__TfName *const *cases, int begin, int end) {
  if (end - begin == 1) {
    run_branch(call, tf_graph_callee(call->importer->graph, cases[begin]));
    return;
  }
  int middle = begin + (end - begin) / 2;
  kiln_builder *builder = call->builder;
  kiln_value *index = kiln_cast(builder, kiln_as_scalar(builder, tf_input(call, 0)), KILN_U32);
  kiln_value *is_early = kiln_less(builder, index, kiln_number_like(builder, index, middle));
  branch early;
  branch late;
  begin_branch(&early, call, "then");
  choose_case(&early.call, cases, begin, middle);
  begin_branch(&late, call, "else");
  choose_case(&late.call, cases, middle, end);
  join_branches(call, is_early, &early, &late);
}

static kiln_value *import_case(tf_call *call) {
  const Kiln__TfList *cases = tf_needed_attribute(call->node, "branches")->list;
  if (cases == NULL || cases->n_functions == 0) {
    kiln_raise(KILN_INVALID_MODEL, "it has no branches");
  }
  tf_input(call, 0);
  choose_case(call, cases->functions, 0, (int)cases->n_functions);
  return NULL;
}

/* Loops */

/* NULL for a part that is not carried. */
typedef struct carried_parts {
  kiln_while_value *parts[TF_PART_COUNT];
} carried_parts;

typedef struct while_loop {
  tf_call *call;
  tf_function *condition;
  tf_function *body;
  kiln_while_builder loop;
  tf_region place;
  carried_parts *carried; /* By input. */
} while_loop;

static kiln_value *test_condition(const while_loop *state, const tf_site *site,
                                  const tf_values *values) {
  tf_call inner = {state->call->importer, state->call->node, .site = *site,
                   .builder = &site->place->region->builder};
  inner.inputs = tf_evaluate(inner.importer, site, state->condition, values);
  if (inner.inputs.count != 1) kiln_raise(KILN_INVALID_MODEL, "the loop must have one condition");
  return as_condition(inner.builder, tf_input(&inner, 0));
}

static bool is_invariant(const tf_function *body, int position) {
  return tf_source(body->results.items[position]).node == body->parameters.items[position];
}

static tf_values begin_body(while_loop *state) {
  const tf_values *inputs = &state->call->inputs;
  kiln_loop_begin(&state->loop);
  state->place = tf_region_of(&state->loop.body);
  tf_values arguments = {0};
  for (int i = 0; i < inputs->count; i++) {
    tf_value value = inputs->items[i];
    if (value.tensor == NULL || is_invariant(state->body, i)) {
      value = captured(&state->loop.body, value);
    } else {
      for (int part = 0; part < TF_PART_COUNT && *tf_part(&value, part) != NULL; part++) {
        state->carried[i].parts[part] = kiln_loop_carry(&state->loop, *tf_part(&value, part));
        *tf_part(&value, part) = state->carried[i].parts[part]->current;
      }
      value.guard = NULL;
    }
    KILN_APPEND(state->call->importer->arena, &arguments, value);
  }
  return arguments;
}

/* A list that the body is the first to write, or makes uneven, gets that form before the loop.
   Returns whether there was one. */
static bool conform_lists(while_loop *state, const tf_values *results) {
  bool has_changed = false;
  for (int i = 0; i < results->count; i++) {
    tf_value *initial = &state->call->inputs.items[i];
    if (initial->kind != TF_LIST || results->items[i].kind != TF_LIST) continue;
    has_changed |= tf_conform_list(state->call->builder, initial, &results->items[i],
                                   state->loop.first_inner_symbol);
  }
  return has_changed;
}

/* Returns false if the body must be built again. */
static bool try_body(while_loop *state, kiln_value *enters) {
  tf_call *call = state->call;
  tf_values arguments = begin_body(state);
  tf_site inside = site_inside(&call->site, &state->place);
  tf_values results = tf_evaluate(call->importer, &inside, state->body, &arguments);
  if (conform_lists(state, &results)) {
    state->loop = (kiln_while_builder){.outer = state->loop.outer};
    return false;
  }
  kiln_builder *builder = &state->loop.body.builder;
  for (int i = 0; i < results.count; i++) {
    tf_reconcile(&arguments.items[i], builder, &results.items[i], builder,
                 state->loop.first_inner_symbol);
    results.items[i].guard = NULL;
    for (int part = 0; part < TF_PART_COUNT && state->carried[i].parts[part] != NULL; part++) {
      state->carried[i].parts[part]->next = *tf_part(&results.items[i], part);
    }
  }
  return kiln_loop_finish(&state->loop, enters, test_condition(state, &inside, &results));
}

static kiln_value *import_while(tf_call *call) {
  const tf_node *node = call->node;
  bool is_frame = node->frame_body != NULL;
  int count = call->inputs.count;
  while_loop state = {
      .call = call,
      .condition = is_frame ? node->frame_condition : named_function(call, "cond"),
      .body = is_frame ? node->frame_body : named_function(call, "body"),
      .loop = {.outer = call->site.place->region},
      .carried = KILN_NEW_ARRAY(call->importer->arena, carried_parts, count),
  };
  if (state.body->parameters.count != count || state.body->results.count != count) {
    kiln_raise(KILN_INVALID_MODEL, "it has %d inputs, but its body takes %d and gives %d", count,
               state.body->parameters.count, state.body->results.count);
  }
  kiln_value *enters = test_condition(&state, &call->site, &call->inputs);
  while (!try_body(&state, enters)) {
  }
  tf_order_regions(call, state.loop.counter->final->node);
  for (int i = 0; i < count; i++) {
    tf_value result = call->inputs.items[i];
    for (int part = 0; part < TF_PART_COUNT && state.carried[i].parts[part] != NULL; part++) {
      *tf_part(&result, part) = state.carried[i].parts[part]->final;
    }
    tf_give_value(call, result);
  }
  return NULL;
}

const tf_op tf_control_ops[] = {
    {"PartitionedCall", import_call},
    {"StatefulPartitionedCall", import_call},
    {"If", import_if},
    {"StatelessIf", import_if},
    {"Case", import_case},
    {"StatelessCase", import_case},
    {"While", import_while},
    {"StatelessWhile", import_while},
    /* What a branch keeps for gradients. */
    {"OptionalFromValue", tf_give_opaque},
    {"OptionalNone", tf_give_opaque},
    {0},
};
