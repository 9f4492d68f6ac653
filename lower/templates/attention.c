/* The two templates of attention. In the first, a task is a tile of queries of one head, and takes
   all keys. If the queries are few, it only merges the work of the second, whose task is one part
   of the keys: see strategy/attention_nodes.h. */
#include "base/integer.h"
#include "lower/strategy/attention_nodes.h"
#include "lower/templates/attention_common.h"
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

  const kiln_size *rows = kiln_index_of_size(emitter, kiln_query_count(emitter->stage->anchor));
  int few_rows = kiln_few_queries(emitter->fusion->target);
  if (rows->bounds.low > few_rows) {
    kiln_emit_attention_tile(emitter, &stack, &first, tile_rows);
  } else if (rows->bounds.high <= few_rows) {
    kiln_emit_attention_merge(emitter, &first);
  } else {
    kiln_open_if(emitter->loops, kiln_emit_less(emitter, kiln_fixed_index(emitter, few_rows), rows),
                 EVEN_ODDS);
    kiln_emit_attention_tile(emitter, &stack, &first, tile_rows);
    kiln_open_else(emitter->loops, NULL);
    kiln_emit_attention_merge(emitter, &first);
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

/* 1 if the queries are many, else 0. */
static const kiln_size *are_many(const kiln_fusion *fusion, const kiln_node *node) {
  const kiln_size *rows = kiln_query_count(node);
  return kiln_size_min(kiln_size_floor_over(rows, kiln_few_queries(fusion->target) + 1),
                       kiln_size_constant(rows->pool, 1));
}

static const kiln_size *count_heads(const kiln_fusion *fusion, const kiln_stage *stage) {
  kiln_shape domain = kiln_stage_domain(stage);
  return kiln_shape_product(&fusion->module->sizes, &domain, 0, domain.rank - 2);
}

/* `rows` are those of one head. */
static const kiln_size *count_products(const kiln_fusion *fusion, const kiln_stage *stage,
                                       const kiln_size *rows) {
  return kiln_size_multiply(kiln_size_multiply(count_heads(fusion, stage), rows),
                            count_row_products(stage->anchor));
}

/* The queries of one head that the stage takes through keys. It has all of them, or none. */
static const kiln_size *count_own_rows(const kiln_fusion *fusion, const kiln_stage *stage) {
  const kiln_size *rows = kiln_query_count(stage->anchor);
  const kiln_size *many =
      kiln_size_min(rows, kiln_size_times(are_many(fusion, stage->anchor), KILN_MAX_DIMENSION));
  return is_attention(stage->anchor) ? many : kiln_size_subtract(rows, many);
}

static const kiln_size *cycles_of_products(const kiln_fusion *fusion, const kiln_stage *stage,
                                           const kiln_size *rows) {
  int64_t ticks = kiln_ticks_of(fusion->target->costs->element.product);
  return kiln_cycles_with_anchor(fusion, stage,
                                 kiln_size_times(count_products(fusion, stage, rows), ticks));
}

/* A tile takes as long however few of its lanes have queries. */
static const kiln_size *attention_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  const kiln_size *tiles = kiln_size_ceil_over(count_own_rows(fusion, stage), tile_rows_of(stage));
  return cycles_of_products(fusion, stage, kiln_size_times(tiles, tile_rows_of(stage)));
}

static const kiln_size *attention_flops(const kiln_fusion *fusion, const kiln_stage *stage) {
  return kiln_size_times(count_products(fusion, stage, count_own_rows(fusion, stage)), 2);
}

/* The one nest loops over all tasks, and leaves the vectors to the template. */
static void offer_nests(const kiln_fusion *fusion, const kiln_stage *stage,
                        kiln_nest_search *search) {
  kiln_offer_nest(search, (kiln_nest){kiln_stage_tasks(stage).shape.rank, 1});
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

/* Parts */

static bool is_attention_parts(const kiln_node *node) {
  return node->op == KILN_OP_ATTENTION_PARTS;
}

/* Whether the heads along the last axis before the rows all read the same keys and values. */
static bool heads_share_keys(const kiln_node *node) {
  int axis = kiln_rank(node->results) - 3;
  return axis >= 0 && kiln_size_is(kiln_dimension(kiln_operand(node, KILN_KEYS), axis), 1) &&
         kiln_size_is(kiln_dimension(kiln_operand(node, KILN_VALUES), axis), 1);
}

/* Such heads go together, as many as the stack has room for, so that the keys are read once. */
static const kiln_size *count_heads_together(const kiln_stage *stage) {
  const kiln_size *rows = kiln_query_count(stage->anchor);
  const kiln_size *one = kiln_size_constant(rows->pool, 1);
  const kiln_size *room = kiln_size_constant(rows->pool, tile_rows_of(stage));
  return kiln_size_max(kiln_size_floor_divide(room, kiln_size_max(rows, one)), one);
}

static kiln_tasks parts_tasks(const kiln_stage *stage) {
  kiln_shape shape = kiln_stage_domain(stage);
  int last = --shape.rank - 1;
  shape.sizes[last] = kiln_part_count(stage->anchor->results);
  if (heads_share_keys(stage->anchor)) {
    const kiln_size *together = count_heads_together(stage);
    const kiln_size *padded = kiln_size_plus(kiln_size_add(shape.sizes[last - 1], together), -1);
    shape.sizes[last - 1] = kiln_size_floor_divide(padded, together);
  }
  return (kiln_tasks){shape};
}

static void compute_part(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                         const kiln_index *index) {
  const kiln_node *node = emitter->stage->anchor;
  int row_axis = index->rank - 1;
  kiln_index first = *index;
  first.sizes[row_axis] = kiln_fixed_index(emitter, 0);
  kiln_shape_append(&first, kiln_fixed_index(emitter, 0));
  const kiln_size *head_count = kiln_fixed_index(emitter, 1);
  if (heads_share_keys(node)) {
    const kiln_size **head = &first.sizes[row_axis - 1];
    const kiln_size *together = kiln_index_of_size(emitter, count_heads_together(emitter->stage));
    const kiln_size *heads =
        kiln_index_of_size(emitter, kiln_dimension(node->results, row_axis - 1));
    *head = kiln_index_symbol(emitter, kiln_size_multiply(*head, together), heads);
    head_count = kiln_size_min(kiln_size_subtract(heads, *head), together);
  }
  kiln_attention_stack stack = reserve_stack(emitter);
  kiln_emit_attention_rows(emitter, &stack, &first, head_count, index->sizes[row_axis]);
}

static void emit_parts(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, compute_part);
}

/* With few queries, the time goes into reading each key and value. */
static const kiln_size *parts_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  enum { PRODUCTS_LIKE_A_READ = 8 };
  const kiln_size *rows = kiln_size_times(count_own_rows(fusion, stage), PRODUCTS_LIKE_A_READ);
  return cycles_of_products(fusion, stage, rows);
}

const kiln_template kiln_attention_parts_template = {
    .name = "attention_parts",
    .matches = is_attention_parts,
    .fuse = fuse_attention,
    .sums_products = is_attention_parts,
    .tasks = parts_tasks,
    .cycles = parts_cycles,
    .flops = attention_flops,
    .offer_nests = offer_nests,
    .emit = emit_parts,
};
