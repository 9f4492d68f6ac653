/* Outlines the loops of TensorFlow 1. Each variable of such a loop is a ring:

     Enter -> Merge -> Switch -> (the body) -> NextIteration -> Merge
                         \-> Exit

   The Merges and the constant Enters become the parameters of a condition and a body, which share
   the graph's nodes. A new While takes what the Enters took, and the Exits forward its outputs.
   Only edges change, so frames may nest and come in any order. */
#include "import/tensorflow/graph.h"

typedef struct frame {
  tf_node loop;
  tf_function condition;
  tf_function body;
} frame;

/* A parameter of a frame. */
typedef struct parameter {
  frame *owner;
  int position;
} parameter;

typedef struct outliner {
  kiln_arena *arena;
  kiln_map frames;     /* By name. */
  kiln_map parameters; /* By Merge node. */
} outliner;

static frame *frame_of(outliner *state, const tf_node *enter) {
  static const Kiln__TfNode no_attributes = {0};
  const Kiln__TfValue *attribute = tf_attribute(enter, "frame_name");
  const char *name = attribute == NULL ? "" : attribute->text;
  frame **slot = (frame **)kiln_map_name_slot(&state->frames, name);
  if (*slot == NULL) {
    frame *created = *slot = KILN_NEW(state->arena, frame);
    created->loop = (tf_node){name, "While", &no_attributes, .frame_condition = &created->condition,
                              .frame_body = &created->body};
    created->condition.name = created->body.name = name;
  }
  return *slot;
}

static parameter add_parameter(outliner *state, const tf_node *enter, tf_node *node, tf_edge next) {
  frame *owner = frame_of(state, enter);
  KILN_APPEND(state->arena, &owner->loop.inputs, enter->inputs.items[0]);
  for (int i = 0; i < enter->controls.count; i++) {
    KILN_APPEND(state->arena, &owner->loop.controls, enter->controls.items[i]);
  }
  KILN_APPEND(state->arena, &owner->condition.parameters, node);
  KILN_APPEND(state->arena, &owner->body.parameters, node);
  KILN_APPEND(state->arena, &owner->body.results, next);
  return (parameter){owner, owner->loop.inputs.count - 1};
}

static bool is_unary(const tf_node *node, const char *op) {
  return tf_is(node, op) && node->inputs.count == 1;
}

static tf_node *input_that_is(const tf_node *node, const char *op) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (is_unary(node->inputs.items[i].node, op)) return node->inputs.items[i].node;
  }
  return NULL;
}

static void note_parameter(outliner *state, tf_node *node) {
  if (is_unary(node, "Enter")) {
    const Kiln__TfValue *is_constant = tf_attribute(node, "is_constant");
    if (is_constant != NULL && is_constant->truth) {
      add_parameter(state, node, node, (tf_edge){node});
    }
  }
  if (!tf_is(node, "Merge")) return;
  const tf_node *enter = input_that_is(node, "Enter");
  tf_node *back_edge = input_that_is(node, "NextIteration");
  if (enter == NULL || back_edge == NULL) return;
  back_edge->op = "Identity";
  parameter added = add_parameter(state, enter, node, (tf_edge){back_edge});
  *tf_node_slot(&state->parameters, node) = kiln_arena_copy(state->arena, &added, 1, sizeof added);
}

/* The variable that a Switch tests its loop's condition for, or NULL if the node is no such. */
static const parameter *switched_parameter(outliner *state, const tf_node *node) {
  if (!tf_is(node, "Switch") || node->inputs.count != 2) return NULL;
  if (!is_unary(node->inputs.items[1].node, "LoopCond")) return NULL;
  return *tf_node_slot(&state->parameters, node->inputs.items[0].node);
}

static void redirect_exit(outliner *state, tf_node *node) {
  if (!is_unary(node, "Exit")) return;
  const parameter *variable = switched_parameter(state, tf_source(node->inputs.items[0]).node);
  if (variable == NULL) return;
  node->op = "Identity";
  node->inputs.items[0] = (tf_edge){&variable->owner->loop, variable->position};
  node->controls.count = 0;
}

/* The body runs only where the condition holds, so its Switches merely forward. */
static void bypass_switches(outliner *state, tf_node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    const tf_node *source = node->inputs.items[i].node;
    if (switched_parameter(state, source) != NULL) node->inputs.items[i] = source->inputs.items[0];
  }
  const parameter *variable = switched_parameter(state, node);
  if (variable != NULL && variable->owner->condition.results.count == 0) {
    KILN_APPEND(state->arena, &variable->owner->condition.results, node->inputs.items[1]);
  }
}

void tf_outline_frames(kiln_arena *arena, const tf_nodes *nodes) {
  static void (*const steps[])(outliner *, tf_node *) = {note_parameter, redirect_exit,
                                                         bypass_switches};
  outliner state = {arena, {arena}, {arena}};
  for (int step = 0; step < KILN_COUNT_OF(steps); step++) {
    for (int i = 0; i < nodes->count; i++) {
      steps[step](&state, nodes->items[i]);
    }
  }
}
