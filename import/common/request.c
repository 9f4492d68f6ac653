#include "import/common/request.h"

#include "graph/builder.h"

enum { MAX_SOURCE_NODES = 500000, MAX_PRIMITIVES = 2000000 };

void kiln_limit_source_nodes(int64_t count) {
  if (count <= MAX_SOURCE_NODES) return;
  kiln_raise(KILN_UNSUPPORTED, "the model expands to more than %d nodes once its calls are inlined",
             MAX_SOURCE_NODES);
}

void kiln_limit_primitives(const kiln_module *module) {
  if (module->node_count <= MAX_PRIMITIVES) return;
  kiln_raise(KILN_UNSUPPORTED, "the model expands to more than %d primitives", MAX_PRIMITIVES);
}

static kiln_value *find_output(const kiln_function *entry, const char *name) {
  for (int i = 0; i < entry->outputs.count; i++) {
    if (strcmp(entry->output_names.items[i], name) == 0) return entry->outputs.items[i];
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "the model has no output \"%s\"", name);
}

void kiln_keep_outputs(kiln_function *entry, const kiln_name_list *names) {
  if (names->count == 0) return;
  kiln_function original = *entry;
  entry->outputs = (kiln_value_list){0};
  entry->output_names = (kiln_name_list){0};
  for (int i = 0; i < names->count; i++) {
    kiln_output(&(kiln_builder){entry}, names->items[i], find_output(&original, names->items[i]));
  }
}
