#include "runtime/format/codec.h"

void kiln_expect_intact(bool condition) {
  if (!condition) kiln_raise(KILN_INVALID_MODEL, "its tables are damaged");
}

static const char *take_input(kiln_codec *codec, size_t bytes) {
  kiln_expect_intact(bytes <= codec->input_bytes);
  const char *start = codec->input;
  codec->input += bytes;
  codec->input_bytes -= bytes;
  return start;
}

/* Numbers */

void kiln_transfer_bytes(kiln_codec *codec, void *data, size_t bytes) {
  if (codec->is_reading) {
    memcpy(data, take_input(codec, bytes), bytes);
  } else {
    kiln_text_append(&codec->output, data, bytes);
  }
}

void kiln_transfer_bool(kiln_codec *codec, bool *value) {
  uint8_t byte = *value;
  KILN_TRANSFER(codec, byte);
  if (codec->is_reading) *value = byte != 0;
}

void kiln_transfer_bounded(kiln_codec *codec, int *value, int most) {
  KILN_TRANSFER(codec, *value);
  kiln_expect_intact(*value >= 0 && *value <= most);
}

void kiln_transfer_int(kiln_codec *codec, void *record) {
  kiln_transfer_bytes(codec, record, sizeof(int));
}

void kiln_transfer_int64(kiln_codec *codec, void *record) {
  kiln_transfer_bytes(codec, record, sizeof(int64_t));
}

/* Runs of bytes */

void kiln_transfer_span(kiln_codec *codec, const void **data, size_t *bytes) {
  KILN_TRANSFER(codec, *bytes);
  if (codec->is_reading) {
    *data = take_input(codec, *bytes);
  } else if (*bytes > 0) {
    kiln_text_append(&codec->output, *data, *bytes);
  }
}

void kiln_transfer_string(kiln_codec *codec, void *record) {
  const char **string = (const char **)record;
  const void *data = *string;
  size_t bytes = *string == NULL ? 0 : strlen(*string) + 1;
  kiln_transfer_span(codec, &data, &bytes);
  if (!codec->is_reading || bytes == 0) return;
  *string = data;
  kiln_expect_intact((*string)[bytes - 1] == '\0');
}

void kiln_transfer_weights(kiln_codec *codec, void **data, size_t *bytes) {
  bool is_present = *data != NULL;
  kiln_transfer_bool(codec, &is_present);
  if (!is_present) return;
  size_t offset = codec->is_reading ? 0 : kiln_add_weights(codec->weights, *data, *bytes);
  KILN_TRANSFER(codec, offset);
  KILN_TRANSFER(codec, *bytes);
  if (!codec->is_reading) return;
  size_t area_bytes = codec->weights->bytes;
  kiln_expect_intact(offset <= area_bytes && *bytes <= area_bytes - offset &&
                     offset % KILN_ALIGNMENT == 0);
  *data = codec->weights->data + offset;
}

/* Records behind pointers */

static void *read_pointer(const void *pointer) {
  void *value;
  memcpy((void *)&value, pointer, sizeof value);
  return value;
}

static void write_pointer(void *pointer, void *value) {
  memcpy(pointer, (const void *)&value, sizeof value);
}

static void descend(kiln_codec *codec, kiln_transfer *transfer, void *record) {
  if (++codec->depth > KILN_MAX_RECORD_DEPTH) {
    kiln_raise(KILN_UNSUPPORTED, "its records nest more than %d deep", KILN_MAX_RECORD_DEPTH);
  }
  transfer(codec, record);
  codec->depth--;
}

void kiln_transfer_array(kiln_codec *codec, void *pointer, int64_t count, size_t item_bytes,
                         kiln_transfer *transfer_item) {
  if (codec->is_reading) {
    /* Every item takes at least a byte, so a short file cannot ask for much memory. */
    kiln_expect_intact(count >= 0 && (size_t)count <= codec->input_bytes);
    write_pointer(pointer, kiln_arena_allocate(codec->arena, count, item_bytes));
  }
  char *items = read_pointer(pointer);
  for (int64_t i = 0; i < count; i++) {
    transfer_item(codec, items + i * item_bytes);
  }
}

typedef struct kiln_shared {
  void *record;
  kiln_transfer *transfer; /* It stands for the record's type. */
} kiln_shared;

/* Shared records are numbered as they are completed, so one that is open cannot be named. */
enum { NO_RECORD = -2, NEW_RECORD = -1 };

static void write_shared(kiln_codec *codec, kiln_shared shared) {
  int number = NO_RECORD;
  const int *known = kiln_map_find(&codec->numbers, &shared, sizeof shared);
  if (shared.record != NULL) number = known == NULL ? NEW_RECORD : *known;
  KILN_TRANSFER(codec, number);
  if (number != NEW_RECORD) return;
  descend(codec, shared.transfer, shared.record);
  number = (int)codec->numbers.count;
  *kiln_map_slot(&codec->numbers, &shared, sizeof shared) =
      kiln_arena_copy(codec->scratch, &number, 1, sizeof number);
}

static void *read_shared(kiln_codec *codec, size_t record_bytes, kiln_transfer *transfer) {
  int number;
  memcpy(&number, take_input(codec, sizeof number), sizeof number);
  if (number == NO_RECORD) return NULL;
  if (number != NEW_RECORD) {
    kiln_expect_intact(number >= 0 && number < codec->shared.count &&
                       codec->shared.items[number]->transfer == transfer);
    return codec->shared.items[number]->record;
  }
  kiln_shared *shared = KILN_NEW(codec->scratch, kiln_shared);
  *shared = (kiln_shared){kiln_arena_allocate(codec->arena, 1, record_bytes), transfer};
  descend(codec, transfer, shared->record);
  KILN_APPEND(codec->scratch, &codec->shared, shared);
  return shared->record;
}

void kiln_transfer_shared(kiln_codec *codec, void *pointer, size_t record_bytes,
                          kiln_transfer *transfer_record) {
  if (codec->is_reading) {
    write_pointer(pointer, read_shared(codec, record_bytes, transfer_record));
  } else {
    write_shared(codec, (kiln_shared){read_pointer(pointer), transfer_record});
  }
}
