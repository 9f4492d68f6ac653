/* Appends nodes to a function, inferring their types. Anything invalid raises. */
#ifndef KILN_GRAPH_BUILDER_H
#define KILN_GRAPH_BUILDER_H

#include "graph/graph.h"

typedef struct kiln_builder kiln_builder;

/* Returns a value to use in place of a node's one result, or NULL. It may build nodes. */
typedef kiln_value *kiln_rule(kiln_builder *builder, kiln_node *node);

struct kiln_builder {
  kiln_function *function;
  kiln_provenance provenance; /* Given to each new node. */
  kiln_value_list after;      /* Likewise. */
  kiln_rule *fold;            /* If set, kiln_build tries it on each new node. */
};

typedef struct kiln_node_spec {
  kiln_op op;
  kiln_value *const *operands;
  int operand_count;
  const kiln_attributes *attributes; /* Copied. NULL means none. */
  kiln_function *const *regions;
  int region_count;
  const kiln_type *result_types; /* For an op with the trait KILN_DECLARED. */
  int result_count;
} kiln_node_spec;

/* Appends exactly the node that is asked for. */
kiln_node *kiln_build_node(kiln_builder *builder, const kiln_node_spec *spec);

/* Appends a node with one result, and folds it if the builder does. */
kiln_value *kiln_build(kiln_builder *builder, kiln_op op, kiln_value *const *operands,
                       int operand_count, const kiln_attributes *attributes);

/* Raises if the relation is known to fail, and records it for run time if it is unproved.
   `subject` must outlive the module. */
void kiln_require(kiln_builder *builder, const kiln_size *left, kiln_relation relation,
                  const kiln_size *right, const char *subject);

/* The next argument. `name` is NULL outside entry functions. */
kiln_value *kiln_input(kiln_builder *builder, const char *name, const kiln_type *type);
void kiln_output(kiln_builder *builder, const char *name, kiln_value *value);

static inline kiln_module *kiln_builder_module(const kiln_builder *builder) {
  return builder->function->module;
}

static inline kiln_size_pool *kiln_builder_sizes(const kiln_builder *builder) {
  return &builder->function->module->sizes;
}

static inline const kiln_size *kiln_fixed_size(const kiln_builder *builder, int64_t value) {
  return kiln_size_constant(kiln_builder_sizes(builder), value);
}

static inline kiln_shape kiln_zero_sizes(const kiln_builder *builder, int rank) {
  return kiln_shape_of_extents(kiln_builder_sizes(builder), rank, (int64_t[KILN_MAX_RANK]){0});
}

#endif
