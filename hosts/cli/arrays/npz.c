/* A .npz file is a zip archive of .npy files: each member after a header of its own, then a
   directory of them, then a record that says where the directory is. A number that is too large
   for its field is all ones there, and stands in a wide form elsewhere. */
#include "hosts/cli/arrays/npz.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "hosts/cli/support/support.h"

static const char SUFFIX[] = ".npy";

enum {
  END_SIGNATURE = 0x06054b50,
  LOCATOR_SIGNATURE = 0x07064b50,
  ENTRY_SIGNATURE = 0x02014b50,
  WIDE_NUMBERS_TAG = 1,
  IS_ENCRYPTED = 1,
  STORED = 0,
  MAX_DEFLATE_RATIO = 1032,
};

#pragma pack(push, 1)

typedef struct end_record {
  uint32_t signature;
  uint16_t disks[2], entry_counts[2];
  uint32_t directory_bytes, directory_offset;
  uint16_t comment_bytes;
} end_record;

/* In a large archive this comes just before the end record, and leads to the next. */
typedef struct wide_locator {
  uint32_t signature, disk;
  uint64_t offset;
  uint32_t disk_count;
} wide_locator;

typedef struct wide_end_record {
  uint32_t signature;
  uint64_t own_bytes;
  uint16_t versions[2];
  uint32_t disks[2];
  uint64_t entry_counts[2], directory_bytes, directory_offset;
} wide_end_record;

typedef struct directory_entry {
  uint32_t signature;
  uint16_t versions[2], flags, method;
  uint32_t time, checksum, packed_bytes, bytes;
  uint16_t name_bytes, extra_bytes, comment_bytes, disk, internal_attributes;
  uint32_t external_attributes, offset;
} directory_entry;

typedef struct member_header {
  uint32_t signature;
  uint16_t version, flags, method;
  uint32_t time, checksum, packed_bytes, bytes;
  uint16_t name_bytes, extra_bytes;
} member_header;

typedef struct extra_header {
  uint16_t tag, bytes;
} extra_header;

#pragma pack(pop)

typedef struct member {
  directory_entry entry;
  byte_span name, extras;
  uint64_t bytes, packed_bytes, offset;
} member;

static char *damaged(void) {
  return format_text("the archive is cut short or damaged");
}

/* `out_taken` may be NULL. */
static char *take(byte_span *source, uint64_t bytes, byte_span *out_taken) {
  if (bytes > source->bytes) return damaged();
  if (out_taken != NULL) *out_taken = (byte_span){source->data, bytes};
  *source = (byte_span){source->data + bytes, source->bytes - bytes};
  return NULL;
}

static char *take_record(byte_span *source, void *record, size_t bytes) {
  const uint8_t *start = source->data;
  RETURN_IF_COMPLAINT(take(source, bytes, NULL));
  memcpy(record, start, bytes);
  return NULL;
}

/* The directory */

/* A comment of any length may follow the end record. */
static char *find_end(byte_span file, end_record *out_end, size_t *out_offset) {
  for (size_t stop = file.bytes; stop >= sizeof *out_end; stop--) {
    *out_offset = stop - sizeof *out_end;
    memcpy(out_end, file.data + *out_offset, sizeof *out_end);
    if (out_end->signature == END_SIGNATURE) return NULL;
  }
  return damaged();
}

static char *find_directory(byte_span file, byte_span *out_directory) {
  end_record end = {0};
  size_t end_offset = 0;
  RETURN_IF_COMPLAINT(find_end(file, &end, &end_offset));
  wide_end_record wide = {.directory_bytes = end.directory_bytes,
                          .directory_offset = end.directory_offset};
  wide_locator locator = {0};
  if (end_offset >= sizeof locator) {
    memcpy(&locator, file.data + end_offset - sizeof locator, sizeof locator);
  }
  if (locator.signature == LOCATOR_SIGNATURE) {
    byte_span rest = file;
    RETURN_IF_COMPLAINT(take(&rest, locator.offset, NULL));
    RETURN_IF_COMPLAINT(take_record(&rest, &wide, sizeof wide));
  }
  RETURN_IF_COMPLAINT(take(&file, wide.directory_offset, NULL));
  return take(&file, wide.directory_bytes, out_directory);
}

static char *widen_numbers(member *item) {
  byte_span extras = item->extras;
  uint64_t *const numbers[] = {&item->bytes, &item->packed_bytes, &item->offset};
  while (extras.bytes > 0) {
    extra_header header = {0};
    byte_span content = {0};
    RETURN_IF_COMPLAINT(take_record(&extras, &header, sizeof header));
    RETURN_IF_COMPLAINT(take(&extras, header.bytes, &content));
    for (size_t i = 0; header.tag == WIDE_NUMBERS_TAG && i < COUNT_OF(numbers); i++) {
      if (*numbers[i] != UINT32_MAX) continue;
      RETURN_IF_COMPLAINT(take_record(&content, numbers[i], sizeof(uint64_t)));
    }
  }
  return NULL;
}

static char *take_member(byte_span *directory, member *out_member) {
  directory_entry entry = {0};
  RETURN_IF_COMPLAINT(take_record(directory, &entry, sizeof entry));
  if (entry.signature != ENTRY_SIGNATURE) return damaged();
  *out_member = (member){entry, {0}, {0}, entry.bytes, entry.packed_bytes, entry.offset};
  RETURN_IF_COMPLAINT(take(directory, entry.name_bytes, &out_member->name));
  RETURN_IF_COMPLAINT(take(directory, entry.extra_bytes, &out_member->extras));
  return take(directory, entry.comment_bytes, NULL);
}

/* Members */

/* zlib counts in 32 bits. */
static uInt portion(uint64_t bytes) {
  return bytes < UINT_MAX ? (uInt)bytes : UINT_MAX;
}

static bool inflate_exactly(byte_span packed, uint8_t *data, size_t bytes) {
  z_stream stream = {.next_in = (uint8_t *)packed.data, .next_out = data};
  int outcome = inflateInit2(&stream, -MAX_WBITS);
  while (outcome == Z_OK) {
    stream.avail_in = portion(packed.bytes - stream.total_in);
    stream.avail_out = portion(bytes - stream.total_out);
    outcome = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return outcome == Z_STREAM_END && stream.total_out == bytes;
}

static char *parse_checked(byte_span content, const member *item, const char *name,
                           kiln_array *out_array) {
  if (crc32_z(0, content.data, content.bytes) != item->entry.checksum) {
    return format_text("it is damaged, and does not match its checksum");
  }
  return parse_npy(content, name, out_array);
}

static char *parse_member(byte_span file, const member *item, const char *name,
                          kiln_array *out_array) {
  member_header header = {0};
  byte_span packed = {0};
  RETURN_IF_COMPLAINT(take(&file, item->offset, NULL));
  RETURN_IF_COMPLAINT(take_record(&file, &header, sizeof header));
  RETURN_IF_COMPLAINT(take(&file, header.name_bytes + header.extra_bytes, NULL));
  RETURN_IF_COMPLAINT(take(&file, item->packed_bytes, &packed));
  if (item->entry.flags & IS_ENCRYPTED) return format_text("it is encrypted");
  if (item->entry.method == STORED) return parse_checked(packed, item, name, out_array);
  if (item->entry.method != Z_DEFLATED) {
    return format_text("expected it stored or deflated, got zip's method %d", item->entry.method);
  }
  if (item->bytes / MAX_DEFLATE_RATIO > packed.bytes) return damaged();
  uint8_t *data = allocate(item->bytes, 1);
  char *complaint = inflate_exactly(packed, data, item->bytes)
                        ? parse_checked((byte_span){data, item->bytes}, item, name, out_array)
                        : damaged();
  free(data);
  return complaint;
}

char *read_npz_entry(byte_span file, const npz_entry *entry, kiln_array *out_array) {
  byte_span record = entry->record;
  member item = {0};
  RETURN_IF_COMPLAINT(take_member(&record, &item));
  RETURN_IF_COMPLAINT(widen_numbers(&item));
  return parse_member(file, &item, entry->name, out_array);
}

/* Listings */

static void add_entry(npz_listing *listing, byte_span file_name, byte_span record) {
  char *name = format_text("%.*s", (int)file_name.bytes, (const char *)file_name.data);
  char *suffix = strrchr(name, '.');
  bool is_npy = suffix != NULL && strcmp(suffix, SUFFIX) == 0;
  if (is_npy) *suffix = '\0';
  listing->entries = reallocate(listing->entries, listing->count + 1, sizeof *listing->entries);
  listing->entries[listing->count++] = (npz_entry){name, is_npy, record};
}

char *list_npz(byte_span file, npz_listing *out_listing) {
  *out_listing = (npz_listing){0};
  byte_span directory = {0};
  RETURN_IF_COMPLAINT(find_directory(file, &directory));
  while (directory.bytes > 0) {
    byte_span record = directory;
    member item = {0};
    RETURN_IF_COMPLAINT(take_member(&directory, &item));
    add_entry(out_listing, item.name, record);
  }
  return NULL;
}

void free_npz_listing(npz_listing *listing) {
  for (size_t i = 0; i < listing->count; i++) {
    free(listing->entries[i].name);
  }
  free(listing->entries);
}
