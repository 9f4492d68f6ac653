#include "graph/verify.h"

#include "graph/infer.h"

typedef KILN_LIST(int) symbol_list;

typedef struct verifier {
  kiln_module *module;
  kiln_arena *scratch;
  const kiln_function *region;  /* The one to verify, or NULL for the module's entries. */
  const kiln_function **owners; /* By value id: the function that has defined the value. */
  bool *is_bound;               /* By symbol. */
  symbol_list bound;            /* In order, so that leaving a region can unbind its own. */
  const kiln_node *node;        /* The node in hand, or NULL. */
} verifier;

static void verify_function(verifier *state, const kiln_function *function, int depth);

static void expect(bool holds, const char *complaint) {
  if (!holds) kiln_raise(KILN_INVALID_MODEL, "%s", complaint);
}

static void expect_count(const char *what, int count, int expected) {
  if (count == expected) return;
  kiln_raise(KILN_INVALID_MODEL, "expected %d %s, but got %d", expected, what, count);
}

static void expect_defined(const verifier *state, const kiln_function *function,
                           const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    expect(state->owners[values->items[i]->id] == function,
           "a value is used before its function defines it");
  }
}

static void bind_symbol(void *context, int symbol) {
  verifier *state = context;
  if (state->is_bound[symbol]) return;
  state->is_bound[symbol] = true;
  KILN_APPEND(state->scratch, &state->bound, symbol);
}

static void expect_bound(void *context, int symbol) {
  verifier *state = context;
  if (state->is_bound[symbol]) return;
  kiln_raise(KILN_INVALID_MODEL, "the symbol %s is used before a node binds it",
             kiln_size_text(state->scratch, state->module->sizes.symbols.items[symbol]));
}

static _Noreturn void raise_mismatch(verifier *state, const kiln_type *expected,
                                     const kiln_type *actual) {
  kiln_arena *scratch = state->scratch;
  kiln_raise(KILN_INVALID_MODEL, "expected %s, but got %s", kiln_type_text(scratch, expected),
             kiln_type_text(scratch, actual));
}

/* Sizes may be renamed as a value enters or leaves a region, so only fixed ones are compared. */
static void expect_passable(verifier *state, const kiln_value *from, const kiln_value *to) {
  bool fits = from->type.dtype == to->type.dtype && kiln_rank(from) == kiln_rank(to);
  for (int axis = 0; fits && axis < kiln_rank(from); axis++) {
    const kiln_size *left = kiln_dimension(from, axis);
    const kiln_size *right = kiln_dimension(to, axis);
    fits =
        left == right || !kiln_size_is_constant(left, NULL) || !kiln_size_is_constant(right, NULL);
  }
  if (!fits) raise_mismatch(state, &to->type, &from->type);
}

static void expect_condition(const kiln_value_list *values) {
  bool is_condition = values->count > 0 && values->items[0]->type.dtype == KILN_BOOL &&
                      kiln_rank(values->items[0]) == 0;
  expect(is_condition, "the condition must be a scalar bool");
}

/* A region takes the operands after the condition, if there is one, and gives the results. */
static void verify_signature(verifier *state, const kiln_node *node, const kiln_function *region) {
  bool is_loop = node->op == KILN_OP_WHILE;
  int first_argument = node->op == KILN_OP_CLUSTER ? 0 : 1;
  int first_result = is_loop ? 1 : 0;
  if (first_argument > 0) expect_condition(&node->operands);
  if (is_loop) expect_condition(&region->outputs);
  expect_count("region inputs", region->inputs.count, node->operands.count - first_argument);
  expect_count("region outputs", region->outputs.count, node->result_count + first_result);
  expect(!is_loop || node->result_count <= region->inputs.count, "a carried value has no operand");
  for (int i = 0; i < region->inputs.count; i++) {
    expect_passable(state, kiln_operand(node, first_argument + i), region->inputs.items[i]);
  }
  for (int i = 0; i < node->result_count; i++) {
    const kiln_value *output = region->outputs.items[first_result + i];
    expect_passable(state, output, &node->results[i]);
    if (!is_loop) continue;
    expect_passable(state, output, region->inputs.items[i]);
    expect_passable(state, kiln_operand(node, first_argument + i), &node->results[i]);
  }
}

static int region_count(kiln_op op) {
  if (op == KILN_OP_IF) return 2;
  return op == KILN_OP_WHILE || op == KILN_OP_CLUSTER ? 1 : 0;
}

static void verify_regions(verifier *state, const kiln_node *node, int depth) {
  expect_count("regions", node->regions.count, region_count(node->op));
  for (int i = 0; i < node->regions.count; i++) {
    verify_function(state, node->regions.items[i], depth + 1);
    state->node = node;
    verify_signature(state, node, node->regions.items[i]);
  }
}

static void verify_merge(const kiln_node *node) {
  expect_count("results", node->result_count, 2);
  expect(node->operands.count > 0, "expected an operand");
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    expect(operand->type.dtype == node->results[0].type.dtype &&
               kiln_rank(operand) == kiln_rank(&node->results[0]),
           "each operand must have the result's element type and rank");
  }
  expect(node->results[1].type.dtype == KILN_I32 && kiln_rank(&node->results[1]) == 0,
         "the second result must be i32[]");
}

static void verify_access(verifier *state, const kiln_node *node, const kiln_value *content) {
  const kiln_value *handle = kiln_operand(node, 0);
  expect(handle->type.dtype == KILN_HANDLE && kiln_rank(handle) == 0, "expected a scalar handle");
  if (handle->node->op != KILN_OP_VARIABLE) return;
  int position = kiln_module_find_variable(state->module, handle->node->attributes->name);
  const kiln_variable *variable = &state->module->variables.items[position];
  if (content->type.dtype == variable->dtype && kiln_rank(content) == variable->rank) return;
  kiln_raise(KILN_INVALID_MODEL, "the variable \"%s\" holds %s of rank %d, but got %s",
             variable->name, kiln_dtype_name(variable->dtype), variable->rank,
             kiln_type_text(state->scratch, &content->type));
}

static void verify_nonzero(const kiln_node *node) {
  const kiln_value *result = &node->results[0];
  expect(result->type.dtype == KILN_I64 && kiln_rank(result) == 2 &&
             kiln_size_is(kiln_dimension(result, 0), kiln_rank(kiln_operand(node, 0))),
         "the result must be i64[rank,count]");
}

static void verify_suppression(const kiln_node *node) {
  expect_count("results", node->result_count, 1);
  const kiln_value *result = &node->results[0];
  expect(result->type.dtype == KILN_I64 && kiln_rank(result) == 2 &&
             kiln_size_is(kiln_dimension(result, 1), 3),
         "the result must be i64[count,3]");
}

/* No shape rule gives these nodes' types, so the declared types are checked here. */
static void verify_declared(verifier *state, const kiln_node *node) {
  if (node->op == KILN_OP_INPUT || node->op == KILN_OP_READ || node->op == KILN_OP_NONZERO) {
    expect_count("results", node->result_count, 1);
  }
  if (node->op == KILN_OP_MERGE) verify_merge(node);
  if (node->op == KILN_OP_NONZERO) verify_nonzero(node);
  if (node->op == KILN_OP_NON_MAX_SUPPRESSION) verify_suppression(node);
  if (node->op == KILN_OP_READ) verify_access(state, node, &node->results[0]);
  for (int i = 0; i < node->result_count; i++) {
    for (int axis = 0; axis < kiln_rank(&node->results[i]); axis++) {
      expect(kiln_dimension(&node->results[i], axis)->bounds.high >= 0, "a size is negative");
    }
  }
}

static void verify_types(verifier *state, const kiln_node *node) {
  /* Inference adds requirements to its function, and the real function has them already. */
  kiln_function stand_in = {state->module};
  kiln_inferred inferred = kiln_infer(&(kiln_builder){&stand_in}, node);
  if (kiln_op_has(node->op, KILN_DECLARED)) {
    verify_declared(state, node);
    return;
  }
  expect_count("results", node->result_count, inferred.count);
  for (int i = 0; i < inferred.count; i++) {
    if (kiln_type_equal(&inferred.types[i], &node->results[i].type)) continue;
    raise_mismatch(state, &inferred.types[i], &node->results[i].type);
  }
  if (node->op == KILN_OP_ASSIGN) verify_access(state, node, kiln_operand(node, 1));
}

static void verify_node(verifier *state, const kiln_function *function, const kiln_node *node,
                        int depth) {
  state->node = node;
  expect_defined(state, function, &node->operands);
  expect_defined(state, function, &node->after);
  verify_types(state, node);
  verify_regions(state, node, depth);
  kiln_node without_regions = *node;
  without_regions.regions.count = 0;
  kiln_node_visit_symbols(&without_regions, expect_bound, state);
}

/* Inputs bind their symbols together, before any other node. */
static void verify_inputs(verifier *state, const kiln_function *function, int depth) {
  int input_nodes = 0;
  for (int i = 0; i < function->nodes.count; i++) {
    input_nodes += function->nodes.items[i]->op == KILN_OP_INPUT;
  }
  expect_count("input nodes", input_nodes, function->inputs.count);
  kiln_map names = {state->scratch};
  for (int i = 0; i < function->inputs.count; i++) {
    const kiln_node *node = function->inputs.items[i]->node;
    expect(node->op == KILN_OP_INPUT && node->after.count == 0, "an argument is no plain input");
    kiln_node_visit_bindable(node, bind_symbol, state);
    if (depth > 0) continue;
    const char *name = node->attributes->name;
    expect(name != NULL, "an entry's input has no name");
    void **slot = kiln_map_name_slot(&names, name);
    if (*slot != NULL) kiln_raise(KILN_INVALID_MODEL, "two inputs are named \"%s\"", name);
    *slot = (void *)node;
  }
}

static void verify_function(verifier *state, const kiln_function *function, int depth) {
  expect(depth <= KILN_MAX_NESTING, "regions nest too deep");
  int outer_symbols = state->bound.count;
  verify_inputs(state, function, depth);
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    kiln_node_visit_bindable(node, bind_symbol, state);
    verify_node(state, function, node, depth);
    for (int j = 0; j < node->result_count; j++) {
      expect(state->owners[node->results[j].id] == NULL, "a value is defined twice");
      state->owners[node->results[j].id] = function;
    }
  }
  state->node = NULL;
  expect_defined(state, function, &function->outputs);
  expect_defined(state, function, &function->inputs);
  if (depth == 0) {
    expect_count("output names", function->output_names.count, function->outputs.count);
  }
  for (int i = 0; i < function->requirements.count; i++) {
    kiln_size_visit_symbols(function->requirements.items[i].left, expect_bound, state);
    kiln_size_visit_symbols(function->requirements.items[i].right, expect_bound, state);
  }
  while (state->bound.count > outer_symbols) {
    state->is_bound[state->bound.items[--state->bound.count]] = false;
  }
}

static void verify_entries(verifier *state) {
  kiln_map names = {state->scratch};
  for (int i = 0; i < state->module->entries.count; i++) {
    const kiln_function *entry = state->module->entries.items[i];
    void **slot = kiln_map_name_slot(&names, entry->name);
    if (*slot != NULL) kiln_raise(KILN_INVALID_MODEL, "two entries are named \"%s\"", entry->name);
    *slot = (void *)entry;
    verify_function(state, entry, 0);
  }
}

static void verify_all(void *context) {
  verifier *state = context;
  const kiln_module *module = state->module;
  state->owners = KILN_NEW_ARRAY(state->scratch, const kiln_function *, module->value_count);
  state->is_bound = KILN_NEW_ARRAY(state->scratch, bool, module->sizes.symbols.count);
  if (state->region == NULL) {
    verify_entries(state);
    return;
  }
  for (int symbol = 0; symbol < module->sizes.symbols.count; symbol++) {
    state->is_bound[symbol] = true;
  }
  verify_function(state, state->region, 1);
}

static kiln_status *find_fault(kiln_module *module, const kiln_function *region) {
  kiln_arena scratch = {0};
  verifier state = {module, &scratch, region};
  kiln_status *fault = kiln_attempt(verify_all, &state);
  kiln_arena_release(&scratch);
  if (fault == NULL || state.node == NULL) return fault;
  fault = kiln_error_in(fault, "%s", kiln_op_name(state.node->op));
  const kiln_origins *origins = &state.node->provenance.origins;
  if (origins->count == 0) return fault;
  return kiln_error_in(fault, "%s \"%s\"", origins->items[0]->op, origins->items[0]->name);
}

static void blame_phase(kiln_status *fault, const char *phase) {
  if (fault == NULL) return;
  if (kiln_status_code(fault) == KILN_OUT_OF_MEMORY) kiln_raise_status(fault);
  kiln_status *error = kiln_error(KILN_INTERNAL, "the graph is invalid after %s: %s", phase,
                                  kiln_status_message(fault));
  kiln_status_destroy(fault);
  kiln_raise_status(error);
}

void kiln_verify(kiln_module *module) {
  kiln_raise_if_error(find_fault(module, NULL));
}

void kiln_verify_after(kiln_module *module, const char *phase) {
  blame_phase(find_fault(module, NULL), phase);
}

void kiln_verify_region_after(const kiln_function *region, const char *phase) {
  blame_phase(find_fault(region->module, region), phase);
}
