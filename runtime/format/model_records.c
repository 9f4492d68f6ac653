/* The records of a whole model: its flags, what callers see of it, and its tier. */
#include "runtime/format/compiled_file.h"
#include "runtime/format/records.h"

/* Variables and queues */

static void transfer_variable(kiln_codec *codec, void *record) {
  kiln_variable *variable = record;
  kiln_transfer_string(codec, &variable->name);
  KILN_TRANSFER(codec, variable->dtype);
  KILN_TRANSFER(codec, variable->rank);
  kiln_transfer_tensor(codec, &variable->initial);
  kiln_transfer_bool(codec, &variable->is_mutable);
  kiln_transfer_bool(codec, &variable->is_state);
}

static void transfer_queue(kiln_codec *codec, void *record) {
  kiln_queue_info *queue = record;
  kiln_transfer_string(codec, &queue->name);
  KILN_TRANSFER(codec, queue->capacity);
}

static void transfer_state_table(kiln_codec *codec, kiln_state_table *table) {
  KILN_TRANSFER(codec, table->variable_count);
  KILN_TRANSFER_ARRAY(codec, table->variables, table->variable_count, transfer_variable);
  KILN_TRANSFER_ARRAY(codec, table->fresh_types, table->variable_count, kiln_transfer_type);
  KILN_TRANSFER_LIST(codec, table->queues, transfer_queue);
}

static void transfer_queue_use(kiln_codec *codec, void *record) {
  kiln_transfer_bytes(codec, record, sizeof(kiln_queue_use));
}

static void transfer_access(kiln_codec *codec, kiln_access *access, int variable_count) {
  KILN_TRANSFER_ARRAY(codec, access->uses, variable_count, kiln_transfer_int);
  KILN_TRANSFER_LIST(codec, access->variables, kiln_transfer_int);
  KILN_TRANSFER_LIST(codec, access->queues, transfer_queue_use);
}

/* The interface */

static void transfer_port(kiln_codec *codec, void *record) {
  kiln_port *port = record;
  kiln_transfer_string(codec, &port->name);
  KILN_TRANSFER(codec, port->dtype);
  KILN_TRANSFER(codec, port->rank);
  if (port->rank < 0) return;
  KILN_TRANSFER_ARRAY(codec, port->shape, port->rank, kiln_transfer_int64);
  KILN_TRANSFER_ARRAY(codec, port->dimension_names, port->rank, kiln_transfer_string);
}

static void transfer_signature(kiln_codec *codec, void *record) {
  kiln_signature *signature = record;
  kiln_transfer_string(codec, &signature->name);
  KILN_TRANSFER(codec, signature->input_count);
  KILN_TRANSFER_ARRAY(codec, signature->inputs, (int64_t)signature->input_count, transfer_port);
  KILN_TRANSFER(codec, signature->output_count);
  KILN_TRANSFER_ARRAY(codec, signature->outputs, (int64_t)signature->output_count, transfer_port);
}

static void transfer_property(kiln_codec *codec, void *record) {
  kiln_property *property = record;
  kiln_transfer_string(codec, &property->key);
  kiln_transfer_string(codec, &property->value);
}

static void transfer_map_keys(kiln_codec *codec, void *record) {
  kiln_map_keys *keys = record;
  bool has_strings = keys->strings != NULL;
  kiln_transfer_string(codec, &keys->name);
  KILN_TRANSFER(codec, keys->count);
  kiln_transfer_bool(codec, &has_strings);
  if (has_strings) {
    KILN_TRANSFER_ARRAY(codec, keys->strings, (int64_t)keys->count, kiln_transfer_string);
  } else {
    KILN_TRANSFER_ARRAY(codec, keys->integers, (int64_t)keys->count, kiln_transfer_int64);
  }
}

static void transfer_word(kiln_codec *codec, void *record) {
  kiln_word *word = record;
  KILN_TRANSFER(codec, word->fingerprint);
  kiln_transfer_string(codec, &word->text);
}

static void transfer_metadata(kiln_codec *codec, void *record) {
  kiln_metadata *metadata = record;
  kiln_transfer_string(codec, &metadata->producer_name);
  kiln_transfer_string(codec, &metadata->graph_name);
  kiln_transfer_string(codec, &metadata->domain);
  kiln_transfer_string(codec, &metadata->description);
  kiln_transfer_string(codec, &metadata->graph_description);
  KILN_TRANSFER(codec, metadata->version);
  KILN_TRANSFER(codec, metadata->property_count);
  KILN_TRANSFER_ARRAY(codec, metadata->properties, (int64_t)metadata->property_count,
                      transfer_property);
  KILN_TRANSFER(codec, metadata->overridable_count);
  KILN_TRANSFER_ARRAY(codec, metadata->overridable, (int64_t)metadata->overridable_count,
                      transfer_port);
  KILN_TRANSFER(codec, metadata->map_count);
  KILN_TRANSFER_ARRAY(codec, metadata->maps, (int64_t)metadata->map_count, transfer_map_keys);
  KILN_TRANSFER(codec, metadata->sequence_count);
  KILN_TRANSFER_ARRAY(codec, metadata->sequences, (int64_t)metadata->sequence_count, transfer_port);
}

static void transfer_interface(kiln_codec *codec, kiln_interface *interface) {
  KILN_TRANSFER_LIST(codec, interface->signatures, transfer_signature);
  KILN_TRANSFER_LIST(codec, interface->entries, kiln_transfer_int);
  kiln_transfer_bounded(codec, &interface->entry_count, interface->entries.count);
  transfer_state_table(codec, &interface->state_table);
  KILN_TRANSFER_LIST(codec, interface->variables, transfer_port);
  KILN_TRANSFER_LIST(codec, interface->variable_positions, kiln_transfer_int);

  int variable_count = interface->state_table.variable_count;
  if (codec->is_reading) {
    interface->accesses = KILN_NEW_ARRAY(codec->arena, kiln_access, interface->entry_count);
  }
  for (int i = 0; i < interface->entry_count; i++) {
    transfer_access(codec, &interface->accesses[i], variable_count);
  }
  transfer_access(codec, &interface->read_all, variable_count);
  transfer_access(codec, &interface->write_all, variable_count);
  kiln_transfer_shared(codec, &interface->metadata, sizeof(kiln_metadata), transfer_metadata);
  KILN_TRANSFER_LIST(codec, interface->vocabulary.slots, transfer_word);
}

/* The tier */

static void transfer_axes(kiln_codec *codec, kiln_batch_split *split, const kiln_procedure *entry) {
  KILN_TRANSFER_ARRAY(codec, split->input_axes, entry->inputs.count, kiln_transfer_int);
  KILN_TRANSFER_ARRAY(codec, split->output_axes, entry->outputs.count, kiln_transfer_int);
}

static void transfer_batch_split(kiln_codec *codec, void *record) {
  kiln_batch_split *split = record;
  kiln_transfer_string(codec, &split->refusal);
  kiln_transfer_string(codec, &split->name);
  KILN_TRANSFER_LIST(codec, split->requirements, kiln_transfer_requirement);
  kiln_transfer_bool(codec, &split->is_loosened);
}

static void transfer_entry_point(kiln_codec *codec, void *record) {
  kiln_entry_point *entry_point = record;
  kiln_transfer_program(codec, &entry_point->program);
  kiln_expect_intact(entry_point->program != NULL);
  kiln_transfer_shared(codec, &entry_point->batch_split, sizeof(kiln_batch_split),
                       transfer_batch_split);
  kiln_batch_split *split = (kiln_batch_split *)entry_point->batch_split;
  if (split != NULL && split->refusal == NULL) {
    transfer_axes(codec, split, entry_point->program->entry);
  }
}

static void transfer_tier(kiln_codec *codec, void *record) {
  kiln_tier *tier = record;
  KILN_TRANSFER(codec, tier->entry_count);
  KILN_TRANSFER_ARRAY(codec, tier->entry_points, tier->entry_count, transfer_entry_point);
  kiln_transfer_summary(codec, &tier->summary);
  KILN_TRANSFER(codec, tier->kernel_count);
  KILN_TRANSFER(codec, tier->code_bytes);
}

void kiln_transfer_model(kiln_codec *codec, void *record) {
  kiln_compiled_model *model = record;
  for (int i = 0; i < KILN_FLAG_COUNT; i++) {
    if (!kiln_flag_shapes_programs(i)) continue;
    kiln_transfer_string(codec, &model->flags.items[i]);
    kiln_expect_intact(model->flags.items[i] != NULL);
  }
  transfer_interface(codec, &model->interface);
  transfer_state_table(codec, &model->state_table);
  KILN_TRANSFER_LIST(codec, model->relied_inputs, kiln_transfer_relied_input);
  kiln_transfer_shared(codec, &model->tier, sizeof(kiln_tier), transfer_tier);
  kiln_expect_intact(model->tier != NULL);
}
