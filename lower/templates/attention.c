/* The attention template. A task is a tile of queries of one head, and takes all keys. */
#include "base/integer.h"
#include "lower/strategy/attention_nodes.h"
#include "lower/templates/attention_parts.h"
#include "lower/templates/templates.h"

enum { TILE_REGISTERS = 2 };

static const double EVEN_ODDS = 0.5;

static bool is_attention(const kiln_node *node) {
  return node->op == KILN_OP_ATTENTION;
}

/* The stage's data is the number of queries in a tile. */
static void fuse_attention(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage *stage) {
  int tile_rows = TILE_REGISTERS * kiln_float_lanes(fusion->target);
  stage->data = kiln_arena_copy(fusion->scratch, &tile_rows, 1, sizeof tile_rows);
  stage->reads.operand_count -= KILN_ATTENTION_EXPRESSIONS;
}

static int tile_rows_of(const kiln_stage *stage) {
  return *(const int *)stage->data;
}

static kiln_tasks attention_tasks(const kiln_stage *stage) {
  kiln_shape shape = kiln_stage_domain(stage);
  shape.rank--;
  shape.sizes[shape.rank - 1] =
      kiln_size_ceil_over(shape.sizes[shape.rank - 1], tile_rows_of(stage));
  return (kiln_tasks){shape};
}

/* Whether the heads along the last axis before the rows all read the same keys and values. */
static bool heads_share_keys(const kiln_node *node) {
  int axis = kiln_rank(node->results) - 3;
  return axis >= 0 && kiln_size_is(kiln_dimension(kiln_operand(node, KILN_KEYS), axis), 1) &&
         kiln_size_is(kiln_dimension(kiln_operand(node, KILN_VALUES), axis), 1);
}

/* As many as a tile has room for, unless that would leave threads without work. */
static const kiln_size *count_heads_together(kiln_emitter *emitter, int axis,
                                             const kiln_size *rows) {
  const kiln_size *one = kiln_fixed_index(emitter, 1);
  const kiln_size *room = kiln_fixed_index(emitter, tile_rows_of(emitter->stage));
  const kiln_size *fitting = kiln_size_floor_divide(room, kiln_size_max(rows, one));
  kiln_shape shape = kiln_index_shape(emitter, &emitter->stage->anchor->results[0].type.shape);
  const kiln_size *all_heads = kiln_shape_product(&emitter->indices, &shape, 0, axis + 1);
  const kiln_size *share =
      kiln_size_ceil_over(all_heads, kiln_larger(emitter->fusion->target->thread_count, 1));
  return kiln_size_max(kiln_size_min(fitting, share), one);
}

/* Heads that share their keys go together, so that the keys are read once. The task of the first
   head does the work of all. */
static void compute_few_rows(kiln_emitter *emitter, const kiln_attention_stack *stack,
                             const kiln_index *first, const kiln_size *rows) {
  const kiln_node *node = emitter->stage->anchor;
  const kiln_size *one = kiln_fixed_index(emitter, 1);
  if (!heads_share_keys(node)) {
    kiln_emit_attention_rows(emitter, stack, first, one);
    return;
  }
  int axis = first->rank - 3;
  const kiln_size *together = count_heads_together(emitter, axis, rows);
  const kiln_size *heads = kiln_index_of_size(emitter, kiln_dimension(node->results, axis));
  const kiln_size *heads_left = kiln_size_subtract(heads, first->sizes[axis]);
  kiln_instruction *is_first =
      kiln_emit_less(emitter, kiln_size_modulo(first->sizes[axis], together), one);
  kiln_open_if(emitter->loops, is_first, EVEN_ODDS);
  kiln_emit_attention_rows(emitter, stack, first, kiln_size_min(heads_left, together));
  kiln_close_if(emitter->loops, NULL);
}

static kiln_attention_stack reserve_stack(kiln_emitter *emitter) {
  int64_t queries = tile_rows_of(emitter->stage);
  int64_t totals = queries * (kiln_feature_count(emitter->stage->anchor, KILN_VALUES) + 1);
  kiln_attention_stack stack;
  stack.peaks =
      kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL, queries * (int64_t)sizeof(float));
  stack.totals =
      kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL, totals * (int64_t)sizeof(double));
  return stack;
}

static void compute_task(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                         const kiln_index *index) {
  int tile_rows = tile_rows_of(emitter->stage);
  int row_axis = index->rank - 1;
  kiln_index first = *index;
  first.sizes[row_axis] = kiln_size_times(first.sizes[row_axis], tile_rows);
  kiln_shape_append(&first, kiln_fixed_index(emitter, 0));
  kiln_attention_stack stack = reserve_stack(emitter);

  const kiln_size *rows =
      kiln_index_of_size(emitter, kiln_dimension(emitter->stage->anchor->results, row_axis));
  int few_rows = tile_rows / 2;
  if (rows->bounds.low > few_rows) {
    kiln_emit_attention_tile(emitter, &stack, &first, tile_rows);
  } else if (rows->bounds.high <= few_rows) {
    compute_few_rows(emitter, &stack, &first, rows);
  } else {
    kiln_open_if(emitter->loops, kiln_emit_less(emitter, kiln_fixed_index(emitter, few_rows), rows),
                 EVEN_ODDS);
    kiln_emit_attention_tile(emitter, &stack, &first, tile_rows);
    kiln_open_else(emitter->loops, NULL);
    compute_few_rows(emitter, &stack, &first, rows);
    kiln_close_if(emitter->loops, NULL);
  }
}

static void emit_attention(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, compute_task);
}

/* The products of one query. */
static const kiln_size *count_row_products(const kiln_node *node) {
  int64_t features = kiln_feature_count(node, KILN_QUERIES) + kiln_feature_count(node, KILN_VALUES);
  return kiln_size_times(kiln_key_count(node), features);
}

/* A tile takes as long however few of its lanes have queries. */
static const kiln_size *attention_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  kiln_shape tiles = attention_tasks(stage).shape;
  const kiln_size *rows =
      kiln_size_times(kiln_shape_count(&fusion->module->sizes, &tiles), tile_rows_of(stage));
  const kiln_size *products = kiln_size_multiply(rows, count_row_products(stage->anchor));
  int64_t ticks = kiln_ticks_of(fusion->target->costs->element.product);
  return kiln_cycles_with_anchor(fusion, stage, kiln_size_times(products, ticks));
}

static const kiln_size *attention_flops(const kiln_fusion *fusion, const kiln_stage *stage) {
  kiln_shape domain = kiln_stage_domain(stage);
  const kiln_size *rows = kiln_shape_product(&fusion->module->sizes, &domain, 0, domain.rank - 1);
  return kiln_size_times(kiln_size_multiply(rows, count_row_products(stage->anchor)), 2);
}

/* The one nest loops over all tasks, and leaves the vectors to the template. */
static void offer_nests(const kiln_fusion *fusion, const kiln_stage *stage,
                        kiln_nest_search *search) {
  kiln_offer_nest(search, (kiln_nest){attention_tasks(stage).shape.rank, 1});
}

const kiln_template kiln_attention_template = {
    .name = "attention",
    .matches = is_attention,
    .fuse = fuse_attention,
    .sums_products = is_attention,
    .tasks = attention_tasks,
    .cycles = attention_cycles,
    .flops = attention_flops,
    .offer_nests = offer_nests,
    .emit = emit_attention,
};
