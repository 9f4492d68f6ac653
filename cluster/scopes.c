/* Scopes keep apart what the user has named apart, and the two sides of a staging area. */
#include "cluster/clustering.h"

typedef struct scope_table {
  kiln_map numbers;
  int count;
} scope_table;

static int scope_number(scope_table *table, const void *key, size_t key_bytes) {
  int **number = (int **)kiln_map_slot(&table->numbers, key, key_bytes);
  if (*number == NULL) {
    *number = KILN_NEW(table->numbers.arena, int);
    **number = ++table->count;
  }
  return **number;
}

static void mark_ancestors(const kiln_clustering *clustering, int start, bool *is_marked) {
  for (int position = start; position >= 0; position--) {
    const kiln_position_list *dependencies = &clustering->dependencies[position];
    for (int i = 0; i < dependencies->count; i++) {
      is_marked[dependencies->items[i]] |= is_marked[position];
    }
  }
}

static void mark_descendants(const kiln_clustering *clustering, int start, bool *is_marked) {
  for (int position = start; position < clustering->count; position++) {
    const kiln_position_list *dependencies = &clustering->dependencies[position];
    for (int i = 0; i < dependencies->count; i++) {
      is_marked[position] |= is_marked[dependencies->items[i]];
    }
  }
}

/* Appends a tag to the scope of each marked node, and clears the marks. A tagged scope's key
   starts with a zero byte, so no user's name equals it. */
static void append_tag(kiln_clustering *clustering, scope_table *table, int tag, bool *is_marked) {
  for (int position = 0; position < clustering->count; position++) {
    if (!is_marked[position]) continue;
    is_marked[position] = false;
    int *scope = &clustering->members[position].scope;
    const int key[] = {0, *scope, tag};
    *scope = scope_number(table, key, sizeof key);
  }
}

void kiln_assign_scopes(kiln_clustering *clustering) {
  scope_table table = {{clustering->arena}};
  for (int position = 0; position < clustering->count; position++) {
    kiln_member *member = &clustering->members[position];
    const char *name = member->node->provenance.scope;
    if (name != NULL && name[0] != '\0') member->scope = scope_number(&table, name, strlen(name));
  }

  bool *is_marked = KILN_NEW_ARRAY(clustering->arena, bool, clustering->count);
  for (int position = 0; position < clustering->count; position++) {
    kiln_op op = clustering->members[position].node->op;
    if (op != KILN_OP_ENQUEUE && op != KILN_OP_DEQUEUE) continue;
    is_marked[position] = true;
    if (op == KILN_OP_ENQUEUE) {
      mark_ancestors(clustering, position, is_marked);
    } else {
      mark_descendants(clustering, position, is_marked);
    }
    append_tag(clustering, &table, position, is_marked);
  }
}
