/* Linked into a test, this sends its sessions through a compiled file, and their runs to serve.c.
   KILN_SERVE is the command for that, and KILN_SERVE_TARGET the file's target. The test may have
   one session at a time. */
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/memory/array.h"
#include "tests/fuzz/allocators.h"
#include "tests/standalone/wire.h"
#include "tests/support/session.h"

WRAP(kiln_session_create_from_bytes);
WRAP(kiln_session_run);
WRAP(kiln_session_destroy);

static struct {
  kiln_arena arena;
  kiln_session *local; /* It only describes the model. */
  char *folder;
  pid_t process;
  FILE *requests;
  FILE *answers;
} server;

static void start_server(const char *command) {
  int ends[2];
  assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
  server.process = fork();
  if (server.process == 0) {
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(EXIT_FAILURE);
  }
  close(ends[1]);
  server.requests = fdopen(ends[0], "w");
  server.answers = fdopen(dup(ends[0]), "r");
}

kiln_status *__wrap_kiln_session_create_from_bytes(const void *bytes, size_t byte_count,
                                                   const kiln_session_options *options,
                                                   kiln_session **out_session) {
  kiln_arena *arena = &server.arena;
  kiln_session_options changed = *options;
  changed.flags = "--auto_jit=-1";
  KILN_RETURN_IF_ERROR(
      __real_kiln_session_create_from_bytes(bytes, byte_count, &changed, &server.local));
  *out_session = server.local;
  server.folder = make_test_folder();
  changed.flags =
      kiln_format(arena, "%s --target_cpu=%s", options->flags, getenv("KILN_SERVE_TARGET"));
  const char *model = kiln_format(arena, "%.*s", (int)byte_count, (const char *)bytes);
  const char *path = compile_in(arena, server.folder, model, changed);
  start_server(kiln_format(arena, "exec %s %s %zu", getenv("KILN_SERVE"), path, options->threads));
  return NULL;
}

kiln_status *__wrap_kiln_session_run(kiln_session *session, const kiln_run_options *options,
                                     const kiln_array *inputs, size_t input_count,
                                     kiln_array **out_outputs) {
  fputc(RUN_REQUEST, server.requests);
  for (size_t i = 0; i < input_count; i++) {
    send_array(server.requests, &inputs[i]);
  }
  fflush(server.requests);
  if (ungetc(fgetc(server.answers), server.answers) == EOF) {
    return kiln_error(KILN_INTERNAL, "the server has ended");
  }
  const kiln_signature *signature = kiln_session_signature(session, 0);
  for (size_t i = 0; i < signature->output_count; i++) {
    kiln_array received = receive_array(server.answers);
    kiln_tensor view;
    kiln_tensor copy;
    expect_success(kiln_array_view(&received, &view));
    expect_success(kiln_tensor_duplicate(&view, &copy));
    expect_success(kiln_array_adopt(signature->outputs[i].name, &copy, &out_outputs[i]));
    free_received(&received);
  }
  return NULL;
}

void __wrap_kiln_session_destroy(kiln_session *session) {
  bool is_served = session != NULL && session == server.local;
  __real_kiln_session_destroy(session);
  if (!is_served) return;
  if (server.requests != NULL) {
    fclose(server.requests);
    fclose(server.answers);
    waitpid(server.process, NULL, 0);
  }
  remove_test_folder(server.folder);
  kiln_arena_release(&server.arena);
  server = (__typeof__(server)){0};
}
