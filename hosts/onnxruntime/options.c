#include "hosts/onnxruntime/options.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* ONNX Runtime keeps a provider's options among the session's, under its name in lower case. */
static const char PREFIX[] = "ep." PROVIDER_NAME ".";

static void print_quoted(FILE *stream, const char *text) {
  fputc('"', stream);
  for (; *text != '\0'; text++) {
    if (*text == '"' || *text == '\\') fputc('\\', stream);
    fputc(*text, stream);
  }
  fputc('"', stream);
}

static bool spell_flags(const OrtApi *api, const OrtKeyValuePairs *entries, char **out_flags) {
  const char *const *keys;
  const char *const *values;
  size_t count;
  api->GetKeyValuePairs(entries, &keys, &values, &count);
  size_t length;
  FILE *stream = open_memstream(out_flags, &length);
  if (stream == NULL) return false;
  for (size_t i = 0; i < count; i++) {
    if (strncasecmp(keys[i], PREFIX, strlen(PREFIX)) != 0) continue;
    fputs(" --", stream);
    print_quoted(stream, keys[i] + strlen(PREFIX));
    fputc('=', stream);
    print_quoted(stream, values[i]);
  }
  bool is_whole = !ferror(stream);
  return fclose(stream) == 0 && is_whole;
}

/* A group that fails to load only stays with the host, so a bad flag would go unnoticed there. */
static kiln_status *try_flags(const char *flags) {
  static const char model[] = "kiln 1\nentry main {\n%x = input f32[]\nreturn %x\n}\n";
  kiln_session_options options = {.struct_size = sizeof options, .flags = flags};
  kiln_session *session = NULL;
  kiln_status *status = kiln_session_create_from_bytes(model, strlen(model), &options, &session);
  kiln_session_destroy(session);
  return status;
}

OrtStatus *read_flags(const OrtApi *api, const OrtSessionOptions *options, char **out_flags) {
  OrtKeyValuePairs *entries;
  RETURN_IF_ERROR(api->GetSessionOptionsConfigEntries(options, &entries));
  bool is_spelled = spell_flags(api, entries, out_flags);
  api->ReleaseKeyValuePairs(entries);
  return is_spelled ? host_status(api, try_flags(*out_flags)) : host_out_of_memory(api);
}
