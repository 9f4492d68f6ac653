/* Writes a graph that ONNX Runtime offers as an ONNX model for Kiln. The model holds no weights:
   each is external data, in a "file" that is ONNX Runtime's own memory. */
#ifndef KILN_HOSTS_ONNXRUNTIME_WRITER_H
#define KILN_HOSTS_ONNXRUNTIME_WRITER_H

#include "hosts/onnxruntime/host.h"
#include "hosts/onnxruntime/wire.h"
#include "kiln/partition.h"

/* Start one as `{api}`. It remembers its first failure, so its steps need no checks between them.
 */
typedef struct writer {
  const OrtApi *api;
  wire out;
  kiln_file *files; /* The model, then its weights, which last as long as the graph. */
  size_t file_count;
  size_t file_capacity;
  const OrtNode **nodes; /* Those of the main graph, as the model has them. */
  size_t node_count;
  OrtStatus *failure;
  struct allocation *allocations;
} writer;

/* graphs.c. The caller releases the writer, even on failure. */
OrtStatus *write_model(writer *state, const OrtGraph *graph);

/* writer.c */

void release_writer(writer *state);

/* Takes over the status. Returns whether nothing has failed so far. */
bool succeeds(writer *state, OrtStatus *status);

/* Zeroed memory that lasts as long as the writer, or NULL. */
void *allocate(writer *state, size_t count, size_t item_bytes);

/* Adds an entry to `files`, and gives its name, or NULL. */
const char *add_file(writer *state, const void *bytes, size_t byte_count);

/* Gets one of ONNX Runtime's lists, such as Node_GetInputs. On failure it is empty. */
#define GET_LIST(state, Owner, Items, owner, list)                                                 \
  do {                                                                                             \
    bool is_counted_ = succeeds(state, (state)->api->Owner##_GetNum##Items(owner, &(list).count)); \
    (list).items = is_counted_ ? allocate(state, (list).count, sizeof(void *)) : NULL;             \
    if ((list).items == NULL ||                                                                    \
        !succeeds(state, (state)->api->Owner##_Get##Items(owner, (list).items, (list).count))) {   \
      (list).count = 0;                                                                            \
    }                                                                                              \
  } while (0)

/* values.c */

/* "" for an omitted value, which is NULL. */
const char *name_of(writer *state, const OrtValueInfo *value);
bool is_constant(writer *state, const OrtValueInfo *value);

void write_declaration(writer *state, int field, const OrtValueInfo *value);
void write_initializer(writer *state, int field, const OrtValueInfo *value);

/* Passes over a graph. Returns false for any other kind that ONNX Runtime does not show. */
bool write_attribute(writer *state, int field, const OrtOpAttr *attribute);

#endif
