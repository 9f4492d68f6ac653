#include "lower/fuse/line_buffer.h"

#include "graph/windows.h"
#include "lower/fuse/template.h"
#include "lower/strategy/graph_queries.h"

enum { IMAGE_RANK = 4, HEIGHT_AXIS = 1 };

static bool has_fixed_images(const kiln_value *value) {
  if (kiln_rank(value) != IMAGE_RANK) return false;
  for (int axis = HEIGHT_AXIS; axis < IMAGE_RANK; axis++) {
    if (!kiln_size_is_constant(kiln_dimension(value, axis), NULL)) return false;
  }
  return kiln_size_guess(kiln_dimension(value, HEIGHT_AXIS)) > 1;
}

static bool reads_windows_of(const kiln_stage *reader, const kiln_value *input) {
  const kiln_node *node = reader->anchor;
  if (node == NULL || !kiln_op_has(node->op, KILN_WINDOW)) return false;
  return kiln_operand(node, 0) == input && has_fixed_images(&node->results[0]) &&
         kiln_size_is_constant(node->attributes->offsets.sizes[0], NULL) &&
         kiln_size_is_constant(kiln_tap_count(node, 0), NULL);
}

bool kiln_wants_line_buffer(const kiln_fusion *fusion, const kiln_stage *writer,
                            const kiln_stage *reader) {
  const kiln_type *type = &writer->root->type;
  kiln_shape domain = kiln_stage_domain(writer);
  if (!has_fixed_images(writer->root) || !kiln_shape_equal(&domain, &type->shape)) return false;
  kiln_tasks tasks = kiln_stage_tasks(writer);
  if (tasks.finest_rank < KILN_IMAGE_ROW_RANK || tasks.writes_tiles) return false;
  if (!reads_windows_of(reader, writer->root) || kiln_is_read_again(fusion, writer->root))
    return false;
  const kiln_size *image = kiln_shape_product(&fusion->module->sizes, &domain, 1, IMAGE_RANK);
  return kiln_size_guess(image) * (int64_t)kiln_dtype_bytes(type->dtype) >
         fusion->target->level2_bytes;
}

kiln_line_buffer kiln_describe_line_buffer(const kiln_stage *writer, const kiln_stage *reader) {
  const kiln_node *node = reader->anchor;
  const kiln_attributes *attributes = node->attributes;
  int64_t offset = 0;
  kiln_size_is_constant(attributes->offsets.sizes[0], &offset);
  int64_t last_tap = kiln_size_guess(kiln_tap_count(node, 0)) - 1;
  return (kiln_line_buffer){
      .buffer = writer->destination,
      .height = kiln_size_guess(kiln_dimension(&node->results[0], HEIGHT_AXIS)),
      .source_height = kiln_size_guess(kiln_dimension(writer->root, HEIGHT_AXIS)),
      .stride = attributes->strides.items[0],
      .offset = offset,
      .reach = last_tap * attributes->dilations.items[0] + 1,
  };
}
