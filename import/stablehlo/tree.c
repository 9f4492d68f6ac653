#include "import/stablehlo/tree.h"

#include "import/decompose/indexing.h"

static kiln_value_list slice_all(kiln_builder *builder, kiln_value_list tensors,
                                 const kiln_size *offset, const kiln_size *count, int64_t stride) {
  kiln_value_list slices = {0};
  for (int i = 0; i < tensors.count; i++) {
    int last = kiln_rank(tensors.items[i]) - 1;
    KILN_APPEND(kiln_scratch(builder), &slices,
                kiln_slice_axis(builder, tensors.items[i], last, offset, count, stride));
  }
  return slices;
}

static const kiln_size *length_of(kiln_value_list tensors) {
  return kiln_dimension(tensors.items[0], kiln_rank(tensors.items[0]) - 1);
}

/* Combines neighbours. An odd element at the end stays as it is. */
static kiln_value_list halve(const hlo_body *body, hlo_pairing *combine,
                             kiln_region_builder *region, kiln_value_list tensors) {
  kiln_builder *builder = &region->builder;
  const kiln_size *pairs = kiln_size_floor_over(length_of(tensors), 2);
  const kiln_size *paired = kiln_size_times(pairs, 2);
  const kiln_size *unpaired = kiln_size_subtract(length_of(tensors), paired);
  kiln_value_list left = slice_all(builder, tensors, kiln_fixed_size(builder, 0), pairs, 2);
  kiln_value_list right = slice_all(builder, tensors, kiln_fixed_size(builder, 1), pairs, 2);
  kiln_value_list halves = combine(body, region, left, right);
  if (kiln_size_is(unpaired, 0)) return halves;
  kiln_value_list rest = slice_all(builder, tensors, paired, unpaired, 1);
  for (int i = 0; i < halves.count; i++) {
    kiln_value *parts[] = {halves.items[i], rest.items[i]};
    halves.items[i] = kiln_concat(builder, parts, 2, kiln_rank(parts[0]) - 1);
  }
  return halves;
}

static kiln_value *has_pairs(kiln_builder *builder, kiln_value_list tensors) {
  return kiln_less(builder, kiln_index_constant(builder, 1),
                   kiln_size_value(builder, length_of(tensors), KILN_I64));
}

static kiln_value_list halve_in_loop(const hlo_body *body, hlo_pairing *combine,
                                     kiln_region_builder *region, kiln_value_list tensors) {
  kiln_value *enters = has_pairs(&region->builder, tensors);
  kiln_while_builder loop = {region};
  hlo_carried carried;
  kiln_value_list halves;
  do {
    kiln_loop_begin(&loop);
    carried = hlo_carry_all(&loop, tensors);
    halves = halve(body, combine, &loop.body, carried.current);
    hlo_set_next(&carried, halves);
  } while (!kiln_loop_finish(&loop, enters, has_pairs(&loop.body.builder, halves)));
  return hlo_final_values(&loop, &carried);
}

kiln_value_list hlo_reduce_by_tree(const hlo_body *body, hlo_pairing *combine,
                                   kiln_region_builder *region, kiln_value_list tensors) {
  kiln_builder *builder = &region->builder;
  if (kiln_size_is_constant(length_of(tensors), NULL)) {
    while (length_of(tensors)->bounds.low > 1) {
      tensors = halve(body, combine, region, tensors);
    }
  } else {
    tensors = halve_in_loop(body, combine, region, tensors);
  }
  kiln_value_list results = {0};
  for (int i = 0; i < tensors.count; i++) {
    kiln_integers last = {1, {kiln_rank(tensors.items[i]) - 1}};
    KILN_APPEND(kiln_scratch(builder), &results, kiln_squeeze(builder, tensors.items[i], &last));
  }
  return results;
}

kiln_value_list hlo_reduce_from(const hlo_body *body, kiln_region_builder *region,
                                kiln_value_list initial, kiln_value_list tensors) {
  kiln_builder *builder = &region->builder;
  if (length_of(tensors)->bounds.low > 0) {
    kiln_value_list totals = hlo_reduce_by_tree(body, hlo_apply_to_pairs, region, tensors);
    return hlo_apply_to_pairs(body, region, initial, totals);
  }
  kiln_value_list longer = {0};
  for (int i = 0; i < tensors.count; i++) {
    kiln_shape after = kiln_zero_sizes(builder, kiln_rank(tensors.items[i]));
    kiln_shape before = after;
    before.sizes[before.rank - 1] = kiln_fixed_size(builder, 1);
    KILN_APPEND(kiln_scratch(builder), &longer,
                kiln_pad_by(builder, tensors.items[i], &before, &after, KILN_PAD_CONSTANT,
                            initial.items[i]));
  }
  return hlo_reduce_by_tree(body, hlo_apply_to_pairs, region, longer);
}

/* Each element takes in the one that lies `distance` before it, if there is one. */
static kiln_value_list reach_back(const hlo_body *body, kiln_region_builder *region,
                                  kiln_value_list tensors, int axis, bool reverse,
                                  kiln_value *distance) {
  kiln_builder *builder = &region->builder;
  const kiln_size *length = kiln_dimension(tensors.items[0], axis);
  kiln_value *positions = kiln_positions(builder, KILN_I64, length, 0, 1);
  kiln_value *wanted =
      kiln_binary(builder, reverse ? KILN_OP_ADD : KILN_OP_SUB, positions, distance);
  kiln_value *sources = kiln_clamp_index(builder, wanted, length);
  kiln_value *exists = kiln_along_axis(builder, kiln_equal(builder, wanted, sources), axis,
                                       kiln_rank(tensors.items[0]));
  kiln_value_list others = {0};
  for (int i = 0; i < tensors.count; i++) {
    KILN_APPEND(kiln_scratch(builder), &others,
                kiln_gather(builder, tensors.items[i], &sources, 1, axis));
  }
  kiln_value_list results = reverse ? hlo_apply_to_pairs(body, region, tensors, others)
                                    : hlo_apply_to_pairs(body, region, others, tensors);
  for (int i = 0; i < tensors.count; i++) {
    results.items[i] = kiln_select(builder, exists, results.items[i], tensors.items[i]);
  }
  return results;
}

kiln_value_list hlo_scan_by_doubling(const hlo_body *body, kiln_region_builder *region,
                                     kiln_value_list tensors, int axis, bool reverse) {
  kiln_while_builder loop = {region};
  kiln_builder *inner = &loop.body.builder;
  kiln_loop_begin(&loop);
  kiln_while_value *distance = kiln_loop_carry(&loop, kiln_index_constant(&region->builder, 1));
  distance->next = kiln_add(inner, distance->current, distance->current);
  hlo_carried carried = hlo_carry_all(&loop, tensors);
  kiln_value_list next =
      reach_back(body, &loop.body, carried.current, axis, reverse, distance->current);
  for (int i = 0; i < next.count; i++) {
    next.items[i] = hlo_with_shape(inner, next.items[i], &tensors.items[i]->type.shape);
  }
  hlo_set_next(&carried, next);
  kiln_value *length = kiln_size_value(inner, kiln_dimension(tensors.items[0], axis), KILN_I64);
  kiln_loop_finish(&loop, NULL, kiln_less(inner, distance->next, length));
  return hlo_final_values(&loop, &carried);
}
