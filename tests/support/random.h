/* Seeded numbers that are the same on every machine. */
#ifndef KILN_TESTS_SUPPORT_RANDOM_H
#define KILN_TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

/* Start one as `random_source source = {seed}`. */
typedef struct random_source {
  uint64_t state;
} random_source;

uint64_t random_bits(random_source *source);

/* Both ends are included. */
int64_t random_between(random_source *source, int64_t low, int64_t high);
double random_real(random_source *source, double low, double high);
bool random_one_in(random_source *source, int chances);

#define RANDOM_ITEM(source, array) \
  (array)[random_between(source, 0, sizeof(array) / sizeof((array)[0]) - 1)]

/* The seeds from `first` up to `end`. */
typedef struct seed_range {
  uint64_t first;
  uint64_t end;
} seed_range;

/* KILN_SEED gives the first seed and KILN_SEED_COUNT their number, which is 1 if only the first is
   set. With neither, there are `usual_count` seeds from 0. */
seed_range chosen_seeds(int usual_count);

#endif
