/* Runs a function's nodes in order, each through its handler. */
#include "import/tensorflow/attributes.h"
#include "import/tensorflow/branches.h"
#include "import/tensorflow/initialize.h"

typedef struct outcome {
  tf_values outputs;
  const tf_guard *guard;
  bool is_dead;
  const char *failure; /* Why a node of the init op could not be run. */
} outcome;

typedef struct activation {
  tf_importer *importer;
  const tf_site *site;
  kiln_map outcomes; /* By node. */
} activation;

tf_region tf_region_of(kiln_region_builder *region) {
  return (tf_region){region, {kiln_scratch(&region->builder)}};
}

static outcome *outcome_of(activation *current, const tf_node *node) {
  outcome **slot = (outcome **)tf_node_slot(&current->outcomes, node);
  if (*slot == NULL) *slot = KILN_NEW(current->importer->arena, outcome);
  return *slot;
}

static tf_value value_of(activation *current, tf_edge edge) {
  const outcome *source = outcome_of(current, edge.node);
  if (source->failure != NULL) kiln_raise(KILN_UNSUPPORTED, "%s", source->failure);
  if (source->is_dead) return (tf_value){TF_DEAD};
  if (edge.output < source->outputs.count) return source->outputs.items[edge.output];
  kiln_raise(KILN_INVALID_MODEL, "output %d of %s \"%s\" is needed, but it gives only %d",
             edge.output, edge.node->op, edge.node->name, source->outputs.count);
}

/* Sets the call's inputs and guard. Returns false if the node never runs. */
static bool gather_inputs(activation *current, tf_call *call) {
  const tf_node *node = call->node;
  kiln_arena *arena = current->importer->arena;
  bool is_merge = tf_is(node, "Merge");
  int live_count = 0;
  for (int i = 0; i < node->inputs.count; i++) {
    tf_value input = value_of(current, node->inputs.items[i]);
    KILN_APPEND(arena, &call->inputs, input);
    live_count += input.kind != TF_DEAD;
    if (!is_merge) call->site.guard = tf_join_guards(arena, call->site.guard, input.guard);
  }
  if (is_merge) return live_count > 0;
  for (int i = 0; i < node->controls.count; i++) {
    const outcome *control = outcome_of(current, node->controls.items[i]);
    if (control->is_dead) return false;
    call->site.guard = tf_join_guards(arena, call->site.guard, control->guard);
  }
  return live_count == node->inputs.count;
}

/* The functions that a node calls inherit its mark and scope through the site. */
static void prepare_builder(tf_call *call) {
  kiln_module *module = call->importer->module;
  tf_site *site = &call->site;
  const Kiln__TfValue *compile = tf_attribute(call->node, "_XlaCompile");
  if (compile != NULL) site->mark = compile->truth ? KILN_MARK_COMPILE : KILN_MARK_DO_NOT_COMPILE;
  if (tf_truth(call, "_XlaMustCompile", false)) site->mark = KILN_MARK_COMPILE;
  const char *scope = tf_text(call, "_XlaScope", NULL);
  if (scope != NULL) site->scope = kiln_format(&module->arena, "%s", scope);

  kiln_origins origins = kiln_origins_of(module, call->node->op, call->node->name);
  call->builder->provenance = (kiln_provenance){origins, site->scope, site->mark};
  call->builder->after = tf_pivots(site->guard);
}

/* Returns the type of the first input if that is a 16-bit float, else KILN_NO_DTYPE. */
static kiln_dtype widen_inputs(tf_call *call) {
  kiln_dtype narrow = tf_input(call, 0)->type.dtype;
  if (kiln_dtype_computed(narrow) == narrow) return KILN_NO_DTYPE;
  for (int i = 0; i < call->inputs.count; i++) {
    kiln_value *input = tf_input(call, i);
    kiln_dtype wide = kiln_dtype_computed(input->type.dtype);
    call->inputs.items[i] = (tf_value){TF_TENSOR, kiln_cast(call->builder, input, wide)};
  }
  return narrow;
}

static void run_handler(tf_call *call) {
  tf_importer *importer = call->importer;
  const tf_op *op = tf_op_named(call->node->op);
  if (op == NULL) {
    tf_function *callee = tf_graph_function(importer->graph, call->node->op);
    if (callee == NULL) {
      importer->met_unsupported_op = true;
      kiln_raise(KILN_UNSUPPORTED, "the op is not supported");
    }
    call->outputs = tf_evaluate(importer, &call->site, callee, &call->inputs);
    return;
  }
  call->variant = op->variant;
  kiln_dtype narrow = op->widens ? widen_inputs(call) : KILN_NO_DTYPE;
  kiln_value *last = op->handler(call);
  tf_refuse_unread_attributes(call->node);
  if (last != NULL) tf_give(call, last);
  if (narrow == KILN_NO_DTYPE || call->outputs.count == 0) return;
  kiln_value **first = &call->outputs.items[0].tensor;
  *first = kiln_narrow(call->builder, *first, narrow);
}

/* A symbol that a dead node names would never be bound, so only unguarded sizes are abbreviated. */
static void finish_outputs(tf_call *call) {
  for (int i = 0; i < call->outputs.count; i++) {
    tf_value *output = &call->outputs.items[i];
    output->guard = tf_join_guards(call->importer->arena, output->guard, call->site.guard);
    if (output->kind != TF_TENSOR || output->guard != NULL) continue;
    output->tensor = kiln_abbreviate_sizes(call->builder, output->tensor);
  }
}

static void evaluate_node(activation *current, const tf_node *node) {
  tf_importer *importer = current->importer;
  importer->current = node;
  kiln_limit_source_nodes(++importer->evaluation_count);
  kiln_limit_primitives(importer->module);
  tf_call call = {importer, node, .site = *current->site,
                  .builder = &current->site->place->region->builder};
  outcome *result = outcome_of(current, node);
  result->is_dead = !gather_inputs(current, &call);
  if (result->is_dead) return;

  kiln_builder saved = *call.builder;
  prepare_builder(&call);
  run_handler(&call);
  finish_outputs(&call);
  *call.builder = saved;
  *result = (outcome){call.outputs, call.site.guard};
}

/* The init op: see initialize.h. */

typedef struct node_attempt {
  activation *current;
  const tf_node *node;
} node_attempt;

static void attempt_node(void *context) {
  const node_attempt *attempt = context;
  evaluate_node(attempt->current, attempt->node);
}

static const char *earlier_failure(activation *current, const tf_node *node) {
  const char *failure = NULL;
  for (int i = 0; i < node->inputs.count && failure == NULL; i++) {
    failure = outcome_of(current, node->inputs.items[i].node)->failure;
  }
  for (int i = 0; i < node->controls.count && failure == NULL; i++) {
    failure = outcome_of(current, node->controls.items[i])->failure;
  }
  return failure;
}

static const char *own_failure(activation *current, const tf_node *node) {
  tf_importer *importer = current->importer;
  int call_count = importer->calls.count;
  kiln_status *status = kiln_attempt(attempt_node, &(node_attempt){current, node});
  if (status == NULL) return NULL;
  if (kiln_status_code(status) == KILN_OUT_OF_MEMORY) kiln_raise_status(status);
  kiln_status_destroy_with(importer->arena, status);
  importer->calls.count = call_count;
  return kiln_format(importer->arena, "%s \"%s\": %s", node->op, node->name,
                     kiln_status_message(status));
}

static void evaluate_or_spoil(activation *current, const tf_node *node) {
  const char *failure = earlier_failure(current, node);
  if (failure == NULL) failure = own_failure(current, node);
  if (failure == NULL) return;
  outcome_of(current, node)->failure = failure;
  tf_spoil_named_by(current->importer, node, failure);
  for (int i = 0; i < node->inputs.count; i++) {
    tf_edge edge = node->inputs.items[i];
    const tf_values *given = &outcome_of(current, edge.node)->outputs;
    if (edge.output >= given->count) continue;
    tf_spoil_value(current->importer, given->items[edge.output], failure);
  }
}

/* Functions */

/* Refuses too large a model before it is built. Recursion and depth are left to `enter`. */
static int64_t count_inlined(tf_graph *graph, tf_function *function, int depth) {
  if (function->is_counted || depth == TF_MAX_NESTING) return function->inlined_count;
  function->is_counted = true;
  const tf_nodes *nodes = tf_schedule(graph->arena, function);
  int64_t count = nodes->count;
  for (int i = 0; i < nodes->count; i++) {
    tf_functions callees = tf_graph_callees(graph, nodes->items[i]);
    for (int j = 0; j < callees.count; j++) {
      count += count_inlined(graph, callees.items[j], depth + 1);
    }
  }
  kiln_limit_source_nodes(count);
  return function->inlined_count = count;
}

static void enter(tf_importer *importer, tf_function *function, const tf_values *arguments) {
  for (int i = 0; i < importer->calls.count; i++) {
    if (importer->calls.items[i] != function) continue;
    kiln_raise(KILN_UNSUPPORTED, "the function \"%s\" is recursive", function->name);
  }
  if (importer->calls.count == TF_MAX_NESTING) {
    kiln_raise(KILN_UNSUPPORTED, "calls, branches and loops nest more than %d deep",
               TF_MAX_NESTING);
  }
  if (arguments->count != function->parameters.count) {
    kiln_raise(KILN_INVALID_MODEL, "the function \"%s\" takes %d arguments, but got %d",
               function->name, function->parameters.count, arguments->count);
  }
  KILN_APPEND(importer->arena, &importer->calls, function);
}

tf_values tf_evaluate(tf_importer *importer, const tf_site *site, tf_function *function,
                      const tf_values *arguments) {
  const tf_node *caller = importer->current;
  enter(importer, function, arguments);
  count_inlined(importer->graph, function, 0);
  activation current = {importer, site, {importer->arena}};
  for (int i = 0; i < arguments->count; i++) {
    outcome *parameter = outcome_of(&current, function->parameters.items[i]);
    KILN_APPEND(importer->arena, &parameter->outputs, arguments->items[i]);
  }
  const tf_nodes *nodes = tf_schedule(importer->arena, function);
  for (int i = 0; i < nodes->count; i++) {
    if (importer->initializer != NULL) {
      evaluate_or_spoil(&current, nodes->items[i]);
    } else {
      evaluate_node(&current, nodes->items[i]);
    }
  }
  importer->current = caller;
  importer->calls.count--;

  tf_values results = {0};
  for (int i = 0; i < function->results.count; i++) {
    KILN_APPEND(importer->arena, &results, value_of(&current, function->results.items[i]));
  }
  return results;
}
