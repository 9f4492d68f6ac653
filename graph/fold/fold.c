#include "graph/fold/fold.h"

#include "base/integer.h"
#include "graph/fold/constants.h"
#include "graph/fold/halves.h"
#include "graph/fold/sizes.h"
#include "graph/primitives.h"

enum { MAX_TRACED_STEPS = 16, MAX_BOUND_SIZES = 1 << 16 };

static kiln_value *fold_small_constants(kiln_builder *builder, const kiln_node *node) {
  int64_t bytes = kiln_folding_bytes(node);
  if (bytes < 0 || bytes > KILN_SMALL_CONSTANT_BYTES || node->result_count != 1) return NULL;
  /* Only the folding pass can tell whether it is a contraction's weights. */
  if (kiln_widens_matrix(node)) return NULL;
  kiln_value_list constants = kiln_fold_constants(builder, node);
  return constants.count == 0 ? NULL : constants.items[0];
}

/* The result is a constant of f32 behind a `narrow`, or a plain one once it has another type. */
static kiln_value *fold_in_f32(kiln_builder *builder, const kiln_node *node) {
  if (node->result_count != 1 || !kiln_runs_in_f32(node)) return NULL;
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_tensor *literal = kiln_literal(kiln_unrounded(kiln_operand(node, i)));
    if (literal == NULL || kiln_tensor_bytes(literal) > KILN_SMALL_CONSTANT_BYTES) return NULL;
  }
  kiln_value *wide = kiln_fold_known(builder, kiln_build_in_f32(builder, node));
  return wide == NULL ? NULL : kiln_narrow(builder, wide, node->results[0].type.dtype);
}

/* An index that is surely out of range stays a gather, to fail only if it is run. */
static kiln_value *gather_as_slice(kiln_builder *builder, const kiln_node *node) {
  if (node->op != KILN_OP_GATHER || node->operands.count != 2) return NULL;
  if (kiln_small_count(kiln_operand(node, 1)) != 1) return NULL;
  const kiln_size *index = kiln_known_element(builder, kiln_operand(node, 1), 0);
  int64_t position;
  if (index == NULL || !kiln_size_is_constant(index, &position)) return NULL;
  kiln_value *data = kiln_operand(node, 0);
  int axis = (int)node->attributes->axis;
  const kiln_size *extent = kiln_dimension(data, axis);
  int64_t most = kiln_smaller(extent->bounds.high, KILN_MAX_DIMENSION);
  int64_t least = node->attributes->from_start ? 0 : -kiln_larger(most, 0);
  if (position >= most || position < least) return NULL;
  const kiln_size *offset = position < 0 ? kiln_size_add(extent, index) : index;
  kiln_value *slice = kiln_slice_axis(builder, data, axis, offset, kiln_fixed_size(builder, 1), 1);
  return kiln_reshape(builder, slice, &node->results[0].type.shape);
}

static kiln_value *fold(kiln_builder *builder, const kiln_node *node) {
  kiln_value *folded = kiln_fold_view(builder, node);
  if (folded == NULL) folded = fold_small_constants(builder, node);
  if (folded == NULL) folded = fold_in_f32(builder, node);
  if (folded == NULL) folded = kiln_fold_sizes(builder, node);
  return folded != NULL ? folded : gather_as_slice(builder, node);
}

/* A constant in a branch of a Switch lives by a control edge, and so must what is folded from it.
 */
static kiln_value_list inherited_edges(const kiln_builder *builder, const kiln_node *node) {
  kiln_arena *scratch = &kiln_builder_module(builder)->scratch;
  kiln_value_list edges = {0};
  kiln_values_unite(scratch, &edges, &node->after);
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    if (kiln_is_known(operand)) kiln_values_unite(scratch, &edges, &operand->node->after);
  }
  return edges;
}

kiln_value *kiln_fold_known(kiln_builder *builder, kiln_node *node) {
  kiln_value_list own_edges = builder->after;
  builder->after = inherited_edges(builder, node);
  kiln_value *folded = fold(builder, node);
  builder->after = own_edges;
  return folded;
}

/* The part of a concat that holds an element, whose coordinates become those in the part. */
static const kiln_value *find_part(const kiln_node *concat, int64_t *coordinates) {
  int64_t axis = concat->attributes->axis;
  for (int i = 0; i < concat->operands.count; i++) {
    int64_t extent;
    if (!kiln_size_is_constant(kiln_dimension(kiln_operand(concat, i), axis), &extent)) break;
    if (coordinates[axis] < extent) return kiln_operand(concat, i);
    coordinates[axis] -= extent;
  }
  return NULL;
}

/* Steps from an element of a value of static shape to the element that it is a copy of. */
static const kiln_value *copied_from(const kiln_value *value, int64_t *position) {
  const kiln_node *node = value->node;
  const kiln_attributes *attributes = node->attributes;
  bool widens = node->op == KILN_OP_CAST && value->type.dtype == KILN_I64;
  if (widens || node->op == KILN_OP_RESHAPE) return kiln_operand(node, 0);
  if (node->op != KILN_OP_TRANSPOSE && node->op != KILN_OP_SLICE && node->op != KILN_OP_CONCAT) {
    return NULL;
  }
  int64_t coordinates[KILN_MAX_RANK] = {0};
  for (int axis = kiln_rank(value) - 1; axis >= 0; axis--) {
    int64_t extent = kiln_dimension(value, axis)->bounds.low;
    int64_t coordinate = *position % extent;
    *position /= extent;
    if (node->op == KILN_OP_SLICE) {
      int64_t offset;
      if (!kiln_size_is_constant(attributes->offsets.sizes[axis], &offset)) return NULL;
      coordinate = offset + coordinate * attributes->strides.items[axis];
    }
    coordinates[node->op == KILN_OP_TRANSPOSE ? attributes->axes.items[axis] : axis] = coordinate;
  }
  const kiln_value *source =
      node->op == KILN_OP_CONCAT ? find_part(node, coordinates) : kiln_operand(node, 0);
  if (source == NULL || kiln_small_count(source) < 0) return NULL;
  for (int axis = 0; axis < kiln_rank(source); axis++) {
    *position = *position * kiln_dimension(source, axis)->bounds.low + coordinates[axis];
  }
  return source;
}

/* A shape is often a concat of which only some parts are known. */
static const kiln_size *trace_element(const kiln_builder *builder, const kiln_value *value,
                                      int64_t position) {
  for (int step = 0; value != NULL && step < MAX_TRACED_STEPS; step++) {
    if (kiln_is_known(value)) return kiln_known_element(builder, value, position);
    value = kiln_small_count(value) > 0 ? copied_from(value, &position) : NULL;
  }
  return NULL;
}

static const kiln_size_list *bind_symbols(kiln_builder *builder, kiln_value *value,
                                          const kiln_size_list *known, int64_t lowest) {
  kiln_module *module = kiln_builder_module(builder);
  const int64_t key[] = {value->id, lowest};
  void **slot = kiln_map_slot(&module->bound_sizes, key, sizeof key);
  if (*slot != NULL) return *slot;

  kiln_dtype dtype = value->type.dtype == KILN_U64 ? KILN_I64 : value->type.dtype;
  int64_t low = kiln_larger(lowest, kiln_scalar_lowest(dtype).integer);
  int64_t high = kiln_scalar_highest(dtype).integer;
  kiln_attributes attributes = {0};
  for (int i = 0; i < known->count; i++) {
    const kiln_size *symbol =
        kiln_size_symbol(&module->sizes, NULL, known->items[i] == NULL ? low : INT64_MIN, high);
    KILN_APPEND(&module->scratch, &attributes.elements, symbol);
  }
  kiln_node_spec spec = {KILN_OP_BIND_SIZES, &value, 1, &attributes};
  *slot = (void *)&kiln_build_node(builder, &spec)->attributes->elements;
  return *slot;
}

kiln_size_list kiln_value_as_sizes(kiln_builder *builder, kiln_value *value, int64_t lowest) {
  kiln_arena *scratch = &kiln_builder_module(builder)->scratch;
  const kiln_size *total = kiln_shape_count(kiln_builder_sizes(builder), &value->type.shape);
  int64_t count;
  if (!kiln_dtype_is(value->type.dtype, KILN_KIND_INTEGER) ||
      !kiln_size_is_constant(total, &count) || count > MAX_BOUND_SIZES) {
    kiln_raise(KILN_UNSUPPORTED, "expected a fixed number of integers, at most %d, but got %s",
               MAX_BOUND_SIZES, kiln_type_text(scratch, &value->type));
  }
  kiln_size_list sizes = {0};
  for (int i = 0; i < count; i++) {
    KILN_APPEND(scratch, &sizes, trace_element(builder, value, i));
  }
  for (int i = 0; i < sizes.count; i++) {
    if (sizes.items[i] != NULL) continue;
    sizes.items[i] = bind_symbols(builder, value, &sizes, lowest)->items[i];
  }
  return sizes;
}
