#include "graph/windows.h"

#include "graph/primitives.h"

const kiln_size *kiln_tap_count(const kiln_node *node, int spatial_axis) {
  if (node->attributes->window.count == 0)
    return kiln_dimension(kiln_operand(node, 1), spatial_axis);
  kiln_size_pool *pool = kiln_dimension(&node->results[0], 0)->pool;
  return kiln_size_constant(pool, node->attributes->window.items[spatial_axis]);
}

const kiln_size *kiln_window_reach(const kiln_node *node, int spatial_axis) {
  const kiln_attributes *attributes = node->attributes;
  const kiln_size *last_result = kiln_size_plus(attributes->shape.sizes[spatial_axis], -1);
  const kiln_size *last_tap = kiln_size_plus(kiln_tap_count(node, spatial_axis), -1);
  const kiln_size *last_read =
      kiln_size_add(kiln_size_times(last_result, attributes->strides.items[spatial_axis]),
                    kiln_size_times(last_tap, attributes->dilations.items[spatial_axis]));
  return kiln_size_plus(last_read, 1);
}

kiln_value *kiln_write_out_padding(kiln_builder *builder, const kiln_node *node, kiln_value *input,
                                   kiln_value *filler, kiln_attributes *out_attributes) {
  kiln_attributes attributes = *node->attributes;
  const kiln_size *zero = kiln_fixed_size(builder, 0);
  kiln_shape shape = input->type.shape;
  kiln_shape offsets = kiln_zero_sizes(builder, shape.rank);
  for (int i = 0; i < attributes.offsets.rank; i++) {
    const kiln_size *before = kiln_size_max(attributes.offsets.sizes[i], zero);
    attributes.offsets.sizes[i] = kiln_size_subtract(attributes.offsets.sizes[i], before);
    const kiln_size *reach =
        kiln_size_subtract(kiln_window_reach(node, i), attributes.offsets.sizes[i]);
    offsets.sizes[1 + i] = before;
    shape.sizes[1 + i] = kiln_size_max(kiln_size_add(before, shape.sizes[1 + i]), reach);
  }
  *out_attributes = attributes;
  return kiln_pad(builder, input, filler, &offsets, &shape);
}
