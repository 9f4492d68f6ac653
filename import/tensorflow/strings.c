#include "import/tensorflow/strings.h"

#include "base/hashes.h"
#include "import/decompose/look_up.h"
#include "import/tensorflow/state_names.h"
#include "import/tensorflow/tables.h"
#include "import/tensorflow/variables.h"

static void expect_strings(const kiln_value *value) {
  if (value->type.dtype == KILN_STRING) return;
  kiln_raise(KILN_INVALID_MODEL, "it needs strings, but got %s",
             kiln_dtype_name(value->type.dtype));
}

/* Keras hashes integers by way of AsString. They are hashed directly, and no strings are made. */
static kiln_value *hash_text(kiln_builder *builder, kiln_value *strings, const char *name,
                             const int64_t key[2]) {
  expect_strings(strings);
  kiln_tensor words;
  kiln_raise_if_error(kiln_tensor_describe(KILN_U64, 1, &(int64_t){2}, &words));
  words.data = (void *)key;
  const kiln_node *maker = strings->node;
  kiln_value *operands[] = {maker->op == KILN_OP_DECIMAL ? kiln_operand(maker, 0) : strings,
                            kiln_constant(builder, &words)};
  return kiln_build(builder, KILN_OP_HASH_TEXT, operands, KILN_COUNT_OF(operands),
                    &(kiln_attributes){name});
}

kiln_value *tf_fingerprints(kiln_builder *builder, kiln_value *strings) {
  expect_strings(strings);
  if (strings->node->op == KILN_OP_DECIMAL) {
    return hash_text(builder, strings, "farm", (int64_t[2]){0});
  }
  kiln_value *bits = kiln_cast(builder, kiln_comparable(builder, strings), KILN_U64);
  return kiln_with_word(builder, KILN_OP_XOR, bits, KILN_FARM_HASH_OF_NOTHING);
}

kiln_value *tf_buckets(kiln_builder *builder, kiln_value *hashes, int64_t count) {
  if (count < 1) kiln_raise(KILN_INVALID_MODEL, "it needs at least one bucket");
  return kiln_cast(builder, kiln_with_word(builder, KILN_OP_REM, hashes, count), KILN_I64);
}

static kiln_value *import_fast_buckets(tf_call *call) {
  kiln_value *hashes = tf_fingerprints(call->builder, tf_input(call, 0));
  return tf_buckets(call->builder, hashes, tf_integer(call, "num_buckets", 0));
}

static kiln_value *import_strong_buckets(tf_call *call) {
  kiln_integers key = tf_integers(call, "key");
  if (key.count != 2) kiln_raise(KILN_INVALID_MODEL, "its key must be two numbers");
  kiln_value *hashes = hash_text(call->builder, tf_input(call, 0), "sip", key.items);
  return tf_buckets(call->builder, hashes, tf_integer(call, "num_buckets", 0));
}

static kiln_value *import_legacy_buckets(tf_call *call) {
  static const int64_t seed[2] = {0xDECAFCAFFE};
  kiln_value *hashes = hash_text(call->builder, tf_input(call, 0), "murmur", seed);
  return tf_buckets(call->builder, hashes, tf_integer(call, "num_buckets", 0));
}

static kiln_value *import_as_string(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  bool has_format = tf_integer(call, "precision", -1) != -1 || tf_integer(call, "width", -1) > 1 ||
                    tf_truth(call, "scientific", false) || tf_truth(call, "shortest", false) ||
                    tf_text(call, "fill", "")[0] != '\0';
  if (!has_format && x->type.dtype == KILN_STRING) return x;
  if (has_format || !kiln_dtype_is(x->type.dtype, KILN_KIND_INTEGER)) {
    kiln_raise(KILN_UNSUPPORTED, "only integers can become strings, and only in the plain format");
  }
  return kiln_build(call->builder, KILN_OP_DECIMAL, &x, 1, NULL);
}

/* Deferred models */

typedef struct reading {
  tf_importer *importer;
  const tf_node *node;
} reading;

static void read_strings_of(void *context) {
  tf_importer *importer = ((reading *)context)->importer;
  const tf_node *node = ((reading *)context)->node;
  const Kiln__TfValue *value = tf_attribute(node, "value");
  const Kiln__TfValue *type = tf_attribute(node, "dtype");
  if (tf_is_table(node)) {
    tf_restore_table(importer, tf_table_of(importer, node));
  } else if (value != NULL && value->tensor != NULL && value->tensor->type == TF_STRING_TYPE) {
    tf_tensor_read(importer->arena, tf_vocabulary(importer), value->tensor, importer->file);
  } else if (tf_names_state(node) && type != NULL && type->type == TF_STRING_TYPE) {
    tf_variable_of(importer, node);
  }
}

/* What cannot be read is an error only for the import that needs it. */
void tf_read_all_strings(tf_importer *importer, tf_function *function) {
  tf_nodes nodes = tf_reachable_nodes(importer->graph, &(tf_functions){&function, 1});
  for (int i = 0; i < nodes.count; i++) {
    kiln_status_destroy(kiln_attempt(read_strings_of, &(reading){importer, nodes.items[i]}));
  }
}

const tf_op tf_string_ops[] = {
    {"AsString", import_as_string},
    {"StringToHashBucketFast", import_fast_buckets},
    {"StringToHashBucketStrong", import_strong_buckets},
    {"StringToHashBucket", import_legacy_buckets},
    {0},
};
