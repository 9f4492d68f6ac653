/* Reads the statements of the text form, and builds exactly the nodes that they name. */
#include <inttypes.h>

#include "graph/builder.h"
#include "graph/text/keywords.h"
#include "graph/text/parse_type.h"
#include "graph/text/text.h"

typedef struct module_parser {
  kiln_type_parser types;
  kiln_scanner *scanner;
  kiln_module *module;
  kiln_map origins; /* Origins are compared by address, so equal ones are made once. */
} module_parser;

typedef struct function_parser {
  module_parser *parser;
  kiln_builder builder;
  int depth; /* 0 in an entry function. */
  kiln_map values;
  kiln_requirement_list stated;
} function_parser;

/* A node's statement, read and not yet built. */
typedef struct statement {
  kiln_name_list names;
  kiln_op op;
  kiln_value_list operands;
  kiln_attributes attributes;
  KILN_LIST(kiln_type) types;
  kiln_function_list regions;
  bool on_onednn;
  const char *outside;
} statement;

static kiln_function *parse_function(module_parser *parser, const char *name, int depth);

static bool accept_separators(kiln_scanner *scanner) {
  bool has_any = false;
  while (kiln_scan_accept(scanner, "\n") || kiln_scan_accept(scanner, ";")) {
    has_any = true;
  }
  return has_any;
}

static void end_statement(kiln_scanner *scanner) {
  if (accept_separators(scanner) || kiln_scan_at_end(scanner)) return;
  if (kiln_scan_peek(scanner) != '}') kiln_scan_fail(scanner, "the end of the statement");
}

static bool accept_key(kiln_scanner *scanner, const char *key) {
  if (!kiln_scan_accept(scanner, key)) return false;
  kiln_scan_expect(scanner, "=");
  return true;
}

static int parse_keyword(kiln_scanner *scanner, const char *const *keywords, int count,
                         const char *expected) {
  for (int i = 0; i < count; i++) {
    if (kiln_scan_accept(scanner, keywords[i])) return i;
  }
  kiln_scan_fail(scanner, expected);
}

static const char *parse_lasting_name(module_parser *parser, const char *what) {
  return kiln_format(&parser->module->arena, "%s", kiln_scan_name(parser->scanner, what));
}

static const char *parse_value_name(kiln_scanner *scanner) {
  kiln_scan_expect(scanner, "%");
  return kiln_scan_word(scanner, "the name of a value");
}

static kiln_value *value_named(const function_parser *function, const char *name) {
  kiln_value *value = kiln_map_find_name(&function->values, name);
  if (value == NULL) kiln_raise(KILN_INVALID_MODEL, "%%%s is not defined in this function", name);
  return value;
}

static void parse_value(function_parser *function, kiln_value_list *list) {
  kiln_scanner *scanner = function->parser->scanner;
  KILN_APPEND(scanner->arena, list, value_named(function, parse_value_name(scanner)));
}

static kiln_origins parse_origins(module_parser *parser) {
  kiln_origins origins = {0};
  for (int64_t i = 0; kiln_scan_list(parser->scanner, "[]", i); i++) {
    const char *op = kiln_scan_name(parser->scanner, "a source op");
    const char *name = kiln_scan_name(parser->scanner, "the name of a source op");
    const char *key = kiln_format(parser->scanner->arena, "%zu %s%s", strlen(op), op, name);
    void **slot = kiln_map_name_slot(&parser->origins, key);
    if (*slot == NULL) *slot = (void *)kiln_origins_of(parser->module, op, name).items;
    origins = kiln_origins_join(&parser->module->arena, origins, (kiln_origins){*slot, 1});
  }
  return origins;
}

static void parse_property(function_parser *function, statement *node) {
  module_parser *parser = function->parser;
  kiln_scanner *scanner = parser->scanner;
  kiln_builder *builder = &function->builder;
  if (accept_key(scanner, "after")) {
    for (int64_t i = 0; kiln_scan_list(scanner, "[]", i); i++) {
      parse_value(function, &builder->after);
    }
  } else if (accept_key(scanner, "origins")) {
    builder->provenance.origins = parse_origins(parser);
  } else if (accept_key(scanner, "scope")) {
    builder->provenance.scope = parse_lasting_name(parser, "a scope");
  } else if (accept_key(scanner, "mark")) {
    builder->provenance.mark =
        parse_keyword(scanner, kiln_mark_keywords, KILN_COUNT_OF(kiln_mark_keywords),
                      "compile or do_not_compile");
  } else if (accept_key(scanner, "outside")) {
    node->outside = parse_lasting_name(parser, "a reason");
  } else if (kiln_scan_accept(scanner, "on_onednn")) {
    node->on_onednn = true;
  } else {
    const char *key = kiln_scan_word(scanner, "an attribute");
    kiln_scan_expect(scanner, "=");
    kiln_parse_attribute(&parser->types, key, &node->attributes);
  }
}

static void parse_types(module_parser *parser, statement *node) {
  do {
    KILN_APPEND(parser->scanner->arena, &node->types, kiln_parse_type(&parser->types));
  } while (kiln_scan_accept(parser->scanner, ","));
}

static void parse_arguments(function_parser *function, statement *node) {
  module_parser *parser = function->parser;
  if (node->op == KILN_OP_INPUT) {
    parse_types(parser, node);
    if (function->depth == 0 && node->names.count > 0) node->attributes.name = node->names.items[0];
  } else if (node->op == KILN_OP_CONSTANT) {
    node->attributes.literal = kiln_parse_literal(&parser->types);
  } else if (kiln_scan_peek(parser->scanner) == '%') {
    do {
      parse_value(function, &node->operands);
    } while (kiln_scan_accept(parser->scanner, ","));
  }
}

static void parse_regions(function_parser *function, statement *node) {
  kiln_scanner *scanner = function->parser->scanner;
  while (kiln_scan_peek(scanner) == '{' || kiln_scan_peek(scanner) == '"') {
    bool is_named = kiln_scan_peek(scanner) == '"';
    const char *name = is_named ? kiln_scan_name(scanner, "a name") : kiln_op_name(node->op);
    kiln_scan_expect(scanner, "{");
    KILN_APPEND(scanner->arena, &node->regions,
                parse_function(function->parser, name, function->depth + 1));
    kiln_scan_expect(scanner, "}");
  }
}

static void name_results(function_parser *function, const statement *stated, kiln_node *node) {
  kiln_arena *arena = function->values.arena;
  int claimed = stated->names.count > 0 ? stated->names.count : node->result_count;
  if (claimed == node->result_count && stated->types.count > 0) claimed = stated->types.count;
  if (claimed != node->result_count) {
    kiln_raise(KILN_INVALID_MODEL, "%s has %d typed results, but %d are written",
               kiln_op_name(node->op), node->result_count, claimed);
  }
  for (int i = 0; i < stated->types.count; i++) {
    if (kiln_type_equal(&stated->types.items[i], &node->results[i].type)) continue;
    kiln_raise(KILN_INVALID_MODEL, "%s gives %s, but %s is written", kiln_op_name(node->op),
               kiln_type_text(arena, &node->results[i].type),
               kiln_type_text(arena, &stated->types.items[i]));
  }
  for (int i = 0; i < stated->names.count; i++) {
    const char *name = stated->names.items[i];
    void **slot = kiln_map_name_slot(&function->values, name);
    if (*slot != NULL) kiln_raise(KILN_INVALID_MODEL, "%%%s is defined twice", name);
    *slot = &node->results[i];
  }
}

static void build_statement(function_parser *function, const statement *stated) {
  kiln_node_spec spec = {stated->op,          stated->operands.items, stated->operands.count,
                         &stated->attributes, stated->regions.items,  stated->regions.count,
                         stated->types.items, stated->types.count};
  kiln_check_attributes(stated->op, &stated->attributes);
  kiln_node *node = kiln_build_node(&function->builder, &spec);
  node->on_onednn = stated->on_onednn;
  node->outside = stated->outside;
  name_results(function, stated, node);
  if (node->op != KILN_OP_INPUT) return;
  KILN_APPEND(&function->parser->module->arena, &function->builder.function->inputs, node->results);
}

static void parse_node(function_parser *function) {
  module_parser *parser = function->parser;
  kiln_scanner *scanner = parser->scanner;
  statement node = {0};
  function->builder = (kiln_builder){function->builder.function};
  if (kiln_scan_peek(scanner) == '%') {
    do {
      KILN_APPEND(scanner->arena, &node.names, parse_value_name(scanner));
    } while (kiln_scan_accept(scanner, ","));
    kiln_scan_expect(scanner, "=");
  }
  node.op = kiln_parse_op(&parser->types);
  parse_arguments(function, &node);
  while (kiln_scan_at_word(scanner)) {
    parse_property(function, &node);
  }
  if (kiln_scan_accept(scanner, ":")) parse_types(parser, &node);
  parse_regions(function, &node);
  build_statement(function, &node);
}

static void parse_requirement(function_parser *function) {
  module_parser *parser = function->parser;
  kiln_scanner *scanner = parser->scanner;
  kiln_requirement requirement = {.left = kiln_parse_size(&parser->types), .subject = "sizes"};
  requirement.relation =
      parse_keyword(scanner, kiln_relation_keywords, KILN_COUNT_OF(kiln_relation_keywords),
                    "==, <= or broadcasts_to");
  requirement.right = kiln_parse_size(&parser->types);
  if (kiln_scan_peek(scanner) == '"') requirement.subject = parse_lasting_name(parser, "a subject");
  if (accept_key(scanner, "origins")) requirement.origins = parse_origins(parser);
  KILN_APPEND(&parser->module->arena, &function->stated, requirement);
}

/* Printed text states the requirements that inference then finds again. */
static void merge_requirements(function_parser *function) {
  kiln_function *built = function->builder.function;
  for (int i = 0; i < built->requirements.count; i++) {
    KILN_APPEND(&built->module->arena, &function->stated, built->requirements.items[i]);
  }
  built->requirements = function->stated;
  kiln_drop_repeated_requirements(built);
}

static void parse_return(function_parser *function) {
  kiln_scanner *scanner = function->parser->scanner;
  char first = kiln_scan_peek(scanner);
  if (first != '%' && first != '"' && !kiln_scan_at_word(scanner)) return;
  do {
    const char *output_name = NULL;
    if (function->depth == 0 && kiln_scan_peek(scanner) != '%') {
      output_name = kiln_scan_name(scanner, "an output");
      kiln_scan_expect(scanner, "=");
    }
    const char *value_name = parse_value_name(scanner);
    if (function->depth == 0 && output_name == NULL) output_name = value_name;
    kiln_output(&function->builder, output_name, value_named(function, value_name));
  } while (kiln_scan_accept(scanner, ","));
}

static kiln_function *parse_function(module_parser *parser, const char *name, int depth) {
  if (depth > KILN_MAX_NESTING) {
    kiln_raise(KILN_UNSUPPORTED, "regions nest more than %d deep", KILN_MAX_NESTING);
  }
  kiln_scanner *scanner = parser->scanner;
  function_parser function = {
      parser, {kiln_function_create(parser->module, name)}, depth, {scanner->arena}};
  accept_separators(scanner);
  while (!kiln_scan_accept(scanner, "return")) {
    if (kiln_scan_accept(scanner, "require")) {
      parse_requirement(&function);
    } else if (kiln_scan_peek(scanner) == '%' || kiln_scan_at_word(scanner)) {
      parse_node(&function);
    } else {
      kiln_scan_fail(scanner, "a node or `return`");
    }
    end_statement(scanner);
  }
  parse_return(&function);
  end_statement(scanner);
  merge_requirements(&function);
  return function.builder.function;
}

static void parse_version(kiln_scanner *scanner) {
  int64_t version = kiln_scan_integer(scanner);
  if (version >= 1 && version <= KILN_TEXT_VERSION) return;
  kiln_raise(KILN_UNSUPPORTED, "the text has version %" PRId64 ", but this Kiln reads up to %d",
             version, KILN_TEXT_VERSION);
}

static void parse_symbol(module_parser *parser) {
  kiln_scanner *scanner = parser->scanner;
  const char *word = kiln_scan_word(scanner, "a symbol");
  int64_t low = accept_key(scanner, "low") ? kiln_scan_integer(scanner) : 0;
  int64_t high = accept_key(scanner, "high") ? kiln_scan_integer(scanner) : KILN_MAX_DIMENSION;
  const char *name = accept_key(scanner, "name") ? kiln_scan_name(scanner, "a name") : word;
  void **slot = kiln_map_name_slot(&parser->types.symbols, word);
  if (*slot != NULL) kiln_raise(KILN_INVALID_MODEL, "the symbol %s is defined twice", word);
  if (low > high) kiln_raise(KILN_INVALID_MODEL, "the symbol %s has low above high", word);
  *slot = (void *)kiln_size_symbol(&parser->module->sizes, *name == '\0' ? NULL : name, low, high);
}

static void parse_variable(module_parser *parser) {
  kiln_scanner *scanner = parser->scanner;
  kiln_variable variable = {.name = parse_lasting_name(parser, "a variable")};
  if (kiln_module_find_variable(parser->module, variable.name) >= 0) {
    kiln_raise(KILN_INVALID_MODEL, "the variable \"%s\" is defined twice", variable.name);
  }
  variable.is_mutable = kiln_scan_accept(scanner, "mutable");
  if (kiln_scan_accept(scanner, ":")) {
    variable.dtype = kiln_parse_dtype(&parser->types);
    int64_t rank = accept_key(scanner, "rank") ? kiln_scan_integer(scanner) : 0;
    if (rank < 0 || rank > KILN_MAX_RANK || !kiln_dtype_is(variable.dtype, KILN_KIND_DATA)) {
      kiln_raise(KILN_INVALID_MODEL, "a variable needs a data type and a rank from 0 to %d",
                 KILN_MAX_RANK);
    }
    variable.rank = (int)rank;
  } else {
    kiln_scan_expect(scanner, "=");
    variable.initial = kiln_parse_literal(&parser->types);
    variable.dtype = variable.initial->dtype;
    variable.rank = variable.initial->rank;
  }
  kiln_module_add_variable(parser->module, variable);
}

static void parse_entry(module_parser *parser, const char *name, kiln_name_list aliases) {
  kiln_function *entry = parse_function(parser, name, 0);
  entry->aliases = aliases;
  KILN_APPEND(&parser->module->arena, &parser->module->entries, entry);
}

static void parse_named_entry(module_parser *parser) {
  const char *name = kiln_scan_name(parser->scanner, "the name of an entry function");
  kiln_name_list aliases = {0};
  while (kiln_scan_accept(parser->scanner, ",")) {
    KILN_APPEND(&parser->module->arena, &aliases, parse_lasting_name(parser, "another name"));
  }
  kiln_scan_expect(parser->scanner, "{");
  parse_entry(parser, name, aliases);
  kiln_scan_expect(parser->scanner, "}");
}

static bool accept_declaration(module_parser *parser) {
  kiln_scanner *scanner = parser->scanner;
  if (kiln_scan_accept(scanner, "kiln")) {
    parse_version(scanner);
  } else if (kiln_scan_accept(scanner, "symbol")) {
    parse_symbol(parser);
  } else if (kiln_scan_accept(scanner, "variable")) {
    parse_variable(parser);
  } else if (kiln_scan_accept(scanner, "entry")) {
    parse_named_entry(parser);
  } else {
    return false;
  }
  end_statement(scanner);
  return true;
}

static void parse_all(void *context) {
  module_parser *parser = context;
  do {
    accept_separators(parser->scanner);
  } while (accept_declaration(parser));
  if (parser->module->entries.count == 0) parse_entry(parser, "main", (kiln_name_list){0});
  if (!kiln_scan_at_end(parser->scanner)) kiln_scan_fail(parser->scanner, "the end of the text");
}

void kiln_parse_module(kiln_module *module, const char *text, size_t length) {
  kiln_arena *scratch = &module->scratch;
  module_parser parser = {.types = {kiln_scanner_start(scratch, text, length), module, {scratch}},
                          .module = module,
                          .origins = {scratch}};
  parser.scanner = &parser.types.scanner;
  kiln_status *status = kiln_attempt(parse_all, &parser);
  kiln_raise_if_error(kiln_error_in(status, "line %" PRId64, parser.scanner->line));
}
