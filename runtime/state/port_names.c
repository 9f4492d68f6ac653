#include "runtime/state/port_names.h"

#include <string.h>

int kiln_find_port(const kiln_port *ports, size_t count, const char *given) {
  for (size_t i = 0; given != NULL && i < count; i++) {
    if (strcmp(given, ports[i].name) == 0) return (int)i;
  }
  for (size_t i = 0; i < count; i++) {
    if (kiln_name_matches(given, ports[i].name)) return (int)i;
  }
  return -1;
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
