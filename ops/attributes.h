/* What a node knows at compile time. One table drives interning, printing and parsing. */
#ifndef KILN_OPS_ATTRIBUTES_H
#define KILN_OPS_ATTRIBUTES_H

#include "ops/op.h"
#include "ops/type.h"

typedef struct kiln_attributes {
#define KILN_ATTRIBUTE(name, kind, type) type name;
#include "ops/attributes.def"
  const struct kiln_host_function *host_function; /* A custom op's. It has no text form. */
} kiln_attributes;

typedef enum kiln_attribute_kind {
  KILN_ATTRIBUTE_STRING,
  KILN_ATTRIBUTE_DTYPE,
  KILN_ATTRIBUTE_OP,
  KILN_ATTRIBUTE_INTEGER,
  KILN_ATTRIBUTE_INTEGERS,
  KILN_ATTRIBUTE_SHAPE,
  KILN_ATTRIBUTE_SIZE_LIST,
  KILN_ATTRIBUTE_TENSOR,
} kiln_attribute_kind;

typedef struct kiln_attribute_info {
  const char *name;
  kiln_attribute_kind kind;
  size_t offset;
} kiln_attribute_info;

/* Ends with a NULL name. */
extern const kiln_attribute_info kiln_attribute_table[];

/* NULL if no attribute has this name. */
const kiln_attribute_info *kiln_attribute_named(const char *name);

/* Whether the attribute is other than zeroed. */
bool kiln_attribute_is_set(const kiln_attribute_info *info, const kiln_attributes *attributes);

/* Raises if one is set that `op` does not use. For attributes that people write. */
void kiln_check_attributes(kiln_op op, const kiln_attributes *attributes);

/* A lasting copy in the arena of `interned`, which retains the literal's buffer or copies borrowed
   data. Equal attributes give one pointer; large literals are equal only if they are one view. */
const kiln_attributes *kiln_attributes_intern(kiln_map *interned,
                                              const kiln_attributes *attributes);

void kiln_attributes_visit_symbols(const kiln_attributes *attributes, kiln_symbol_visitor *visit,
                                   void *context);
bool kiln_attributes_mention_symbols(const kiln_attributes *attributes);

#endif
