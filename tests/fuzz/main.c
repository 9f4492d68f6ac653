/* libFuzzer's entry points. `--target=NAME` chooses a row of TARGETS. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/integer.h"
#include "tests/fuzz/fuzzer.h"

/* How rarely an input's format is ignored, and how far its bytes may then grow. */
enum { BYTE_MUTATION_ODDS = 10, BYTE_GROWTH = 64 };

typedef struct target {
  const char *option;
  target_function *try_input;
  mutator *mutate;
} target;

static const target TARGETS[] = {
    {"--target=onnx", try_model, mutate_onnx},
    {"--target=graph_def", try_model, mutate_graph_def},
    {"--target=saved_model", try_model, mutate_saved_model},
    {"--target=checkpoint", try_model, mutate_checkpoint},
    {"--target=asset", try_model, mutate_asset},
    {"--target=stablehlo", try_model, mutate_stablehlo},
    {"--target=text_ir", try_model, mutate_text_ir},
    {"--target=compiled", try_compiled, mutate_bytes},
    {"--target=safetensors", try_safetensors, mutate_safetensors},
    {"--target=npy", try_npy, mutate_npy},
    {"--target=npz", try_npz, mutate_bytes},
    {"--target=flags", try_flags, mutate_words},
};

static const target *chosen;

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);

void mutate_bytes(trial *test, kiln_text *mutant) {
  size_t room = test->input.bytes + BYTE_GROWTH;
  uint8_t *data = kiln_arena_allocate(&test->arena, room, 1);
  if (test->input.bytes > 0) memcpy(data, test->input.data, test->input.bytes);
  kiln_text_append(mutant, data, LLVMFuzzerMutate(data, test->input.bytes, room));
}

int64_t awkward_number(random_source *random, int64_t number) {
  static const int POWERS[] = {4, 6, 7, 8, 15, 16, 20, 30, 31, 32, 40, 62, 63};
  enum { SMALL = 13, NEAR = 2 };
  if (random_one_in(random, 3)) return random_between(random, -NEAR, SMALL);
  uint64_t centre = number;
  if (random_one_in(random, 2)) centre = (uint64_t)1 << RANDOM_ITEM(random, POWERS);
  if (random_one_in(random, 4)) centre = -centre;
  return (int64_t)(centre + random_between(random, -NEAR, NEAR));
}

typedef struct mutation {
  trial test;
  kiln_text mutant;
} mutation;

static void mutate_by_format(void *context) {
  mutation *work = context;
  chosen->mutate(&work->test, &work->mutant);
}

static size_t mutate(kiln_bytes input, kiln_bytes donor, unsigned seed, uint8_t *out, size_t room) {
  mutation work = {{.random = {seed}, .input = input, .donor = donor}, {&work.test.arena}};
  if (!random_one_in(&work.test.random, BYTE_MUTATION_ODDS)) {
    kiln_status_destroy(kiln_attempt(mutate_by_format, &work));
  }
  if (work.mutant.length == 0 || work.mutant.length > room) {
    work.mutant.length = 0;
    mutate_bytes(&work.test, &work.mutant);
  }
  size_t bytes = kiln_smaller((int64_t)work.mutant.length, (int64_t)room);
  memcpy(out, kiln_text_string(&work.mutant), bytes);
  kiln_arena_release(&work.test.arena);
  return bytes;
}

KILN_API size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed) {
  return mutate((kiln_bytes){data, bytes}, (kiln_bytes){data, bytes}, seed, data, room);
}

KILN_API size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t bytes, const uint8_t *donor,
                                          size_t donor_bytes, uint8_t *out, size_t room,
                                          unsigned seed) {
  return mutate((kiln_bytes){data, bytes}, (kiln_bytes){donor, donor_bytes}, seed, out, room);
}

KILN_API int LLVMFuzzerInitialize(const int *count, char ***arguments) {
  for (int i = 1; i < *count; i++) {
    for (int j = 0; j < KILN_COUNT_OF(TARGETS); j++) {
      if (strcmp((*arguments)[i], TARGETS[j].option) == 0) chosen = &TARGETS[j];
    }
  }
  if (chosen != NULL) return 0;
  for (int i = 0; i < KILN_COUNT_OF(TARGETS); i++) {
    fprintf(stderr, "%s %s\n", i == 0 ? "expected" : "      or", TARGETS[i].option);
  }
  exit(EXIT_FAILURE);
}

/* Every choice follows from the input, so that a finding can be replayed. */
KILN_API int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  trial test = {.random = {XXH3_64bits(data, bytes)}, .input = {data, bytes}};
  serve_files(test.input);
  chosen->try_input(&test);
  forget_launches();
  kiln_arena_release(&test.arena);
  return 0;
}

/* Mutated sizes ask for more than there is. */
KILN_API const char *__asan_default_options(void) { /* NOLINT(bugprone-reserved-identifier) */
  return "allocator_may_return_null=1:quarantine_size_mb=32:malloc_context_size=6";
}

KILN_API const char *__ubsan_default_options(void) { /* NOLINT(bugprone-reserved-identifier) */
  return "print_stacktrace=1";
}
