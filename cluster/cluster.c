#include "cluster/clustering.h"
#include "cluster/variables.h"

static kiln_clustering begin(kiln_clusterer *clusterer, kiln_function *function) {
  kiln_arena *arena = &clusterer->module->scratch;
  int count = function->nodes.count;
  kiln_member *members = KILN_NEW_ARRAY(arena, kiln_member, count);
  for (int position = 0; position < count; position++) {
    members[position].node = function->nodes.items[position];
    clusterer->positions[members[position].node->id] = position;
  }
  return (kiln_clustering){clusterer, arena, function, count, members};
}

static void cluster_function(kiln_clusterer *clusterer, kiln_function *function) {
  kiln_clustering clustering = begin(clusterer, function);
  bool *bound_around = clusterer->is_bound;
  clusterer->is_bound = kiln_arena_copy(clustering.arena, bound_around,
                                        clusterer->module->sizes.symbols.count, sizeof(bool));

  kiln_analyze_deadness(&clustering);
  kiln_forward_writes(&clustering);
  clustering.dependencies = kiln_dependencies(clustering.arena, function);
  kiln_assign_scopes(&clustering);
  kiln_order_accesses(&clustering);
  kiln_pick_candidates(&clustering);
  kiln_contract(&clustering);
  kiln_decluster(&clustering);
  kiln_outline(&clustering);

  for (int position = 0; position < clustering.count; position++) {
    const kiln_member *member = &clustering.members[position];
    if (member->role == KILN_ROLE_INSIDE || member->node->op == KILN_OP_CLUSTER) continue;
    for (int i = 0; i < member->node->regions.count; i++) {
      cluster_function(clusterer, member->node->regions.items[i]);
    }
  }
  clusterer->is_bound = bound_around;
}

void kiln_cluster(kiln_module *module, const kiln_flags *flags, kiln_refusal *refuse) {
  kiln_arena *arena = &module->scratch;
  kiln_clusterer clusterer = {
      .module = module,
      .flags = flags,
      .refuse = refuse,
      .fuel = flags->clustering_fuel,
      .positions = KILN_NEW_ARRAY(arena, int, module->node_count),
      .is_bound = KILN_NEW_ARRAY(arena, bool, module->sizes.symbols.count),
      .escapes = KILN_NEW_ARRAY(arena, bool, module->value_count),
      .replacements = KILN_NEW_ARRAY(arena, kiln_value *, module->value_count),
  };
  for (int i = 0; i < module->entries.count; i++) {
    cluster_function(&clusterer, module->entries.items[i]);
  }
}
