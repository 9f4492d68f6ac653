/* Serves runs of a compiled file over its standard input and output, in the form of wire.h. It uses
   only kiln.h and the small runtime, so it also builds for another processor.

   serve FILE THREADS [FLAGS] */
#include "wire.h"

static void stop_if_failed(kiln_status *status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", kiln_status_message(status));
  exit(EXIT_FAILURE);
}

static void serve_run(kiln_session *session, const kiln_signature *signature) {
  kiln_array *inputs = calloc(signature->input_count + 1, sizeof *inputs);
  kiln_array **outputs = (kiln_array **)calloc(signature->output_count + 1, sizeof *outputs);
  for (size_t i = 0; i < signature->input_count; i++) {
    inputs[i] = receive_array(stdin);
  }
  stop_if_failed(kiln_session_run(session, NULL, inputs, signature->input_count, outputs));
  for (size_t i = 0; i < signature->output_count; i++) {
    send_array(stdout, outputs[i]);
    kiln_array_destroy(outputs[i]);
  }
  fflush(stdout);
  for (size_t i = 0; i < signature->input_count; i++) {
    free_received(&inputs[i]);
  }
  free((void *)outputs);
  free(inputs);
}

int main(int argc, char **argv) {
  kiln_session_options options = {sizeof options, .threads = strtoul(argv[2], NULL, 10),
                                  .flags = argv[3]};
  kiln_session *session;
  stop_if_failed(kiln_session_load_compiled(argv[1], &options, &session));
  while (getchar() == RUN_REQUEST) {
    serve_run(session, kiln_session_signature(session, 0));
  }
  kiln_session_destroy(session);
  return EXIT_SUCCESS;
}
