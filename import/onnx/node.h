/* One application of an ONNX op, apart from any file, and what an op's decomposition may ask of it.
   Whatever is missing or of the wrong kind raises. */
#ifndef KILN_IMPORT_ONNX_NODE_H
#define KILN_IMPORT_ONNX_NODE_H

#include "import/onnx/value.h"

/* The newest version of the default domain whose ops have been checked. */
enum { ONNX_NEWEST_OPSET = 29 };

typedef struct onnx_graph onnx_graph;
typedef struct onnx_scope onnx_scope;
typedef struct onnx_op onnx_op;

/* One number or text is a list of one. Only the field of the attribute's kind is set. */
typedef struct onnx_attribute {
  const char *name;
  int count;
  const int64_t *integers;
  const float *reals;
  const char *const *texts;
  const kiln_tensor *tensor;
  const onnx_graph *graph;
  const char *reference; /* In a function: the caller's attribute that this one stands for. */
  bool is_read;          /* The op's decomposition has asked for it. */
} onnx_attribute;

typedef KILN_LIST(onnx_attribute) onnx_attribute_list;

typedef struct onnx_node {
  const onnx_op *op;
  int64_t opset; /* The version of the op's domain. */
  const onnx_value *inputs;
  int input_count;
  onnx_attribute_list attributes;
  onnx_value *outputs; /* Zeroed by the caller. */
  int output_count;
  onnx_scope *scope;               /* NULL outside a model, as are the next two. */
  const char *name;                /* With those of the functions that it was inlined from. */
  const char *const *output_names; /* An omitted output's is empty. */
  kiln_dtype unwidened_dtype;      /* With ONNX_WIDENED, that of the first input in the model. */
} onnx_node;

/* Inputs and outputs */

kiln_value *onnx_input(const onnx_node *node, int position);

/* NULL if it is omitted. */
kiln_value *onnx_optional_input(const onnx_node *node, int position);

/* NULL also if it has no elements, which is how older opsets omit one. */
kiln_value *onnx_filled_input(kiln_builder *builder, const onnx_node *node, int position);
kiln_value_list onnx_inputs_from(kiln_builder *builder, const onnx_node *node, int first);

/* Both raise if the node uses what they name. */
void onnx_refuse_input(const onnx_node *node, int position, const char *name);
void onnx_refuse_flag(const onnx_node *node, const char *name);

bool onnx_has_output(const onnx_node *node, int position);

/* Does nothing if the node has no such output. */
void onnx_set_output(onnx_node *node, int position, kiln_value *tensor);

/* Values that a decomposition needs. If only a run knows them, the import is specialized. */

/* Raises, and asks for an import in which `value` is known. `subject` says what it is. */
_Noreturn void onnx_defer(const onnx_node *node, const kiln_value *value, const char *subject);

int64_t onnx_known_integer(const onnx_node *node, int position);
double onnx_known_real(const onnx_node *node, int position);
int64_t onnx_known_size(kiln_builder *builder, const onnx_node *node, const kiln_size *size);

/* The same for a size of one of the node's inputs, of which only a few values can matter. If it
   depends on data, the node is built again in cases, where the size is a constant or has a higher
   lower bound. */
int64_t onnx_size_by_cases(kiln_builder *builder, const onnx_node *node, const kiln_size *size);

/* An input whose elements may be symbolic, but whose shape is static. */
kiln_value *onnx_sized_input(kiln_builder *builder, const onnx_node *node, int position);

/* What older opsets give as the attribute `name`, and newer ones as an input. It is empty, or
   NULL, if neither is there. */
kiln_integers onnx_known_integers(const onnx_node *node, const char *name, int position);
kiln_value *onnx_attribute_or_input(kiln_builder *builder, const onnx_node *node, const char *name,
                                    int position);

/* Likewise `axes` of a tensor of `rank`; if there are none, its first `fallback_count`. */
kiln_integers onnx_known_axes(const onnx_node *node, int position, int fallback_count, int rank);

/* Attributes. A decomposition must ask for each one that the node has, or the node is refused. */

/* NULL if it is not there. */
const onnx_attribute *onnx_find_attribute(const onnx_node *node, const char *name);

/* Accepts an attribute that cannot change this node's results. */
void onnx_ignore(const onnx_node *node, const char *name);

int64_t onnx_integer(const onnx_node *node, const char *name, int64_t fallback);
int64_t onnx_required_integer(const onnx_node *node, const char *name);

/* A required number of heads, groups or the like: positive, and of 32 bits. */
int onnx_count(const onnx_node *node, const char *name);

bool onnx_flag(const onnx_node *node, const char *name);
double onnx_real(const onnx_node *node, const char *name, double fallback);
const char *onnx_text(const onnx_node *node, const char *name, const char *fallback);
const onnx_graph *onnx_subgraph(const onnx_node *node, const char *name);

/* The position of a text among `choices`, which end with NULL. The first is the default. */
int onnx_choice(const onnx_node *node, const char *name, const char *const *choices);

int onnx_axis(const onnx_node *node, int64_t fallback, int rank);
kiln_dtype onnx_dtype_attribute(const onnx_node *node, const char *name, kiln_dtype fallback);

/* Empty if it is not there. */
kiln_integers onnx_integers(const onnx_node *node, const char *name);

/* `count` integers from `first` on, out of exactly `total`; or as many times `fallback`. */
kiln_integers onnx_integer_range(const onnx_node *node, const char *name, int first, int count,
                                 int total, int64_t fallback);

/* An attribute's tensor, or its numbers as an i64 or f32 vector. */
kiln_value *onnx_attribute_value(kiln_builder *builder, const onnx_attribute *attribute);

/* The type with this number in ONNX. Raises for those that Kiln lacks. */
kiln_dtype onnx_dtype(int64_t number);

#endif
