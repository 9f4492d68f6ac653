#include "hosts/cli/job/report.h"

#include <ctype.h>
#include <stdlib.h>

#include "hosts/cli/support/support.h"

json_t *read_report(kiln_session *session, unsigned parts) {
  char *text = NULL;
  check(kiln_session_report(session, parts, &text));
  json_error_t error;
  json_t *report = json_loads(text, 0, &error);
  if (report == NULL) fail("cannot read the session's report: %s", error.text);
  free(text);
  return report;
}

size_t count_threads(kiln_session *session) {
  json_t *report = read_report(session, 0);
  size_t threads = (size_t)number_at(json_object_get(report, "stats"), "threads");
  json_decref(report);
  return threads;
}

const char *text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text == NULL ? "" : text;
}

double number_at(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

json_t *make_json_text(const char *text) {
  json_t *value = json_string(text);
  if (value != NULL) return value;
  char *escaped = NULL;
  for (const unsigned char *byte = (const unsigned char *)text; *byte != '\0'; byte++) {
    append_text(&escaped, isascii(*byte) ? "%c" : "\\x%02x", *byte);
  }
  value = json_string(escaped);
  free(escaped);
  return value;
}

void print_json(const json_t *value) {
  json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
  putchar('\n');
}

void print_count(size_t count, const char *noun) {
  printf("%zu %s%s", count, noun, count == 1 ? "" : "s");
}

/* An object keeps its keys in the order of their first appearance. */
static json_t *count_by_type(const json_t *origins) {
  json_t *counts = json_object();
  for (size_t i = 0; i < json_array_size(origins); i++) {
    const char *type = text_at(json_array_get(origins, i), "op");
    json_int_t count = json_integer_value(json_object_get(counts, type));
    json_object_set_new(counts, type, json_integer(count + 1));
  }
  return counts;
}

char *count_origins(const json_t *step) {
  json_t *counts = count_by_type(json_object_get(step, "ops"));
  char *text = format_text("%s", "");
  const char *type = NULL;
  const json_t *count = NULL;
  json_object_foreach(counts, type, count) {
    if (*text != '\0') append_text(&text, ", ");
    if (json_integer_value(count) > 1) append_text(&text, "%lld ", json_integer_value(count));
    append_text(&text, "%s", type);
  }
  json_decref(counts);
  return text;
}

const char *first_origin_name(const json_t *step) {
  return text_at(json_array_get(json_object_get(step, "ops"), 0), "name");
}

void print_origins(const json_t *step) {
  char *counts = count_origins(step);
  if (*counts != '\0') putchar(' ');
  print_name(stdout, counts);
  free(counts);

  const char *name = first_origin_name(step);
  if (*name == '\0') return;
  fputs(" (", stdout);
  print_name(stdout, name);
  fputs(json_array_size(json_object_get(step, "ops")) > 1 ? ", ...)" : ")", stdout);
}
