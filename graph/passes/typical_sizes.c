/* Gives each symbol that --typical_sizes names its hint. */
#include "graph/passes/passes.h"

static bool hint_symbols(const kiln_size_list *symbols, const kiln_named_size *typical) {
  bool is_found = false;
  for (int i = 0; i < symbols->count; i++) {
    const char *name = kiln_size_as_atom(symbols->items[i])->name;
    if (name == NULL || strcmp(name, typical->name) != 0) continue;
    kiln_size_set_hint(symbols->items[i], typical->size);
    is_found = true;
  }
  return is_found;
}

bool kiln_hint_typical_sizes(kiln_optimizer *optimizer) {
  const kiln_named_size_list *sizes = &optimizer->flags->typical_sizes;
  for (int i = 0; i < sizes->count; i++) {
    bool is_found = hint_symbols(&optimizer->module->sizes.symbols, &sizes->items[i]);
    if (is_found || optimizer->backends == NULL) continue;
    kiln_write_log(optimizer->backends->logger, KILN_LOG_WARNING,
                   "--typical_sizes: the model has no symbolic dimension named \"%s\"",
                   sizes->items[i].name);
  }
  return false;
}
