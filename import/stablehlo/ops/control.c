/* Calls, branches, loops, tuples and assertions. */
#include <stdlib.h>

#include "graph/fold/sizes.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/scope.h"

/* A short loop is written out, so that its trips fuse. The rounds of JAX's random bits are one. */
enum { MAX_UNROLLED_TRIPS = 8, MAX_UNROLLED_PRIMITIVES = 1024 };

static kiln_value *pass_through(kiln_builder *builder, hlo_node *node) {
  node->results = node->operands;
  return NULL;
}

static kiln_value *get_tuple_element(kiln_builder *builder, hlo_node *node) {
  hlo_expect(node->instruction->operands.count == 1, "one tuple");
  const hlo_type_list *members = &node->instruction->operands.items[0]->type->members;
  int chosen = hlo_checked_position(hlo_integer(node, "index"), members->count);
  int first = 0;
  for (int i = 0; i < chosen; i++) {
    first += members->items[i]->tensors.count;
  }
  for (int i = 0; i < members->items[chosen]->tensors.count; i++) {
    hlo_add_result(node, hlo_operand(node, first + i));
  }
  return NULL;
}

static kiln_value *call(kiln_builder *builder, hlo_node *node) {
  node->results = hlo_build_block(node->scope, node->region, hlo_callee(node), node->operands);
  return NULL;
}

/* Branches */

/* Builds the branches from `begin` up to `end`, of which the u32 `index` picks one. An index past
   them picks the last. */
static kiln_value_list build_branches(const hlo_node *node, kiln_region_builder *region,
                                      kiln_value *index, int begin, int end) {
  if (end - begin == 1) {
    return hlo_build_block(node->scope, region, hlo_region(node, begin), (kiln_value_list){0});
  }
  kiln_builder *builder = &region->builder;
  int bounds[] = {begin, begin + (end - begin) / 2, end};
  kiln_value *is_low = kiln_with_number(builder, KILN_OP_LESS, index, bounds[1]);
  if (kiln_literal(is_low) != NULL) {
    int half = kiln_holds_number(is_low, 0);
    return build_branches(node, region, index, bounds[half], bounds[half + 1]);
  }
  kiln_region_builder halves[2];
  kiln_value_list results[2];
  for (int half = 0; half < 2; half++) {
    kiln_region_begin(&halves[half], region, "branch");
    bool needs_index = bounds[half + 1] - bounds[half] > 1;
    kiln_value *inner_index = needs_index ? kiln_region_capture(&halves[half], index) : NULL;
    results[half] =
        build_branches(node, &halves[half], inner_index, bounds[half], bounds[half + 1]);
  }
  return hlo_join_branches(is_low, &halves[0], results[0], &halves[1], results[1]);
}

/* It serves `if` too, whose first branch is the one for true. */
static kiln_value *branch(kiln_builder *builder, hlo_node *node) {
  kiln_value *index = hlo_operand(node, 0);
  kiln_expect_rank(index, 0, "the choice of a branch");
  if (index->type.dtype == KILN_BOOL) index = kiln_not(builder, index);
  int count = node->instruction->regions.count;
  hlo_expect(count > 0, "a branch");
  node->results = build_branches(node, node->region, kiln_cast(builder, index, KILN_U32), 0, count);
  return NULL;
}

/* Loops */

/* Which tensors the body hands on as they are. Those are captured, so that sizes stay known. */
static const bool *find_invariants(const hlo_node *node) {
  const hlo_block *body = hlo_region(node, 1);
  const hlo_value_list *returned = hlo_returned(body);
  bool *is_invariant =
      KILN_NEW_ARRAY(kiln_scratch(&node->region->builder), bool, node->operands.count);
  for (int i = 0; i < body->arguments.count && i < returned->count; i++) {
    const hlo_value *argument = body->arguments.items[i];
    int end = argument->first_tensor + argument->type->tensors.count;
    hlo_expect(end <= node->operands.count, "an operand for each value of the loop");
    for (int j = argument->first_tensor; j < end; j++) {
      is_invariant[j] = returned->items[i] == argument;
    }
  }
  return is_invariant;
}

static kiln_value *build_condition(const hlo_node *node, kiln_region_builder *region,
                                   kiln_value_list values) {
  kiln_value_list results = hlo_build_block(node->scope, region, hlo_region(node, 0), values);
  hlo_expect(results.count == 1 && results.items[0]->type.dtype == KILN_BOOL &&
                 kiln_rank(results.items[0]) == 0,
             "a scalar bool as the loop's condition");
  return results.items[0];
}

/* Gives the condition for the next trip. `carried` gets NULL for each invariant. */
static kiln_value *build_trip(const hlo_node *node, kiln_while_builder *loop,
                              const bool *is_invariant, kiln_while_value **carried) {
  kiln_value_list current = {0};
  for (int i = 0; i < node->operands.count; i++) {
    kiln_value *initial = node->operands.items[i];
    carried[i] = is_invariant[i] ? NULL : kiln_loop_carry(loop, initial);
    KILN_APPEND(kiln_scratch(&loop->body.builder), &current,
                is_invariant[i] ? kiln_region_capture(&loop->body, initial) : carried[i]->current);
  }
  kiln_value_list next = hlo_build_block(node->scope, &loop->body, hlo_region(node, 1), current);
  hlo_expect(next.count == current.count, "a result for each value of the loop");
  for (int i = 0; i < next.count; i++) {
    if (carried[i] != NULL) carried[i]->next = next.items[i];
  }
  return build_condition(node, &loop->body, next);
}

/* The number of trips, if the loop counts by 1 between small constants; else -1. */
static int count_few_trips(const kiln_while_builder *loop, const kiln_value *repeats) {
  if (repeats->node->op != KILN_OP_LESS) return -1;
  const kiln_value *next = kiln_operand(repeats->node, 0);
  if (!kiln_dtype_is(next->type.dtype, KILN_KIND_INTEGER) || next->node->op != KILN_OP_ADD ||
      !kiln_holds_number(kiln_operand(next->node, 1), 1)) {
    return -1;
  }
  for (int i = 0; i < loop->carried.count; i++) {
    const kiln_while_value *counter = loop->carried.items[i];
    if (counter->next != next || counter->current != kiln_operand(next->node, 0)) continue;
    for (int first = 0; first < MAX_UNROLLED_TRIPS; first++) {
      for (int limit = first + 1; limit <= MAX_UNROLLED_TRIPS; limit++) {
        bool fits = kiln_holds_number(counter->initial, first) &&
                    kiln_holds_number(kiln_operand(repeats->node, 1), limit);
        if (fits) return limit - first;
      }
    }
  }
  return -1;
}

static kiln_value *while_loop(kiln_builder *builder, hlo_node *node) {
  const bool *is_invariant = find_invariants(node);
  kiln_while_value **carried =
      KILN_NEW_ARRAY(kiln_scratch(builder), kiln_while_value *, node->operands.count);
  kiln_value *enters = build_condition(node, node->region, node->operands);
  kiln_while_builder loop = {node->region};
  kiln_value *repeats;
  do {
    int64_t first_primitive = kiln_builder_module(builder)->node_count;
    kiln_loop_begin(&loop);
    repeats = build_trip(node, &loop, is_invariant, carried);
    int trips = count_few_trips(&loop, repeats);
    int64_t primitives = kiln_builder_module(builder)->node_count - first_primitive;
    if (trips > 0 && trips * primitives <= MAX_UNROLLED_PRIMITIVES &&
        kiln_holds_number(enters, 1)) {
      node->results = node->operands;
      for (int trip = 0; trip < trips; trip++) {
        node->results =
            hlo_build_block(node->scope, node->region, hlo_region(node, 1), node->results);
      }
      return NULL;
    }
  } while (!kiln_loop_finish(&loop, enters, repeats));
  for (int i = 0; i < node->operands.count; i++) {
    hlo_add_result(node, carried[i] != NULL ? carried[i]->final : node->operands.items[i]);
  }
  return NULL;
}

/* Assertions */

static const kiln_size *known_scalar(const kiln_builder *builder, const kiln_value *value) {
  return kiln_rank(value) == 0 ? kiln_known_element(builder, value, 0) : NULL;
}

/* In the message, "{0}" stands for the first operand after the condition, and so on. */
static const char *assertion_message(kiln_builder *builder, const hlo_node *node) {
  enum { MAX_LENGTH = 2000 };
  kiln_text text = {&kiln_builder_module(builder)->arena};
  const char *rest = hlo_as_string(hlo_required(node, "error_message"));
  while (*rest != '\0' && text.length < MAX_LENGTH) {
    char *end = NULL;
    long position = *rest == '{' ? strtol(rest + 1, &end, 10) : -1;
    if (position < 0 || position >= node->operands.count - 1 || *end != '}') {
      kiln_text_append(&text, rest++, 1);
      continue;
    }
    const kiln_size *size = known_scalar(builder, hlo_operand(node, (int)position + 1));
    kiln_text_print(&text, "%s", size == NULL ? "?" : kiln_size_text(kiln_scratch(builder), size));
    rest = end + 1;
  }
  return kiln_text_string(&text);
}

/* A comparison of sizes becomes a requirement, which is checked before anything runs. */
static kiln_value *shape_assertion(kiln_builder *builder, hlo_node *node) {
  kiln_value *condition = hlo_operand(node, 0);
  if (kiln_holds_number(condition, 1)) return NULL;
  const char *message = assertion_message(builder, node);
  const kiln_node *test = condition->node;
  bool compares = kiln_op_has(test->op, KILN_COMPARES);
  const kiln_size *left = compares ? known_scalar(builder, kiln_operand(test, 0)) : NULL;
  const kiln_size *right = compares ? known_scalar(builder, kiln_operand(test, 1)) : NULL;
  if (left == NULL || right == NULL) {
    kiln_assert(builder, condition, message);
  } else {
    kiln_require(builder, kiln_size_plus(left, test->op == KILN_OP_LESS),
                 test->op == KILN_OP_EQUAL ? KILN_EQUALS : KILN_AT_MOST, right, message);
  }
  return NULL;
}

const hlo_op hlo_control_ops[] = {
    {"call", call},
    {"composite", call},
    {"if", branch},
    {"case", branch},
    {"while", while_loop},
    {"tuple", pass_through},
    {"get_tuple_element", get_tuple_element, {"index"}},
    {"after_all", pass_through},
    {"create_token", pass_through},
    {"optimization_barrier", pass_through},
    {"@shape_assertion", shape_assertion},
    /* These say where a tensor should lie, which means nothing on one device. */
    {"@Sharding", pass_through},
    {"@LayoutConstraint", pass_through},
    {"@annotate_device_placement", pass_through},
    {"@xla.sdy.FuncResultSharding", pass_through},
    {"sdy.sharding_constraint", pass_through},
    {"sdy.reshard", pass_through},
    {"builtin.unrealized_conversion_cast", pass_through},
    {NULL},
};
