/* Damages small valid models, then loads and runs them. Each must work or give an error that is not
   an internal one. Under ASan, this also finds bad accesses and leaks.

   KILN_SEED and KILN_SEED_COUNT choose the mutations. KILN_CORPUS is a glob of other models.
   KILN_SAVE_MUTANT names a file that gets the model that failed. */
#include <ctype.h>
#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/tensor.h"
#include "base/text.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

enum { USUAL_SEED_COUNT = 3000, LONGEST_CHUNK = 24, MOST_INPUT_BYTES = 1 << 20 };

typedef struct mutant {
  random_source random;
  kiln_arena arena;
  uint64_t seed;
  const char *path;
  kiln_text content;
} mutant;

static size_t random_place(mutant *model) {
  return random_between(&model->random, 0, (int64_t)model->content.length - 1);
}

static size_t random_length(mutant *model, size_t place) {
  return random_between(&model->random, 1,
                        kiln_smaller(LONGEST_CHUNK, (int64_t)(model->content.length - place)));
}

static void replace(mutant *model, size_t place, size_t removed, const void *bytes, size_t added) {
  kiln_text old = model->content;
  removed = kiln_smaller((int64_t)removed, (int64_t)(old.length - place));
  model->content = (kiln_text){&model->arena};
  kiln_text_append(&model->content, old.bytes, place);
  kiln_text_append(&model->content, bytes, added);
  kiln_text_append(&model->content, old.bytes + place + removed, old.length - place - removed);
}

static int64_t awkward_number(mutant *model) {
  static const int64_t numbers[] = {
      0, 1, 2, 3, 7, 13, -1, -2, -9, INT32_MIN, (int64_t)1 << 41, INT64_MAX, INT64_MIN};
  return RANDOM_ITEM(&model->random, numbers);
}

/* In a protobuf, the small bytes are the sizes, axes, types and lengths. */
static void change_byte(mutant *model) {
  size_t place = random_place(model);
  while (isprint((unsigned char)model->content.bytes[place]) &&
         !random_one_in(&model->random, 16)) {
    place = random_place(model);
  }
  int64_t byte = random_one_in(&model->random, 4) ? (int64_t)random_bits(&model->random)
                 : random_one_in(&model->random, 2)
                     ? awkward_number(model)
                     : model->content.bytes[place] + random_between(&model->random, -2, 2);
  model->content.bytes[place] = (char)byte;
}

static void change_stored_number(mutant *model) {
  int64_t number = awkward_number(model);
  replace(model, random_place(model), sizeof number, &number, sizeof number);
}

static void change_written_number(mutant *model) {
  static const char digits[] = "0123456789";
  size_t place = random_place(model);
  place += strcspn(model->content.bytes + place, digits);
  const char *number = kiln_format(&model->arena, "%" PRId64, awkward_number(model));
  replace(model, place, strspn(model->content.bytes + place, digits), number, strlen(number));
}

/* Overwrites or inserts. */
static void copy_chunk(mutant *model) {
  size_t from = random_place(model);
  size_t length = random_length(model, from);
  size_t removed = random_one_in(&model->random, 2) ? length : 0;
  replace(model, random_place(model), removed, model->content.bytes + from, length);
}

static void cut_chunk(mutant *model) {
  size_t place = random_place(model);
  replace(model, place,
          random_one_in(&model->random, 4) ? model->content.length : random_length(model, place),
          "", 0);
}

static void mutate(mutant *model) {
  static void (*const for_text[])(mutant *) = {change_written_number,
                                               change_written_number,
                                               change_written_number,
                                               change_byte,
                                               copy_chunk,
                                               cut_chunk};
  static void (*const for_binary[])(mutant *) = {change_byte,          change_byte, change_byte,
                                                 change_byte,          change_byte, change_byte,
                                                 change_stored_number, copy_chunk,  cut_chunk};
  bool is_text = strlen(model->content.bytes) == model->content.length &&
                 isprint((unsigned char)model->content.bytes[0]);
  do {
    (is_text ? RANDOM_ITEM(&model->random, for_text)
             : RANDOM_ITEM(&model->random, for_binary))(model);
  } while (model->content.length > 0 && random_one_in(&model->random, 3));
}

/* False if the port is too large to feed. */
static bool make_input(mutant *model, const kiln_port *port, kiln_array *out_array) {
  int rank = port->rank >= 0 ? port->rank : 2;
  int64_t *shape = KILN_NEW_ARRAY(&model->arena, int64_t, rank);
  for (int axis = 0; axis < rank; axis++) {
    shape[axis] = port->rank >= 0 && port->shape[axis] >= 0 ? port->shape[axis] : 2;
  }
  kiln_tensor tensor;
  kiln_status *status = kiln_tensor_describe(port->dtype, rank, shape, &tensor);
  bool fits = status == NULL && kiln_tensor_bytes(&tensor) <= MOST_INPUT_BYTES;
  kiln_status_destroy(status);
  if (!fits) return false;
  char *data = kiln_arena_allocate(&model->arena, kiln_tensor_bytes(&tensor) + 1, 1);
  for (int64_t i = 0; i < kiln_tensor_count(&tensor); i++) {
    kiln_scalar element =
        kiln_scalar_of(port->dtype, (double)random_between(&model->random, -1, 2));
    kiln_scalar_store(port->dtype, element, data + i * kiln_dtype_bytes(port->dtype));
  }
  *out_array = (kiln_array){port->name, port->dtype, rank, shape, data};
  return true;
}

static kiln_status *run(mutant *model, kiln_session *session) {
  const kiln_signature *signature = kiln_session_signature(session, 0);
  kiln_array *inputs = KILN_NEW_ARRAY(&model->arena, kiln_array, signature->input_count);
  for (size_t i = 0; i < signature->input_count; i++) {
    if (!make_input(model, &signature->inputs[i], &inputs[i])) return NULL;
  }
  kiln_array **outputs = KILN_NEW_ARRAY(&model->arena, kiln_array *, signature->output_count);
  kiln_run_options options = {sizeof options, .timeout_seconds = 0.25};
  KILN_RETURN_IF_ERROR(
      kiln_session_run(session, &options, inputs, signature->input_count, outputs));
  for (size_t i = 0; i < signature->output_count; i++) {
    kiln_array_destroy(outputs[i]);
  }
  return NULL;
}

static kiln_status *load_and_run(mutant *model) {
  /* Compiling takes most of the time, so only some mutants get it. */
  const char *flags =
      random_one_in(&model->random, 8) ? "--enable_lazy_compilation=false" : "--auto_jit=-1";
  kiln_session_options options = {sizeof options, .threads = 1, .flags = flags};
  kiln_session *session;
  KILN_RETURN_IF_ERROR(kiln_session_create_from_bytes(model->content.bytes, model->content.length,
                                                      &options, &session));
  kiln_status *status = run(model, session);
  kiln_session_destroy(session);
  return status;
}

static void read_model(mutant *model, const char *path, uint64_t seed) {
  kiln_arena_release(&model->arena);
  *model = (mutant){.random = {seed}, .seed = seed, .path = path, .content = {&model->arena}};
  kiln_buffer *file;
  expect_success(kiln_buffer_map_file(path, &file));
  kiln_text_append(&model->content, file->data, file->bytes);
  kiln_buffer_release(file);
}

static mutant current;
static glob_t corpus;

/* As the teardown, this also runs after a crash. */
static int name_unfinished_mutant(void **state) {
  if (current.path == NULL) return 0;
  print_error("KILN_SEED=%" PRIu64 " mutates %s\n", current.seed, current.path);
  const char *copy_path = getenv("KILN_SAVE_MUTANT");
  FILE *copy = copy_path != NULL ? fopen(copy_path, "wb") : NULL;
  if (copy == NULL) return 0;
  fwrite(current.content.bytes, 1, current.content.length, copy);
  fclose(copy);
  return 0;
}

/* ASan calls this before it ends the process. */
__attribute__((visibility("default"))) void __asan_on_error(void) { /* NOLINT */
  name_unfinished_mutant(NULL);
}

static void the_corpus_is_valid(void **state) {
  for (size_t i = 0; i < corpus.gl_pathc && getenv("KILN_CORPUS") == NULL; i++) {
    read_model(&current, corpus.gl_pathv[i], 0);
    expect_success(load_and_run(&current));
  }
}

static void damaged_models_fail_cleanly(void **state) {
  seed_range seeds = chosen_seeds(USUAL_SEED_COUNT);
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    read_model(&current, corpus.gl_pathv[seed % corpus.gl_pathc], seed);
    mutate(&current);
    kiln_status *status = load_and_run(&current);
    if (status != NULL && kiln_status_code(status) == KILN_INTERNAL) expect_success(status);
    kiln_status_destroy(status);
  }
  current.path = NULL;
}

int main(void) {
  char own_path[] = __FILE__;
  const char *pattern = getenv("KILN_CORPUS");
  if (pattern == NULL) pattern = kiln_format(&current.arena, "%s/corpus/*", dirname(own_path));
  if (glob(pattern, 0, NULL, &corpus) != 0) return EXIT_FAILURE;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_corpus_is_valid),
      cmocka_unit_test_teardown(damaged_models_fail_cleanly, name_unfinished_mutant),
  };
  int outcome = cmocka_run_group_tests(tests, NULL, NULL);
  kiln_arena_release(&current.arena);
  globfree(&corpus);
  return outcome;
}
