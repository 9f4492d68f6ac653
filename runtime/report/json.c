#include "runtime/report/json.h"

#include <ctype.h>

json_t *kiln_set_json(json_t *object, const char *key, json_t *value) {
  if (json_object_set_new(object, key, value) != 0) kiln_raise_status(kiln_out_of_memory());
  return value;
}

json_t *kiln_add_json(json_t *array, json_t *value) {
  if (json_array_append_new(array, value) != 0) kiln_raise_status(kiln_out_of_memory());
  return value;
}

json_t *kiln_add_object(json_t *array) {
  return kiln_add_json(array, json_object());
}

void kiln_set_count(json_t *object, const char *key, int64_t count) {
  kiln_set_json(object, key, json_integer(count));
}

void kiln_set_text(kiln_arena *arena, json_t *object, const char *key, const char *text) {
  json_t *value = json_string(text);
  if (value == NULL) {
    kiln_text escaped = {arena};
    for (const unsigned char *byte = (const unsigned char *)text; *byte != '\0'; byte++) {
      kiln_text_print(&escaped, isascii(*byte) ? "%c" : "\\x%02x", *byte);
    }
    value = json_string(kiln_text_string(&escaped));
  }
  kiln_set_json(object, key, value);
}

void kiln_set_type(kiln_arena *arena, json_t *object, const kiln_type *type) {
  kiln_set_text(arena, object, "type", type == NULL ? "" : kiln_type_text(arena, type));
}

/* An object's "ops", which lists each source op once. */
typedef struct origin_set {
  json_t *list;
  kiln_map seen;
} origin_set;

static origin_set begin_origins(kiln_arena *arena, json_t *object) {
  return (origin_set){kiln_set_json(object, "ops", json_array()), {arena}};
}

static void add_origins(origin_set *origins, kiln_origins more) {
  for (int i = 0; i < more.count; i++) {
    void **seen = kiln_map_slot(&origins->seen, (const void *)&more.items[i], sizeof(void *));
    if (*seen != NULL) continue;
    *seen = kiln_add_object(origins->list);
    kiln_set_text(origins->seen.arena, *seen, "op", more.items[i]->op);
    kiln_set_text(origins->seen.arena, *seen, "name", more.items[i]->name);
  }
}

void kiln_set_origins(kiln_arena *arena, json_t *object, kiln_origins origins) {
  origin_set ops = begin_origins(arena, object);
  add_origins(&ops, origins);
}

void kiln_name_pipeline(kiln_arena *arena, json_t *object, const kiln_linked_pipeline *pipeline) {
  origin_set ops = begin_origins(arena, object);
  kiln_text name = {arena};
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kiln_linked_call *call = &pipeline->calls.items[i];
    kiln_text_print(&name, i == 0 ? "%s" : "+%s", call->source->name);
    add_origins(&ops, call->origins);
  }
  kiln_set_text(arena, object, "name", kiln_text_string(&name));
}
