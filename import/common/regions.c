#include "import/common/regions.h"

#include "base/integer.h"
#include "import/common/shapes.h"

void kiln_region_begin(kiln_region_builder *region, kiln_region_builder *outer, const char *name) {
  kiln_module *module = kiln_builder_module(&outer->builder);
  *region = (kiln_region_builder){.outer = outer, .inside = {&module->scratch}};
  region->builder = (kiln_builder){.function = kiln_function_create(module, name),
                                   .provenance = outer->builder.provenance,
                                   .fold = outer->builder.fold};
}

kiln_value *kiln_region_capture(kiln_region_builder *region, kiln_value *value) {
  kiln_builder *builder = &region->builder;
  void **slot = kiln_map_slot(&region->inside, &value->id, sizeof value->id);
  if (*slot != NULL) return *slot;
  if (kiln_is_known(value)) {
    kiln_node_spec spec = {value->node->op, .attributes = value->node->attributes};
    *slot = &kiln_build_node(builder, &spec)->results[0];
    return *slot;
  }
  *slot = kiln_input(builder, NULL, &value->type);
  KILN_APPEND(kiln_scratch(builder), &region->captured, value);
  KILN_APPEND(kiln_scratch(builder), &region->arguments, *slot);
  return *slot;
}

static void append_values(kiln_arena *arena, kiln_value_list *list, kiln_value_list more) {
  for (int i = 0; i < more.count; i++) {
    KILN_APPEND(arena, list, more.items[i]);
  }
}

/* Inputs were made as they were needed. This gives them their order, ahead of all other nodes. */
static void order_inputs(kiln_function *function, kiln_value_list inputs) {
  kiln_arena *arena = &function->module->arena;
  kiln_node_list nodes = {0};
  for (int i = 0; i < inputs.count; i++) {
    function->inputs.items[i] = inputs.items[i];
    KILN_APPEND(arena, &nodes, inputs.items[i]->node);
  }
  for (int i = 0; i < function->nodes.count; i++) {
    kiln_node *node = function->nodes.items[i];
    if (node->op != KILN_OP_INPUT) KILN_APPEND(arena, &nodes, node);
  }
  function->nodes = nodes;
}

static const kiln_size *new_dimension(kiln_builder *builder) {
  return kiln_size_symbol(kiln_builder_sizes(builder), NULL, 0, KILN_MAX_DIMENSION);
}

static void expect_alike(kiln_builder *builder, const kiln_value *first, const kiln_value *second,
                         const char *subject) {
  if (first->type.dtype == second->type.dtype && kiln_rank(first) == kiln_rank(second)) return;
  kiln_raise(KILN_UNSUPPORTED, "%s must keep one element type and rank, but got %s and %s", subject,
             kiln_type_text(kiln_scratch(builder), &first->type),
             kiln_type_text(kiln_scratch(builder), &second->type));
}

/* Branches */

static void capture_all_of(kiln_region_builder *region, const kiln_region_builder *other) {
  for (int i = 0; i < other->captured.count; i++) {
    kiln_region_capture(region, other->captured.items[i]);
  }
}

/* A symbol that one branch binds is unknown to the other, so equal sizes are outer ones. */
static kiln_type joined_type(kiln_builder *builder, const kiln_value *first,
                             const kiln_value *second) {
  expect_alike(builder, first, second, "the results of two branches");
  kiln_type type = first->type;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (kiln_dimension(first, axis) == kiln_dimension(second, axis)) continue;
    kiln_bounds one = kiln_dimension(first, axis)->bounds;
    kiln_bounds other = kiln_dimension(second, axis)->bounds;
    int64_t low = kiln_larger(kiln_smaller(one.low, other.low), 0);
    int64_t high = kiln_smaller(kiln_larger(one.high, other.high), KILN_MAX_DIMENSION);
    type.shape.sizes[axis] =
        kiln_size_symbol(kiln_builder_sizes(builder), NULL, kiln_smaller(low, high), high);
  }
  return type;
}

kiln_node *kiln_build_if(kiln_value *condition, kiln_region_builder *if_true,
                         kiln_region_builder *if_false) {
  kiln_builder *builder = &if_true->outer->builder;
  kiln_arena *scratch = kiln_scratch(builder);
  kiln_function *branches[] = {if_true->builder.function, if_false->builder.function};
  capture_all_of(if_true, if_false);
  kiln_value_list operands = {0};
  kiln_value_list false_arguments = {0};
  KILN_APPEND(scratch, &operands, condition);
  for (int i = 0; i < if_true->captured.count; i++) {
    kiln_value *value = if_true->captured.items[i];
    KILN_APPEND(scratch, &operands, value);
    KILN_APPEND(scratch, &false_arguments, kiln_region_capture(if_false, value));
  }
  order_inputs(branches[0], if_true->arguments);
  order_inputs(branches[1], false_arguments);

  int count = branches[0]->outputs.count;
  if (count != branches[1]->outputs.count) {
    kiln_raise(KILN_INVALID_MODEL, "one branch gives %d results, but the other gives %d", count,
               branches[1]->outputs.count);
  }
  kiln_type *types = KILN_NEW_ARRAY(scratch, kiln_type, count);
  for (int i = 0; i < count; i++) {
    types[i] = joined_type(builder, branches[0]->outputs.items[i], branches[1]->outputs.items[i]);
  }
  kiln_node_spec spec = {KILN_OP_IF, operands.items, operands.count, NULL, branches,
                         2,          types,          count};
  return kiln_build_node(builder, &spec);
}

/* Loops */

void kiln_loop_begin(kiln_while_builder *loop) {
  kiln_builder *outer = &loop->outer->builder;
  kiln_region_begin(&loop->body, loop->outer, "body");
  loop->first_inner_symbol = kiln_builder_sizes(outer)->symbols.count;
  loop->earlier = loop->carried;
  loop->carried = (kiln_carried_list){0};
  loop->counter = kiln_loop_carry(loop, kiln_index_constant(outer, 0));
  loop->body.trip = loop->counter->current;
}

static kiln_type carried_type(kiln_builder *builder, const kiln_while_value *carried) {
  kiln_type type = carried->initial->type;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    if (carried->varying_axes & (1U << axis)) type.shape.sizes[axis] = new_dimension(builder);
  }
  return type;
}

static kiln_while_value *carry(kiln_while_builder *loop, kiln_value *initial,
                               unsigned varying_axes) {
  kiln_builder *builder = &loop->body.builder;
  kiln_while_value *carried = KILN_NEW(kiln_scratch(builder), kiln_while_value);
  *carried = (kiln_while_value){.initial = initial, .varying_axes = varying_axes};
  kiln_type type = carried_type(builder, carried);
  carried->current = kiln_input(builder, NULL, &type);
  KILN_APPEND(kiln_scratch(builder), &loop->carried, carried);
  return carried;
}

kiln_while_value *kiln_loop_carry(kiln_while_builder *loop, kiln_value *initial) {
  int position = loop->carried.count;
  bool was_seen = position < loop->earlier.count;
  return carry(loop, initial, was_seen ? loop->earlier.items[position]->varying_axes : 0);
}

/* Notes the axes that were taken to be invariant and are not. Returns whether there was one. */
static bool note_varying_axes(kiln_while_builder *loop) {
  bool found_more = false;
  for (int i = 0; i < loop->carried.count; i++) {
    kiln_while_value *carried = loop->carried.items[i];
    expect_alike(&loop->body.builder, carried->initial, carried->next, "a carried value");
    unsigned known = carried->varying_axes;
    for (int axis = 0; axis < kiln_rank(carried->next); axis++) {
      if (kiln_dimension(carried->next, axis) == kiln_dimension(carried->current, axis)) continue;
      carried->varying_axes |= 1U << axis;
    }
    found_more = found_more || carried->varying_axes != known;
  }
  return found_more;
}

/* `condition` and `counter < limit`, of which either may be absent. */
static kiln_value *may_run(kiln_builder *builder, kiln_value *condition, kiln_value *counter,
                           kiln_value *limit) {
  if (limit == NULL) return condition != NULL ? condition : kiln_bool_constant(builder, true);
  kiln_value *is_below = kiln_less(builder, counter, limit);
  return condition == NULL ? is_below : kiln_and(builder, is_below, condition);
}

static void close_body(kiln_while_builder *loop, kiln_value *repeats) {
  kiln_builder *builder = &loop->body.builder;
  kiln_value *limit = loop->limit == NULL ? NULL : kiln_region_capture(&loop->body, loop->limit);
  kiln_output(builder, NULL, may_run(builder, repeats, loop->counter->next, limit));
  kiln_value_list inputs = {0};
  for (int i = 0; i < loop->carried.count; i++) {
    KILN_APPEND(kiln_scratch(builder), &inputs, loop->carried.items[i]->current);
    kiln_output(builder, NULL, loop->carried.items[i]->next);
  }
  append_values(kiln_scratch(builder), &inputs, loop->body.arguments);
  order_inputs(builder->function, inputs);
}

bool kiln_loop_finish(kiln_while_builder *loop, kiln_value *enters, kiln_value *repeats) {
  kiln_builder *inner = &loop->body.builder;
  loop->counter->next = kiln_add(inner, loop->counter->current, kiln_index_constant(inner, 1));
  if (note_varying_axes(loop)) return false;
  close_body(loop, repeats);

  kiln_builder *builder = &loop->outer->builder;
  kiln_arena *scratch = kiln_scratch(builder);
  int count = loop->carried.count;
  kiln_type *types = KILN_NEW_ARRAY(scratch, kiln_type, count);
  kiln_value_list operands = {0};
  KILN_APPEND(scratch, &operands, may_run(builder, enters, loop->counter->initial, loop->limit));
  for (int i = 0; i < count; i++) {
    KILN_APPEND(scratch, &operands, loop->carried.items[i]->initial);
    types[i] = carried_type(builder, loop->carried.items[i]);
  }
  append_values(scratch, &operands, loop->body.captured);
  kiln_node_spec spec = {KILN_OP_WHILE, operands.items, operands.count, NULL, &inner->function, 1,
                         types,         count};
  kiln_node *node = kiln_build_node(builder, &spec);
  for (int i = 0; i < count; i++) {
    loop->carried.items[i]->final = &node->results[i];
  }
  return true;
}

/* Collections */

static void keep_newest(void *context, int symbol) {
  int *newest = context;
  if (symbol > *newest) *newest = symbol;
}

bool kiln_size_is_older(const kiln_size *size, int symbol) {
  int newest = -1;
  kiln_size_visit_symbols(size, keep_newest, &newest);
  return newest < symbol;
}

static kiln_while_value *collect_in_place(kiln_while_builder *loop, kiln_value *item,
                                          const kiln_size *count, bool reverse) {
  kiln_builder *builder = &loop->body.builder;
  kiln_shape shape = kiln_shape_splice(&item->type.shape, 0, 0, &(kiln_shape){1, {count}});
  kiln_while_value *buffer =
      carry(loop, kiln_zeros(&loop->outer->builder, item->type.dtype, &shape), 0);
  kiln_value *position = loop->counter->current;
  if (reverse) position = kiln_sub(builder, kiln_index_constant(builder, -1), position);
  buffer->next = kiln_scatter(builder, buffer->current, item, &position, 1, 0, KILN_NO_OP);
  return buffer;
}

static kiln_while_value *collect_flat(kiln_while_builder *loop, kiln_value *item) {
  kiln_builder *builder = &loop->body.builder;
  kiln_shape empty = {1, {kiln_fixed_size(builder, 0)}};
  kiln_while_value *buffer =
      carry(loop, kiln_zeros(&loop->outer->builder, item->type.dtype, &empty), 1);
  kiln_value *parts[] = {buffer->current, kiln_flatten(builder, item)};
  buffer->next = kiln_concat(builder, parts, KILN_COUNT_OF(parts), 0);
  return buffer;
}

/* A size of the body in terms of the outer region, as the first trip has it; or else 0. */
static const kiln_size *on_first_trip(kiln_while_builder *loop, const kiln_size *size) {
  kiln_builder *builder = &loop->body.builder;
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  const kiln_size **initial_sizes =
      KILN_NEW_ARRAY(kiln_scratch(builder), const kiln_size *, pool->symbols.count);
  for (int i = 0; i < loop->carried.count; i++) {
    const kiln_while_value *carried = loop->carried.items[i];
    for (int axis = 0; axis < kiln_rank(carried->current); axis++) {
      if ((carried->varying_axes & (1U << axis)) == 0) continue;
      int symbol = kiln_size_as_symbol(kiln_dimension(carried->current, axis));
      initial_sizes[symbol] = kiln_dimension(carried->initial, axis);
    }
  }
  size = kiln_size_substitute(pool, size, initial_sizes);
  const kiln_size *zero = kiln_fixed_size(builder, 0);
  return kiln_size_is_older(size, loop->first_inner_symbol) ? kiln_size_max(size, zero) : zero;
}

/* Carries the sizes of the latest item. Those of all items must be the same. */
static void track_item_sizes(kiln_while_builder *loop, kiln_collection *collection) {
  kiln_builder *builder = &loop->body.builder;
  for (int axis = 0; axis < collection->item_shape.rank; axis++) {
    kiln_shape_append(&collection->unrun_shape,
                      on_first_trip(loop, collection->item_shape.sizes[axis]));
  }
  kiln_while_value *sizes =
      carry(loop, kiln_shape_value(&loop->outer->builder, &collection->unrun_shape), 0);
  sizes->next = kiln_shape_value(builder, &collection->item_shape);
  kiln_value *is_first =
      kiln_equal(builder, loop->counter->current, kiln_index_constant(builder, 0));
  kiln_assert(builder, kiln_or(builder, is_first, kiln_equal(builder, sizes->current, sizes->next)),
              "the items of a scan output must have one shape");
  collection->item_sizes = sizes;
}

kiln_collection kiln_loop_collect(kiln_while_builder *loop, kiln_value *item,
                                  const kiln_size *count, bool reverse) {
  kiln_collection collection = {.item_shape = item->type.shape};
  bool is_regular = true;
  for (int axis = 0; axis < kiln_rank(item); axis++) {
    is_regular =
        is_regular && kiln_size_is_older(kiln_dimension(item, axis), loop->first_inner_symbol);
  }
  if (is_regular && count != NULL) {
    collection.elements = collect_in_place(loop, item, count, reverse);
    return collection;
  }
  collection.is_flat = true;
  collection.is_reversed = reverse;
  collection.elements = collect_flat(loop, item);
  if (!is_regular) track_item_sizes(loop, &collection);
  return collection;
}

void kiln_loop_declare_item(kiln_while_builder *loop, kiln_collection *collection,
                            const kiln_integers *extents) {
  if (collection->item_sizes == NULL || extents->count != collection->unrun_shape.rank) return;
  kiln_builder *builder = &loop->outer->builder;
  for (int axis = 0; axis < extents->count; axis++) {
    if (extents->items[axis] < 0) continue;
    collection->unrun_shape.sizes[axis] = kiln_fixed_size(builder, extents->items[axis]);
  }
  collection->item_sizes->initial = kiln_shape_value(builder, &collection->unrun_shape);
}

kiln_value *kiln_loop_collected(kiln_while_builder *loop, const kiln_collection *collection) {
  if (!collection->is_flat) return collection->elements->final;
  kiln_builder *builder = &loop->outer->builder;
  kiln_shape shape = collection->item_shape;
  if (collection->item_sizes != NULL) {
    kiln_shape last = kiln_value_as_shape(builder, collection->item_sizes->final, 0);
    for (int axis = 0; axis < shape.rank; axis++) {
      if (kiln_size_is_older(shape.sizes[axis], loop->first_inner_symbol)) continue;
      shape.sizes[axis] = last.sizes[axis];
    }
  }
  kiln_shape count = kiln_value_as_shape(builder, loop->counter->final, 0);
  shape = kiln_shape_splice(&shape, 0, 0, &count);
  kiln_value *items = kiln_reshape(builder, collection->elements->final, &shape);
  return collection->is_reversed ? kiln_reverse(builder, items, 0) : items;
}
