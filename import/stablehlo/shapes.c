#include "import/stablehlo/shapes.h"

#include "graph/permutation.h"

kiln_value *hlo_with_shape(kiln_builder *builder, kiln_value *value, const kiln_shape *shape) {
  kiln_expect_rank(value, shape->rank, "a tensor");
  for (int axis = 0; axis < shape->rank; axis++) {
    kiln_require(builder, kiln_dimension(value, axis), KILN_EQUALS, shape->sizes[axis],
                 "sizes of tensors that must have one shape");
  }
  return kiln_reshape(builder, value, shape);
}

void hlo_unify_shapes(kiln_builder *builder, kiln_value_list values) {
  kiln_shape shape = {0};
  for (int i = 0; i < values.count; i++) {
    const kiln_shape *own = &values.items[i]->type.shape;
    if (shape.rank == 0) shape = *own;
    for (int axis = 0; axis < own->rank && axis < shape.rank; axis++) {
      if (own->sizes[axis]->weight < shape.sizes[axis]->weight ||
          kiln_size_is_constant(own->sizes[axis], NULL)) {
        shape.sizes[axis] = own->sizes[axis];
      }
    }
  }
  for (int i = 0; i < values.count; i++) {
    if (kiln_rank(values.items[i]) == 0) continue;
    values.items[i] = hlo_with_shape(builder, values.items[i], &shape);
  }
}

kiln_value *hlo_as_declared(kiln_builder *builder, kiln_value *value, const hlo_type *type) {
  if (type->dtype != KILN_NO_DTYPE && type->dtype != value->type.dtype) {
    kiln_raise(KILN_INVALID_MODEL, "a value of %s is declared to be of %s",
               kiln_dtype_name(value->type.dtype), kiln_dtype_name(type->dtype));
  }
  if (!type->has_rank) return value;
  kiln_expect_rank(value, type->extents.count, "a value");
  kiln_shape shape = value->type.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t extent = type->extents.items[axis];
    if (extent >= 0) shape.sizes[axis] = kiln_fixed_size(builder, extent);
  }
  return hlo_with_shape(builder, value, &shape);
}

kiln_integers hlo_other_axes(const kiln_integers *axes, int rank) {
  kiln_integers others = {0};
  for (int axis = 0; axis < rank; axis++) {
    if (!kiln_integers_contain(axes, axis)) kiln_integers_append(&others, axis);
  }
  return others;
}

kiln_integers hlo_joined_axes(const kiln_integers *first, const kiln_integers *second) {
  kiln_integers joined = *first;
  for (int i = 0; i < second->count; i++) {
    kiln_integers_append(&joined, second->items[i]);
  }
  return joined;
}

kiln_shape hlo_sizes_along(const kiln_shape *shape, const kiln_integers *axes) {
  kiln_shape sizes = {0};
  for (int i = 0; i < axes->count; i++) {
    kiln_shape_append(&sizes, shape->sizes[kiln_axis(axes->items[i], shape->rank)]);
  }
  return sizes;
}

kiln_value *hlo_place_axes(kiln_builder *builder, kiln_value *value, const kiln_integers *places) {
  kiln_expect_rank(value, places->count, "a tensor");
  kiln_integers checked = kiln_axes(places, places->count);
  kiln_integers sources = kiln_permutation_inverse(&checked);
  return kiln_transpose(builder, value, &sources);
}
