#include "base/flags/flags.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/files/encoding.h"
#include "base/integer.h"
#include "base/text.h"

static const char BLANKS[] = " \t\r\n\f\v";
static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
static const char TENSORFLOW_PREFIX[] = "tf_xla_";

enum { MAX_COMPARED_NAME = 80 };

/* Stores `text` in a field of kiln_flags, or returns false. */
typedef bool value_parser(kiln_arena *arena, const char *text, void *field);

typedef struct choice {
  const char *text;
  int value;
} choice;

static const choice *choose(const choice *choices, const char *text) {
  while (choices->text != NULL && strcasecmp(choices->text, text) != 0) {
    choices++;
  }
  return choices->text == NULL ? NULL : choices;
}

static bool parse_boolean(kiln_arena *arena, const char *text, void *field) {
  static const choice choices[] = {{"true", 1}, {"1", 1}, {"false", 0}, {"0", 0}, {NULL}};
  const choice *chosen = choose(choices, text);
  if (chosen != NULL) *(bool *)field = chosen->value;
  return chosen != NULL;
}

static bool parse_auto_jit(kiln_arena *arena, const char *text, void *field) {
  static const choice choices[] = {
      {"-1", KILN_AUTO_JIT_OFF},
      {"0", KILN_AUTO_JIT_ON},
      {"1", KILN_AUTO_JIT_ON},
      {"2", KILN_AUTO_JIT_ON},
      {"fusible", KILN_AUTO_JIT_FUSIBLE},
      {NULL},
  };
  const choice *chosen = choose(choices, text);
  if (chosen != NULL) *(kiln_auto_jit *)field = chosen->value;
  return chosen != NULL;
}

static bool parse_contractions(kiln_arena *arena, const char *text, void *field) {
  static const choice choices[] = {
      {"auto", KILN_CONTRACTIONS_AUTO},
      {"jit", KILN_CONTRACTIONS_JIT},
      {"onednn", KILN_CONTRACTIONS_ONEDNN},
      {NULL},
  };
  const choice *chosen = choose(choices, text);
  if (chosen != NULL) *(kiln_contractions *)field = chosen->value;
  return chosen != NULL;
}

static bool parse_weights(kiln_arena *arena, const char *text, void *field) {
  static const choice choices[] = {
      {"original", KILN_WEIGHTS_ORIGINAL},
      {"f16", KILN_WEIGHTS_F16},
      {"int8", KILN_WEIGHTS_INT8},
      {"int4", KILN_WEIGHTS_INT4},
      {NULL},
  };
  const choice *chosen = choose(choices, text);
  if (chosen != NULL) *(kiln_weight_format *)field = chosen->value;
  return chosen != NULL;
}

static bool parse_integer(kiln_arena *arena, const char *text, void *field) {
  if (strcmp(text, "none") == 0) {
    *(int64_t *)field = INT64_MAX;
    return true;
  }
  if (*text == '\0' || text[strspn(text, "0123456789")] != '\0') return false;
  errno = 0;
  *(int64_t *)field = strtoll(text, NULL, 10);
  return errno == 0;
}

static bool parse_string(kiln_arena *arena, const char *text, void *field) {
  *(const char **)field = text;
  return true;
}

static bool parse_list(kiln_arena *arena, const char *text, void *field) {
  kiln_flag_list list = {0};
  for (text += strspn(text, ", "); *text != '\0'; text += strspn(text, ", ")) {
    int length = (int)strcspn(text, ", ");
    KILN_APPEND(arena, &list, kiln_format(arena, "%.*s", length, text));
    text += length;
  }
  *(kiln_flag_list *)field = list;
  return true;
}

/* A name may hold colons, as TensorFlow's do, so the size follows the last one. */
static bool parse_sizes(kiln_arena *arena, const char *text, void *field) {
  kiln_flag_list items;
  parse_list(arena, text, &items);
  kiln_named_size_list sizes = {0};
  for (int i = 0; i < items.count; i++) {
    const char *item = items.items[i];
    const char *colon = strrchr(item, ':');
    if (colon == NULL || colon == item) return false;
    kiln_named_size named = {kiln_format(arena, "%.*s", (int)(colon - item), item)};
    if (!parse_integer(arena, colon + 1, &named.size)) return false;
    if (named.size < 1 || named.size > INT32_MAX) return false;
    KILN_APPEND(arena, &sizes, named);
  }
  *(kiln_named_size_list *)field = sizes;
  return true;
}

static bool parse_choices(kiln_arena *arena, const char *text, void *field) {
  kiln_flag_list items;
  parse_list(arena, text, &items);
  kiln_choice_list entries = {0};
  for (int i = 0; i < items.count; i++) {
    kiln_choice_entry entry;
    if (!kiln_parse_choice(arena, items.items[i], &entry)) return false;
    KILN_APPEND(arena, &entries, entry);
  }
  *(kiln_choice_list *)field = entries;
  return true;
}

typedef struct flag_row {
  kiln_flag flag;
  value_parser *parse;
  const char *expected;
  size_t offset;
} flag_row;

/* For each kind: its public name, its parser, and what the parser takes. */
#define KIND_BOOLEAN(...) ROW("boolean", parse_boolean, "true or false", __VA_ARGS__)
#define KIND_INTEGER(...) ROW("integer", parse_integer, "a whole number or none", __VA_ARGS__)
#define KIND_STRING(...) ROW("string", parse_string, "a string", __VA_ARGS__)
#define KIND_LIST(...) ROW("list", parse_list, "names between commas", __VA_ARGS__)
#define KIND_SIZES(...) \
  ROW("list", parse_sizes, "name:size between commas, with sizes from 1 to 2147483647", __VA_ARGS__)
#define KIND_CHOICES(...)                                                                   \
  ROW("list", parse_choices,                                                                \
      "KEY/CHOICE between commas, where a choice is vectors=N, rows=N, band=N, band=none, " \
      "depth=whole, or form= with direct, winograd2, winograd4 or onednn",                  \
      __VA_ARGS__)
#define KIND_AUTO_JIT(...) ROW("choice", parse_auto_jit, "-1, 0, 1, 2 or fusible", __VA_ARGS__)
#define KIND_CONTRACTIONS(...) ROW("choice", parse_contractions, "auto, jit or onednn", __VA_ARGS__)
#define KIND_WEIGHTS(...) ROW("choice", parse_weights, "original, f16, int8 or int4", __VA_ARGS__)
#define ROW(type, parse, expected, name, default_text, help) \
  {{#name, type, default_text, help}, parse, expected, offsetof(kiln_flags, name)},

static const flag_row rows[] = {
#define KILN_FLAG(name, kind, default_text, help) KIND_##kind(name, default_text, help)
#include "base/flags/flags.def"
};

const kiln_flag *kiln_flag_at(size_t index) {
  return index < KILN_COUNT_OF(rows) ? &rows[index].flag : NULL;
}

/* Levenshtein's distance, over the first MAX_COMPARED_NAME characters of `typed`. */
static int64_t edit_distance(const char *typed, const char *name) {
  int length = (int)strnlen(typed, MAX_COMPARED_NAME);
  int64_t costs[MAX_COMPARED_NAME + 1];
  for (int i = 0; i <= length; i++) {
    costs[i] = i;
  }
  for (; *name != '\0'; name++) {
    int64_t diagonal = costs[0]++;
    for (int i = 1; i <= length; i++) {
      int64_t replaced = diagonal + (typed[i - 1] != *name);
      diagonal = costs[i];
      costs[i] = kiln_smaller(replaced, kiln_smaller(costs[i], costs[i - 1]) + 1);
    }
  }
  return costs[length];
}

static const flag_row *find_row(const char *typed) {
  const char *name = typed;
  if (strncmp(name, TENSORFLOW_PREFIX, strlen(TENSORFLOW_PREFIX)) == 0) {
    name += strlen(TENSORFLOW_PREFIX);
  }
  for (int i = 0; i < KILN_COUNT_OF(rows); i++) {
    if (strcmp(name, rows[i].flag.name) == 0) return &rows[i];
  }
  const flag_row *nearest = &rows[0];
  for (int i = 0; i < KILN_COUNT_OF(rows); i++) {
    if (edit_distance(name, rows[i].flag.name) < edit_distance(name, nearest->flag.name)) {
      nearest = &rows[i];
    }
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "unknown flag --%s; the nearest is --%s", typed,
             nearest->flag.name);
}

/* `value` is NULL if the flag stands bare. */
static void set_flag(kiln_arena *arena, const flag_row *row, const char *value, kiln_flags *flags) {
  if (value == NULL && row->parse != parse_boolean) {
    kiln_raise(KILN_INVALID_ARGUMENT, "--%s needs a value after \"=\": %s", row->flag.name,
               row->expected);
  }
  if (!row->parse(arena, value == NULL ? "true" : value, (char *)flags + row->offset)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "--%s: expected %s, got \"%s\"", row->flag.name,
               row->expected, value);
  }
  if (row->parse == parse_boolean)
    value = *(bool *)((char *)flags + row->offset) ? "true" : "false";
  flags->texts.items[row - rows] = value;
  flags->is_given[row - rows] = true;
}

void kiln_flags_set(kiln_arena *arena, int position, const char *text, kiln_flags *flags) {
  set_flag(arena, &rows[position], text, flags);
}

bool kiln_flag_shapes_programs(int position) {
  switch (position) {
    case KILN_FLAG_POSITION_enable_lazy_compilation:
    case KILN_FLAG_POSITION_async_compilation:
    case KILN_FLAG_POSITION_cache_bytes:
    case KILN_FLAG_POSITION_persistent_cache_directory:
    case KILN_FLAG_POSITION_persistent_cache_read_only:
    case KILN_FLAG_POSITION_persistent_cache_bytes:
    case KILN_FLAG_POSITION_verify_ir:
    case KILN_FLAG_POSITION_perf_map:
    case KILN_FLAG_POSITION_threads:
    case KILN_FLAG_POSITION_simulate_threads:
    case KILN_FLAG_POSITION_spin_microseconds:
    case KILN_FLAG_POSITION_memory_limit:
    case KILN_FLAG_POSITION_target_cpu:
    case KILN_FLAG_POSITION_flagfile:
    case KILN_FLAG_POSITION_dump_to:
      return false;
    default:
      return true;
  }
}

kiln_flags kiln_flags_default(kiln_arena *arena) {
  kiln_flags flags = {0};
  for (int i = 0; i < KILN_COUNT_OF(rows); i++) {
    set_flag(arena, &rows[i], rows[i].flag.default_value, &flags);
    flags.is_given[i] = false;
  }
  return flags;
}

/* Appends the quoted text that starts at `cursor`, and returns what follows it. */
static const char *read_quoted(const char *cursor, kiln_text *item) {
  char quote = *cursor++;
  for (; *cursor != quote; cursor++) {
    if (quote == '"' && *cursor == '\\') cursor++;
    if (*cursor == '\0') {
      kiln_raise(KILN_INVALID_ARGUMENT, "%s: the closing %c is missing", kiln_text_string(item),
                 quote);
    }
    kiln_text_append(item, cursor, 1);
  }
  return cursor + 1;
}

/* Reads up to the next blank outside quotes, and returns what follows. */
static const char *read_item(const char *cursor, kiln_text *item) {
  while (*cursor != '\0' && strchr(BLANKS, *cursor) == NULL) {
    if (*cursor == '\'' || *cursor == '"') {
      cursor = read_quoted(cursor, item);
    } else {
      kiln_text_append(item, cursor++, 1);
    }
  }
  return cursor;
}

static const char *read_file(kiln_arena *arena, const char *path, const char *role) {
  kiln_buffer *file;
  kiln_raise_if_error(kiln_error_in(kiln_buffer_read_file(path, &file), "%s", role));
  kiln_buffer_release_with(arena, file);
  kiln_text text = kiln_decode_text(arena, file);
  if (strlen(kiln_text_string(&text)) != text.length) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the flag file %s is not UTF-8 text", path);
  }
  return kiln_text_string(&text);
}

static const char *skip_to_content(const char *text) {
  if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) text += strlen(BYTE_ORDER_MARK);
  return text + strspn(text, BLANKS);
}

static void parse_items(kiln_arena *arena, const char *cursor, int depth, kiln_flags *flags) {
  for (cursor += strspn(cursor, BLANKS); *cursor != '\0'; cursor += strspn(cursor, BLANKS)) {
    kiln_text item = {arena};
    cursor = read_item(cursor, &item);
    if (strncmp(kiln_text_string(&item), "--", 2) != 0) {
      kiln_raise(KILN_INVALID_ARGUMENT, "expected a flag of the form --name=value, got \"%s\"",
                 kiln_text_string(&item));
    }
    char *value = strchr(item.bytes, '=');
    if (value != NULL) *value++ = '\0';
    const flag_row *row = find_row(item.bytes + 2);
    set_flag(arena, row, value, flags);
    if (row != &rows[KILN_FLAG_POSITION_flagfile] || *flags->flagfile == '\0') continue;
    if (depth > 0) kiln_raise(KILN_INVALID_ARGUMENT, "a --flagfile cannot name another");
    parse_items(arena, skip_to_content(read_file(arena, value, "--flagfile")), depth + 1, flags);
  }
}

void kiln_flags_parse(kiln_arena *arena, const char *text, kiln_flags *flags) {
  text = skip_to_content(text);
  if (*text != '\0' && *text != '-') {
    text =
        skip_to_content(read_file(arena, text, "flags that do not start with \"-\" name a file"));
  }
  parse_items(arena, text, 0, flags);
}

kiln_flags kiln_flags_read(kiln_arena *arena, const char *text) {
  kiln_flags flags = kiln_flags_default(arena);
  const char *from_environment = getenv("KILN_FLAGS");
  if (from_environment != NULL) kiln_flags_parse(arena, from_environment, &flags);
  if (text != NULL) kiln_flags_parse(arena, text, &flags);
  return flags;
}

bool kiln_flag_list_has(const kiln_flag_list *names, const char *name) {
  for (int i = 0; i < names->count; i++) {
    if (strcmp(names->items[i], name) == 0) return true;
  }
  return false;
}
