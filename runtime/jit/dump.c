#include "runtime/jit/dump.h"

#include <sys/stat.h>

#include "base/files/atomic_write.h"
#include "codegen/codegen.h"
#include "graph/text/text.h"

static void write_text(kiln_arena *arena, const kiln_flags *flags, const char *stem,
                       const char *extension, const char *text) {
  kiln_raise_if_error(kiln_create_folder(flags->dump_to, ACCESSPERMS));
  const char *path = kiln_format(arena, "%s/%s.%s", flags->dump_to, stem, extension);
  kiln_piece piece = {text, strlen(text)};
  kiln_raise_if_error(kiln_replace_file(path, &piece, 1, DEFFILEMODE));
}

void kiln_dump_graph(kiln_module *module, const kiln_flags *flags, const char *phase) {
  if (*flags->dump_to == '\0') return;
  kiln_text text = {&module->scratch};
  kiln_print_module_abridged(&text, module);
  write_text(text.arena, flags, phase, "kiln", kiln_text_string(&text));
}

void kiln_dump_kernel(kiln_module *module, const kiln_flags *flags, const kiln_target *processor,
                      const kiln_loop_kernel *kernel, int number) {
  if (*flags->dump_to == '\0') return;
  kiln_arena *arena = &module->scratch;
  const char *stem = kiln_format(arena, "kernel-%03d-%s", number, kiln_loop_kernel_name(kernel));
  write_text(arena, flags, stem, "loop", kiln_loop_kernel_text(kernel));

  /* The kernel may come from a cache, so it is compiled here for its LLVM IR alone. */
  kiln_buffer *text;
  kiln_raise_if_error(kiln_codegen_compile(processor, kernel, KILN_LLVM_IR, &text));
  kiln_buffer_release_with(arena, text);
  const char *llvm_text = kiln_format(arena, "%.*s", (int)text->bytes, text->data);
  write_text(arena, flags, stem, "ll", llvm_text);
}
