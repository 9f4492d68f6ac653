#include "tests/support/clusters.h"

static void arguments_are_grouped_and_never_returned(void **state) {
  expect_ir(clustered("",
                      "variable v = i64[1]{1}\n"
                      "%x = input i64[n]; %h = variable name=v; %v = read %h : i64[1]\n"
                      "%s = sizes dtype=i64 shape=[1] elements=[n]\n"
                      "%a = add %v, %x; %b = mul %a, %x; %c = sub %b, %s; return %c, %x, %c"),
            "variable v = i64[1]{1}\n"
            "%x = input i64[n]; %h = variable name=v\n"
            "%v = read %h outside=\"variables are read before a cluster runs\" : i64[1]\n"
            "%y = cluster %x, %v : i64[n] {\n"
            "  %tensor = input i64[n]; %variable = input i64[1]\n"
            "  %s = sizes dtype=i64 shape=[1] elements=[n]\n"
            "  %a = add %variable, %tensor; %b = mul %a, %tensor; %c = sub %b, %s; return %c\n"
            "}\n"
            "return %y, %x, %y");
}

static void each_body_copies_its_constants(void **state) {
  expect_ir(clustered("--min_cluster_size=1",
                      "%x = input f32[4]; %k = constant f32[]{2}\n"
                      "%a = add %x, %k; %b = mul %x, %k; return %a, %b"),
            "%x = input f32[4]\n"
            "%a = cluster %x : f32[4] {\n"
            "  %v = input f32[4]; %k = constant f32[]{2}; %r = add %v, %k; return %r\n"
            "}\n"
            "%b = cluster %x : f32[4] {\n"
            "  %v = input f32[4]; %k = constant f32[]{2}; %r = mul %v, %k; return %r\n"
            "}\n"
            "return %a, %b");
}

static void a_size_needs_no_tensor_to_leave_a_cluster(void **state) {
  expect_layout("--min_cluster_size=1",
                "%x = input f32[n]; %a = neg %x; %s = sizes dtype=i64 shape=[1] elements=[n]\n"
                "%u = erf %a; %f = cast %s dtype=f32; %y = add %f, %u; return %y",
                "{neg} erf {cast add}");
}

static void reshapes_alone_make_no_cluster(void **state) {
  expect_layout("--min_cluster_size=0",
                "%x = input f32[4]; %a = reshape %x shape=[2,2]; %b = reshape %a shape=[1,4]\n"
                "return %b",
                "reshape reshape");
}

static void a_reshape_that_would_alias_is_evicted(void **state) {
#define RESHAPES                                                                  \
  "%x = input f32[4]; %a = reshape %x shape=[2,2]; %b = reshape %a shape=[1,4]\n" \
  "%c = neg %b; %d = exp %c; %e = reshape %d shape=[4]\n"
  expect_layout("", RESHAPES "return %e", "{reshape reshape neg exp reshape}");
  expect_layout("", RESHAPES "return %e, %b", "reshape reshape {neg exp reshape}");
  expect_layout("", RESHAPES "return %e, %d", "{reshape reshape neg exp} reshape");
}

static void requirements_stay_with_the_outer_function(void **state) {
  const kiln_function *entry =
      clustered("",
                "%x = input f32[n]; %a = reshape %x shape=[2,2]; %b = neg %a; %c = exp %b\n"
                "return %c")
          ->entries.items[0];
  assert_int_equal(entry->requirements.count, 1);
  assert_int_equal(entry->outputs.items[0]->node->regions.items[0]->requirements.count, 0);
}

static void clusters_are_numbered_by_their_first_member(void **state) {
  const kiln_function *entry =
      clustered("",
                "%x = input f32[4]; %a = neg %x; %b = sin %x; %c = cos %b; %u = erf %c\n"
                "%d = add %a, %u; return %d, %c")
          ->entries.items[0];
  assert_string_equal(entry->outputs.items[0]->node->regions.items[0]->name, "cluster_0");
  assert_string_equal(entry->outputs.items[1]->node->regions.items[0]->name, "cluster_1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(arguments_are_grouped_and_never_returned),
      cmocka_unit_test(each_body_copies_its_constants),
      cmocka_unit_test(a_size_needs_no_tensor_to_leave_a_cluster),
      cmocka_unit_test(reshapes_alone_make_no_cluster),
      cmocka_unit_test(a_reshape_that_would_alias_is_evicted),
      cmocka_unit_test(requirements_stay_with_the_outer_function),
      cmocka_unit_test(clusters_are_numbered_by_their_first_member),
  };
  return RUN_TESTS(tests);
}
