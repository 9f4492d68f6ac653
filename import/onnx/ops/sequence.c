/* A sequence is a list while the import can follow its length, and its items may then differ in
   shape. One that crosses a loop or a branch, or that a run indexes, becomes a stack. */
#include "import/onnx/ops/sequence.h"

#include <inttypes.h>

#include "import/decompose/indexing.h"
#include "import/onnx/ops.h"
#include "import/onnx/scope.h"

/* A split into more parts than this gives a stack, where it can. */
enum { MAX_LIST_ITEMS = 1024 };

kiln_value *onnx_as_one_tensor(kiln_builder *builder, onnx_value value, const kiln_value *like) {
  if (value.kind == ONNX_ABSENT) {
    kiln_raise(KILN_UNSUPPORTED, "a value is an empty optional, or omitted");
  }
  if (value.kind != ONNX_LIST) return value.tensor;
  if (value.items.count > 0) return kiln_stack(builder, value.items.items, value.items.count, 0);
  if (like == NULL) return NULL;
  kiln_shape shape = like->type.shape;
  shape.sizes[kiln_axis(0, shape.rank)] = kiln_fixed_size(builder, 0);
  return kiln_zeros(builder, like->type.dtype, &shape);
}

static onnx_value sequence_input(const onnx_node *node, int position) {
  onnx_value_kind kind = position < node->input_count ? node->inputs[position].kind : ONNX_ABSENT;
  if (kind != ONNX_LIST && kind != ONNX_STACK) {
    kiln_raise(KILN_INVALID_MODEL, "input %d must be a sequence", position);
  }
  return node->inputs[position];
}

static kiln_value *stack_input(kiln_builder *builder, const onnx_node *node) {
  kiln_value *stack = onnx_as_one_tensor(builder, sequence_input(node, 0), NULL);
  if (stack == NULL) kiln_raise(KILN_INVALID_MODEL, "the sequence is empty");
  return stack;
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

static kiln_value *item_at(kiln_builder *builder, onnx_node *node) {
  onnx_value sequence = sequence_input(node, 0);
  kiln_value *position = kiln_as_scalar(builder, onnx_input(node, 1));
  kiln_value_list items = sequence.items;
  if (sequence.kind == ONNX_LIST && (kiln_literal(position) != NULL || !has_one_shape(items))) {
    return items.items[list_position(node, 1, items.count, items.count - 1)];
  }
  return onnx_item(builder, stack_input(builder, node), position);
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

static kiln_value *splice_stack(kiln_builder *builder, onnx_node *node, int input, int removed,
                                kiln_value *added) {
  kiln_value *stack = stack_input(builder, node);
  const kiln_size *count = kiln_dimension(stack, 0);
  const kiln_size *position = kiln_size_plus(count, -removed);
  kiln_value *given = onnx_optional_input(node, input);
  if (given != NULL) {
    position = kiln_value_as_size(builder, kiln_index_from_start(builder, given, count), 0);
  }
  const kiln_size *rest = kiln_size_plus(position, removed);
  kiln_value_list parts = {0};
  KILN_APPEND(kiln_scratch(builder), &parts,
              kiln_slice_axis(builder, stack, 0, kiln_fixed_size(builder, 0), position, 1));
  if (added != NULL) {
    KILN_APPEND(kiln_scratch(builder), &parts, kiln_insert_axis(builder, added, 0));
  }
  if (rest != count) {
    KILN_APPEND(kiln_scratch(builder), &parts,
                kiln_slice_axis(builder, stack, 0, rest, kiln_size_subtract(count, rest), 1));
  }
  return give(node, (onnx_value){ONNX_STACK, kiln_concat(builder, parts.items, parts.count, 0)});
}

static kiln_value *splice(kiln_builder *builder, onnx_node *node, int input, int removed,
                          kiln_value *added) {
  if (sequence_input(node, 0).kind == ONNX_LIST) {
    return splice_list(builder, node, input, removed, added);
  }
  return splice_stack(builder, node, input, removed, added);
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
  kiln_value *stack = stack_input(builder, node);
  int axis = onnx_axis(node, 0, kiln_rank(stack) - !adds_axis);
  stack = kiln_move_axis(builder, stack, 0, axis);
  return adds_axis ? stack : kiln_merge_axes(builder, stack, axis, axis + 2);
}

static kiln_size_list split_lengths(kiln_builder *builder, const onnx_node *node,
                                    const kiln_size *size) {
  kiln_value *given = onnx_sized_input(builder, node, 1);
  if (kiln_rank(given) > 0) return kiln_value_as_sizes(builder, given, 0);
  const kiln_size *each = kiln_value_as_size(builder, given, 1);
  const kiln_size *count =
      kiln_size_floor_divide(kiln_size_add(size, kiln_size_plus(each, -1)), each);
  int64_t known_count = onnx_known_size(builder, node, count);
  if (known_count > MAX_LIST_ITEMS) {
    kiln_raise(KILN_UNSUPPORTED, "a split into more than %d parts is not supported",
               MAX_LIST_ITEMS);
  }
  return kiln_chunk_lengths(builder, size, each, (int)known_count);
}

static kiln_value *split(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int axis = onnx_axis(node, 0, kiln_rank(x));
  bool keeps_axis = onnx_integer(node, "keepdims", 1) != 0;
  kiln_value *given = onnx_optional_input(node, 1);
  if (given != NULL && (kiln_rank(given) > 0 || !kiln_holds_number(given, 1))) {
    kiln_size_list lengths = split_lengths(builder, node, kiln_dimension(x, axis));
    return give_list(node, kiln_split(builder, x, axis, lengths));
  }
  kiln_value *stack = kiln_move_axis(builder, x, axis, 0);
  if (given != NULL || keeps_axis) stack = kiln_insert_axis(builder, stack, axis + 1);
  return give(node, (onnx_value){ONNX_STACK, stack});
}

static onnx_value mapped_argument(kiln_builder *builder, onnx_value input, int position) {
  if (input.kind == ONNX_LIST) return onnx_tensor(input.items.items[position]);
  if (input.kind != ONNX_STACK) return input;
  return onnx_tensor(onnx_item(builder, input.tensor, kiln_index_constant(builder, position)));
}

static kiln_value *map(kiln_builder *builder, onnx_node *node) {
  const onnx_graph *body = onnx_subgraph(node, "body");
  onnx_expect_results(body, node->output_count);
  const kiln_size *count = length_of(builder, sequence_input(node, 0));
  for (int i = 1; i < node->input_count; i++) {
    if (node->inputs[i].kind != ONNX_LIST && node->inputs[i].kind != ONNX_STACK) continue;
    onnx_known_size(builder, node, count);
    kiln_require(builder, length_of(builder, node->inputs[i]), KILN_EQUALS, count,
                 "lengths of the sequences");
  }
  if (onnx_known_size(builder, node, count) > MAX_LIST_ITEMS) {
    kiln_raise(KILN_UNSUPPORTED, "a sequence of more than %d items is not supported",
               MAX_LIST_ITEMS);
  }
  for (int i = 0; i < node->output_count; i++) {
    node->outputs[i].kind = ONNX_LIST;
  }
  onnx_value *arguments = KILN_NEW_ARRAY(kiln_scratch(builder), onnx_value, node->input_count);
  kiln_region_builder *region = node->scope->region;
  uint64_t enclosing_trip = region->unrolled_trip;
  for (int position = 0; !kiln_size_is(count, position); position++) {
    region->unrolled_trip = enclosing_trip * MAX_LIST_ITEMS + position + 1;
    for (int i = 0; i < node->input_count; i++) {
      arguments[i] = mapped_argument(builder, node->inputs[i], position);
    }
    const onnx_value *results =
        onnx_build_subgraph(node, region, body, arguments, node->input_count);
    for (int i = 0; i < node->output_count; i++) {
      KILN_APPEND(kiln_scratch(builder), &node->outputs[i].items, onnx_result_tensor(results, i));
    }
  }
  region->unrolled_trip = enclosing_trip;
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
