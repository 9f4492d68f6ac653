#include "tests/support/session.h"

#include <ftw.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files/atomic_write.h"
#include "base/tensor/tensor.h"

kiln_status *try_open(const char *model, kiln_session_options options, kiln_session **out_session) {
  char flags[MAX_ARRAYS_TEXT];
  int length = snprintf(flags, sizeof flags, "--enable_lazy_compilation=false %s",
                        options.flags == NULL ? "" : options.flags);
  if (length >= (int)sizeof flags) fail_msg("the flags are too long");
  options.struct_size = sizeof options;
  options.flags = flags;
  return kiln_session_create_from_bytes(model, strlen(model), &options, out_session);
}

kiln_session *open_with(const char *model, kiln_session_options options) {
  kiln_session *session = NULL;
  expect_success(try_open(model, options, &session));
  return session;
}

kiln_session *open_session(const char *model, const char *flags) {
  return open_with(model, (kiln_session_options){.flags = flags});
}

const char *compile_in(kiln_arena *arena, const char *folder, const char *model,
                       kiln_session_options options) {
  const char *source = kiln_format(arena, "%s/model", folder);
  const char *compiled = kiln_format(arena, "%s/compiled", folder);
  expect_success(kiln_replace_file(source, &(kiln_piece){model, strlen(model)}, 1, S_IRWXU));
  options.struct_size = sizeof options;
  expect_success(kiln_compile(source, &options, NULL, 0, compiled));
  return compiled;
}

static kiln_session *open_through_file(const char *model, kiln_session_options options) {
  kiln_arena arena = {0};
  char *folder = make_test_folder();
  kiln_session_options loading = {sizeof loading, options.threads, options.flags};
  kiln_session *session;
  expect_success(
      kiln_session_load_compiled(compile_in(&arena, folder, model, options), &loading, &session));
  remove_test_folder(folder);
  kiln_arena_release(&arena);
  return session;
}

void check_both_ways(const char *model, kiln_session_options options,
                     void (*check)(kiln_session *session)) {
  static const char *const ways[] = {"--auto_jit=1", "--auto_jit=-1"};
  const char *given = options.flags == NULL ? "" : options.flags;
  for (int i = 0; i < KILN_COUNT_OF(ways); i++) {
    char flags[MAX_ARRAYS_TEXT];
    snprintf(flags, sizeof flags, "%s %s", ways[i], given);
    options.flags = flags;
    kiln_session *session = open_with(model, options);
    check(session);
    kiln_session_destroy(session);
    if (options.custom_op_count > 0) continue;
    session = open_through_file(model, options);
    check(session);
    kiln_session_destroy(session);
  }
}

typedef struct parsed_arrays {
  kiln_arena arena;
  kiln_array items[MAX_TEST_ARRAYS];
  int count;
} parsed_arrays;

/* The text before `end`; the cursor moves past it. */
static const char *take_until(kiln_arena *arena, const char **cursor, char end) {
  const char *start = *cursor;
  *cursor = strchr(start, end) + 1;
  return kiln_format(arena, "%.*s", (int)(*cursor - start - 1), start);
}

static kiln_array parse_array(kiln_arena *arena, const char **cursor) {
  int64_t *shape = KILN_NEW_ARRAY(arena, int64_t, KILN_MAX_RANK);
  kiln_array array = {take_until(arena, cursor, '='), .shape = shape};
  array.dtype = kiln_dtype_named(take_until(arena, cursor, '['));
  int64_t count = 1;
  for (char *size = (char *)take_until(arena, cursor, ']'); *size != '\0'; size += *size == ',') {
    count *= shape[array.rank++] = strtoll(size, &size, 10);
  }
  size_t element_bytes = kiln_dtype_bytes(array.dtype);
  char *data = kiln_arena_allocate(arena, count, element_bytes);
  char *element = (char *)take_until(arena, cursor, '}') + 1;
  double number = 0;
  for (int64_t i = 0; i < count; i++, element += *element == ',') {
    if (*element != '\0') number = strtod(element, &element);
    kiln_scalar_store(array.dtype, kiln_scalar_of(array.dtype, number), data + i * element_bytes);
  }
  array.data = data;
  return array;
}

static void parse_arrays(const char *text, parsed_arrays *arrays) {
  for (; *text != '\0'; text += strspn(text, " ")) {
    arrays->items[arrays->count++] = parse_array(&arrays->arena, &text);
  }
}

static void print_array(kiln_text *text, const kiln_array *array) {
  kiln_text_print(text, "%s%s=%s[", text->length > 0 ? " " : "", array->name,
                  kiln_dtype_name(array->dtype));
  int64_t count = 1;
  for (int axis = 0; axis < array->rank; axis++) {
    kiln_text_print(text, axis == 0 ? "%d" : ",%d", (int)array->shape[axis]);
    count *= array->shape[axis];
  }
  kiln_text_print(text, "]{");
  for (int64_t i = 0; i < count; i++) {
    const char *address = (const char *)array->data + i * kiln_dtype_bytes(array->dtype);
    kiln_scalar element = kiln_scalar_load(array->dtype, address);
    bool is_float = kiln_dtype_is(array->dtype, KILN_KIND_FLOAT);
    kiln_text_print(text, i == 0 ? "%.5g" : ",%.5g",
                    is_float ? element.real : (double)element.integer);
  }
  kiln_text_print(text, "}");
}

static void print_and_destroy(kiln_array **arrays, arrays_text *out_text) {
  kiln_arena arena = {0};
  kiln_text text = {&arena};
  for (int i = 0; i < MAX_TEST_ARRAYS; i++) {
    if (arrays[i] != NULL && out_text != NULL) print_array(&text, arrays[i]);
    kiln_array_destroy(arrays[i]);
  }
  if (out_text != NULL) snprintf(out_text->text, MAX_ARRAYS_TEXT, "%s", kiln_text_string(&text));
  kiln_arena_release(&arena);
}

kiln_status *try_run(kiln_session *session, kiln_run_options options, const char *inputs,
                     arrays_text *out_outputs) {
  parsed_arrays arrays = {0};
  parse_arrays(inputs, &arrays);
  kiln_array *outputs[MAX_TEST_ARRAYS] = {0};
  options.struct_size = sizeof options;
  kiln_status *status = kiln_session_run(session, &options, arrays.items, arrays.count, outputs);
  kiln_arena_release(&arrays.arena);
  print_and_destroy(outputs, out_outputs);
  return status;
}

kiln_status *try_assign(kiln_session *session, const char *values) {
  parsed_arrays arrays = {0};
  parse_arrays(values, &arrays);
  kiln_status *status = kiln_session_assign(session, arrays.items, arrays.count);
  kiln_arena_release(&arrays.arena);
  return status;
}

kiln_status *try_read_variables(kiln_session *session, arrays_text *out_values) {
  kiln_array *values[MAX_TEST_ARRAYS] = {0};
  kiln_status *status = kiln_session_read_variables(session, values);
  print_and_destroy(values, out_values);
  return status;
}

void expect_call(kiln_session *session, const char *signature, const char *inputs,
                 const char *outputs) {
  arrays_text got;
  expect_success(try_run(session, (kiln_run_options){.signature = signature}, inputs, &got));
  assert_string_equal(got.text, outputs);
}

void expect_run(kiln_session *session, const char *inputs, const char *outputs) {
  expect_call(session, NULL, inputs, outputs);
}

void expect_run_error(kiln_session *session, const char *inputs, const char *part_of_message) {
  expect_error(try_run(session, (kiln_run_options){0}, inputs, NULL), part_of_message);
}

void expect_variables(kiln_session *session, const char *values) {
  arrays_text got;
  expect_success(try_read_variables(session, &got));
  assert_string_equal(got.text, values);
}

int64_t stat_of(kiln_session *session, const char *name) {
  char *text;
  expect_success(kiln_session_report(session, 0, &text));
  json_t *report = json_loads(text, 0, NULL);
  free(text);
  json_int_t value;
  assert_int_equal(json_unpack(report, "{s:{s:I}}", "stats", name, &value), 0);
  json_decref(report);
  return value;
}

char *make_test_folder(void) {
  char *folder = strdup("/tmp/kiln_test_XXXXXX");
  assert_non_null(folder);
  assert_non_null(mkdtemp(folder));
  return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  return remove(path);
}

void remove_test_folder(char *folder) {
  enum { OPEN_FOLDERS = 4 };
  assert_int_equal(nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS), 0);
  free(folder);
}
