/* Changes numbers in MLIR's bytecode. Lengths stay as they are, so the sections remain whole. */
#include <string.h>

#include "import/stablehlo/bytecode.h"
#include "tests/fuzz/fuzzer.h"

/* Most of a file is names and locations. This picks its ops, a type, or an op's attributes. */
static kiln_bytes pick_part(trial *test, const hlo_file *file) {
  random_source *random = &test->random;
  if (random_one_in(random, 4) && file->types.count > 0) {
    return file->types.items[random_between(random, 0, file->types.count - 1)].bytes;
  }
  if (random_one_in(random, 4) && file->properties.count > 0) {
    return file->properties.items[random_between(random, 0, file->properties.count - 1)];
  }
  for (int tries = random_one_in(random, 2) ? file->attributes.count : 0; tries > 0; tries--) {
    const hlo_encoded *attribute =
        &file->attributes.items[random_between(random, 0, file->attributes.count - 1)];
    if (attribute->dialect == HLO_VHLO) return attribute->bytes;
  }
  return file->ops;
}

void mutate_stablehlo(trial *test, kiln_text *mutant) {
  kiln_bytes input = test->input;
  kiln_bytes chosen = pick_part(test, hlo_open(&test->arena, input));
  if (chosen.bytes == 0) kiln_raise(KILN_UNSUPPORTED, "nothing to change");
  kiln_text_append(mutant, input.data, input.bytes);
  char *bytes = mutant->bytes + (chosen.data - input.data);

  /* A list of sizes or axes ends with its elements of 64 bits. */
  int64_t element;
  if (chosen.bytes > sizeof element && chosen.bytes % sizeof element < 4 &&
      random_one_in(&test->random, 2)) {
    int64_t from_end = random_between(&test->random, 1, chosen.bytes / sizeof element);
    char *place = bytes + chosen.bytes - from_end * sizeof element;
    memcpy(&element, place, sizeof element);
    element = awkward_number(&test->random, element);
    memcpy(place, &element, sizeof element);
    return;
  }
  /* A number of one byte has its lowest bit set. */
  char *place = bytes + random_between(&test->random, 0, chosen.bytes - 1);
  *place = (char)((uint64_t)awkward_number(&test->random, (uint8_t)*place >> 1) << 1 | 1);
}
