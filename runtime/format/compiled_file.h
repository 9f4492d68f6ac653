/* A compiled file: a header, the tables and code of each target, and the weights area.
   docs/compiled-files.md has the layout. */
#ifndef KILN_RUNTIME_FORMAT_COMPILED_FILE_H
#define KILN_RUNTIME_FORMAT_COMPILED_FILE_H

#include "runtime/execute/executable.h"
#include "runtime/format/weights_area.h"
#include "runtime/state/model_interface.h"

/* It rises whenever a record, or what a step or a kernel means, changes. */
enum { KILN_FORMAT_VERSION = 2 };

/* All that a session needs, for one target. */
typedef struct kiln_compiled_model {
  const char *target_name;
  kiln_flag_texts flags; /* Only those that shape programs. */
  kiln_interface interface;
  kiln_state_table state_table; /* The executable's. */
  kiln_relied_inputs relied_inputs;
  kiln_tier *tier; /* In one that was read, the entry points are yet to be opened. */
} kiln_compiled_model;

typedef struct kiln_file_header {
  char magic[8];
  uint64_t version;
  uint64_t fingerprint; /* Of the release, and of the tables whose positions the file uses. */
  uint64_t table_bytes;
  uint64_t weight_bytes;
  uint64_t checksum; /* Of the tables, which hold the code. */
} kiln_file_header;

uint64_t kiln_table_checksum(const void *tables, size_t bytes);

/* The file, as pieces that point into `arena` and into the models. Raises. */
kiln_piece_list kiln_encode_models(kiln_arena *arena, kiln_compiled_model *models, int count);

/* Reads the best model that a processor with these features can run. It lives in `arena` and points
   into `file`, which must last as long. Raises. */
kiln_compiled_model kiln_decode_model(kiln_arena *arena, kiln_buffer *file, kiln_features features);

#endif
