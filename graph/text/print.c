#include <inttypes.h>

#include "graph/text/keywords.h"
#include "graph/text/literal.h"
#include "graph/text/text.h"

enum { MAX_ABRIDGED_ELEMENTS = 16, INDENT = 2 };

typedef struct module_printer {
  kiln_text *text;
  const kiln_module *module;
  int64_t most_elements;
  const char **symbol_words; /* By symbol; NULL if it is unused. */
  int *value_numbers;        /* By value id. */
  int next_number;
} module_printer;

static void print_body(module_printer *printer, const kiln_function *function, int depth);

static void print_quoted(kiln_text *text, const char *string) {
  kiln_text_print(text, "\"");
  for (; *string != '\0'; string++) {
    unsigned char character = *string;
    if (character < ' ' || character > '~') {
      kiln_text_print(text, "\\x%02x", character);
      continue;
    }
    if (character == '"' || character == '\\') kiln_text_print(text, "\\");
    kiln_text_append(text, string, 1);
  }
  kiln_text_print(text, "\"");
}

static void print_name(kiln_text *text, const char *name) {
  if (kiln_is_word(name)) {
    kiln_text_print(text, "%s", name);
  } else {
    print_quoted(text, name);
  }
}

static void print_string_property(kiln_text *text, const char *key, const char *string) {
  if (string == NULL) return;
  kiln_text_print(text, " %s=", key);
  print_quoted(text, string);
}

static void print_sizes(module_printer *printer, const kiln_size *const *sizes, int count) {
  kiln_text_print(printer->text, "[");
  for (int i = 0; i < count; i++) {
    if (i > 0) kiln_text_print(printer->text, ",");
    kiln_size_print(printer->text, sizes[i], printer->symbol_words);
  }
  kiln_text_print(printer->text, "]");
}

static void print_integers(kiln_text *text, const int64_t *integers, int count) {
  kiln_text_print(text, "[");
  for (int i = 0; i < count; i++) {
    kiln_text_print(text, "%s%" PRId64, i > 0 ? "," : "", integers[i]);
  }
  kiln_text_print(text, "]");
}

static void print_literal(module_printer *printer, const kiln_tensor *tensor) {
  kiln_text_print(printer->text, "%s", kiln_dtype_name(tensor->dtype));
  print_integers(printer->text, tensor->extents, tensor->rank);
  if (kiln_tensor_count(tensor) > printer->most_elements) {
    kiln_text_print(printer->text, "{...}");
  } else {
    kiln_print_elements(printer->text, tensor);
  }
}

static void print_attribute(module_printer *printer, const kiln_attribute_info *info,
                            const void *field) {
  kiln_text *text = printer->text;
  const kiln_integers *integers = field;
  const kiln_shape *shape = field;
  const kiln_size_list *list = field;
  kiln_text_print(text, " %s=", info->name);
  switch (info->kind) {
    case KILN_ATTRIBUTE_STRING:
      print_quoted(text, *(const char *const *)field);
      break;
    case KILN_ATTRIBUTE_DTYPE:
      kiln_text_print(text, "%s", kiln_dtype_name(*(const kiln_dtype *)field));
      break;
    case KILN_ATTRIBUTE_OP:
      kiln_text_print(text, "%s", kiln_op_name(*(const kiln_op *)field));
      break;
    case KILN_ATTRIBUTE_INTEGER:
      kiln_text_print(text, "%" PRId64, *(const int64_t *)field);
      break;
    case KILN_ATTRIBUTE_INTEGERS:
      print_integers(text, integers->items, integers->count);
      break;
    case KILN_ATTRIBUTE_SHAPE:
      print_sizes(printer, shape->sizes, shape->rank);
      break;
    case KILN_ATTRIBUTE_SIZE_LIST:
      print_sizes(printer, list->items, list->count);
      break;
    case KILN_ATTRIBUTE_TENSOR:
      print_literal(printer, *(const kiln_tensor *const *)field);
      break;
  }
}

static void print_value(module_printer *printer, const kiln_value *value, int position) {
  kiln_text_print(printer->text, "%s%%%d", position > 0 ? ", " : "",
                  printer->value_numbers[value->id]);
}

static void print_values(module_printer *printer, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    print_value(printer, values->items[i], i);
  }
}

static void print_origins(kiln_text *text, kiln_origins origins) {
  if (origins.count == 0) return;
  for (int i = 0; i < origins.count; i++) {
    kiln_text_print(text, i == 0 ? " origins=[" : ", ");
    print_name(text, origins.items[i]->op);
    kiln_text_print(text, " ");
    print_quoted(text, origins.items[i]->name);
  }
  kiln_text_print(text, "]");
}

static void print_properties(module_printer *printer, const kiln_node *node) {
  kiln_text *text = printer->text;
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    if (node->op == KILN_OP_CONSTANT || !kiln_attribute_is_set(info, node->attributes)) continue;
    print_attribute(printer, info, (const char *)node->attributes + info->offset);
  }
  if (node->after.count > 0) {
    kiln_text_print(text, " after=[");
    print_values(printer, &node->after);
    kiln_text_print(text, "]");
  }
  print_string_property(text, "scope", node->provenance.scope);
  if (node->provenance.mark != KILN_MARK_NONE) {
    kiln_text_print(text, " mark=%s", kiln_mark_keywords[node->provenance.mark]);
  }
  if (node->on_onednn) kiln_text_print(text, " on_onednn");
  print_string_property(text, "outside", node->outside);
  print_origins(text, node->provenance.origins);
}

static void print_result_types(module_printer *printer, const kiln_node *node, const char *lead) {
  for (int i = 0; i < node->result_count; i++) {
    const kiln_type *type = &node->results[i].type;
    kiln_text_print(printer->text, "%s%s", i == 0 ? lead : ", ", kiln_dtype_name(type->dtype));
    print_sizes(printer, type->shape.sizes, type->shape.rank);
  }
}

static void indent(kiln_text *text, int depth) {
  kiln_text_print(text, "%*s", INDENT * depth, "");
}

static void print_regions(module_printer *printer, const kiln_node *node, int depth) {
  for (int i = 0; i < node->regions.count; i++) {
    const kiln_function *region = node->regions.items[i];
    if (strcmp(region->name, kiln_op_name(node->op)) != 0) {
      kiln_text_print(printer->text, " ");
      print_quoted(printer->text, region->name);
    }
    print_body(printer, region, depth);
  }
}

static void print_node(module_printer *printer, const kiln_node *node, int depth) {
  kiln_text *text = printer->text;
  indent(text, depth);
  for (int i = 0; i < node->result_count; i++) {
    printer->value_numbers[node->results[i].id] = printer->next_number++;
    print_value(printer, &node->results[i], i);
  }
  kiln_text_print(text, "%s%s", node->result_count > 0 ? " = " : "", kiln_op_name(node->op));
  if (node->op == KILN_OP_INPUT) print_result_types(printer, node, " ");
  if (node->op == KILN_OP_CONSTANT || node->operands.count > 0) kiln_text_print(text, " ");
  if (node->op == KILN_OP_CONSTANT) print_literal(printer, node->attributes->literal);
  print_values(printer, &node->operands);
  print_properties(printer, node);
  if (node->op != KILN_OP_INPUT && node->op != KILN_OP_CONSTANT) {
    print_result_types(printer, node, " : ");
  }
  print_regions(printer, node, depth);
  kiln_text_print(text, "\n");
}

static void print_requirement(module_printer *printer, const kiln_requirement *requirement) {
  kiln_text *text = printer->text;
  kiln_text_print(text, "require ");
  kiln_size_print(text, requirement->left, printer->symbol_words);
  kiln_text_print(text, " %s ", kiln_relation_keywords[requirement->relation]);
  kiln_size_print(text, requirement->right, printer->symbol_words);
  kiln_text_print(text, " ");
  print_quoted(text, requirement->subject);
  print_origins(text, requirement->origins);
  kiln_text_print(text, "\n");
}

static void print_return(module_printer *printer, const kiln_function *function) {
  kiln_text_print(printer->text, "return");
  for (int i = 0; i < function->outputs.count; i++) {
    kiln_text_print(printer->text, i == 0 ? " " : ", ");
    if (i < function->output_names.count) {
      print_name(printer->text, function->output_names.items[i]);
      kiln_text_print(printer->text, " = ");
    }
    print_value(printer, function->outputs.items[i], 0);
  }
  kiln_text_print(printer->text, "\n");
}

/* Inputs come first, because the text gives the order of the arguments by theirs. */
static void print_body(module_printer *printer, const kiln_function *function, int depth) {
  kiln_text *text = printer->text;
  kiln_text_print(text, " {\n");
  for (int i = 0; i < function->inputs.count; i++) {
    print_node(printer, function->inputs.items[i]->node, depth + 1);
  }
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (node->op != KILN_OP_INPUT) print_node(printer, node, depth + 1);
  }
  for (int i = 0; i < function->requirements.count; i++) {
    indent(text, depth + 1);
    print_requirement(printer, &function->requirements.items[i]);
  }
  indent(text, depth + 1);
  print_return(printer, function);
  indent(text, depth);
  kiln_text_print(text, "}");
}

static void mark_used(void *context, int symbol) {
  bool *is_used = context;
  is_used[symbol] = true;
}

/* A symbol's own name stands for it, if that is a word and no earlier symbol took it. */
static const char *choose_word(kiln_map *taken, const char *name) {
  const char *word = name != NULL && kiln_is_word(name) ? name : NULL;
  for (size_t number = taken->count; word == NULL || kiln_map_find_name(taken, word); number++) {
    word = kiln_format(taken->arena, "s%zu", number);
  }
  *kiln_map_name_slot(taken, word) = (void *)word;
  return word;
}

static void print_symbol(kiln_text *text, const char *word, const kiln_atom *symbol) {
  kiln_text_print(text, "symbol %s", word);
  if (symbol->bounds.low != 0) kiln_text_print(text, " low=%" PRId64, symbol->bounds.low);
  if (symbol->bounds.high != KILN_MAX_DIMENSION) {
    kiln_text_print(text, " high=%" PRId64, symbol->bounds.high);
  }
  if (word != symbol->name) print_string_property(text, "name", symbol->name ? symbol->name : "");
  kiln_text_print(text, "\n");
}

static void print_symbols(module_printer *printer) {
  const kiln_module *module = printer->module;
  kiln_arena *arena = printer->text->arena;
  bool *is_used = KILN_NEW_ARRAY(arena, bool, module->sizes.symbols.count);
  for (int i = 0; i < module->entries.count; i++) {
    kiln_function_visit_symbols(module->entries.items[i], mark_used, is_used);
  }
  kiln_map taken = {arena};
  for (int i = 0; i < module->sizes.symbols.count; i++) {
    if (!is_used[i]) continue;
    const kiln_atom *symbol = kiln_size_as_atom(module->sizes.symbols.items[i]);
    printer->symbol_words[i] = choose_word(&taken, symbol->name);
    print_symbol(printer->text, printer->symbol_words[i], symbol);
  }
}

static void print_variable(module_printer *printer, const kiln_variable *variable) {
  kiln_text *text = printer->text;
  kiln_text_print(text, "variable ");
  print_name(text, variable->name);
  if (variable->is_mutable) kiln_text_print(text, " mutable");
  if (variable->initial == NULL) {
    kiln_text_print(text, " : %s rank=%d", kiln_dtype_name(variable->dtype), variable->rank);
  } else {
    kiln_text_print(text, " = ");
    print_literal(printer, variable->initial);
  }
  kiln_text_print(text, "\n");
}

static void print_entry(module_printer *printer, const kiln_function *entry) {
  printer->next_number = 0;
  kiln_text_print(printer->text, "entry ");
  print_name(printer->text, entry->name);
  for (int i = 0; i < entry->aliases.count; i++) {
    kiln_text_print(printer->text, ", ");
    print_name(printer->text, entry->aliases.items[i]);
  }
  print_body(printer, entry, 0);
  kiln_text_print(printer->text, "\n");
}

static void print_module(kiln_text *text, const kiln_module *module, int64_t most_elements) {
  module_printer printer = {text, module, most_elements,
                            KILN_NEW_ARRAY(text->arena, const char *, module->sizes.symbols.count),
                            KILN_NEW_ARRAY(text->arena, int, module->value_count)};
  kiln_text_print(text, "kiln %d\n", KILN_TEXT_VERSION);
  print_symbols(&printer);
  for (int i = 0; i < module->variables.count; i++) {
    print_variable(&printer, &module->variables.items[i]);
  }
  for (int i = 0; i < module->entries.count; i++) {
    print_entry(&printer, module->entries.items[i]);
  }
}

void kiln_print_module(kiln_text *text, const kiln_module *module) {
  print_module(text, module, INT64_MAX);
}

void kiln_print_module_abridged(kiln_text *text, const kiln_module *module) {
  print_module(text, module, MAX_ABRIDGED_ELEMENTS);
}
