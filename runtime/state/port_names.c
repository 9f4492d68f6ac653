#include "runtime/state/port_names.h"

#include <string.h>

enum { MAX_LISTED_NAMES = 16 };

bool kiln_name_matches(const char *given, const char *name) {
  size_t length = strlen(name);
  if (given == NULL || strncmp(given, name, length) != 0) return false;
  return given[length] == '\0' || strcmp(given + length, ":0") == 0;
}

const char *kiln_name_without_suffix(kiln_arena *arena, const char *given) {
  const char *colon = strrchr(given, ':');
  if (colon == NULL || strcmp(colon, ":0") != 0) return given;
  return kiln_format(arena, "%.*s", (int)(colon - given), given);
}

int kiln_find_port(const kiln_port *ports, size_t count, const char *given) {
  for (size_t i = 0; given != NULL && i < count; i++) {
    if (strcmp(given, ports[i].name) == 0) return (int)i;
  }
  for (size_t i = 0; i < count; i++) {
    if (kiln_name_matches(given, ports[i].name)) return (int)i;
  }
  return -1;
}

void kiln_list_name(kiln_text *text, int position, const char *name) {
  if (position < MAX_LISTED_NAMES) kiln_text_print(text, position == 0 ? "%s" : ", %s", name);
  if (position == MAX_LISTED_NAMES) kiln_text_print(text, ", ...");
}

typedef struct unknown_port {
  kiln_arena arena;
  const char *kind;
  const kiln_port *ports;
  size_t count;
  const char *given;
} unknown_port;

static void raise_unknown(void *context) {
  unknown_port *port = context;
  kiln_text known = {&port->arena};
  for (size_t i = 0; i < port->count; i++) {
    kiln_list_name(&known, (int)i, port->ports[i].name);
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "unknown %s \"%s\"; the %ss are: %s", port->kind,
             port->given == NULL ? "" : port->given, port->kind,
             port->count == 0 ? "none" : known.bytes);
}

kiln_status *kiln_unknown_port(const char *kind, const kiln_port *ports, size_t count,
                               const char *given) {
  unknown_port port = {{0}, kind, ports, count, given};
  kiln_status *status = kiln_attempt(raise_unknown, &port);
  kiln_arena_release(&port.arena);
  return status;
}
