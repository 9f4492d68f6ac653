#include "lower/template_table.h"

static const kiln_template *const templates[] = {
#define KILN_TEMPLATE(name) &kiln_##name##_template,
#include "lower/templates/templates.def"
};

const kiln_template *kiln_anchor_template(const kiln_node *node) {
  for (int i = 0; i < KILN_COUNT_OF(templates); i++) {
    if (templates[i]->matches != NULL && templates[i]->matches(node)) return templates[i];
  }
  return NULL;
}
