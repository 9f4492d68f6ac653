/* What is done with an input. It may give any error but an internal one. */
#include <stdio.h>
#include <stdlib.h>

#include "base/flags/flags.h"
#include "base/tensor/tensor.h"
#include "hosts/cli/arrays/npy.h"
#include "hosts/cli/arrays/npz.h"
#include "runtime/format/compiled_file.h"
#include "tests/fuzz/fuzzer.h"

/* Compiling takes most of the time, so only some models get it. */
enum { COMPILATION_ODDS = 4, MAX_INPUT_BYTES = 1 << 18, MAX_SIGNATURES = 4, UNDECLARED_RANK = 2 };

static const double TIMEOUT_SECONDS = 0.05;

/* Consumes the status. */
static bool succeeds(kiln_status *status) {
  if (kiln_status_code(status) == KILN_INTERNAL) {
    fprintf(stderr, "internal error: %s\n", kiln_status_message(status));
    abort();
  }
  bool is_success = status == NULL;
  kiln_status_destroy(status);
  return is_success;
}

/* Models */

/* Mostly ones that are valid as indices, axes and counts. */
static void fill_input(trial *test, const kiln_tensor *tensor) {
  static const char *const TEXTS[] = {"", "a", "b", "7", "a text that is no key"};
  bool is_wild = random_one_in(&test->random, 4);
  size_t width = kiln_dtype_bytes(tensor->dtype);
  for (int64_t i = 0; i < kiln_tensor_count(tensor); i++) {
    int64_t number = is_wild ? awkward_number(&test->random, 0) : random_bits(&test->random) % 2;
    kiln_scalar element = kiln_scalar_of(tensor->dtype, (double)number);
    if (tensor->dtype == KILN_STRING) {
      ((const char **)tensor->data)[i] = RANDOM_ITEM(&test->random, TEXTS);
    } else {
      kiln_scalar_store(tensor->dtype, element, (char *)tensor->data + i * width);
    }
  }
}

/* False if the port is too large to fill. */
static bool make_input(trial *test, const kiln_port *port, int64_t free_size, kiln_array *out) {
  int rank = port->rank >= 0 ? port->rank : UNDECLARED_RANK;
  int64_t *shape = KILN_NEW_ARRAY(&test->arena, int64_t, rank);
  for (int axis = 0; axis < rank; axis++) {
    shape[axis] = port->rank >= 0 && port->shape[axis] >= 0 ? port->shape[axis] : free_size;
  }
  kiln_tensor tensor;
  if (!succeeds(kiln_tensor_describe(port->dtype, rank, shape, &tensor))) return false;
  if (kiln_tensor_bytes(&tensor) > MAX_INPUT_BYTES) return false;
  tensor.data = kiln_arena_allocate(&test->arena, kiln_tensor_bytes(&tensor), 1);
  fill_input(test, &tensor);
  *out = (kiln_array){port->name, port->dtype, rank, shape, tensor.data};
  return true;
}

static void run(trial *test, kiln_session *session, const kiln_signature *signature) {
  static const int64_t FREE_SIZES[] = {0, 1, 1, 2, 2, 3, 3, 4, 7, 9, 17, 33};
  int64_t free_size = RANDOM_ITEM(&test->random, FREE_SIZES);
  kiln_array *inputs = KILN_NEW_ARRAY(&test->arena, kiln_array, signature->input_count);
  for (size_t i = 0; i < signature->input_count; i++) {
    if (!make_input(test, &signature->inputs[i], free_size, &inputs[i])) return;
  }
  kiln_array **outputs = KILN_NEW_ARRAY(&test->arena, kiln_array *, signature->output_count);
  kiln_run_options options = {sizeof options, signature->name, .timeout_seconds = TIMEOUT_SECONDS};
  if (!succeeds(kiln_session_run(session, &options, inputs, signature->input_count, outputs))) {
    return;
  }
  for (size_t i = 0; i < signature->output_count; i++) {
    kiln_array_destroy(outputs[i]);
  }
}

static const char *choose_flags(trial *test) {
  static const char *const VARIANTS[] = {"",
                                         "",
                                         "",
                                         "--target_cpu=avx512",
                                         "--target_cpu=generic",
                                         "--weights=int4",
                                         "--fast_math --space_to_depth",
                                         "--disable_constant_folding",
                                         "--max_cluster_size=2"};
  if (!random_one_in(&test->random, COMPILATION_ODDS)) return "--verify_ir --auto_jit=-1";
  return kiln_format(&test->arena, "--verify_ir --enable_lazy_compilation=false %s",
                     RANDOM_ITEM(&test->random, VARIANTS));
}

/* NULL if it fails. Now and then, one of its allocations does. */
static kiln_session *load(trial *test) {
  enum { FAILURE_ODDS = 16, LATEST_FAILURE = 2000 };
  kiln_session_options options = {sizeof options, .threads = 1, .flags = choose_flags(test)};
  if (random_one_in(&test->random, FAILURE_ODDS)) {
    fail_allocations(random_between(&test->random, 0, LATEST_FAILURE), 1);
  }
  kiln_session *session;
  kiln_status *status = kiln_session_create("served/model", &options, &session);
  allow_allocations();
  return succeeds(status) ? session : NULL;
}

void try_model(trial *test) {
  kiln_session *session = load(test);
  if (session == NULL) return;
  for (size_t i = 0; i < MAX_SIGNATURES && kiln_session_signature(session, i) != NULL; i++) {
    for (fence_side side = FENCE_AFTER; side <= FENCE_BEFORE; side++) {
      choose_fence_side(side);
      run(test, session, kiln_session_signature(session, i));
    }
  }
  char *report = NULL;
  succeeds(kiln_session_report(session, KILN_REPORT_GRAPH, &report));
  free(report);
  kiln_session_destroy(session);
}

/* Compiled files. They are only read, since their code could do anything. */

/* A true header would stop every mutant, so it is made to fit once the mutant has met it. */
static void mend_header(const kiln_buffer *file) {
  kiln_file_header *header = (kiln_file_header *)file->data;
  if (file->bytes < sizeof *header) return;
  size_t rest = file->bytes - sizeof *header;
  if (header->table_bytes > rest) header->table_bytes = rest;
  header->weight_bytes = rest - header->table_bytes;
  header->checksum = kiln_table_checksum(header + 1, header->table_bytes);
}

typedef struct decoding {
  kiln_arena *arena;
  kiln_buffer *file;
} decoding;

static void decode(void *context) {
  const decoding *job = context;
  kiln_decode_model(job->arena, job->file, kiln_cpu_features());
}

void try_compiled(trial *test) {
  decoding job = {&test->arena};
  if (!succeeds(kiln_buffer_map_file("served/compiled", &job.file))) return;
  kiln_buffer_release_with(&test->arena, job.file);
  if (succeeds(kiln_attempt(decode, &job))) return;
  mend_header(job.file);
  succeeds(kiln_attempt(decode, &job));
}

/* Saved variables */

void try_safetensors(trial *test) {
  static const char MODEL[] =
      "variable total = f32[2]{1, 2}\n"
      "variable seen = bool[1,2]{0}\n"
      "%total = variable name=total\n"
      "%seen = variable name=seen\n"
      "%old = read %total : f32[n]\n"
      "%mask = read %seen : bool[a,b]\n"
      "%new = neg %old\n"
      "%flipped = not %mask\n"
      "%0 = assign %total, %new\n"
      "%1 = assign %seen, %flipped\n"
      "return %new, %flipped\n";
  kiln_session_options options = {sizeof options, .threads = 1,
                                  .flags = "--verify_ir --auto_jit=-1"};
  kiln_session *session;
  if (kiln_session_create_from_bytes(MODEL, sizeof MODEL - 1, &options, &session) != NULL) abort();
  if (succeeds(kiln_session_load_variables(session, "served/variables"))) {
    run(test, session, kiln_session_signature(session, 0));
  }
  kiln_session_destroy(session);
}

/* The command's arrays */

void try_npy(trial *test) {
  kiln_array array;
  char *complaint = parse_npy((byte_span){test->input.data, test->input.bytes}, "x", &array);
  if (complaint == NULL) free_array(&array);
  free(complaint);
}

void try_npz(trial *test) {
  byte_span file = {test->input.data, test->input.bytes};
  npz_listing listing;
  free(list_npz(file, &listing));
  for (size_t i = 0; i < listing.count; i++) {
    kiln_array array;
    char *complaint = read_npz_entry(&listing, &listing.entries[i], &array);
    if (complaint == NULL) free_array(&array);
    free(complaint);
  }
  free_npz_listing(&listing);
}

/* Flags. They are only parsed, since some of them name folders to write to. */

static void parse_flag_file(void *context) {
  trial *test = context;
  kiln_flags flags = kiln_flags_default(&test->arena);
  kiln_flags_parse(&test->arena, "served/flags", &flags);
}

void try_flags(trial *test) {
  succeeds(kiln_attempt(parse_flag_file, test));
}
