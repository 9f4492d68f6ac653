#include "import/tensorflow/initialize.h"

#include "graph/fold/constants.h"
#include "graph/fold/halves.h"
#include "import/tensorflow/assets.h"
#include "import/tensorflow/state_names.h"
#include "import/tensorflow/tables.h"

/* These keep a damaged file from exhausting the memory or the stack. */
#define MAX_COMPUTED_BYTES (INT64_C(1) << 30)
enum { MAX_DEPTH = 256 };

void tf_initialize(tf_importer *importer, const tf_model *model) {
  const char *init_op = model->init_op;
  tf_function function = {init_op};
  KILN_APPEND(importer->arena, &function.targets, tf_graph_edge(importer->graph, init_op).node);
  kiln_region_builder region = {
      .builder = {kiln_function_create(importer->module, init_op), .fold = kiln_fold_known}};
  tf_region place = tf_region_of(&region);
  tf_initializer initializer = {&place, {importer->arena}, {importer->arena}};
  importer->guards = (kiln_map){importer->arena};
  importer->initializer = &initializer;
  tf_values arguments = {0};
  for (int i = 0; i < model->assets.count; i++) {
    const Kiln__TfAsset *asset = model->assets.items[i];
    if (asset->fed == NULL) kiln_raise(KILN_INVALID_MODEL, "an asset names no node");
    KILN_APPEND(importer->arena, &function.parameters,
                tf_graph_edge(importer->graph, asset->fed->name).node);
    KILN_APPEND(importer->arena, &arguments,
                {TF_TENSOR, tf_feed_asset(importer, &region.builder, asset->file_name)});
  }
  tf_evaluate(importer, &(tf_site){&place}, &function, &arguments);
  importer->initializer = NULL;
}

/* Values */

/* The folder leaves alone what would grow much, such as a fill, but here it has to be computed. */
static bool can_afford(tf_initializer *initializer, const kiln_value *value) {
  const kiln_node *node = value->node;
  bool is_heavy = kiln_op_has(node->op, KILN_CONTRACTION) || node->op == KILN_OP_REDUCE_WINDOW;
  kiln_tensor result;
  if (is_heavy && kiln_folding_bytes(node) < 0) return false;
  if (!kiln_succeeded(kiln_type_evaluate(&value->type, NULL, &result))) return false;
  int64_t bytes = (int64_t)kiln_tensor_bytes(&result);
  if (bytes > MAX_COMPUTED_BYTES - initializer->computed_bytes) return false;
  initializer->computed_bytes += bytes;
  return true;
}

/* A constant with the value's elements. */
static kiln_value *compute(tf_call *call, kiln_value *value, int depth) {
  if (kiln_literal(value) != NULL) return value;
  tf_initializer *initializer = call->importer->initializer;
  const kiln_node *node = value->node;
  void **known = kiln_map_slot(&initializer->constants, &value->id, sizeof value->id);
  if (*known != NULL) return *known;
  /* Only constants are kept here, so 16-bit floats are rounded after each op, as in TensorFlow. */
  if (kiln_computes_halves(node) && depth < MAX_DEPTH) {
    kiln_value *wide = node->op == KILN_OP_NARROW ? kiln_unrounded(value)
                                                  : kiln_build_in_f32(call->builder, node)->results;
    *known = compute(call, kiln_cast(call->builder, wide, value->type.dtype), depth + 1);
    return *known;
  }
  if (!kiln_is_evaluable(node) || node->result_count != 1 || node->regions.count > 0 ||
      kiln_op_has(node->op, KILN_DECLARED) || depth == MAX_DEPTH) {
    kiln_raise(KILN_UNSUPPORTED, "its value depends on a %s, which is not run at load",
               kiln_op_name(node->op));
  }
  kiln_value **operands = KILN_NEW_ARRAY(call->importer->arena, kiln_value *, node->operands.count);
  for (int i = 0; i < node->operands.count; i++) {
    operands[i] = compute(call, kiln_operand(node, i), depth + 1);
  }
  kiln_value *result =
      kiln_build(call->builder, node->op, operands, node->operands.count, node->attributes);
  if (can_afford(initializer, result)) result = kiln_fold_now(call->builder, result);
  if (kiln_literal(result) == NULL) {
    kiln_raise(KILN_UNSUPPORTED, "its value depends on a %s that fails or is too large",
               kiln_op_name(node->op));
  }
  *known = result;
  return result;
}

const kiln_tensor *tf_initializer_value(tf_call *call, kiln_value *value) {
  if (call->site.place != call->importer->initializer->place || call->site.guard != NULL) {
    kiln_raise(KILN_UNSUPPORTED, "it lies in a loop, or in a branch that is not decided at load");
  }
  return kiln_literal(compute(call, value, 0));
}

/* Failures */

void tf_spoil(tf_importer *importer, const char *name, const char *reason) {
  *kiln_map_name_slot(&importer->spoiled, name) = (void *)reason;
}

/* The first failure is the cause of the others. */
static void spoil_table(tf_table *table, const char *reason) {
  if (table->failure == NULL) table->failure = reason;
}

void tf_spoil_value(tf_importer *importer, tf_value value, const char *reason) {
  if (value.kind == TF_VARIABLE) tf_spoil(importer, value.variable->name, reason);
  if (value.kind == TF_TABLE) spoil_table(value.table, reason);
}

void tf_spoil_named_by(tf_importer *importer, const tf_node *node, const char *reason) {
  kiln_arena *arena = importer->arena;
  KILN_LIST(const tf_node *) pending = {0};
  KILN_APPEND(arena, &pending, node);
  while (pending.count > 0) {
    const tf_node *next = pending.items[--pending.count];
    if (tf_names_state(next)) tf_spoil(importer, tf_state_name(importer->graph, next), reason);
    if (tf_is_table(next)) spoil_table(tf_table_of(importer, next), reason);
    tf_functions callees = tf_graph_callees(importer->graph, next);
    for (int i = 0; i < callees.count; i++) {
      uintptr_t key = (uintptr_t)callees.items[i];
      void **mark = kiln_map_slot(&importer->initializer->spoiled_functions, &key, sizeof key);
      if (*mark != NULL) continue;
      *mark = callees.items[i];
      const tf_nodes *inner = tf_schedule(arena, callees.items[i]);
      for (int j = 0; j < inner->count; j++) {
        KILN_APPEND(arena, &pending, inner->items[j]);
      }
    }
  }
}

void tf_refuse_spoiled(const tf_importer *importer, const char *name) {
  const char *reason = kiln_map_find_name(&importer->spoiled, name);
  if (reason == NULL) return;
  kiln_raise(KILN_UNSUPPORTED, "the model's init op may set \"%s\", but cannot be run: %s", name,
             reason);
}
