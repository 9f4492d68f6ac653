/* A .npz file is a zip archive of .npy files. miniz reads the archive. */
#include "hosts/cli/arrays/npz.h"

#include <miniz/miniz.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/support/support.h"

static const char SUFFIX[] = ".npy";

enum { MAX_DEFLATE_RATIO = 1032 };

struct npz_reader {
  mz_zip_archive zip;
};

static char *complaint_for(mz_zip_error error) {
  switch (error) {
    case MZ_ZIP_CRC_CHECK_FAILED:
      return format_text("it is damaged, and does not match its checksum");
    case MZ_ZIP_UNSUPPORTED_ENCRYPTION:
      return format_text("it is encrypted");
    case MZ_ZIP_UNSUPPORTED_METHOD:
      return format_text("expected it stored or deflated, got another of zip's methods");
    default:
      return format_text("the archive is cut short or damaged (%s)",
                         mz_zip_get_error_string(error));
  }
}

/* Sizes that the archive cannot hold are refused before any memory is allocated for them. */
static char *check_member(const mz_zip_archive *zip, const mz_zip_archive_file_stat *member) {
  if (member->m_is_encrypted) return complaint_for(MZ_ZIP_UNSUPPORTED_ENCRYPTION);
  if (!member->m_is_supported) return complaint_for(MZ_ZIP_UNSUPPORTED_METHOD);
  bool fits = member->m_comp_size <= zip->m_archive_size &&
              member->m_uncomp_size / MAX_DEFLATE_RATIO <= member->m_comp_size;
  return fits ? NULL : complaint_for(MZ_ZIP_INVALID_HEADER_OR_CORRUPTED);
}

char *read_npz_entry(const npz_listing *listing, const npz_entry *entry, kiln_array *out_array) {
  mz_zip_archive *zip = &listing->reader->zip;
  mz_uint index = (mz_uint)(entry - listing->entries);
  mz_zip_archive_file_stat member;
  if (!mz_zip_reader_file_stat(zip, index, &member)) return complaint_for(zip->m_last_error);
  RETURN_IF_COMPLAINT(check_member(zip, &member));

  size_t bytes = member.m_uncomp_size;
  uint8_t *data = allocate(bytes, 1);
  char *complaint = mz_zip_reader_extract_to_mem(zip, index, data, bytes, 0)
                        ? parse_npy((byte_span){data, bytes}, entry->name, out_array)
                        : complaint_for(zip->m_last_error);
  free(data);
  return complaint;
}

static npz_entry describe_entry(mz_zip_archive *zip, mz_uint index) {
  mz_uint name_bytes = mz_zip_reader_get_filename(zip, index, NULL, 0);
  char *name = allocate(name_bytes, 1);
  mz_zip_reader_get_filename(zip, index, name, name_bytes);
  char *suffix = strrchr(name, '.');
  bool is_npy = suffix != NULL && strcmp(suffix, SUFFIX) == 0;
  if (is_npy) *suffix = '\0';
  return (npz_entry){name, is_npy};
}

char *list_npz(byte_span file, npz_listing *out_listing) {
  *out_listing = (npz_listing){.reader = allocate(1, sizeof(struct npz_reader))};
  mz_zip_archive *zip = &out_listing->reader->zip;
  if (!mz_zip_reader_init_mem(zip, file.data, file.bytes,
                              MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY)) {
    return complaint_for(zip->m_last_error);
  }
  out_listing->count = mz_zip_reader_get_num_files(zip);
  out_listing->entries = allocate(out_listing->count, sizeof(npz_entry));
  for (mz_uint i = 0; i < out_listing->count; i++) {
    out_listing->entries[i] = describe_entry(zip, i);
  }
  return NULL;
}

void free_npz_listing(npz_listing *listing) {
  for (size_t i = 0; i < listing->count; i++) {
    free(listing->entries[i].name);
  }
  free(listing->entries);
  if (listing->reader != NULL) mz_zip_reader_end(&listing->reader->zip);
  free(listing->reader);
}
