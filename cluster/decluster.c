/* Undoes the clustering that would not pay. Outside a cluster a reshape shares its operand's
   memory, while a cluster's result is always a tensor of its own. */
#include <inttypes.h>

#include "cluster/clustering.h"

static bool is_reshape_inside(const kiln_member *member) {
  return member->role == KILN_ROLE_INSIDE && member->node->op == KILN_OP_RESHAPE;
}

static bool is_inside_with(const kiln_member *member, const kiln_member *other) {
  return member->role == KILN_ROLE_INSIDE && other->role == KILN_ROLE_INSIDE &&
         member->group == other->group;
}

static void evict(kiln_member *member, kiln_role role) {
  member->role = role;
  member->node->outside = "it only renames memory, which a cluster would copy";
}

/* Sets `escapes`, and tells by position which nodes have a user in their own cluster. A read that
   is hoisted above its cluster no longer waits for anything in it. */
static const bool *find_uses(const kiln_clustering *clustering) {
  bool *escapes = clustering->clusterer->escapes;
  bool *is_used_inside = KILN_NEW_ARRAY(clustering->arena, bool, clustering->count);
  for (int position = 0; position < clustering->count; position++) {
    const kiln_member *user = &clustering->members[position];
    for (int i = 0; i < user->node->result_count; i++) {
      escapes[user->node->results[i].id] = false;
    }
    for (int i = 0; i < kiln_awaited_count(user->node); i++) {
      const kiln_value *value = *kiln_awaited(user->node, i);
      const kiln_member *producer = kiln_producer(clustering, value);
      if (is_inside_with(user, producer)) {
        is_used_inside[producer - clustering->members] = true;
      } else if (user->role != KILN_ROLE_BEFORE || user->group != producer->group) {
        escapes[value->id] = true;
      }
    }
  }
  for (int i = 0; i < clustering->function->outputs.count; i++) {
    escapes[clustering->function->outputs.items[i]->id] = true;
  }
  return is_used_inside;
}

/* The value that a chain of reshapes inside one cluster starts from. */
static const kiln_value *reshaped_value(const kiln_clustering *clustering,
                                        const kiln_member *reshape) {
  for (;;) {
    const kiln_value *operand = kiln_operand(reshape->node, 0);
    const kiln_member *producer = kiln_producer(clustering, operand);
    if (!is_inside_with(reshape, producer) || !is_reshape_inside(producer)) return operand;
    reshape = producer;
  }
}

/* Evicts each reshape that would return an argument or repeat a result. Evictions cascade. */
static void evict_aliases(const kiln_clustering *clustering) {
  const bool *is_used_inside = find_uses(clustering);
  bool *escapes = clustering->clusterer->escapes;
  for (int position = clustering->count - 1; position >= 0; position--) {
    kiln_member *member = &clustering->members[position];
    if (!is_reshape_inside(member) || !escapes[member->node->results[0].id]) continue;
    const kiln_value *source = reshaped_value(clustering, member);
    if (!is_inside_with(member, kiln_producer(clustering, source))) {
      evict(member, KILN_ROLE_BEFORE);
    } else if (escapes[source->id] && !is_used_inside[position]) {
      evict(member, KILN_ROLE_AFTER);
    } else {
      continue;
    }
    escapes[kiln_operand(member->node, 0)->id] = true;
  }
}

static bool has_result(const kiln_clustering *clustering, const kiln_node *node) {
  for (int i = 0; i < node->result_count; i++) {
    if (clustering->clusterer->escapes[node->results[i].id]) return true;
  }
  return false;
}

/* Why a group is not worth a cluster, or NULL. */
static const char *shortcoming(const kiln_clustering *clustering, const kiln_position_list *group) {
  int size = 0;
  bool is_exempt = false;
  bool is_used = false;
  for (int i = 0; i < group->count; i++) {
    const kiln_member *member = &clustering->members[group->items[i]];
    if (member->role != KILN_ROLE_INSIDE) continue;
    const kiln_node *node = member->node;
    size += node->op != KILN_OP_RESHAPE;
    is_exempt |= node->regions.count > 0 || node->provenance.mark == KILN_MARK_COMPILE;
    is_used |= has_result(clustering, node);
  }
  const kiln_flags *flags = clustering->clusterer->flags;
  if (size == 0) return "it only renames memory, so there is nothing to compile";
  if (!is_used) return "nothing uses its result";
  if (size > flags->max_cluster_size) return "--max_cluster_size is 0";
  if (is_exempt || size >= flags->min_cluster_size) return NULL;
  return kiln_format(&clustering->clusterer->module->arena,
                     "its cluster would be of size %d, and --min_cluster_size is %" PRId64, size,
                     flags->min_cluster_size);
}

static void dissolve(kiln_clustering *clustering, const kiln_position_list *group,
                     const char *reason) {
  for (int i = 0; i < group->count; i++) {
    kiln_member *member = &clustering->members[group->items[i]];
    if (member->role == KILN_ROLE_INSIDE) member->node->outside = reason;
    member->role = KILN_ROLE_OUTSIDE;
  }
}

void kiln_decluster(kiln_clustering *clustering) {
  evict_aliases(clustering);
  find_uses(clustering);
  for (int i = 0; i < clustering->groups.count; i++) {
    const kiln_position_list *group = &clustering->groups.items[i];
    const char *reason = shortcoming(clustering, group);
    if (reason != NULL) dissolve(clustering, group, reason);
  }
}
