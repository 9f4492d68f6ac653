/* Links one of LLVM's ELF objects into the form of ops/code/machine_code.h: the header and its
   imports, a stub that jumps through each import, and then the object's sections. */
#include <elf.h>
#include <string.h>

#include "base/integer.h"
#include "codegen/instruction_set.h"
#include "ops/code/library.h"
#include "ops/code/machine_code.h"

typedef struct linker {
  kiln_arena arena;
  const kiln_instruction_set *set;
  const char *object;
  const Elf64_Shdr *sections;
  int section_count;
  const Elf64_Sym *symbols;
  int symbol_count;
  const char *names;
  int import_count;
  /* Offsets in the code. A section that is left out has 0. */
  int64_t *section_offsets;
  int64_t *symbol_offsets;
  kiln_buffer *code;
} linker;

static void read_tables(linker *state) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)state->object;
  state->sections = (const Elf64_Shdr *)(state->object + header->e_shoff);
  state->section_count = header->e_shnum;
  for (int i = 0; i < state->section_count; i++) {
    const Elf64_Shdr *section = &state->sections[i];
    if (section->sh_type != SHT_SYMTAB) continue;
    state->symbols = (const Elf64_Sym *)(state->object + section->sh_offset);
    state->symbol_count = (int)(section->sh_size / sizeof(Elf64_Sym));
    state->names = state->object + state->sections[section->sh_link].sh_offset;
  }
  state->section_offsets = KILN_NEW_ARRAY(&state->arena, int64_t, state->section_count);
  state->symbol_offsets = KILN_NEW_ARRAY(&state->arena, int64_t, state->symbol_count);
}

static bool is_import(const Elf64_Sym *symbol) {
  return symbol->st_shndx == SHN_UNDEF && symbol->st_name != 0;
}

static int64_t offset_of_import(int64_t position) {
  return (int64_t)sizeof(kiln_code_header) + position * (int64_t)sizeof(uint64_t);
}

static int64_t offset_of_stub(const linker *state, int64_t position) {
  return offset_of_import(state->import_count) + position * KILN_STUB_BYTES;
}

/* Returns the length of the code. */
static int64_t lay_out(linker *state) {
  for (int i = 0; i < state->symbol_count; i++) {
    state->import_count += is_import(&state->symbols[i]);
  }
  int64_t end = offset_of_stub(state, state->import_count);
  for (int i = 0; i < state->section_count; i++) {
    const Elf64_Shdr *section = &state->sections[i];
    if (section->sh_type != SHT_PROGBITS || (section->sh_flags & SHF_ALLOC) == 0) continue;
    int64_t alignment = kiln_larger((int64_t)section->sh_addralign, KILN_ALIGNMENT);
    state->section_offsets[i] = kiln_round_up(end, alignment);
    end = state->section_offsets[i] + (int64_t)section->sh_size;
  }
  return end;
}

static void copy_sections(const linker *state) {
  memset(state->code->data, 0, state->code->bytes);
  for (int i = 0; i < state->section_count; i++) {
    const Elf64_Shdr *section = &state->sections[i];
    if (state->section_offsets[i] == 0) continue;
    memcpy(state->code->data + state->section_offsets[i], state->object + section->sh_offset,
           section->sh_size);
  }
}

static int find_library_function(const char *name) {
  for (int i = 0; i < kiln_library_function_count; i++) {
    if (strcmp(kiln_library_functions[i].name, name) == 0) return i;
  }
  kiln_raise(KILN_INTERNAL, "a kernel calls %s, which the runtime lacks", name);
}

/* Returns the offset of its stub. */
static int64_t add_import(const linker *state, const char *name) {
  kiln_code_header *header = (kiln_code_header *)state->code->data;
  int64_t position = header->import_count++;
  header->imports[position] = find_library_function(name);
  int64_t stub = offset_of_stub(state, position);
  state->set->write_stub(state->code->data + stub, offset_of_import(position) - stub);
  return stub;
}

static void resolve_symbols(const linker *state) {
  kiln_code_header *header = (kiln_code_header *)state->code->data;
  for (int i = 0; i < state->symbol_count; i++) {
    const Elf64_Sym *symbol = &state->symbols[i];
    const char *name = state->names + symbol->st_name;
    if (is_import(symbol)) {
      state->symbol_offsets[i] = add_import(state, name);
    } else if (symbol->st_shndx < state->section_count) {
      int64_t section = state->section_offsets[symbol->st_shndx];
      state->symbol_offsets[i] = section == 0 ? 0 : section + (int64_t)symbol->st_value;
    }
    if (strcmp(name, KILN_ENTRY_SYMBOL) == 0) header->entry_offset = state->symbol_offsets[i];
  }
}

static void apply_relocations(const linker *state, const Elf64_Shdr *section) {
  int64_t start = state->section_offsets[section->sh_info];
  const Elf64_Rela *rows = (const Elf64_Rela *)(state->object + section->sh_offset);
  for (size_t i = 0; start != 0 && i < section->sh_size / sizeof *rows; i++) {
    int64_t symbol = state->symbol_offsets[ELF64_R_SYM(rows[i].r_info)];
    kiln_relocation relocation = {ELF64_R_TYPE(rows[i].r_info), start + (int64_t)rows[i].r_offset,
                                  symbol + rows[i].r_addend};
    if (symbol == 0 || !state->set->relocate(state->code->data + relocation.place, relocation)) {
      kiln_raise(KILN_INTERNAL, "cannot link a kernel's relocation of type %u", relocation.type);
    }
  }
}

static void link_object(void *context) {
  linker *state = context;
  read_tables(state);
  kiln_raise_if_error(kiln_buffer_create(lay_out(state), &state->code));
  kiln_buffer_release_with(&state->arena, state->code);
  copy_sections(state);
  resolve_symbols(state);
  for (int i = 0; i < state->section_count; i++) {
    if (state->sections[i].sh_type == SHT_RELA) apply_relocations(state, &state->sections[i]);
  }
}

kiln_status *kiln_link_object(const kiln_target *processor, const kiln_buffer *object,
                              kiln_buffer **out_code) {
  linker state = {.set = kiln_instruction_set_of(processor), .object = object->data};
  kiln_status *status = kiln_attempt(link_object, &state);
  if (status == NULL) *out_code = kiln_buffer_retain(state.code);
  kiln_arena_release(&state.arena);
  return status;
}
