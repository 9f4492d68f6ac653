#include "graph/infer.h"

#include <inttypes.h>
#include <limits.h>

#include "base/hashes.h"
#include "ops/forest.h"

/* Keeps strides, dilations and windows far from overflowing an index. */
#define MAX_STEP INT32_MAX

static kiln_inferred one_result(kiln_dtype dtype, kiln_shape shape) {
  return (kiln_inferred){{{dtype, shape}}, 1};
}

static void expect(const kiln_node *node, bool holds, const char *expectation) {
  if (!holds) kiln_raise(KILN_INVALID_MODEL, "%s needs %s", kiln_op_name(node->op), expectation);
}

static void expect_kind(const kiln_node *node, kiln_dtype dtype, kiln_dtype_kind kinds) {
  if (kiln_dtype_is(dtype, kinds)) return;
  kiln_raise(KILN_INVALID_MODEL, "%s does not take %s", kiln_op_name(node->op),
             kiln_dtype_name(dtype));
}

static void expect_same_dtype(const kiln_node *node, const kiln_value *first,
                              const kiln_value *second) {
  if (first->type.dtype == second->type.dtype) return;
  kiln_raise(KILN_INVALID_MODEL, "%s needs one element type, but got %s and %s",
             kiln_op_name(node->op), kiln_dtype_name(first->type.dtype),
             kiln_dtype_name(second->type.dtype));
}

static void expect_rank(const kiln_node *node, const char *what, int rank, int expected) {
  if (rank == expected) return;
  kiln_raise(KILN_INVALID_MODEL, "%s needs %s of rank %d, but got rank %d", kiln_op_name(node->op),
             what, expected, rank);
}

static int checked_axis(const kiln_node *node, int64_t axis, int rank) {
  if (axis >= 0 && axis < rank) return (int)axis;
  kiln_raise(KILN_INVALID_MODEL, "%s: axis %" PRId64 " does not fit rank %d",
             kiln_op_name(node->op), axis, rank);
}

static void expect_combiner(const kiln_node *node) {
  kiln_op combiner = node->attributes->combiner;
  bool is_fold = combiner == KILN_OP_ADD || combiner == KILN_OP_MUL || combiner == KILN_OP_MIN ||
                 combiner == KILN_OP_MAX || combiner == KILN_OP_AND || combiner == KILN_OP_OR;
  expect(node, is_fold, "add, mul, min, max, and or or as its combiner");
  expect_kind(node, kiln_operand(node, 0)->type.dtype, kiln_op_describe(combiner)->kinds);
}

/* Widens `joined` to cover the first `rank` axes of `shape`. */
static void join_axes(kiln_builder *builder, const kiln_node *node, kiln_shape *joined,
                      const kiln_shape *shape, int rank) {
  for (int axis = 0; axis < rank; axis++) {
    const kiln_size *size = shape->sizes[axis];
    if (kiln_size_is(joined->sizes[axis], 1)) joined->sizes[axis] = size;
    if (size == joined->sizes[axis] || kiln_size_is(size, 1)) continue;
    kiln_arena *scratch = &kiln_builder_module(builder)->scratch;
    kiln_raise(KILN_INVALID_MODEL, "%s: the shapes %s and %s differ", kiln_op_name(node->op),
               kiln_shape_text(scratch, joined), kiln_shape_text(scratch, shape));
  }
}

/* The shape of the operands from `first` on, as elementwise operands. */
static kiln_shape joined_shape(kiln_builder *builder, const kiln_node *node, int first) {
  kiln_shape joined = {0};
  for (int i = first; i < node->operands.count; i++) {
    const kiln_shape *shape = &kiln_operand(node, i)->type.shape;
    if (shape->rank == 0) continue;
    if (joined.rank == 0) joined = *shape;
    expect_rank(node, "operands", shape->rank, joined.rank);
    join_axes(builder, node, &joined, shape, shape->rank);
  }
  return joined;
}

/* Sources */

static kiln_inferred infer_declared(kiln_builder *builder, const kiln_node *node) {
  return (kiln_inferred){0};
}

static kiln_inferred infer_constant(kiln_builder *builder, const kiln_node *node) {
  const kiln_tensor *literal = node->attributes->literal;
  expect(node, literal != NULL, "a literal");
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  return one_result(literal->dtype, kiln_shape_of_extents(sizes, literal->rank, literal->extents));
}

static kiln_inferred infer_sizes(kiln_builder *builder, const kiln_node *node) {
  const kiln_attributes *attributes = node->attributes;
  expect_kind(node, attributes->dtype, KILN_KIND_INTEGER);
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &attributes->shape);
  expect(node, kiln_size_is(count, attributes->elements.count), "a size for each element");
  return one_result(attributes->dtype, attributes->shape);
}

static kiln_inferred infer_iota(kiln_builder *builder, const kiln_node *node) {
  expect_kind(node, node->attributes->dtype, KILN_KIND_NUMBER);
  checked_axis(node, node->attributes->axis, node->attributes->shape.rank);
  return one_result(node->attributes->dtype, node->attributes->shape);
}

static kiln_inferred infer_token(kiln_builder *builder, const kiln_node *node) {
  return one_result(KILN_TOKEN, (kiln_shape){0});
}

static kiln_inferred infer_bind_sizes(kiln_builder *builder, const kiln_node *node) {
  const kiln_size_list *symbols = &node->attributes->elements;
  for (int i = 0; i < symbols->count; i++) {
    expect(node, kiln_size_as_symbol(symbols->items[i]) >= 0, "symbols as its elements");
  }
  const kiln_shape *shape = &kiln_operand(node, 0)->type.shape;
  kiln_require(builder, kiln_shape_count(kiln_builder_sizes(builder), shape), KILN_EQUALS,
               kiln_fixed_size(builder, symbols->count), "number of sizes");
  return infer_token(builder, node);
}

static kiln_inferred infer_handle(kiln_builder *builder, const kiln_node *node) {
  const char *name = node->attributes->name;
  bool exists = name != NULL && kiln_module_find_variable(kiln_builder_module(builder), name) >= 0;
  expect(node, exists, "the name of a variable");
  return one_result(KILN_HANDLE, (kiln_shape){0});
}

/* Elementwise ops */

static kiln_inferred infer_elementwise(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *first = kiln_operand(node, 0);
  expect_same_dtype(node, first, kiln_operand(node, node->operands.count - 1));
  kiln_dtype dtype = kiln_op_has(node->op, KILN_COMPARES) ? KILN_BOOL : first->type.dtype;
  return one_result(dtype, joined_shape(builder, node, 0));
}

static kiln_inferred infer_select(kiln_builder *builder, const kiln_node *node) {
  expect_same_dtype(node, kiln_operand(node, 1), kiln_operand(node, 2));
  return one_result(kiln_operand(node, 1)->type.dtype, joined_shape(builder, node, 0));
}

static kiln_inferred infer_cast(kiln_builder *builder, const kiln_node *node) {
  expect_kind(node, node->attributes->dtype, KILN_KIND_DATA);
  return one_result(node->attributes->dtype, kiln_operand(node, 0)->type.shape);
}

static kiln_inferred infer_narrow(kiln_builder *builder, const kiln_node *node) {
  expect(node, kiln_operand(node, 0)->type.dtype == KILN_F32, "an operand of f32");
  expect(node, kiln_dtype_is_half(node->attributes->dtype), "a dtype of f16 or bf16");
  return infer_cast(builder, node);
}

static kiln_inferred infer_bitcast(kiln_builder *builder, const kiln_node *node) {
  kiln_dtype dtype = node->attributes->dtype;
  expect_kind(node, dtype, KILN_KIND_NUMBER);
  expect(node, kiln_dtype_bits(dtype) == kiln_dtype_bits(kiln_operand(node, 0)->type.dtype),
         "two types of one width");
  return infer_cast(builder, node);
}

/* Texts */

static kiln_inferred infer_decimal(kiln_builder *builder, const kiln_node *node) {
  return one_result(KILN_STRING, kiln_operand(node, 0)->type.shape);
}

static kiln_inferred infer_hash_text(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *key = kiln_operand(node, 1);
  bool has_two_words = kiln_rank(key) == 1 && kiln_size_is(kiln_dimension(key, 0), 2);
  expect(node, key->type.dtype == KILN_U64 && has_two_words, "a key of u64[2]");
  expect(node, kiln_hash_named(node->attributes->name) != NULL, "farm, sip or murmur as its name");
  return one_result(KILN_U64, kiln_operand(node, 0)->type.shape);
}

/* Data movement */

static kiln_inferred infer_reshape(kiln_builder *builder, const kiln_node *node) {
  const kiln_type *type = &kiln_operand(node, 0)->type;
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  kiln_require(builder, kiln_shape_count(sizes, &type->shape), KILN_EQUALS,
               kiln_shape_count(sizes, &node->attributes->shape), "elements of a reshape");
  return one_result(type->dtype, node->attributes->shape);
}

static kiln_inferred infer_trim_rank(kiln_builder *builder, const kiln_node *node) {
  if (node->attributes->elements.count != 1) {
    kiln_raise(KILN_INVALID_MODEL, "trim_rank takes one size, which is the rank");
  }
  const kiln_type *type = &kiln_operand(node, 0)->type;
  return one_result(type->dtype, type->shape);
}

static kiln_inferred infer_transpose(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *operand = kiln_operand(node, 0);
  const kiln_integers *axes = &node->attributes->axes;
  expect_rank(node, "a permutation", axes->count, kiln_rank(operand));
  kiln_shape shape = {0};
  for (int i = 0; i < axes->count; i++) {
    expect(node, kiln_integers_contain(axes, i), "each axis once");
    int axis = checked_axis(node, axes->items[i], axes->count);
    kiln_shape_append(&shape, kiln_dimension(operand, axis));
  }
  return one_result(operand->type.dtype, shape);
}

static kiln_inferred infer_broadcast(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *operand = kiln_operand(node, 0);
  const kiln_shape *shape = &node->attributes->shape;
  if (kiln_rank(operand) > 0) expect_rank(node, "an operand", kiln_rank(operand), shape->rank);
  for (int axis = 0; axis < kiln_rank(operand); axis++) {
    kiln_require(builder, kiln_dimension(operand, axis), KILN_BROADCASTS_TO, shape->sizes[axis],
                 "broadcast sizes");
  }
  return one_result(operand->type.dtype, *shape);
}

/* Scaling by min(count, 1) lets an empty slice start anywhere. */
static void require_slice_inside(kiln_builder *builder, const kiln_size *extent,
                                 const kiln_size *first, int64_t stride, const kiln_size *count) {
  const kiln_size *last = kiln_size_add(first, kiln_size_times(kiln_size_plus(count, -1), stride));
  const kiln_size *ends[] = {stride > 0 ? first : last, stride > 0 ? last : first};
  const kiln_size *margins[] = {ends[0], kiln_size_subtract(extent, kiln_size_plus(ends[1], 1))};
  const kiln_size *is_filled = kiln_size_min(count, kiln_fixed_size(builder, 1));
  for (int i = 0; i < KILN_COUNT_OF(margins); i++) {
    kiln_require(builder, kiln_fixed_size(builder, 0), KILN_AT_MOST,
                 kiln_size_multiply(margins[i], is_filled), "room around a slice");
  }
}

static kiln_inferred infer_slice(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *operand = kiln_operand(node, 0);
  const kiln_attributes *attributes = node->attributes;
  expect_rank(node, "offsets", attributes->offsets.rank, kiln_rank(operand));
  expect_rank(node, "strides", attributes->strides.count, kiln_rank(operand));
  expect_rank(node, "a shape", attributes->shape.rank, kiln_rank(operand));
  for (int axis = 0; axis < kiln_rank(operand); axis++) {
    int64_t stride = attributes->strides.items[axis];
    expect(node, stride != 0 && stride >= -MAX_STEP && stride <= MAX_STEP,
           "nonzero 32-bit strides");
    require_slice_inside(builder, kiln_dimension(operand, axis), attributes->offsets.sizes[axis],
                         stride, attributes->shape.sizes[axis]);
  }
  return one_result(operand->type.dtype, attributes->shape);
}

static kiln_inferred infer_pad(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *operand = kiln_operand(node, 0);
  const kiln_attributes *attributes = node->attributes;
  expect_same_dtype(node, operand, kiln_operand(node, 1));
  expect_rank(node, "a filler", kiln_rank(kiln_operand(node, 1)), 0);
  expect_rank(node, "offsets", attributes->offsets.rank, kiln_rank(operand));
  expect_rank(node, "a shape", attributes->shape.rank, kiln_rank(operand));
  for (int axis = 0; axis < kiln_rank(operand); axis++) {
    const kiln_size *offset = attributes->offsets.sizes[axis];
    kiln_require(builder, kiln_fixed_size(builder, 0), KILN_AT_MOST, offset, "padding");
    kiln_require(builder, kiln_size_add(offset, kiln_dimension(operand, axis)), KILN_AT_MOST,
                 attributes->shape.sizes[axis], "padded size");
  }
  return one_result(operand->type.dtype, attributes->shape);
}

/* Of two equal sizes, the rest of a model most likely has the constant, or the older symbol. */
static bool is_better_name(const kiln_size *size, const kiln_size *other) {
  int symbol = kiln_size_as_symbol(size);
  return kiln_size_is_constant(size, NULL) || (symbol >= 0 && symbol < kiln_size_as_symbol(other));
}

static kiln_inferred infer_concat(kiln_builder *builder, const kiln_node *node) {
  expect(node, node->operands.count > 0, "an operand");
  const kiln_value *first = kiln_operand(node, 0);
  kiln_shape shape = first->type.shape;
  int joined_axis = checked_axis(node, node->attributes->axis, shape.rank);
  for (int i = 1; i < node->operands.count; i++) {
    const kiln_value *part = kiln_operand(node, i);
    expect_same_dtype(node, first, part);
    expect_rank(node, "operands", kiln_rank(part), shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
      const kiln_size *size = kiln_dimension(part, axis);
      if (axis == joined_axis) {
        shape.sizes[axis] = kiln_size_add(shape.sizes[axis], size);
        continue;
      }
      kiln_require(builder, size, KILN_EQUALS, shape.sizes[axis], "sizes beside a concat's axis");
      if (is_better_name(size, shape.sizes[axis])) shape.sizes[axis] = size;
    }
  }
  return one_result(first->type.dtype, shape);
}

static kiln_inferred infer_replace_tail(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *old = kiln_operand(node, 0);
  const kiln_value *fresh = kiln_operand(node, 1);
  const kiln_value *starts = kiln_operand(node, 2);
  kiln_shape shape = fresh->type.shape;
  int tail_axis = checked_axis(node, node->attributes->axis, shape.rank);
  expect(node, tail_axis > 0, "an axis after the first");
  expect_same_dtype(node, old, fresh);
  expect_rank(node, "operands", kiln_rank(old), shape.rank);
  expect_rank(node, "a shape", node->attributes->shape.rank, 1);
  expect(node, node->attributes->offsets.rank <= 1, "one offset at most");
  expect_rank(node, "starts", kiln_rank(starts), 1);
  expect(node, starts->type.dtype == KILN_I64, "starts of i64");
  kiln_require(builder, kiln_dimension(starts, 0), KILN_EQUALS, shape.sizes[0],
               "starts and the entries of a cache");
  for (int axis = 0; axis < shape.rank; axis++) {
    if (axis == tail_axis) continue;
    kiln_require(builder, kiln_dimension(old, axis), KILN_EQUALS, shape.sizes[axis],
                 "sizes of a cache and of what is written to it");
  }
  shape.sizes[tail_axis] = node->attributes->shape.sizes[0];
  return one_result(old->type.dtype, shape);
}

static kiln_shape gathered_shape(kiln_builder *builder, const kiln_node *node, int first_index) {
  int index_count = node->operands.count - first_index;
  expect(node, index_count > 0, "indices");
  const kiln_value *data = kiln_operand(node, 0);
  int first_axis = checked_axis(node, node->attributes->axis, kiln_rank(data));
  checked_axis(node, first_axis + index_count - 1, kiln_rank(data));
  for (int i = first_index; i < node->operands.count; i++) {
    kiln_dtype dtype = kiln_operand(node, i)->type.dtype;
    expect(node, dtype == KILN_I32 || dtype == KILN_I64, "indices of i32 or i64");
  }
  kiln_shape indices = joined_shape(builder, node, first_index);
  kiln_shape shape = data->type.shape;
  shape.rank = first_axis;
  for (int axis = 0; axis < indices.rank; axis++) {
    kiln_shape_append(&shape, indices.sizes[axis]);
  }
  for (int axis = first_axis + index_count; axis < kiln_rank(data); axis++) {
    kiln_shape_append(&shape, kiln_dimension(data, axis));
  }
  return shape;
}

static kiln_inferred infer_gather(kiln_builder *builder, const kiln_node *node) {
  kiln_shape shape = gathered_shape(builder, node, 1);
  return one_result(kiln_operand(node, 0)->type.dtype, shape);
}

static kiln_inferred infer_scatter(kiln_builder *builder, const kiln_node *node) {
  kiln_shape shape = gathered_shape(builder, node, 2);
  const kiln_value *data = kiln_operand(node, 0);
  const kiln_value *updates = kiln_operand(node, 1);
  expect_same_dtype(node, data, updates);
  expect_rank(node, "updates", kiln_rank(updates), shape.rank);
  if (node->attributes->combiner != KILN_NO_OP) expect_combiner(node);
  for (int axis = 0; axis < shape.rank; axis++) {
    kiln_require(builder, kiln_dimension(updates, axis), KILN_EQUALS, shape.sizes[axis],
                 "sizes of a scatter's updates");
  }
  return one_result(data->type.dtype, data->type.shape);
}

/* Reductions */

static kiln_inferred infer_reduce(kiln_builder *builder, const kiln_node *node) {
  expect_combiner(node);
  kiln_type type = kiln_operand(node, 0)->type;
  const kiln_integers *axes = &node->attributes->axes;
  for (int i = 0; i < axes->count; i++) {
    expect(node, i == 0 || axes->items[i - 1] < axes->items[i], "ascending axes");
    int axis = checked_axis(node, axes->items[i], type.shape.rank);
    type.shape.sizes[axis] = kiln_fixed_size(builder, 1);
  }
  return one_result(type.dtype, type.shape);
}

static kiln_inferred infer_arg_reduce(kiln_builder *builder, const kiln_node *node) {
  kiln_op combiner = node->attributes->combiner;
  expect(node, combiner == KILN_OP_MIN || combiner == KILN_OP_MAX, "min or max as its combiner");
  kiln_shape shape = kiln_operand(node, 0)->type.shape;
  int axis = checked_axis(node, node->attributes->axis, shape.rank);
  const kiln_size *one = kiln_fixed_size(builder, 1);
  kiln_require(builder, one, KILN_AT_MOST, shape.sizes[axis], "size of the searched axis");
  shape.sizes[axis] = one;
  return one_result(KILN_I64, shape);
}

static kiln_inferred infer_scan(kiln_builder *builder, const kiln_node *node) {
  expect_combiner(node);
  const kiln_type *type = &kiln_operand(node, 0)->type;
  checked_axis(node, node->attributes->axis, type->shape.rank);
  return one_result(type->dtype, type->shape);
}

static kiln_inferred infer_top_k(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *operand = kiln_operand(node, 0);
  const kiln_shape *shape = &node->attributes->shape;
  expect_rank(node, "a shape", shape->rank, kiln_rank(operand));
  int sorted_axis = checked_axis(node, node->attributes->axis, shape->rank);
  for (int axis = 0; axis < shape->rank; axis++) {
    kiln_require(builder, shape->sizes[axis], axis == sorted_axis ? KILN_AT_MOST : KILN_EQUALS,
                 kiln_dimension(operand, axis), "sizes kept by a sort");
  }
  return (kiln_inferred){{{operand->type.dtype, *shape}, {KILN_I64, *shape}}, 2};
}

static void expect_wide_floats(const kiln_node *node) {
  expect(node, !kiln_dtype_is_half(kiln_operand(node, 0)->type.dtype), "an operand of f32 or f64");
}

static kiln_inferred infer_counting_sort(kiln_builder *builder, const kiln_node *node) {
  const kiln_type *numbers = &kiln_operand(node, 0)->type;
  expect(node, numbers->dtype == KILN_I64 && numbers->shape.rank == 1, "a vector of i64");
  expect_rank(node, "a shape", node->attributes->shape.rank, 1);
  return (kiln_inferred){{{KILN_I64, node->attributes->shape}, *numbers}, 2};
}

static kiln_inferred infer_first_equal(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *rows = kiln_operand(node, 0);
  expect_rank(node, "an operand", kiln_rank(rows), 2);
  return one_result(KILN_I64, (kiln_shape){1, {kiln_dimension(rows, 0)}});
}

static kiln_inferred infer_determinant(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *matrices = kiln_operand(node, 0);
  expect_wide_floats(node);
  expect_rank(node, "an operand", kiln_rank(matrices), 3);
  kiln_require(builder, kiln_dimension(matrices, 1), KILN_EQUALS, kiln_dimension(matrices, 2),
               "sides of the matrix");
  return one_result(matrices->type.dtype, (kiln_shape){1, {kiln_dimension(matrices, 0)}});
}

static kiln_inferred infer_fourier_transform(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *operand = kiln_operand(node, 0);
  const kiln_shape *shape = &node->attributes->shape;
  expect_wide_floats(node);
  expect_rank(node, "a shape", shape->rank, kiln_rank(operand));
  int last = shape->rank - 1;
  expect(node, last >= 1 && kiln_size_is(shape->sizes[last], 2), "a shape of [.., count, 2]");
  const kiln_size *parts = kiln_dimension(operand, last);
  expect(node, kiln_size_is(parts, 1) || kiln_size_is(parts, 2), "elements of 1 or 2 parts");
  for (int axis = 0; axis < last; axis++) {
    kiln_require(builder, shape->sizes[axis], axis == last - 1 ? KILN_AT_MOST : KILN_EQUALS,
                 kiln_dimension(operand, axis), "sizes of a spectrum and of its signal");
  }
  return one_result(operand->type.dtype, *shape);
}

/* Contractions and windows */

static kiln_dtype accumulator_type(const kiln_node *node) {
  const kiln_value *left = kiln_operand(node, 0);
  const kiln_value *right = kiln_operand(node, 1);
  bool is_float = kiln_dtype_is(left->type.dtype, KILN_KIND_FLOAT);
  if (is_float) expect_same_dtype(node, left, right);
  kiln_dtype_kind kinds = is_float ? KILN_KIND_FLOAT : KILN_KIND_INTEGER;
  expect_kind(node, right->type.dtype, kinds);
  expect(node, kiln_dtype_is(node->attributes->dtype, kinds), "a dtype of its operands' kind");
  return node->attributes->dtype;
}

static kiln_inferred infer_dot(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *left = kiln_operand(node, 0);
  const kiln_value *right = kiln_operand(node, 1);
  int rank = kiln_rank(left);
  expect(node, rank >= 2, "matrices");
  expect_rank(node, "operands", kiln_rank(right), rank);
  kiln_require(builder, kiln_dimension(left, rank - 1), KILN_EQUALS,
               kiln_dimension(right, rank - 2), "contracted sizes");
  kiln_shape shape = left->type.shape;
  join_axes(builder, node, &shape, &right->type.shape, rank - 2);
  shape.sizes[rank - 1] = kiln_dimension(right, rank - 1);
  return one_result(accumulator_type(node), shape);
}

static void expect_steps(const kiln_node *node, const char *what, const kiln_integers *steps,
                         int spatial_rank) {
  expect_rank(node, what, steps->count, spatial_rank);
  for (int i = 0; i < steps->count; i++) {
    if (steps->items[i] >= 1 && steps->items[i] <= MAX_STEP) continue;
    kiln_raise(KILN_INVALID_MODEL, "%s needs positive 32-bit %s, but got %" PRId64,
               kiln_op_name(node->op), what, steps->items[i]);
  }
}

/* The first operand's shape, with the result's spatial sizes. */
static kiln_shape windowed_shape(const kiln_node *node) {
  const kiln_attributes *attributes = node->attributes;
  kiln_shape shape = kiln_operand(node, 0)->type.shape;
  int spatial_rank = shape.rank - 2;
  expect(node, spatial_rank >= 1, "an input with batch, spatial and channel axes");
  expect_steps(node, "strides", &attributes->strides, spatial_rank);
  expect_steps(node, "dilations", &attributes->dilations, spatial_rank);
  expect_rank(node, "offsets", attributes->offsets.rank, spatial_rank);
  expect_rank(node, "a shape", attributes->shape.rank, spatial_rank);
  for (int i = 0; i < spatial_rank; i++) {
    shape.sizes[i + 1] = attributes->shape.sizes[i];
  }
  return shape;
}

static kiln_inferred infer_convolution(kiln_builder *builder, const kiln_node *node) {
  kiln_shape shape = windowed_shape(node);
  const kiln_value *filter = kiln_operand(node, 1);
  int channels = shape.rank - 1;
  int64_t groups = node->attributes->groups;
  expect_rank(node, "a filter", kiln_rank(filter), shape.rank);
  expect(node, groups >= 1 && groups <= MAX_STEP, "at least one group");
  kiln_require(builder, shape.sizes[channels], KILN_EQUALS,
               kiln_size_times(kiln_dimension(filter, channels - 1), groups), "input channels");
  shape.sizes[channels] = kiln_dimension(filter, channels);
  kiln_require(builder, kiln_size_modulo(shape.sizes[channels], kiln_fixed_size(builder, groups)),
               KILN_EQUALS, kiln_fixed_size(builder, 0), "output channels left over by the groups");
  return one_result(accumulator_type(node), shape);
}

static kiln_inferred infer_reduce_window(kiln_builder *builder, const kiln_node *node) {
  expect_combiner(node);
  kiln_shape shape = windowed_shape(node);
  expect_steps(node, "window sizes", &node->attributes->window, shape.rank - 2);
  return one_result(kiln_operand(node, 0)->type.dtype, shape);
}

static kiln_inferred infer_pool_rows(kiln_builder *builder, const kiln_node *node) {
  static const kiln_dtype dtypes[] = {KILN_F32, KILN_I64, KILN_I64, KILN_F32};
  expect(node, node->operands.count == 3 || node->operands.count == 4, "three or four operands");
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    expect(node, operand->type.dtype == dtypes[i], "a table and weights of f32, and i64 numbers");
    expect_rank(node, "an operand", kiln_rank(operand), i == 0 ? 2 : 1);
    if (i < 2) continue;
    kiln_require(builder, kiln_dimension(operand, 0), KILN_EQUALS,
                 kiln_dimension(kiln_operand(node, 1), 0), "counts of rows, segments and weights");
  }
  const kiln_shape *segments = &node->attributes->shape;
  expect_rank(node, "a shape", segments->rank, 1);
  kiln_shape sums = {2, {segments->sizes[0], kiln_dimension(kiln_operand(node, 0), 1)}};
  return (kiln_inferred){{{KILN_I64, *segments}, {KILN_F32, sums}}, 2};
}

static kiln_inferred infer_decision_forest(kiln_builder *builder, const kiln_node *node) {
  const kiln_attributes *attributes = node->attributes;
  kiln_dtype keys = kiln_operand(node, 0)->type.dtype;
  expect(node, (keys == KILN_I32 || keys == KILN_I64) && kiln_operand(node, 1)->type.dtype == keys,
         "rows and thresholds that are both i32 or both i64");
  expect(node, kiln_operand(node, 2)->type.dtype == KILN_F64, "values of f64");
  for (int i = 0; i < node->operands.count; i++) {
    expect_rank(node, "an operand", kiln_rank(kiln_operand(node, i)), i == 1 ? 1 : 2);
  }
  expect_rank(node, "a shape", attributes->shape.rank, 1);
  kiln_op combiner = attributes->combiner;
  expect(node, combiner == KILN_OP_ADD || combiner == KILN_OP_MIN || combiner == KILN_OP_MAX,
         "add, min or max as its combiner");
  kiln_forest_sizes sizes = {.trees = attributes->groups};
  expect(node,
         kiln_size_is_constant(kiln_dimension(kiln_operand(node, 0), 1), &sizes.columns) &&
             kiln_size_is_constant(kiln_dimension(kiln_operand(node, 1), 0), &sizes.nodes) &&
             kiln_size_is_constant(kiln_dimension(kiln_operand(node, 2), 0), &sizes.leaves) &&
             kiln_size_is_constant(kiln_dimension(kiln_operand(node, 2), 1), &sizes.width) &&
             kiln_size_is_constant(attributes->shape.sizes[0], &sizes.targets),
         "static sizes, but for its rows");
  expect(node, kiln_is_forest(attributes->nodes, sizes), "nodes that form its trees");
  kiln_shape shape = {2, {kiln_dimension(kiln_operand(node, 0), 0), attributes->shape.sizes[0]}};
  return one_result(KILN_F64, shape);
}

static kiln_inferred infer_pool_boxes(kiln_builder *builder, const kiln_node *node) {
  enum { MAX_SAMPLES = 1 << 16 };
  const kiln_value *images = kiln_operand(node, 0);
  const kiln_value *numbers = kiln_operand(node, 1);
  const kiln_attributes *attributes = node->attributes;
  expect_wide_floats(node);
  expect_rank(node, "images", kiln_rank(images), 4);
  expect_rank(node, "image numbers", kiln_rank(numbers), 1);
  expect(node, numbers->type.dtype == KILN_I64, "image numbers of i64");
  expect(node, attributes->combiner == KILN_OP_ADD || attributes->combiner == KILN_OP_MAX,
         "add or max as its combiner");
  if (attributes->window.count > 0) expect_rank(node, "a window", attributes->window.count, 2);
  for (int i = 0; i < attributes->window.count; i++) {
    int64_t samples = attributes->window.items[i];
    expect(node, samples >= 0 && samples <= MAX_SAMPLES, "at most 65536 samples on each axis");
  }
  expect(node, attributes->axis == 0 || attributes->axis == 1, "an axis of 0 or 1");
  kiln_shape shape = images->type.shape;
  if (attributes->axis == 1) shape.sizes[3] = shape.sizes[1];
  shape.sizes[0] = kiln_dimension(kiln_operand(node, 2), 0);
  for (int axis = 1; axis <= 2; axis++) {
    const kiln_value *bins = kiln_operand(node, 1 + axis);
    expect_same_dtype(node, images, bins);
    expect_rank(node, "bins", kiln_rank(bins), 3);
    expect(node, kiln_size_is(kiln_dimension(bins, 2), 2), "a start and a length for each bin");
    kiln_require(builder, kiln_dimension(bins, 0), KILN_EQUALS, kiln_dimension(numbers, 0),
                 "numbers of boxes and of their images");
    shape.sizes[axis] = kiln_dimension(bins, 1);
  }
  return one_result(images->type.dtype, shape);
}

static kiln_inferred infer_dequantize_blocks(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *codes = kiln_operand(node, 0);
  int64_t bits = node->attributes->bits;
  expect(node, bits == 2 || bits == 4 || bits == CHAR_BIT, "codes of 2, 4 or 8 bits");
  expect(node, codes->type.dtype == KILN_U8, "codes packed in u8");
  expect_rank(node, "codes", kiln_rank(codes), 3);
  for (int i = 1; i < node->operands.count; i++) {
    const kiln_value *parameter = kiln_operand(node, i);
    expect(node, parameter->type.dtype == KILN_F32, "scales and zero points of f32");
    if (i == 2 && kiln_rank(parameter) == 0) continue;
    expect_rank(node, "scales and zero points", kiln_rank(parameter), 2);
    for (int axis = 0; axis < 2; axis++) {
      kiln_require(builder, kiln_dimension(parameter, axis), KILN_EQUALS,
                   kiln_dimension(codes, axis), "blocks of codes and of their parameters");
    }
  }
  kiln_shape shape = {0};
  while (shape.rank < checked_axis(node, node->attributes->axis, KILN_MAX_RANK)) {
    kiln_shape_append(&shape, kiln_fixed_size(builder, 1));
  }
  const kiln_size *bytes = kiln_size_multiply(kiln_dimension(codes, 1), kiln_dimension(codes, 2));
  kiln_shape_append(&shape, kiln_size_times(bytes, CHAR_BIT / bits));
  kiln_shape_append(&shape, kiln_dimension(codes, 0));
  return one_result(KILN_F32, shape);
}

static kiln_inferred infer_dequantize_rows(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *codes = kiln_operand(node, 0);
  const kiln_value *scales = kiln_operand(node, 1);
  expect(node, codes->type.dtype == KILN_U8, "codes of u8");
  expect(node, scales->type.dtype == KILN_F32, "scales of f32");
  expect_rank(node, "codes", kiln_rank(codes), 3);
  expect_rank(node, "scales", kiln_rank(scales), 2);
  for (int axis = 0; axis < 2; axis++) {
    kiln_require(builder, kiln_dimension(scales, axis), KILN_EQUALS, kiln_dimension(codes, axis),
                 "blocks of codes and of their scales");
  }
  return one_result(KILN_F32, codes->type.shape);
}

static kiln_inferred infer_suppression(kiln_builder *builder, const kiln_node *node) {
  static const kiln_dtype dtypes[] = {KILN_F32, KILN_F32, KILN_I64, KILN_F32, KILN_F32};
  for (int i = 0; i < KILN_COUNT_OF(dtypes); i++) {
    const kiln_value *operand = kiln_operand(node, i);
    expect(node, operand->type.dtype == dtypes[i], "an i64 limit, and f32 for the rest");
    expect_rank(node, "an operand", kiln_rank(operand), i < 2 ? 3 : 0);
  }
  const kiln_value *boxes = kiln_operand(node, 0);
  const kiln_value *scores = kiln_operand(node, 1);
  kiln_require(builder, kiln_dimension(boxes, 0), KILN_EQUALS, kiln_dimension(scores, 0),
               "batches of boxes and scores");
  kiln_require(builder, kiln_dimension(boxes, 1), KILN_EQUALS, kiln_dimension(scores, 2),
               "numbers of boxes and scores");
  kiln_require(builder, kiln_dimension(boxes, 2), KILN_EQUALS, kiln_fixed_size(builder, 4),
               "coordinates of a box");
  return infer_declared(builder, node);
}

static kiln_inferred infer_word(kiln_builder *builder, const kiln_node *node) {
  return one_result(KILN_U64, (kiln_shape){0});
}

static kiln_inferred infer_switch(kiln_builder *builder, const kiln_node *node) {
  const kiln_value *condition = kiln_operand(node, 1);
  expect(node, condition->type.dtype == KILN_BOOL && kiln_rank(condition) == 0, "a scalar bool");
  const kiln_type *type = &kiln_operand(node, 0)->type;
  return (kiln_inferred){{*type, *type}, 2};
}

typedef kiln_inferred shape_rule(kiln_builder *builder, const kiln_node *node);

static shape_rule *const rules[KILN_OP_LIMIT] = {
#define KILN_OP(ID, name, operand_count, kinds, traits, rule) [KILN_OP_##ID] = infer_##rule,
#include "ops/ops.def"
};

kiln_inferred kiln_infer(kiln_builder *builder, const kiln_node *node) {
  const kiln_op_info *info = kiln_op_describe(node->op);
  if (info->operand_count != KILN_VARIADIC && node->operands.count != info->operand_count) {
    kiln_raise(KILN_INVALID_MODEL, "%s needs %d operands, but got %d", info->name,
               info->operand_count, node->operands.count);
  }
  if (node->operands.count > 0) expect_kind(node, kiln_operand(node, 0)->type.dtype, info->kinds);
  expect(node, node->op == KILN_OP_CONSTANT || node->attributes->literal == NULL, "no literal");

  const kiln_shape *given = &node->attributes->shape;
  for (int axis = 0; axis < given->rank; axis++) {
    kiln_require(builder, kiln_fixed_size(builder, 0), KILN_AT_MOST, given->sizes[axis],
                 "size of an axis");
  }
  return rules[node->op](builder, node);
}
