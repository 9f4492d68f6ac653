#include "import/stablehlo/regions.h"

#include "import/common/shapes.h"

kiln_value *hlo_capture(kiln_region_builder *region, const kiln_region_builder *home,
                        kiln_value *value) {
  if (region == home) return value;
  return kiln_region_capture(region, hlo_capture(region->outer, home, value));
}

kiln_value_list hlo_capture_all(kiln_region_builder *region, kiln_value_list values) {
  kiln_value_list captured = {0};
  for (int i = 0; i < values.count; i++) {
    KILN_APPEND(kiln_scratch(&region->builder), &captured,
                kiln_region_capture(region, values.items[i]));
  }
  return captured;
}

static void add_outputs(kiln_region_builder *region, kiln_value_list values) {
  for (int i = 0; i < values.count; i++) {
    kiln_output(&region->builder, NULL, values.items[i]);
  }
}

kiln_value_list hlo_join_branches(kiln_value *condition, kiln_region_builder *if_true,
                                  kiln_value_list true_results, kiln_region_builder *if_false,
                                  kiln_value_list false_results) {
  add_outputs(if_true, true_results);
  add_outputs(if_false, false_results);
  kiln_node *branch = kiln_build_if(condition, if_true, if_false);
  kiln_value_list results = {0};
  for (int i = 0; i < branch->result_count; i++) {
    KILN_APPEND(kiln_scratch(&if_true->builder), &results, &branch->results[i]);
  }
  return results;
}

hlo_carried hlo_carry_all(kiln_while_builder *loop, kiln_value_list initial) {
  kiln_arena *scratch = kiln_scratch(&loop->outer->builder);
  hlo_carried carried = {0};
  for (int i = 0; i < initial.count; i++) {
    kiln_while_value *value = kiln_loop_carry(loop, initial.items[i]);
    KILN_APPEND(scratch, &carried.values, value);
    KILN_APPEND(scratch, &carried.current, value->current);
  }
  return carried;
}

void hlo_set_next(const hlo_carried *carried, kiln_value_list next) {
  for (int i = 0; i < carried->values.count; i++) {
    carried->values.items[i]->next = next.items[i];
  }
}

kiln_value_list hlo_final_values(const kiln_while_builder *loop, const hlo_carried *carried) {
  kiln_value_list finals = {0};
  for (int i = 0; i < carried->values.count; i++) {
    KILN_APPEND(kiln_scratch(&loop->outer->builder), &finals, carried->values.items[i]->final);
  }
  return finals;
}
