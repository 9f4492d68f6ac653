/* Runs a model that maps f32[rows, 3] to an f32 array, such as softmax.kiln beside this file.

     cc run_model.c -lkiln -o run_model && ./run_model softmax.kiln */
#include <stdio.h>
#include <stdlib.h>

#include "kiln/kiln.h"

enum { ROWS = 2, COLUMNS = 3 };

static void print_array(const kiln_array *array) {
  int64_t count = 1;
  for (int axis = 0; axis < array->rank; axis++) {
    count *= array->shape[axis];
  }
  printf("%s:", array->name);
  for (int64_t i = 0; i < count; i++) {
    printf(" %.3f", ((const float *)array->data)[i]);
  }
  putchar('\n');
}

static kiln_status *run(kiln_session *session) {
  const kiln_signature *signature = kiln_session_signature(session, 0);
  const kiln_run_options only_first_output = {.struct_size = sizeof(kiln_run_options),
                                              .outputs = &signature->outputs[0].name,
                                              .output_count = 1};
  const float values[ROWS][COLUMNS] = {{1, 2, 3}, {0, 0, 0}};
  const int64_t shape[] = {ROWS, COLUMNS};
  const kiln_array input = {.dtype = KILN_F32, .rank = 2, .shape = shape, .data = values};

  kiln_array *output = NULL;
  kiln_status *status = kiln_session_run(session, &only_first_output, &input, 1, &output);
  if (status == NULL && output->dtype == KILN_F32) print_array(output);
  kiln_array_destroy(output);
  return status;
}

int main(int argument_count, char **arguments) {
  if (argument_count != 2) {
    fputs("usage: run_model MODEL\n", stderr);
    return EXIT_FAILURE;
  }
  kiln_session *session = NULL;
  kiln_status *status = kiln_session_create(arguments[1], NULL, &session);
  if (status == NULL) status = run(session);
  kiln_session_destroy(session);
  if (status == NULL) return EXIT_SUCCESS;

  fprintf(stderr, "%s\n", kiln_status_message(status));
  kiln_status_destroy(status);
  return EXIT_FAILURE;
}
