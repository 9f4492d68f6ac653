#include "graph/text/text.h"

#include <math.h>

#include "graph/verify.h"
#include "tests/support/ir.h"

/* Text of version 1. It must parse, and mean the same, in every later release. */
static const char stored[] =
    "kiln 1\n"
    "symbol batch name=\"batch size\"\n"
    "symbol n low=1 high=512\n"
    "symbol count name=\"\"\n"
    "variable w mutable = f32[2]{1, -0}\n"
    "variable \"a/b\" : i32 rank=1\n"
    "entry main {\n"
    "  %x = input f32[batch,n] name=\"x \\\"1\\\"\\x0a\"\n"
    "  %p = input bool[]\n"
    "  %s = slice %x offsets=[0,0] strides=[2,1] shape=[floor(batch+1, 2),min(n, 7)]\n"
    "  %v, %i = top_k %x axis=1 reverse=1 shape=[batch,3] scope=\"a\" mark=compile\n"
    "  %d = dot %x, %x dtype=f32 on_onednn outside=\"why\" origins=[MatMul \"/m\", \"a b\" c]\n"
    "  %h = variable name=w\n"
    "  %r = read %h : f32[2]\n"
    "  %t = assign %h, %r after=[%r, %d]\n"
    "  %z = if %p, %r : f32[2] \"then\" { %a = input f32[2]; return %a } {\n"
    "    %a = input f32[2]\n"
    "    %b = neg %a\n"
    "    return %b\n"
    "  }\n"
    "  %k = nonzero %p : i64[0,count]\n"
    "  %e = sizes dtype=i64 shape=[2] elements=[-2*n*n-1, count]\n"
    "  require batch broadcasts_to n \"rows\" origins=[Add a]\n"
    "  return %s, \"two words\" = %i, z = %z, %e\n"
    "}\n"
    "entry other, again { return }\n";

static void printed_text_reads_back_the_same(void **state) {
  const char *printed = print_ir(parse_ir(stored));
  kiln_module *again = parse_ir(printed);
  kiln_verify(again);
  assert_string_equal(print_ir(again), printed);
}

static void stored_text_keeps_its_meaning(void **state) {
  const kiln_module *module = parse_ir(print_ir(parse_ir(stored)));
  const kiln_function *entry = module->entries.items[0];
  assert_string_equal(module->entries.items[1]->name, "other");
  assert_string_equal(module->entries.items[1]->aliases.items[0], "again");
  assert_string_equal(entry->inputs.items[0]->node->attributes->name, "x \"1\"\n");
  assert_string_equal(entry->output_names.items[1], "two words");
  assert_string_equal(kiln_size_as_atom(module->sizes.symbols.items[0])->name, "batch size");
  assert_int_equal(module->sizes.symbols.items[1]->bounds.high, 512);
  assert_null(kiln_size_as_atom(module->sizes.symbols.items[2])->name);
  assert_true(module->variables.items[0].is_mutable);
  assert_true(signbit(kiln_tensor_element(module->variables.items[0].initial, 1).real));
  assert_null(module->variables.items[1].initial);
  assert_string_equal(entry->nodes.items[3]->provenance.scope, "a");
  assert_int_equal(entry->nodes.items[3]->provenance.mark, KILN_MARK_COMPILE);
  assert_true(entry->nodes.items[4]->on_onednn);
  assert_string_equal(entry->nodes.items[4]->provenance.origins.items[1]->op, "a b");
  assert_int_equal(entry->nodes.items[7]->after.count, 2);
  assert_string_equal(entry->nodes.items[8]->regions.items[0]->name, "then");
  assert_int_equal(entry->requirements.items[0].relation, KILN_BROADCASTS_TO);
}

static void a_bare_body_is_the_entry_main(void **state) {
  assert_string_equal(print_ir(parse_ir("%x = input f32[n,2]; %y = neg %x; return %y")),
                      "kiln 1\n"
                      "symbol n\n"
                      "entry main {\n"
                      "  %0 = input f32[n,2] name=\"x\"\n"
                      "  %1 = neg %0 : f32[n,2]\n"
                      "  return y = %1\n"
                      "}\n");
}

static void line_ends_marks_and_comments_change_nothing(void **state) {
  const char *windows =
      "\xEF\xBB\xBF# a model\r\nkiln 1\r\n\r\n%x = input f32[2, # rows\r\n 3]\r\n"
      "\t%y = neg %x # negated\r\nreturn %y\r\n# the end";
  assert_string_equal(print_ir(parse_ir(windows)),
                      print_ir(parse_ir("%x = input f32[2,3]; %y = neg %x; return %y")));
}

static void literals_are_exact(void **state) {
  static const char *const literals[] = {
      "f32[7]{0.1, -0, inf, -inf, nan, 1.4013e-45, 3.4028235e+38}",
      "f32[3]{-nan, 0x7fc00001, 0x7f800001}",
      "f64[2]{0.30000000000000004, 4.94066e-324}",
      "f16[2]{65504, 0x7e01}",
      "bf16[2]{1.00781, 2}",
      "i64[2]{-9223372036854775808, 9223372036854775807}",
      "u64[2]{0, 18446744073709551615}",
      "i8[2]{-128, 127}",
      "bool[2]{true, false}",
      "f32[0,3]{}",
      "f32[100000,100000]{2}",
  };
  kiln_arena *arena = &empty_module()->arena;
  for (int i = 0; i < KILN_COUNT_OF(literals); i++) {
    const char *text = kiln_format(arena, "%%c = constant %s; return %%c", literals[i]);
    const char *printed = print_ir(parse_ir(text));
    if (strstr(printed, literals[i]) == NULL) fail_msg("%s became %s", literals[i], printed);
  }
}

static void abridged_text_leaves_out_long_literals(void **state) {
  kiln_module *module = parse_ir("%a = constant f32[2]{1, 2}; %b = constant f32[99]{1}; return %b");
  kiln_text text = {&module->arena};
  kiln_print_module_abridged(&text, module);
  assert_non_null(strstr(text.bytes, "f32[2]{1, 2}"));
  assert_non_null(strstr(text.bytes, "f32[99]{...}"));
  expect_invalid_ir(text.bytes, "expected an element of f32, but got `...`");
}

static void errors_name_the_line_and_the_cause(void **state) {
  static const char *const cases[][2] = {
      {"kiln 2", "line 1: the text has version 2"},
      {"%x = input f32[2]\n\n%y = frob %x", "line 3: `frob` is no primitive"},
      {"%x = input f32[2,\n3]\n%y = neg %z", "line 3: %z is not defined"},
      {"%x = input f32[2]\n%x = neg %x", "line 2: %x is defined twice"},
      {"%x = input f32[2]\n%y = neg %x : f32[3]", "line 2: neg gives f32[2], but f32[3] is"},
      {"%x = input f32[2]\n%y, %z = neg %x", "neg has 1 typed results, but 2"},
      {"%x = input f32[2]\n%y = neg %x colour=1", "`colour` is no attribute"},
      {"%x = input f32[2]\n%y = add %x", "line 2: add needs 2 operands"},
      {"%x = input f32[2]\n%y = reduce %x axis=1", "reduce has no attribute axis; it takes comb"},
      {"%x = input f33[2]", "`f33` is no element type"},
      {"%x = input f32[2 3]", "expected `,` or `]`, but got `3`"},
      {"%x = input f32[99999999999999999999]", "expected a 64-bit integer"},
      {"%x = input f32[1,1,1,1,1,1,1,1,1,1,1,1,1]", "more than 12 axes"},
      {"%x = input f32[2]", "expected a node or `return`, but got the end of the text"},
      {"%x = input f32[2] name=\"x", "expected a closing quote"},
      {"%x = input f32[2] name=\"\\x00\"", "a string may escape only"},
      {"%c = constant u8[]{256}", "expected an element of u8, but got `256`"},
      {"%c = constant u64[]{-1}", "expected an element of u64"},
      {"%c = constant f32[3]{1, 2}", "expected 1 or 3 elements, but got 2"},
      {"%c = constant f32[n]{1}", "a literal needs a data type and fixed sizes"},
      {"symbol n; symbol n", "the symbol n is defined twice"},
      {"symbol n low=2 high=1", "low above high"},
      {"return; return", "expected the end of the text"},
  };
  for (int i = 0; i < KILN_COUNT_OF(cases); i++) {
    expect_invalid_ir(cases[i][0], cases[i][1]);
  }
}

static const char *repeated(const char *prefix, const char *part) {
  kiln_text text = {&empty_module()->arena};
  kiln_text_print(&text, "%s", prefix);
  for (int i = 0; i < 10000; i++) {
    kiln_text_print(&text, "%s", part);
  }
  return text.bytes;
}

static void nesting_is_bounded(void **state) {
  expect_invalid_ir(repeated("", "cluster {"), "regions nest more than 64 deep");
  expect_invalid_ir(repeated("%x = input f32[", "("), "a size nests more than");
}

typedef struct cut_text {
  char *bytes;
  size_t length;
} cut_text;

static void parse_cut(void *context) {
  const cut_text *cut = context;
  kiln_parse_module(empty_module(), cut->bytes, cut->length);
}

static void text_cut_inside_an_entry_is_an_error(void **state) {
  kiln_arena *arena = &empty_module()->arena;
  size_t end = strstr(stored, "}\nentry other") - stored;
  for (size_t length = 0; length <= end; length++) {
    cut_text cut = {kiln_arena_copy(arena, stored, length, 1), length};
    expect_error(kiln_attempt(parse_cut, &cut), "line ");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(printed_text_reads_back_the_same),
      cmocka_unit_test(stored_text_keeps_its_meaning),
      cmocka_unit_test(a_bare_body_is_the_entry_main),
      cmocka_unit_test(line_ends_marks_and_comments_change_nothing),
      cmocka_unit_test(literals_are_exact),
      cmocka_unit_test(abridged_text_leaves_out_long_literals),
      cmocka_unit_test(errors_name_the_line_and_the_cause),
      cmocka_unit_test(nesting_is_bounded),
      cmocka_unit_test(text_cut_inside_an_entry_is_an_error),
  };
  return RUN_TESTS(tests);
}
