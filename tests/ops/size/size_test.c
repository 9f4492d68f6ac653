#include "ops/size/size.h"

#include "base/integer.h"
#include "graph/text/parse_type.h"
#include "tests/support/ir.h"
#include "tests/support/random.h"

enum { SYMBOL_COUNT = 3, SAMPLE_COUNT = 24 };

/* Sizes over n and m, which are dimensions, lane from 0 to 7, and shift from -9 to 9. */
static kiln_type_parser start_parser(void) {
  kiln_module *module = empty_module();
  kiln_type_parser parser = {.module = module, .symbols = {&module->arena}};
  static const struct {
    const char *name;
    kiln_bounds bounds;
  } symbols[] = {{"n", {0, KILN_MAX_DIMENSION}},
                 {"lane", {0, 7}},
                 {"shift", {-9, 9}},
                 {"m", {0, KILN_MAX_DIMENSION}}};
  for (int i = 0; i < KILN_COUNT_OF(symbols); i++) {
    *kiln_map_name_slot(&parser.symbols, symbols[i].name) = (void *)kiln_size_symbol(
        &module->sizes, symbols[i].name, symbols[i].bounds.low, symbols[i].bounds.high);
  }
  return parser;
}

static const kiln_size *parse(kiln_type_parser *parser, const char *text) {
  parser->scanner = kiln_scanner_start(&parser->module->arena, text, strlen(text));
  return kiln_parse_size(parser);
}

static void equal_sizes_are_one_pointer(void **state) {
  static const char *const pairs[][2] = {
      {"(n+1)*(n-1)", "n*n-1"},
      {"n*m-m*n", "0"},
      {"floor(8*n+lane, 8)", "n"},
      {"floor(8*n+lane, 16)", "floor(n, 2)"},
      {"floor(floor(n, 2)+1, 3)", "floor(n+2, 6)"},
      {"floor(12*n*m+4*m, 4*m)", "3*n+1"},
      {"floor(-7, 2)", "-4"},
      {"floor(n, 0)", "0"},
      {"min(n-7*floor(n, 7), 6)", "n-7*floor(n, 7)"},
      {"max(floor(n, 16)-2*floor(n, 32), 1)", "1"},
      {"min(floor(n+1, 4), floor(n+3, 4)-1)", "floor(n+3, 4)-1"},
      {"min(n, m)", "min(m, n)"},
      {"min(n+1, n)", "n"},
      {"max(min(n, m), n)", "n"},
      {"broadcast(n, 1)", "n"},
      {"broadcast(n, 5)", "5"},
      {"broadcast(min(n, 512), n)", "n"},
      {"broadcast(broadcast(n, m), m)", "broadcast(m, n)"},
  };
  kiln_type_parser parser = start_parser();
  for (int i = 0; i < KILN_COUNT_OF(pairs); i++) {
    if (parse(&parser, pairs[i][0]) != parse(&parser, pairs[i][1])) fail_msg("%s", pairs[i][0]);
  }
}

static void slopes_exist_only_for_linear_symbols(void **state) {
  kiln_type_parser parser = start_parser();
  const kiln_size *lane = parse(&parser, "lane");
  assert_ptr_equal(kiln_size_slope(parse(&parser, "n*lane+2*lane+m"), lane), parse(&parser, "n+2"));
  assert_true(kiln_size_is(kiln_size_slope(parse(&parser, "floor(n, 2)"), lane), 0));
  assert_null(kiln_size_slope(parse(&parser, "lane*lane"), lane));
  assert_null(kiln_size_slope(parse(&parser, "floor(lane, 2)"), lane));
}

static void overflow_and_complexity_are_errors(void **state) {
  expect_invalid_ir("%x = input f32[9223372036854775807+1]", "overflows 64 bits");
  expect_invalid_ir("%x = input f32[n*n*n*n*n*n*n*n*n*n*n*n*n*n*n]", "too complex");
  kiln_type_parser parser = start_parser();
  int64_t value;
  assert_false(kiln_size_evaluate(parse(&parser, "n*n*n"), (int64_t[]){INT32_MAX}, &value));
}

/* A size, and what plain arithmetic gives for each sample of the symbols. */
typedef struct sampled_size {
  const kiln_size *size;
  int64_t values[SAMPLE_COUNT];
} sampled_size;

typedef struct sampler {
  kiln_size_pool *pool;
  random_source source;
  int64_t symbols[SAMPLE_COUNT][SYMBOL_COUNT];
} sampler;

static sampled_size random_leaf(sampler *state) {
  int64_t symbol = random_between(&state->source, 0, SYMBOL_COUNT + 1);
  int64_t constant = random_between(&state->source, -4, 12);
  bool is_symbol = symbol < SYMBOL_COUNT;
  sampled_size leaf = {is_symbol ? state->pool->symbols.items[symbol]
                                 : kiln_size_constant(state->pool, constant)};
  for (int i = 0; i < SAMPLE_COUNT; i++) {
    leaf.values[i] = is_symbol ? state->symbols[i][symbol] : constant;
  }
  return leaf;
}

static int64_t apply(kiln_size_function *function, int64_t left, int64_t right) {
  if (function == kiln_size_add) return left + right;
  if (function == kiln_size_subtract) return left - right;
  if (function == kiln_size_multiply) return left * right;
  if (function == kiln_size_min) return kiln_smaller(left, right);
  if (function == kiln_size_max) return kiln_larger(left, right);
  int64_t quotient = right > 0 ? kiln_floor_divide(left, right) : kiln_floor_divide(-left, -right);
  return function == kiln_size_floor_divide ? quotient : left - quotient * right;
}

static sampled_size random_size(sampler *state, int depth) {
  static kiln_size_function *const functions[] = {
      kiln_size_add,    kiln_size_subtract,     kiln_size_multiply,
      kiln_size_min,    kiln_size_max,          kiln_size_add,
      kiln_size_modulo, kiln_size_floor_divide, kiln_size_floor_divide};
  if (depth == 0) return random_leaf(state);
  kiln_size_function *function = RANDOM_ITEM(&state->source, functions);
  sampled_size left = random_size(state, depth - 1);
  sampled_size right = random_size(state, (int)random_between(&state->source, 0, depth / 2));
  bool divides = function == kiln_size_floor_divide || function == kiln_size_modulo;
  sampled_size result = {function(left.size, right.size)};
  for (int i = 0; i < SAMPLE_COUNT; i++) {
    if (divides && right.values[i] == 0) return left;
    result.values[i] = apply(function, left.values[i], right.values[i]);
  }
  return result;
}

static void check_samples(const sampler *state, const sampled_size *first,
                          const sampled_size *second) {
  bool is_at_most = kiln_size_is_at_most(first->size, second->size);
  for (int i = 0; i < SAMPLE_COUNT; i++) {
    int64_t value = 0;
    assert_true(kiln_size_evaluate(first->size, state->symbols[i], &value));
    assert_int_equal(value, first->values[i]);
    assert_true(first->size->bounds.low <= value && value <= first->size->bounds.high);
    assert_true(!is_at_most || value <= second->values[i]);
  }
}

static void values_bounds_proofs_and_text_agree_with_arithmetic(void **state) {
  kiln_type_parser parser = start_parser();
  seed_range seeds = chosen_seeds(5000);
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    sampler samples = {&parser.module->sizes, {seed}};
    for (int i = 0; i < SAMPLE_COUNT; i++) {
      samples.symbols[i][0] = random_between(&samples.source, 0, 40);
      samples.symbols[i][1] = random_between(&samples.source, 0, 7);
      samples.symbols[i][2] = random_between(&samples.source, -9, 9);
    }
    sampled_size first = random_size(&samples, 4);
    sampled_size second = random_size(&samples, 2);
    check_samples(&samples, &first, &second);
    assert_ptr_equal(parse(&parser, kiln_size_text(&parser.module->arena, first.size)), first.size);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(equal_sizes_are_one_pointer),
      cmocka_unit_test(slopes_exist_only_for_linear_symbols),
      cmocka_unit_test(overflow_and_complexity_are_errors),
      cmocka_unit_test(values_bounds_proofs_and_text_agree_with_arithmetic),
  };
  return RUN_TESTS(tests);
}
