#include "import/tensorflow/effects.h"

#include "import/tensorflow/branches.h"

typedef struct history {
  kiln_value *write;
  kiln_value_list reads; /* Since that write. */
} history;

static history *history_of(const tf_call *call, const char *name) {
  void **slot = kiln_map_name_slot(&call->site.place->histories, name);
  if (*slot == NULL) *slot = KILN_NEW(call->importer->arena, history);
  return *slot;
}

static void wait_for(const tf_call *call, kiln_node *node, kiln_value *value) {
  if (value != NULL) KILN_APPEND(&call->importer->module->arena, &node->after, value);
}

static void wait_for_all(const tf_call *call, kiln_node *node, kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    wait_for(call, node, values->items[i]);
  }
  values->count = 0;
}

/* A value that exists once the node has run or been skipped, and so is never dead. */
static kiln_value *completion(const tf_call *call, kiln_node *node) {
  kiln_value *done = node->results;
  if (call->site.guard != NULL) {
    kiln_builder unguarded = {call->builder->function, call->builder->provenance};
    kiln_value *truth = kiln_bool_constant(&unguarded, true);
    kiln_value *either[] = {tf_guarded(&unguarded, truth, &(tf_guard){{&done, 1}}), truth};
    done = tf_build_merge(&unguarded, either, KILN_COUNT_OF(either))->results;
  }
  KILN_APPEND(call->importer->arena, &call->site.place->since_barrier, done);
  return done;
}

static history *follow_last_write(const tf_call *call, kiln_node *node, const char *name) {
  history *uses = history_of(call, name);
  wait_for(call, node, uses->write != NULL ? uses->write : call->site.place->barrier);
  return uses;
}

void tf_order_read(tf_call *call, kiln_node *node, const char *name) {
  history *uses = follow_last_write(call, node, name);
  KILN_APPEND(call->importer->arena, &uses->reads, completion(call, node));
}

void tf_order_write(tf_call *call, kiln_node *node, const char *name) {
  history *uses = follow_last_write(call, node, name);
  wait_for_all(call, node, &uses->reads);
  uses->write = completion(call, node);
}

void tf_order_regions(tf_call *call, kiln_node *node) {
  if (!kiln_node_contains(node, KILN_STATEFUL)) return;
  tf_region *place = call->site.place;
  wait_for_all(call, node, &place->since_barrier);
  place->histories = (kiln_map){call->importer->arena};
  place->barrier = completion(call, node);
}
