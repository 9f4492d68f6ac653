/* Control flow: if, while, and switch with merge. Their bodies grow as whole graphs do. */
#include "tests/differential/generator.h"

enum { MOST_DEPTH = 2, MOST_REGION_TERMS = 5, CARRIED_MAGNITUDE = 4 };

/* The function and the terms around a region, to go back to after it. */
typedef struct scope {
  kiln_function *function;
  term_list terms;
} scope;

/* The region's terms start as its arguments. */
static scope enter_region(generator *graph, term *const *arguments, int count) {
  scope outer = {graph->builder.function, graph->terms};
  graph->builder.function = kiln_function_create(graph->module, "region");
  graph->terms = (term_list){0};
  graph->depth++;
  for (int i = 0; i < count; i++) {
    kiln_value *input = kiln_input(&graph->builder, NULL, &arguments[i]->value->type);
    KILN_APPEND(&graph->module->arena, &graph->terms, make_term(graph, input, arguments[i]->known));
  }
  return outer;
}

static kiln_function *leave_region(generator *graph, scope outer) {
  kiln_function *region = graph->builder.function;
  graph->builder.function = outer.function;
  graph->terms = outer.terms;
  graph->depth--;
  return region;
}

/* A term in the type of `like`: cast, and if need be folded to a scalar and spread again. */
static term *conform(generator *graph, term *result, term *like) {
  result = apply_cast(graph, result, dtype_of(like));
  if (result == NULL || kiln_shape_equal(shape_of(result), shape_of(like))) return result;
  kiln_integers axes = {0};
  for (int axis = 0; axis < shape_of(result)->rank; axis++) {
    kiln_integers_append(&axes, axis);
  }
  kiln_value *greatest = kiln_reduce(&graph->builder, KILN_OP_MAX, result->value, &axes);
  bounds known = result->known;
  known.may_be_infinite = known.has_any_zero = true;
  term *scalar = make_term(graph, kiln_reshape(&graph->builder, greatest, &(kiln_shape){0}), known);
  return apply_binary(graph, dtype_of(like) == KILN_BOOL ? KILN_OP_XOR : KILN_OP_ADD, like, scalar);
}

/* Adds a few terms after the region's last argument, and gives a result of its type. */
static term *grow_region(generator *graph) {
  term *argument = graph->terms.items[graph->terms.count - 1];
  for (int count = pick(graph, 0, MOST_REGION_TERMS); count > 0; count--) {
    add_term(graph);
  }
  term *result = conform(graph, graph->terms.items[graph->terms.count - 1], argument);
  return result != NULL ? result : argument;
}

static term *pick_captured(generator *graph, term *operand) {
  term *captured = partner_of_type(graph, dtype_of(operand), shape_of(operand));
  return captured != NULL ? captured : operand;
}

term *if_production(generator *graph, term *operand) {
  if (graph->depth == MOST_DEPTH) return NULL;
  term *condition = term_of_type(graph, KILN_BOOL, &(kiln_shape){0});
  term *arguments[] = {pick_captured(graph, operand), operand};
  kiln_function *regions[2];
  bounds known = operand->known;
  for (int i = 0; i < KILN_COUNT_OF(regions); i++) {
    scope outer = enter_region(graph, arguments, KILN_COUNT_OF(arguments));
    term *result = grow_region(graph);
    known = bounds_of_either(known, result->known);
    kiln_output(&graph->builder, NULL, result->value);
    regions[i] = leave_region(graph, outer);
  }
  kiln_value *operands[] = {condition->value, arguments[0]->value, operand->value};
  kiln_node_spec spec = {KILN_OP_IF,
                         operands,
                         KILN_COUNT_OF(operands),
                         NULL,
                         regions,
                         KILN_COUNT_OF(regions),
                         &operand->value->type,
                         1};
  return make_term(graph, kiln_build_node(&graph->builder, &spec)->results, known);
}

/* One side of a switch. It stays in the same function, but its terms are hidden from what follows,
   since they may be dead. Its result may not depend on `switched`, and is then live on both sides.
 */
static term *grow_side(generator *graph, term *captured, term *switched) {
  term_list outer = graph->terms;
  graph->terms = (term_list){0};
  KILN_APPEND(&graph->module->arena, &graph->terms, captured);
  KILN_APPEND(&graph->module->arena, &graph->terms, switched);
  graph->depth++;
  term *result = grow_region(graph);
  graph->depth--;
  graph->terms = outer;
  return result;
}

/* A conditional as TensorFlow 1 spells it. It gives the merged value, or else which side gave it.
 */
term *switch_production(generator *graph, term *operand) {
  enum { SIDES = 2 };
  if (graph->depth == MOST_DEPTH) return NULL;
  term *captured = pick_captured(graph, operand);
  kiln_value *operands[] = {operand->value,
                            term_of_type(graph, KILN_BOOL, &(kiln_shape){0})->value};
  kiln_node *fork = kiln_build_node(
      &graph->builder, &(kiln_node_spec){KILN_OP_SWITCH, operands, KILN_COUNT_OF(operands)});
  kiln_value *sides[SIDES];
  bounds known = operand->known;
  for (int i = 0; i < SIDES; i++) {
    term *result = grow_side(graph, captured, make_term(graph, &fork->results[i], operand->known));
    known = bounds_of_either(known, result->known);
    sides[i] = result->value;
  }
  kiln_type types[] = {operand->value->type, {KILN_I32}};
  kiln_node_spec spec = {KILN_OP_MERGE, sides, SIDES, NULL, NULL, 0, types, KILN_COUNT_OF(types)};
  kiln_node *merge = kiln_build_node(&graph->builder, &spec);
  return make_term(graph, &merge->results[one_in(graph, 8) ? 1 : 0], known);
}

/* Gives a carried float the same bounds on every trip. NULL if it is not exact. */
static term *settle(generator *graph, term *carried) {
  if (!is_float(carried)) return carried;
  term *whole = apply_unary(graph, KILN_OP_FLOOR, carried);
  term *small =
      apply_binary(graph, KILN_OP_REM, whole, number_like(graph, whole, CARRIED_MAGNITUDE));
  if (small == NULL) return NULL;
  return make_term(graph, small->value,
                   (bounds){CARRIED_MAGNITUDE, 1, .may_be_nan = true, .has_any_zero = true});
}

/* Carries a countdown and two values that take turns, so that one result is another's argument. */
term *while_production(generator *graph, term *operand) {
  enum { COUNTDOWN, PREVIOUS, CURRENT, CARRIED_COUNT, CAPTURED = CARRIED_COUNT, ARGUMENT_COUNT };
  kiln_builder *builder = &graph->builder;
  term *start = settle(graph, operand);
  if (start == NULL || graph->depth == MOST_DEPTH) return NULL;
  const kiln_size *trips = kiln_size_min(pick_size(graph), fixed(graph, pick(graph, 0, 5)));
  term *countdown =
      make_term(graph, kiln_sizes(builder, KILN_I64, &(kiln_shape){0}, &trips), (bounds){0});
  term *arguments[ARGUMENT_COUNT] = {countdown, start, start, pick_captured(graph, operand)};

  scope outer = enter_region(graph, arguments, ARGUMENT_COUNT);
  kiln_value *count = graph->terms.items[COUNTDOWN]->value;
  term *current = graph->terms.items[CURRENT];
  KILN_APPEND(&graph->module->arena, &graph->terms,
              graph->terms.items[pick(graph, PREVIOUS, CURRENT)]);
  term *next = settle(graph, grow_region(graph));
  kiln_output(builder, NULL, kiln_less(builder, kiln_number_like(builder, count, 1), count));
  kiln_output(builder, NULL, kiln_sub(builder, count, kiln_number_like(builder, count, 1)));
  kiln_output(builder, NULL, current->value);
  kiln_output(builder, NULL, (next != NULL ? next : current)->value);
  kiln_function *body = leave_region(graph, outer);

  kiln_value *operands[] = {
      kiln_less(builder, kiln_number_like(builder, countdown->value, 0), countdown->value),
      countdown->value, start->value, start->value, arguments[CAPTURED]->value};
  kiln_type types[CARRIED_COUNT] = {countdown->value->type, start->value->type, start->value->type};
  kiln_node_spec spec = {KILN_OP_WHILE, operands,     KILN_COUNT_OF(operands), NULL, &body, 1,
                         types,         CARRIED_COUNT};
  kiln_node *loop = kiln_build_node(builder, &spec);
  return make_term(graph, &loop->results[one_in(graph, 4) ? PREVIOUS : CURRENT], start->known);
}
