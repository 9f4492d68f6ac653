#include "import/tensorflow/tables.h"

#include "import/decompose/look_up.h"
#include "import/tensorflow/assets.h"
#include "import/tensorflow/initialize.h"
#include "import/tensorflow/restore.h"
#include "import/tensorflow/state_names.h"
#include "import/tensorflow/table_files.h"
#include "import/tensorflow/tensorflow.h"
#include "import/tensorflow/variables.h"

tf_table *tf_table_of(tf_importer *importer, const tf_node *node) {
  void **slot = kiln_map_name_slot(&importer->tables, tf_table_name(importer->graph, node));
  if (*slot == NULL)
    *slot = kiln_arena_copy(importer->arena, &(tf_table){node}, 1, sizeof(tf_table));
  return *slot;
}

static bool is_mutable(const tf_table *table) {
  return !tf_is(table->node, "HashTable") && !tf_is(table->node, "HashTableV2");
}

static kiln_dtype declared_dtype(const tf_table *table, const char *attribute) {
  return tf_dtype(tf_needed_attribute(table->node, attribute)->type);
}

static tf_table *table_input(const tf_call *call) {
  return tf_input_of_kind(call, 0, TF_TABLE).table;
}

static kiln_value *import_table(tf_call *call) {
  tf_give_value(call, (tf_value){TF_TABLE, .table = tf_table_of(call->importer, call->node)});
  return NULL;
}

/* Filling */

static kiln_tensor *dense_copy(kiln_arena *arena, const kiln_tensor *tensor) {
  kiln_tensor *copy = kiln_tensor_within(arena, tensor->dtype, tensor->rank, tensor->extents);
  kiln_tensor_copy(tensor, copy);
  return copy;
}

static void check_content(const tf_table *table, const kiln_tensor *keys,
                          const kiln_tensor *values) {
  if (keys->dtype != declared_dtype(table, "key_dtype") ||
      values->dtype != declared_dtype(table, "value_dtype")) {
    kiln_raise(KILN_INVALID_MODEL, "the table is not one from %s to %s",
               kiln_dtype_name(keys->dtype), kiln_dtype_name(values->dtype));
  }
  if (!kiln_dtype_is(keys->dtype, KILN_KIND_TEXT)) {
    kiln_raise(KILN_UNSUPPORTED, "a table's keys must be integers or strings");
  }
  if (keys->rank != 1 || values->rank == 0 || keys->extents[0] != values->extents[0]) {
    kiln_raise(KILN_INVALID_MODEL, "a table needs a vector of keys, and a value for each");
  }
}

/* A key may come again. A mutable table keeps its last value, and in any other it must have one. */
static void fill(kiln_arena *arena, tf_table *table, const kiln_tensor *given_keys,
                 const kiln_tensor *given_values) {
  check_content(table, given_keys, given_values);
  kiln_tensor *keys = dense_copy(arena, given_keys);
  kiln_tensor *values = dense_copy(arena, given_values);
  int64_t count = keys->extents[0];
  size_t key_bytes = kiln_dtype_bytes(keys->dtype);
  size_t value_bytes = count == 0 ? 0 : kiln_tensor_bytes(values) / count;
  kiln_map places = {kiln_arena_within(arena)};
  int64_t kept = 0;
  for (int64_t i = 0; i < count; i++) {
    const char *key = (char *)keys->data + i * key_bytes;
    const char *value = (char *)values->data + i * value_bytes;
    void **place = kiln_map_slot(&places, key, key_bytes);
    if (*place == NULL) {
      memmove((char *)keys->data + kept * key_bytes, key, key_bytes);
      *place = (char *)values->data + kept++ * value_bytes;
    } else if (!is_mutable(table) && memcmp(*place, value, value_bytes) != 0) {
      kiln_raise(KILN_INVALID_MODEL, "the table is given two values for one key");
    }
    memmove(*place, value, value_bytes);
  }
  kiln_arena_release(places.arena);
  keys->extents[0] = values->extents[0] = kept;
  table->keys = keys;
  table->values = values;
}

void tf_restore_table(tf_importer *importer, tf_table *table) {
  if (table->keys != NULL || !is_mutable(table)) return;
  kiln_arena *arena = importer->arena;
  const kiln_tensor *keys =
      tf_saved_tensor(importer, tf_table_part(importer->graph, table->node, TF_TABLE_KEYS));
  const kiln_tensor *values =
      tf_saved_tensor(importer, tf_table_part(importer->graph, table->node, TF_TABLE_VALUES));
  if (keys == NULL || values == NULL) {
    keys = kiln_tensor_within(arena, declared_dtype(table, "key_dtype"), 1, &(int64_t){0});
    values = kiln_tensor_within(arena, declared_dtype(table, "value_dtype"), 1, &(int64_t){0});
  }
  fill(arena, table, keys, values);
}

static const kiln_tensor *constant_input(tf_call *call, int position) {
  if (call->importer->initializer == NULL) {
    kiln_raise(KILN_UNSUPPORTED, "only the model's init op can fill a table");
  }
  return tf_initializer_value(call, tf_input(call, position));
}

/* A table that is not mutable keeps its first content. */
static kiln_value *import_fill(tf_call *call) {
  tf_table *table = table_input(call);
  const kiln_tensor *keys = constant_input(call, 1);
  const kiln_tensor *values = constant_input(call, 2);
  if (table->keys == NULL || is_mutable(table)) fill(call->importer->arena, table, keys, values);
  return NULL;
}

static kiln_value *import_fill_from_file(tf_call *call) {
  tf_table *table = table_input(call);
  tf_table_format format = {
      .keys = {declared_dtype(table, "key_dtype"), tf_integer(call, "key_index", 0)},
      .values = {declared_dtype(table, "value_dtype"), tf_integer(call, "value_index", 0)},
      .line_count = tf_integer(call, "vocab_size", -1),
      .delimiter = tf_text(call, "delimiter", "\t"),
      .offset = tf_integer(call, "offset", 0),
  };
  tf_importer *importer = call->importer;
  const char *name = tf_asset_name(importer, constant_input(call, 1));
  if (table->keys != NULL) return NULL;
  kiln_buffer *file =
      tf_map_asset(importer->arena, importer->specializer.request, importer->folder, name);
  tf_table_content content = tf_read_table_file(importer->arena, tf_vocabulary(importer), name,
                                                kiln_span_of(file), &format);
  fill(importer->arena, table, content.keys, content.values);
  return NULL;
}

/* Reading */

static const tf_table *filled_table(const tf_call *call) {
  tf_table *table = table_input(call);
  if (table->failure != NULL) {
    kiln_raise(KILN_UNSUPPORTED, "the model's init op could not fill the table: %s",
               table->failure);
  }
  tf_restore_table(call->importer, table);
  if (table->keys != NULL) return table;
  kiln_raise(KILN_INVALID_MODEL, "the model has no init op that fills the table \"%s\"",
             table->node->name);
}

/* The default has the shape of one value, or that of the whole result. */
static kiln_value *import_find(tf_call *call) {
  kiln_builder *builder = call->builder;
  const tf_table *table = filled_table(call);
  kiln_value *keys = tf_input(call, 1);
  kiln_value *fallback = tf_input(call, 2);
  kiln_value *positions = kiln_find_keys(builder, keys, table->keys);
  int64_t count = table->keys->extents[0];
  if (count == 0) {
    const Kiln__TfValue *declared = tf_attribute(table->node, "value_shape");
    kiln_integers extents = tf_extents(declared == NULL ? NULL : declared->shape);
    kiln_shape value = tf_shape(call->importer->module, &extents, NULL);
    if (!kiln_shape_is_static(&value)) kiln_raise(KILN_INVALID_MODEL, "its values have no shape");
    kiln_shape shape = kiln_shape_splice(&value, 0, 0, &keys->type.shape);
    return kiln_expand(builder, fallback, &shape);
  }
  kiln_value *last = kiln_index_constant(builder, count - 1);
  kiln_value *nearest = kiln_min(builder, positions, last);
  kiln_value *found = kiln_gather(builder, kiln_constant(builder, table->values), &nearest, 1, 0);
  kiln_integers value_axes = kiln_axis_range(kiln_rank(keys), kiln_rank(found));
  kiln_value *is_known = kiln_less_equal(builder, positions, last);
  return kiln_select(builder, kiln_unsqueeze(builder, is_known, &value_axes), found, fallback);
}

static kiln_value *import_size(tf_call *call) {
  return kiln_index_constant(call->builder, filled_table(call)->keys->extents[0]);
}

const tf_op tf_table_ops[] = {
    {"HashTable", import_table},
    {"HashTableV2", import_table},
    {"MutableHashTableV2", import_table},
    {"MutableHashTableOfTensorsV2", import_table},
    {"InitializeTable", import_fill},
    {"InitializeTableV2", import_fill},
    {"LookupTableImport", import_fill},
    {"LookupTableImportV2", import_fill},
    {"InitializeTableFromTextFile", import_fill_from_file},
    {"InitializeTableFromTextFileV2", import_fill_from_file},
    {"LookupTableFind", import_find},
    {"LookupTableFindV2", import_find},
    {"LookupTableSize", import_size},
    {"LookupTableSizeV2", import_size},
    {0},
};
