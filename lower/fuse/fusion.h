/* Decides which values of a cluster are stored. Each stored value is one stage, which computes
   everything between it and the other stored values in registers. */
#ifndef KILN_LOWER_FUSE_FUSION_H
#define KILN_LOWER_FUSE_FUSION_H

#include "base/flags/flags.h"
#include "lower/strategy/panel_buffers.h"

enum { KILN_NO_BUFFER = -1 };

typedef struct kiln_stage kiln_stage;
typedef KILN_LIST(kiln_stage *) kiln_stage_list;

typedef enum kiln_template {
  KILN_TEMPLATE_MAP,
  KILN_TEMPLATE_PACK, /* A map that writes a contraction's right operand as panels. */
  KILN_TEMPLATE_COPY, /* A map that reads its root from `source`. */
  KILN_TEMPLATE_REDUCTION,
  KILN_TEMPLATE_WINDOW,
  KILN_TEMPLATE_WINOGRAD,
  KILN_TEMPLATE_CONTRACTION,
  KILN_TEMPLATE_CONTROL, /* An If or While, with the stages of its regions. */
} kiln_template;

/* A stage before it has loops. */
struct kiln_stage {
  kiln_template kind;
  const kiln_value *root;
  /* The node that gives the template its loops. Only elementwise ops and reshapes lie between it
     and the root, and they become its epilogue. A map has none. */
  const kiln_node *anchor;
  int source;
  int destination;
  /* If the root is only a part of its destination: the concat that it is an operand of, from
     `offset` on; or the scatter whose updates it is. */
  const kiln_node *whole;
  const kiln_size *offset;

  const kiln_contraction_plan *plan;
  kiln_tiling tiling;           /* Of a contraction, and of the stage that packs for it. */
  int panels[KILN_PANEL_PARTS]; /* The buffers with its right operand, if that is packed. */

  int condition;              /* The buffer with the condition of an If or While. */
  kiln_stage_list regions[2]; /* An If's arms; or a While's body, then its copies of new values. */

  kiln_text likeness; /* Its ops and shapes. Stages that agree in this take the same nest. */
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
  int first_value; /* The tables below start at this id. */
  int *buffers;
  struct kiln_demand *demands;
  int context_count;
  kiln_map *contraction_plans; /* See kiln_plan_of. */
  kiln_map *panels;            /* The first stage to read each constant in each layout. */
  kiln_map *plans;             /* By likeness. */
  kiln_map *kernels;           /* By text. */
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

/* The shape of a stage's anchor, or of its root if it has none. */
kiln_shape kiln_stage_domain(const kiln_stage *stage);

/* Whether it is a contraction whose tasks are panels, not rows. */
bool kiln_works_by_panels(const kiln_stage *stage);

/* The most leading axes of its domain that a stage can take as tasks; 0 if its tasks are its own
 * affair. */
int kiln_finest_task_rank(const kiln_stage *stage);

#endif
