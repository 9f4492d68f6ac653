/* The bookkeeping behind building a program: slots and their lifetimes, segments, symbols and
   gates. program_builder.c says which steps each op becomes. Everything here raises. */
#ifndef KILN_RUNTIME_COMPILE_ASSEMBLER_H
#define KILN_RUNTIME_COMPILE_ASSEMBLER_H

#include "runtime/compile/compiler.h"

/* The procedure that is being written. */
typedef struct kiln_draft {
  kiln_procedure *procedure;
  kiln_segment *segment;                       /* NULL between segments. */
  int gate;                                    /* Of the steps that come next. */
  KILN_LIST(const kiln_requirement *) pending; /* They wait for symbols. */
  int outer_bound_count;
} kiln_draft;

/* What is known of a slot only while its program is built. */
typedef struct kiln_slot_draft {
  const kiln_tensor *literal; /* A constant's. */
  bool holds_panels;
} kiln_slot_draft;

typedef struct kiln_assembler {
  kiln_arena *arena;
  kiln_copier *copier; /* Into that arena. */
  const kiln_module *module;
  kiln_arena *scratch;
  kiln_program *program;
  const kiln_node_code *code;
  const kiln_flags *flags;
  bool is_interim;
  kiln_draft draft;
  KILN_LIST(kiln_slot_draft) slot_drafts;
  KILN_LIST(const kiln_node *) step_nodes; /* By step. */
  int *slots;                              /* By value id. */
  int *gates;                              /* By value id. */
  bool *is_bound;                          /* By symbol. */
  int *symbol_gates;                       /* By symbol. */
  kiln_index_list bound;                   /* The symbols in scope, outermost first. */
} kiln_assembler;

/* Starts a procedure, and returns the enclosing draft for kiln_end_procedure. */
kiln_draft kiln_begin_procedure(kiln_assembler *assembler, const kiln_function *function);
kiln_procedure *kiln_end_procedure(kiln_assembler *assembler, const kiln_function *function,
                                   kiln_draft outer);

void kiln_end_segment(kiln_assembler *assembler);

/* Appends a step, for a node or for NULL. Its segment's plan will depend on the symbols of the
   nodes given to kiln_plan_depends_on_node. */
kiln_step *kiln_add_step(kiln_assembler *assembler, kiln_step_kind kind, const kiln_node *node);
void kiln_plan_depends_on_node(kiln_assembler *assembler, const kiln_node *node);

int kiln_add_slot(kiln_assembler *assembler, const kiln_type *type);
int kiln_slot_of(const kiln_assembler *assembler, const kiln_value *value);

/* Give `value` a new slot, or the slot of another. */
int kiln_define(kiln_assembler *assembler, const kiln_value *value);
void kiln_alias(kiln_assembler *assembler, const kiln_value *value, const kiln_value *original);

/* The next three apply to the latest step. A result is given memory; an operand that is `described`
   is also described as a tensor when its segment is planned. */
void kiln_add_result(kiln_assembler *assembler, int slot);
void kiln_add_operand(kiln_assembler *assembler, int slot);
void kiln_add_described(kiln_assembler *assembler, kiln_value *value);

/* Keeps a slot out of the arena, so that its data can change hands. */
void kiln_share_slot(kiln_assembler *assembler, int slot);

/* Returns whether the symbol was unbound. */
bool kiln_bind_symbol(kiln_assembler *assembler, int symbol);

/* Gives `value` a slot that a step fills itself, and binds the new symbols of its type. */
kiln_shape_binding kiln_add_shape_binding(kiln_assembler *assembler, const kiln_value *value);

/* Each requirement is checked by the first segment in which its symbols are bound. */
void kiln_add_requirements(kiln_assembler *assembler, const kiln_function *function);
void kiln_place_requirements(kiln_assembler *assembler);

/* Puts the steps that come next behind a gate that is live when all that `node` needs is. */
void kiln_gate_node(kiln_assembler *assembler, const kiln_node *node);
void kiln_set_gate(kiln_assembler *assembler, int gate);

/* variable_steps.c. The first gives a packed copy to each pipeline that only packs variables. The
   second marks each scatter of a variable's value whose result is the variable's next value. */
void kiln_add_packed_copies(const kiln_assembler *assembler);
void kiln_find_variable_updates(const kiln_assembler *assembler);

/* Decides where each slot dies, once all procedures have ended. */
void kiln_finish_program(kiln_assembler *assembler);

/* program_builder.c and cluster_steps.c, which call each other for a cluster's body. */
void kiln_add_nodes(kiln_assembler *assembler, const kiln_function *function);
void kiln_add_cluster(kiln_assembler *assembler, const kiln_node *node);

#endif
