#include "graph/batch/batch.h"

#include "tests/support/ir.h"

/* A proof reads "BATCH: INPUT AXES -> OUTPUT AXES", with a dot for a shared tensor. */
typedef struct batch_case {
  const char *graph;
  const char *verdict;
} batch_case;

static void print_axes(kiln_text *text, const int *axes, int count) {
  for (int i = 0; i < count; i++) {
    kiln_text_print(text, "%c", axes[i] == KILN_NO_BATCH_AXIS ? '.' : '0' + axes[i]);
  }
}

static const char *verdict_on(const char *prelude, const char *graph) {
  kiln_arena *arena = &empty_module()->arena;
  const kiln_function *entry =
      parse_ir(kiln_format(arena, "%s\n%s", prelude, graph))->entries.items[0];
  kiln_batch_proof proof = kiln_prove_batch(entry);
  if (proof.refusal != NULL) return proof.refusal;
  kiln_text text = {arena};
  kiln_text_print(&text, "%s: ", proof.name);
  print_axes(&text, proof.input_axes, entry->inputs.count);
  kiln_text_print(&text, " -> ");
  print_axes(&text, proof.output_axes, entry->outputs.count);
  if (proof.requirements.count > 0) kiln_text_print(&text, ", checked");
  return text.bytes;
}

static void expect_verdicts(const char *prelude, const batch_case *cases, int count) {
  for (int i = 0; i < count; i++) {
    const char *verdict = verdict_on(prelude, cases[i].graph);
    if (strcmp(verdict, cases[i].verdict) == 0) continue;
    fail_msg("%s\nexpected: %s\ngot: %s", cases[i].graph, cases[i].verdict, verdict);
  }
}

#define EXPECT_VERDICTS(prelude, cases) expect_verdicts(prelude, cases, KILN_COUNT_OF(cases))
#define MIXES " mixes the rows of the batch"
#define PAIRS " pairs the batch with an axis of another tensor"
#define POSITION " uses each row's position in the batch"
#define CHANGES " does not keep the batch in one place on every path"

static const char ROWS[] = "%x = input f32[b,6]";
static const char SPLITS[] = "b: 0 -> 0";

static void test_ops_along_axes(void **state) {
  static const batch_case cases[] = {
      {"%r = exp %x; return %r, %x", "b: 0 -> 00"},
      {"%r = reduce %x combiner=add axes=[1]; return %r", SPLITS},
      {"%r = reduce %x combiner=add axes=[0]; return %r", "reduce" MIXES},
      {"%r = arg_reduce %x combiner=max axis=1; return %r", SPLITS},
      {"%r = arg_reduce %x combiner=max axis=0; return %r", "arg_reduce" MIXES},
      {"%r = scan %x combiner=add axis=1; return %r", SPLITS},
      {"%r = scan %x combiner=add axis=0; return %r", "scan" MIXES},
      {"%r, %i = top_k %x axis=1 shape=[b,2]; return %r, %i", "b: 0 -> 00"},
      {"%r, %i = top_k %x axis=0 shape=[b,6]; return %r", "top_k" MIXES},
      /* Dynamic quantization has one scale for the whole batch. */
      {"%m = reduce %x combiner=max axes=[0,1] origins=[DynamicQuantizeLinear \"q\"]\n"
       "%r = div %x, %m; return %r",
       "DynamicQuantizeLinear \"q\"" MIXES},
  };
  EXPECT_VERDICTS(ROWS, cases);
}

static void test_data_movement(void **state) {
  static const batch_case cases[] = {
      {"%r = transpose %x axes=[1,0]; return %r", "b: 0 -> 1"},
      {"%r = slice %x offsets=[0,1] strides=[1,2] shape=[b,3]; return %r", SPLITS},
      {"%r = slice %x offsets=[0,0] strides=[1,1] shape=[1,6]; return %r", "slice" PAIRS},
      {"%r = slice %x offsets=[1,0] strides=[1,1] shape=[b-1,6]; return %r",
       "slice gives an axis the size b-1"},
      {"%r = slice %x offsets=[b-1,0] strides=[-1,1] shape=[b,6]; return %r",
       "slice computes with the batch size"},
      {"%r = slice %w offsets=[0,0] strides=[1,1] shape=[b,6]; return %r", "slice" PAIRS},
      {"%r = pad %x, %zero offsets=[0,1] shape=[b,8]; return %r", SPLITS},
      {"%r = pad %x, %zero offsets=[0,0] shape=[2*b,6]; return %r", "pad" MIXES},
      {"%r = concat %x, %x axis=1; return %r", SPLITS},
      {"%r = concat %x, %x axis=0; return %r", "concat" MIXES},
      {"%r = concat %x, %w axis=1; return %r", "concat" PAIRS},
      {"%z = broadcast %zero shape=[b,2]; %r = concat %z, %x axis=1; return %r", SPLITS},
      {"%r = broadcast %w shape=[b,6]; return %r", "broadcast" PAIRS},
      {"%r = broadcast %x shape=[4,6]; return %r", "broadcast" PAIRS},
      {"%r = broadcast %zero shape=[b,b]; return %r", "broadcast has the batch on two axes"},
  };
  EXPECT_VERDICTS("%x = input f32[b,6]; %w = constant f32[4,6]{1}; %zero = constant f32[]{0}",
                  cases);
}

static void test_reshapes_follow_the_distance_between_rows(void **state) {
  static const batch_case cases[] = {
      {"%r = reshape %x shape=[b*s,6]; return %r", SPLITS},
      {"%r = reshape %x shape=[1,b,2,3*s]; return %r", "b: 0 -> 1"},
      {"%f = reshape %x shape=[2*b,3*s]; %e = exp %f; %r = reshape %e shape=[b,s,6]; return %r",
       SPLITS},
      {"%r = reshape %x shape=[s,b,6]; return %r", "reshape" MIXES},
      {"%r = reshape %x shape=[6*s,b]; return %r", "reshape" MIXES},
      {"%r = reshape %x shape=[4,s,6]; return %r", "reshape fixes the batch size"},
      {"%r = reshape %x shape=[floor(b,2),s,12]; return %r",
       "reshape gives an axis the size floor(b, 2)"},
      /* Attention with the sequence first. */
      {"%t = transpose %x axes=[1,0,2]; %f = reshape %t shape=[s*b,6]\n"
       "%h = reshape %f shape=[s,2*b,3]; %r = reshape %h shape=[s,b,6]; return %r",
       "b: 0 -> 1"},
      {"%t = transpose %x axes=[1,0,2]; %f = reshape %t shape=[s*b,6]\n"
       "%r = reshape %f shape=[b,s,6]; return %r",
       "reshape" MIXES},
      {"%t = transpose %x axes=[1,0,2]; %f = reshape %t shape=[s*b,6]\n"
       "%g = reshape %x shape=[b*s,6]; %r = add %f, %g; return %r",
       "add" MIXES},
      {"%t = transpose %x axes=[1,0,2]; %r = reshape %t shape=[s*b,6]; return %r",
       "output \"r\" interleaves the rows of the batch"},
      /* A broadcast fits either order. */
      {"%t = transpose %x axes=[1,0,2]; %f = reshape %t shape=[s*b,6]\n"
       "%z = broadcast %zero shape=[s*b,6]; %a = add %z, %f; %r = reshape %a shape=[s,b,6]; return "
       "%r",
       "b: 0 -> 1"},
  };
  EXPECT_VERDICTS(
      "%x = input f32[b,s,6]; %zero = constant f32[]{0}\n"
      "%unsplit = reduce %x combiner=add axes=[1]",
      cases);
}

static void test_contractions_and_windows(void **state) {
  static const batch_case products[] = {
      {"%r = dot %x, %w dtype=f32; return %r", SPLITS},
      {"%r = dot %w, %t dtype=f32; return %r", "b: 0 -> 1"},
      {"%r = dot %t, %x dtype=f32; return %r", "dot" MIXES},
      {"%r = dot %x, %t dtype=f32; return %r", "dot has the batch on two axes"},
      {"%m = reshape %x shape=[b,2,3]; %n = reshape %x shape=[b,3,2]\n"
       "%r = dot %m, %n dtype=f32; return %r",
       SPLITS},
  };
  EXPECT_VERDICTS("%x = input f32[b,6]; %w = constant f32[6,6]{1}; %t = transpose %x axes=[1,0]",
                  products);
#define STEPS " strides=[1] dilations=[1] offsets=[0] "
  static const batch_case windows[] = {
      {"%r = convolution %x, %w dtype=f32 groups=1" STEPS "shape=[4]; return %r", SPLITS},
      {"%r = transposed_convolution %x, %w dtype=f32 groups=1" STEPS "shape=[6]; return %r",
       SPLITS},
      {"%r = reduce_window %x combiner=max window=[2]" STEPS "shape=[4]; return %r", SPLITS},
      {"%r = convolution %t, %w dtype=f32 groups=1" STEPS "shape=[b]; return %r",
       "convolution" MIXES},
      {"%r = convolution %w, %x dtype=f32 groups=1" STEPS "shape=[1]; return %r",
       "convolution" MIXES},
      {"%r = reduce_window %t combiner=max window=[2]" STEPS "shape=[b]; return %r",
       "reduce_window" MIXES},
  };
  EXPECT_VERDICTS(
      "%x = input f32[b,3,3]; %w = constant f32[2,3,3]{1}; %t = transpose %x axes=[1,0,2]",
      windows);
}

static void test_rows_that_are_rounded_in_blocks(void **state) {
  static const batch_case cases[] = {
      {"%r = dequantize_blocks %codes, %scales, %zero bits=8; return %r", "b: 00 -> 1"},
      {"%r = dequantize_rows %codes, %scales; return %r", "b: 00 -> 0"},
      {"%fixed = constant f32[4,2]{1}\n"
       "%r = dequantize_blocks %codes, %fixed, %zero bits=8; return %r",
       "dequantize_blocks" PAIRS},
      {"%fixed = constant f32[4,2]{1}; %r = dequantize_rows %codes, %fixed; return %r",
       "dequantize_rows" PAIRS},
      {"%c = transpose %codes axes=[1,0,2]; %s = transpose %scales axes=[1,0]\n"
       "%r = dequantize_blocks %c, %s, %zero bits=8; return %r",
       "dequantize_blocks" MIXES},
  };
  EXPECT_VERDICTS("%codes = input u8[b,2,16]; %scales = input f32[b,2]; %zero = constant f32[]{8}",
                  cases);
}

static const char INDICES[] =
    "%x = input f32[b,6]; %i = input i64[b]; %w = constant f32[9,6]{1}\n"
    "%two = constant i64[2]{0,1}; %rows = iota dtype=i64 axis=0 shape=[b]\n"
    "%column = reduce %x combiner=add axes=[1]; %sums = reshape %column shape=[b]";

static void test_gathers_and_scatters(void **state) {
  static const batch_case cases[] = {
      {"%r = gather %w, %i axis=0; return %r", "b: 00 -> 0"},
      {"%r = gather %w, %i axis=1; return %r", "b: 00 -> 1"},
      {"%r = gather %x, %two axis=1; return %r", "b: 00 -> 0"},
      {"%t = transpose %x axes=[1,0]; %k = constant i64[]{2}; %r = gather %t, %k axis=0; return %r",
       "b: 00 -> 0"},
      {"%r = gather %x, %two axis=0; return %r", "gather" MIXES},
      {"%r = gather %x, %i axis=0; return %r", "gather" MIXES},
      {"%r = gather %x, %i axis=1; return %r", "gather has the batch on two axes"},
      {"%u = gather %x, %two axis=1; %r = scatter %x, %u, %two axis=1; return %r", "b: 00 -> 0"},
      {"%u = constant f32[4,2]{1}; %r = scatter %x, %u, %two axis=1; return %r", "scatter" PAIRS},
      {"%r = scatter %w, %x, %i axis=0 combiner=add; return %r", "scatter" MIXES},
      {"%r = scatter %x, %x, %i axis=0; return %r", "scatter" MIXES},
  };
  EXPECT_VERDICTS(INDICES, cases);
}

static void test_row_numbers_may_only_pick_from_their_own_rows(void **state) {
#define FLAT(step, offset)                                                     \
  "%flat = reshape %x shape=[6*b]; %step = constant i64[]{" step               \
  "}; %start = mul %rows, %step\n"                                             \
  "%best = arg_reduce %x combiner=max axis=1; %at = reshape %best shape=[b]\n" \
  "%one = constant i64[]{1}; %next = add %at, %one\n"                          \
  "%index = add %start, " offset "; %r = gather %flat, %index axis=0; return %r"
  static const batch_case cases[] = {
      {"%r = gather %x, %rows, %i axis=0; return %r", "b: 00 -> 0"},
      {"%r = scatter %x, %sums, %rows, %i axis=0; return %r", "b: 00 -> 0"},
      {"%c = cast %rows dtype=i32; %r = gather %x, %c axis=0; return %r", "b: 00 -> 0"},
      {FLAT("6", "%at"), "b: 00 -> 0"},
      {FLAT("5", "%at"), "gather" MIXES},
      {FLAT("6", "%next"), "gather" MIXES},
      {FLAT("6", "%i"), "add" POSITION},
      {"%r = gather %x, %i, %rows axis=0; return %r", "gather" MIXES},
      {"%r = gather %x, %rows, %rows axis=0; return %r", "gather" POSITION},
      {"%r = gather %w, %rows axis=0; return %r", "gather" POSITION},
      {"%r = scatter %i, %rows, %rows axis=0; return %r", "scatter" POSITION},
      {"%r = cast %rows dtype=f32; return %r", "cast" POSITION},
      {"%r = iota dtype=f32 axis=0 shape=[b,2]; return %r", "iota" POSITION},
      {"%r = iota dtype=f32 axis=1 shape=[b,2]; return %r", "b: 00 -> 0"},
      {"return %rows", "output \"rows\" has each row's position in the batch"},
  };
  EXPECT_VERDICTS(INDICES, cases);
}

static void test_sizes(void **state) {
  static const batch_case cases[] = {
      {"%r = sizes dtype=i64 elements=[m]; return %x, %r", "b: 0. -> 0."},
      {"%r = sizes dtype=i64 elements=[b*m]; return %x, %r", "sizes computes with the batch size"},
      {"%p = less %k, %k; %r = nonzero %p : i64[2,count]; return %x, %r", "b: 0. -> 0."},
      {"%p = less %x, %x; %r = nonzero %p : i64[2,count]; return %r",
       "nonzero takes the batch as a whole"},
      {"%p = less %x, %x; %t = assert %p name=\"sorted\"; return %x", "b: 0. -> 0"},
      {"require b <= 64 \"rows\"; return %x", "b: 0. -> 0, checked"},
      {"require b*m <= 8*b \"columns\"; return %x", "b: 0. -> 0"},
      {"%p = less %k, %k; %r = nonzero %p : i64[2,count]; require b <= count \"rows\"; return %x",
       "the batch size is checked against a size that a run computes"},
  };
  EXPECT_VERDICTS(
      "%x = input f32[b,6]; %k = input f32[1,m]\n"
      "%unsplit = reduce %k combiner=add axes=[1]",
      cases);
}

static void test_a_fixed_batch(void **state) {
  static const batch_case cases[] = {
      {"%r = exp %x; return %r", "fixed_4: 0 -> 0"},
      {"%f = reshape %x shape=[16,6]; %w = constant f32[6,4]{1}; %d = dot %f, %w dtype=f32\n"
       "%r = reshape %d shape=[4,16]; return %r",
       "fixed_4: 0 -> 0"},
      /* The batch is merged behind an axis of its own size, and parted from it again. */
      {"%t = transpose %x axes=[1,0,2]; %f = reshape %t shape=[16,6]; %e = exp %f\n"
       "%r = reshape %e shape=[4,4,6]; return %r",
       "fixed_4: 0 -> 1"},
      {"%c = constant f32[4,1,6]{2}; %r = concat %c, %x axis=1; return %r", "fixed_4: 0 -> 0"},
      {"%r = reduce %x combiner=add axes=[0]; return %r", "fixed_4: 1 -> 1"},
      {"%r = reduce %x combiner=add axes=[0,1]; return %r", "reduce" MIXES},
      {"%c = constant f32[4,4,1]{1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16}; %r = add %x, %c; return "
       "%r",
       "a constant has an entry for each row of the fixed batch"},
      {"%r = reshape %x shape=[3,32]; return %r", "reshape fixes the batch size"},
  };
  EXPECT_VERDICTS("%x = input f32[4,4,6]", cases);
  assert_string_equal(
      verdict_on("%x = input f32[1,6]", "%r = scan %x combiner=add axis=1; return %r"),
      "the batch size is fixed at one row");
}

static void test_the_choice_of_the_batch(void **state) {
  static const batch_case cases[] = {

      {"%x = input f32[b]; %w = input f32[3]; return %w", "no output has the batch"},
      {"%x = input f32[b,6]; %w = input f32[6,6]; %r = dot %x, %w dtype=f32; return %r, %w",
       "b: 0. -> 0."},
      {"%x = input f32[b,b]; return %x", "input \"x\" has the batch on two axes"},
      {"%x = input f32[b]; %y = input f32[2*b]; return %x",
       "input \"y\" has a multiple of the batch size"},
      /* One size under two names. */
      {"%x = input f32[m]; %y = input f32[n]; %p = broadcast %x shape=[broadcast(m,n)]\n"
       "%q = broadcast %y shape=[broadcast(m,n)]; %r = add %p, %q; return %r",
       "m: 00 -> 0"},
      {"%queries = input f32[m,6]; %keys = input f32[n,6]; %t = transpose %keys axes=[1,0]\n"
       "%r = dot %queries, %t dtype=f32; return %r",
       "m: 0. -> 0"},
      {"%x = input f32[time,m]; %h = input f32[1,n]; %c = concat %h, %x axis=0\n"
       "%r = scan %c combiner=add axis=0; return %r",
       "m: 11 -> 1"},
  };
  EXPECT_VERDICTS("", cases);
}

static void test_control_flow(void **state) {
#define LOOP(type, body)                                                             \
  "%r = while %c, %x, %c : " type " { %v = input " type "; %d = input bool[]\n" body \
  "}; return "                                                                       \
  "%r"
#define BRANCHES(type, other)                                                                  \
  "%r = if %c, %x : " type " { %v = input f32[b,6]; return %v } { %u = input f32[b,6]\n" other \
  "}; return %r"
  static const batch_case cases[] = {
      {LOOP("f32[b,6]", "%e = exp %v; return %d, %e"), "b: 0. -> 0"},
      {LOOP("f32[n,m]", "%e = concat %v, %v axis=1; return %d, %e"), "b: 0. -> 0"},
      {LOOP("f32[n,m]", "%e = transpose %v axes=[1,0]; return %d, %e"), "while" CHANGES},
      {LOOP("f32[n,6]", "%e = concat %v, %v axis=0; return %d, %e"), "concat" MIXES},
      {LOOP("f32[b,6]",
            "%p = less %v, %v; %any = reduce %p combiner=or axes=[0,1]\n"
            "%goes = reshape %any shape=[]; return %goes, %v"),
       "reduce" MIXES},
      {BRANCHES("f32[b,6]", "%e = exp %u; return %e"), "b: 0. -> 0"},
      {BRANCHES("f32[n,6]", "%e = exp %u; return %e"), "b: 0. -> 0"},
      {BRANCHES("f32[n,6]", "%e = constant f32[2,6]{0}; return %e"), "if" CHANGES},
      {"%no, %yes = switch %x, %c; %e = exp %yes\n"
       "%r, %which = merge %no, %e : f32[b,6], i32[]; return %r, %which",
       "b: 0. -> 0."},
      {"%no, %yes = switch %x, %c; %w = constant f32[2,6]{0}\n"
       "%r, %which = merge %no, %w : f32[n,6], i32[]; return %r",
       "merge" CHANGES},
  };
  EXPECT_VERDICTS("%x = input f32[b,6]; %c = input bool[]", cases);
}

static void test_state(void **state) {
  static const batch_case cases[] = {
      {"%v = read %h : f32[1,6]; %r = add %x, %v; return %r", SPLITS},
      {"%v = read %h : f32[b,6]; %r = add %x, %v; return %r", "read" PAIRS},
      {"%t = assign %h, %x; return %x", "assign writes the variable \"w\""},
      {"%key = random_key; return %x, %key", "random_key draws random numbers"},
      {"%t = stage %x name=queue; return %x", "stage must run once for each call"},
      {"%c = constant bool[]{true}; %r = if %c : u64[] { %key = random_key; return %key } {\n"
       "%zero = constant u64[]{0}; return %zero }; return %x, %r",
       "random_key draws random numbers"},
  };
  EXPECT_VERDICTS("variable w mutable = f32[1,6]{1}\n%x = input f32[b,6]; %h = variable name=w",
                  cases);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_ops_along_axes),
      cmocka_unit_test(test_data_movement),
      cmocka_unit_test(test_reshapes_follow_the_distance_between_rows),
      cmocka_unit_test(test_contractions_and_windows),
      cmocka_unit_test(test_rows_that_are_rounded_in_blocks),
      cmocka_unit_test(test_gathers_and_scatters),
      cmocka_unit_test(test_row_numbers_may_only_pick_from_their_own_rows),
      cmocka_unit_test(test_sizes),
      cmocka_unit_test(test_a_fixed_batch),
      cmocka_unit_test(test_the_choice_of_the_batch),
      cmocka_unit_test(test_control_flow),
      cmocka_unit_test(test_state),
  };
  return RUN_TESTS(tests);
}
