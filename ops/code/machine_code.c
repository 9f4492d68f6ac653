#include "ops/code/machine_code.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "ops/code/library.h"

static kiln_status *damaged(void) {
  return kiln_error(KILN_INVALID_MODEL, "a kernel's machine code is damaged");
}

static kiln_status *bind_imports(kiln_code_header *header, size_t bytes) {
  size_t room = (bytes - sizeof *header) / sizeof *header->imports;
  if (header->import_count > room || header->entry_offset >= bytes) return damaged();
  for (uint32_t i = 0; i < header->import_count; i++) {
    if (header->imports[i] >= (uint64_t)kiln_library_function_count) return damaged();
    header->imports[i] = (uintptr_t)kiln_library_functions[header->imports[i]].address;
  }
  return NULL;
}

static kiln_status *make_executable(char *pages, size_t bytes) {
  __builtin___clear_cache(pages, pages + bytes);
  if (mprotect(pages, bytes, PROT_READ | PROT_EXEC) == 0) return NULL;
  return kiln_error(errno == ENOMEM ? KILN_OUT_OF_MEMORY : KILN_UNSUPPORTED,
                    "cannot make a kernel's memory executable: %s", strerror(errno));
}

kiln_status *kiln_load_code(const void *code, size_t bytes, kiln_loaded_code *out_loaded) {
  if (bytes < sizeof(kiln_code_header)) return damaged();
  char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return kiln_out_of_memory();
  kiln_code_header *header = memcpy(pages, code, bytes);
  kiln_status *status = bind_imports(header, bytes);
  if (status == NULL) status = make_executable(pages, bytes);
  if (status != NULL) {
    munmap(pages, bytes);
    return status;
  }
  *out_loaded =
      (kiln_loaded_code){(kiln_kernel_entry *)(pages + header->entry_offset), pages, bytes};
  return NULL;
}

void kiln_unload_code(const kiln_loaded_code *loaded) {
  if (loaded->pages != NULL) munmap(loaded->pages, loaded->bytes);
}
