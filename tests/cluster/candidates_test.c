#include "tests/support/clusters.h"

static const char SIX_TANHS[] =
    "%x = input f32[4]; %a = tanh %x; %b = tanh %a; %c = tanh %b\n"
    "%d = tanh %c; %e = tanh %d; %f = tanh %e; return %f";

static const char SOURCED[] =
    "%x = input f32[4]\n"
    "%a = neg %x origins=[Neg \"a\"]\n"
    "%b = exp %a origins=[Softmax \"b\"]\n"
    "%c = abs %b origins=[Softmax \"b\", Abs \"c\"]\n"
    "return %c";

static const char *reason_of(const kiln_module *module, kiln_op op) {
  const kiln_node_list *nodes = &module->entries.items[0]->nodes;
  for (int i = 0; i < nodes->count; i++) {
    if (nodes->items[i]->op == op) return nodes->items[i]->outside;
  }
  return "no such node";
}

static void an_op_without_a_lowering_splits_a_chain(void **state) {
  const char *text =
      "%x = input f32[4]; %a = tanh %x; %b = tanh %a; %u = erf %b; %c = tanh %u; %d = tanh %c\n"
      "return %d";
  expect_layout("", text, "{tanh tanh} erf {tanh tanh}");
  assert_string_equal(reason_of(clustered("", text), KILN_OP_ERF), "it has no lowering");
}

static void sizes_are_limited(void **state) {
  expect_layout("--max_cluster_size=3", SIX_TANHS, "{tanh tanh tanh} {tanh tanh tanh}");
  expect_layout("--max_cluster_size=5", SIX_TANHS, "{tanh tanh tanh tanh tanh} tanh");
  expect_layout("--max_cluster_size=0 --min_cluster_size=0", SIX_TANHS,
                "tanh tanh tanh tanh tanh tanh");
  expect_layout("--min_cluster_size=6", SIX_TANHS, "{tanh tanh tanh tanh tanh tanh}");
  assert_string_equal(reason_of(clustered("--min_cluster_size=7", SIX_TANHS), KILN_OP_TANH),
                      "its cluster would be of size 6, and --min_cluster_size is 7");
}

static void fuel_takes_the_first_candidates(void **state) {
  expect_layout("--clustering_fuel=4", SIX_TANHS, "{tanh tanh tanh tanh} tanh tanh");
  expect_layout("--clustering_fuel=0", SIX_TANHS, "tanh tanh tanh tanh tanh tanh");
}

static void op_lists_name_source_ops(void **state) {
  expect_layout("--cluster_exclude_ops=Abs", SOURCED, "{neg exp} abs");
  expect_layout("--cluster_exclude_ops=abs", SOURCED, "{neg exp abs}");
  expect_layout("--ops_to_cluster=Softmax,Relu", SOURCED, "neg {exp abs}");
  expect_layout("--cluster_exclude_ops=tanh", SIX_TANHS, "tanh tanh tanh tanh tanh tanh");
}

static void marks_override_the_default(void **state) {
  const char *text =
      "%x = input f32[4]; %a = neg %x; %b = exp %a mark=compile; %c = abs %b\n"
      "%d = sin %c mark=do_not_compile; return %d";
  expect_layout("", text, "{neg exp abs} sin");
  expect_layout("--auto_jit=-1", text, "neg {exp} abs sin");
  expect_layout("--auto_jit=2 --cpu_global_jit=false", text, "neg {exp} abs sin");
}

static const char PRODUCT[] =
    "%x = input f32[4,4]; %a = neg %x; %b = transpose %a axes=[1,0]; %p = dot %b, %x dtype=f32\n"
    "%c = exp %p; %r = reduce %c combiner=add axes=[0]; return %r";

static void fusible_leaves_contractions_out(void **state) {
  expect_layout("", PRODUCT, "{neg transpose dot exp reduce}");
  expect_layout("--auto_jit=fusible", PRODUCT, "{neg transpose} dot {exp reduce}");
}

static void what_is_placed_on_onednn_stays_out(void **state) {
  kiln_module *module = parse_ir(PRODUCT);
  module->entries.items[0]->nodes.items[3]->on_onednn = true;
  cluster_module(module, "");
  assert_string_equal(reason_of(module, KILN_OP_DOT), "it runs on oneDNN");
}

static void a_binder_separates_the_users_of_its_symbol(void **state) {
  expect_layout("",
                "%x = input i64[1]; %a = neg %x; %b = abs %a; %t = bind_sizes %b elements=[n]\n"
                "%w = broadcast %a shape=[n]; %y = neg %w; return %y",
                "{neg abs} bind_sizes {broadcast neg}");
}

/* Counts `%i` up to 9, applying `op` to `%v`. */
#define LOOP(op)                                                       \
  "%x = input f32[4]; %p = input bool[]; %n = input i64[]\n"           \
  "%c = add %x, %x\n"                                                  \
  "%count, %r = while %p, %n, %c : i64[], f32[4] {\n"                  \
  "  %i = input i64[]; %v = input f32[4]; %nine = constant i64[]{9}\n" \
  "  %j = add %i, %i; %more = less %j, %nine; %w = " op                \
  " %v; return %more, %j, %w\n"                                        \
  "}\n"                                                                \
  "%y = add %c, %r; return %y"

static void a_loop_joins_only_if_its_whole_body_can(void **state) {
  expect_layout("", LOOP("tanh"), "{add while(add less tanh) add}");
  expect_layout("--min_cluster_size=9", LOOP("tanh"), "{add while(add less tanh) add}");
  expect_layout("--min_cluster_size=1", LOOP("erf"), "{add} while({add less} erf) {add}");
  assert_string_equal(
      reason_of(clustered("--cluster_exclude_ops=tanh", LOOP("tanh")), KILN_OP_WHILE),
      "its body holds tanh, and --cluster_exclude_ops lists it");
}

static void a_branch_that_binds_a_size_stays_out(void **state) {
  expect_layout("",
                "%x = input f32[n]; %p = input bool[]\n"
                "%y = if %p, %x : f32[n] { %a = input f32[n]; return %a }"
                " { %a = input f32[n]; %b = neg %a; return %b }\n"
                "return %y",
                "{if()(neg)}");
  expect_layout("",
                "%x = input f32[n]; %p = input bool[]\n"
                "%y = if %p, %x : f32[m] { %a = input f32[n]; return %a }"
                " { %a = input f32[n]; %b = neg %a; %c = concat %a, %b axis=0; return %c }\n"
                "return %y",
                "if()({neg concat})");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_op_without_a_lowering_splits_a_chain),
      cmocka_unit_test(sizes_are_limited),
      cmocka_unit_test(fuel_takes_the_first_candidates),
      cmocka_unit_test(op_lists_name_source_ops),
      cmocka_unit_test(marks_override_the_default),
      cmocka_unit_test(fusible_leaves_contractions_out),
      cmocka_unit_test(what_is_placed_on_onednn_stays_out),
      cmocka_unit_test(a_binder_separates_the_users_of_its_symbol),
      cmocka_unit_test(a_loop_joins_only_if_its_whole_body_can),
      cmocka_unit_test(a_branch_that_binds_a_size_stays_out),
  };
  return RUN_TESTS(tests);
}
