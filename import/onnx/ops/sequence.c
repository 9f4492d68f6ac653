/* A sequence is a list while the import can follow its length. One that crosses a loop or a branch,
   or that a run indexes, becomes a stack if its items provably have one shape, and else ragged. */
#include "import/onnx/ops/sequence.h"

#include <inttypes.h>

#include "import/decompose/indexing.h"
#include "import/onnx/ops.h"
#include "import/onnx/scope.h"

/* A split into more parts than this gives no list. */
enum { MAX_LIST_ITEMS = 1024 };

static onnx_value sequence_input(const onnx_node *node, int position) {
  if (position < node->input_count && onnx_is_sequence(node->inputs[position].kind)) {
    return node->inputs[position];
  }
  kiln_raise(KILN_INVALID_MODEL, "input %d must be a sequence", position);
}

/* The first input as a stack, or else ragged. */
static onnx_value packed_input(kiln_builder *builder, const onnx_node *node) {
  onnx_value sequence = sequence_input(node, 0);
  onnx_form form = onnx_form_of(sequence);
  if (form.ranks == 0) kiln_raise(KILN_INVALID_MODEL, "the sequence is empty");
  return onnx_conform(builder, sequence, &form);
}

static kiln_value *give(onnx_node *node, onnx_value value) {
  if (node->output_count > 0) node->outputs[0] = value;
  return NULL;
}

static kiln_value *give_list(onnx_node *node, kiln_value_list items) {
  return give(node, (onnx_value){ONNX_LIST, .items = items});
}

static const kiln_size *length_of(kiln_builder *builder, onnx_value sequence) {
  if (sequence.kind == ONNX_STACK) return kiln_dimension(sequence.tensor, 0);
  if (sequence.kind == ONNX_RAGGED) return kiln_dimension(sequence.shape_data, 0);
  return kiln_fixed_size(builder, sequence.items.count);
}

static kiln_value *construct(kiln_builder *builder, onnx_node *node) {
  return give_list(node, onnx_inputs_from(builder, node, 0));
}

static kiln_value *empty(kiln_builder *builder, onnx_node *node) {
  onnx_ignore(node, "dtype"); /* The first item that is added gives it. */
  return give_list(node, (kiln_value_list){0});
}

static kiln_value *length(kiln_builder *builder, onnx_node *node) {
  return kiln_size_value(builder, length_of(builder, sequence_input(node, 0)), KILN_I64);
}

/* The position that an input gives, which is at most `last`; which is also the default. */
static int list_position(const onnx_node *node, int input, int count, int last) {
  int64_t given = onnx_optional_input(node, input) == NULL ? last : onnx_known_integer(node, input);
  if (given < -count || given > last) {
    kiln_raise(KILN_INVALID_MODEL, "position %" PRId64 " does not fit a sequence of %d", given,
               count);
  }
  return (int)(given < 0 ? given + count : given);
}

static bool has_one_shape(kiln_value_list items) {
  for (int i = 1; i < items.count; i++) {
    if (!kiln_type_equal(&items.items[0]->type, &items.items[i]->type)) return false;
  }
  return true;
}

/* Whether a list can stay one, because input 1 or 2 gives no position that only a run knows. */
static bool keeps_list(const onnx_node *node, int input) {
  if (sequence_input(node, 0).kind != ONNX_LIST) return false;
  const kiln_value *position = onnx_optional_input(node, input);
  return position == NULL || kiln_literal(position) != NULL || node->scope == NULL ||
         node->inputs[0].items.count == 0 || !onnx_fix_or_leave_to_run(node->scope, position);
}

static kiln_value *packed_item(kiln_builder *builder, onnx_value sequence, kiln_value *position) {
  if (sequence.kind == ONNX_STACK) return onnx_item(builder, sequence.tensor, position);
  kiln_ragged list = onnx_as_ragged(builder, sequence);
  return kiln_ragged_item(builder, &list, position);
}

static kiln_value *item_at(kiln_builder *builder, onnx_node *node) {
  kiln_value_list items = sequence_input(node, 0).items;
  kiln_value *position = kiln_as_scalar(builder, onnx_input(node, 1));
  bool needs_position = kiln_literal(position) != NULL || !has_one_shape(items);
  if (needs_position && keeps_list(node, 1)) {
    return items.items[list_position(node, 1, items.count, items.count - 1)];
  }
  return packed_item(builder, packed_input(builder, node), position);
}

/* Takes `removed` items out at the position that `input` gives, and puts `added` there if any. */
static kiln_value *splice_list(kiln_builder *builder, onnx_node *node, int input, int removed,
                               kiln_value *added) {
  kiln_value_list items = sequence_input(node, 0).items;
  int position = list_position(node, input, items.count, items.count - removed);
  kiln_value_list result = {0};
  for (int i = 0; i <= items.count; i++) {
    if (i == position && added != NULL) KILN_APPEND(kiln_scratch(builder), &result, added);
    bool is_removed = i == position && removed > 0;
    if (i < items.count && !is_removed) KILN_APPEND(kiln_scratch(builder), &result, items.items[i]);
  }
  return give_list(node, result);
}

static bool is_like_items(const kiln_value *item, const kiln_value *stack) {
  kiln_type type = {stack->type.dtype,
                    kiln_shape_splice(&stack->type.shape, 0, 1, &(kiln_shape){0})};
  return kiln_type_equal(&item->type, &type);
}

static onnx_value splice_packed(kiln_builder *builder, onnx_value sequence,
                                const kiln_size *position, int removed, kiln_value *added) {
  if (sequence.kind == ONNX_STACK && (added == NULL || is_like_items(added, sequence.tensor))) {
    kiln_value *entry = added == NULL ? NULL : kiln_insert_axis(builder, added, 0);
    const kiln_size *rest = kiln_size_plus(position, removed);
    return (onnx_value){ONNX_STACK, kiln_splice(builder, sequence.tensor, position, rest, entry)};
  }
  kiln_ragged list = onnx_as_ragged(builder, sequence);
  return onnx_ragged(builder, kiln_ragged_splice(builder, &list, position, removed, added));
}

static kiln_value *splice(kiln_builder *builder, onnx_node *node, int input, int removed,
                          kiln_value *added) {
  if (keeps_list(node, input)) return splice_list(builder, node, input, removed, added);
  onnx_value sequence = packed_input(builder, node);
  const kiln_size *count = length_of(builder, sequence);
  const kiln_size *position = kiln_size_plus(count, -removed);
  kiln_value *given = onnx_optional_input(node, input);
  if (given != NULL) {
    position = kiln_value_as_size(builder, kiln_index_from_start(builder, given, count), 0);
  }
  return give(node, splice_packed(builder, sequence, position, removed, added));
}

static kiln_value *insert(kiln_builder *builder, onnx_node *node) {
  return splice(builder, node, 2, 0, onnx_input(node, 1));
}

static kiln_value *erase(kiln_builder *builder, onnx_node *node) {
  return splice(builder, node, 1, 1, NULL);
}

static kiln_value *concat(kiln_builder *builder, onnx_node *node) {
  onnx_value sequence = sequence_input(node, 0);
  bool adds_axis = onnx_flag(node, "new_axis");
  if (sequence.items.count > 0 && !adds_axis) {
    int axis = onnx_axis(node, 0, kiln_rank(sequence.items.items[0]));
    return kiln_join(builder, sequence.items.items, sequence.items.count, axis);
  }
  sequence = packed_input(builder, node);
  kiln_value *stack = sequence.tensor;
  if (sequence.kind == ONNX_RAGGED) {
    kiln_ragged list = onnx_as_ragged(builder, sequence);
    if (!adds_axis) return kiln_ragged_concat(builder, &list, onnx_axis(node, 0, list.known.rank));
    stack = kiln_ragged_stack(builder, &list);
  }
  int axis = onnx_axis(node, 0, kiln_rank(stack) - !adds_axis);
  stack = kiln_move_axis(builder, stack, 0, axis);
  return adds_axis ? stack : kiln_merge_axes(builder, stack, axis, axis + 2);
}

static bool fits_list(const kiln_size *count) {
  return kiln_size_is_constant(count, NULL) && count->bounds.low <= MAX_LIST_ITEMS;
}

static onnx_value split_singly(kiln_builder *builder, kiln_value *x, int axis, bool keeps_axis) {
  kiln_value *stack = kiln_move_axis(builder, x, axis, 0);
  return (onnx_value){ONNX_STACK, keeps_axis ? kiln_insert_axis(builder, stack, axis + 1) : stack};
}

static onnx_value split_by_lengths(kiln_builder *builder, kiln_value *x, int axis,
                                   kiln_value *lengths) {
  kiln_expect_rank(lengths, 1, "the lengths");
  const kiln_size *count = kiln_dimension(lengths, 0);
  if (fits_list(count)) {
    kiln_size_list sizes = kiln_value_as_sizes(builder, lengths, 0);
    return (onnx_value){ONNX_LIST, .items = kiln_split(builder, x, axis, sizes)};
  }
  bool are_ones = lengths->node->op == KILN_OP_BROADCAST &&
                  kiln_holds_number(kiln_operand(lengths->node, 0), 1);
  if (!are_ones) return onnx_ragged(builder, kiln_ragged_split(builder, x, axis, lengths));
  kiln_require(builder, count, KILN_EQUALS, kiln_dimension(x, axis), "total length of the parts");
  return split_singly(builder, x, axis, true);
}

/* The parts of a list can fuse with their readers, so it is worth an import for each shape. */
static onnx_value split_evenly(kiln_builder *builder, const onnx_node *node, int axis) {
  kiln_value *x = onnx_input(node, 0);
  const kiln_size *size = kiln_dimension(x, axis);
  const kiln_size *each = kiln_value_as_size(builder, onnx_input(node, 1), 1);
  const kiln_size *count =
      kiln_size_floor_divide(kiln_size_add(size, kiln_size_plus(each, -1)), each);
  if (!kiln_size_is_constant(count, NULL) && node->scope != NULL &&
      !onnx_fix_or_leave_to_run(node->scope, kiln_size_value(builder, count, KILN_I64))) {
    onnx_known_size(builder, node, count);
  }
  if (fits_list(count)) {
    kiln_size_list lengths = kiln_chunk_lengths(builder, size, each, (int)count->bounds.low);
    return (onnx_value){ONNX_LIST, .items = kiln_split(builder, x, axis, lengths)};
  }
  kiln_value *length = kiln_size_value(builder, each, KILN_I64);
  kiln_value *starts = kiln_mul(builder, kiln_positions(builder, KILN_I64, count, 0, 1), length);
  kiln_value *left = kiln_sub(builder, kiln_size_value(builder, size, KILN_I64), starts);
  return split_by_lengths(builder, x, axis, kiln_min(builder, left, length));
}

static kiln_value *split(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int axis = onnx_axis(node, 0, kiln_rank(x));
  bool keeps_axis = onnx_integer(node, "keepdims", 1) != 0;
  kiln_value *given = onnx_optional_input(node, 1);
  if (given != NULL && kiln_rank(given) > 0) {
    return give(node, split_by_lengths(builder, x, axis, given));
  }
  if (given != NULL && !kiln_holds_number(given, 1)) {
    return give(node, split_evenly(builder, node, axis));
  }
  /* ONNX ignores `keepdims` beside a length of 1, but that is how PyTorch writes an unbind. */
  return give(node, split_singly(builder, x, axis, keeps_axis));
}

/* SequenceMap */

/* Builds the body for the items at a position. A list needs that to be a constant. */
static const onnx_value *map_items(const onnx_node *node, kiln_region_builder *region,
                                   const onnx_value *inputs, kiln_value *position) {
  kiln_builder *builder = &region->builder;
  onnx_value *arguments =
      kiln_arena_copy(kiln_scratch(builder), inputs, node->input_count, sizeof *inputs);
  for (int i = 0; i < node->input_count; i++) {
    if (inputs[i].kind == ONNX_LIST) {
      int64_t known = kiln_tensor_element(kiln_literal(position), 0).integer;
      arguments[i] = onnx_tensor(inputs[i].items.items[known]);
    } else if (onnx_is_sequence(inputs[i].kind)) {
      arguments[i] = onnx_tensor(packed_item(builder, inputs[i], position));
    }
  }
  return onnx_build_subgraph(node, region, onnx_subgraph(node, "body"), arguments,
                             node->input_count);
}

static void map_unrolled(kiln_builder *builder, onnx_node *node, int64_t count) {
  for (int i = 0; i < node->output_count; i++) {
    node->outputs[i] = (onnx_value){ONNX_LIST};
  }
  kiln_region_builder *region = node->scope->region;
  uint64_t enclosing_trip = region->unrolled_trip;
  for (int position = 0; position < count; position++) {
    region->unrolled_trip = enclosing_trip * MAX_LIST_ITEMS + position + 1;
    const onnx_value *results =
        map_items(node, region, node->inputs, kiln_index_constant(builder, position));
    for (int i = 0; i < node->output_count; i++) {
      KILN_APPEND(kiln_scratch(builder), &node->outputs[i].items, onnx_result_tensor(results, i));
    }
  }
  region->unrolled_trip = enclosing_trip;
}

static onnx_value appended(kiln_builder *builder, onnx_value sequence, kiln_value *item) {
  if (sequence.kind != ONNX_LIST) {
    return splice_packed(builder, sequence, length_of(builder, sequence), 0, item);
  }
  KILN_APPEND(kiln_scratch(builder), &sequence.items, item);
  return sequence;
}

static bool try_map_in_loop(const onnx_node *node, kiln_while_builder *loop,
                            onnx_carried *outputs) {
  kiln_builder *inner = &loop->body.builder;
  kiln_loop_begin(loop);
  for (int i = 0; i < node->output_count; i++) {
    onnx_carry(loop, &outputs[i]);
  }
  onnx_value *inputs = KILN_NEW_ARRAY(kiln_scratch(inner), onnx_value, node->input_count);
  for (int i = 0; i < node->input_count; i++) {
    onnx_form form = onnx_form_of(node->inputs[i]);
    inputs[i] =
        onnx_capture(&loop->body, onnx_conform(&loop->outer->builder, node->inputs[i], &form));
  }
  const onnx_value *results = map_items(node, &loop->body, inputs, loop->counter->current);
  bool is_settled = true;
  for (int i = 0; i < node->output_count; i++) {
    onnx_value next = appended(inner, outputs[i].current, onnx_result_tensor(results, i));
    is_settled &= onnx_advance(loop, &outputs[i], next);
  }
  return is_settled && kiln_loop_finish(loop, NULL, NULL);
}

static void map_in_loop(kiln_builder *builder, onnx_node *node, const kiln_size *count) {
  kiln_while_builder loop = {node->scope->region, kiln_size_value(builder, count, KILN_I64)};
  onnx_carried *outputs = KILN_NEW_ARRAY(kiln_scratch(builder), onnx_carried, node->output_count);
  for (int i = 0; i < node->output_count; i++) {
    outputs[i] = (onnx_carried){{ONNX_LIST}, {ONNX_LIST}};
  }
  while (!try_map_in_loop(node, &loop, outputs)) {
  }
  for (int i = 0; i < node->output_count; i++) {
    node->outputs[i] = onnx_final_value(&outputs[i]);
  }
}

static kiln_value *map(kiln_builder *builder, onnx_node *node) {
  onnx_expect_results(onnx_subgraph(node, "body"), node->output_count);
  const kiln_size *count = length_of(builder, sequence_input(node, 0));
  for (int i = 1; i < node->input_count; i++) {
    if (!onnx_is_sequence(node->inputs[i].kind)) continue;
    const kiln_size *other = length_of(builder, node->inputs[i]);
    kiln_require(builder, other, KILN_EQUALS, count, "lengths of the sequences");
    if (kiln_size_is_constant(other, NULL)) count = other;
  }
  if (fits_list(count)) {
    map_unrolled(builder, node, count->bounds.low);
  } else {
    map_in_loop(builder, node, count);
  }
  return NULL;
}

/* An optional is its element, or absent. Which of the two is known at import. */

static bool has_element(const onnx_node *node) {
  return node->input_count > 0 && node->inputs[0].kind != ONNX_ABSENT;
}

static kiln_value *optional(kiln_builder *builder, onnx_node *node) {
  onnx_ignore(node, "type"); /* Nothing can use the type of an element that is absent. */
  return has_element(node) ? give(node, node->inputs[0]) : NULL;
}

static kiln_value *optional_has_element(kiln_builder *builder, onnx_node *node) {
  return kiln_bool_constant(builder, has_element(node));
}

static kiln_value *optional_element(kiln_builder *builder, onnx_node *node) {
  if (!has_element(node)) kiln_raise(KILN_INVALID_MODEL, "the optional is empty");
  return give(node, node->inputs[0]);
}

const onnx_op onnx_sequence_ops[] = {
    {"ConcatFromSequence", concat},
    {"Optional", optional},
    {"OptionalGetElement", optional_element},
    {"OptionalHasElement", optional_has_element},
    {"SequenceAt", item_at},
    {"SequenceConstruct", construct},
    {"SequenceEmpty", empty},
    {"SequenceErase", erase},
    {"SequenceInsert", insert},
    {"SequenceLength", length},
    {"SequenceMap", map},
    {"SplitToSequence", split},
    {NULL},
};
