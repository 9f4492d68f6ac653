#include "graph/passes/states.h"

#include "base/names.h"
#include "graph/primitives.h"

typedef struct state_pair {
  kiln_value *input;
  kiln_value *output;
} state_pair;

static void remove_value(kiln_value_list *values, int position) {
  values->count--;
  for (int i = position; i < values->count; i++) {
    values->items[i] = values->items[i + 1];
  }
}

static kiln_value *take_input(kiln_function *entry, const char *name) {
  kiln_text known = {&entry->module->scratch};
  for (int i = 0; i < entry->inputs.count; i++) {
    kiln_value *input = entry->inputs.items[i];
    if (kiln_name_matches(name, input->node->attributes->name)) {
      remove_value(&entry->inputs, i);
      return input;
    }
    kiln_list_name(&known, i, input->node->attributes->name);
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "the state \"%s\" is not an input; the inputs are: %s", name,
             kiln_text_string(&known));
}

static kiln_value *find_output(const kiln_function *entry, const char *name) {
  kiln_text known = {&entry->module->scratch};
  for (int i = 0; i < entry->outputs.count; i++) {
    if (kiln_name_matches(name, entry->output_names.items[i])) return entry->outputs.items[i];
    kiln_list_name(&known, i, entry->output_names.items[i]);
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "a state's \"%s\" is not an output; the outputs are: %s", name,
             kiln_text_string(&known));
}

bool kiln_is_dropped_output(const char *output, const kiln_state *states, int state_count,
                            const kiln_name_list *kept_outputs) {
  for (int i = 0; i < kept_outputs->count; i++) {
    if (kiln_name_matches(kept_outputs->items[i], output)) return false;
  }
  for (int i = 0; i < state_count; i++) {
    if (kiln_name_matches(states[i].output, output)) return true;
  }
  return false;
}

static void drop_outputs(kiln_function *entry, const kiln_state *states, int state_count,
                         const kiln_name_list *kept_outputs) {
  int kept = 0;
  for (int i = 0; i < entry->outputs.count; i++) {
    const char *name = entry->output_names.items[i];
    if (kiln_is_dropped_output(name, states, state_count, kept_outputs)) continue;
    entry->outputs.items[kept] = entry->outputs.items[i];
    entry->output_names.items[kept++] = entry->output_names.items[i];
  }
  entry->outputs.count = entry->output_names.count = kept;
}

static state_pair take_pair(kiln_function *entry, const kiln_state *state) {
  kiln_module *module = entry->module;
  state_pair pair = {take_input(entry, state->input), find_output(entry, state->output)};
  const kiln_type *type = &pair.input->type;
  if (pair.output->type.dtype != type->dtype || kiln_rank(pair.output) != type->shape.rank) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the state \"%s\" is %s, but its output \"%s\" is %s",
               state->input, kiln_type_text(&module->scratch, type), state->output,
               kiln_type_text(&module->scratch, &pair.output->type));
  }
  const char *name = pair.input->node->attributes->name;
  if (kiln_module_find_variable(module, name) >= 0) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the state \"%s\" has the name of a variable", name);
  }
  kiln_module_add_variable(module, (kiln_variable){name, type->dtype, type->shape.rank,
                                                   .is_mutable = true, .is_state = true});
  return pair;
}

/* The sizes of a fresh state */

typedef struct known_sizes {
  const kiln_function *entry;
  bool *is_given; /* By symbol: an input binds it. */
  bool are_all_given;
} known_sizes;

static void mark_given(void *context, int symbol) {
  ((known_sizes *)context)->is_given[symbol] = true;
}

static void check_given(void *context, int symbol) {
  known_sizes *known = context;
  known->are_all_given &= known->is_given[symbol];
}

static bool is_given(known_sizes *known, const kiln_size *size) {
  known->are_all_given = true;
  kiln_size_visit_symbols(size, check_given, known);
  return known->are_all_given;
}

/* A size that the inputs give and that `size` must equal, or NULL. */
static const kiln_size *required_size(known_sizes *known, const kiln_size *size) {
  for (int i = 0; i < known->entry->requirements.count; i++) {
    const kiln_requirement *requirement = &known->entry->requirements.items[i];
    if (requirement->relation != KILN_EQUALS) continue;
    if (requirement->left == size && is_given(known, requirement->right)) return requirement->right;
    if (requirement->right == size && is_given(known, requirement->left)) return requirement->left;
  }
  return NULL;
}

static bool grows(const kiln_size *size, const kiln_size *next) {
  const kiln_atom *atom = kiln_size_as_atom(next);
  bool is_broadcast = atom != NULL && atom->kind == KILN_ATOM_BROADCAST;
  return next != size && !is_broadcast && kiln_size_mentions(next, size);
}

/* A size that the inputs leave open starts at 0 if it grows, and otherwise at 1, which broadcasts.
 */
static const kiln_size *fresh_size(known_sizes *known, const kiln_size *size,
                                   const kiln_size *next) {
  if (is_given(known, size)) return size;
  if (grows(size, next)) return kiln_size_constant(size->pool, 0);
  const kiln_size *required = required_size(known, size);
  if (required != NULL) return required;
  return is_given(known, next) ? next : kiln_size_constant(size->pool, 1);
}

static const kiln_type *fresh_type(const kiln_function *entry, state_pair pair) {
  kiln_module *module = entry->module;
  known_sizes known = {entry, KILN_NEW_ARRAY(&module->scratch, bool, module->sizes.symbols.count)};
  for (int i = 0; i < entry->inputs.count; i++) {
    kiln_node_visit_bindable(entry->inputs.items[i]->node, mark_given, &known);
  }
  kiln_type *type = kiln_arena_copy(&module->arena, &pair.input->type, 1, sizeof *type);
  for (int axis = 0; axis < type->shape.rank; axis++) {
    type->shape.sizes[axis] =
        fresh_size(&known, type->shape.sizes[axis], kiln_dimension(pair.output, axis));
  }
  return type;
}

/* The rewrite */

/* The input's node becomes the read, so that its users need not change. */
static void turn_into_read(kiln_builder *builder, kiln_node *node) {
  kiln_module *module = kiln_builder_module(builder);
  kiln_attributes named = {.name = node->attributes->name};
  kiln_value *handle = kiln_build(builder, KILN_OP_VARIABLE, NULL, 0, &named);
  node->op = KILN_OP_READ;
  node->attributes = kiln_attributes_intern(&module->attributes, &(kiln_attributes){0});
  KILN_APPEND(&module->arena, &node->operands, handle);
  KILN_APPEND(&module->arena, &builder->function->nodes, node);
}

/* The inputs come first, so that they and not the states bind the symbols that both have. */
static void rewrite_entry(kiln_function *entry, const state_pair *pairs, int count) {
  kiln_arena *arena = &entry->module->arena;
  kiln_node_list others = {0};
  for (int i = 0; i < entry->nodes.count; i++) {
    if (entry->nodes.items[i]->op != KILN_OP_INPUT) {
      KILN_APPEND(&entry->module->scratch, &others, entry->nodes.items[i]);
    }
  }
  entry->nodes.count = 0;
  for (int i = 0; i < entry->inputs.count; i++) {
    KILN_APPEND(arena, &entry->nodes, entry->inputs.items[i]->node);
  }
  kiln_builder builder = {entry};
  for (int i = 0; i < count; i++) {
    turn_into_read(&builder, pairs[i].input->node);
  }
  for (int i = 0; i < others.count; i++) {
    KILN_APPEND(arena, &entry->nodes, others.items[i]);
  }
  for (int i = 0; i < count; i++) {
    kiln_value *read = pairs[i].input;
    builder.after = (kiln_value_list){&read, 1};
    kiln_value *operands[] = {kiln_operand(read->node, 0), pairs[i].output};
    kiln_build(&builder, KILN_OP_ASSIGN, operands, KILN_COUNT_OF(operands), NULL);
  }
}

const kiln_type **kiln_add_states(kiln_module *module, const kiln_state *states, int state_count,
                                  const kiln_name_list *kept_outputs) {
  int first = module->variables.count;
  const kiln_type **types = KILN_NEW_ARRAY(&module->arena, const kiln_type *, first + state_count);
  if (state_count == 0) return types;
  kiln_function *entry = module->entries.items[0];
  state_pair *pairs = KILN_NEW_ARRAY(&module->scratch, state_pair, state_count);
  for (int i = 0; i < state_count; i++) {
    pairs[i] = take_pair(entry, &states[i]);
  }
  for (int i = 0; i < state_count; i++) {
    types[first + i] = fresh_type(entry, pairs[i]);
  }
  drop_outputs(entry, states, state_count, kept_outputs);
  rewrite_entry(entry, pairs, state_count);
  return types;
}
