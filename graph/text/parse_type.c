#include "graph/text/parse_type.h"

#include "graph/text/literal.h"

enum { MAX_SIZE_DEPTH = 256 };

static const kiln_size *symbol_named(kiln_type_parser *parser, const char *word) {
  const kiln_size *symbol = kiln_map_find_name(&parser->symbols, word);
  if (symbol != NULL) return symbol;
  if (parser->makes_no_symbols) kiln_raise(KILN_INVALID_MODEL, "no size is named \"%s\"", word);
  symbol = kiln_size_symbol(&parser->module->sizes, word, 0, KILN_MAX_DIMENSION);
  *kiln_map_name_slot(&parser->symbols, word) = (void *)symbol;
  return symbol;
}

static const kiln_size *parse_call(kiln_type_parser *parser, const char *name) {
  kiln_size_function *function = kiln_size_function_named(name);
  if (function == NULL) {
    kiln_raise(KILN_INVALID_MODEL, "expected floor, min, max or broadcast, but got `%s`", name);
  }
  const kiln_size *left = kiln_parse_size(parser);
  kiln_scan_expect(&parser->scanner, ",");
  const kiln_size *right = kiln_parse_size(parser);
  kiln_scan_expect(&parser->scanner, ")");
  return function(left, right);
}

static const kiln_size *parse_factor(kiln_type_parser *parser) {
  kiln_scanner *scanner = &parser->scanner;
  if (kiln_scan_accept(scanner, "(")) {
    const kiln_size *inner = kiln_parse_size(parser);
    kiln_scan_expect(scanner, ")");
    return inner;
  }
  if (kiln_scan_at_word(scanner) || kiln_scan_peek(scanner) == '"') {
    const char *word = kiln_scan_name(scanner, "a size");
    return kiln_scan_accept(scanner, "(") ? parse_call(parser, word) : symbol_named(parser, word);
  }
  char first = kiln_scan_peek(scanner);
  if (first != '-' && !kiln_is_digit(first)) kiln_scan_fail(scanner, "a size");
  return kiln_size_constant(&parser->module->sizes, kiln_scan_integer(scanner));
}

/* A minus sign just before a digit belongs to the number, or the least integer would not parse. */
static bool accept_minus(kiln_scanner *scanner) {
  if (kiln_scan_peek(scanner) != '-') return false;
  if (scanner->end - scanner->next > 1 && kiln_is_digit(scanner->next[1])) return false;
  return kiln_scan_accept(scanner, "-");
}

static const kiln_size *parse_term(kiln_type_parser *parser) {
  bool is_negated = accept_minus(&parser->scanner);
  const kiln_size *product = parse_factor(parser);
  while (kiln_scan_accept(&parser->scanner, "*")) {
    product = kiln_size_multiply(product, parse_factor(parser));
  }
  return is_negated ? kiln_size_times(product, -1) : product;
}

const kiln_size *kiln_parse_size(kiln_type_parser *parser) {
  if (++parser->size_depth > MAX_SIZE_DEPTH) {
    kiln_raise(KILN_UNSUPPORTED, "a size nests more than %d deep", MAX_SIZE_DEPTH);
  }
  const kiln_size *sum = parse_term(parser);
  while (kiln_scan_accept(&parser->scanner, "+") || kiln_scan_peek(&parser->scanner) == '-') {
    sum = kiln_size_add(sum, parse_term(parser));
  }
  parser->size_depth--;
  return sum;
}

static kiln_shape parse_shape(kiln_type_parser *parser) {
  kiln_shape shape = {0};
  while (kiln_scan_list(&parser->scanner, "[]", shape.rank)) {
    kiln_shape_append(&shape, kiln_parse_size(parser));
  }
  return shape;
}

static kiln_size_list parse_size_list(kiln_type_parser *parser) {
  kiln_size_list list = {0};
  while (kiln_scan_list(&parser->scanner, "[]", list.count)) {
    KILN_APPEND(parser->scanner.arena, &list, kiln_parse_size(parser));
  }
  return list;
}

static kiln_integers parse_integers(kiln_scanner *scanner) {
  kiln_integers integers = {0};
  while (kiln_scan_list(scanner, "[]", integers.count)) {
    kiln_integers_append(&integers, kiln_scan_integer(scanner));
  }
  return integers;
}

kiln_dtype kiln_parse_dtype(kiln_type_parser *parser) {
  const char *word = kiln_scan_word(&parser->scanner, "an element type");
  kiln_dtype dtype = kiln_dtype_named(word);
  if (dtype == KILN_NO_DTYPE) kiln_raise(KILN_INVALID_MODEL, "`%s` is no element type", word);
  return dtype;
}

kiln_op kiln_parse_op(kiln_type_parser *parser) {
  const char *word = kiln_scan_word(&parser->scanner, "a primitive");
  kiln_op op = kiln_op_named(word);
  if (op == KILN_NO_OP) kiln_raise(KILN_INVALID_MODEL, "`%s` is no primitive", word);
  return op;
}

kiln_type kiln_parse_type(kiln_type_parser *parser) {
  kiln_type type = {kiln_parse_dtype(parser)};
  type.shape = parse_shape(parser);
  return type;
}

const kiln_tensor *kiln_parse_literal(kiln_type_parser *parser) {
  kiln_arena *arena = &parser->module->arena;
  kiln_type type = kiln_parse_type(parser);
  if (!kiln_dtype_is(type.dtype, KILN_KIND_DATA) || !kiln_shape_is_static(&type.shape)) {
    kiln_raise(KILN_INVALID_MODEL, "a literal needs a data type and fixed sizes, but got %s",
               kiln_type_text(parser->scanner.arena, &type));
  }
  kiln_tensor *tensor = KILN_NEW(arena, kiln_tensor);
  kiln_raise_if_error(kiln_type_evaluate(&type, NULL, tensor));
  kiln_parse_elements(&parser->scanner, arena, tensor);
  return tensor;
}

void kiln_parse_attribute(kiln_type_parser *parser, const char *name, kiln_attributes *attributes) {
  const kiln_attribute_info *info = kiln_attribute_named(name);
  if (info == NULL) kiln_raise(KILN_INVALID_MODEL, "`%s` is no attribute", name);
  void *field = (char *)attributes + info->offset;
  switch (info->kind) {
    case KILN_ATTRIBUTE_STRING:
      *(const char **)field = kiln_scan_name(&parser->scanner, "a name");
      break;
    case KILN_ATTRIBUTE_DTYPE:
      *(kiln_dtype *)field = kiln_parse_dtype(parser);
      break;
    case KILN_ATTRIBUTE_OP:
      *(kiln_op *)field = kiln_parse_op(parser);
      break;
    case KILN_ATTRIBUTE_INTEGER:
      *(int64_t *)field = kiln_scan_integer(&parser->scanner);
      break;
    case KILN_ATTRIBUTE_INTEGERS:
      *(kiln_integers *)field = parse_integers(&parser->scanner);
      break;
    case KILN_ATTRIBUTE_SHAPE:
      *(kiln_shape *)field = parse_shape(parser);
      break;
    case KILN_ATTRIBUTE_SIZE_LIST:
      *(kiln_size_list *)field = parse_size_list(parser);
      break;
    case KILN_ATTRIBUTE_TENSOR:
      *(const kiln_tensor **)field = kiln_parse_literal(parser);
      break;
  }
}
