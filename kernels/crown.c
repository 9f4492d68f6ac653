#include "kernels/crown.h"

#include <string.h>

enum { MAX_PLACES = 2 * KILN_CROWN_EXITS - 1 };

/* A node as one path reaches it, since the forest's nodes may be shared. */
typedef struct place {
  int32_t node;
  int first_exit;
  int exit_count;
} place;

/* The crown grows breadth first. Its test number t is at places[tested[t]], and leads to the places
   2t + 1 and 2t + 2. */
void kiln_cut_crown(const kiln_forest_node *nodes, const int32_t *thresholds, int32_t leaf_count,
                    int32_t root, kiln_crown *out_crown) {
  place places[MAX_PLACES];
  int tested[KILN_CROWN_EXITS - 1];
  int count = 0;
  places[0] = (place){root, 0, 1};
  out_crown->is_whole_tree = true;
  for (int i = 0; i <= 2 * count; i++) {
    if (places[i].node < leaf_count) continue;
    if (count == KILN_CROWN_EXITS - 1) {
      out_crown->is_whole_tree = false;
      break;
    }
    places[2 * count + 1] = (place){nodes[places[i].node].next[0], 0, 1};
    places[2 * count + 2] = (place){nodes[places[i].node].next[1], 0, 1};
    tested[count++] = i;
  }
  for (int t = count - 1; t >= 0; t--) {
    places[tested[t]].exit_count = places[2 * t + 1].exit_count + places[2 * t + 2].exit_count;
  }
  out_crown->test_count = count;
  out_crown->exits[0] = root;
  for (int t = 0; t < count; t++) {
    const place *parent = &places[tested[t]];
    place *left = &places[2 * t + 1];
    place *right = &places[2 * t + 2];
    left->first_exit = parent->first_exit;
    right->first_exit = left->first_exit + left->exit_count;
    uint32_t left_exits = ((UINT32_C(1) << left->exit_count) - 1) << left->first_exit;
    out_crown->tests[t] =
        (kiln_crown_test){nodes[parent->node].column, thresholds[parent->node], left_exits};
    /* If these are tests too, the nodes that they lead to will replace them. */
    out_crown->exits[left->first_exit] = left->node;
    out_crown->exits[right->first_exit] = right->node;
  }
}

/* A sieve whose rows stay in `registers` vectors of `bytes` while all the tests pass by. Any
   further arguments are the function's attributes. */
#define SIEVE(name, bytes, registers, ...)                                                        \
  __attribute__((__VA_ARGS__)) static void name(const kiln_crown *crown, const int32_t *tile,     \
                                                uint32_t *out_kept) {                             \
    typedef int32_t vector __attribute__((vector_size(bytes), may_alias));                        \
    for (size_t row = 0; row < KILN_TILE_ROWS; row += (bytes) / sizeof *tile * (registers)) {     \
      vector kept[registers];                                                                     \
      _Pragma("GCC unroll 16") for (int i = 0; i < (registers); i++) kept[i] = ~(vector){0};      \
      for (int t = 0; t < crown->test_count; t++) {                                               \
        kiln_crown_test test = crown->tests[t];                                                   \
        const vector *keys = (const vector *)(tile + (size_t)test.column * KILN_TILE_ROWS + row); \
        _Pragma("GCC unroll 16") for (int i = 0; i < (registers); i++) {                          \
          kept[i] &= ~((keys[i] > test.threshold) & (int32_t)test.left_exits);                    \
        }                                                                                         \
      }                                                                                           \
      memcpy(out_kept + row, kept, sizeof kept);                                                  \
    }                                                                                             \
  }

#ifdef __x86_64__
SIEVE(sieve_128, 16, 8)
SIEVE(sieve_256, 32, 8, target("avx2"))
SIEVE(sieve_512, 64, 4, target("avx512f"))

kiln_sieve *kiln_sieve_for(const kiln_target *target) {
  if (kiln_target_has(target, KILN_X86_AVX512)) return sieve_512;
  return kiln_target_has(target, KILN_X86_AVX2) ? sieve_256 : sieve_128;
}
#else
SIEVE(sieve_128, 16, 16)

kiln_sieve *kiln_sieve_for(const kiln_target *target) {
  return sieve_128;
}
#endif
