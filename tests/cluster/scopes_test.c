#include "tests/support/clusters.h"

static void different_scopes_never_merge(void **state) {
  expect_layout("",
                "%x = input f32[4]; %a = neg %x scope=\"a\"; %b = exp %a; %c = abs %b scope=\"a\"\n"
                "%d = sin %c scope=\"b\"; %e = cos %d; return %e",
                "{neg exp abs} {sin cos}");
}

#define PIPELINE(shared)                                            \
  "%x = input f32[64]; %c = constant f32[64]{3}\n" shared           \
  "\n"                                                              \
  "%a = add %x, %k; %b = tanh %a; %put = stage %b name=\"queue\"\n" \
  "%item = unstage name=\"queue\" : f32[64]; %d = add %item, %k; %y = tanh %d; return %y"

static void the_stages_of_a_pipeline_stay_apart(void **state) {
  expect_layout("", PIPELINE("%k = constant f32[64]{2}"), "{add tanh} stage unstage {add tanh}");
  expect_layout("", PIPELINE("%k = exp %c"), "{exp add tanh} stage unstage {add tanh}");
}

static void without_a_pipeline_a_shared_op_joins_its_users(void **state) {
  expect_layout("",
                "%x = input f32[64]; %item = input f32[64]; %c = constant f32[64]{3}; %k = exp %c\n"
                "%a = add %x, %k; %b = tanh %a; %d = add %item, %k; %y = tanh %d; return %b, %y",
                "{exp add tanh add tanh}");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(different_scopes_never_merge),
      cmocka_unit_test(the_stages_of_a_pipeline_stay_apart),
      cmocka_unit_test(without_a_pipeline_a_shared_op_joins_its_users),
  };
  return RUN_TESTS(tests);
}
