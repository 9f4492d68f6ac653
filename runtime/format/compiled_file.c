#include "runtime/format/compiled_file.h"

#include <inttypes.h>

#include "base/digest.h"
#include "base/files/lfs.h"
#include "ops/code/library.h"
#include "ops/code/magic.h"
#include "runtime/format/records.h"

static uint64_t fingerprint(void) {
  kiln_digest digest = {0};
  kiln_digest_text(&digest, kiln_version());
  for (int op = KILN_NO_OP + 1; op < KILN_OP_LIMIT; op++) {
    kiln_digest_text(&digest, kiln_op_name((kiln_op)op));
  }
  for (const kiln_attribute_info *info = kiln_attribute_table; info->name != NULL; info++) {
    kiln_digest_text(&digest, info->name);
  }
  for (int i = 0; i < kiln_library_function_count; i++) {
    kiln_digest_text(&digest, kiln_library_functions[i].name);
  }
  for (int i = 0; i < KILN_FLAG_COUNT; i++) {
    kiln_digest_text(&digest, kiln_flag_at(i)->name);
  }
  return digest.low;
}

uint64_t kiln_table_checksum(const void *tables, size_t bytes) {
  kiln_digest digest = {0};
  kiln_digest_bytes(&digest, tables, bytes);
  return digest.low;
}

/* The tables are a list of sections, so that the reader can skip those of other targets. */
typedef struct section {
  const char *target_name;
  const void *records;
  size_t bytes;
} section;

typedef KILN_LIST(section) section_list;

static void transfer_section(kiln_codec *codec, void *record) {
  section *part = record;
  kiln_transfer_string(codec, &part->target_name);
  kiln_expect_intact(part->target_name != NULL);
  kiln_transfer_span(codec, &part->records, &part->bytes);
}

/* Writing */

static kiln_codec start_writing(kiln_arena *arena, kiln_weights_area *weights) {
  return (kiln_codec){.scratch = arena, .weights = weights, .output = {arena}, .numbers = {arena}};
}

kiln_piece_list kiln_encode_models(kiln_arena *arena, kiln_compiled_model *models, int count) {
  kiln_weights_area weights = {.offsets = {arena}};
  section_list sections = {0};
  for (int i = 0; i < count; i++) {
    kiln_codec codec = start_writing(arena, &weights);
    kiln_transfer_model(&codec, &models[i]);
    KILN_APPEND(arena, &sections,
                (section){models[i].target_name, codec.output.bytes, codec.output.length});
  }
  kiln_codec codec = start_writing(arena, NULL);
  KILN_TRANSFER_LIST(&codec, sections, transfer_section);
  kiln_piece padding = kiln_padding_after(sizeof(kiln_file_header) + codec.output.length);
  kiln_text_append(&codec.output, padding.data, padding.bytes);

  kiln_piece tables = {codec.output.bytes, codec.output.length};
  kiln_file_header *header = KILN_NEW(arena, kiln_file_header);
  *header = (kiln_file_header){.version = KILN_FORMAT_VERSION,
                               .fingerprint = fingerprint(),
                               .table_bytes = tables.bytes,
                               .weight_bytes = weights.bytes,
                               .checksum = kiln_table_checksum(tables.data, tables.bytes)};
  memcpy(header->magic, KILN_COMPILED_MAGIC, sizeof header->magic);
  kiln_piece_list pieces = {0};
  KILN_APPEND(arena, &pieces, (kiln_piece){header, sizeof *header});
  KILN_APPEND(arena, &pieces, tables);
  for (int i = 0; i < weights.pieces.count; i++) {
    KILN_APPEND(arena, &pieces, weights.pieces.items[i]);
  }
  return pieces;
}

/* Reading */

static kiln_file_header read_header(const kiln_buffer *file) {
  kiln_refuse_lfs_pointer(file, "it");
  kiln_file_header header = {0};
  size_t compared = file->bytes < sizeof header.magic ? file->bytes : sizeof header.magic;
  if (memcmp(file->data, KILN_COMPILED_MAGIC, compared) != 0) {
    kiln_raise(KILN_INVALID_MODEL, "it is not a compiled file");
  }
  if (file->bytes < sizeof header) kiln_raise(KILN_INVALID_MODEL, "it is cut short");
  memcpy(&header, file->data, sizeof header);
  if (header.version != KILN_FORMAT_VERSION) {
    kiln_raise(KILN_UNSUPPORTED,
               "it has format version %" PRIu64 ", and this Kiln reads version %d", header.version,
               KILN_FORMAT_VERSION);
  }
  if (header.fingerprint != fingerprint()) {
    kiln_raise(KILN_UNSUPPORTED, "it was compiled by another version of Kiln than this one, %s",
               kiln_version());
  }
  return header;
}

static void check_content(const kiln_buffer *file, const kiln_file_header *header) {
  size_t rest = file->bytes - sizeof *header;
  if (header->table_bytes > rest || header->weight_bytes > rest - header->table_bytes) {
    kiln_raise(KILN_INVALID_MODEL, "it is cut short after %zu bytes", file->bytes);
  }
  if (header->table_bytes + header->weight_bytes < rest) {
    kiln_raise(KILN_INVALID_MODEL, "it is damaged: it is longer than its header says");
  }
  if (kiln_table_checksum(file->data + sizeof *header, header->table_bytes) != header->checksum) {
    kiln_raise(KILN_INVALID_MODEL, "it is damaged: its tables and code fail their checksum");
  }
  kiln_expect_intact((sizeof *header + header->table_bytes) % KILN_ALIGNMENT == 0);
}

/* Later descriptions are better. */
static const section *best_section(kiln_arena *arena, const section_list *sections,
                                   kiln_features features) {
  const section *best = NULL;
  for (int i = 0; kiln_target_at(i) != NULL; i++) {
    const kiln_target *target = kiln_target_at(i);
    for (int j = 0; (target->features & ~features) == 0 && j < sections->count; j++) {
      if (strcmp(sections->items[j].target_name, target->name) == 0) best = &sections->items[j];
    }
  }
  if (best != NULL) return best;
  kiln_text names = {arena};
  for (int i = 0; i < sections->count; i++) {
    kiln_text_print(&names, "%s%s", i == 0 ? "" : ", ", sections->items[i].target_name);
  }
  kiln_raise(KILN_UNSUPPORTED, "it was compiled for %s, which this CPU cannot run",
             kiln_text_string(&names));
}

kiln_compiled_model kiln_decode_model(kiln_arena *arena, kiln_buffer *file,
                                      kiln_features features) {
  kiln_file_header header = read_header(file);
  check_content(file, &header);
  char *tables = file->data + sizeof header;
  kiln_weights_area weights = {header.weight_bytes, file, tables + header.table_bytes};
  kiln_codec codec = {.is_reading = true,
                      .arena = arena,
                      .scratch = kiln_arena_within(arena),
                      .weights = &weights,
                      .input = tables,
                      .input_bytes = header.table_bytes};
  section_list sections = {0};
  KILN_TRANSFER_LIST(&codec, sections, transfer_section);

  const section *best = best_section(arena, &sections, features);
  codec.input = best->records;
  codec.input_bytes = best->bytes;
  kiln_compiled_model model = {best->target_name};
  kiln_transfer_model(&codec, &model);
  kiln_expect_intact(codec.input_bytes == 0);
  kiln_arena_release(codec.scratch);
  model.tier->kept_bytes = arena->bytes + file->bytes;
  return model;
}
