/* Reads sizes, types, literals and attributes: the parts of the text form that hold no value. */
#ifndef KILN_GRAPH_TEXT_PARSE_TYPE_H
#define KILN_GRAPH_TEXT_PARSE_TYPE_H

#include "graph/graph.h"
#include "graph/text/scanner.h"

typedef struct kiln_type_parser {
  kiln_scanner scanner;
  kiln_module *module;
  kiln_map symbols; /* By the word that stands for each. An unknown word makes a new one, unless: */
  bool makes_no_symbols;
  int size_depth;
} kiln_type_parser;

const kiln_size *kiln_parse_size(kiln_type_parser *parser);
kiln_dtype kiln_parse_dtype(kiln_type_parser *parser);
kiln_op kiln_parse_op(kiln_type_parser *parser);
kiln_type kiln_parse_type(kiln_type_parser *parser);

/* The tensor lives as long as the module. */
const kiln_tensor *kiln_parse_literal(kiln_type_parser *parser);

/* Reads the value of the attribute `name`. */
void kiln_parse_attribute(kiln_type_parser *parser, const char *name, kiln_attributes *attributes);

#endif
