#include "runtime/session/compiled_model.h"

#include "runtime/memory/array.h"

kiln_compiled_model kiln_compiled_model_of(const kiln_model *model,
                                           const kiln_executable *executable) {
  return (kiln_compiled_model){model->settings.processor->name,
                               model->settings.flags.texts,
                               model->interface,
                               executable->state_table,
                               executable->relied_inputs,
                               (kiln_tier *)atomic_load(&executable->tier)};
}

typedef struct single_supplier {
  kiln_supplier supplier;
  kiln_executable executable;
} single_supplier;

static const kiln_executable *only_executable(kiln_supplier *self) {
  return &((single_supplier *)self)->executable;
}

static kiln_status *refuse_input(const kiln_relied_input *fixed, const kiln_array *input) {
  static const char *const aspects[] = {[KILN_RELIES_ON_RANK] = "rank",
                                        [KILN_RELIES_ON_SHAPE] = "shape",
                                        [KILN_RELIES_ON_VALUE] = "shape and values"};
  kiln_tensor given;
  KILN_RETURN_IF_ERROR(kiln_array_view(input, &given));
  return kiln_error(KILN_INVALID_ARGUMENT,
                    "input \"%s\": the model was compiled for the %s of a %s, and this %s differs; "
                    "give these inputs to `kiln compile` to make a file for them",
                    input->name, aspects[fixed->reliance], kiln_spell_tensor(&fixed->tensor).text,
                    kiln_spell_tensor(&given).text);
}

static kiln_status *acquire(kiln_supplier *self, const kiln_array *inputs, size_t input_count,
                            const kiln_executable **out_executable) {
  *out_executable = only_executable(self);
  const kiln_relied_inputs *fixed = &(*out_executable)->relied_inputs;
  int misfit = kiln_first_misfit(fixed, inputs);
  return misfit < 0 ? NULL : refuse_input(&fixed->items[misfit], &inputs[misfit]);
}

/* The executable lasts as long as the model. */
static void release(kiln_supplier *self, const kiln_executable *executable) {}

static void visit(kiln_supplier *self, kiln_executable_visitor *visitor, void *context) {
  visitor(context, only_executable(self));
}

void kiln_adopt_compiled_model(kiln_model *model, const kiln_compiled_model *compiled) {
  kiln_tier *tier = compiled->tier;
  for (int i = 0; i < tier->entry_count; i++) {
    kiln_entry_point *entry_point = &tier->entry_points[i];
    kiln_open_entry_point(&model->arena, entry_point->program, entry_point->batch_split,
                          &model->counters, entry_point);
  }
  single_supplier *single = KILN_NEW(&model->arena, single_supplier);
  *single = (single_supplier){
      {acquire, only_executable, release, visit},
      {&model->settings, &model->counters, compiled->state_table, compiled->relied_inputs}};
  kiln_executable_publish(&single->executable, tier);
  model->interface = compiled->interface;
  model->supplier = &single->supplier;
  model->is_specialized = compiled->relied_inputs.count > 0;
  model->counters.compiled_signatures = 1;
}
