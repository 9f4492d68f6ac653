#include "graph/passes/rewrite.h"

#include "graph/fold/fold.h"

/* Rules fire on the nodes that rules build; past this depth those wait for the next pass. */
enum { MAX_RULE_DEPTH = 16, MAX_GUARDS = 16 };

typedef struct value_facts {
  kiln_value *replacement;
  int uses;
  /* The nearest values upstream that it must wait for, and without which it is dead: results of a
     switch or merge, and the ends of control edges. A replacement that has lost one gets a control
     edge from it. */
  kiln_value_list guards;
} value_facts;

typedef struct rewrite_walk {
  kiln_rewriter rewriter;
  kiln_rewrite_plan plan;
  kiln_module *module;
  KILN_LIST(value_facts) facts; /* By value id. */
  kiln_node_list dying;
  int depth;
  bool has_changed;
} rewrite_walk;

typedef struct function_walk {
  kiln_builder builder;
  rewrite_walk *walk;
  int recorded_count; /* The nodes from here on are new, and not yet in the facts. */
  int first_new_id;   /* Nodes from this id on were built for the node in hand. */
} function_walk;

/* Each of these structs begins with the one that rules see. */
static function_walk *function_of(kiln_builder *builder) {
  return (function_walk *)builder;
}

static rewrite_walk *walk_of(kiln_rewriter *rewriter) {
  return (rewrite_walk *)rewriter;
}

/* The pointer lasts until a value is built. */
static value_facts *facts_of(rewrite_walk *walk, const kiln_value *value) {
  while (walk->facts.count < walk->module->value_count) {
    KILN_APPEND(&walk->module->scratch, &walk->facts, (value_facts){0});
  }
  return &walk->facts.items[value->id];
}

static void count_uses(rewrite_walk *walk, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    facts_of(walk, values->items[i])->uses++;
  }
}

static void count_node_uses(rewrite_walk *walk, const kiln_node *node) {
  count_uses(walk, &node->operands);
  count_uses(walk, &node->after);
}

static bool is_own_guard(rewrite_walk *walk, const kiln_value *value) {
  return kiln_values_contain(&facts_of(walk, value)->guards, value);
}

/* A result stands for its own guards where they cannot be listed. */
static void find_guards(rewrite_walk *walk, kiln_node *node) {
  kiln_arena *scratch = &walk->module->scratch;
  kiln_value_list guards = {0};
  if (node->after.count <= MAX_GUARDS) kiln_values_unite(scratch, &guards, &node->after);
  for (int i = 0; i < node->operands.count && guards.count <= MAX_GUARDS; i++) {
    kiln_values_unite(scratch, &guards, &facts_of(walk, kiln_operand(node, i))->guards);
  }
  bool is_opaque = node->op == KILN_OP_SWITCH || node->op == KILN_OP_MERGE ||
                   node->after.count > MAX_GUARDS || guards.count > MAX_GUARDS;
  for (int i = 0; i < node->result_count; i++) {
    kiln_value_list itself = {0};
    if (is_opaque) KILN_APPEND(scratch, &itself, &node->results[i]);
    facts_of(walk, &node->results[i])->guards = is_opaque ? itself : guards;
  }
}

static void record_new_nodes(function_walk *function) {
  const kiln_node_list *nodes = &function->builder.function->nodes;
  for (; function->recorded_count < nodes->count; function->recorded_count++) {
    count_node_uses(function->walk, nodes->items[function->recorded_count]);
    find_guards(function->walk, nodes->items[function->recorded_count]);
  }
}

int kiln_use_count(kiln_rewriter *rewriter, const kiln_value *value) {
  record_new_nodes(function_of(rewriter->builder));
  return facts_of(walk_of(rewriter), value)->uses;
}

/* Takes a replaced node out of the use counts, and with it the nodes that only it needed. If the
   replacement is new, it inherits their origins. */
static void retire(function_walk *function, kiln_node *node, kiln_node *heir) {
  rewrite_walk *walk = function->walk;
  KILN_APPEND(&walk->module->scratch, &walk->dying, node);
  while (walk->dying.count > 0) {
    const kiln_node *dead = walk->dying.items[--walk->dying.count];
    if (heir->id >= function->first_new_id && dead->op != KILN_OP_CONSTANT) {
      heir->provenance.origins = kiln_origins_join(&walk->module->arena, heir->provenance.origins,
                                                   dead->provenance.origins);
    }
    for (int i = 0; i < dead->operands.count; i++) {
      kiln_node *producer = kiln_operand(dead, i)->node;
      bool is_unused = --facts_of(walk, kiln_operand(dead, i))->uses == 0;
      if (is_unused && producer != heir && producer->result_count == 1 &&
          !kiln_op_has(producer->op, KILN_BINDS)) {
        KILN_APPEND(&walk->module->scratch, &walk->dying, producer);
      }
    }
  }
}

static kiln_value_list lost_guards(rewrite_walk *walk, const kiln_value *result,
                                   const kiln_value *replacement) {
  const kiln_value_list *needed = &facts_of(walk, result)->guards;
  const kiln_value_list *kept = &facts_of(walk, replacement)->guards;
  kiln_value_list lost = {0};
  for (int i = 0; i < needed->count; i++) {
    if (needed->items[i] == replacement || kiln_values_contain(kept, needed->items[i])) continue;
    KILN_APPEND(&walk->module->scratch, &lost, needed->items[i]);
  }
  return lost;
}

/* Gives the replacement the result's very sizes and its guards, with a reshape if it lacks them. */
static kiln_value *conform(function_walk *function, kiln_value *result, kiln_value *replacement) {
  record_new_nodes(function);
  kiln_builder plain = {function->builder.function, result->node->provenance,
                        lost_guards(function->walk, result, replacement)};
  if (plain.after.count == 0 && kiln_type_equal(&result->type, &replacement->type)) {
    return replacement;
  }
  if (result->node->op == KILN_OP_RESHAPE && kiln_operand(result->node, 0) == replacement) {
    return result;
  }
  kiln_attributes attributes = {.shape = result->type.shape};
  kiln_value *reshaped = kiln_build(&plain, KILN_OP_RESHAPE, &replacement, 1, &attributes);
  record_new_nodes(function);
  return reshaped;
}

void kiln_replace(kiln_rewriter *rewriter, kiln_value *result, kiln_value *replacement) {
  rewrite_walk *walk = walk_of(rewriter);
  function_walk *function = function_of(rewriter->builder);
  if (is_own_guard(walk, result)) return;
  replacement = conform(function, result, replacement);
  if (replacement == result) return;
  facts_of(walk, result)->replacement = replacement;
  facts_of(walk, replacement)->uses += facts_of(walk, result)->uses;
  walk->has_changed = true;
  if (result->node->result_count == 1) retire(function, result->node, replacement->node);
}

static kiln_value *rewrite_new_node(kiln_builder *builder, kiln_node *node) {
  function_walk *function = function_of(builder);
  rewrite_walk *walk = function->walk;
  if (walk->depth == MAX_RULE_DEPTH) return NULL;
  walk->depth++;
  kiln_value *replacement = NULL;
  if (!walk->rewriter.optimizer->flags->disable_constant_folding) {
    replacement = kiln_fold_known(builder, node);
  }
  if (replacement == NULL && walk->plan.rule_for_new_nodes != NULL) {
    replacement = walk->plan.rule_for_new_nodes(&walk->rewriter, node);
  }
  walk->depth--;
  if (replacement == NULL || !kiln_type_equal(&replacement->type, &node->results[0].type)) {
    return NULL;
  }
  record_new_nodes(function);
  retire(function, node, replacement->node);
  return replacement;
}

kiln_value *kiln_rebuild(kiln_rewriter *rewriter, const kiln_node *node,
                         kiln_value *const *operands, const kiln_attributes *attributes) {
  kiln_builder *builder = rewriter->builder;
  kiln_provenance own_provenance = builder->provenance;
  builder->provenance = node->provenance;
  kiln_value *value = kiln_build(builder, node->op, operands, node->operands.count, attributes);
  builder->provenance = own_provenance;
  return value;
}

static void forward(rewrite_walk *walk, kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    kiln_value *replacement = facts_of(walk, values->items[i])->replacement;
    if (replacement != NULL) values->items[i] = replacement;
  }
}

typedef struct rule_call {
  rewrite_walk *walk;
  kiln_node *node;
} rule_call;

static void call_rule(void *context) {
  const rule_call *call = context;
  kiln_value *replacement = call->walk->plan.rule(&call->walk->rewriter, call->node);
  if (replacement != NULL) kiln_replace(&call->walk->rewriter, call->node->results, replacement);
}

/* A rewrite that passes a limit of the IR, such as how complex a size may be, is given up, since
   the model is right without it. The optimizer keeps the reason for a warning. */
static void try_rule(rewrite_walk *walk, kiln_node *node) {
  walk->depth = 0;
  kiln_status *status = kiln_attempt(call_rule, &(rule_call){walk, node});
  if (status == NULL) return;
  if (kiln_status_code(status) != KILN_UNSUPPORTED) kiln_raise_status(status);
  kiln_status_destroy_with(&walk->module->scratch, status);
  kiln_optimizer *optimizer = walk->rewriter.optimizer;
  if (optimizer->abandoned_rewrite != NULL) return;
  optimizer->abandoned_rewrite = kiln_format(&walk->module->arena, "%s: %s", kiln_op_name(node->op),
                                             kiln_status_message(status));
}

static void rewrite_node(function_walk *function, kiln_node *node) {
  rewrite_walk *walk = function->walk;
  kiln_builder *builder = &function->builder;
  forward(walk, &node->operands);
  forward(walk, &node->after);
  find_guards(walk, node);
  KILN_APPEND(&walk->module->arena, &builder->function->nodes, node);
  function->recorded_count = builder->function->nodes.count;
  function->first_new_id = walk->module->node_count;
  builder->provenance = node->provenance;
  builder->after = node->after;
  walk->rewriter.builder = builder;
  try_rule(walk, node);
  record_new_nodes(function);
}

static void rewrite_function(rewrite_walk *walk, kiln_function *function) {
  int count = function->nodes.count;
  kiln_node **nodes = (kiln_node **)kiln_arena_copy(
      &walk->module->scratch, (const void *)function->nodes.items, count, sizeof(kiln_node *));
  for (int i = 0; i < count; i++) {
    count_node_uses(walk, nodes[i]);
  }
  count_uses(walk, &function->outputs);

  function_walk state = {{function, .fold = rewrite_new_node}, walk};
  function->nodes.count = 0;
  for (int i = 0; i < count; i++) {
    for (int j = 0; j < nodes[i]->regions.count; j++) {
      rewrite_function(walk, nodes[i]->regions.items[j]);
    }
    rewrite_node(&state, nodes[i]);
  }
  forward(walk, &function->outputs);
}

bool kiln_rewrite(kiln_optimizer *optimizer, kiln_rewrite_plan plan) {
  kiln_module *module = optimizer->module;
  rewrite_walk walk = {{NULL, optimizer, plan.context}, plan, module};
  walk.facts.capacity = 2 * module->value_count;
  walk.facts.items = KILN_NEW_ARRAY(&module->scratch, value_facts, walk.facts.capacity);
  walk.facts.count = module->value_count;
  for (int i = 0; i < module->entries.count; i++) {
    rewrite_function(&walk, module->entries.items[i]);
  }
  return walk.has_changed;
}
