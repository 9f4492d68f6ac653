/* What the parts of a session's report share. All of these raise. Each value joins its parent as
   soon as it is made, so that a raise leaks nothing. */
#ifndef KILN_RUNTIME_REPORT_JSON_H
#define KILN_RUNTIME_REPORT_JSON_H

#include <jansson.h>

#include "runtime/program/pipeline.h"

/* Each takes over `value`, which is NULL if memory ran out, and returns it. */
json_t *kiln_set_json(json_t *object, const char *key, json_t *value);
json_t *kiln_add_json(json_t *array, json_t *value);

json_t *kiln_add_object(json_t *array);
void kiln_set_count(json_t *object, const char *key, int64_t count);

/* A model's names may hold any bytes, and JSON only UTF-8, so others are written as \xNN. */
void kiln_set_text(kiln_arena *arena, json_t *object, const char *key, const char *text);

/* Sets "type", which is empty for NULL. */
void kiln_set_type(kiln_arena *arena, json_t *object, const kiln_type *type);

/* Sets an object's "ops". */
void kiln_set_origins(kiln_arena *arena, json_t *object, kiln_origins origins);

/* Sets "name" and "ops" from those of its calls. */
void kiln_name_pipeline(kiln_arena *arena, json_t *object, const kiln_linked_pipeline *pipeline);

#endif
