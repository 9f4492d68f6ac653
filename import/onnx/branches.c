#include "import/onnx/branches.h"

void onnx_raise_again(const kiln_status *failure) {
  kiln_raise(kiln_status_code(failure), "%s", kiln_status_message(failure));
}

onnx_side *onnx_begin_side(onnx_scope *outer, const char *name) {
  onnx_side *side = KILN_NEW(kiln_scratch(&outer->region->builder), onnx_side);
  kiln_region_begin(&side->region, outer->region, name);
  side->scope = onnx_inner_scope(outer, &side->region);
  return side;
}

void onnx_attempt_side(onnx_side *side, void (*build)(void *context), void *context) {
  kiln_status *status = kiln_attempt(build, context);
  if (status == NULL) return;
  kiln_code code = kiln_status_code(status);
  bool is_its_own = code == KILN_INVALID_MODEL || code == KILN_UNSUPPORTED;
  if (!is_its_own || side->scope.import->specializer.fixed_more) kiln_raise_status(status);
  kiln_status_destroy_with(kiln_scratch(&side->region.builder), status);
  side->failure = status;
}

static void replace_by_error(onnx_side *side) {
  kiln_region_builder *region = &side->region;
  kiln_region_begin(region, region->outer, region->builder.function->name);
  kiln_assert(&region->builder, kiln_bool_constant(&region->builder, false),
              kiln_status_message(side->failure));
}

static onnx_form joined_form(const onnx_side *first, const onnx_side *second, int position) {
  if (first->failure != NULL) return onnx_form_of(second->results[position]);
  onnx_form one = onnx_form_of(first->results[position]);
  if (second->failure != NULL) return one;
  onnx_form other = onnx_form_of(second->results[position]);
  return onnx_join_forms(&one, &other);
}

static onnx_value give_result(onnx_side *side, int position, const onnx_form *form) {
  kiln_builder *builder = &side->region.builder;
  onnx_value given = side->failure == NULL ? side->results[position] : (onnx_value){ONNX_ABSENT};
  onnx_value result = onnx_conform(builder, given, form);
  if (result.tensor != NULL) kiln_output(builder, NULL, result.tensor);
  if (result.shape_data != NULL) kiln_output(builder, NULL, result.shape_data);
  return result;
}

onnx_value *onnx_join_sides(kiln_value *condition, onnx_side *if_true, onnx_side *if_false,
                            int count, int first_inner_symbol) {
  if (if_true->failure != NULL && if_false->failure != NULL) onnx_raise_again(if_true->failure);
  if (if_true->failure != NULL) replace_by_error(if_true);
  if (if_false->failure != NULL) replace_by_error(if_false);
  onnx_value *joined = KILN_NEW_ARRAY(kiln_scratch(&if_true->region.builder), onnx_value, count);
  for (int i = 0; i < count; i++) {
    onnx_form form = joined_form(if_true, if_false, i);
    onnx_forget_sizes(&form, first_inner_symbol);
    give_result(if_true, i, &form);
    joined[i] = give_result(if_false, i, &form);
  }
  kiln_value *next = kiln_build_if(condition, &if_true->region, &if_false->region)->results;
  for (int i = 0; i < count; i++) {
    if (joined[i].tensor != NULL) joined[i].tensor = next++;
    if (joined[i].shape_data != NULL) joined[i].shape_data = next++;
  }
  return joined;
}
