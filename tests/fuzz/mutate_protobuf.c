/* Takes a message apart by its schema, changes one field, and puts it together again. */
#include <math.h>
#include <string.h>

#include "import/onnx/schema.pb-c.h"
#include "import/tensorflow/schema.pb-c.h"
#include "tests/fuzz/fuzzer.h"

enum { WIRE_TYPE_BITS = 3, VARINT_CONTINUES = 0x80, MAX_DEPTH = 40 };

typedef KILN_LIST(struct field *) field_list;

typedef struct field {
  const ProtobufCFieldDescriptor *schema;
  struct field *parent;
  const ProtobufCMessageDescriptor *message; /* If it holds one, whose fields are `children`. */
  field_list children;
  ProtobufCWireType wire_type;
  uint64_t number;
  kiln_bytes content;
} field;

/* The schemas declare these messages as bytes. */
static const struct {
  const ProtobufCMessageDescriptor *holder;
  const char *name;
  const ProtobufCMessageDescriptor *message;
} HIDDEN_MESSAGES[] = {
    {&kiln__onnx_attribute__descriptor, "graph", &kiln__onnx_graph__descriptor},
    {&kiln__tf_meta_graph__descriptor, "graph", &kiln__tf_graph__descriptor},
    {&kiln__tf_packed_asset__descriptor, "asset", &kiln__tf_asset__descriptor},
    {&kiln__tf_graph__descriptor, "nodes", &kiln__tf_node__descriptor},
    {&kiln__tf_function__descriptor, "nodes", &kiln__tf_node__descriptor},
};

static const ProtobufCMessageDescriptor *message_in(const field *parent,
                                                    const ProtobufCFieldDescriptor *schema) {
  for (int i = 0; i < KILN_COUNT_OF(HIDDEN_MESSAGES); i++) {
    if (HIDDEN_MESSAGES[i].holder != parent->message) continue;
    if (strcmp(HIDDEN_MESSAGES[i].name, schema->name) == 0) return HIDDEN_MESSAGES[i].message;
  }
  return schema->type == PROTOBUF_C_TYPE_MESSAGE ? schema->descriptor : NULL;
}

static ProtobufCWireType wire_type_of(const ProtobufCFieldDescriptor *schema) {
  switch (schema->type) {
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_FIXED32:
      return PROTOBUF_C_WIRE_TYPE_32BIT;
    case PROTOBUF_C_TYPE_DOUBLE:
      return PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
      return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    default:
      return PROTOBUF_C_WIRE_TYPE_VARINT;
  }
}

static field *add_field(kiln_arena *arena, field *parent, const ProtobufCFieldDescriptor *schema) {
  field *added = KILN_NEW(arena, field);
  *added = (field){schema, parent, message_in(parent, schema), .wire_type = wire_type_of(schema)};
  KILN_APPEND(arena, &parent->children, added);
  return added;
}

/* Reading and writing */

static size_t fixed_bytes(ProtobufCWireType wire_type) {
  return wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? sizeof(uint32_t) : sizeof(uint64_t);
}

static void take_value(kiln_bytes *source, field *into) {
  if (into->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
    into->content = kiln_span_take(source, kiln_span_take_varint(source));
  } else if (into->wire_type == PROTOBUF_C_WIRE_TYPE_VARINT) {
    into->number = kiln_span_take_varint(source);
  } else {
    kiln_bytes bytes = kiln_span_take(source, fixed_bytes(into->wire_type));
    memcpy(&into->number, bytes.data, bytes.bytes);
  }
}

/* Drops unknown fields, and makes a field of each number in a packed list. Lists all in `found`. */
static void read_children(kiln_arena *arena, field *parent, field_list *found, int depth) {
  if (depth > MAX_DEPTH) kiln_raise(KILN_UNSUPPORTED, "too deep to mutate");
  for (kiln_bytes source = parent->content; source.bytes > 0;) {
    uint64_t key = kiln_span_take_varint(&source);
    kiln_bytes value = source;
    field stored = {.wire_type = key % (1 << WIRE_TYPE_BITS)};
    take_value(&source, &stored);
    value.bytes -= source.bytes;
    const ProtobufCFieldDescriptor *schema =
        protobuf_c_message_descriptor_get_field(parent->message, key >> WIRE_TYPE_BITS);
    if (schema == NULL) continue;
    if (stored.wire_type != wire_type_of(schema)) value = stored.content;
    while (value.bytes > 0) {
      field *child = add_field(arena, parent, schema);
      take_value(&value, child);
      KILN_APPEND(arena, found, child);
      if (child->message != NULL) read_children(arena, child, found, depth + 1);
    }
  }
}

static void write_varint(kiln_text *out, uint64_t number) {
  for (; number >= VARINT_CONTINUES; number /= VARINT_CONTINUES) {
    kiln_text_append(out, &(uint8_t){number | VARINT_CONTINUES}, 1);
  }
  kiln_text_append(out, &(uint8_t){number}, 1);
}

static void write_children(kiln_text *out, const field *parent) {
  for (int i = 0; i < parent->children.count; i++) {
    const field *child = parent->children.items[i];
    write_varint(out, child->schema->id << WIRE_TYPE_BITS | child->wire_type);
    if (child->wire_type == PROTOBUF_C_WIRE_TYPE_VARINT) {
      write_varint(out, child->number);
    } else if (child->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
      kiln_text_append(out, &child->number, fixed_bytes(child->wire_type));
    } else {
      kiln_text content = {out->arena};
      write_children(&content, child);
      if (child->message == NULL) {
        kiln_text_append(&content, child->content.data, child->content.bytes);
      }
      write_varint(out, content.length);
      kiln_text_append(out, content.bytes, content.length);
    }
  }
}

/* Changes */

typedef struct surgery {
  trial *test;
  random_source *random;
  field_list own;
  field_list donated; /* A tree of its own, even if it has the same bytes. */
} surgery;

static field *pick(const surgery *work, const field_list *fields) {
  if (fields->count == 0) kiln_raise(KILN_UNSUPPORTED, "no field to choose");
  return fields->items[random_between(work->random, 0, fields->count - 1)];
}

static field *pick_alike(const surgery *work, const field_list *fields, const field *model) {
  field_list alike = {0};
  for (int i = 0; i < fields->count; i++) {
    const field *other = fields->items[i];
    bool is_alike =
        model->message != NULL ? other->message == model->message : other->schema == model->schema;
    if (is_alike) KILN_APPEND(&work->test->arena, &alike, fields->items[i]);
  }
  return pick(work, &alike);
}

static void copy_value(field *into, const field *from) {
  into->number = from->number;
  into->content = from->content;
  into->children = from->children;
}

static uint64_t awkward_bits(const surgery *work, size_t bytes, bool is_float, int64_t number) {
  static const double SPECIAL[] = {NAN, INFINITY, -INFINITY, -0.0, 0.5, 1e-30, 1e30};
  uint64_t bits = awkward_number(work->random, number);
  if (!is_float) return bits;
  double real =
      random_one_in(work->random, 2) ? RANDOM_ITEM(work->random, SPECIAL) : (double)(int64_t)bits;
  float narrow = (float)real;
  memcpy(&bits, bytes == sizeof narrow ? (void *)&narrow : (void *)&real, bytes);
  return bits;
}

/* Raw tensors hold the sizes, axes and indices that ops are given. */
static void change_element(const surgery *work, field *chosen) {
  size_t width = random_one_in(work->random, 2) ? sizeof(int32_t) : sizeof(int64_t);
  if (chosen->content.bytes < width) return;
  uint8_t *data =
      kiln_arena_copy(&work->test->arena, chosen->content.data, chosen->content.bytes, 1);
  int64_t count = (int64_t)(chosen->content.bytes / width);
  uint8_t *element = data + width * random_between(work->random, 0, count - 1);
  uint64_t bits = awkward_bits(work, width, random_one_in(work->random, 4), (int8_t)*element);
  memcpy(element, &bits, width);
  chosen->content.data = data;
}

static void change_string(const surgery *work, field *chosen) {
  const field *other = pick(work, &work->own);
  if (other->schema->type == PROTOBUF_C_TYPE_STRING) {
    chosen->content = other->content;
    return;
  }
  kiln_text changed = {&work->test->arena};
  trial inner = {.random = {random_bits(work->random)}, chosen->content, chosen->content};
  mutate_bytes(&inner, &changed);
  kiln_arena_release(&inner.arena);
  chosen->content = (kiln_bytes){(const uint8_t *)changed.bytes, changed.length};
}

static void change_value(const surgery *work, field *chosen) {
  while (chosen->message != NULL) {
    int64_t row = random_between(work->random, 0, chosen->message->n_fields - 1);
    chosen = add_field(&work->test->arena, chosen, &chosen->message->fields[row]);
  }
  ProtobufCType type = chosen->schema->type;
  if (type == PROTOBUF_C_TYPE_BYTES) {
    change_element(work, chosen);
  } else if (type == PROTOBUF_C_TYPE_STRING) {
    change_string(work, chosen);
  } else {
    bool is_float = type == PROTOBUF_C_TYPE_FLOAT || type == PROTOBUF_C_TYPE_DOUBLE;
    chosen->number =
        awkward_bits(work, fixed_bytes(chosen->wire_type), is_float, (int64_t)chosen->number);
  }
}

/* Strings outnumber numbers, and changing one seldom leaves a graph that can be built. */
static void change_number(const surgery *work, field *chosen) {
  field_list numbers = {0};
  for (int i = 0; i < work->own.count; i++) {
    field *other = work->own.items[i];
    if (other->message != NULL || other->schema->type == PROTOBUF_C_TYPE_STRING) continue;
    KILN_APPEND(&work->test->arena, &numbers, other);
  }
  change_value(work, pick(work, &numbers));
}

/* Such as a size that several inputs must agree on, or their element type. */
static void change_equal_numbers(const surgery *work, field *chosen) {
  field old = *chosen;
  if (old.wire_type != PROTOBUF_C_WIRE_TYPE_VARINT) return change_number(work, chosen);
  uint64_t number = awkward_number(work->random, (int64_t)old.number);
  for (int i = 0; i < work->own.count; i++) {
    field *other = work->own.items[i];
    bool is_equal = other->number == old.number && !strcmp(other->schema->name, old.schema->name);
    if (is_equal) other->number = number;
  }
}

static void remove_field(const surgery *work, field *chosen) {
  field_list *siblings = &chosen->parent->children;
  int kept = 0;
  for (int i = 0; i < siblings->count; i++) {
    if (siblings->items[i] != chosen) siblings->items[kept++] = siblings->items[i];
  }
  siblings->count = kept;
}

static void replace_field(const surgery *work, field *chosen) {
  copy_value(chosen, pick_alike(work, &work->donated, chosen));
}

static void insert_field(const surgery *work, field *chosen) {
  const field *donated = pick(work, &work->donated);
  field *parent = pick_alike(work, &work->own, donated->parent);
  copy_value(add_field(&work->test->arena, parent, donated->schema), donated);
}

static bool is_wiring(const field *child) {
  const char *name = child->schema->name;
  return !strcmp(name, "name") || !strcmp(name, "inputs") || !strcmp(name, "outputs");
}

/* Puts another node or tensor in this one's place in the graph. */
static void graft(const surgery *work, field *chosen) {
  field *host = chosen->parent;
  const field *donated = pick_alike(work, &work->donated, host);
  field_list children = {0};
  for (int i = 0; i < host->children.count; i++) {
    field *child = host->children.items[i];
    if (is_wiring(child)) KILN_APPEND(&work->test->arena, &children, child);
  }
  for (int i = 0; i < donated->children.count; i++) {
    field *child = donated->children.items[i];
    if (!is_wiring(child)) KILN_APPEND(&work->test->arena, &children, child);
  }
  host->children = children;
}

static void mutate_message(trial *test, kiln_bytes input, kiln_bytes donor,
                           const ProtobufCMessageDescriptor *message, kiln_text *mutant) {
  static void (*const CHANGES[])(const surgery *, field *) = {
      change_value,         change_number,        change_number,
      change_equal_numbers, change_equal_numbers, remove_field,
      replace_field,        insert_field,         graft};
  surgery work = {test, &test->random};
  field root = {.message = message, .content = input};
  field donor_root = {.message = message, .content = donor};
  read_children(&test->arena, &root, &work.own, 0);
  read_children(&test->arena, &donor_root, &work.donated, 0);
  RANDOM_ITEM(work.random, CHANGES)(&work, pick(&work, &work.own));
  write_children(mutant, &root);
}

void mutate_onnx(trial *test, kiln_text *mutant) {
  /* The IR version, which the schema leaves out, tells the format. */
  static const char START[] = "\x08\x0a";
  kiln_text model = {&test->arena};
  mutate_message(test, test->input, test->donor, &kiln__onnx_model__descriptor, &model);
  kiln_text_append(mutant, START, strlen(START));
  kiln_text_append(mutant, model.bytes, model.length);
}

void mutate_graph_def(trial *test, kiln_text *mutant) {
  mutate_message(test, test->input, test->donor, &kiln__tf_graph__descriptor, mutant);
}

static void join_parts(trial *test, part replaced, const kiln_text *content, kiln_text *mutant) {
  for (part current = MAIN_PART; current < PART_COUNT; current++) {
    kiln_bytes kept = part_of(test->input, current);
    if (current != MAIN_PART) kiln_text_append(mutant, PART_SEPARATOR, strlen(PART_SEPARATOR));
    if (current == replaced) {
      kiln_text_append(mutant, content->bytes, content->length);
    } else {
      kiln_text_append(mutant, kept.data, kept.bytes);
    }
  }
}

void mutate_saved_model(trial *test, kiln_text *mutant) {
  static const char START[] = "\x08\x01";
  kiln_text model = {&test->arena};
  kiln_text_append(&model, START, strlen(START));
  mutate_message(test, part_of(test->input, MAIN_PART), part_of(test->donor, MAIN_PART),
                 &kiln__tf_saved_model__descriptor, &model);
  join_parts(test, MAIN_PART, &model, mutant);
}

/* The index is full of offsets, so a byte changes in its place. */
void mutate_checkpoint(trial *test, kiln_text *mutant) {
  kiln_bytes stored = part_of(test->input, INDEX_PART);
  if (stored.bytes == 0) return;
  kiln_text index = {&test->arena};
  kiln_text_append(&index, stored.data, stored.bytes);
  char *byte = &index.bytes[random_between(&test->random, 0, (int64_t)index.length - 1)];
  *byte = (char)awkward_number(&test->random, *byte);
  join_parts(test, INDEX_PART, &index, mutant);
}

void mutate_asset(trial *test, kiln_text *mutant) {
  trial inner = {.input = part_of(test->input, ASSET_PART)};
  kiln_text asset = {&test->arena};
  mutate_bytes(&inner, &asset);
  kiln_arena_release(&inner.arena);
  join_parts(test, ASSET_PART, &asset, mutant);
}
