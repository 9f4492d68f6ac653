/* The records of runtime/program/: pipelines with their machine code, steps and programs. */
#include "ops/code/machine_code.h"
#include "runtime/execute/packed_variables.h"
#include "runtime/format/records.h"

static void transfer_indices(kiln_codec *codec, kiln_index_list *list) {
  KILN_TRANSFER_LIST(codec, *list, kiln_transfer_int);
}

/* Pipelines */

/* The reader keeps a kernel's loaded code behind its source. */
typedef struct loaded_kernel {
  kiln_kernel_source source;
  kiln_loaded_code code;
} loaded_kernel;

static void unload_code(void *code) {
  kiln_unload_code(code);
}

static void transfer_kernel(kiln_codec *codec, void *record) {
  kiln_kernel_source *source = record;
  kiln_transfer_string(codec, &source->name);
  kiln_transfer_string(codec, &source->text);
  kiln_transfer_span(codec, &source->code, &source->code_bytes);
  if (!codec->is_reading) return;
  loaded_kernel *loaded = record;
  kiln_raise_if_error(kiln_load_code(source->code, source->code_bytes, &loaded->code));
  kiln_arena_defer(codec->arena, unload_code, &loaded->code);
}

static void transfer_checked_op(kiln_codec *codec, void *record) {
  kiln_checked_op *checked = record;
  KILN_TRANSFER(codec, checked->op);
  kiln_transfer_origins(codec, &checked->origins);
}

static void transfer_call(kiln_codec *codec, void *record) {
  kiln_linked_call *call = record;
  KILN_TRANSFER(codec, call->argument_count);
  KILN_TRANSFER(codec, call->sharded_stages);
  KILN_TRANSFER_LIST(codec, call->sizes, kiln_transfer_size);
  KILN_TRANSFER_LIST(codec, call->checked, transfer_checked_op);
  kiln_transfer_origins(codec, &call->origins);
  kiln_transfer_type(codec, &call->result_type);
  kiln_transfer_shared(codec, &call->source, sizeof(loaded_kernel), transfer_kernel);
  kiln_expect_intact(call->source != NULL);
  if (codec->is_reading) call->entry = ((const loaded_kernel *)call->source)->code.entry;
}

static void transfer_argument(kiln_codec *codec, void *record) {
  kiln_kernel_argument *argument = record;
  kiln_transfer_bool(codec, &argument->is_strip);
  KILN_TRANSFER(codec, argument->position);
}

static void transfer_strip(kiln_codec *codec, void *record) {
  kiln_strip_size *strip = record;
  kiln_transfer_size(codec, &strip->task_bytes);
  KILN_TRANSFER(codec, strip->fixed_bytes);
}

static void transfer_line_buffer(kiln_codec *codec, kiln_line_buffer *lines) {
  KILN_TRANSFER(codec, lines->buffer);
  KILN_TRANSFER(codec, lines->height);
  KILN_TRANSFER(codec, lines->source_height);
  KILN_TRANSFER(codec, lines->stride);
  KILN_TRANSFER(codec, lines->offset);
  KILN_TRANSFER(codec, lines->reach);
}

static void transfer_pipeline(kiln_codec *codec, void *record) {
  kiln_linked_pipeline *pipeline = record;
  KILN_TRANSFER(codec, pipeline->number);
  KILN_TRANSFER_LIST(codec, pipeline->calls, transfer_call);
  KILN_TRANSFER_LIST(codec, pipeline->arguments, transfer_argument);
  KILN_TRANSFER_LIST(codec, pipeline->strips, transfer_strip);
  kiln_transfer_size(codec, &pipeline->task_count);
  kiln_transfer_size(codec, &pipeline->cycles);
  kiln_transfer_size(codec, &pipeline->flops);
  KILN_TRANSFER(codec, pipeline->grain);
  KILN_TRANSFER(codec, pipeline->strip_tasks);
  transfer_line_buffer(codec, &pipeline->line_buffer);
  kiln_transfer_bool(codec, &pipeline->is_control);
}

void kiln_transfer_pipeline(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_linked_pipeline), transfer_pipeline);
}

/* Steps */

static kiln_transfer transfer_procedure;

static void transfer_binding(kiln_codec *codec, void *record) {
  kiln_shape_binding *binding = record;
  KILN_TRANSFER(codec, binding->slot);
  kiln_transfer_type(codec, &binding->type);
  KILN_TRANSFER(codec, binding->binding_axes);
}

static void transfer_handover(kiln_codec *codec, kiln_handover *handover) {
  transfer_indices(codec, &handover->slots);
  KILN_TRANSFER_LIST(codec, handover->types, kiln_transfer_type);
  KILN_TRANSFER_LIST(codec, handover->bindings, transfer_binding);
  kiln_transfer_bool(codec, &handover->changes_types);
}

static void transfer_region_call(kiln_codec *codec, void *record) {
  kiln_region_call *call = record;
  kiln_transfer_shared(codec, &call->procedure, sizeof(kiln_procedure), transfer_procedure);
  transfer_handover(codec, &call->enter);
  transfer_handover(codec, &call->repeat);
  transfer_handover(codec, &call->leave);
  transfer_handover(codec, &call->bypass);
  transfer_indices(codec, &call->moved);
}

static void transfer_packed_copy(kiln_codec *codec, kiln_packed_copy **copy) {
  bool is_present = *copy != NULL;
  kiln_index_list reads = is_present ? kiln_packed_copy_reads(*copy) : (kiln_index_list){0};
  kiln_transfer_bool(codec, &is_present);
  transfer_indices(codec, &reads);
  if (codec->is_reading && is_present) *copy = kiln_packed_copy_create(codec->arena, reads);
}

static void transfer_step(kiln_codec *codec, void *record) {
  kiln_step *step = record;
  if (step->onednn != NULL) kiln_raise(KILN_UNSUPPORTED, "a compiled file cannot use oneDNN");
  KILN_TRANSFER(codec, step->kind);
  KILN_TRANSFER(codec, step->index);
  kiln_transfer_operation(codec, &step->operation);
  kiln_transfer_origins(codec, &step->origins);
  KILN_TRANSFER(codec, step->node_id);
  transfer_indices(codec, &step->operands);
  KILN_TRANSFER_LIST(codec, step->operand_types, kiln_transfer_type);
  transfer_indices(codec, &step->results);
  KILN_TRANSFER_LIST(codec, step->bindings, transfer_binding);
  transfer_indices(codec, &step->dying);
  transfer_indices(codec, &step->releases);
  kiln_transfer_pipeline(codec, &step->pipeline);
  transfer_indices(codec, &step->binding_elements);
  transfer_packed_copy(codec, &step->packed_copy);
  kiln_transfer_shared(codec, &step->updated_variable, sizeof(int64_t), kiln_transfer_int64);
  KILN_TRANSFER(codec, step->region_count);
  KILN_TRANSFER_ARRAY(codec, step->regions, step->region_count, transfer_region_call);
  transfer_indices(codec, &step->gates);
  KILN_TRANSFER(codec, step->gate);
  kiln_transfer_string(codec, &step->subject);
}

static void transfer_shared_step(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_step), transfer_step);
}

/* Programs */

static void transfer_segment(kiln_codec *codec, void *record) {
  kiln_segment *segment = record;
  KILN_TRANSFER(codec, segment->index);
  KILN_TRANSFER(codec, segment->gate);
  KILN_TRANSFER_LIST(codec, segment->requirements, kiln_transfer_requirement);
  KILN_TRANSFER_LIST(codec, segment->steps, transfer_shared_step);
  transfer_indices(codec, &segment->symbols);
}

static void transfer_shared_segment(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_segment), transfer_segment);
}

static void transfer_procedure(kiln_codec *codec, void *record) {
  kiln_procedure *procedure = record;
  KILN_TRANSFER_LIST(codec, procedure->segments, transfer_shared_segment);
  KILN_TRANSFER_LIST(codec, procedure->inputs, transfer_binding);
  transfer_indices(codec, &procedure->outputs);
  transfer_indices(codec, &procedure->output_gates);
  transfer_indices(codec, &procedure->leftovers);
}

static void transfer_slot(kiln_codec *codec, void *record) {
  kiln_slot *slot = record;
  kiln_transfer_type(codec, &slot->type);
  kiln_transfer_weights(codec, &slot->constant, &slot->constant_bytes);
  kiln_transfer_bool(codec, &slot->in_arena);
  transfer_shared_segment(codec, &slot->segment);
  transfer_shared_step(codec, &slot->last_step);
}

/* In the order that a run reads them, a prefetch past the end of one matrix starts on the next. */
static void place_weights(kiln_codec *codec, const kiln_program *program) {
  for (int i = 0; i < program->steps.count; i++) {
    const kiln_index_list *operands = &program->steps.items[i]->operands;
    for (int j = 0; j < operands->count; j++) {
      const kiln_slot *slot = &program->slots.items[operands->items[j]];
      if (slot->constant != NULL) {
        kiln_add_weights(codec->weights, slot->constant, slot->constant_bytes);
      }
    }
  }
}

static void transfer_program(kiln_codec *codec, void *record) {
  kiln_program *program = record;
  if (!codec->is_reading) place_weights(codec, program);
  kiln_transfer_string(codec, &program->name);
  kiln_transfer_shared(codec, &program->entry, sizeof(kiln_procedure), transfer_procedure);
  kiln_expect_intact(program->entry != NULL);
  KILN_TRANSFER_LIST(codec, program->output_types, kiln_transfer_type);
  KILN_TRANSFER_LIST(codec, program->output_ranks, kiln_transfer_size);
  KILN_TRANSFER_LIST(codec, program->slots, transfer_slot);
  KILN_TRANSFER_LIST(codec, program->steps, transfer_shared_step);
  KILN_TRANSFER_LIST(codec, program->segments, transfer_shared_segment);
  KILN_TRANSFER(codec, program->gate_count);
  KILN_TRANSFER(codec, program->symbol_count);
  KILN_TRANSFER(codec, program->variable_count);
  KILN_TRANSFER(codec, program->most_passed);
  KILN_TRANSFER(codec, program->most_buffers);
}

void kiln_transfer_program(kiln_codec *codec, void *record) {
  kiln_transfer_shared(codec, record, sizeof(kiln_program), transfer_program);
}
