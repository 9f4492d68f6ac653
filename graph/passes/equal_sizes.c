/* Gives one name to sizes that an entry function requires to be equal.

   Models name one size twice, or leave it unnamed. Each meeting of the two then needs a broadcast
   that is decided at run time, and that hides patterns from the lowering. The requirements stay as
   they are and the inputs keep their types, so a run still checks that the sizes agree. */
#include "graph/fold/constants.h"
#include "graph/infer.h"
#include "graph/passes/control_flow.h"
#include "ops/size/polynomial.h"

enum { MAX_DEPTH = 256 };

typedef struct renaming {
  kiln_function *entry;
  kiln_map rules;   /* By atom id: the size that it equals. */
  kiln_map renamed; /* By size id, under the rules so far. */
  kiln_map input_symbols;
  kiln_map derived_symbols; /* They only name other sizes. */
  int depth;
} renaming;

static const kiln_size *rename_size(renaming *state, const kiln_size *size);

static const kiln_size *rename_atom(renaming *state, const kiln_atom *atom) {
  const kiln_size *size =
      kiln_size_of_term(&state->entry->module->sizes, &(kiln_term){1, 1, {atom}});
  if (atom->kind != KILN_ATOM_SYMBOL) {
    const kiln_size *left = rename_size(state, atom->left);
    size = kiln_atom_function(atom->kind)(left, rename_size(state, atom->right));
  }
  atom = kiln_size_as_atom(size);
  const kiln_size *equal =
      atom == NULL ? NULL : kiln_map_find(&state->rules, &atom->id, sizeof atom->id);
  return equal == NULL ? size : rename_size(state, equal);
}

static const kiln_size *rename_size(renaming *state, const kiln_size *size) {
  if (kiln_size_is_constant(size, NULL)) return size;
  void **slot = kiln_map_slot(&state->renamed, &size->id, sizeof size->id);
  if (*slot != NULL) return *slot;
  if (++state->depth > MAX_DEPTH) kiln_raise(KILN_UNSUPPORTED, "equal sizes nest too deep");
  const kiln_size *sum = kiln_size_constant(size->pool, 0);
  for (int i = 0; i < size->term_count; i++) {
    const kiln_size *product = kiln_size_constant(size->pool, size->terms[i].coefficient);
    for (int j = 0; j < size->terms[i].degree; j++) {
      product = kiln_size_multiply(product, rename_atom(state, size->terms[i].atoms[j]));
    }
    sum = kiln_size_add(sum, product);
  }
  state->depth--;
  *slot = (void *)sum;
  return sum;
}

static void note_input_symbol(void *context, int symbol) {
  renaming *state = context;
  *kiln_map_slot(&state->input_symbols, &symbol, sizeof symbol) = state;
}

static void note_derived_symbol(void *context, int symbol) {
  renaming *state = context;
  *kiln_map_slot(&state->derived_symbols, &symbol, sizeof symbol) = state;
}

typedef struct availability {
  const renaming *state;
  const kiln_size *within;
  bool holds;
} availability;

static void check_available(void *context, int symbol) {
  availability *check = context;
  if (kiln_map_find(&check->state->input_symbols, &symbol, sizeof symbol) != NULL) return;
  const kiln_size *size = check->within->pool->symbols.items[symbol];
  check->holds = check->holds && kiln_size_mentions(check->within, size);
}

/* A symbol that comes from a run's data must stay in use. Otherwise its binder would be dead code,
   and the requirement that allows the renaming would go with it. */
static void check_kept(void *context, int symbol) {
  availability *check = context;
  if (kiln_map_find(&check->state->derived_symbols, &symbol, sizeof symbol) != NULL) return;
  check_available(check, symbol);
}

/* `simpler` must be known wherever `size` is. A symbol must come from an input, as one that a later
   node binds has to stay that node's. */
static bool can_replace(const renaming *state, const kiln_size *size, const kiln_size *simpler) {
  int symbol = kiln_size_as_symbol(size);
  if (kiln_size_as_atom(size) == NULL) return false;
  if (symbol < 0 && simpler->weight >= size->weight) return false;
  if (symbol >= 0) {
    bool is_plain = kiln_size_is_constant(simpler, NULL) || kiln_size_as_symbol(simpler) >= 0;
    if (!is_plain || kiln_size_as_symbol(simpler) >= symbol) return false;
    if (kiln_map_find(&state->input_symbols, &symbol, sizeof symbol) == NULL) return false;
  }
  availability check = {state, size, true};
  kiln_size_visit_symbols(simpler, check_available, &check);
  availability kept = {state, simpler, true};
  kiln_size_visit_symbols(size, check_kept, &kept);
  return check.holds && kept.holds;
}

static void add_rule(renaming *state, const kiln_size *size, const kiln_size *simpler,
                     bool for_symbols) {
  if ((kiln_size_as_symbol(size) >= 0) != for_symbols || !can_replace(state, size, simpler)) return;
  if (for_symbols && kiln_size_is_hinted(size) && !kiln_size_is_hinted(simpler)) {
    kiln_size_set_hint(simpler, kiln_size_guess(size));
  }
  const int *id = &kiln_size_as_atom(size)->id;
  *kiln_map_slot(&state->rules, id, sizeof *id) = (void *)simpler;
  state->renamed = (kiln_map){state->renamed.arena};
}

static void add_rules(renaming *state, bool for_symbols) {
  const kiln_requirement_list *requirements = &state->entry->requirements;
  for (int i = 0; i < requirements->count; i++) {
    if (requirements->items[i].relation != KILN_EQUALS) continue;
    const kiln_size *left = rename_size(state, requirements->items[i].left);
    const kiln_size *right = rename_size(state, requirements->items[i].right);
    add_rule(state, left, right, for_symbols);
    add_rule(state, right, left, for_symbols);
  }
}

static kiln_shape rename_shape(renaming *state, kiln_shape shape) {
  for (int axis = 0; axis < shape.rank; axis++) {
    shape.sizes[axis] = rename_size(state, shape.sizes[axis]);
  }
  return shape;
}

static kiln_attributes rename_attributes(renaming *state, const kiln_node *node) {
  kiln_attributes renamed = *node->attributes;
  renamed.shape = rename_shape(state, renamed.shape);
  renamed.offsets = rename_shape(state, renamed.offsets);
  if (node->op != KILN_OP_SIZES) return renamed;
  renamed.elements = (kiln_size_list){0};
  for (int i = 0; i < node->attributes->elements.count; i++) {
    const kiln_size *element = rename_size(state, node->attributes->elements.items[i]);
    KILN_APPEND(state->renamed.arena, &renamed.elements, element);
  }
  return renamed;
}

/* Renames every size once and keeps nothing, so that what can raise does so before any change. */
static void rehearse(renaming *state, const kiln_function *function) {
  kiln_function stand_in = {function->module};
  for (int i = 0; i < function->requirements.count; i++) {
    const kiln_requirement *requirement = &function->requirements.items[i];
    kiln_require(&(kiln_builder){&stand_in}, rename_size(state, requirement->left),
                 requirement->relation, rename_size(state, requirement->right),
                 requirement->subject);
  }
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_SWITCH) kiln_raise(KILN_UNSUPPORTED, "a requirement may go unchecked");
    rename_attributes(state, node);
    for (int j = 0; j < node->result_count; j++) {
      rename_shape(state, node->results[j].type.shape);
    }
    for (int j = 0; j < node->regions.count; j++) {
      rehearse(state, node->regions.items[j]);
    }
  }
}

static void find_rules(void *context) {
  renaming *state = context;
  for (int i = 0; i < state->entry->inputs.count; i++) {
    kiln_node_visit_bindable(state->entry->inputs.items[i]->node, note_input_symbol, state);
  }
  for (int i = 0; i < state->entry->nodes.count; i++) {
    const kiln_node *node = state->entry->nodes.items[i];
    if (node->op != KILN_OP_BIND_SIZES || !kiln_is_known(kiln_operand(node, 0))) continue;
    kiln_node_visit_bindable(node, note_derived_symbol, state);
  }
  add_rules(state, true);
  add_rules(state, false);
  if (state->rules.count > 0) rehearse(state, state->entry);
}

/* The node takes a new result of `type`, and a reshape gives its users the one they have. */
static void insert_reshape(kiln_builder *builder, kiln_node *node, const kiln_type *type) {
  kiln_module *module = kiln_builder_module(builder);
  kiln_value *used = node->results;
  node->results = KILN_NEW(&module->arena, kiln_value);
  *node->results = (kiln_value){node, module->value_count++, *type};
  kiln_redefine(builder, used, node->results);
}

static void rename_node(renaming *state, kiln_builder *builder, kiln_node *node) {
  kiln_module *module = kiln_builder_module(builder);
  kiln_attributes attributes = rename_attributes(state, node);
  if (node->op != KILN_OP_CONSTANT) {
    node->attributes = kiln_attributes_intern(&module->attributes, &attributes);
  }
  kiln_type original = node->result_count == 1 ? node->results[0].type : (kiln_type){0};
  for (int i = 0; i < node->result_count; i++) {
    node->results[i].type.shape = rename_shape(state, node->results[i].type.shape);
  }
  KILN_APPEND(&module->arena, &builder->function->nodes, node);
  if (node->result_count != 1) return;

  /* A concat picks its sizes from among its operands', and may now pick another. */
  kiln_type type = node->results[0].type;
  if (node->op == KILN_OP_CONCAT) type = kiln_infer(builder, node).types[0];
  if (node->op == KILN_OP_INPUT && builder->function == state->entry) type = original;
  if (!kiln_type_equal(&type, &node->results[0].type)) insert_reshape(builder, node, &type);
}

static void rename_function(renaming *state, kiln_function *function) {
  kiln_node_list nodes = function->nodes;
  kiln_node **inputs = KILN_NEW_ARRAY(state->renamed.arena, kiln_node *, function->inputs.count);
  for (int i = 0; i < function->inputs.count; i++) {
    inputs[i] = function->inputs.items[i]->node;
  }
  function->nodes = (kiln_node_list){0};
  for (int i = 0; i < nodes.count; i++) {
    for (int j = 0; j < nodes.items[i]->regions.count; j++) {
      rename_function(state, nodes.items[i]->regions.items[j]);
    }
    rename_node(state, &(kiln_builder){function, nodes.items[i]->provenance}, nodes.items[i]);
  }
  for (int i = 0; i < function->inputs.count; i++) {
    function->inputs.items[i] = inputs[i]->results;
  }
}

bool kiln_merge_equal_sizes(kiln_optimizer *optimizer) {
  kiln_module *module = optimizer->module;
  kiln_arena *scratch = &module->scratch;
  bool has_changed = false;
  for (int i = 0; i < module->entries.count; i++) {
    renaming state = {module->entries.items[i], {scratch}, {scratch}, {scratch}, {scratch}};
    if (!kiln_succeeded(kiln_attempt(find_rules, &state)) || state.rules.count == 0) continue;
    rename_function(&state, state.entry);
    has_changed = true;
  }
  return has_changed;
}
