/* An entry function as the executor runs it: steps over numbered slots. A program never changes, so
   any number of runs share it; what varies is in their workspaces. It points to nothing in
   the tensor IR or the loop IR.

   Steps are grouped in segments. All the sizes of a segment are known when it starts, so it is
   planned as a whole, and planned again only if they change. A step that binds symbols or enters a
   region ends its segment; most models have only one. A value that stays within a segment lives in
   the run's arena. Any other lives in a reference-counted buffer, and changes hands without a copy.
 */
#ifndef KILN_RUNTIME_PROGRAM_PROGRAM_H
#define KILN_RUNTIME_PROGRAM_PROGRAM_H

#include "kernels/onednn.h"
#include "ops/requirement.h"
#include "runtime/program/pipeline.h"

typedef KILN_LIST(int) kiln_index_list;
typedef KILN_LIST(const kiln_type *) kiln_slot_types;
typedef struct kiln_procedure kiln_procedure;
typedef struct kiln_packed_copy kiln_packed_copy;
typedef struct kiln_segment kiln_segment;
typedef struct kiln_step kiln_step;

/* Where a value's data is. Values with the same data, such as a reshape's two, share one. */
typedef struct kiln_slot {
  const kiln_type *type;
  void *constant; /* A constant's dense data, if any step reads it. */
  size_t constant_bytes;
  bool in_arena;
  const kiln_segment *segment; /* Where it is computed; NULL if a shape binding fills it. */
  kiln_step *last_step;        /* NULL if it lasts until its procedure ends. */
} kiln_slot;

/* A slot that is given a tensor whose sizes the plan did not choose. They are checked against
   `type`, and bind the symbols on `binding_axes`. */
typedef struct kiln_shape_binding {
  int slot;
  const kiln_type *type;
  unsigned binding_axes; /* A bit for each axis. */
} kiln_shape_binding;

typedef KILN_LIST(kiln_shape_binding) kiln_shape_binding_list;

/* Values that pass all at once into or out of a region. */
typedef struct kiln_handover {
  kiln_index_list slots;
  kiln_slot_types types;
  kiln_shape_binding_list bindings;
  bool changes_types;
} kiln_handover;

/* A region and the ways through it. An If uses `enter` and `leave`. */
typedef struct kiln_region_call {
  const kiln_procedure *procedure;
  kiln_handover enter;   /* Operands to the region's inputs. */
  kiln_handover repeat;  /* Its outputs and the captured operands to its inputs. */
  kiln_handover leave;   /* Its outputs to the results. */
  kiln_handover bypass;  /* Operands to the results. */
  kiln_index_list moved; /* Operands that are not needed again once it is entered. */
} kiln_region_call;

typedef enum kiln_step_kind {
  KILN_STEP_PIPELINE,
  KILN_STEP_ONEDNN,
  KILN_STEP_PRIMITIVE,
  KILN_STEP_SCATTER,
  KILN_STEP_EXTEND,
  KILN_STEP_UNSIZED, /* A primitive that finds its results' sizes. */
  KILN_STEP_BIND_SIZES,
  KILN_STEP_IF,
  KILN_STEP_WHILE,
  KILN_STEP_SWITCH,
  KILN_STEP_MERGE,
  KILN_STEP_ALL_LIVE,
  KILN_STEP_READ,
  KILN_STEP_ASSIGN,
  KILN_STEP_APPEND,
  KILN_STEP_ENQUEUE,
  KILN_STEP_DEQUEUE,
  KILN_STEP_CHECK_NUMERICS,
  KILN_STEP_VERIFY,
} kiln_step_kind;

/* A gate is true while the values behind it, which depend on a Switch, are live. */
enum { KILN_ALWAYS_LIVE = 0 };

struct kiln_step {
  kiln_step_kind kind;
  int index;
  /* These three are of the node that it was made from. A step that only sets a gate has none. */
  kiln_operation operation;
  kiln_origins origins;
  int node_id;

  kiln_index_list operands;      /* The slots that it reads; for a pipeline, all that it names. */
  kiln_slot_types operand_types; /* For the operands that it needs described as tensors. */
  kiln_index_list results;       /* Slots that are given memory before it runs. */
  kiln_shape_binding_list bindings; /* Slots that it fills itself. */
  kiln_index_list dying;            /* Slots in the arena that no later step reads. */
  kiln_index_list releases;         /* The other slots that no later step reads. */

  const kiln_linked_pipeline *pipeline;
  kiln_index_list binding_elements; /* The positions of the elements that bind symbols. */
  kiln_packed_copy *packed_copy;    /* See execute/packed_variables.h. */
  const int64_t *updated_variable;  /* See execute/undo_log.h. */
  kiln_onednn_op *onednn;
  kiln_region_call *regions;
  int region_count;
  kiln_index_list gates; /* Those that it reads. */
  int gate;              /* The one that it sets; a Switch sets the next too. */
  const char *subject;   /* What a check looks at. */
};

struct kiln_segment {
  int index;
  int gate;
  kiln_requirement_list requirements;
  KILN_LIST(kiln_step *) steps;
  kiln_index_list symbols; /* Its plan depends on these alone. */
};

struct kiln_procedure {
  KILN_LIST(kiln_segment *) segments;
  kiln_shape_binding_list inputs;
  kiln_index_list outputs;
  kiln_index_list output_gates;
  kiln_index_list leftovers; /* Slots to release once the outputs are handed on. */
};

typedef struct kiln_program {
  const char *name;
  const kiln_procedure *entry;
  kiln_slot_types output_types;
  kiln_size_list output_ranks; /* Each is NULL, unless the output is a trim_rank. */
  KILN_LIST(kiln_slot) slots;
  KILN_LIST(kiln_step *) steps;
  KILN_LIST(kiln_segment *) segments;
  int gate_count;
  int symbol_count;
  int variable_count;
  int most_passed;  /* The most tensors that one step hands to shape bindings. */
  int most_buffers; /* The most operands of any pipeline. */
} kiln_program;

#endif
