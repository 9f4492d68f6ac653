/* The tensor IR. A module holds functions; a function is a list of nodes in an order that they can
   run in; a node applies a primitive to values. All of it lives in the module's arena. */
#ifndef KILN_GRAPH_GRAPH_H
#define KILN_GRAPH_GRAPH_H

#include "ops/operation.h"
#include "ops/requirement.h"
#include "ops/variable.h"

/* How deep regions nest at most. Whoever makes regions checks it, so others may recurse. */
enum { KILN_MAX_NESTING = 64 };

typedef struct kiln_module kiln_module;
typedef struct kiln_function kiln_function;
typedef struct kiln_node kiln_node;

typedef struct kiln_value {
  kiln_node *node;
  int id; /* Below the module's `value_count`, for side tables. */
  kiln_type type;
} kiln_value;

typedef KILN_LIST(kiln_value *) kiln_value_list;
typedef KILN_LIST(kiln_node *) kiln_node_list;
typedef KILN_LIST(kiln_function *) kiln_function_list;
typedef KILN_LIST(const char *) kiln_name_list;

typedef enum kiln_compile_mark {
  KILN_MARK_NONE,
  KILN_MARK_COMPILE,
  KILN_MARK_DO_NOT_COMPILE,
} kiln_compile_mark;

/* Where a node came from, and what its author asked of clustering. Rewrites hand it on. */
typedef struct kiln_provenance {
  kiln_origins origins;
  const char *scope; /* Or NULL. */
  kiln_compile_mark mark;
} kiln_provenance;

/* Symbols belong to the module, and a region sees those of the functions around it. A symbol is
   bound by the first node with the trait KILN_BINDS that has it, alone, as a result's size or as
   one of its `elements`. Nodes that mention the symbol depend on that node. */
struct kiln_node {
  kiln_op op;
  int id; /* Below the module's `node_count`, for side tables. */
  const kiln_attributes *attributes;
  kiln_value_list operands;
  kiln_value_list after;      /* Control edges: values, often tokens, that must exist first. */
  kiln_function_list regions; /* They see no outer value: what they capture is an operand. */
  kiln_value *results;
  int result_count;
  kiln_provenance provenance;
  bool on_onednn;      /* Placement gave this contraction to oneDNN. */
  const char *outside; /* Why clustering left it out, or NULL. */
};

struct kiln_function {
  kiln_module *module;
  const char *name;
  kiln_name_list aliases; /* More names by which an entry function can be called. */
  kiln_node_list nodes;
  kiln_value_list inputs; /* The results of its INPUT nodes, in the order of the arguments. */
  kiln_value_list outputs;
  kiln_name_list output_names; /* In an entry function, one for each output. */
  kiln_requirement_list requirements;
};

/* Runs a pure node on dense operands, into results that the caller has allocated. */
typedef kiln_status *kiln_evaluator(kiln_operation operation, const kiln_tensor *operands,
                                    kiln_tensor *results);

struct kiln_module {
  kiln_arena arena;
  kiln_arena scratch; /* For work in hand. The pipeline releases it between passes. */
  kiln_size_pool sizes;
  kiln_map attributes;
  kiln_map bound_sizes;       /* The symbols that kiln_value_as_sizes has bound to each value. */
  kiln_map size_names;        /* Those that kiln_abbreviate_sizes has made, by function and size. */
  kiln_function_list entries; /* The first is the default. */
  KILN_LIST(kiln_variable) variables; /* A handle is a position in this list. */
  kiln_map variable_positions;        /* By name. */
  kiln_evaluator *evaluate;
  int node_count;
  int value_count;
};

/* `evaluate` serves constant folding. */
kiln_status *kiln_module_create(kiln_evaluator *evaluate, kiln_module **out_module);
void kiln_module_destroy(kiln_module *module);

/* An empty function, which is neither an entry nor a region yet. */
kiln_function *kiln_function_create(kiln_module *module, const char *name);

/* The variable's name must last as long as the module. */
void kiln_module_add_variable(kiln_module *module, kiln_variable variable);
void kiln_module_drop_variables(kiln_module *module);

/* The position of the variable `name`, or -1. */
int kiln_module_find_variable(const kiln_module *module, const char *name);

bool kiln_values_contain(const kiln_value_list *values, const kiln_value *value);

/* Appends those of `more` that `values` lacks. */
void kiln_values_unite(kiln_arena *arena, kiln_value_list *values, const kiln_value_list *more);

kiln_origins kiln_origins_of(kiln_module *module, const char *op, const char *name);
kiln_origins kiln_origins_join(kiln_arena *arena, kiln_origins first, kiln_origins second);

/* For messages: `Softmax "/encoder/softmax"` from the first origin, else `fallback`. */
const char *kiln_origins_text(kiln_arena *arena, kiln_origins origins, const char *fallback);

/* kiln_error_at_op, for a node. */
kiln_status *kiln_error_at(kiln_status *status, const kiln_node *node);

kiln_operation kiln_operation_of(const kiln_node *node);
kiln_contraction_spec kiln_contraction_spec_of(const kiln_node *node);

/* Whether the node, or one in its regions, has the trait. */
bool kiln_node_contains(const kiln_node *node, kiln_trait trait);

/* Visits every node of the module, those of a region before the node that holds it; or in exactly
   the opposite order. */
typedef void kiln_node_visitor(void *context, kiln_node *node);
void kiln_visit_nodes(const kiln_module *module, kiln_node_visitor *visit, void *context);
void kiln_visit_nodes_backwards(const kiln_module *module, kiln_node_visitor *visit, void *context);

/* Visits the symbols in a node's types, attributes and regions, some more than once. */
void kiln_node_visit_symbols(const kiln_node *node, kiln_symbol_visitor *visit, void *context);
void kiln_function_visit_symbols(const kiln_function *function, kiln_symbol_visitor *visit,
                                 void *context);

/* Visits the symbols that a node binds, unless an earlier node has. */
void kiln_node_visit_bindable(const kiln_node *node, kiln_symbol_visitor *visit, void *context);

/* Keeps the first of equal requirements. */
void kiln_drop_repeated_requirements(kiln_function *function);

static inline kiln_value *kiln_operand(const kiln_node *node, int position) {
  return node->operands.items[position];
}

static inline int kiln_rank(const kiln_value *value) {
  return value->type.shape.rank;
}

static inline const kiln_size *kiln_dimension(const kiln_value *value, int64_t axis) {
  return value->type.shape.sizes[axis];
}

/* The content of a constant, else NULL. */
static inline const kiln_tensor *kiln_literal(const kiln_value *value) {
  return value->node->attributes->literal;
}

/* Whether its elements are constants or sizes. */
static inline bool kiln_is_known(const kiln_value *value) {
  return value->node->op == KILN_OP_CONSTANT || value->node->op == KILN_OP_SIZES;
}

#endif
