#include "base/integer.h"
#include "graph/fold/fold.h"
#include "graph/primitives.h"
#include "ops/size/polynomial.h"

/* Far more than the sizes of most models have, and far less than what cannot be built. */
enum { MAX_PLAIN_WEIGHT = 48, MAX_TERMS_IN_COUNT = KILN_MAX_TERMS / 2 };

const kiln_size *kiln_name_size(kiln_builder *builder, const kiln_size *size) {
  kiln_module *module = kiln_builder_module(builder);
  const void *key[] = {builder->function, size};
  void **slot = kiln_map_slot(&module->size_names, (const void *)key, sizeof key);
  if (*slot != NULL) return *slot;
  const kiln_size *symbol =
      kiln_size_symbol(&module->sizes, NULL, size->bounds.low, size->bounds.high);
  kiln_value *number = kiln_sizes(builder, KILN_I64, &(kiln_shape){0}, &size);
  kiln_build(builder, KILN_OP_BIND_SIZES, &number, 1, &(kiln_attributes){.elements = {&symbol, 1}});
  *slot = (void *)symbol;
  return symbol;
}

static kiln_value *abbreviate_elements(kiln_builder *builder, kiln_value *value) {
  kiln_size_list elements = {0};
  bool has_changed = false;
  for (int i = 0; i < value->node->attributes->elements.count; i++) {
    const kiln_size *element = value->node->attributes->elements.items[i];
    bool is_heavy = element->weight > MAX_PLAIN_WEIGHT;
    KILN_APPEND(&kiln_builder_module(builder)->scratch, &elements,
                is_heavy ? kiln_name_size(builder, element) : element);
    has_changed = has_changed || is_heavy;
  }
  if (!has_changed) return value;
  return kiln_sizes(builder, value->type.dtype, &value->type.shape, elements.items);
}

static bool has_long_count(const kiln_value *value) {
  int64_t terms = 1;
  for (int axis = 0; axis < kiln_rank(value) && terms <= MAX_TERMS_IN_COUNT; axis++) {
    terms *= kiln_larger(kiln_dimension(value, axis)->term_count, 1);
  }
  return terms > MAX_TERMS_IN_COUNT;
}

/* A slice renames one axis. A reshape would need the count of elements. */
kiln_value *kiln_abbreviate_sizes(kiln_builder *builder, kiln_value *value) {
  if (value->node->op == KILN_OP_SIZES) return abbreviate_elements(builder, value);
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    const kiln_size *size = kiln_dimension(value, axis);
    if (size->weight > MAX_PLAIN_WEIGHT || (size->term_count > 1 && has_long_count(value))) {
      value = kiln_slice_axis(builder, value, axis, kiln_fixed_size(builder, 0),
                              kiln_name_size(builder, size), 1);
    }
  }
  return value;
}
