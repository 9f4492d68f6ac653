/* Decides which values of a cluster are stored. Each stored value is one stage, which computes
   everything between it and the other stored values in registers. */
#ifndef KILN_LOWER_FUSE_FUSION_H
#define KILN_LOWER_FUSE_FUSION_H

#include "base/flags/flags.h"
#include "lower/ir/schedule.h"

enum { KILN_NO_BUFFER = -1 };

/* A map may unroll a last axis of up to this many elements, such as the colours of a pixel. */
enum { KILN_MAX_UNROLLED_EXTENT = 8 };

typedef struct kiln_template kiln_template;
typedef struct kiln_stage kiln_stage;
typedef KILN_LIST(kiln_stage *) kiln_stage_list;

/* What a stage's anchor reads. It starts as all of the operands, and its template may change it. */
typedef struct kiln_anchor_reads {
  int operand_count; /* It reads the elements of this many leading operands. */
  bool needs_memory; /* Those operands must be stored, even if they are views. */
  /* Other values and buffers, which must be complete before any task starts. */
  KILN_LIST(const kiln_value *) values;
  KILN_LIST(int) buffers;
} kiln_anchor_reads;

/* A stage before it has loops. */
struct kiln_stage {
  const kiln_template *template;
  const kiln_value *root; /* The value that it stores; NULL if its anchor has regions. */
  /* The node that gives the template its loops. Only elementwise ops and reshapes lie between it
     and the root, and they become its epilogue. A map has none. */
  const kiln_node *anchor;
  kiln_anchor_reads reads;
  int destination;
  /* If the root is only a part of its destination: the concat that it is an operand of, from
     `offset` on; or the scatter whose updates it is. */
  const kiln_node *whole;
  const kiln_size *offset;
  /* The results of the anchor's siblings, each of which it stores in a buffer of its own. If there
     are any, the root is the anchor's result, with no epilogue. */
  KILN_LIST(const kiln_value *) other_roots;
  const void *data; /* The template's own, in the fusion's scratch arena. */

  kiln_text signature; /* Its ops and shapes. Stages that agree in this take the same nest. */
  int node_count;
  int costly_count;
  kiln_origins origins;
};

typedef struct kiln_fusion {
  kiln_module *module;
  const kiln_target *target;
  kiln_schedule *schedule;
  kiln_arena *scratch;
  kiln_arena *trial; /* Released after each attempt at a kernel. */
  const kiln_flags *flags;
  /* The template that a node is an anchor of, or NULL; and the one for stages without an anchor. */
  const kiln_template *(*anchor_template)(const kiln_node *node);
  const kiln_template *map_template;
  int first_value; /* The tables below start at this id. */
  int *buffers;
  struct kiln_demand *demands;
  int context_count;
  kiln_map *plans;  /* Of contractions: see kiln_plan_of. */
  kiln_map *panels; /* The buffers of each constant, for each layout that it is packed in. */

  /* All of the module's clusters share these. */
  kiln_map *nests; /* The chosen loops, by the stage's signature. */
  struct kiln_families *families;
} kiln_fusion;

/* Adds the buffers to the schedule, and returns the stages in an order that they can run in. No
   value of `body` is older than `first_value`. */
kiln_stage_list kiln_fuse(kiln_fusion *fusion, const kiln_function *body);

/* Where a value is stored, or KILN_NO_BUFFER if each user computes it. */
int kiln_buffer_of(const kiln_fusion *fusion, const kiln_value *value);

/* The buffer that a stage loads a value from, or KILN_NO_BUFFER if the stage computes it. */
int kiln_buffer_read(const kiln_fusion *fusion, const kiln_stage *stage, const kiln_value *value);

/* Whether a value is read at more than one index, or by more than one stage. */
bool kiln_is_read_again(const kiln_fusion *fusion, const kiln_value *value);

/* Whether a node is the stage's anchor, or a sibling of that. */
bool kiln_is_anchor_of(const kiln_stage *stage, const kiln_node *node);

/* The shape of a stage's anchor, or of its root if it has none. */
kiln_shape kiln_stage_domain(const kiln_stage *stage);

/* For a template's `fuse`. Fusion goes backwards, so a stage that is added to `stages` runs before
   those that are there already. */

int kiln_add_buffer(kiln_fusion *fusion, kiln_storage storage);
int kiln_add_temporary(kiln_fusion *fusion, const kiln_type *type);
void kiln_store_in(kiln_fusion *fusion, const kiln_value *value, int buffer);

/* Makes sure that a value is stored, and returns its buffer. */
int kiln_ensure_buffer(kiln_fusion *fusion, const kiln_value *value);

/* Makes `value` end up in `buffer`. That takes a copy only if it is stored elsewhere too. */
void kiln_deliver(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_value *value,
                  int buffer);

/* Adds a stage like `model`, which is a map unless it has a template. Nothing is fused into it. */
kiln_stage *kiln_add_stage(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage model);

/* Adds a *sink*: a stage like `model` that computes its root, but writes it to a buffer other than
   the root's own. */
kiln_stage *kiln_add_sink(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage model);

/* Records that a stage may read a value at any index, so that it is computed beforehand. */
void kiln_read_anywhere(kiln_fusion *fusion, kiln_stage *stage, const kiln_value *value);

/* Adds a function's stages to `stages`, and returns all of them in the order of running. */
kiln_stage_list kiln_fuse_function(kiln_fusion *fusion, const kiln_function *function,
                                   kiln_stage_list stages);

#endif
