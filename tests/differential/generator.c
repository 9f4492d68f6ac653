#include "tests/differential/generator.h"

#include <float.h>
#include <math.h>

#include "base/integer.h"
#include "kernels/kernels.h"

enum { MOST_RANK = 5, USUAL_ELEMENTS = 6000, THREADED_ELEMENTS = 200000 };

/* Choices */

int pick(generator *graph, int low, int high) {
  return (int)random_between(&graph->random, low, high);
}

bool one_in(generator *graph, int chances) {
  return random_one_in(&graph->random, chances);
}

kiln_dtype pick_dtype(generator *graph) {
  return one_in(graph, 3) ? (kiln_dtype)pick(graph, KILN_BOOL, KILN_F64) : graph->usual_dtype;
}

/* One of the ops must take the type. */
kiln_op pick_op(generator *graph, kiln_dtype dtype, const kiln_op *ops, int count) {
  for (;;) {
    kiln_op op = ops[pick(graph, 0, count - 1)];
    if (kiln_dtype_is(dtype, kiln_op_describe(op)->kinds)) return op;
  }
}

/* Small, or on and around the widths of vectors and tiles. */
static int64_t pick_extent(generator *graph) {
  static const int64_t extents[] = {1, 1,  2,  2,  3,  3,  4,  5,  6,  7, 8,
                                    9, 12, 15, 16, 17, 24, 32, 33, 64, 67};
  if (one_in(graph, 40)) return 0;
  if (graph->style != ANY_THEME && one_in(graph, 3)) return (int64_t)16 * pick(graph, 1, 8);
  if (graph->most_elements == THREADED_ELEMENTS && one_in(graph, 2)) return pick(graph, 40, 600);
  return RANDOM_ITEM(&graph->random, extents);
}

const kiln_size *pick_size(generator *graph) {
  if (graph->shared_symbol_count == 0 || !one_in(graph, 3)) return fixed(graph, pick_extent(graph));
  return graph->module->sizes.symbols.items[pick(graph, 0, graph->shared_symbol_count - 1)];
}

static int64_t value_in_run(const generator *graph, const kiln_size *size, int run) {
  int64_t value = 0;
  return kiln_size_evaluate(size, graph->symbols[run], &value) ? value : INT64_MAX;
}

int64_t least_of(const generator *graph, const kiln_size *size) {
  int64_t least = INT64_MAX;
  for (int run = 0; run < RUN_COUNT; run++) {
    least = kiln_smaller(least, value_in_run(graph, size, run));
  }
  return least;
}

int64_t most_of(const generator *graph, const kiln_size *size) {
  return -least_of(graph, kiln_size_times(size, -1));
}

bool fits(const generator *graph, const kiln_shape *shape) {
  double count = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    count *= (double)kiln_larger(most_of(graph, shape->sizes[axis]), 1);
  }
  return shape->rank <= MOST_RANK && count <= (double)graph->most_elements;
}

/* Elements */

static bounds pick_bounds(generator *graph, kiln_dtype dtype) {
  static const double quanta[] = {1, 1, 0.5, 0.25};
  bounds known = {.magnitude = pick(graph, 1, 4), .quantum = RANDOM_ITEM(&graph->random, quanta)};
  /* More bits than a 16-bit float has show whether casts round. */
  if ((dtype == KILN_F32 || dtype == KILN_F64) && one_in(graph, 8)) known.quantum = 0x1p-12;
  if (graph->has_special_values && one_in(graph, 2)) {
    known.may_be_infinite = one_in(graph, 2);
    known.may_be_nan = one_in(graph, 2);
  }
  return known;
}

static double random_float(random_source *random, bounds known, int rarity) {
  double sign = random_one_in(random, 2) ? -1 : 1;
  if (known.may_be_infinite && random_one_in(random, rarity)) return sign * INFINITY;
  if (known.may_be_nan && random_one_in(random, rarity)) return NAN;
  int64_t quanta = random_between(random, 0, (int64_t)(known.magnitude / known.quantum));
  return sign * (double)quanta * known.quantum;
}

/* Mostly ordinary numbers with all of their bits in use. The rest are what masks hold, multiples of
   divisors whose reciprocals are inexact, and outliers of any size. */
static double arbitrary_float(random_source *random) {
  static const double masks[] = {0, -0.0, 1, 1, -1e4, -1e12, -FLT_MAX, -INFINITY, NAN};
  static const double divisors[] = {3, 41, 49, 97, 255, 0.7};
  double ordinary = random_real(random, -4, 4);
  switch (random_between(random, 0, 15)) {
    case 0:
      return RANDOM_ITEM(random, masks);
    case 1:
    case 2:
      return RANDOM_ITEM(random, divisors) * (double)random_between(random, 1, 3);
    case 3:
      return ldexp(ordinary, (int)random_between(random, FLT_MIN_EXP - FLT_MANT_DIG, FLT_MAX_EXP));
    default:
      return ordinary;
  }
}

static int64_t random_integer(random_source *random, kiln_dtype dtype) {
  if (dtype == KILN_BOOL) return random_one_in(random, 2);
  if (random_one_in(random, 16)) return kiln_scalar_lowest(dtype).integer;
  if (random_one_in(random, 16)) return kiln_scalar_highest(dtype).integer;
  return random_one_in(random, 4) ? (int64_t)random_bits(random) : random_between(random, -3, 9);
}

void fill_tensor(const generator *graph, random_source *random, bounds known,
                 const kiln_tensor *tensor) {
  int64_t count = kiln_tensor_count(tensor);
  /* A few special values leave most sums finite. */
  int rarity = 4 + (int)(count / 4);
  for (int64_t i = 0; i < count; i++) {
    kiln_scalar element;
    if (!kiln_dtype_is(tensor->dtype, KILN_KIND_FLOAT)) {
      element.integer = random_integer(random, tensor->dtype);
    } else if (graph->numbers == ARBITRARY_NUMBERS) {
      element.real = arbitrary_float(random);
    } else {
      element.real = random_float(random, known, rarity);
    }
    kiln_scalar_store(tensor->dtype, element,
                      (char *)tensor->data + i * kiln_dtype_bytes(tensor->dtype));
  }
}

/* Terms */

term *make_term(generator *graph, kiln_value *value, bounds known) {
  if (graph->numbers == ARBITRARY_NUMBERS) known = (bounds){1, 1, .may_be_nan = true};
  if (!kiln_dtype_is(value->type.dtype, KILN_KIND_FLOAT)) known = (bounds){0};
  if (!bounds_are_useful(value->type.dtype, known) || !fits(graph, &value->type.shape)) return NULL;
  return kiln_arena_copy(&graph->module->arena, &(term){value, known}, 1, sizeof(term));
}

/* The number is a multiple of a quarter. */
term *number_like(generator *graph, const term *like, double number) {
  if (like == NULL) return NULL;
  bounds known = {fmax(fabs(number), 1), number == floor(number) ? 1 : 0.25};
  return make_term(graph, kiln_number_like(&graph->builder, like->value, number), known);
}

static term *new_input(generator *graph, const kiln_type *type) {
  const char *name = kiln_format(&graph->module->arena, "x%d", graph->inputs.count);
  term *input =
      make_term(graph, kiln_input(&graph->builder, name, type), pick_bounds(graph, type->dtype));
  KILN_APPEND(&graph->module->arena, &graph->inputs, input);
  return input;
}

static term *new_constant(generator *graph, const kiln_type *type) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_type_evaluate(type, NULL, &tensor));
  tensor.data = kiln_arena_allocate(&graph->module->arena, kiln_tensor_bytes(&tensor) + 1, 1);
  bounds known = pick_bounds(graph, type->dtype);
  fill_tensor(graph, &graph->random, known, &tensor);
  return make_term(graph, kiln_constant(&graph->builder, &tensor), known);
}

/* The type, with size 1 on the axes where an input or a constant cannot have its size. */
static kiln_type source_type(const generator *graph, kiln_type type, bool is_input) {
  for (int axis = 0; axis < type.shape.rank; axis++) {
    const kiln_size *size = type.shape.sizes[axis];
    if (kiln_size_is_constant(size, NULL) || (is_input && kiln_size_as_symbol(size) >= 0)) continue;
    type.shape.sizes[axis] = fixed(graph, 1);
  }
  return type;
}

static term *new_source(generator *graph, kiln_type type) {
  bool is_input = graph->depth == 0 && !one_in(graph, 3);
  type = source_type(graph, type, is_input);
  return is_input ? new_input(graph, &type) : new_constant(graph, &type);
}

bool twin_inputs(generator *graph, const term *like, term **out_twins) {
  if (graph->depth > 0) return false;
  kiln_type type = source_type(graph, like->value->type, true);
  out_twins[0] = new_input(graph, &type);
  out_twins[1] = new_input(graph, &type);
  out_twins[1]->is_twin = true;
  return true;
}

static term *new_iota(generator *graph, kiln_dtype dtype, const kiln_shape *shape) {
  int axis = pick(graph, 0, shape->rank - 1);
  bounds known = {(double)kiln_larger(most_of(graph, shape->sizes[axis]), 1), 1};
  return make_term(graph, kiln_iota(&graph->builder, dtype, shape, axis),
                   bounds_of_rounding(dtype, known));
}

static term *find_term(generator *graph, const kiln_type *type) {
  for (int tries = 0; tries < graph->terms.count; tries++) {
    term *old = graph->terms.items[pick(graph, 0, graph->terms.count - 1)];
    if (!kiln_type_equal(&old->value->type, type)) continue;
    old->is_used = true;
    return old;
  }
  return NULL;
}

term *term_of_type(generator *graph, kiln_dtype dtype, const kiln_shape *shape) {
  if (!fits(graph, shape)) return NULL;
  kiln_type type = {dtype, *shape};
  term *old = one_in(graph, 4) ? NULL : find_term(graph, &type);
  if (old != NULL) return old;
  if (dtype != KILN_BOOL && shape->rank > 0 && one_in(graph, 10)) {
    return new_iota(graph, dtype, shape);
  }
  term *source = new_source(graph, type);
  return make_term(graph, kiln_broadcast(&graph->builder, source->value, shape), source->known);
}

term *weights_of_type(generator *graph, kiln_dtype dtype, const kiln_shape *shape) {
  if (!kiln_shape_is_static(shape) || !fits(graph, shape)) return term_of_type(graph, dtype, shape);
  return new_constant(graph, &(kiln_type){dtype, *shape});
}

term *partner_of_type(generator *graph, kiln_dtype dtype, const kiln_shape *shape) {
  kiln_shape smaller = *shape;
  if (one_in(graph, 2)) return term_of_type(graph, dtype, shape);
  if (one_in(graph, 4)) smaller.rank = 0;
  for (int axis = 0; axis < smaller.rank; axis++) {
    if (one_in(graph, axis + 1 < smaller.rank ? 1 + pick(graph, 0, 1) : 3)) {
      smaller.sizes[axis] = fixed(graph, 1);
    }
  }
  return term_of_type(graph, dtype, &smaller);
}

static const kiln_size *new_symbol(generator *graph) {
  kiln_size_pool *sizes = &graph->module->sizes;
  const char *name = kiln_format(&graph->module->arena, "%c", 'a' + sizes->symbols.count);
  return kiln_size_symbol(sizes, name, 0, KILN_MAX_DIMENSION);
}

term *stretching_input(generator *graph, kiln_dtype dtype, const kiln_shape *shape, int axis) {
  int symbol = graph->module->sizes.symbols.count;
  if (graph->depth > 0 || symbol == MOST_SYMBOLS) return NULL;
  kiln_type type = {dtype, *shape};
  for (int i = 0; i < shape->rank; i++) {
    if (!kiln_size_is_constant(shape->sizes[i], NULL)) type.shape.sizes[i] = fixed(graph, 1);
  }
  type.shape.sizes[axis] = new_symbol(graph);
  for (int run = 0; run < RUN_COUNT; run++) {
    graph->symbols[run][symbol] =
        one_in(graph, 2) ? 1 : value_in_run(graph, shape->sizes[axis], run);
  }
  return new_input(graph, &type);
}

/* Graphs */

/* A production appears as often as it should be tried. */
static production *const productions[] = {
    unary_production,       unary_production,     function_production,    function_production,
    binary_production,      binary_production,    binary_production,      binary_production,
    binary_production,      division_production,  comparison_production,  select_production,
    cast_production,        cast_production,      bitcast_production,     reshape_production,
    reshape_production,     reshape_production,   transpose_production,   transpose_production,
    broadcast_production,   slice_production,     slice_production,       pad_production,
    concat_production,      concat_production,    gather_production,      scatter_production,
    reduce_production,      reduce_production,    reduce_production,      scan_production,
    ranking_production,     softmax_production,   dot_production,         dot_production,
    dot_production,         attention_production, convolution_production, convolution_production,
    convolution_production, window_production,    window_production,      if_production,
    switch_production,      while_production,
};

static production *const image_productions[] = {
    convolution_production, convolution_production, convolution_production, convolution_production,
    convolution_production, clamp_production,       clamp_production,       clamp_production,
    binary_production,      binary_production,      binary_production,      function_production,
    window_production,      reduce_production,      concat_production,      pad_production,
    slice_production,       dot_production,
};

static production *const sequence_productions[] = {
    dot_production,       dot_production,     dot_production,       attention_production,
    attention_production, clamp_production,   clamp_production,     binary_production,
    binary_production,    binary_production,  function_production,  reduce_production,
    softmax_production,   reshape_production, transpose_production, slice_production,
    concat_production,    select_production,  while_production,
};

static production *const correctly_rounded_productions[] = {
    unary_production,        binary_production,       binary_production,
    binary_production,       quotient_production,     quotient_production,
    root_production,         multiply_add_production, multiply_add_production,
    cancellation_production, comparison_production,   select_production,
    cast_production,         reshape_production,      transpose_production,
    broadcast_production,    slice_production,        pad_production,
    concat_production,       gather_production,       extreme_production,
    extreme_production,      scan_production,         ranking_production,
    picking_dot_production,  if_production,           switch_production,
    while_production,
};

static production *pick_production(generator *graph) {
  if (graph->numbers == ARBITRARY_NUMBERS)
    return RANDOM_ITEM(&graph->random, correctly_rounded_productions);
  if (graph->style == IMAGE_THEME) return RANDOM_ITEM(&graph->random, image_productions);
  if (graph->style == SEQUENCE_THEME) return RANDOM_ITEM(&graph->random, sequence_productions);
  return RANDOM_ITEM(&graph->random, productions);
}

/* [batch, height, width, channels] or [batch, heads, positions, features]. */
static term *term_of_network(generator *graph) {
  kiln_shape shape = {4};
  do {
    shape.sizes[0] = one_in(graph, 4) ? pick_size(graph) : fixed(graph, pick(graph, 1, 2));
    shape.sizes[1] =
        graph->style == IMAGE_THEME ? pick_size(graph) : fixed(graph, pick(graph, 1, 3));
    shape.sizes[2] = pick_size(graph);
    shape.sizes[3] = fixed(graph, pick_extent(graph));
  } while (!fits(graph, &shape));
  return term_of_type(graph, graph->usual_dtype, &shape);
}

static term *term_of_any_type(generator *graph) {
  if (graph->style != ANY_THEME) return term_of_network(graph);
  static const int ranks[] = {0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5};
  kiln_shape shape = {RANDOM_ITEM(&graph->random, ranks)};
  do {
    for (int axis = 0; axis < shape.rank; axis++) {
      shape.sizes[axis] = one_in(graph, 3) ? fixed(graph, pick(graph, 1, 3)) : pick_size(graph);
    }
  } while (!fits(graph, &shape));
  return term_of_type(graph, pick_dtype(graph), &shape);
}

/* Mostly the latest, since long chains are what fuses. */
static term *pick_operand(generator *graph) {
  int count = graph->terms.count;
  if (count == 0 || one_in(graph, 12)) return term_of_any_type(graph);
  return graph->terms.items[one_in(graph, 4) ? pick(graph, 0, count - 1) : count - 1];
}

void add_term(generator *graph) {
  for (;;) {
    term *operand = pick_operand(graph);
    term *result = operand != NULL ? pick_production(graph)(graph, operand) : NULL;
    if (result == NULL) continue;
    operand->is_used = true;
    KILN_APPEND(&graph->module->arena, &graph->terms, result);
    return;
  }
}

static void add_shared_symbol(generator *graph) {
  const kiln_size *symbol = new_symbol(graph);
  for (int run = 0; run < RUN_COUNT; run++) {
    graph->symbols[run][graph->shared_symbol_count] = pick_extent(graph);
  }
  graph->shared_symbol_count++;
  /* An input binds it, whatever else comes to mention it. */
  new_input(graph, &(kiln_type){KILN_BOOL, {1, {symbol}}});
}

void generate_graph(generator *graph, number_kind numbers, uint64_t seed, int term_count) {
  *graph = (generator){numbers, .random = {seed}, .usual_dtype = KILN_F32};
  kiln_raise_if_error(kiln_module_create(kiln_evaluate, &graph->module));
  kiln_arena *arena = &graph->module->arena;
  graph->builder.function = kiln_function_create(graph->module, "main");
  KILN_APPEND(arena, &graph->module->entries, graph->builder.function);
  if (one_in(graph, 3)) graph->style = one_in(graph, 2) ? IMAGE_THEME : SEQUENCE_THEME;
  bool is_network = graph->style != ANY_THEME;
  if (one_in(graph, is_network ? 8 : 3)) {
    kiln_dtype first = numbers == ARBITRARY_NUMBERS ? KILN_F16 : KILN_BOOL;
    graph->usual_dtype = (kiln_dtype)pick(graph, (int)first, KILN_F64);
  }
  graph->most_elements = one_in(graph, is_network ? 2 : 12) ? THREADED_ELEMENTS : USUAL_ELEMENTS;
  graph->allows_winograd = graph->style == IMAGE_THEME && one_in(graph, 3);
  graph->has_special_values = !graph->allows_winograd && one_in(graph, 3);
  for (int count = pick(graph, 0, 3); count > 0; count--) {
    add_shared_symbol(graph);
  }
  random_source choice_of_outputs = {~seed};
  for (int i = 0; i < term_count; i++) {
    add_term(graph);
  }
  for (int i = 0; i < graph->terms.count; i++) {
    term *result = graph->terms.items[i];
    if (!result->is_used || i + 1 == term_count) KILN_APPEND(arena, &graph->outputs, result);
    if (random_one_in(&choice_of_outputs, 10)) KILN_APPEND(arena, &graph->outputs, result);
  }
}
