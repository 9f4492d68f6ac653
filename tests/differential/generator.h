/* Random graphs that are valid and well conditioned at a few chosen sizes.

   A term is a value with what is known of its elements. A graph grows by one term at a time, which
   a production makes: it picks earlier terms, builds a few nodes on them, and gives NULL if what it
   picked does not suit it. The functions that take or give terms pass NULL along. */
#ifndef KILN_TESTS_DIFFERENTIAL_GENERATOR_H
#define KILN_TESTS_DIFFERENTIAL_GENERATOR_H

#include "graph/primitives.h"
#include "tests/differential/bounds.h"
#include "tests/support/random.h"

enum { RUN_COUNT = 3, MOST_SYMBOLS = 16 };

typedef struct term {
  kiln_value *value;
  bounds known;
  bool is_used;
  bool is_twin; /* An input with the same elements as the one before it. */
} term;

typedef KILN_LIST(term *) term_list;

/* Most graphs take any production. The others look like networks, to reach the tuned schedules. */
typedef enum theme { ANY_THEME, IMAGE_THEME, SEQUENCE_THEME } theme;

typedef enum number_kind {
  TAME_NUMBERS, /* As bounds.h has them. */
  /* Any floats, with masks and outliers among them. Only ops that round correctly are applied, so
     all results must match to the bit. */
  ARBITRARY_NUMBERS,
} number_kind;

typedef struct generator {
  number_kind numbers;
  random_source random;
  kiln_module *module;
  kiln_builder builder;
  int64_t symbols[RUN_COUNT][MOST_SYMBOLS]; /* Their values in each run. */
  int shared_symbol_count;                  /* Each later symbol is one stretching_input's. */
  theme style;
  kiln_dtype usual_dtype;
  int64_t most_elements;
  bool has_special_values;
  /* Winograd's form is never exact, so only some graphs have filters that it takes. */
  bool allows_winograd;
  int depth;       /* Of regions, and of the sides of switches. */
  term_list terms; /* What the next production may use. */
  term_list inputs;
  term_list outputs;
} generator;

/* The caller destroys the module, which holds everything. With fewer terms, the same seed gives the
   start of the same graph. */
void generate_graph(generator *graph, number_kind numbers, uint64_t seed, int term_count);

/* Fills a dense tensor with elements that keep within `known`. */
void fill_tensor(const generator *graph, random_source *random, bounds known,
                 const kiln_tensor *tensor);

/* For the productions */

typedef term *production(generator *graph, term *operand);

production unary_production, clamp_production, function_production, binary_production,
    division_production, comparison_production, select_production, cast_production,
    bitcast_production;
production reshape_production, transpose_production, broadcast_production, slice_production,
    pad_production, concat_production, gather_production, scatter_production;
production reduce_production, scan_production, ranking_production, softmax_production,
    dot_production, attention_production, convolution_production, window_production;
production if_production, switch_production, while_production;
production quotient_production, root_production, multiply_add_production, cancellation_production,
    extreme_production, picking_dot_production;

void add_term(generator *graph);

int pick(generator *graph, int low, int high);
bool one_in(generator *graph, int chances);
kiln_dtype pick_dtype(generator *graph);
kiln_op pick_op(generator *graph, kiln_dtype dtype, const kiln_op *ops, int count);
const kiln_size *pick_size(generator *graph);

/* The least and the greatest value of a size, over the runs. */
int64_t least_of(const generator *graph, const kiln_size *size);
int64_t most_of(const generator *graph, const kiln_size *size);
bool fits(const generator *graph, const kiln_shape *shape);

/* NULL if the value is too large or too inaccurate to use. */
term *make_term(generator *graph, kiln_value *value, bounds known);
term *number_like(generator *graph, const term *like, double number);

/* A value of exactly this type, new or old; and one that is only an elementwise operand for it. */
term *term_of_type(generator *graph, kiln_dtype dtype, const kiln_shape *shape);
term *partner_of_type(generator *graph, kiln_dtype dtype, const kiln_shape *shape);

/* A new constant if the shape is static, or else as term_of_type. */
term *weights_of_type(generator *graph, kiln_dtype dtype, const kiln_shape *shape);

/* Two new inputs with equal elements, which are elementwise operands for `like`. False in a region.
 */
bool twin_inputs(generator *graph, const term *like, term **out_twins);

/* An input whose size on `axis` is 1 in some runs, and that of `shape` in others. */
term *stretching_input(generator *graph, kiln_dtype dtype, const kiln_shape *shape, int axis);

term *apply_unary(generator *graph, kiln_op op, term *operand);
term *apply_binary(generator *graph, kiln_op op, term *left, term *right);
term *apply_cast(generator *graph, term *operand, kiln_dtype dtype);

static inline kiln_dtype dtype_of(const term *operand) {
  return operand->value->type.dtype;
}

static inline const kiln_shape *shape_of(const term *operand) {
  return &operand->value->type.shape;
}

static inline bool is_float(const term *operand) {
  return kiln_dtype_is(dtype_of(operand), KILN_KIND_FLOAT);
}

static inline bool is_exact(const term *operand) {
  return operand->known.error == 0;
}

static inline const kiln_size *fixed(const generator *graph, int64_t size) {
  return kiln_fixed_size(&graph->builder, size);
}

#endif
