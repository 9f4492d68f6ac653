/* The importer is an interpreter: it runs a function on values that stand for tensors, and each op
   builds its primitives. Calls are thereby inlined, and what is known at import, such as a
   variable's identity or a constant condition, leaves nothing in the IR. */
#ifndef KILN_IMPORT_TENSORFLOW_IMPORTER_H
#define KILN_IMPORT_TENSORFLOW_IMPORTER_H

#include "import/common/specialize.h"
#include "import/tensorflow/checkpoint.h"
#include "import/tensorflow/ops.h"

/* A variable is a constant until a write to it is seen, and then the import starts again. */
typedef struct tf_variable {
  const char *name;
  const tf_node *node;
  const kiln_tensor *initial; /* NULL if neither the checkpoint nor the init op gives it. */
  kiln_dtype dtype;
  kiln_integers extents; /* -1 where a write may change the size. */
  bool is_written;
  bool is_mutable;
} tf_variable;

/* Says in which runs a value is live, behind the Switches of TensorFlow 1. NULL means in all. */
typedef struct tf_guard {
  kiln_value_list pivots;        /* They are all live in just those runs. */
  const struct tf_guard *parent; /* Holds whenever this one does. */
  const struct tf_guard *other;  /* Holds where the parent does and this one does not; or NULL. */
} tf_guard;

typedef enum tf_kind {
  TF_TENSOR,
  TF_LIST, /* A tensor list, or the flow of a TensorArray. */
  TF_VARIABLE,
  TF_TABLE,
  TF_OPAQUE, /* Such as an optional. It may be passed around, but nothing computes with it. */
  TF_DEAD,   /* It lies behind a Switch whose condition is known. */
} tf_kind;

typedef struct tf_table tf_table;

/* What has been seen of the lists that one node makes. If items that may differ in shape are only
   stacked, they must be alike after all, and the list keeps the quicker form. */
typedef struct tf_list_use {
  bool items_may_differ;
  bool is_read_unstacked;
  bool turns_uneven; /* It must then start so, or it would not know which items were written. */
  bool *must_restart;
} tf_list_use;

/* A list is one tensor with its items along the first axis, unless it is uneven: see
   uneven_lists.h. It gets that tensor when the shape of an item is first known. */
typedef struct tf_list {
  kiln_dtype dtype;
  const kiln_size *length; /* While it has no tensor. */
  bool grows;              /* A write past the end lengthens it. */
  bool has_stated_shape;   /* Which all items must have. */
  tf_list_use *use;
} tf_list;

typedef struct tf_value {
  tf_kind kind;
  kiln_value *tensor;
  tf_list list;
  tf_variable *variable;
  const tf_guard *guard;
  tf_table *table;
  kiln_value *places; /* Of an uneven list's items. */
} tf_value;

/* The tensors that control flow passes for a value. Each may be NULL. */
enum { TF_PART_COUNT = 2 };
static inline kiln_value **tf_part(tf_value *value, int part) {
  return part == 0 ? &value->tensor : &value->places;
}

typedef KILN_LIST(tf_value) tf_values;

/* A function of the IR that is being built, and the effects in it so far: see effects.h. */
typedef struct tf_region {
  kiln_region_builder *region;
  kiln_map histories;
  kiln_value_list since_barrier;
  kiln_value *barrier;
} tf_region;

/* Where a node is evaluated, and what it inherits there. */
typedef struct tf_site {
  tf_region *place;
  const tf_guard *guard;
  const char *scope;
  kiln_compile_mark mark;
} tf_site;

/* What is kept while the model's init op runs: see initialize.h. */
typedef struct tf_initializer {
  const tf_region *place;
  kiln_map constants; /* By the id of a value that has been computed. */
  kiln_map spoiled_functions;
  int64_t computed_bytes;
} tf_initializer;

typedef struct tf_importer {
  kiln_module *module;
  kiln_arena *arena;
  kiln_specializer specializer;
  kiln_buffer *file;
  tf_graph *graph;
  const char *folder;        /* NULL if the model came as bytes. */
  tf_checkpoint *checkpoint; /* Opened for the first variable. */
  kiln_map checkpoint_keys;
  kiln_map variables;
  kiln_map tables;
  kiln_map assets;             /* Their names, by fingerprint. */
  kiln_map list_uses;          /* By node. */
  kiln_map uniques;            /* See groups.h. */
  kiln_map stages;             /* By queue: a node that puts items on it. */
  kiln_map spoiled;            /* By variable or queue: why the init op left it unknown. */
  tf_initializer *initializer; /* NULL unless the init op is running. */
  bool met_unsupported_op;
  bool must_restart; /* More has become known of a variable, a queue or a list. */

  /* These start afresh with each signature. */
  kiln_map entry_reads; /* By name: the value of each mutable variable that no signature writes. */
  kiln_map guards;
  tf_functions calls;     /* Those in progress. */
  const tf_node *current; /* For messages. */
  int evaluation_count;
} tf_importer;

static inline kiln_vocabulary *tf_vocabulary(const tf_importer *importer) {
  return importer->specializer.request->vocabulary;
}

tf_region tf_region_of(kiln_region_builder *region);

/* The results of a function, whose nodes are built at `site`. Raises. */
tf_values tf_evaluate(tf_importer *importer, const tf_site *site, tf_function *function,
                      const tf_values *arguments);

#endif
