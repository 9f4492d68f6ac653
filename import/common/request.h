/* What an importer is asked for. */
#ifndef KILN_IMPORT_COMMON_REQUEST_H
#define KILN_IMPORT_COMMON_REQUEST_H

#include "base/files/mapped_files.h"
#include "graph/graph.h"
#include "import/common/guards.h"
#include "ops/reliance.h"
#include "ops/vocabulary.h"

/* Each raises past its limit: a source model's nodes once its calls are inlined, and the primitives
   that they have become. A few functions that each call the next twice expand without end. */
void kiln_limit_source_nodes(int64_t count);
void kiln_limit_primitives(const kiln_module *module);

/* Leaves an entry with only the outputs of these names, in their order; with none, as it is. */
void kiln_keep_outputs(kiln_function *entry, const kiln_name_list *names);

/* Some models cannot be imported until the rank, shape or value of an input is known. The importer
   then fills `declared`, in the module's arena, and adds no entry. The model is imported again for
   each signature that runs meet, with `inputs` set, and that entry keeps every declared input. The
   first import adds to the request's `files` all that the later ones may read. */
typedef struct kiln_deferral {
  kiln_signature declared;
  const kiln_array *inputs; /* In the declared order and types. They last only for the import. */
  kiln_reliance *reliances; /* One for each. They come zeroed, and the importer raises them. */
  bool has_stand_ins;       /* Some inputs are states, whose shapes are not those of a run. */
  kiln_guards guards;       /* What else later inputs must meet, if the importer has checked it. */
} kiln_deferral;

/* Where an importer leaves what a model says of itself, if its format has that. */
typedef struct kiln_metadata_request {
  kiln_arena *arena;
  const kiln_metadata **out_metadata;
} kiln_metadata_request;

/* The name of the model's own file among its `files`. */
#define KILN_MODEL_FILE_NAME ""

typedef struct kiln_import_request {
  const char *path;       /* A file or folder; or NULL, and the model is `bytes`. */
  kiln_buffer *bytes;     /* Constants retain it. */
  kiln_name_list outputs; /* Import only what these need. Empty means the model's own outputs. */
  kiln_name_list mutable_weights; /* Constants to import as variables of the same names. */
  kiln_name_list fed_defaults;    /* Inputs with a default that follow the others as true inputs. */
  kiln_deferral *deferral;        /* If NULL, a model that would be deferred is refused. */
  const kiln_map *lent_files;     /* If not NULL, these buffers, by name, hold all external data. */
  const struct onnx_custom_ops *custom_ops;
  kiln_metadata_request metadata; /* Zeroed if it is not wanted. */
  kiln_vocabulary *vocabulary;    /* Gets the texts of constants. Without one, they are refused. */
  kiln_file_set *files;           /* Keeps what is mapped. A `path` needs it. */
} kiln_import_request;

#endif
