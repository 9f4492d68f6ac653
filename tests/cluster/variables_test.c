#include "tests/support/clusters.h"

#define VARIABLES                                    \
  "variable u = f32[4]{1}; variable v = f32[4]{2}\n" \
  "%x = input f32[4]; %p = input bool[]\n"           \
  "%u = variable name=u; %v = variable name=v\n"

#define WRITE_THEN_READ(handle)                            \
  "%t = tanh %x; %done = assign %u, %t; %r = read " handle \
  " after=[%done] : f32[4]\n"                              \
  "%y = add %t, %r; return %y"

static const char *const ANY_SIZE = "--min_cluster_size=1";

static void a_read_of_a_known_write_is_forwarded(void **state) {
  expect_layout(ANY_SIZE, VARIABLES WRITE_THEN_READ("%u"), "{tanh reshape add} assign");
}

static void a_read_of_another_variable_is_hoisted(void **state) {
  expect_layout(ANY_SIZE, VARIABLES WRITE_THEN_READ("%v"), "read {tanh add} assign");
}

static void a_read_that_may_alias_stays_behind_the_write(void **state) {
  const char *text = VARIABLES "%h = select %p, %u, %v\n" WRITE_THEN_READ("%h");
  expect_layout(ANY_SIZE, text, "select {tanh} assign read {add}");
  expect_layout("--min_cluster_size=1 --disable_resource_variable_safety_checks_for_debugging",
                text, "select read {tanh add} assign");
}

static void a_write_that_may_alias_stops_forwarding(void **state) {
  expect_layout(ANY_SIZE,
                VARIABLES
                "%h = select %p, %u, %v; %first = assign %u, %x; %t = tanh %x\n"
                "%second = assign %h, %t after=[%first]; %r = read %u after=[%second] : f32[4]\n"
                "return %r",
                "select {tanh} assign assign read");
}

static void a_write_that_may_be_dead_is_not_forwarded(void **state) {
  expect_layout(ANY_SIZE,
                VARIABLES
                "%no, %yes = switch %x, %p; %done = assign %u, %yes\n"
                "%r = read %u : f32[4]; return %r",
                "switch assign read");
}

static void updates_of_several_variables_share_a_cluster(void **state) {
  expect_layout("",
                VARIABLES
                "%a = read %u : f32[4]; %b = add %a, %x; %first = assign %u, %b\n"
                "%c = read %v after=[%first] : f32[4]; %d = mul %c, %b; %second = assign %v, %d\n"
                "return %x",
                "read read {add mul} assign assign");
}

static void accesses_without_edges_keep_their_order(void **state) {
  expect_layout(ANY_SIZE,
                VARIABLES
                "%t = tanh %x; %e = erf %t; %r = read %u after=[%e] : f32[4]\n"
                "%done = assign %u, %t; return %r",
                "{tanh} erf read assign");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_read_of_a_known_write_is_forwarded),
      cmocka_unit_test(a_read_of_another_variable_is_hoisted),
      cmocka_unit_test(a_read_that_may_alias_stays_behind_the_write),
      cmocka_unit_test(a_write_that_may_alias_stops_forwarding),
      cmocka_unit_test(a_write_that_may_be_dead_is_not_forwarded),
      cmocka_unit_test(updates_of_several_variables_share_a_cluster),
      cmocka_unit_test(accesses_without_edges_keep_their_order),
  };
  return RUN_TESTS(tests);
}
