#include "import/tensorflow/table_files.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>

enum { RADIX = 10 };

typedef struct reader {
  kiln_vocabulary *vocabulary;
  const tf_table_format *format;
  locale_t numbers; /* The host's own locale might have a decimal comma. */
  kiln_bytes unread;
  int64_t line_number; /* From 0. */
  kiln_text line;
  kiln_text field;
  tf_table_content content;
} reader;

/* A line may end with a carriage return too. Returns false at the end of the file. */
static bool take_line(kiln_bytes *unread, kiln_bytes *out_line) {
  const uint8_t *end = unread->bytes == 0 ? NULL : memchr(unread->data, '\n', unread->bytes);
  *out_line = kiln_span_take(unread, end == NULL ? unread->bytes : (size_t)(end - unread->data));
  if (end != NULL) kiln_span_take(unread, 1);
  if (out_line->bytes > 0 && out_line->data[out_line->bytes - 1] == '\r') out_line->bytes--;
  return end != NULL || out_line->bytes > 0;
}

static const char *field_of_line(reader *state, int64_t index) {
  const char *start = state->line.bytes;
  if (index == TF_WHOLE_LINE) return start;
  for (int64_t i = 0; i < index; i++) {
    start = strchr(start, state->format->delimiter[0]);
    if (start == NULL) kiln_raise(KILN_INVALID_MODEL, "it has no column %" PRId64, index);
    start++;
  }
  state->field.length = 0;
  kiln_text_append(&state->field, start, strcspn(start, state->format->delimiter));
  return state->field.length == 0 ? "" : state->field.bytes;
}

static kiln_scalar parse_number(const reader *state, const char *field, kiln_dtype dtype) {
  char *end = NULL;
  kiln_scalar number;
  bool fits = true;
  if (dtype == KILN_F32 || dtype == KILN_F64) {
    number.real = dtype == KILN_F32 ? strtof_l(field, &end, state->numbers)
                                    : strtod_l(field, &end, state->numbers);
  } else if (dtype == KILN_I32 || dtype == KILN_I64) {
    errno = 0;
    number.integer = strtoll(field, &end, RADIX);
    fits = errno == 0 && (dtype == KILN_I64 || number.integer == (int32_t)number.integer);
  } else {
    kiln_raise(KILN_INVALID_MODEL, "a file cannot give a table %s", kiln_dtype_name(dtype));
  }
  if (fits && end != field && end[strspn(end, " \t\v\f")] == '\0') return number;
  kiln_raise(KILN_INVALID_MODEL, "\"%s\" is not a valid %s", field, kiln_dtype_name(dtype));
}

static kiln_scalar parse_column(reader *state, tf_table_column column) {
  if (column.index == TF_LINE_NUMBER) return (kiln_scalar){.integer = state->line_number};
  const char *field = field_of_line(state, column.index);
  if (column.dtype != KILN_STRING) return parse_number(state, field, column.dtype);
  return (kiln_scalar){.integer = (int64_t)kiln_add_word(state->vocabulary, field, strlen(field))};
}

/* TensorFlow adds the offset to a field of i32 too, though not to one of i64. */
static void read_column(reader *state, tf_table_column column, const kiln_tensor *elements) {
  kiln_scalar element = parse_column(state, column);
  if (column.index == TF_LINE_NUMBER || column.dtype == KILN_I32) {
    element.integer = (int64_t)((uint64_t)element.integer + (uint64_t)state->format->offset);
  }
  kiln_scalar_store(column.dtype, element,
                    (char *)elements->data + state->line_number * kiln_dtype_bytes(column.dtype));
}

static void read_lines(void *context) {
  reader *state = context;
  for (; state->line_number < state->content.keys->extents[0]; state->line_number++) {
    kiln_bytes line;
    take_line(&state->unread, &line);
    if (line.bytes == 0) kiln_raise(KILN_INVALID_MODEL, "it is empty");
    if (memchr(line.data, '\0', line.bytes) != NULL) kiln_raise(KILN_UNSUPPORTED, "it holds NUL");
    state->line.length = 0;
    kiln_text_append(&state->line, line.data, line.bytes);
    read_column(state, state->format->keys, state->content.keys);
    read_column(state, state->format->values, state->content.values);
  }
}

static int64_t count_lines(const char *name, kiln_bytes file, int64_t wanted) {
  kiln_bytes line;
  int64_t count = 0;
  while (count != wanted && take_line(&file, &line)) {
    count++;
  }
  if (count == 0) kiln_raise(KILN_INVALID_MODEL, "%s is empty", name);
  if (wanted == -1 || count == wanted) return count;
  kiln_raise(KILN_INVALID_MODEL, "%s has %" PRId64 " lines, but the table needs %" PRId64, name,
             count, wanted);
}

static void check_column(tf_table_column column) {
  if (column.index < TF_WHOLE_LINE) kiln_raise(KILN_INVALID_MODEL, "it names no valid column");
  if (column.index == TF_LINE_NUMBER && column.dtype != KILN_I64) {
    kiln_raise(KILN_INVALID_MODEL, "line numbers must be i64");
  }
}

tf_table_content tf_read_table_file(kiln_arena *arena, kiln_vocabulary *vocabulary,
                                    const char *name, kiln_bytes file,
                                    const tf_table_format *format) {
  check_column(format->keys);
  check_column(format->values);
  if (strlen(format->delimiter) != 1) {
    kiln_raise(KILN_INVALID_MODEL, "the delimiter must be one character");
  }
  int64_t count = count_lines(name, file, format->line_count);
  reader state = {vocabulary, format, .unread = file, .line = {arena}, .field = {arena}};
  state.content.keys = kiln_tensor_within(arena, format->keys.dtype, 1, &count);
  state.content.values = kiln_tensor_within(arena, format->values.dtype, 1, &count);
  state.numbers = newlocale(LC_ALL_MASK, "C", NULL);
  if (state.numbers == NULL) kiln_raise_status(kiln_out_of_memory());
  kiln_status *status = kiln_attempt(read_lines, &state);
  freelocale(state.numbers);
  kiln_raise_if_error(kiln_error_in(status, "line %" PRId64 " of %s", state.line_number + 1, name));
  return state.content;
}
