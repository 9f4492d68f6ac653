/* Random forests of shared nodes, against a walk down one tree at a time. KILN_SEED and
   KILN_SEED_COUNT choose them. */
#include "ops/forest.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "kernels/crown.h"
#include "kernels/kernels.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

enum { USUAL_SEED_COUNT = 200 };

static kiln_arena arena;

typedef struct random_forest {
  kiln_forest_sizes sizes;
  kiln_attributes attributes;
  const kiln_forest_node *nodes;
  const kiln_tensor *thresholds;
  const kiln_tensor *values;
} random_forest;

static kiln_tensor *matrix(kiln_dtype dtype, int64_t rows, int64_t columns) {
  return kiln_tensor_within(&arena, dtype, 2, (int64_t[]){rows, columns});
}

/* They are often equal, and sometimes extreme. */
static kiln_tensor *random_keys(random_source *source, kiln_dtype dtype, int64_t rows,
                                int64_t columns) {
  kiln_tensor *keys = matrix(dtype, rows, columns);
  int64_t greatest = dtype == KILN_I32 ? INT32_MAX : INT64_MAX;
  const int64_t choices[] = {-greatest - 1, -2, -1, 0, 0, 1, 2, 3, greatest};
  for (int64_t i = 0; i < rows * columns; i++) {
    int64_t key = RANDOM_ITEM(source, choices);
    if (dtype == KILN_I32) ((int32_t *)keys->data)[i] = (int32_t)key;
    if (dtype == KILN_I64) ((int64_t *)keys->data)[i] = key;
  }
  return keys;
}

/* A node leads to those within `reach` before it, so a short reach makes deep trees. */
static const kiln_tensor *random_nodes(random_source *source, kiln_forest_sizes sizes) {
  kiln_tensor *table = matrix(KILN_I32, sizes.nodes, KILN_FOREST_FIELDS);
  int64_t reach = random_between(source, 1, sizes.nodes);
  for (int32_t i = 0; i < sizes.nodes; i++) {
    kiln_forest_node *node = (kiln_forest_node *)table->data + i;
    *node = (kiln_forest_node){(int32_t)random_between(source, 0, sizes.columns - 1),
                               {i, i},
                               (int32_t)random_between(source, 0, sizes.targets - sizes.width)};
    for (int way = 0; way < 2 && i >= sizes.leaves; way++) {
      node->next[way] = (int32_t)random_between(source, kiln_larger(i - reach, 0), i - 1);
    }
  }
  assert_true(kiln_is_forest(table, sizes));
  return table;
}

static random_forest grow(random_source *source, kiln_dtype dtype) {
  static const kiln_op combiners[] = {KILN_OP_ADD, KILN_OP_ADD, KILN_OP_MIN, KILN_OP_MAX};
  kiln_forest_sizes sizes = {.columns = random_between(source, 1, 40)};
  sizes.leaves = random_between(source, 1, 60);
  sizes.trees = random_between(source, 1, 20);
  sizes.nodes = sizes.leaves + sizes.trees + random_between(source, 0, 300);
  sizes.targets = random_one_in(source, 2) ? 1 : random_between(source, 2, 5);
  sizes.width = random_between(source, 1, sizes.targets);
  random_forest forest = {sizes,
                          {.combiner = RANDOM_ITEM(source, combiners), .groups = sizes.trees}};
  forest.attributes.nodes = random_nodes(source, sizes);
  forest.nodes = forest.attributes.nodes->data;
  kiln_tensor *thresholds = random_keys(source, dtype, sizes.nodes, 1);
  thresholds->rank = 1;
  forest.thresholds = thresholds;
  forest.values = matrix(KILN_F64, sizes.leaves, sizes.width);
  for (int64_t i = 0; i < sizes.leaves * sizes.width; i++) {
    ((double *)forest.values->data)[i] = random_real(source, -1, 1);
  }
  return forest;
}

/* The key of a column is at first + column * stride. */
static int64_t walk(const random_forest *forest, int64_t place, const kiln_tensor *keys,
                    int64_t first, int64_t stride) {
  while (place >= forest->sizes.leaves) {
    const kiln_forest_node *node = &forest->nodes[place];
    int64_t key = kiln_tensor_element(keys, first + node->column * stride).integer;
    place = node->next[key > kiln_tensor_element(forest->thresholds, place).integer];
  }
  return place;
}

static double total_of(const random_forest *forest, const kiln_tensor *rows, int64_t row,
                       int64_t target) {
  kiln_forest_sizes sizes = forest->sizes;
  kiln_op combiner = forest->attributes.combiner;
  double extreme = combiner == KILN_OP_MIN ? INFINITY : -INFINITY;
  double total = combiner == KILN_OP_ADD ? 0 : extreme;
  for (int64_t root = sizes.nodes - sizes.trees; root < sizes.nodes; root++) {
    int64_t leaf = walk(forest, root, rows, row * sizes.columns, 1);
    int64_t position = target - forest->nodes[leaf].first_target;
    if (position < 0 || position >= sizes.width) continue;
    double value = kiln_tensor_element(forest->values, leaf * sizes.width + position).real;
    if (combiner == KILN_OP_ADD) total += value;
    if (combiner == KILN_OP_MIN) total = fmin(total, value);
    if (combiner == KILN_OP_MAX) total = fmax(total, value);
  }
  return total;
}

/* Few rows and wide keys take the plain form, and the others the vectorized one. */
static void both_forms_give_the_bits_of_a_walk(void **state) {
  static const int64_t row_counts[] = {1, 9, 64, 65, 127, 300, 700};
  seed_range seeds = chosen_seeds(USUAL_SEED_COUNT);
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    random_source source = {seed};
    kiln_dtype dtype = random_one_in(&source, 4) ? KILN_I64 : KILN_I32;
    random_forest forest = grow(&source, dtype);
    int64_t count = RANDOM_ITEM(&source, row_counts);
    int64_t targets = forest.sizes.targets;
    kiln_tensor operands[] = {*random_keys(&source, dtype, count, forest.sizes.columns),
                              *forest.thresholds, *forest.values};
    kiln_tensor *result = matrix(KILN_F64, count, targets);
    kiln_call call = {{.op = KILN_OP_DECISION_FOREST, .attributes = &forest.attributes},
                      operands,
                      result,
                      .threads = {(int)random_between(&source, 0, 3)}};
    expect_success(kiln_run_primitive(&call));
    for (int64_t i = 0; i < count * targets; i++) {
      if (kiln_tensor_element(result, i).real ==
          total_of(&forest, &operands[0], i / targets, i % targets))
        continue;
      fail_msg("seed %" PRIu64 ": row %" PRId64 " differs", seed, i / targets);
    }
    kiln_arena_release(&arena);
  }
}

static void expect_sieve(kiln_sieve *sieve, uint64_t seed) {
  random_source source = {seed};
  random_forest forest = grow(&source, KILN_I32);
  int32_t root = (int32_t)forest.sizes.nodes - 1;
  kiln_crown crown;
  kiln_cut_crown(forest.nodes, forest.thresholds->data, (int32_t)forest.sizes.leaves, root, &crown);
  const kiln_tensor *keys = random_keys(&source, KILN_I32, forest.sizes.columns, KILN_TILE_ROWS);
  kiln_buffer *tile;
  expect_success(kiln_buffer_create(kiln_tensor_bytes(keys), &tile));
  uint32_t kept[KILN_TILE_ROWS];
  sieve(&crown, memcpy(tile->data, keys->data, tile->bytes), kept);
  kiln_buffer_release(tile);
  for (int row = 0; row < KILN_TILE_ROWS; row++) {
    int64_t reached = crown.exits[__builtin_ctz(kept[row])];
    assert_true(reached < forest.sizes.leaves || !crown.is_whole_tree);
    assert_int_equal(walk(&forest, reached, keys, row, KILN_TILE_ROWS),
                     walk(&forest, root, keys, row, KILN_TILE_ROWS));
  }
  kiln_arena_release(&arena);
}

static void each_width_that_runs_here_leads_a_row_on_its_way(void **state) {
  seed_range seeds = chosen_seeds(USUAL_SEED_COUNT);
  for (int i = 0; kiln_target_at(i) != NULL; i++) {
    if (!kiln_target_has(kiln_target_of_host(), kiln_target_at(i)->features)) continue;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
      expect_sieve(kiln_sieve_for(kiln_target_at(i)), seed);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(both_forms_give_the_bits_of_a_walk),
      cmocka_unit_test(each_width_that_runs_here_leads_a_row_on_its_way),
  };
  return RUN_TESTS(tests);
}
