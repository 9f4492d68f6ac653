/* An instruction as its decomposition sees it. */
#ifndef KILN_IMPORT_STABLEHLO_NODE_H
#define KILN_IMPORT_STABLEHLO_NODE_H

#include "import/stablehlo/program.h"
#include "import/stablehlo/regions.h"
#include "import/stablehlo/shapes.h"

typedef struct hlo_scope hlo_scope;
typedef struct hlo_op hlo_op;

typedef struct hlo_node {
  const hlo_op *op;
  const hlo_instruction *instruction;
  hlo_scope *scope;
  kiln_region_builder *region;
  kiln_value_list operands; /* Tuples are flattened, and tokens left out. */
  kiln_value_list results;
  hlo_type_list result_types;
} hlo_node;

/* Returns the one result, or NULL if it has added the results itself. */
typedef kiln_value *hlo_decomposition(kiln_builder *builder, hlo_node *node);

enum { HLO_NEWEST_OP_VERSION = 3 };

struct hlo_op {
  const char *name;
  hlo_decomposition *decompose;
  /* The names of its attributes, for hlo_find_attribute: in version 1, and in each later one in
     which they differ. */
  const char *attributes[HLO_NEWEST_OP_VERSION];
  kiln_op primitive; /* For a decomposition that serves several ops. */
};

/* All of these raise if the instruction lacks what is asked for. */

kiln_value *hlo_operand(const hlo_node *node, int position);
kiln_value_list hlo_operand_range(const hlo_node *node, int first, int count);
const hlo_block *hlo_region(const hlo_node *node, int position);

/* The tensor types of results, as declared. A quantized one gives the type of its real numbers. */
const hlo_type *hlo_result_type(const hlo_node *node, int position);
kiln_dtype hlo_result_dtype(const hlo_node *node, int position);
kiln_shape hlo_static_result_shape(const hlo_node *node, int position);

/* NULL if it is absent. */
const hlo_attribute *hlo_optional(const hlo_node *node, const char *name);
const hlo_attribute *hlo_required(const hlo_node *node, const char *name);

int64_t hlo_integer(const hlo_node *node, const char *name);
int hlo_axis(const hlo_node *node, const char *name, int rank);

/* A list that is absent is empty. */
kiln_integers hlo_integers(const hlo_node *node, const char *name);
kiln_integers hlo_axes(const hlo_node *node, const char *name, int rank);

/* A list of sizes that is an attribute of an op, and an operand of its dynamic form. */
kiln_value *hlo_attribute_or_operand(const hlo_node *node, const char *name, int position);

/* The same as `count` sizes, which are at least `lowest`. */
kiln_shape hlo_sizes(const hlo_node *node, const char *name, int position, int count,
                     int64_t lowest);

void hlo_add_result(hlo_node *node, kiln_value *value);

void hlo_expect(bool holds, const char *expectation);

#endif
