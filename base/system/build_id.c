#include "base/system/build_id.h"

#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "base/integer.h"

static kiln_build_id own_id;

static bool holds(const struct dl_phdr_info *object, const void *address) {
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    uintptr_t offset = (uintptr_t)address - (object->dlpi_addr + segment->p_vaddr);
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) return true;
  }
  return false;
}

/* A note is a header, its owner's name and its content. The content and the next note start at
   multiples of 4 bytes, or of 8 in a segment that is aligned so. */
static void search_notes(const char *notes, const Elf64_Phdr *segment) {
  int64_t alignment = segment->p_align == sizeof(uint64_t) ? sizeof(uint64_t) : sizeof(uint32_t);
  Elf64_Nhdr header;
  for (size_t start = 0; start + sizeof header <= segment->p_memsz;) {
    memcpy(&header, notes + start, sizeof header);
    size_t name = start + sizeof header;
    size_t content = kiln_round_up((int64_t)(name + header.n_namesz), alignment);
    if (content + header.n_descsz > segment->p_memsz) return;
    bool is_gnu = header.n_namesz == sizeof ELF_NOTE_GNU &&
                  memcmp(notes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0;
    if (is_gnu && header.n_type == NT_GNU_BUILD_ID) {
      own_id = (kiln_build_id){notes + content, header.n_descsz};
    }
    start = kiln_round_up((int64_t)(content + header.n_descsz), alignment);
  }
}

static int search_object(struct dl_phdr_info *object, size_t info_bytes, void *context) {
  if (!holds(object, &own_id)) return 0;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_NOTE) continue;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers. */
    search_notes((const char *)(object->dlpi_addr + segment->p_vaddr), segment);
  }
  return 1;
}

static void find_own_id(void) {
  dl_iterate_phdr(search_object, NULL);
}

kiln_build_id kiln_own_build_id(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_own_id);
  return own_id;
}
