/* The parts of kiln_fuzzer. A target gives any bytes to one reader and to all that comes after it.
   Its mutator knows the format, so that most of what it makes gets past the reader. */
#ifndef KILN_TESTS_FUZZ_FUZZER_H
#define KILN_TESTS_FUZZ_FUZZER_H

#include "base/text.h"
#include "import/common/protobuf.h"
#include "tests/fuzz/allocators.h"
#include "tests/support/random.h"

/* One input's trial, or the making of a new input. The arena lasts that long. */
typedef struct trial {
  kiln_arena arena;
  random_source random;
  kiln_bytes input;
  kiln_bytes donor; /* An input to take pieces from, which may be the same one. */
} trial;

/* targets.c. Each aborts at an internal error. */
typedef void target_function(trial *test);
target_function try_model, try_compiled, try_safetensors, try_npy, try_npz, try_flags;

/* The mutate_*.c files. Each appends a changed `input` to `mutant`, or raises if that is too
   damaged to take apart. */
typedef void mutator(trial *test, kiln_text *mutant);
mutator mutate_bytes, mutate_words, mutate_text_ir, mutate_safetensors, mutate_npy;
mutator mutate_onnx, mutate_graph_def, mutate_saved_model, mutate_checkpoint, mutate_asset;
mutator mutate_stablehlo;

/* One that is near `number`, or at the edge of some range. */
int64_t awkward_number(random_source *random, int64_t number);

/* Larger buffers are mapped, out of ASan's sight, and their work is slow. */
enum { MAX_BUFFER_BYTES = 1 << 20 };

/* files.c. The library reads no real file: a path gives one of the input's parts. */
#define PART_SEPARATOR "\n--next file--\n"
typedef enum part { MAIN_PART, INDEX_PART, SHARD_PART, ASSET_PART, PART_COUNT } part;
kiln_bytes part_of(kiln_bytes input, part wanted);
void serve_files(kiln_bytes input);

/* fences.c. Puts each buffer of a kernel against memory that cannot be touched. */
typedef enum fence_side { FENCE_AFTER, FENCE_BEFORE } fence_side;
void choose_fence_side(fence_side side);
void forget_launches(void);

#endif
