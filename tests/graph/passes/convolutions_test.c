/* The rewrites of strided convolutions, against the C kernels on small whole numbers. */
#include "tests/support/passes.h"
#include "tests/support/random.h"

static const char *random_literal(kiln_arena *arena, random_source *source, int64_t count) {
  kiln_text text = {arena};
  for (int64_t i = 0; i < count; i++) {
    kiln_text_print(&text, "%s%d", i == 0 ? "" : ",", (int)random_between(source, -9, 9));
  }
  return text.bytes;
}

/* A node of two spatial axes on constants, with any offsets and result sizes. */
static const char *random_graph(kiln_op op, uint64_t seed) {
  kiln_arena *arena = &empty_module()->arena;
  random_source source = {seed};
  int sizes[2];
  int strides[2];
  int taps[2];
  int dilations[2];
  int offsets[2];
  int shape[2];
  for (int i = 0; i < 2; i++) {
    sizes[i] = (int)random_between(&source, 1, 5);
    strides[i] = (int)random_between(&source, op == KILN_OP_CONVOLUTION ? 2 : 1, 3);
    int extra = (int)random_between(&source, op == KILN_OP_CONVOLUTION ? 1 : 0, 6);
    taps[i] = strides[i] + extra;
    bool is_dilated = op != KILN_OP_CONVOLUTION && random_between(&source, 0, 2) == 0;
    dilations[i] = is_dilated ? strides[i] * (int)random_between(&source, 1, 3) : 1;
    offsets[i] = (int)random_between(&source, 0, (int64_t)(taps[i] - 1) * dilations[i]);
    shape[i] = (int)random_between(&source, 0, 9);
  }
  int groups = op == KILN_OP_CONVOLUTION ? 1 : (int)random_between(&source, 1, 2);
  const char *input = random_literal(arena, &source, 4L * sizes[0] * sizes[1]);
  const char *filter = random_literal(arena, &source, 8L / groups * taps[0] * taps[1]);
  return kiln_format(arena,
                     "%%x = constant f32[2,%d,%d,2]{%s}; %%w = constant f32[%d,%d,%d,4]{%s}; "
                     "%%r = %s %%x, %%w dtype=f32 groups=%d dilations=[%d,%d] strides=[%d,%d] "
                     "offsets=[%d,%d] shape=[%d,%d]; return %%r",
                     sizes[0], sizes[1], input, taps[0], taps[1], 2 / groups, filter,
                     kiln_op_name(op), groups, dilations[0], dilations[1], strides[0], strides[1],
                     offsets[0], offsets[1], shape[0], shape[1]);
}

static const kiln_tensor *result_of(const kiln_module *module) {
  const kiln_tensor *literal = kiln_literal(module->entries.items[0]->outputs.items[0]);
  assert_non_null(literal);
  return literal;
}

static bool rewrite_then_fold(kiln_optimizer *optimizer) {
  assert_true(kiln_expand_transposed_convolutions(optimizer) || kiln_unstride_stems(optimizer));
  return kiln_fold_constant_nodes(optimizer);
}

static void expect_same_result(kiln_pass *pass, const char *flags, const char *text) {
  const kiln_tensor *expected = result_of(after_pass(kiln_fold_constant_nodes, "", text));
  const kiln_tensor *actual = result_of(after_pass(pass, flags, text));
  for (int64_t i = 0; i < kiln_tensor_count(expected); i++) {
    assert_true(kiln_tensor_element(actual, i).real == kiln_tensor_element(expected, i).real);
  }
}

static void expect_same_results(kiln_op op) {
  seed_range seeds = chosen_seeds(200);
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    expect_same_result(rewrite_then_fold, "--space_to_depth", random_graph(op, seed));
  }
}

static void a_transposed_convolution_keeps_its_result(void **state) {
  expect_same_results(KILN_OP_TRANSPOSED_CONVOLUTION);
}

static void a_stem_keeps_its_result(void **state) {
  expect_same_results(KILN_OP_CONVOLUTION);
}

static bool fires(kiln_pass *pass, const char *flags, const char *filter, const char *node) {
  const char *text = kiln_format(&empty_module()->arena,
                                 "%%x = input f32[1,n,2]; %%y = input f32[1,n,8]; %%w = %s; "
                                 "%%r = %s dtype=f32 offsets=[1] shape=[2*n]; return %%r",
                                 filter, node);
  return count_nodes(after_pass(pass, flags, text), KILN_OP_RESHAPE) > 0;
}

static bool expands_on_codes(const char *input, const char *scale) {
  const char *text = kiln_format(
      &empty_module()->arena,
      "%s; %%c = constant i8[3,2,2]{1}; %%f = cast %%c dtype=f32; %%s = constant f32[%s]{2,3};"
      "%%w = mul %%f, %%s; %%r = transposed_convolution %%x, %%w dtype=f32 groups=1 strides=[2] "
      "dilations=[1] offsets=[1] shape=[2*n]; return %%r",
      input, scale);
  return count_nodes(after_pass(kiln_expand_quantized_transposed_convolutions, "", text),
                     KILN_OP_CONVOLUTION) == 2;
}

static void codes_are_rearranged_if_they_can_be_multiplied_as_integers(void **state) {
  const char *quantized = "%b = input u8[1,n,2]; %x = cast %b dtype=f32";
  assert_true(expands_on_codes(quantized, "1,1,2"));
  assert_false(expands_on_codes(quantized, "1,2,1"));
  assert_false(expands_on_codes("%x = input f32[1,n,2]", "1,1,2"));
}

static bool expand_codes_then_fold(kiln_optimizer *optimizer) {
  assert_true(kiln_expand_quantized_transposed_convolutions(optimizer));
  return kiln_fold_constant_nodes(optimizer);
}

static void each_phase_of_each_group_keeps_its_scale(void **state) {
  const char *text =
      "%b = constant u8[1,2,2]{1,2,3,5}; %x = cast %b dtype=f32;"
      "%c = constant i8[2,1,4]{1,2,3,4,5,6,7,8}; %f = cast %c dtype=f32;"
      "%s = constant f32[1,1,4]{2,3,5,7}; %w = mul %f, %s;"
      "%r = transposed_convolution %x, %w dtype=f32 groups=2 strides=[2] dilations=[1] "
      "offsets=[0] shape=[4]; return %r";
  expect_same_result(expand_codes_then_fold, "", text);
}

static void near_misses_stay(void **state) {
  kiln_pass *expand = kiln_expand_transposed_convolutions;
  const char *four = "constant f32[4,2,2]{1}";
  const char *transposed = "transposed_convolution %x, %w groups=1 strides=[2] dilations=[1]";
  assert_true(fires(expand, "", four, transposed));
  assert_false(fires(expand, "--contractions=onednn", four, transposed));
  assert_false(fires(expand, "", "constant f32[1,2,2]{1}", transposed));
  assert_false(fires(expand, "", "input f32[4,2,2]", transposed));
  assert_false(
      fires(expand, "", four, "transposed_convolution %x, %w groups=1 strides=[2] dilations=[3]"));
  assert_true(fires(expand, "", "input f32[4,1,2]",
                    "transposed_convolution %x, %w groups=2 strides=[2] dilations=[1]"));
  assert_true(fires(expand, "", "constant f32[4,1,2]{1}",
                    "transposed_convolution %x, %w groups=2 strides=[2] dilations=[1]"));

  kiln_pass *block = kiln_unstride_stems;
  const char *on = "--space_to_depth";
  const char *stem = "convolution %x, %w groups=1 strides=[2] dilations=[1]";
  assert_true(fires(block, on, four, stem));
  assert_false(fires(block, "--space_to_depth=false", four, stem));
  assert_false(fires(block, on, four, "convolution %x, %w groups=1 strides=[1] dilations=[1]"));
  assert_false(fires(block, on, "constant f32[4,1,2]{1}",
                     "convolution %x, %w groups=2 strides=[2] dilations=[1]"));
  assert_false(fires(block, on, "constant f32[4,8,2]{1}",
                     "convolution %y, %w groups=1 strides=[2] dilations=[1]"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_transposed_convolution_keeps_its_result),
      cmocka_unit_test(a_stem_keeps_its_result),
      cmocka_unit_test(codes_are_rearranged_if_they_can_be_multiplied_as_integers),
      cmocka_unit_test(each_phase_of_each_group_keeps_its_scale),
      cmocka_unit_test(near_misses_stay),
  };
  return RUN_TESTS(tests);
}
