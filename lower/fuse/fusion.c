/* Nodes are visited from the results backwards, so all users of a value have said how they read it
   before its own node is decided. */
#include "lower/fuse/fusion.h"

#include "lower/fuse/inlining.h"
#include "lower/fuse/siblings.h"
#include "lower/fuse/template.h"
#include "lower/strategy/graph_queries.h"

int kiln_buffer_of(const kiln_fusion *fusion, const kiln_value *value) {
  return fusion->buffers[value->id - fusion->first_value];
}

bool kiln_is_anchor_of(const kiln_stage *stage, const kiln_node *node) {
  for (int i = 0; i < stage->other_roots.count; i++) {
    if (stage->other_roots.items[i]->node == node) return true;
  }
  return node == stage->anchor;
}

int kiln_buffer_read(const kiln_fusion *fusion, const kiln_stage *stage, const kiln_value *value) {
  int buffer = kiln_buffer_of(fusion, value);
  bool is_being_stored = value == stage->root && buffer == stage->destination;
  for (int i = 0; i < stage->other_roots.count; i++) {
    is_being_stored |= value == stage->other_roots.items[i];
  }
  return is_being_stored ? KILN_NO_BUFFER : buffer;
}

void kiln_store_in(kiln_fusion *fusion, const kiln_value *value, int buffer) {
  fusion->buffers[value->id - fusion->first_value] = buffer;
}

int kiln_add_buffer(kiln_fusion *fusion, kiln_storage storage) {
  KILN_APPEND(&fusion->module->arena, &fusion->schedule->buffers, storage);
  return fusion->schedule->buffers.count - 1;
}

int kiln_add_temporary(kiln_fusion *fusion, const kiln_type *type) {
  return kiln_add_buffer(fusion, (kiln_storage){KILN_STORAGE_TEMPORARY, *type});
}

int kiln_ensure_buffer(kiln_fusion *fusion, const kiln_value *value) {
  value = kiln_under_reshapes(value);
  if (kiln_buffer_of(fusion, value) != KILN_NO_BUFFER) return kiln_buffer_of(fusion, value);
  kiln_storage storage = {KILN_STORAGE_TEMPORARY, value->type, .literal = kiln_literal(value)};
  if (storage.literal != NULL) storage.kind = KILN_STORAGE_WEIGHTS;
  kiln_store_in(fusion, value, kiln_add_buffer(fusion, storage));
  return kiln_buffer_of(fusion, value);
}

kiln_stage *kiln_add_stage(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage model) {
  kiln_stage *stage = kiln_arena_copy(fusion->scratch, &model, 1, sizeof model);
  if (stage->template == NULL) stage->template = fusion->map_template;
  stage->signature.arena = fusion->scratch;
  KILN_APPEND(fusion->scratch, stages, stage);
  return stage;
}

/* How a new stage reads its root. Only a map can still take an anchor. */
static kiln_demand demand_on_root(kiln_fusion *fusion, kiln_stage *stage) {
  return (kiln_demand){++fusion->context_count, stage,
                       .in_epilogue = stage->template == fusion->map_template};
}

kiln_stage *kiln_add_sink(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage model) {
  kiln_stage *stage = kiln_add_stage(fusion, stages, model);
  kiln_add_demand(fusion, stage->root, demand_on_root(fusion, stage));
  return stage;
}

void kiln_read_anywhere(kiln_fusion *fusion, kiln_stage *stage, const kiln_value *value) {
  kiln_add_demand(fusion, value, (kiln_demand){KILN_MANY_CONTEXTS, stage});
}

void kiln_deliver(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_value *value,
                  int buffer) {
  value = kiln_under_reshapes(value);
  if (kiln_buffer_of(fusion, value) == KILN_NO_BUFFER && kiln_literal(value) == NULL) {
    kiln_store_in(fusion, value, buffer);
  } else {
    kiln_add_sink(fusion, stages, (kiln_stage){.root = value, .destination = buffer});
  }
}

static void extend_signature(kiln_text *signature, const kiln_node *node) {
  kiln_text_append(signature, &node->op, sizeof node->op);
  kiln_text_append(signature, (const void *)&node->attributes, sizeof(void *));
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_shape *shape = &kiln_operand(node, i)->type.shape;
    kiln_text_append(signature, (const void *)shape->sizes, shape->rank * sizeof(void *));
  }
}

static void set_anchor(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage *stage,
                       const kiln_node *anchor) {
  stage->template = fusion->anchor_template(anchor);
  stage->anchor = anchor;
  stage->reads.operand_count = anchor->operands.count;
  if (stage->template->fuse != NULL) stage->template->fuse(fusion, stages, stage);
  for (int i = 0; i < stage->reads.values.count; i++) {
    kiln_read_anywhere(fusion, stage, stage->reads.values.items[i]);
  }
}

static void count_node(kiln_fusion *fusion, kiln_stage *stage, const kiln_node *node) {
  stage->node_count++;
  extend_signature(&stage->signature, node);
  stage->costly_count += kiln_op_has(node->op, KILN_COSTLY);
  stage->origins =
      kiln_origins_join(&fusion->module->arena, node->provenance.origins, stage->origins);
}

static void inline_node(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *node,
                        kiln_demand read) {
  kiln_stage *stage = read.stage;
  count_node(fusion, stage, node);
  bool is_anchor = fusion->anchor_template(node) != NULL;
  if (is_anchor) set_anchor(fusion, stages, stage, node);
  int operand_count = is_anchor ? stage->reads.operand_count : node->operands.count;
  for (int i = 0; i < operand_count; i++) {
    kiln_demand onward = kiln_demand_on_operand(fusion, node, i, read);
    onward.needs_memory |= is_anchor && stage->reads.needs_memory;
    kiln_add_demand(fusion, kiln_operand(node, i), onward);
    /* Siblings read at one index, so what they have in common is computed once. */
    for (int j = 0; is_anchor && j < stage->other_roots.count; j++) {
      kiln_add_demand(fusion, kiln_operand(stage->other_roots.items[j]->node, i), onward);
    }
  }
}

/* Each part is written straight to its place, by a stage that can have an anchor of its own. */
static void store_concat(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *concat,
                         int buffer) {
  int64_t axis = concat->attributes->axis;
  const kiln_size *offset = kiln_dimension(&concat->results[0], axis);
  for (int i = concat->operands.count - 1; i >= 0; i--) {
    const kiln_value *part = kiln_operand(concat, i);
    offset = kiln_size_subtract(offset, kiln_dimension(part, axis));
    kiln_add_sink(fusion, stages,
                  (kiln_stage){.root = part,
                               .destination = buffer,
                               .whole = concat,
                               .offset = offset,
                               .origins = concat->provenance.origins});
  }
}

/* A node with regions is a stage by itself, and its template stores the results. */
static void fuse_regions(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *node) {
  kiln_stage model = {.destination = KILN_NO_BUFFER, .origins = node->provenance.origins};
  set_anchor(fusion, stages, kiln_add_stage(fusion, stages, model), node);
}

/* Siblings make one stage, which stores the result of each. */
static void fuse_siblings(kiln_fusion *fusion, kiln_stage_list *stages,
                          const kiln_node_list *anchors) {
  const kiln_value *first = anchors->items[0]->results;
  kiln_stage model = {.root = first, .destination = kiln_ensure_buffer(fusion, first)};
  kiln_stage *stage = kiln_add_stage(fusion, stages, model);
  for (int i = 1; i < anchors->count; i++) {
    const kiln_node *sibling = anchors->items[i];
    count_node(fusion, stage, sibling);
    kiln_ensure_buffer(fusion, sibling->results);
    KILN_APPEND(fusion->scratch, &stage->other_roots, sibling->results);
  }
  inline_node(fusion, stages, first->node, demand_on_root(fusion, stage));
}

static void fuse_node(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *node) {
  const kiln_value *value = &node->results[0];
  kiln_demand read = *kiln_demand_of(fusion, value);
  bool is_stored = kiln_buffer_of(fusion, value) != KILN_NO_BUFFER;
  if (node->op == KILN_OP_INPUT || (read.context == 0 && !is_stored)) return;
  if (node->op == KILN_OP_CONSTANT) {
    if (!kiln_is_single(value)) kiln_ensure_buffer(fusion, value);
    return;
  }
  if (is_stored || !kiln_can_inline(fusion, node, &read)) {
    if (!is_stored) kiln_store_in(fusion, value, kiln_add_temporary(fusion, &value->type));
    int buffer = kiln_buffer_of(fusion, value);
    if (node->op == KILN_OP_CONCAT && !kiln_is_one_map(fusion, node)) {
      store_concat(fusion, stages, node, buffer);
      return;
    }
    kiln_stage model = {.root = value, .destination = buffer};
    read = demand_on_root(fusion, kiln_add_stage(fusion, stages, model));
  }
  inline_node(fusion, stages, node, read);
}

kiln_stage_list kiln_fuse_function(kiln_fusion *fusion, const kiln_function *function,
                                   kiln_stage_list stages) {
  kiln_count_uses(fusion, function);
  kiln_node_groups groups = kiln_group_siblings(fusion, function);
  for (int i = groups.count - 1; i >= 0; i--) {
    const kiln_node *node = groups.items[i].items[0];
    if (node->regions.count > 0) {
      fuse_regions(fusion, &stages, node);
    } else if (groups.items[i].count > 1) {
      fuse_siblings(fusion, &stages, &groups.items[i]);
    } else {
      fuse_node(fusion, &stages, node);
    }
  }
  kiln_stage_list ordered = {0};
  for (int i = stages.count - 1; i >= 0; i--) {
    KILN_APPEND(fusion->scratch, &ordered, stages.items[i]);
  }
  return ordered;
}

kiln_stage_list kiln_fuse(kiln_fusion *fusion, const kiln_function *body) {
  int value_count = fusion->module->value_count - fusion->first_value;
  fusion->demands = KILN_NEW_ARRAY(fusion->scratch, kiln_demand, value_count);
  fusion->buffers = KILN_NEW_ARRAY(fusion->scratch, int, value_count);
  for (int i = 0; i < value_count; i++) {
    fusion->buffers[i] = KILN_NO_BUFFER;
  }
  for (int i = 0; i < body->inputs.count; i++) {
    const kiln_value *input = body->inputs.items[i];
    kiln_store_in(fusion, input,
                  kiln_add_buffer(fusion, (kiln_storage){KILN_STORAGE_INPUT, input->type, i}));
  }
  kiln_stage_list stages = {0};
  for (int i = 0; i < body->outputs.count; i++) {
    const kiln_value *output = body->outputs.items[i];
    int buffer = kiln_add_buffer(fusion, (kiln_storage){KILN_STORAGE_OUTPUT, output->type, i});
    kiln_deliver(fusion, &stages, output, buffer);
  }
  return kiln_fuse_function(fusion, body, stages);
}

kiln_shape kiln_stage_domain(const kiln_stage *stage) {
  if (stage->anchor != NULL) return stage->anchor->results[0].type.shape;
  return stage->root->type.shape;
}
