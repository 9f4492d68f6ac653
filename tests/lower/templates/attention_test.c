/* Which graphs become attention. tests/python/test_attention.py checks the results. */
#include "tests/support/lowering.h"
#include "tests/support/passes.h"

#define TEXT(...) kiln_format(&empty_module()->arena, __VA_ARGS__)

#define PEAK "%p = reduce %s combiner=max axes=[2]; %d = sub %s, %p; %e = exp %d;"
#define SUM "%t = reduce %e combiner=add axes=[2];"
#define SOFTMAX PEAK SUM "%w = div %e, %t"
#define SCALED "%c = constant f32[]{0.125}; %s = mul %z, %c"
#define CAUSAL_MASK                                                                     \
  "%i = iota dtype=i64 axis=1 shape=[1,m,1]; %j = iota dtype=i64 axis=2 shape=[1,1,n];" \
  "%seen = less_equal %j, %i; %low = constant f32[]{-inf};"

static const char *model_of(const char *scores, const char *weights, const char *outputs) {
  return TEXT(
      "%%q = input f32[4,m,64]; %%k = input f32[4,64,n]; %%v = input f32[4,n,64];"
      "%%z = dot %%q, %%k dtype=f32; %s; %s; %%y = dot %%w, %%v dtype=f32; return %s",
      scores, weights, outputs);
}

static bool has_attention(const char *scores, const char *weights, const char *outputs) {
  return strstr(summarize(lower_for("avx2", model_of(scores, weights, outputs))), "attention") !=
         NULL;
}

static void a_softmax_between_dots_is_one_stage(void **state) {
  assert_string_equal(summarize(lower_for("avx2", model_of(SCALED, SOFTMAX, "%y"))),
                      "attention_parts attention");
  assert_true(has_attention("%s = tanh %z", SOFTMAX, "%y"));
  assert_true(has_attention(
      SCALED, PEAK SUM "%one = constant f32[]{1}; %r = div %one, %t; %w = mul %e, %r", "%y"));
}

static void other_weights_are_no_attention(void **state) {
  assert_false(
      has_attention(SCALED, PEAK "%t = reduce %e combiner=add axes=[1]; %w = div %e, %t", "%y"));
  assert_false(
      has_attention(SCALED, PEAK "%t = reduce %d combiner=add axes=[2]; %w = div %e, %t", "%y"));
  assert_false(has_attention(
      SCALED, PEAK SUM "%two = constant f32[]{2}; %r = div %two, %t; %w = mul %e, %r", "%y"));
  assert_false(has_attention(SCALED, SOFTMAX, "%y, %w"));
}

static bool has_attention_with_guard(const char *tested, const char *replacement) {
  const char *weights = TEXT(
      "%s %%u = div %%e, %%t; %%ok = equal %s, %s; %%r = constant f32[]{%s};"
      "%%w = select %%ok, %%u, %%r",
      PEAK SUM, tested, tested, replacement);
  return has_attention(SCALED, weights, "%y");
}

static void weights_may_have_their_nans_cleared(void **state) {
  assert_true(has_attention_with_guard("%u", "0"));
  assert_false(has_attention_with_guard("%u", "1"));
  assert_false(has_attention_with_guard("%e", "0"));
}

static bool takes_sizes(const char *rows, const char *keys, const char *score_heads) {
  const char *model = TEXT(
      "%%q = input f32[%s,%s,64]; %%k = input f32[%s,64,%s]; %%v = input f32[4,%s,64];"
      "%%s = dot %%q, %%k dtype=f32; %s; %%y = dot %%w, %%v dtype=f32; return %%y",
      score_heads, rows, score_heads, keys, keys, SOFTMAX);
  return strstr(summarize(lower_for("avx2", model)), "attention") != NULL;
}

static void small_or_repeated_work_stays_a_pipeline(void **state) {
  assert_true(takes_sizes("16", "32", "4"));
  assert_false(takes_sizes("16", "31", "4"));
  assert_false(takes_sizes("8", "32", "4"));
  assert_false(takes_sizes("16", "32", "1"));
  assert_false(has_attention("%c = tanh %z; %s = add %z, %c", SOFTMAX, "%y"));
}

static void a_position_mask_is_never_stored(void **state) {
  const kiln_schedule *schedule =
      lower_for("avx2", model_of(CAUSAL_MASK "%s = select %seen, %z, %low", SOFTMAX, "%y"));
  assert_string_equal(summarize(schedule), "attention_parts attention");
}

static int count_comparisons(const char *second_use) {
  const char *model = TEXT(
      "%%q = input f32[4,m,64]; %%k = input f32[4,64,n]; %%o = input f32[4,m,n]; %s"
      "%%z = dot %%q, %%k dtype=f32; %%g = neg %s; %%s = select %%seen, %%z, %%low;"
      "%%u = select %%seen, %%g, %%low; %%x = select %%seen, %%o, %%low; return %%s, %%u, %%x",
      CAUSAL_MASK, second_use);
  return count_nodes(after_pass(kiln_localize_masks, "", model), KILN_OP_LESS_EQUAL);
}

static void only_scores_get_a_mask_of_their_own(void **state) {
  assert_int_equal(count_comparisons("%z"), 3);
  assert_int_equal(count_comparisons("%o"), 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_softmax_between_dots_is_one_stage),
      cmocka_unit_test(other_weights_are_no_attention),
      cmocka_unit_test(weights_may_have_their_nans_cleared),
      cmocka_unit_test(small_or_repeated_work_stays_a_pipeline),
      cmocka_unit_test(a_position_mask_is_never_stored),
      cmocka_unit_test(only_scores_get_a_mask_of_their_own),
  };
  return RUN_TESTS(tests);
}
