/* Each primitive against values that were worked out from its definition in ops.def. */
#include <math.h>

#include "kernels/onednn.h"
#include "tests/support/ir.h"
#include "tests/support/test.h"

enum { MOST_TENSORS = 5 };

/* `op` applied to constants, as in {"add", {"i8[]{1}", "i8[]{2}"}, "", {"i8[]{3}"}}. */
typedef struct example {
  const char *op;
  const char *operands[MOST_TENSORS];
  const char *attributes;
  const char *results[2]; /* Or part of an error message. */
} example;

static const kiln_node *node_of(const example *sample) {
  kiln_arena arena = {0};
  kiln_text text = {&arena};
  for (int i = 0; i < MOST_TENSORS && sample->operands[i] != NULL; i++) {
    kiln_text_print(&text, "%%%d = constant %s\n", i, sample->operands[i]);
  }
  kiln_text_print(&text, "%%y%s = %s", sample->results[1] != NULL ? ", %z" : "", sample->op);
  for (int i = 0; i < MOST_TENSORS && sample->operands[i] != NULL; i++) {
    kiln_text_print(&text, "%s %%%d", i > 0 ? "," : "", i);
  }
  kiln_text_print(&text, " %s\nreturn %%0", sample->attributes);
  const kiln_node_list *nodes = &parse_ir(kiln_text_string(&text))->entries.items[0]->nodes;
  kiln_arena_release(&arena);
  return nodes->items[nodes->count - 1];
}

static const kiln_tensor *parse_tensor(const char *literal) {
  return kiln_literal(kiln_operand(node_of(&(example){"equal %0,", {literal}, ""}), 0));
}

static bool is_same(kiln_dtype dtype, kiln_scalar left, kiln_scalar right) {
  bool are_nan = kiln_dtype_is(dtype, KILN_KIND_FLOAT) && isnan(left.real) && isnan(right.real);
  return are_nan || left.integer == right.integer;
}

static void expect_tensor(const char *op, const kiln_tensor *actual, const char *literal) {
  const kiln_tensor *expected = parse_tensor(literal);
  assert_int_equal(actual->dtype, expected->dtype);
  assert_int_equal(actual->rank, expected->rank);
  assert_memory_equal(actual->extents, expected->extents, actual->rank * sizeof(int64_t));
  for (int i = 0; i < kiln_tensor_count(actual); i++) {
    kiln_scalar element = kiln_tensor_element(actual, i);
    if (is_same(actual->dtype, element, kiln_tensor_element(expected, i))) continue;
    bool is_real = kiln_dtype_is(actual->dtype, KILN_KIND_FLOAT);
    fail_msg("%s should give %s, but element %d is %.17g", op, literal, i,
             is_real ? element.real : (double)element.integer);
  }
}

static kiln_status *run_in_c(const kiln_node *node, const kiln_call *call) {
  return kiln_run_primitive(call);
}

static kiln_status *run_on_onednn(const kiln_node *node, const kiln_call *call) {
  kiln_onednn_op *op;
  size_t bytes;
  kiln_buffer *scratch;
  expect_success(kiln_onednn_create(kiln_contraction_spec_of(node), call->threads, &op));
  expect_success(kiln_onednn_scratch_bytes(op, call, &bytes));
  expect_success(kiln_buffer_create(bytes, &scratch));
  kiln_status *status = kiln_onednn_run(op, call, scratch->data);
  kiln_buffer_release(scratch);
  kiln_onednn_destroy(op);
  return status;
}

static void check_with(const example *sample, const kiln_node *node,
                       kiln_status *(*run)(const kiln_node *node, const kiln_call *call)) {
  kiln_tensor operands[MOST_TENSORS] = {0};
  kiln_tensor results[MOST_TENSORS] = {0};
  for (int i = 0; i < node->operands.count; i++) {
    expect_success(kiln_tensor_make_dense(kiln_literal(kiln_operand(node, i)), &operands[i]));
  }
  for (int i = 0; i < node->result_count && !kiln_op_has(node->op, KILN_DECLARED); i++) {
    expect_success(kiln_type_evaluate(&node->results[i].type, NULL, &results[i]));
    expect_success(kiln_tensor_allocate(&results[i]));
  }
  kiln_status *status =
      run(node, &(kiln_call){kiln_operation_of(node), operands, results, NULL, {.count = 2}});
  if (sample->results[0] != NULL && strchr(sample->results[0], '{') == NULL) {
    expect_error(status, sample->results[0]);
  } else {
    expect_success(status);
    for (int i = 0; i < node->result_count && sample->results[i] != NULL; i++) {
      expect_tensor(sample->op, &results[i], sample->results[i]);
    }
  }
  for (int i = 0; i < MOST_TENSORS; i++) {
    kiln_buffer_release(operands[i].buffer);
    kiln_buffer_release(results[i].buffer);
  }
}

static void check_all(const example *samples, int count) {
  for (int i = 0; i < count; i++) {
    const kiln_node *node = node_of(&samples[i]);
    check_with(&samples[i], node, run_in_c);
    if (kiln_op_has(node->op, KILN_CONTRACTION) &&
        kiln_onednn_supports(kiln_contraction_spec_of(node)))
      check_with(&samples[i], node, run_on_onednn);
  }
}

#define EXAMPLES(name, ...)                       \
  static void name(void **state) {                \
    static const example samples[] = __VA_ARGS__; \
    check_all(samples, KILN_COUNT_OF(samples));   \
  }

#define LEAST "-9223372036854775808"
#define GREATEST "18446744073709551615"
#define MATRIX "f32[2,3]{1,2,3,4,5,6}"

/* clang-format off */
EXAMPLES(segments_are_counted_and_pooled, {
  {"counting_sort", {"i64[6]{3,3,0,3,1,0}"}, "shape=[5]", {"i64[5]{2,1,0,3,0}", "i64[6]{2,5,4,0,1,3}"}},
  {"counting_sort", {"i64[2]{0,-1}"}, "shape=[5]", {"index -1 is out of range", ""}},
  {"counting_sort", {"i64[1]{0}"}, "shape=[0]", {"index 0 is out of range", ""}},
  {"pool_rows", {MATRIX, "i64[3]{1,0,1}", "i64[3]{0,2,2}", "f32[3]{2,1,-1}"}, "shape=[3]",
   {"i64[3]{1,0,2}", "f32[3,3]{8,10,12,0,0,0,-3,-3,-3}"}},
  {"pool_rows", {MATRIX, "i64[1]{0}", "i64[1]{0}"}, "shape=[0]", {"is out of range", ""}},
})

EXAMPLES(floats_keep_special_values, {
  {"neg", {"f32[3]{0,-2,inf}"}, "", {"f32[3]{-0,2,-inf}"}},
  {"abs", {"bf16[2]{-0,-3}"}, "", {"bf16[2]{0,3}"}},
  {"round", {"f32[4]{0.5,1.5,2.5,-0.4}"}, "", {"f32[4]{0,2,2,-0}"}},
  {"floor", {"f16[2]{-0.5,1.5}"}, "", {"f16[2]{-1,1}"}},
  {"ceil", {"f64[2]{-0.5,1.5}"}, "", {"f64[2]{-0,2}"}},
  {"sqrt", {"f32[3]{9,-1,-0}"}, "", {"f32[3]{3,nan,-0}"}},
  {"exp", {"f32[3]{1,-inf,89}"}, "", {"f32[3]{2.71828183,0,inf}"}},
  {"log", {"f32[3]{2,0,-1}"}, "", {"f32[3]{0.693147181,-inf,nan}"}},
  {"logistic", {"f32[5]{0,-inf,inf,nan,-100}"}, "", {"f32[5]{0.5,0,1,nan,3.72007598e-44}"}},
  {"add", {"f16[2]{2048,65504}", "f16[2]{1,16}"}, "", {"f16[2]{2048,inf}"}},
  {"div", {"f32[3]{1,-1,0}", "f32[]{0}"}, "", {"f32[3]{inf,-inf,nan}"}},
  {"rem", {"f32[3]{-7,7,1}", "f32[3]{2,-2,0}"}, "", {"f32[3]{-1,1,nan}"}},
  {"pow", {"f32[3]{-2,-2,nan}", "f32[3]{3,0.5,0}"}, "", {"f32[3]{-8,nan,1}"}},
  {"atan2", {"f32[]{1}", "f32[]{-1}"}, "", {"f32[]{2.35619449}"}},
  {"min", {"f32[5]{nan,1,0,-0,2}", "f32[5]{1,nan,-0,0,1}"}, "", {"f32[5]{nan,nan,0,-0,1}"}},
  {"max", {"f32[5]{nan,1,0,-0,1}", "f32[5]{1,nan,-0,0,2}"}, "", {"f32[5]{nan,nan,0,-0,2}"}},
  {"equal", {"f32[2]{nan,0}", "f32[2]{nan,-0}"}, "", {"bool[2]{false,true}"}},
  {"less_equal", {"f32[3]{nan,1,2}", "f32[]{1}"}, "", {"bool[3]{false,true,false}"}},
})

EXAMPLES(each_function_is_the_one_named, {
  {"expm1", {"f32[]{0.5}"}, "", {"f32[]{0.6487212707}"}},
  {"log1p", {"f32[]{0.5}"}, "", {"f32[]{0.4054651081}"}},
  {"erf", {"f32[]{0.5}"}, "", {"f32[]{0.5204998778}"}},
  {"erfc", {"f32[]{4}"}, "", {"f32[]{1.541725790e-8}"}},
  {"sin", {"f32[]{0.5}"}, "", {"f32[]{0.4794255386}"}},
  {"cos", {"f32[]{0.5}"}, "", {"f32[]{0.8775825619}"}},
  {"tan", {"f32[]{0.5}"}, "", {"f32[]{0.5463024898}"}},
  {"asin", {"f32[]{0.5}"}, "", {"f32[]{0.5235987756}"}},
  {"acos", {"f32[]{0.5}"}, "", {"f32[]{1.0471975512}"}},
  {"atan", {"f32[]{0.5}"}, "", {"f32[]{0.4636476090}"}},
  {"sinh", {"f32[]{0.5}"}, "", {"f32[]{0.5210953055}"}},
  {"cosh", {"f32[]{0.5}"}, "", {"f32[]{1.1276259652}"}},
  {"tanh", {"f32[]{0.5}"}, "", {"f32[]{0.4621171573}"}},
  {"asinh", {"f32[]{0.5}"}, "", {"f32[]{0.4812118251}"}},
  {"acosh", {"f32[]{2}"}, "", {"f32[]{1.3169578969}"}},
  {"atanh", {"f32[]{0.5}"}, "", {"f32[]{0.5493061443}"}},
})

EXAMPLES(integers_wrap_and_never_trap, {
  {"add", {"i8[2]{127,-128}", "i8[2]{1,-1}"}, "", {"i8[2]{-128,127}"}},
  {"sub", {"u16[]{0}", "u16[]{1}"}, "", {"u16[]{65535}"}},
  {"mul", {"i64[]{" LEAST "}", "i64[]{2}"}, "", {"i64[]{0}"}},
  {"neg", {"i64[2]{" LEAST ",3}"}, "", {"i64[2]{" LEAST ",-3}"}},
  {"abs", {"i32[2]{-2147483648,-3}"}, "", {"i32[2]{-2147483648,3}"}},
  {"abs", {"u64[]{" GREATEST "}"}, "", {"u64[]{" GREATEST "}"}},
  {"div", {"i64[3]{-7,5," LEAST "}", "i64[3]{2,0,-1}"}, "", {"i64[3]{-3,0," LEAST "}"}},
  {"rem", {"i64[3]{-7,5," LEAST "}", "i64[3]{2,0,-1}"}, "", {"i64[3]{-1,0,0}"}},
  {"div", {"u64[2]{1,1}", "u64[2]{" GREATEST ",0}"}, "", {"u64[2]{0,0}"}},
  {"less", {"u64[]{1}", "u64[]{" GREATEST "}"}, "", {"bool[]{true}"}},
  {"max", {"i8[2]{-1,3}", "i8[]{1}"}, "", {"i8[2]{1,3}"}},
  {"shift_left", {"i8[]{3}", "i8[4]{1,7,8,-1}"}, "", {"i8[4]{6,-128,0,0}"}},
  {"shift_right", {"i32[]{-8}", "i32[4]{1,32,64,-1}"}, "", {"i32[4]{-4,-1,-1,-1}"}},
  {"shift_right", {"u64[]{" GREATEST "}", "u64[2]{63,64}"}, "", {"u64[2]{1,0}"}},
  {"not", {"u8[]{1}"}, "", {"u8[]{254}"}},
  {"not", {"bool[2]{true,false}"}, "", {"bool[2]{false,true}"}},
  {"and", {"i16[]{12}", "i16[]{10}"}, "", {"i16[]{8}"}},
  {"or", {"i16[]{12}", "i16[]{10}"}, "", {"i16[]{14}"}},
  {"xor", {"bool[2]{true,false}", "bool[]{true}"}, "", {"bool[2]{false,true}"}},
})

EXAMPLES(casts_saturate_and_round_once, {
  {"cast", {"f32[5]{-1.9,1.9,300,-inf,nan}"}, "dtype=i8", {"i8[5]{-1,1,127,-128,0}"}},
  {"cast", {"f64[3]{-0.5,1e19,1e20}"}, "dtype=u64", {"u64[3]{0,10000000000000000000," GREATEST "}"}},
  {"cast", {"f32[2]{1e19,-1e19}"}, "dtype=i64", {"i64[2]{9223372036854775807," LEAST "}"}},
  {"cast", {"f32[3]{-0,0.1,nan}"}, "dtype=bool", {"bool[3]{false,true,true}"}},
  {"cast", {"i32[2]{256,-1}"}, "dtype=u8", {"u8[2]{0,255}"}},
  {"cast", {"i32[]{256}"}, "dtype=bool", {"bool[]{true}"}},
  {"cast", {"u64[]{" GREATEST "}"}, "dtype=f32", {"f32[]{18446744073709551616}"}},
  /* 2^60 + 2^36 + 1 is just over a tie in f32, and the tie itself in f64. */
  {"cast", {"i64[]{1152921573326323713}"}, "dtype=f32", {"f32[]{1152921642045800448}"}},
  {"cast", {"f32[2]{257,259}"}, "dtype=bf16", {"bf16[2]{256,260}"}},
  {"bitcast", {"f32[]{1}"}, "dtype=u32", {"u32[]{1065353216}"}},
})

EXAMPLES(elements_move, {
  {"sub", {"i32[2,1]{10,20}", "i32[1,3]{1,2,3}"}, "", {"i32[2,3]{9,8,7,19,18,17}"}},
  {"select", {"bool[2,1]{true,false}", MATRIX, "f32[]{0}"}, "", {"f32[2,3]{1,2,3,0,0,0}"}},
  {"reshape", {MATRIX}, "shape=[3,2]", {"f32[3,2]{1,2,3,4,5,6}"}},
  {"transpose", {MATRIX}, "axes=[1,0]", {"f32[3,2]{1,4,2,5,3,6}"}},
  {"broadcast", {"u8[2,1]{1,2}"}, "shape=[2,2]", {"u8[2,2]{1,1,2,2}"}},
  {"slice", {MATRIX}, "offsets=[1,2] strides=[-1,-2] shape=[2,2]", {"f32[2,2]{6,4,3,1}"}},
  {"slice", {MATRIX}, "offsets=[9,0] strides=[1,1] shape=[0,3]", {"f32[0,3]{}"}},
  {"pad", {"i8[1,2]{1,2}", "i8[]{9}"}, "offsets=[1,1] shape=[2,3]", {"i8[2,3]{9,9,9,9,1,2}"}},
  {"pad", {"i8[0]{}", "i8[]{9}"}, "offsets=[2] shape=[2]", {"i8[2]{9,9}"}},
  {"concat", {"f32[2,1]{7,8}", "f32[2,0]{}", MATRIX}, "axis=1", {"f32[2,4]{7,1,2,3,8,4,5,6}"}},
})

EXAMPLES(indices_are_checked, {
  {"gather", {MATRIX, "i64[2]{-1,0}"}, "axis=1", {"f32[2,2]{3,1,6,4}"}},
  {"gather", {MATRIX, "i32[]{1}"}, "axis=0", {"f32[3]{4,5,6}"}},
  {"gather", {MATRIX, "i32[2,1]{1,0}", "i64[1,2]{0,2}"}, "axis=0", {"f32[2,2]{4,6,1,3}"}},
  {"gather", {MATRIX, "i64[]{3}"}, "axis=1", {"index 3 is out of range for an axis of size 3"}},
  {"gather", {MATRIX, "i64[]{-3}"}, "axis=0", {"index -3 is out of range for an axis of size 2"}},
  {"scatter", {MATRIX, "f32[2,2]{7,8,9,0}", "i64[2]{1,1}"}, "axis=1", {"f32[2,3]{1,8,3,4,0,6}"}},
  {"scatter", {"i8[3]{1,2,3}", "i8[3]{7,8,9}", "i64[3]{2,0,2}"}, "", {"i8[3]{8,2,9}"}},
  {"scatter", {"i8[3]{1,2,3}", "i8[3]{7,8,9}", "i64[3]{2,0,2}"}, "combiner=add", {"i8[3]{9,2,19}"}},
  {"scatter", {MATRIX, "f32[2,3]{1}", "i64[2]{0,-2}"}, "combiner=add", {"f32[2,3]{3,4,5,4,5,6}"}},
  {"gather", {MATRIX, "i64[]{-1}"}, "from_start=1", {"index -1 is out of range"}},
  {"scatter", {MATRIX, "f32[3]{1}", "i64[]{-1}"}, "from_start=1", {"index -1 is out of range"}},
  {"scatter", {MATRIX, "f32[3]{1}", "i64[]{2}"}, "", {"index 2 is out of range"}},
  {"nonzero", {"bool[2,2]{false,true,true,false}"}, ": i64[2,n]", {"i64[2,2]{0,1,1,0}"}},
  {"nonzero", {"bool[1]{false}"}, ": i64[1,n]", {"i64[1,0]{}"}},
  {"assert", {"bool[2]{true,true}"}, "name=broken", {NULL}},
  {"assert", {"bool[2]{true,false}"}, "name=broken", {"broken"}},
})

EXAMPLES(lines_fold_and_sort, {
  {"reduce", {MATRIX}, "combiner=add axes=[0]", {"f32[1,3]{5,7,9}"}},
  {"reduce", {"i32[2,2,2]{1,2,3,4,5,6,7,8}"}, "combiner=mul axes=[0,2]", {"i32[1,2,1]{60,672}"}},
  {"reduce", {"f32[2,0]{}"}, "combiner=max axes=[1]", {"f32[2,1]{-inf,-inf}"}},
  {"reduce", {"f32[3]{1,nan,0}"}, "combiner=min axes=[0]", {"f32[1]{nan}"}},
  {"reduce", {"bool[2]{true,false}"}, "combiner=and axes=[0]", {"bool[1]{false}"}},
  {"reduce", {"f16[40,4096]{1}"}, "combiner=add axes=[1]", {"f16[40,1]{4096}"}},
  {"scan", {MATRIX}, "combiner=add axis=1 reverse=1", {"f32[2,3]{6,5,3,15,11,6}"}},
  {"scan", {MATRIX}, "combiner=mul axis=0", {"f32[2,3]{1,2,3,4,10,18}"}},
  {"arg_reduce", {"f32[2,3]{-0,0,-1,1,nan,nan}"}, "combiner=max axis=1", {"i64[2,1]{0,1}"}},
  {"arg_reduce", {"f32[2,3]{-1,-1,0,nan,nan,-inf}"}, "combiner=min axis=1 reverse=1", {"i64[2,1]{1,1}"}},
  {"top_k", {"f32[6]{2,nan,-1,2,inf,-3}"}, "shape=[4] reverse=1", {"f32[4]{nan,inf,2,2}", "i64[4]{1,4,0,3}"}},
  {"top_k", {"f32[4]{nan,0,-0,-1}"}, "shape=[4]", {"f32[4]{-1,0,-0,nan}", "i64[4]{3,1,2,0}"}},
  {"top_k", {"i8[3,2]{3,-1,1,5,2,-4}"}, "shape=[2,2]", {"i8[2,2]{1,-4,2,-1}", "i64[2,2]{1,2,2,0}"}},
})

/* The second covers half of the first and has its corners swapped. The third is apart. */
#define BOXES "f32[1,3,4]{0,0,2,2, 2,1,0,0, 5,5,6,6}", "f32[1,2,3]{0.8,0.9,0.1, 0.5,0.5,nan}"

EXAMPLES(overlapping_boxes_are_suppressed, {
  {"non_max_suppression", {BOXES, "i64[]{9}", "f32[]{0.4}", "f32[]{0}"}, ": i64[n,3]", {"i64[3,3]{0,0,1, 0,0,2, 0,1,0}"}},
  {"non_max_suppression", {BOXES, "i64[]{2}", "f32[]{0.5}", "f32[]{0.5}"}, ": i64[n,3]", {"i64[2,3]{0,0,1, 0,0,0}"}},
  {"non_max_suppression", {BOXES, "i64[]{1}", "f32[]{1}", "f32[]{-inf}"}, ": i64[n,3]", {"i64[2,3]{0,0,1, 0,1,0}"}},
  {"non_max_suppression", {BOXES, "i64[]{-1}", "f32[]{1}", "f32[]{0}"}, ": i64[n,3]", {"i64[0,3]{}"}},
})

#define ROW "f32[1,4,1]{1,2,3,4}"
#define TAPS "f32[2,1,1]{1,10}"
#define PLAIN "dtype=f32 groups=1 "

EXAMPLES(products_sum, {
  {"dot", {MATRIX, "f32[3,2]{1,0,0,1,1,1}"}, "dtype=f32", {"f32[2,2]{4,5,10,11}"}},
  {"dot", {"f32[1,1,2]{1,2}", "f32[2,2,1]{1,1,0,3}"}, "dtype=f32", {"f32[2,1,1]{3,6}"}},
  {"dot", {"f32[2,0]{}", "f32[0,2]{}"}, "dtype=f32", {"f32[2,2]{0}"}},
  {"dot", {"f32[2,2]{inf,1,nan,1}", "f32[2,2]{1,0,1,1}"}, "dtype=f32", {"f32[2,2]{inf,nan,nan,nan}"}},
  {"dot", {"u8[1,2]{255}", "i8[2,1]{-128}"}, "dtype=i32", {"i32[1,1]{-65280}"}},
  {"dot", {"bf16[3,1024]{1}", "bf16[1024,70]{1}"}, "dtype=bf16", {"bf16[3,70]{1024}"}},
  {"convolution", {ROW, TAPS}, PLAIN "strides=[2] dilations=[1] offsets=[1] shape=[3]", {"f32[1,3,1]{10,32,4}"}},
  {"convolution", {ROW, TAPS}, PLAIN "strides=[1] dilations=[2] offsets=[-1] shape=[4]", {"f32[1,4,1]{42,3,4,0}"}},
  {"convolution", {"f32[1,1,2]{1,2}", "f32[1,1,4]{1,2,3,4}"}, "dtype=f32 groups=2 strides=[1] dilations=[1] offsets=[0] shape=[1]", {"f32[1,1,4]{1,2,6,8}"}},
  {"convolution", {"f32[1,2,2,1]{1,2,3,4}", "f32[2,2,1,1]{1,10,100,1000}"}, PLAIN "strides=[1,1] dilations=[1,1] offsets=[0,1] shape=[1,2]", {"f32[1,1,2,1]{3010,4321}"}},
  {"transposed_convolution", {ROW, TAPS}, PLAIN "strides=[1] dilations=[1] offsets=[0] shape=[5]", {"f32[1,5,1]{1,12,23,34,40}"}},
  {"transposed_convolution", {ROW, TAPS}, PLAIN "strides=[3] dilations=[2] offsets=[1] shape=[6]", {"f32[1,6,1]{0,10,2,0,20,3}"}},
  {"reduce_window", {"f32[1,3,1]{-1,-2,nan}"}, "combiner=max window=[2] strides=[1] dilations=[1] offsets=[2] shape=[4]", {"f32[1,4,1]{-inf,-1,-1,nan}"}},
  {"reduce_window", {ROW}, "combiner=add window=[2000000000] strides=[1] dilations=[2] offsets=[0] shape=[2]", {"f32[1,2,1]{4,6}"}},
})
/* clang-format on */

static void sources_read_symbols(void **state) {
  const kiln_value_list *outputs = &parse_ir(
                                        "%x = input f32[n]\n"
                                        "%a = iota dtype=f16 axis=1 shape=[1,n,2]\n"
                                        "%b = sizes dtype=i32 shape=[2] elements=[n, 2*n+1]\n"
                                        "return %a, %b")
                                        ->entries.items[0]
                                        ->outputs;
  const char *expected[] = {"f16[1,3,2]{0,0,1,1,2,2}", "i32[2]{3,7}"};
  const int64_t symbols[] = {3};
  for (int i = 0; i < outputs->count; i++) {
    kiln_tensor result;
    expect_success(kiln_type_evaluate(&outputs->items[i]->type, symbols, &result));
    expect_success(kiln_tensor_allocate(&result));
    expect_success(kiln_run_primitive(
        &(kiln_call){kiln_operation_of(outputs->items[i]->node), NULL, &result, symbols}));
    expect_tensor("a source", &result, expected[i]);
    kiln_buffer_release(result.buffer);
  }
}

static uint64_t number_of_a_run(kiln_session *session) {
  kiln_array *output;
  expect_success(kiln_session_run(session, NULL, NULL, 0, &output));
  uint64_t number = *(const uint64_t *)output->data;
  kiln_array_destroy(output);
  return number;
}

static void runs_are_numbered_from_where_the_host_says(void **state) {
  const char *text = "%number = run_number; return %number";
  kiln_session *session;
  expect_success(kiln_session_create_from_bytes(text, strlen(text), NULL, &session));
  assert_int_equal(number_of_a_run(session), 0);
  assert_int_equal(number_of_a_run(session), 1);
  assert_int_equal(kiln_session_run_number(session), 2);
  kiln_session_set_run_number(session, 40);
  assert_int_equal(number_of_a_run(session), 40);
  kiln_session_destroy(session);
}

static void each_random_key_is_new(void **state) {
  const char *text = "%a = random_key; %b = random_key; return %a, %b";
  kiln_session *session;
  expect_success(kiln_session_create_from_bytes(text, strlen(text), NULL, &session));
  kiln_array *keys[4];
  expect_success(kiln_session_run(session, NULL, NULL, 0, keys));
  expect_success(kiln_session_run(session, NULL, NULL, 0, keys + 2));
  for (int i = 0; i < KILN_COUNT_OF(keys); i++) {
    for (int j = i + 1; j < KILN_COUNT_OF(keys); j++) {
      assert_memory_not_equal(keys[i]->data, keys[j]->data, sizeof(uint64_t));
    }
    kiln_array_destroy(keys[i]);
  }
  kiln_session_destroy(session);
}

EXAMPLES(blocks_unpack_lowest_bits_first,
         {
             {"dequantize_blocks",
              {"u8[2,2,1]{16, 248, 50, 84}", "f32[2,2]{1, 2, 3, 4}", "f32[]{8}"},
              "bits=4",
              {"f32[4,2]{-8, -18, -7, -15, 0, -16, 14, -12}"}},
             {"dequantize_blocks",
              {"u8[1,2,1]{255, 1}", "f32[1,2]{1, 2}", "f32[1,2]{128, 0.5}"},
              "bits=8 axis=1",
              {"f32[1,2,1]{127, 1}"}},
             {"dequantize_blocks",
              {"u8[1,1,1]{228}", "f32[1,1]{2}", "f32[]{2}"},
              "bits=2",
              {"f32[4,1]{-4, -2, 0, 2}"}},
         })

EXAMPLES(rows_of_bytes_are_centred_and_scaled_by_block,
         {
             {"dequantize_rows",
              {"u8[2,2,2]{0, 255, 128, 129, 127, 130, 1, 128}", "f32[2,2]{1, 2, 0.5, -1}"},
              "",
              {"f32[2,2,2]{-128, 127, 0, 2, -0.5, 1, 127, -0}"}},
         })

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(segments_are_counted_and_pooled),
      cmocka_unit_test(floats_keep_special_values),
      cmocka_unit_test(each_function_is_the_one_named),
      cmocka_unit_test(integers_wrap_and_never_trap),
      cmocka_unit_test(casts_saturate_and_round_once),
      cmocka_unit_test(elements_move),
      cmocka_unit_test(indices_are_checked),
      cmocka_unit_test(lines_fold_and_sort),
      cmocka_unit_test(overlapping_boxes_are_suppressed),
      cmocka_unit_test(products_sum),
      cmocka_unit_test(blocks_unpack_lowest_bits_first),
      cmocka_unit_test(rows_of_bytes_are_centred_and_scaled_by_block),
      cmocka_unit_test(each_random_key_is_new),
      cmocka_unit_test(runs_are_numbered_from_where_the_host_says),
      cmocka_unit_test(sources_read_symbols),
  };
  return RUN_TESTS(tests);
}
