#include "import/onnx/value.h"

#include "import/common/shapes.h"

onnx_value onnx_capture(kiln_region_builder *region, onnx_value value) {
  onnx_value inside = {value.kind, .packed = value.packed, .form = value.form};
  if (value.tensor != NULL) inside.tensor = kiln_region_capture(region, value.tensor);
  if (value.shape_data != NULL) inside.shape_data = kiln_region_capture(region, value.shape_data);
  for (int i = 0; i < value.items.count; i++) {
    KILN_APPEND(kiln_scratch(&region->builder), &inside.items,
                kiln_region_capture(region, value.items.items[i]));
  }
  return inside;
}

static onnx_form single_form(onnx_value_kind kind, kiln_dtype dtype, const kiln_shape *shape) {
  onnx_form form = {kind, dtype, 1U << shape->rank};
  form.shapes[shape->rank] = *shape;
  return form;
}

static onnx_value with_shape_data(kiln_builder *builder, const onnx_form *form, kiln_value *tensor,
                                  kiln_value *shape_data) {
  return (onnx_value){form->kind, tensor, .shape_data = shape_data,
                      .form = kiln_arena_copy(kiln_scratch(builder), form, 1, sizeof *form)};
}

onnx_value onnx_ragged(kiln_builder *builder, kiln_ragged list) {
  onnx_form form = single_form(ONNX_RAGGED, list.elements->type.dtype, &list.known);
  return with_shape_data(builder, &form, list.elements, list.shapes);
}

kiln_ragged onnx_as_ragged(kiln_builder *builder, onnx_value sequence) {
  if (sequence.kind == ONNX_LIST) return kiln_ragged_of_items(builder, &sequence.items);
  if (sequence.kind == ONNX_STACK) return kiln_ragged_of_stack(builder, sequence.tensor);
  const onnx_form *form = sequence.form;
  return (kiln_ragged){sequence.tensor, sequence.shape_data, form->shapes[onnx_lowest_rank(form)]};
}

/* Forms */

static bool has_one_rank(unsigned ranks) {
  return __builtin_popcount(ranks) == 1;
}

int onnx_lowest_rank(const onnx_form *form) {
  return __builtin_ctz(form->ranks);
}

static int highest_rank(const onnx_form *form) {
  int rank = KILN_MAX_RANK;
  while ((form->ranks >> rank & 1) == 0) {
    rank--;
  }
  return rank;
}

static bool has_unknown_size(const kiln_shape *shape) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->sizes[axis] == NULL) return true;
  }
  return false;
}

static onnx_form form_of_list(const kiln_value_list *items) {
  onnx_form form = {ONNX_LIST};
  for (int i = 0; i < items->count; i++) {
    const kiln_type *type = &items->items[i]->type;
    onnx_form item = single_form(ONNX_STACK, type->dtype, &type->shape);
    form = onnx_join_forms(&form, &item);
    if (has_unknown_size(&form.shapes[type->shape.rank])) form.kind = ONNX_RAGGED;
  }
  return form;
}

onnx_form onnx_form_of(onnx_value value) {
  if (value.form != NULL) return *value.form;
  if (value.kind == ONNX_ABSENT) return (onnx_form){ONNX_ABSENT};
  if (value.kind == ONNX_LIST) return form_of_list(&value.items);
  const kiln_type *type = &value.tensor->type;
  int length_axes = value.kind == ONNX_STACK ? 1 : 0;
  kiln_shape shape = kiln_shape_splice(&type->shape, 0, length_axes, &(kiln_shape){0});
  return single_form(value.kind, type->dtype, &shape);
}

static onnx_value_kind joined_kind(const onnx_form *first, const onnx_form *second) {
  bool keeps_rank = has_one_rank(first->ranks | second->ranks);
  if (!onnx_is_sequence(first->kind)) return keeps_rank ? ONNX_TENSOR : ONNX_ANY_RANK;
  kiln_expect_item_rank(onnx_lowest_rank(second), onnx_lowest_rank(first));
  return first->kind == ONNX_RAGGED ? ONNX_RAGGED : second->kind;
}

onnx_form onnx_join_forms(const onnx_form *first, const onnx_form *second) {
  if ((first->kind == ONNX_ABSENT) != (second->kind == ONNX_ABSENT)) {
    kiln_raise(KILN_UNSUPPORTED, "a value is an empty optional, or omitted, only on some paths");
  }
  if (onnx_is_sequence(first->kind) != onnx_is_sequence(second->kind)) {
    kiln_raise(KILN_INVALID_MODEL, "a value is a tensor on one path, and a sequence on another");
  }
  if (first->ranks == 0) return *second;
  if (second->ranks == 0) return *first;
  if (first->dtype != second->dtype) {
    kiln_raise(KILN_UNSUPPORTED, "a value must keep one element type, but is %s and %s",
               kiln_dtype_name(first->dtype), kiln_dtype_name(second->dtype));
  }
  onnx_form joined = {joined_kind(first, second), first->dtype, first->ranks | second->ranks};
  for (int rank = 0; rank <= KILN_MAX_RANK; rank++) {
    const onnx_form *one = first->ranks >> rank & 1 ? first : second;
    const onnx_form *other = second->ranks >> rank & 1 ? second : first;
    joined.shapes[rank] = kiln_shared_sizes(&one->shapes[rank], &other->shapes[rank]);
  }
  return joined;
}

void onnx_forget_sizes(onnx_form *form, int symbol) {
  for (int rank = 0; rank <= KILN_MAX_RANK; rank++) {
    kiln_shape *shape = &form->shapes[rank];
    for (int axis = 0; axis < shape->rank; axis++) {
      const kiln_size *size = shape->sizes[axis];
      if (size != NULL && !kiln_size_is_older(size, symbol)) shape->sizes[axis] = NULL;
    }
  }
}

/* A tensor or a sequence of this form, with as few elements as that allows. */
static onnx_value least_value(kiln_builder *builder, const onnx_form *form) {
  kiln_shape shape = form->shapes[onnx_lowest_rank(form)];
  if (form->kind == ONNX_RAGGED) {
    return onnx_ragged(builder, kiln_ragged_empty(builder, form->dtype, &shape));
  }
  const kiln_size *zero = kiln_fixed_size(builder, 0);
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.sizes[axis] == NULL) shape.sizes[axis] = zero;
  }
  if (form->kind != ONNX_STACK) return onnx_tensor(kiln_zeros(builder, form->dtype, &shape));
  shape = kiln_shape_splice(&shape, 0, 0, &(kiln_shape){1, {zero}});
  return (onnx_value){ONNX_STACK, kiln_zeros(builder, form->dtype, &shape)};
}

onnx_value onnx_conform(kiln_builder *builder, onnx_value value, const onnx_form *form) {
  if (form->ranks == 0) return (onnx_value){form->kind};
  if (value.tensor == NULL && value.items.count == 0) value = least_value(builder, form);
  if (form->kind == ONNX_RAGGED) {
    kiln_ragged list = onnx_as_ragged(builder, value);
    return with_shape_data(builder, form, list.elements, list.shapes);
  }
  if (form->kind == ONNX_ANY_RANK) {
    kiln_value *rank = value.shape_data;
    if (rank == NULL) rank = kiln_index_constant(builder, kiln_rank(value.tensor));
    kiln_value *padded = kiln_raise_rank(builder, value.tensor, highest_rank(form));
    return with_shape_data(builder, form, padded, rank);
  }
  if (value.kind != ONNX_LIST) return (onnx_value){value.kind, value.tensor};
  return (onnx_value){ONNX_STACK, kiln_stack(builder, value.items.items, value.items.count, 0)};
}

onnx_value onnx_at_rank(kiln_builder *builder, onnx_value value, int rank) {
  int padding = kiln_rank(value.tensor) - rank;
  kiln_shape shape = value.form->shapes[rank];
  for (int axis = 0; axis < rank; axis++) {
    if (shape.sizes[axis] == NULL) shape.sizes[axis] = kiln_dimension(value.tensor, padding + axis);
  }
  return onnx_tensor(kiln_reshape(builder, value.tensor, &shape));
}

/* Loops */

void onnx_carry(kiln_while_builder *loop, onnx_carried *carried) {
  onnx_value value = onnx_conform(&loop->outer->builder, carried->initial, &carried->form);
  carried->tensor = value.tensor == NULL ? NULL : kiln_loop_carry(loop, value.tensor);
  carried->shape_data = value.shape_data == NULL ? NULL : kiln_loop_carry(loop, value.shape_data);
  if (carried->tensor != NULL) value.tensor = carried->tensor->current;
  if (carried->shape_data != NULL) value.shape_data = carried->shape_data->current;
  carried->current = value;
}

static bool knows_same_sizes(const onnx_form *first, const onnx_form *second) {
  for (int rank = 0; rank <= KILN_MAX_RANK; rank++) {
    for (int axis = 0; axis < first->shapes[rank].rank; axis++) {
      if (first->shapes[rank].sizes[axis] != second->shapes[rank].sizes[axis]) return false;
    }
  }
  return true;
}

bool onnx_advance(kiln_while_builder *loop, onnx_carried *carried, onnx_value next) {
  onnx_form given = onnx_form_of(next);
  onnx_forget_sizes(&given, loop->first_inner_symbol);
  onnx_form earlier = carried->form;
  onnx_form *form = &carried->form;
  *form = onnx_join_forms(&earlier, &given);

  /* The loop builder follows the sizes of a plain tensor or a stack by itself. */
  bool is_settled = form->kind == earlier.kind && form->ranks == earlier.ranks &&
                    (carried->shape_data == NULL || knows_same_sizes(form, &earlier));
  if (!is_settled) {
    loop->carried.count = 0; /* The next attempt carries other tensors. */
    return false;
  }
  next = onnx_conform(&loop->body.builder, next, form);
  if (carried->tensor != NULL) carried->tensor->next = next.tensor;
  if (carried->shape_data != NULL) carried->shape_data->next = next.shape_data;
  return true;
}

onnx_value onnx_final_value(const onnx_carried *carried) {
  onnx_value value = carried->current;
  if (carried->tensor != NULL) value.tensor = carried->tensor->final;
  if (carried->shape_data != NULL) value.shape_data = carried->shape_data->final;
  return value;
}
