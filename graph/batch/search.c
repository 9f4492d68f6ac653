/* A model does not say which of its sizes is the batch, so the likely ones are tried in turn. */
#include "graph/batch/prover.h"

enum { MAX_GUESSES = 8 };

typedef struct search {
  const kiln_function *entry;
  kiln_arena *arena;
  int *leaders;   /* By symbol: a union-find forest of the inputs' sizes that meet as equals. */
  bool *is_input; /* By symbol. */
  bool *is_batch; /* By leading symbol, for the guess in hand. */
  kiln_prover prover;
  kiln_batch_proof proof;
} search;

/* Effects, which rule out every guess */

static const char *effect_of(kiln_arena *arena, const kiln_node *node) {
  if (node->op == KILN_OP_ASSIGN || node->op == KILN_OP_APPEND) {
    const kiln_node *handle = kiln_operand(node, 0)->node;
    if (handle->op != KILN_OP_VARIABLE) return "writes a variable";
    return kiln_format(arena, "writes the variable \"%s\"", handle->attributes->name);
  }
  if (node->op == KILN_OP_RANDOM_KEY || node->op == KILN_OP_RUN_NUMBER) {
    return "draws random numbers";
  }
  bool is_harmless = node->op == KILN_OP_READ || node->op == KILN_OP_ASSERT;
  return is_harmless || !kiln_op_has(node->op, KILN_STATEFUL) ? NULL
                                                              : "must run once for each call";
}

static const char *find_effect(const kiln_function *function) {
  kiln_arena *arena = &function->module->arena;
  const char *effect = NULL;
  for (int i = 0; effect == NULL && i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    effect = effect_of(arena, node);
    if (effect != NULL) return kiln_describe_refusal(arena, node, effect);
    for (int j = 0; effect == NULL && j < node->regions.count; j++) {
      effect = find_effect(node->regions.items[j]);
    }
  }
  return effect;
}

/* One size under several names */

static int leader_of(const search *state, int symbol) {
  while (state->leaders[symbol] != symbol) {
    symbol = state->leaders[symbol] = state->leaders[state->leaders[symbol]];
  }
  return symbol;
}

static int unite(search *state, const kiln_size *left, const kiln_size *right);

/* For a symbol or a broadcast of symbols, unites them and gives their leader. Else -1. */
static int plain_leader(search *state, const kiln_size *size) {
  const kiln_atom *atom = kiln_size_as_atom(size);
  if (atom == NULL) return -1;
  if (atom->kind == KILN_ATOM_BROADCAST) return unite(state, atom->left, atom->right);
  return atom->kind == KILN_ATOM_SYMBOL ? leader_of(state, atom->symbol) : -1;
}

static int unite(search *state, const kiln_size *left, const kiln_size *right) {
  int first = plain_leader(state, left);
  int second = plain_leader(state, right);
  if (first < 0 || second < 0) return -1;
  return state->leaders[second] = leader_of(state, first);
}

static void note_input_symbol(void *context, int symbol) {
  ((search *)context)->is_input[symbol] = true;
}

static void group_symbols(search *state) {
  const kiln_function *entry = state->entry;
  for (int i = 0; i < entry->module->sizes.symbols.count; i++) {
    state->leaders[i] = i;
  }
  for (int i = 0; i < entry->inputs.count; i++) {
    kiln_node_visit_bindable(entry->inputs.items[i]->node, note_input_symbol, state);
  }
  for (int i = 0; i < entry->requirements.count; i++) {
    const kiln_requirement *requirement = &entry->requirements.items[i];
    if (requirement->relation != KILN_AT_MOST) unite(state, requirement->left, requirement->right);
  }
}

/* The two ends of a proof */

static void start_prover(search *state) {
  const kiln_module *module = state->entry->module;
  kiln_prover *prover = &state->prover;
  int symbol_count = module->sizes.symbols.count;
  *prover = (kiln_prover){
      .arena = state->arena,
      .module_sizes = &module->sizes,
      .symbols = KILN_NEW_ARRAY(state->arena, const kiln_size *, symbol_count),
      .translations = {state->arena},
      .facts = KILN_NEW_ARRAY(state->arena, kiln_batch_fact, module->value_count),
  };
  kiln_size_pool_init(&prover->sizes, state->arena);
  prover->batch = kiln_size_symbol(&prover->sizes, NULL, 1, KILN_MAX_DIMENSION);
  for (int i = 0; i < symbol_count; i++) {
    if (state->is_input[i] && state->is_batch[leader_of(state, i)]) {
      prover->symbols[i] = prover->batch;
    }
  }
}

static void split_input(search *state, int position) {
  kiln_prover *prover = &state->prover;
  const kiln_value *input = state->entry->inputs.items[position];
  prover->node = input->node;
  int axis = state->proof.input_axes[position] = kiln_prover_find_axis(prover, input);
  kiln_fact_of(prover, input)->axis = axis;
  if (axis == KILN_NO_BATCH_AXIS) return;
  if (kiln_prover_extent(prover, input, axis) != prover->batch) {
    kiln_prover_refuse(prover, "has a multiple of the batch size");
  }
  kiln_fact_of(prover, input)->inner = kiln_size_constant(&prover->sizes, 1);
  if (state->proof.name != NULL) return;
  state->proof.name = kiln_size_text(&state->entry->module->arena, kiln_dimension(input, axis));
}

static void join_output(search *state, int position) {
  kiln_prover *prover = &state->prover;
  const kiln_value *output = state->entry->outputs.items[position];
  const char *name = state->entry->output_names.items[position];
  const kiln_batch_fact *fact = kiln_fact_of(prover, output);
  state->proof.output_axes[position] = fact->axis;
  if (fact->axis == KILN_NO_BATCH_AXIS) return;
  if (fact->stride != NULL) {
    kiln_raise(KILN_UNSUPPORTED, "output \"%s\" has each row's position in the batch", name);
  }
  const kiln_size *joined = kiln_size_multiply(kiln_prover_inner(prover, output), prover->batch);
  if (kiln_prover_extent(prover, output, fact->axis) != joined) {
    kiln_raise(KILN_UNSUPPORTED, "output \"%s\" interleaves the rows of the batch", name);
  }
}

/* Requirements */

static bool is_same_for_any_batch(kiln_prover *prover, const kiln_requirement *requirement) {
  if (!kiln_prover_mentions_batch(prover, requirement->left) &&
      !kiln_prover_mentions_batch(prover, requirement->right)) {
    return true;
  }
  const kiln_size *left = kiln_prover_size(prover, requirement->left);
  const kiln_size *right = kiln_prover_size(prover, requirement->right);
  if (requirement->relation == KILN_BROADCASTS_TO) return left == right;
  return kiln_prover_per_row(prover, kiln_size_subtract(right, left)) != NULL;
}

static void expect_input_symbol(void *context, int symbol) {
  if (((search *)context)->is_input[symbol]) return;
  kiln_raise(KILN_UNSUPPORTED, "the batch size is checked against a size that a run computes");
}

static void keep_requirements(search *state, const kiln_function *function) {
  for (int i = 0; i < function->requirements.count; i++) {
    kiln_requirement requirement = function->requirements.items[i];
    if (is_same_for_any_batch(&state->prover, &requirement)) continue;
    kiln_size_visit_symbols(requirement.left, expect_input_symbol, state);
    kiln_size_visit_symbols(requirement.right, expect_input_symbol, state);
    KILN_APPEND(&function->module->arena, &state->proof.requirements, requirement);
  }
}

/* Guesses */

static void prove(void *context) {
  search *state = context;
  const kiln_function *entry = state->entry;
  state->proof = (kiln_batch_proof){
      .input_axes = KILN_NEW_ARRAY(&entry->module->arena, int, entry->inputs.count),
      .output_axes = KILN_NEW_ARRAY(&entry->module->arena, int, entry->outputs.count),
  };
  start_prover(state);
  for (int i = 0; i < entry->inputs.count; i++) {
    split_input(state, i);
  }
  kiln_prover_follow(&state->prover, entry);
  bool is_worth_splitting = false;
  for (int i = 0; i < entry->outputs.count; i++) {
    join_output(state, i);
    is_worth_splitting |= state->proof.output_axes[i] != KILN_NO_BATCH_AXIS;
  }
  if (!is_worth_splitting) kiln_raise(KILN_UNSUPPORTED, "no output has the batch");
  for (int i = 0; i < state->prover.functions.count; i++) {
    keep_requirements(state, state->prover.functions.items[i]);
  }
}

/* NULL if the work succeeds, or else the reason, which lasts as long as `arena`. */
static const char *attempt(kiln_arena *arena, void (*work)(void *context), void *context) {
  kiln_status *status = kiln_attempt(work, context);
  if (status == NULL) return NULL;
  if (kiln_status_code(status) == KILN_OUT_OF_MEMORY) kiln_raise_status(status);
  kiln_status_destroy_with(arena, status);
  return kiln_status_message(status);
}

static const char *try_guess(search *state) {
  return attempt(state->arena, prove, state);
}

/* The leader of an input's symbol on an axis, or -1. */
static int candidate_at(const search *state, int input, int axis) {
  const kiln_value *value = state->entry->inputs.items[input];
  int symbol = axis < kiln_rank(value) ? kiln_size_as_symbol(kiln_dimension(value, axis)) : -1;
  return symbol < 0 ? -1 : leader_of(state, symbol);
}

/* Inputs with unnamed sizes may meet only after reshapes, so all first axes are taken as one. */
static bool guess_first_axes(search *state) {
  bool has_any = false;
  for (int i = 0; i < state->entry->inputs.count; i++) {
    int symbol = candidate_at(state, i, 0);
    if (symbol >= 0) has_any = state->is_batch[symbol] = true;
  }
  return has_any;
}

/* Such as the queries without the keys, or the second axis of a recurrent model. */
static bool prove_any_one_size(search *state) {
  int symbol_count = state->entry->module->sizes.symbols.count;
  bool *is_tried = KILN_NEW_ARRAY(state->arena, bool, symbol_count);
  int guess_count = 0;
  for (int axis = 0; axis < KILN_MAX_RANK; axis++) {
    for (int i = 0; i < state->entry->inputs.count && guess_count < MAX_GUESSES; i++) {
      int symbol = candidate_at(state, i, axis);
      if (symbol < 0 || is_tried[symbol]) continue;
      state->is_batch = KILN_NEW_ARRAY(state->arena, bool, symbol_count);
      is_tried[symbol] = state->is_batch[symbol] = true;
      guess_count++;
      if (try_guess(state) == NULL) return true;
    }
  }
  return false;
}

/* The refusal lasts as long as the search. */
static kiln_batch_proof prove_symbolic(const kiln_function *entry, bool *out_is_fixed) {
  kiln_arena *scratch = &entry->module->scratch;
  int symbol_count = entry->module->sizes.symbols.count;
  search state = {entry, scratch, KILN_NEW_ARRAY(scratch, int, symbol_count),
                  KILN_NEW_ARRAY(scratch, bool, symbol_count),
                  KILN_NEW_ARRAY(scratch, bool, symbol_count)};
  group_symbols(&state);
  *out_is_fixed = !guess_first_axes(&state);
  const char *refusal = *out_is_fixed ? "the batch size is fixed at one row" : try_guess(&state);
  return refusal == NULL || prove_any_one_size(&state) ? state.proof : (kiln_batch_proof){refusal};
}

/* Fixed sizes */

typedef struct fixed_guess {
  const kiln_function *entry;
  const kiln_value *input;
  int axis;
  kiln_batch_proof proof;
} fixed_guess;

static void prove_fixed(void *context) {
  fixed_guess *guess = context;
  kiln_function *loosened = kiln_loosen_batch(guess->entry, guess->input, guess->axis);
  bool is_fixed;
  guess->proof = prove_symbolic(loosened, &is_fixed);
  guess->proof.loosened = loosened;
  if (guess->proof.requirements.count > 0)
    kiln_raise(KILN_UNSUPPORTED, "it needs its fixed batch size");
}

/* The batch is the first axis of some input, or the second as in a recurrent model. The refusal is
   that for the first which has several rows. */
static kiln_batch_proof prove_any_fixed_size(const kiln_function *entry, const char *refusal) {
  enum { LEADING_AXES = 2 };
  int guess_count = 0;
  for (int axis = 0; axis < LEADING_AXES; axis++) {
    for (int i = 0; i < entry->inputs.count && guess_count < MAX_GUESSES; i++) {
      fixed_guess guess = {entry, entry->inputs.items[i], axis};
      int64_t rows = 0;
      if (axis < kiln_rank(guess.input))
        kiln_size_is_constant(kiln_dimension(guess.input, axis), &rows);
      if (rows < 2) continue;
      const char *failure = attempt(&entry->module->scratch, prove_fixed, &guess);
      if (failure == NULL && guess.proof.refusal == NULL) return guess.proof;
      if (guess_count++ == 0 && axis == 0)
        refusal = failure != NULL ? failure : guess.proof.refusal;
    }
  }
  return (kiln_batch_proof){refusal};
}

kiln_batch_proof kiln_prove_batch(const kiln_function *entry) {
  const char *effect = find_effect(entry);
  if (effect != NULL) return (kiln_batch_proof){effect};
  bool is_fixed;
  kiln_batch_proof proof = prove_symbolic(entry, &is_fixed);
  if (proof.refusal != NULL && is_fixed) proof = prove_any_fixed_size(entry, proof.refusal);
  if (proof.refusal != NULL)
    proof.refusal = kiln_format(&entry->module->arena, "%s", proof.refusal);
  return proof;
}
