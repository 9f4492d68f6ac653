/* Pack and Unpack. Codes are the digits of groups, and the groups' bits follow one another in the
   words of storage, lowest first. Both ops work on u64, along the last axis. */
#include <inttypes.h>
#include <limits.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/onnx/ops.h"

enum { MAX_RADIX = 256, MAX_GROUP_BITS = 63 };

typedef struct coding {
  int64_t radix;
  int group_size;
  int group_bits;
  uint64_t place_values[MAX_GROUP_BITS];
} coding;

static coding coding_of(const onnx_node *node) {
  coding code = {.group_size = 1};
  if (onnx_find_attribute(node, "bits") != NULL) {
    int bits = onnx_count(node, "bits");
    if (bits > CHAR_BIT) kiln_raise(KILN_INVALID_MODEL, "expected 1 to 8 bits, but got %d", bits);
    code.radix = 1 << bits;
  } else {
    code.radix = onnx_count(node, "radix");
    code.group_size = onnx_count(node, "group_size");
  }
  if (code.radix < 2 || code.radix > MAX_RADIX) {
    kiln_raise(KILN_INVALID_MODEL, "expected a radix of 2 to 256, but got %" PRId64, code.radix);
  }
  int64_t combinations = 1;
  for (int i = 0; i < code.group_size; i++) {
    code.place_values[i] = combinations;
    if (!__builtin_mul_overflow(combinations, code.radix, &combinations)) continue;
    kiln_raise(KILN_INVALID_MODEL, "a group of %d codes does not fit in 63 bits", code.group_size);
  }
  code.group_bits = 64 - __builtin_clzll(combinations - 1);
  return code;
}

static kiln_value *place_values(kiln_builder *builder, coding *code) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_tensor_describe(KILN_U64, 1, &(int64_t){code->group_size}, &tensor));
  tensor.data = code->place_values;
  return kiln_constant(builder, &tensor);
}

static int word_bits(kiln_dtype dtype) {
  if (dtype == KILN_U8 || dtype == KILN_U32) return kiln_dtype_bits(dtype);
  kiln_raise(KILN_INVALID_MODEL, "words must be u8 or u32, but are %s", kiln_dtype_name(dtype));
}

static const kiln_size *last_size(const kiln_value *x) {
  return kiln_dimension(x, kiln_rank(x) - 1);
}

/* The last axis as [count, length], with zeros after its end. */
static kiln_value *in_runs(kiln_builder *builder, kiln_value *x, const kiln_size *count,
                           int length) {
  int last = kiln_rank(x) - 1;
  kiln_shape before = kiln_zero_sizes(builder, kiln_rank(x));
  kiln_shape after = before;
  after.sizes[last] = kiln_size_subtract(kiln_size_times(count, length), last_size(x));
  x = kiln_pad_by(builder, x, &before, &after, KILN_PAD_CONSTANT, NULL);
  kiln_shape runs = {2, {count, kiln_fixed_size(builder, length)}};
  kiln_shape shape = kiln_shape_splice(&x->type.shape, last, last + 1, &runs);
  return kiln_reshape(builder, x, &shape);
}

static kiln_value *sum_runs(kiln_builder *builder, kiln_value *runs) {
  kiln_integers last = {1, {kiln_rank(runs) - 1}};
  return kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_ADD, runs, &last), &last);
}

static kiln_value *bit_numbers(kiln_builder *builder, int count) {
  return kiln_positions(builder, KILN_U64, kiln_fixed_size(builder, count), 0, 1);
}

/* Reads fields of `old_bits` as `count` fields of `new_bits`. */
static kiln_value *regroup_bits(kiln_builder *builder, kiln_value *fields, int old_bits,
                                int new_bits, const kiln_size *count) {
  int rank = kiln_rank(fields);
  kiln_value *shifted = kiln_shift_right(builder, kiln_insert_axis(builder, fields, rank),
                                         bit_numbers(builder, old_bits));
  kiln_value *bits = kiln_with_number(builder, KILN_OP_AND, shifted, 1);
  bits = in_runs(builder, kiln_merge_axes(builder, bits, rank - 1, rank + 1), count, new_bits);
  return sum_runs(builder, kiln_shift_left(builder, bits, bit_numbers(builder, new_bits)));
}

static const kiln_size *word_count(const kiln_size *groups, const coding *code, int bits) {
  return kiln_size_ceil_over(kiln_size_times(groups, code->group_bits), bits);
}

static kiln_value *with_axis_last(kiln_builder *builder, const onnx_node *node) {
  kiln_value *x = kiln_cast(builder, onnx_input(node, 0), KILN_U64);
  return kiln_move_axis(builder, x, onnx_axis(node, -1, kiln_rank(x)), kiln_rank(x) - 1);
}

static kiln_value *with_axis_restored(kiln_builder *builder, const onnx_node *node, kiln_value *x) {
  return kiln_move_axis(builder, x, kiln_rank(x) - 1, onnx_axis(node, -1, kiln_rank(x)));
}

static kiln_value *pack(kiln_builder *builder, onnx_node *node) {
  coding code = coding_of(node);
  kiln_dtype dtype = onnx_dtype_attribute(node, "output_type", KILN_U8);
  int bits = word_bits(dtype);
  kiln_value *codes = with_axis_last(builder, node);
  const kiln_size *group_count = kiln_size_ceil_over(last_size(codes), code.group_size);
  kiln_value *digits = in_runs(builder, codes, group_count, code.group_size);
  kiln_value *groups = sum_runs(builder, kiln_mul(builder, digits, place_values(builder, &code)));
  kiln_value *words =
      regroup_bits(builder, groups, code.group_bits, bits, word_count(group_count, &code, bits));
  return with_axis_restored(builder, node, kiln_cast(builder, words, dtype));
}

static kiln_value *unpack(kiln_builder *builder, onnx_node *node) {
  coding code = coding_of(node);
  int bits = word_bits(onnx_input(node, 0)->type.dtype);
  kiln_value *words = with_axis_last(builder, node);
  int rank = kiln_rank(words);
  const kiln_size *count = kiln_value_as_size(builder, onnx_input(node, 1), 0);
  const kiln_size *group_count = kiln_size_ceil_over(count, code.group_size);
  kiln_require(builder, last_size(words), KILN_EQUALS, word_count(group_count, &code, bits),
               "words given and those that the count needs");
  kiln_value *groups = regroup_bits(builder, words, bits, code.group_bits, group_count);
  kiln_value *digits =
      kiln_div(builder, kiln_insert_axis(builder, groups, rank), place_values(builder, &code));
  digits = kiln_with_number(builder, KILN_OP_REM, digits, (double)code.radix);
  kiln_value *codes = kiln_merge_axes(builder, digits, rank - 1, rank + 1);
  codes = kiln_slice_axis(builder, codes, rank - 1, kiln_fixed_size(builder, 0), count, 1);
  return with_axis_restored(builder, node, kiln_cast(builder, codes, KILN_U8));
}

const onnx_op onnx_packing_ops[] = {
    {"Pack", pack},
    {"Unpack", unpack},
    {NULL},
};
