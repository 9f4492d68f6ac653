/* Nodes are visited from the results backwards, so all users of a value have said how they read it
   before its own node is decided. */
#include "lower/fusion.h"

#include "base/integer.h"
#include "lower/structure.h"

#include "lower/winograd.h"

enum {
  MAX_STAGE_NODES = 128, /* Bounds a kernel's compile time, and the recursion that emits it. */
  MAX_INLINED_PARTS = 4,
  MAX_DEQUANTIZING_STEPS = 2,
  MANY_CONTEXTS = -1,
};

/* How a value is read. */
typedef struct kiln_demand {
  /* Reads in one context are in one stage and at one index, so they share one computation. */
  int context;
  kiln_fused *stage;
  int depth;
  bool in_epilogue; /* Each element is read once, for the root's element at the same place. */
  bool is_repeated; /* Elements are read many times. */
  bool needs_memory;
  bool is_picked; /* Each read takes one of a few positions on the last axis. */
  int uses;
} demand;

static demand *demand_of(const kiln_fusion *fusion, const kiln_value *value) {
  return &fusion->demands[value->id - fusion->first_value];
}

int kiln_buffer_of(const kiln_fusion *fusion, const kiln_value *value) {
  return fusion->buffers[value->id - fusion->first_value];
}

int kiln_buffer_read(const kiln_fusion *fusion, const kiln_fused *stage, const kiln_value *value) {
  int buffer = kiln_buffer_of(fusion, value);
  bool is_being_stored = value == stage->root && buffer == stage->destination;
  return is_being_stored ? KILN_NO_BUFFER : buffer;
}

bool kiln_is_read_again(const kiln_fusion *fusion, const kiln_value *value) {
  return demand_of(fusion, value)->context == MANY_CONTEXTS;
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

static void add_demand(kiln_fusion *fusion, const kiln_value *value, demand read) {
  demand *known = demand_of(fusion, value);
  if (known->context != 0 && known->context != read.context) read.context = MANY_CONTEXTS;
  read.depth = (int)kiln_larger(read.depth, known->depth);
  read.is_repeated |= known->is_repeated;
  read.needs_memory |= known->needs_memory;
  read.is_picked &= known->context == 0 || known->is_picked;
  read.uses = known->uses;
  *known = read;
}

static demand start_stage(kiln_fusion *fusion, kiln_fused_list *stages, kiln_fused model) {
  kiln_fused *stage = kiln_arena_copy(fusion->scratch, &model, 1, sizeof model);

  stage->likeness.arena = fusion->scratch;
  KILN_APPEND(fusion->scratch, stages, stage);
  return (demand){++fusion->context_count, stage, .in_epilogue = model.kind == KILN_TEMPLATE_MAP};
}

/* A stage that writes its root somewhere that is not the root's own storage. */
static void add_sink(kiln_fusion *fusion, kiln_fused_list *stages, kiln_fused model) {
  add_demand(fusion, model.root, start_stage(fusion, stages, model));
}

/* Has `value` end up in `buffer`, without a copy if it has no other home. */
static void deliver(kiln_fusion *fusion, kiln_fused_list *stages, const kiln_value *value,
                    int buffer) {
  value = kiln_under_reshapes(value);
  if (kiln_buffer_of(fusion, value) == KILN_NO_BUFFER && kiln_literal(value) == NULL) {
    store_in(fusion, value, buffer);
  } else {
    add_sink(fusion, stages, (kiln_fused){.root = value, .destination = buffer});
  }
}

static kiln_template template_of(const kiln_node *node) {
  if (kiln_is_reduction(node)) return KILN_TEMPLATE_REDUCTION;
  if (node->op == KILN_OP_WINOGRAD_INPUT || node->op == KILN_OP_WINOGRAD_OUTPUT) {
    return KILN_TEMPLATE_WINOGRAD;
  }
  if (node->op == KILN_OP_REDUCE_WINDOW || kiln_is_depthwise(node)) return KILN_TEMPLATE_WINDOW;
  return kiln_op_has(node->op, KILN_CONTRACTION) ? KILN_TEMPLATE_CONTRACTION : KILN_TEMPLATE_MAP;
}

static int cast_growth(const kiln_node *node) {
  if (node->op != KILN_OP_CAST) return 0;
  return kiln_dtype_bits(node->results[0].type.dtype) -
         kiln_dtype_bits(kiln_operand(node, 0)->type.dtype);
}

static bool is_affine(const kiln_node *node) {
  return node->op == KILN_OP_MUL || node->op == KILN_OP_SUB || node->op == KILN_OP_ADD;
}

/* Whether a value is a narrow one, widened and then shifted or scaled by constants. It is cheaper
   to do that again than to store it. */
static bool only_dequantizes(const kiln_node *node) {
  for (int steps = 0; steps < MAX_DEQUANTIZING_STEPS; steps++) {
    if (!is_affine(node) || kiln_literal(kiln_operand(node, 1)) == NULL) break;
    node = kiln_operand(node, 0)->node;
  }
  return cast_growth(node) > 0 && kiln_operand(node, 0)->type.dtype != KILN_BOOL;
}

/* Whether a value narrows a contraction's result. That belongs in its epilogue, not its reader's.
 */
static bool only_requantizes(const kiln_node *node) {
  if (cast_growth(node) >= 0) return false;
  for (int steps = 0; steps < MAX_STAGE_NODES && kiln_op_has(node->op, KILN_ELEMENTWISE); steps++) {
    node = kiln_operand(node, 0)->node;
  }
  return kiln_op_has(node->op, KILN_CONTRACTION);
}

/* Whether a value only shifts or scales one that several nodes read, and so is in memory anyway. */
static bool only_adjusts(const kiln_fusion *fusion, const kiln_node *node) {
  if (!is_affine(node)) return false;
  const kiln_shape *shape = &node->results[0].type.shape;
  const kiln_value *adjusted = kiln_operand(node, 0);
  return demand_of(fusion, adjusted)->uses > 1 && kiln_shape_equal(&adjusted->type.shape, shape) &&
         !kiln_shape_equal(&kiln_operand(node, 1)->type.shape, shape);
}

/* Whether each reader had better compute the value for itself. */
static bool is_worth_repeating(const kiln_fusion *fusion, const kiln_node *node,
                               const demand *read) {
  if (read->is_repeated || !kiln_op_has(node->op, KILN_ELEMENTWISE)) return false;
  return read->is_picked || only_dequantizes(node) || only_adjusts(fusion, node);
}

static bool can_inline(const kiln_fusion *fusion, const kiln_node *node, const demand *read) {
  if (node->op == KILN_OP_BYTE_BLOCKS) return true;
  if (read->depth < MAX_STAGE_NODES && node->op == KILN_OP_RESHAPE) return true;
  if (read->needs_memory || read->depth >= MAX_STAGE_NODES) return false;
  if (node->operands.count == 0 || kiln_op_has(node->op, KILN_VIEW)) return true;
  if (is_worth_repeating(fusion, node, read)) return true;
  if (!read->in_epilogue && only_requantizes(node)) return false;
  if (read->context == MANY_CONTEXTS || read->stage->node_count >= MAX_STAGE_NODES) return false;
  if (template_of(node) != KILN_TEMPLATE_MAP) {
    return read->in_epilogue && read->stage->anchor == NULL;
  }
  if (node->op == KILN_OP_CONCAT && node->operands.count > MAX_INLINED_PARTS) return false;
  return !read->is_repeated || kiln_is_single(&node->results[0]);
}

static bool picks_from_few(const kiln_node *node) {
  int last = kiln_rank(&node->results[0]) - 1;
  if (node->op != KILN_OP_SLICE || last < 0) return false;
  int64_t choices = kiln_dimension(kiln_operand(node, 0), last)->bounds.high;
  return kiln_size_is(kiln_dimension(&node->results[0], last), 1) && choices > 1 &&
         choices <= MAX_INLINED_PARTS;
}

static demand demand_on_operand(kiln_fusion *fusion, const kiln_node *node, int position,
                                demand read) {
  const kiln_value *operand = kiln_operand(node, position);
  const kiln_value *result = &node->results[0];
  bool is_elementwise = kiln_op_has(node->op, KILN_ELEMENTWISE);
  bool is_reshape = node->op == KILN_OP_RESHAPE;
  read.depth++;
  if (is_elementwise && kiln_shape_equal(&operand->type.shape, &result->type.shape)) return read;

  if (read.context != MANY_CONTEXTS) read.context = ++fusion->context_count;
  read.is_picked = picks_from_few(node);
  read.in_epilogue = read.in_epilogue && is_reshape && kiln_same_inner_size(operand, result);
  /* Indices that cross a reshape and then another view need divisions, too dear to repeat. */
  read.needs_memory = is_reshape && (read.is_repeated || read.needs_memory);
  bool reads_once = template_of(node) == KILN_TEMPLATE_MAP || kiln_is_reduction(node);
  read.is_repeated |= is_elementwise || node->op == KILN_OP_BROADCAST || !reads_once;
  return read;
}

static void add_panels(kiln_fusion *fusion, kiln_fused *stage) {
  for (kiln_panel_part part = 0; part < KILN_PANEL_PARTS; part++) {
    kiln_storage storage;
    stage->panels[part] = KILN_NO_BUFFER;
    if (!kiln_panel_storage(fusion->module, stage->anchor, &stage->tiling, part, &storage))
      continue;
    storage.panels = stage->panels[KILN_PANEL_VALUES];
    stage->panels[part] = add_buffer(fusion, storage);
  }
}

/* Layers that share their weights share the panels too. */
static void share_panels(kiln_fusion *fusion, kiln_fused *stage) {
  const kiln_tiling *tiling = &stage->tiling;
  const kiln_node *right = kiln_operand(stage->anchor, 1)->node;
  bool has_blocks = kiln_has_blocks(tiling->product);
  const intptr_t key[] = {has_blocks ? (intptr_t)right : (intptr_t)kiln_weights_of(stage->anchor),
                          right->op == KILN_OP_WINOGRAD_FILTER ? kiln_winograd_outputs(right) : 0,
                          stage->anchor->attributes->groups,
                          tiling->width,
                          tiling->product,
                          tiling->listing,
                          tiling->narrow_steps,
                          tiling->widens_panels};
  void **first = kiln_map_slot(fusion->panels, key, sizeof key);
  if (*first != NULL) {
    memcpy(stage->panels, ((const kiln_fused *)*first)->panels, sizeof stage->panels);
    return;
  }
  *first = stage;
  add_panels(fusion, stage);
}

/* Constants are packed at load; other operands by a stage of their own. */
static void pack_right_operand(kiln_fusion *fusion, kiln_fused_list *stages, kiln_fused *stage) {
  if (kiln_weights_of(stage->anchor) != NULL) {
    share_panels(fusion, stage);
    return;
  }
  add_panels(fusion, stage);
  add_sink(fusion, stages,
           (kiln_fused){KILN_TEMPLATE_PACK, kiln_operand(stage->anchor, 1),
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

static void inline_node(kiln_fusion *fusion, kiln_fused_list *stages, const kiln_node *node,
                        demand read) {
  kiln_fused *stage = read.stage;
  stage->node_count++;
  extend_likeness(&stage->likeness, node);
  stage->costly_count += kiln_op_has(node->op, KILN_COSTLY);
  stage->origins =
      kiln_origins_join(&fusion->module->arena, node->provenance.origins, stage->origins);
  int read_operands = node->operands.count;
  if (template_of(node) != KILN_TEMPLATE_MAP) {
    stage->kind = template_of(node);
    stage->anchor = node;
  }
  if (template_of(node) == KILN_TEMPLATE_CONTRACTION) {
    stage->tiling = kiln_choose_tiling(node, fusion->target, fusion->tile_vectors);
    if (stage->tiling.is_packed) {
      pack_right_operand(fusion, stages, stage);
      read_operands = 1;
    }
    const kiln_value *guard = kiln_finite_guard_of(node, &stage->tiling);
    if (guard != NULL) add_demand(fusion, guard, (demand){MANY_CONTEXTS, stage});
  }
  for (int i = 0; i < read_operands; i++) {
    add_demand(fusion, kiln_operand(node, i), demand_on_operand(fusion, node, i, read));
  }
}

/* Each part is written straight to its place, by a stage that can have an anchor of its own. */
static void store_concat(kiln_fusion *fusion, kiln_fused_list *stages, const kiln_node *concat,
                         int buffer) {
  int64_t axis = concat->attributes->axis;
  const kiln_size *offset = kiln_dimension(&concat->results[0], axis);
  for (int i = concat->operands.count - 1; i >= 0; i--) {
    const kiln_value *part = kiln_operand(concat, i);
    offset = kiln_size_subtract(offset, kiln_dimension(part, axis));
    add_sink(fusion, stages,
             (kiln_fused){.root = part,
                          .destination = buffer,
                          .whole = concat,
                          .offset = offset,
                          .origins = concat->provenance.origins});
  }
}

static void fuse_control(kiln_fusion *fusion, kiln_fused_list *stages, const kiln_node *node);

static void fuse_node(kiln_fusion *fusion, kiln_fused_list *stages, const kiln_node *node) {
  const kiln_value *value = &node->results[0];
  demand read = *demand_of(fusion, value);
  bool is_stored = kiln_buffer_of(fusion, value) != KILN_NO_BUFFER;
  if (node->op == KILN_OP_INPUT || (read.context == 0 && !is_stored)) return;
  if (node->op == KILN_OP_CONSTANT) {
    if (!kiln_is_single(value)) ensure_buffer(fusion, value);
    return;
  }
  if (is_stored || !can_inline(fusion, node, &read)) {
    if (!is_stored) store_in(fusion, value, add_temporary(fusion, &value->type));
    int buffer = kiln_buffer_of(fusion, value);
    if (node->op == KILN_OP_CONCAT) {
      store_concat(fusion, stages, node, buffer);
      return;
    }
    read = start_stage(fusion, stages, (kiln_fused){.root = value, .destination = buffer});
  }
  inline_node(fusion, stages, node, read);
}

static void count_uses(kiln_fusion *fusion, const kiln_function *function) {
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_INPUT) demand_of(fusion, &node->results[0])->uses++;
    for (int j = 0; j < node->operands.count; j++) {
      demand_of(fusion, kiln_operand(node, j))->uses++;
    }
  }
}

/* `stages` holds those that run last, in reverse; the result holds all of them, in order. */
static kiln_fused_list fuse_function(kiln_fusion *fusion, const kiln_function *function,
                                     kiln_fused_list stages) {
  count_uses(fusion, function);
  for (int i = function->nodes.count - 1; i >= 0; i--) {
    const kiln_node *node = function->nodes.items[i];
    if (node->regions.count > 0) {
      fuse_control(fusion, &stages, node);
    } else {
      fuse_node(fusion, &stages, node);
    }
  }
  kiln_fused_list ordered = {0};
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

static void fuse_if(kiln_fusion *fusion, kiln_fused *stage) {
  const kiln_node *node = stage->anchor;
  stage->condition = ensure_buffer(fusion, kiln_operand(node, 0));
  for (int arm = 0; arm < node->regions.count; arm++) {
    const kiln_function *region = node->regions.items[arm];
    bind_inputs(fusion, node, region, 0);
    kiln_fused_list stages = {0};
    for (int i = 0; i < node->result_count; i++) {
      deliver(fusion, &stages, region->outputs.items[i], ensure_buffer(fusion, &node->results[i]));
    }
    stage->regions[arm] = fuse_function(fusion, region, stages);
  }
}

/* The next value of a carried tensor is computed aside, since the body may still need the present
   one, and copied back at the end. A tensor that only collects scatters is updated in place. */
static void carry(kiln_fusion *fusion, kiln_fused_list *copies, kiln_fused_list *stages,
                  const kiln_function *body, int position) {
  const kiln_value *next = body->outputs.items[1 + position];
  int state = kiln_buffer_of(fusion, body->inputs.items[position]);
  if (next == body->inputs.items[position]) return;
  if (kiln_is_collector(body, position)) {
    const kiln_node *scatter = next->node;
    add_sink(
        fusion, stages,
        (kiln_fused){.root = kiln_operand(scatter, 1), .destination = state, .whole = scatter});
    for (int i = 2; i < scatter->operands.count; i++) {
      add_demand(fusion, kiln_operand(scatter, i),
                 (demand){MANY_CONTEXTS, stages->items[stages->count - 1]});
    }
    return;
  }
  int aside = add_temporary(fusion, &next->type);
  deliver(fusion, stages, next, aside);
  start_stage(fusion, copies,
              (kiln_fused){KILN_TEMPLATE_COPY, next, .source = aside, .destination = state});
}

static void fuse_while(kiln_fusion *fusion, kiln_fused_list *outer_stages, kiln_fused *stage) {
  const kiln_node *node = stage->anchor;
  const kiln_function *body = node->regions.items[0];
  stage->condition = add_temporary(fusion, &kiln_operand(node, 0)->type);
  add_sink(fusion, outer_stages,
           (kiln_fused){.root = kiln_operand(node, 0),
                        .destination = stage->condition,
                        .origins = stage->origins});
  for (int i = 0; i < node->result_count; i++) {
    int state = ensure_buffer(fusion, &node->results[i]);
    store_in(fusion, body->inputs.items[i], state);
    add_sink(
        fusion, outer_stages,
        (kiln_fused){
            .root = kiln_operand(node, 1 + i), .destination = state, .origins = stage->origins});
  }
  bind_inputs(fusion, node, body, node->result_count);

  kiln_fused_list stages = {0};
  for (int i = 0; i < node->result_count; i++) {
    carry(fusion, &stage->regions[1], &stages, body, i);
  }
  deliver(fusion, &stages, body->outputs.items[0], stage->condition);
  stage->regions[0] = fuse_function(fusion, body, stages);
}

static void fuse_control(kiln_fusion *fusion, kiln_fused_list *stages, const kiln_node *node) {
  kiln_fused model = {KILN_TEMPLATE_CONTROL, .anchor = node, .destination = KILN_NO_BUFFER,
                      .origins = node->provenance.origins};
  kiln_fused *stage = start_stage(fusion, stages, model).stage;
  if (node->op == KILN_OP_IF) {
    fuse_if(fusion, stage);
  } else {
    fuse_while(fusion, stages, stage);
  }
}

kiln_fused_list kiln_fuse(kiln_fusion *fusion, const kiln_function *body) {
  int value_count = fusion->module->value_count - fusion->first_value;
  fusion->demands = KILN_NEW_ARRAY(fusion->scratch, demand, value_count);
  fusion->buffers = KILN_NEW_ARRAY(fusion->scratch, int, value_count);
  for (int i = 0; i < value_count; i++) {
    fusion->buffers[i] = KILN_NO_BUFFER;
  }
  for (int i = 0; i < body->inputs.count; i++) {
    const kiln_value *input = body->inputs.items[i];
    store_in(fusion, input, add_buffer(fusion, (kiln_storage){KILN_STORAGE_INPUT, input->type, i}));
  }
  kiln_fused_list stages = {0};
  for (int i = 0; i < body->outputs.count; i++) {
    const kiln_value *output = body->outputs.items[i];
    int buffer = add_buffer(fusion, (kiln_storage){KILN_STORAGE_OUTPUT, output->type, i});
    deliver(fusion, &stages, output, buffer);
  }
  return fuse_function(fusion, body, stages);
}

kiln_shape kiln_fused_domain(const kiln_fused *stage) {
  if (stage->anchor != NULL) return stage->anchor->results[0].type.shape;
  return stage->root->type.shape;
}

bool kiln_works_by_panels(const kiln_fused *stage) {
  return stage->kind == KILN_TEMPLATE_CONTRACTION && stage->tiling.blocks != NULL;
}

int kiln_finest_task_rank(const kiln_fused *stage) {
  bool has_rows = stage->kind != KILN_TEMPLATE_CONTROL && stage->kind != KILN_TEMPLATE_PACK &&
                  stage->kind != KILN_TEMPLATE_WINOGRAD;
  if (!has_rows || kiln_works_by_panels(stage)) return 0;
  int rank = kiln_fused_domain(stage).rank;
  if (stage->kind == KILN_TEMPLATE_WINDOW) return rank - 2;
  return stage->kind == KILN_TEMPLATE_CONTRACTION ? rank - 1 : rank;
}
