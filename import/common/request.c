#include "import/common/request.h"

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
