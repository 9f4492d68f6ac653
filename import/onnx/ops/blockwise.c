#include "import/onnx/ops/blockwise.h"

#include <inttypes.h>
#include <limits.h>

#include "base/integer.h"
#include "graph/fold/constants.h"
#include "import/decompose/elementwise.h"
#include "import/decompose/products.h"
#include "import/onnx/ops.h"

/* For codes with one scale for a whole line. Repeating it this seldom costs little memory. */
enum { UNIFORM_BLOCK_SIZE = 128 };

kiln_value *onnx_spread_blocks(kiln_builder *builder, kiln_value *parameter,
                               const kiln_value *codes, int axis, int64_t block_size) {
  if (parameter == NULL) return NULL;
  kiln_expect_rank(parameter, kiln_rank(codes), "a blocked scale or zero point");
  parameter = kiln_repeat_elements(builder, parameter, axis, kiln_fixed_size(builder, block_size));
  return kiln_slice_axis(builder, parameter, axis, kiln_fixed_size(builder, 0),
                         kiln_dimension(codes, axis), 1);
}

/* The value as a constant, if it comes from constants in at most `depth` steps; else NULL. */
static kiln_value *folded(kiln_builder *builder, kiln_value *value, int depth) {
  const kiln_node *node = value->node;
  if (kiln_literal(value) != NULL) return value;
  kiln_value *operands[2];
  int count = node->operands.count;
  if (depth == 0 || count > KILN_COUNT_OF(operands) || !kiln_is_evaluable(node)) return NULL;
  for (int i = 0; i < count; i++) {
    operands[i] = folded(builder, kiln_operand(node, i), depth - 1);
    if (operands[i] == NULL) return NULL;
  }
  return kiln_fold_now(builder, kiln_build(builder, node->op, operands, count, node->attributes));
}

/* Kernels need the parameters of blocks as constants, though unpacking and widening make them grow
   by more than the folding pass allows. */
static kiln_value *as_f32(kiln_builder *builder, kiln_value *value) {
  enum { MOST_UNPACKING_STEPS = 12 };
  value = kiln_cast(builder, value, KILN_F32);
  kiln_value *constant = folded(builder, value, MOST_UNPACKING_STEPS);
  return constant != NULL ? constant : value;
}

static kiln_value *f32_constant(kiln_builder *builder, double number) {
  return kiln_scalar_constant(builder, KILN_F32, (kiln_scalar){number});
}

/* Symmetric quantizers write zero points too. A kernel is quicker if it knows them to be one. */
static kiln_value *scalar_if_uniform(kiln_builder *builder, kiln_value *zero_points) {
  const kiln_tensor *literal = kiln_literal(zero_points);
  if (literal == NULL || !kiln_tensor_is_uniform(literal)) return zero_points;
  return f32_constant(builder, kiln_tensor_element(literal, 0).real);
}

/* The code that stands for 0 unless a zero point says otherwise. */
static int middle_code(int bits) {
  return 1 << (bits - 1);
}

/* DequantizeLinear */

/* A scale or zero point as f32[lines, blocks], for blocks along `axis`. */
static kiln_value *for_each_block(kiln_builder *builder, kiln_value *parameter, int axis,
                                  const kiln_value *codes) {
  if (kiln_rank(parameter) == 1) {
    parameter = kiln_insert_axis(builder, parameter, 1);
  } else if (axis == 0) {
    parameter = kiln_transpose_matrices(builder, parameter);
  }
  kiln_shape shape = {2, {kiln_dimension(codes, 0), kiln_dimension(codes, 1)}};
  return kiln_fold_now(builder, kiln_broadcast(builder, as_f32(builder, parameter), &shape));
}

static kiln_value *dequantize_packed(kiln_builder *builder, const onnx_node *node,
                                     const onnx_packed *matrix, int axis, int64_t block_size) {
  kiln_quantized blocks = {onnx_pack_blocks(builder, matrix, axis, block_size)};
  blocks.scale = for_each_block(builder, onnx_input(node, 1), axis, blocks.codes);
  blocks.zero_point =
      f32_constant(builder, matrix->unpacked.dtype == KILN_I8 ? middle_code(matrix->bits) : 0);
  if (onnx_optional_input(node, 2) != NULL) {
    kiln_value *given = for_each_block(builder, onnx_input(node, 2), axis, blocks.codes);
    given = scalar_if_uniform(builder, given);
    blocks.zero_point = kiln_fold_now(builder, kiln_add(builder, given, blocks.zero_point));
  }
  kiln_value *weights = kiln_dequantize_blocks(builder, blocks, matrix->bits,
                                               kiln_dimension(onnx_input(node, 0), axis));
  return axis == 0 ? weights : kiln_transpose_matrices(builder, weights);
}

kiln_value *onnx_dequantize_matrix(kiln_builder *builder, const onnx_node *node) {
  const kiln_value *codes = onnx_input(node, 0);
  const kiln_value *scale = onnx_input(node, 1);
  const onnx_packed *packed = node->inputs[0].packed;
  int64_t block_size = onnx_integer(node, "block_size", 0);
  if (kiln_rank(codes) != 2) return NULL;
  if (block_size == 0) {
    if (packed == NULL || kiln_rank(scale) != 1) return NULL;
    int axis = onnx_axis(node, 1, 2);
    if (kiln_dimension(scale, 0) != kiln_dimension(codes, axis)) return NULL;
    return dequantize_packed(builder, node, packed, 1 - axis, UNIFORM_BLOCK_SIZE);
  }
  const kiln_tensor *literal = kiln_literal(codes);
  onnx_packed bytes = {literal, CHAR_BIT};
  if (packed == NULL) {
    if (literal == NULL || !kiln_is_byte(literal->dtype) || !kiln_tensor_is_dense(literal))
      return NULL;
    bytes.unpacked = *literal;
    packed = &bytes;
  }
  int axis = onnx_axis(node, 1, 2);
  bool fits = block_size > 0 && block_size <= packed->unpacked.extents[axis] &&
              block_size * packed->bits % CHAR_BIT == 0 && kiln_rank(scale) == 2;
  return fits ? dequantize_packed(builder, node, packed, axis, block_size) : NULL;
}

/* ONNX Runtime's ops */

static int code_bits(const onnx_node *node) {
  int64_t bits = onnx_integer(node, "bits", 4);
  if (bits == 2 || bits == 4 || bits == CHAR_BIT) return (int)bits;
  kiln_raise(KILN_UNSUPPORTED, "codes of %" PRId64 " bits are not supported, only of 2, 4 or 8",
             bits);
}

/* The accuracy_level that lets activations be rounded to 8 bits. */
enum { ACCURACY_OF_BYTES = 4 };

enum { NBITS_LEFT, NBITS_CODES, NBITS_SCALES, NBITS_ZERO_POINTS, NBITS_GROUPS, NBITS_BIAS };

/* Zero points of u8 are packed as the codes are, with each line starting on a byte. */
static kiln_value *block_zero_points(kiln_builder *builder, const onnx_node *node,
                                     const kiln_shape *shape) {
  int bits = code_bits(node);
  kiln_value *given = onnx_optional_input(node, NBITS_ZERO_POINTS);
  if (given == NULL) return f32_constant(builder, middle_code(bits));
  if (given->type.dtype != KILN_U8) return as_f32(builder, kiln_reshape(builder, given, shape));
  kiln_shape bytes = {2, {shape->sizes[0], kiln_size_ceil_over(shape->sizes[1], CHAR_BIT / bits)}};
  given = kiln_reshape(builder, given, &bytes);
  return as_f32(builder, onnx_unpack_codes(builder, given, bits, KILN_U8, shape->sizes[1]));
}

/* Each row names the block whose parameters it takes, so all of it is unpacked in each run. */
static kiln_value *dequantize_groups(kiln_builder *builder, kiln_quantized blocks, int bits,
                                     const kiln_size *depth, kiln_value *groups) {
  kiln_expect_rank(groups, 1, "g_idx");
  groups = kiln_slice_axis(builder, groups, 0, kiln_fixed_size(builder, 0), depth, 1);
  kiln_value *bytes = kiln_merge_axes(builder, blocks.codes, 1, 3);
  blocks.codes = onnx_unpack_codes(builder, bytes, bits, KILN_U8, depth);
  blocks.scale = kiln_gather(builder, blocks.scale, &groups, 1, 1);
  if (kiln_rank(blocks.zero_point) > 0) {
    blocks.zero_point = kiln_gather(builder, blocks.zero_point, &groups, 1, 1);
  }
  return kiln_transpose_matrices(builder, kiln_dequantize(builder, blocks, KILN_F32));
}

static kiln_value *matmul_bits(kiln_builder *builder, onnx_node *node) {
  onnx_refuse_flag(node, "weight_prepacked");
  int bits = code_bits(node);
  int64_t block_size = onnx_count(node, "block_size");
  const kiln_size *depth = kiln_fixed_size(builder, onnx_count(node, "K"));
  kiln_shape shape = {
      2, {kiln_fixed_size(builder, onnx_count(node, "N")), kiln_size_ceil_over(depth, block_size)}};
  kiln_quantized blocks = {
      .scale = as_f32(builder, kiln_reshape(builder, onnx_input(node, NBITS_SCALES), &shape)),
      .zero_point = scalar_if_uniform(builder, block_zero_points(builder, node, &shape))};
  kiln_shape_append(&shape, kiln_fixed_size(builder, block_size * bits / CHAR_BIT));
  blocks.codes = kiln_reshape(builder, onnx_input(node, NBITS_CODES), &shape);
  kiln_value *groups = onnx_optional_input(node, NBITS_GROUPS);
  kiln_value *left = onnx_input(node, NBITS_LEFT);
  kiln_require(builder, kiln_dimension(left, kiln_axis(-1, kiln_rank(left))), KILN_EQUALS, depth,
               "columns of A and K");
  if (onnx_integer(node, "accuracy_level", 0) == ACCURACY_OF_BYTES && groups == NULL) {
    left = kiln_round_in_blocks(builder, left, block_size);
    depth = kiln_dimension(left, kiln_rank(left) - 1);
  }
  kiln_value *weights = groups == NULL ? kiln_dequantize_blocks(builder, blocks, bits, depth)
                                       : dequantize_groups(builder, blocks, bits, depth, groups);
  kiln_value *product = kiln_matmul(builder, left, weights, KILN_F32);
  return kiln_add_optional(builder, product, onnx_optional_input(node, NBITS_BIAS));
}

enum { TABLE_CODES, TABLE_INDICES, TABLE_SCALES, TABLE_ZERO_POINTS };

/* The entries of one of the node's tables that its indices pick. They are unpacked only then, if
   each line along the last axis is whole bytes. */
static kiln_value *pick(kiln_builder *builder, const onnx_node *node, int position, int axis) {
  kiln_value *table = onnx_optional_input(node, position);
  if (table == NULL) return NULL;
  kiln_value *indices = onnx_input(node, TABLE_INDICES);
  const onnx_packed *packed = node->inputs[position].packed;
  int last = kiln_rank(table) - 1;
  if (packed == NULL || axis >= last ||
      packed->unpacked.extents[last] * packed->bits % CHAR_BIT != 0) {
    return kiln_gather(builder, table, &indices, 1, axis);
  }
  kiln_shape shape = table->type.shape;
  shape.sizes[last] = kiln_size_floor_over(shape.sizes[last], CHAR_BIT / packed->bits);
  kiln_value *bytes = kiln_reshape(builder, kiln_constant(builder, packed->bytes), &shape);
  return onnx_unpack_codes(builder, kiln_gather(builder, bytes, &indices, 1, axis), packed->bits,
                           table->type.dtype, kiln_dimension(table, last));
}

/* A table of u8 packs its codes and zero points along its last axis. */
static void unpack_lines(kiln_builder *builder, kiln_quantized *lines, int bits) {
  int last = kiln_axis(-1, kiln_rank(lines->codes));
  kiln_expect_rank(lines->scale, last + 1, "the scales, like the data,");
  const kiln_size *count = kiln_size_times(kiln_dimension(lines->codes, last), CHAR_BIT / bits);
  lines->codes = onnx_unpack_codes(builder, lines->codes, bits, KILN_U8, count);
  if (lines->zero_point == NULL) return;
  lines->zero_point = onnx_unpack_codes(builder, lines->zero_point, bits, KILN_U8,
                                        kiln_dimension(lines->scale, last));
}

static kiln_value *gather_blocks(kiln_builder *builder, onnx_node *node) {
  kiln_quantized table = {onnx_input(node, TABLE_CODES), onnx_input(node, TABLE_SCALES),
                          onnx_optional_input(node, TABLE_ZERO_POINTS)};
  kiln_value *indices = onnx_input(node, TABLE_INDICES);
  int gathered = kiln_axis(onnx_integer(node, "gather_axis", 0), kiln_rank(table.codes));
  int blocked = kiln_axis(onnx_integer(node, "quantize_axis", 1), kiln_rank(table.codes));
  bool picks_first = gathered != blocked;
  if (picks_first) {
    table = (kiln_quantized){pick(builder, node, TABLE_CODES, gathered),
                             pick(builder, node, TABLE_SCALES, gathered),
                             pick(builder, node, TABLE_ZERO_POINTS, gathered)};
    if (blocked > gathered) blocked += kiln_rank(indices) - 1;
  }
  bool holds_bytes = node->inputs[TABLE_CODES].packed == NULL;
  onnx_ignore(node, "bits"); /* Any type but u8 has a width of its own. */
  if (holds_bytes) unpack_lines(builder, &table, code_bits(node));
  int64_t block_size =
      onnx_find_attribute(node, "block_size") ? onnx_count(node, "block_size") : UNIFORM_BLOCK_SIZE;
  table.scale = kiln_cast(builder, table.scale, KILN_F32);
  table.scale = onnx_spread_blocks(builder, table.scale, table.codes, blocked, block_size);
  table.zero_point =
      onnx_spread_blocks(builder, table.zero_point, table.codes, blocked, block_size);
  if (holds_bytes && table.zero_point == NULL) {
    table.zero_point = f32_constant(builder, middle_code(code_bits(node)));
  }
  kiln_value *entries = kiln_dequantize(builder, table, KILN_F32);
  if (!picks_first) entries = kiln_gather(builder, entries, &indices, 1, gathered);
  return kiln_narrow(builder, entries, onnx_input(node, TABLE_SCALES)->type.dtype);
}

const onnx_op onnx_blockwise_ops[] = {
    {"GatherBlockQuantized", gather_blocks},
    {"MatMulNBits", matmul_bits, ONNX_WIDENED},
    {NULL},
};
