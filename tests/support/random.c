#include "tests/support/random.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t random_bits(random_source *source) {
  source->state = XXH64(&source->state, sizeof source->state, 0);
  return source->state;
}

int64_t random_between(random_source *source, int64_t low, int64_t high) {
  return low + (int64_t)(random_bits(source) % (uint64_t)(high - low + 1));
}

double random_real(random_source *source, double low, double high) {
  return low + (high - low) * ((double)random_bits(source) / (double)UINT64_MAX);
}

bool random_one_in(random_source *source, int chances) {
  return random_between(source, 1, chances) == 1;
}

seed_range chosen_seeds(int usual_count) {
  const char *first = getenv("KILN_SEED");
  const char *count = getenv("KILN_SEED_COUNT");
  seed_range seeds = {0, usual_count};
  if (first != NULL) {
    seeds.first = strtoull(first, NULL, 0);
    seeds.end = seeds.first + 1;
  }
  if (count != NULL) seeds.end = seeds.first + strtoull(count, NULL, 0);
  return seeds;
}
