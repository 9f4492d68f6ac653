/* Nodes are visited from the results backwards, so all users of a value have said how they read it
   before its own node is decided. */
#include "lower/fuse/fusion.h"

#include "lower/fuse/inlining.h"
#include "lower/strategy/graph_queries.h"

int kiln_buffer_of(const kiln_fusion *fusion, const kiln_value *value) {
  return fusion->buffers[value->id - fusion->first_value];
}

int kiln_buffer_read(const kiln_fusion *fusion, const kiln_stage *stage, const kiln_value *value) {
  int buffer = kiln_buffer_of(fusion, value);
  bool is_being_stored = value == stage->root && buffer == stage->destination;
  return is_being_stored ? KILN_NO_BUFFER : buffer;
}

static void store_in(kiln_fusion *fusion, const kiln_value *value, int buffer) {
  fusion->buffers[value->id - fusion->first_value] = buffer;
}

static int add_buffer(kiln_fusion *fusion, kiln_storage storage) {
  KILN_APPEND(&fusion->module->arena, &fusion->schedule->buffers, storage);
  return fusion->schedule->buffers.count - 1;
}

static int add_temporary(kiln_fusion *fusion, const kiln_type *type) {
  return add_buffer(fusion, (kiln_storage){KILN_STORAGE_TEMPORARY, *type});
}

static int ensure_buffer(kiln_fusion *fusion, const kiln_value *value) {
  value = kiln_under_reshapes(value);
  if (kiln_buffer_of(fusion, value) != KILN_NO_BUFFER) return kiln_buffer_of(fusion, value);
  kiln_storage storage = {KILN_STORAGE_TEMPORARY, value->type, .literal = kiln_literal(value)};
  if (storage.literal != NULL) storage.kind = KILN_STORAGE_WEIGHTS;
  store_in(fusion, value, add_buffer(fusion, storage));
  return kiln_buffer_of(fusion, value);
}

static kiln_demand start_stage(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage model) {
  kiln_stage *stage = kiln_arena_copy(fusion->scratch, &model, 1, sizeof model);

  stage->likeness.arena = fusion->scratch;
  KILN_APPEND(fusion->scratch, stages, stage);
  return (kiln_demand){++fusion->context_count, stage,
                       .in_epilogue = model.kind == KILN_TEMPLATE_MAP};
}

/* A stage that writes its root somewhere that is not the root's own storage. */
static void add_sink(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage model) {
  kiln_add_demand(fusion, model.root, start_stage(fusion, stages, model));
}

/* Has `value` end up in `buffer`, without a copy if it has no other home. */
static void deliver(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_value *value,
                    int buffer) {
  value = kiln_under_reshapes(value);
  if (kiln_buffer_of(fusion, value) == KILN_NO_BUFFER && kiln_literal(value) == NULL) {
    store_in(fusion, value, buffer);
  } else {
    add_sink(fusion, stages, (kiln_stage){.root = value, .destination = buffer});
  }
}

static void add_panels(kiln_fusion *fusion, kiln_stage *stage) {
  for (kiln_panel_part part = 0; part < KILN_PANEL_PARTS; part++) {
    kiln_storage storage;
    stage->panels[part] = KILN_NO_BUFFER;
    if (!kiln_panel_storage(fusion->module, stage->anchor, stage->plan, part, &storage)) continue;
    storage.panels = stage->panels[KILN_PANEL_VALUES];
    stage->panels[part] = add_buffer(fusion, storage);
  }
}

/* Layers that share their weights share the panels too. */
static void share_panels(kiln_fusion *fusion, kiln_stage *stage) {
  const kiln_tiling *tiling = &stage->tiling;
  const kiln_node *right = kiln_operand(stage->anchor, 1)->node;
  bool has_blocks = kiln_has_blocks(tiling->product);
  kiln_winograd_kind winograd = stage->plan->winograd;
  const intptr_t key[] = {has_blocks ? (intptr_t)right : (intptr_t)stage->plan->weights,
                          winograd.outputs,
                          winograd.taps,
                          winograd.line_axis,
                          stage->anchor->attributes->groups,
                          tiling->width,
                          tiling->product,
                          tiling->listing,
                          tiling->narrow_run,
                          tiling->is_striped,
                          tiling->widens_panels};
  void **first = kiln_map_slot(fusion->panels, key, sizeof key);
  if (*first != NULL) {
    memcpy(stage->panels, ((const kiln_stage *)*first)->panels, sizeof stage->panels);
    return;
  }
  *first = stage;
  add_panels(fusion, stage);
}

/* Constants are packed at load; other operands by a stage of their own. */
static void pack_right_operand(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage *stage) {
  if (stage->plan->weights != NULL) {
    share_panels(fusion, stage);
    return;
  }
  add_panels(fusion, stage);
  add_sink(fusion, stages,
           (kiln_stage){KILN_TEMPLATE_PACK, kiln_operand(stage->anchor, 1),
                        .destination = stage->panels[KILN_PANEL_VALUES], .tiling = stage->tiling,
                        .origins = stage->anchor->provenance.origins});
}

static void extend_likeness(kiln_text *likeness, const kiln_node *node) {
  kiln_text_append(likeness, &node->op, sizeof node->op);
  kiln_text_append(likeness, (const void *)&node->attributes, sizeof(void *));
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_shape *shape = &kiln_operand(node, i)->type.shape;
    kiln_text_append(likeness, (const void *)shape->sizes, shape->rank * sizeof(void *));
  }
}

/* A tile reads several narrow elements of its left operand as one lane, so they must be neighbours.
 */
static bool lacks_whole_lanes(const kiln_stage *stage) {
  kiln_product product = stage->tiling.product;
  return (product == KILN_PRODUCT_BYTES || product == KILN_PRODUCT_WORDS) &&
         !kiln_has_adjacent_columns(kiln_operand(stage->anchor, 0));
}

static void inline_node(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *node,
                        kiln_demand read) {
  kiln_stage *stage = read.stage;
  stage->node_count++;
  extend_likeness(&stage->likeness, node);
  stage->costly_count += kiln_op_has(node->op, KILN_COSTLY);
  stage->origins =
      kiln_origins_join(&fusion->module->arena, node->provenance.origins, stage->origins);
  int read_operands = node->operands.count;
  if (kiln_template_of(node) != KILN_TEMPLATE_MAP) {
    stage->kind = kiln_template_of(node);
    stage->anchor = node;
  }
  if (kiln_template_of(node) == KILN_TEMPLATE_CONTRACTION) {
    stage->plan = kiln_plan_of(fusion->contraction_plans, node);
    stage->tiling = stage->plan->tiling;
    if (stage->tiling.is_packed) {
      pack_right_operand(fusion, stages, stage);
      read_operands = 1;
    }
    const kiln_value *guard = stage->plan->finite_guard;
    if (guard != NULL) kiln_add_demand(fusion, guard, (kiln_demand){KILN_MANY_CONTEXTS, stage});
  }
  for (int i = 0; i < read_operands; i++) {
    kiln_demand onward = kiln_demand_on_operand(fusion, node, i, read);
    onward.needs_memory |= node == stage->anchor && lacks_whole_lanes(stage);
    kiln_add_demand(fusion, kiln_operand(node, i), onward);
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
    add_sink(fusion, stages,
             (kiln_stage){.root = part,
                          .destination = buffer,
                          .whole = concat,
                          .offset = offset,
                          .origins = concat->provenance.origins});
  }
}

static void fuse_control(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *node);

static void fuse_node(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *node) {
  const kiln_value *value = &node->results[0];
  kiln_demand read = *kiln_demand_of(fusion, value);
  bool is_stored = kiln_buffer_of(fusion, value) != KILN_NO_BUFFER;
  if (node->op == KILN_OP_INPUT || (read.context == 0 && !is_stored)) return;
  if (node->op == KILN_OP_CONSTANT) {
    if (!kiln_is_single(value)) ensure_buffer(fusion, value);
    return;
  }
  if (is_stored || !kiln_can_inline(fusion, node, &read)) {
    if (!is_stored) store_in(fusion, value, add_temporary(fusion, &value->type));
    int buffer = kiln_buffer_of(fusion, value);
    if (node->op == KILN_OP_CONCAT) {
      store_concat(fusion, stages, node, buffer);
      return;
    }
    read = start_stage(fusion, stages, (kiln_stage){.root = value, .destination = buffer});
  }
  inline_node(fusion, stages, node, read);
}

/* `stages` holds those that run last, in reverse; the result holds all of them, in order. */
static kiln_stage_list fuse_function(kiln_fusion *fusion, const kiln_function *function,
                                     kiln_stage_list stages) {
  kiln_count_uses(fusion, function);
  for (int i = function->nodes.count - 1; i >= 0; i--) {
    const kiln_node *node = function->nodes.items[i];
    if (node->regions.count > 0) {
      fuse_control(fusion, &stages, node);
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

/* Control flow. Everything that crosses a region's border is in memory. */

static void bind_inputs(kiln_fusion *fusion, const kiln_node *node, const kiln_function *region,
                        int first) {
  for (int i = first; i < region->inputs.count; i++) {
    store_in(fusion, region->inputs.items[i], ensure_buffer(fusion, kiln_operand(node, 1 + i)));
  }
}

static void fuse_if(kiln_fusion *fusion, kiln_stage *stage) {
  const kiln_node *node = stage->anchor;
  stage->condition = ensure_buffer(fusion, kiln_operand(node, 0));
  for (int arm = 0; arm < node->regions.count; arm++) {
    const kiln_function *region = node->regions.items[arm];
    bind_inputs(fusion, node, region, 0);
    kiln_stage_list stages = {0};
    for (int i = 0; i < node->result_count; i++) {
      deliver(fusion, &stages, region->outputs.items[i], ensure_buffer(fusion, &node->results[i]));
    }
    stage->regions[arm] = fuse_function(fusion, region, stages);
  }
}

/* The next value of a carried tensor is computed aside, since the body may still need the present
   one, and copied back at the end. A tensor that only collects scatters is updated in place. */
static void carry(kiln_fusion *fusion, kiln_stage_list *copies, kiln_stage_list *stages,
                  const kiln_function *body, int position) {
  const kiln_value *next = body->outputs.items[1 + position];
  int state = kiln_buffer_of(fusion, body->inputs.items[position]);
  if (next == body->inputs.items[position]) return;
  if (kiln_is_collector(body, position)) {
    const kiln_node *scatter = next->node;
    add_sink(
        fusion, stages,
        (kiln_stage){.root = kiln_operand(scatter, 1), .destination = state, .whole = scatter});
    for (int i = 2; i < scatter->operands.count; i++) {
      kiln_add_demand(fusion, kiln_operand(scatter, i),
                      (kiln_demand){KILN_MANY_CONTEXTS, stages->items[stages->count - 1]});
    }
    return;
  }
  int aside = add_temporary(fusion, &next->type);
  deliver(fusion, stages, next, aside);
  start_stage(fusion, copies,
              (kiln_stage){KILN_TEMPLATE_COPY, next, .source = aside, .destination = state});
}

static void fuse_while(kiln_fusion *fusion, kiln_stage_list *outer_stages, kiln_stage *stage) {
  const kiln_node *node = stage->anchor;
  const kiln_function *body = node->regions.items[0];
  stage->condition = add_temporary(fusion, &kiln_operand(node, 0)->type);
  add_sink(fusion, outer_stages,
           (kiln_stage){.root = kiln_operand(node, 0),
                        .destination = stage->condition,
                        .origins = stage->origins});
  for (int i = 0; i < node->result_count; i++) {
    int state = ensure_buffer(fusion, &node->results[i]);
    store_in(fusion, body->inputs.items[i], state);
    add_sink(
        fusion, outer_stages,
        (kiln_stage){
            .root = kiln_operand(node, 1 + i), .destination = state, .origins = stage->origins});
  }
  bind_inputs(fusion, node, body, node->result_count);

  kiln_stage_list stages = {0};
  for (int i = 0; i < node->result_count; i++) {
    carry(fusion, &stage->regions[1], &stages, body, i);
  }
  deliver(fusion, &stages, body->outputs.items[0], stage->condition);
  stage->regions[0] = fuse_function(fusion, body, stages);
}

static void fuse_control(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *node) {
  kiln_stage model = {KILN_TEMPLATE_CONTROL, .anchor = node, .destination = KILN_NO_BUFFER,
                      .origins = node->provenance.origins};
  kiln_stage *stage = start_stage(fusion, stages, model).stage;
  if (node->op == KILN_OP_IF) {
    fuse_if(fusion, stage);
  } else {
    fuse_while(fusion, stages, stage);
  }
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
    store_in(fusion, input, add_buffer(fusion, (kiln_storage){KILN_STORAGE_INPUT, input->type, i}));
  }
  kiln_stage_list stages = {0};
  for (int i = 0; i < body->outputs.count; i++) {
    const kiln_value *output = body->outputs.items[i];
    int buffer = add_buffer(fusion, (kiln_storage){KILN_STORAGE_OUTPUT, output->type, i});
    deliver(fusion, &stages, output, buffer);
  }
  return fuse_function(fusion, body, stages);
}

kiln_shape kiln_stage_domain(const kiln_stage *stage) {
  if (stage->anchor != NULL) return stage->anchor->results[0].type.shape;
  return stage->root->type.shape;
}

bool kiln_works_by_panels(const kiln_stage *stage) {
  return stage->kind == KILN_TEMPLATE_CONTRACTION && stage->tiling.bands != NULL;
}

int kiln_finest_task_rank(const kiln_stage *stage) {
  if (stage->kind == KILN_TEMPLATE_WINOGRAD) return (int)stage->anchor->attributes->axis;
  bool has_rows = stage->kind != KILN_TEMPLATE_CONTROL && stage->kind != KILN_TEMPLATE_PACK;
  if (!has_rows || kiln_works_by_panels(stage)) return 0;
  int rank = kiln_stage_domain(stage).rank;
  if (stage->kind == KILN_TEMPLATE_WINDOW) return rank - 2;
  return stage->kind == KILN_TEMPLATE_CONTRACTION ? rank - 1 : rank;
}
