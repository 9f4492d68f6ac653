#include "import/onnx/branches.h"
#include "import/onnx/declarations.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/sequence.h"

static kiln_value *scalar_of(kiln_builder *builder, kiln_value *value, kiln_dtype dtype,
                             const char *subject) {
  if (value == NULL) return NULL;
  if (value->type.dtype == dtype) return kiln_as_scalar(builder, value);
  kiln_raise(KILN_INVALID_MODEL, "%s must be %s, but is %s", subject, kiln_dtype_name(dtype),
             kiln_dtype_name(value->type.dtype));
}

/* If */

static const onnx_value *build_branch(const onnx_node *node, kiln_region_builder *region,
                                      bool taken) {
  const onnx_graph *branch = onnx_subgraph(node, taken ? "then_branch" : "else_branch");
  onnx_expect_results(branch, node->output_count);
  return onnx_build_subgraph(node, region, branch, NULL, 0);
}

typedef struct branching {
  onnx_node *node;
  kiln_value *condition;
  onnx_side *sides[2];
  int current; /* The side that is being built. */
} branching;

static void build_side(void *context) {
  branching *both = context;
  onnx_side *side = both->sides[both->current];
  side->results = build_branch(both->node, &side->region, both->current == 0);
}

/* An op that Kiln lacks is reported at once, like any other. A side that does not fit the shapes
   may never be taken. */
static void check_side(const branching *both, const onnx_side *side) {
  if (side->failure == NULL) return;
  bool may_wait = kiln_status_code(side->failure) == KILN_INVALID_MODEL &&
                  onnx_fix_or_leave_to_run(both->node->scope, both->condition);
  if (!may_wait) onnx_raise_again(side->failure);
}

static void check_ranks(const branching *both, int position) {
  if (both->sides[0]->failure != NULL || both->sides[1]->failure != NULL) return;
  onnx_form first = onnx_form_of(both->sides[0]->results[position]);
  onnx_form second = onnx_form_of(both->sides[1]->results[position]);
  if (first.ranks == second.ranks || onnx_fix_or_leave_to_run(both->node->scope, both->condition))
    return;
  kiln_raise(KILN_UNSUPPORTED, "the results of two branches must have one rank, but have %d and %d",
             onnx_lowest_rank(&first), onnx_lowest_rank(&second));
}

static void build_both_sides(void *context) {
  branching *both = context;
  onnx_node *node = both->node;
  int first_inner_symbol = kiln_builder_sizes(&node->scope->region->builder)->symbols.count;
  for (both->current = 0; both->current < 2; both->current++) {
    onnx_side *side = onnx_begin_side(node->scope, both->current == 0 ? "then" : "else");
    both->sides[both->current] = side;
    onnx_attempt_side(side, build_side, both);
    check_side(both, side);
  }
  const onnx_value *results = onnx_join_sides(both->condition, both->sides[0], both->sides[1],
                                              node->output_count, first_inner_symbol);
  for (int i = 0; i < node->output_count; i++) {
    if (results[i].kind == ONNX_ANY_RANK) check_ranks(both, i);
    node->outputs[i] = results[i];
  }
}

/* If the sides do not fit together, and the model's inputs settle the condition, only the side that
   each signature takes is imported. */
static kiln_value *branch(kiln_builder *builder, onnx_node *node) {
  kiln_value *condition = scalar_of(builder, onnx_input(node, 0), KILN_BOOL, "the condition");
  if (kiln_literal(condition) != NULL) {
    onnx_ignore(node, "then_branch"); /* One of the two is never built. */
    onnx_ignore(node, "else_branch");
    const onnx_value *results =
        build_branch(node, node->scope->region, kiln_holds_number(condition, 1));
    memcpy(node->outputs, results, node->output_count * sizeof *results);
    return NULL;
  }
  kiln_status *status = kiln_attempt(build_both_sides, &(branching){node, condition});
  if (status == NULL) return NULL;
  kiln_status_destroy_with(kiln_scratch(builder), status);
  if (!node->scope->import->specializer.fixed_more) onnx_fix_inputs_of(node->scope, condition);
  onnx_raise_again(status);
}

/* Loop and Scan */

/* The body gives `state_count` states, then an item for each remaining output of the node. */
typedef struct iteration {
  onnx_node *node;
  kiln_while_builder loop;
  int state_count;
  onnx_carried *states;
  kiln_collection *collections;
  const onnx_graph *body;
  onnx_declarations declarations; /* The body's. */
} iteration;

static iteration start_iteration(kiln_builder *builder, onnx_node *node, int first_state,
                                 int state_count) {
  kiln_arena *scratch = kiln_scratch(builder);
  if (state_count < 0 || state_count > node->output_count) {
    kiln_raise(KILN_INVALID_MODEL, "it has %d states, but %d outputs", state_count,
               node->output_count);
  }
  const onnx_graph *body = onnx_subgraph(node, "body");
  onnx_carried *states = KILN_NEW_ARRAY(scratch, onnx_carried, state_count);
  for (int i = 0; i < state_count; i++) {
    onnx_value initial = node->inputs[first_state + i];
    states[i] = (onnx_carried){initial, onnx_form_of(initial)};
  }
  return (iteration){node,
                     {node->scope->region},
                     state_count,
                     states,
                     KILN_NEW_ARRAY(scratch, kiln_collection, node->output_count - state_count),
                     body,
                     onnx_read_declarations(kiln_builder_module(builder), body->stored)};
}

static void carry_states(iteration *run, onnx_value *out_arguments) {
  kiln_loop_begin(&run->loop);
  for (int i = 0; i < run->state_count; i++) {
    onnx_carry(&run->loop, &run->states[i]);
    out_arguments[i] = run->states[i].current;
  }
}

/* Returns false if the body has only now shown what form a state takes. */
static bool advance_states(iteration *run, const onnx_value *results) {
  bool is_settled = true;
  for (int i = 0; i < run->state_count; i++) {
    is_settled &= onnx_advance(&run->loop, &run->states[i], results[i]);
    if (run->states[i].form.kind == ONNX_ANY_RANK && !onnx_takes_open_ranks(run->node->scope)) {
      kiln_raise(KILN_UNSUPPORTED, "carried value %d changes its rank", i);
    }
  }
  return is_settled;
}

/* Collects the item for the node's output `position`. The body's last outputs are the items. */
static void collect(iteration *run, int position, kiln_value *item, const kiln_size *count,
                    bool reverse) {
  kiln_collection *collection = &run->collections[position - run->state_count];
  *collection = kiln_loop_collect(&run->loop, item, count, reverse);
  const kiln_name_list *names = &run->body->outputs;
  const char *name = names->items[names->count - run->node->output_count + position];
  kiln_integers declared = onnx_extents_of(onnx_declared_tensor(&run->declarations, name));
  kiln_loop_declare_item(&run->loop, collection, &declared);
}

static void give_results(iteration *run) {
  for (int i = 0; i < run->state_count; i++) {
    run->node->outputs[i] = onnx_final_value(&run->states[i]);
  }
  for (int i = run->state_count; i < run->node->output_count; i++) {
    onnx_set_output(run->node, i,
                    kiln_loop_collected(&run->loop, &run->collections[i - run->state_count]));
  }
}

/* The number of iterations of a loop that only its limit ends. */
static const kiln_size *trip_count(kiln_builder *builder, kiln_value *limit, kiln_value *enters) {
  kiln_value *zero = kiln_index_constant(builder, 0);
  kiln_value *count = kiln_max(builder, limit, zero);
  if (enters != NULL) count = kiln_select(builder, enters, count, zero);
  return kiln_value_as_size(builder, count, 0);
}

/* A condition that always holds is NULL. */
static kiln_value *loop_condition(kiln_builder *builder, kiln_value *value) {
  kiln_value *condition = scalar_of(builder, value, KILN_BOOL, "the condition");
  return condition != NULL && kiln_holds_number(condition, 1) ? NULL : condition;
}

/* A body may declare its counter and its condition as vectors of one element. */
static onnx_value as_declared(iteration *run, int position, kiln_value *scalar) {
  if (position >= run->body->inputs.count) return onnx_tensor(scalar);
  const char *name = run->body->inputs.items[position];
  int rank = onnx_extents_of(onnx_declared_tensor(&run->declarations, name)).count;
  return onnx_tensor(kiln_raise_rank(&run->loop.body.builder, scalar, rank));
}

static bool try_loop(kiln_builder *builder, iteration *run, kiln_value *enters) {
  enum { COUNTER, CONDITION, FIRST_STATE };
  onnx_node *node = run->node;
  kiln_builder *inner = &run->loop.body.builder;
  onnx_value *arguments = KILN_NEW_ARRAY(kiln_scratch(builder), onnx_value, node->input_count);
  carry_states(run, arguments + FIRST_STATE);
  arguments[COUNTER] = as_declared(run, COUNTER, run->loop.counter->current);
  arguments[CONDITION] = as_declared(run, CONDITION, kiln_bool_constant(inner, true));
  const onnx_value *results =
      onnx_build_subgraph(node, &run->loop.body, run->body, arguments, node->input_count);
  /* A condition has one element, so its rank does not matter. */
  bool is_open = results[0].kind == ONNX_ANY_RANK;
  kiln_value *repeats =
      loop_condition(inner, is_open ? results[0].tensor : onnx_result_tensor(results, 0));
  results++;
  if (!advance_states(run, results)) return false;
  bool is_counted = repeats == NULL && run->loop.limit != NULL;
  for (int i = run->state_count; i < node->output_count; i++) {
    const kiln_size *count = is_counted ? trip_count(builder, run->loop.limit, enters) : NULL;
    collect(run, i, onnx_result_tensor(results, i), count, false);
  }
  return kiln_loop_finish(&run->loop, enters, repeats);
}

static kiln_value *loop(kiln_builder *builder, onnx_node *node) {
  onnx_expect_results(onnx_subgraph(node, "body"), 1 + node->output_count);
  iteration run = start_iteration(builder, node, 2, node->input_count - 2);
  run.loop.limit = scalar_of(builder, onnx_optional_input(node, 0), KILN_I64, "the trip count");
  kiln_value *enters = loop_condition(builder, onnx_optional_input(node, 1));
  while (!try_loop(builder, &run, enters)) {
  }
  give_results(&run);
  return NULL;
}

/* Entry `position` of a list attribute, whose default is all zeros. */
static int64_t listed(const onnx_node *node, const char *name, int position, int total) {
  return onnx_integer_range(node, name, position, 1, total, 0).items[0];
}

/* `scanned` are stacks in the order of the iterations. */
static bool try_scan(kiln_builder *builder, iteration *run, kiln_value_list scanned) {
  onnx_node *node = run->node;
  kiln_region_builder *body = &run->loop.body;
  onnx_value *arguments = KILN_NEW_ARRAY(kiln_scratch(builder), onnx_value, node->input_count);
  carry_states(run, arguments);
  for (int i = 0; i < scanned.count; i++) {
    kiln_value *stack = kiln_region_capture(body, scanned.items[i]);
    arguments[run->state_count + i] =
        onnx_tensor(onnx_item(&body->builder, stack, run->loop.counter->current));
  }
  const onnx_value *results =
      onnx_build_subgraph(node, body, run->body, arguments, node->input_count);
  if (!advance_states(run, results)) return false;
  int collected_count = node->output_count - run->state_count;
  for (int i = 0; i < collected_count; i++) {
    bool reverse = listed(node, "scan_output_directions", i, collected_count) != 0;
    int position = run->state_count + i;
    collect(run, position, onnx_result_tensor(results, position),
            kiln_dimension(scanned.items[0], 0), reverse);
  }
  return kiln_loop_finish(&run->loop, NULL, NULL);
}

static kiln_value_list scanned_inputs(kiln_builder *builder, const onnx_node *node, int first) {
  const char *directions = node->opset < 9 ? "directions" : "scan_input_directions";
  kiln_value_list scanned = onnx_inputs_from(builder, node, first);
  for (int i = 0; i < scanned.count; i++) {
    kiln_value *input = scanned.items[i];
    int axis = kiln_axis(listed(node, "scan_input_axes", i, scanned.count), kiln_rank(input));
    input = kiln_move_axis(builder, input, axis, 0);
    scanned.items[i] =
        listed(node, directions, i, scanned.count) != 0 ? kiln_reverse(builder, input, 0) : input;
    kiln_require(builder, kiln_dimension(input, 0), KILN_EQUALS,
                 kiln_dimension(scanned.items[0], 0), "lengths of the scanned inputs");
  }
  return scanned;
}

static void scan_once(kiln_builder *builder, onnx_node *node) {
  onnx_expect_results(onnx_subgraph(node, "body"), node->output_count);
  iteration run =
      start_iteration(builder, node, 0, node->input_count - onnx_count(node, "num_scan_inputs"));
  kiln_value_list scanned = scanned_inputs(builder, node, run.state_count);
  run.loop.limit = kiln_size_value(builder, kiln_dimension(scanned.items[0], 0), KILN_I64);
  while (!try_scan(builder, &run, scanned)) {
  }
  give_results(&run);
  int collected_count = node->output_count - run.state_count;
  for (int i = 0; i < collected_count; i++) {
    kiln_value **output = &node->outputs[run.state_count + i].tensor;
    int axis = kiln_axis(listed(node, "scan_output_axes", i, collected_count), kiln_rank(*output));
    *output = kiln_move_axis(builder, *output, 0, axis);
  }
}

/* In opset 8 every input and output has a batch axis, and each of its entries is a scan. */
static void scan_batch(kiln_builder *builder, onnx_node *node) {
  onnx_refuse_input(node, 0, "sequence_lens");
  kiln_arena *scratch = kiln_scratch(builder);
  kiln_axis(0, kiln_rank(onnx_input(node, 1)));
  const kiln_size *batch = kiln_dimension(onnx_input(node, 1), 0);
  iteration run = start_iteration(builder, node, 0, 0);
  run.loop.limit = kiln_size_value(builder, batch, KILN_I64);
  kiln_loop_begin(&run.loop);
  kiln_region_builder *body = &run.loop.body;
  onnx_scope scope = onnx_inner_scope(node->scope, body);
  onnx_value *inputs = KILN_NEW_ARRAY(scratch, onnx_value, node->input_count - 1);
  for (int i = 1; i < node->input_count; i++) {
    kiln_value *stack = kiln_region_capture(body, onnx_input(node, i));
    inputs[i - 1] = onnx_tensor(onnx_item(&body->builder, stack, run.loop.counter->current));
  }
  onnx_node entry = {node->op,
                     node->opset,
                     inputs,
                     node->input_count - 1,
                     node->attributes,
                     KILN_NEW_ARRAY(scratch, onnx_value, node->output_count),
                     node->output_count,
                     &scope};
  scan_once(&body->builder, &entry);
  for (int i = 0; i < node->output_count; i++) {
    run.collections[i] =
        kiln_loop_collect(&run.loop, onnx_result_tensor(entry.outputs, i), batch, false);
  }
  kiln_loop_finish(&run.loop, NULL, NULL);
  give_results(&run);
}

static kiln_value *scan(kiln_builder *builder, onnx_node *node) {
  if (node->opset < 9) {
    scan_batch(builder, node);
  } else {
    scan_once(builder, node);
  }
  return NULL;
}

const onnx_op onnx_control_ops[] = {
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan},
    {NULL},
};
