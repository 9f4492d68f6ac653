/* Writes records to bytes, or reads them back. Each record has one function that does both, by
   transferring its fields in order, so the two directions cannot disagree. Writing changes nothing
   that it is given. All of these raise. */
#ifndef KILN_RUNTIME_FORMAT_CODEC_H
#define KILN_RUNTIME_FORMAT_CODEC_H

#include "base/map.h"
#include "base/text.h"
#include "runtime/format/weights_area.h"

/* How deep records may lie within each other. */
enum { KILN_MAX_RECORD_DEPTH = 1000 };

typedef struct kiln_codec {
  bool is_reading;
  kiln_arena *arena;   /* Gets what is read. */
  kiln_arena *scratch; /* Lasts until the file is read or written. */
  kiln_weights_area *weights;
  kiln_text output;
  const char *input; /* What is left to read. Strings that are read point into it. */
  size_t input_bytes;
  kiln_map numbers;                       /* Of the shared records that were written. */
  KILN_LIST(struct kiln_shared *) shared; /* Those that were read. */
  int depth;
} kiln_codec;

typedef void kiln_transfer(kiln_codec *codec, void *record);

/* Raises unless what was read is as a writer would have left it. */
void kiln_expect_intact(bool condition);

/* For a number of any type, or a struct of numbers without padding. */
#define KILN_TRANSFER(codec, field) kiln_transfer_bytes(codec, &(field), sizeof(field))
void kiln_transfer_bytes(kiln_codec *codec, void *data, size_t bytes);

void kiln_transfer_bool(kiln_codec *codec, bool *value);
void kiln_transfer_bounded(kiln_codec *codec, int *value, int most);
kiln_transfer kiln_transfer_int;
kiln_transfer kiln_transfer_int64;

/* Takes the address of a string, which may be NULL. */
kiln_transfer kiln_transfer_string;

/* Bytes that the reader points to, and does not copy. */
void kiln_transfer_span(kiln_codec *codec, const void **data, size_t *bytes);

/* Likewise, but they lie in the weights area, and may be NULL. */
void kiln_transfer_weights(kiln_codec *codec, void **data, size_t *bytes);

/* The reader allocates the items. It must know their count already. */
#define KILN_TRANSFER_ARRAY(codec, items, count, transfer_item) \
  kiln_transfer_array(codec, (void *)&(items), count, sizeof(__typeof__(*(items))), transfer_item)
void kiln_transfer_array(kiln_codec *codec, void *pointer, int64_t count, size_t item_bytes,
                         kiln_transfer *transfer_item);

/* For anything with `items` and a `count`. */
#define KILN_TRANSFER_LIST(codec, list, transfer_item)                     \
  do {                                                                     \
    KILN_TRANSFER(codec, (list).count);                                    \
    KILN_TRANSFER_ARRAY(codec, (list).items, (list).count, transfer_item); \
  } while (0)

/* `pointer` is the address of a pointer to a record, or to NULL. A record is written once, however
   many point to it, and none may lead back to itself. */
void kiln_transfer_shared(kiln_codec *codec, void *pointer, size_t record_bytes,
                          kiln_transfer *transfer_record);

#endif
