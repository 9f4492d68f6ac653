#include "import/tensorflow/checkpoint.h"
#include "base/files/lfs.h"

#include <inttypes.h>

#include "import/tensorflow/checksum.h"

#define TABLE_MAGIC UINT64_C(0xdb4775248b80fb57)
enum { FOOTER_BYTES = 48, UNCOMPRESSED = 0, MAX_KEY_BYTES = 1 << 16 };

struct tf_checkpoint {
  kiln_arena *arena;
  kiln_file_set *files;
  const char *prefix;
  kiln_bytes index;
  kiln_map entries; /* By key: the kiln_bytes of a TfBundleEntry. */
  int shard_count;
};

static void expect_intact(bool holds, const char *complaint) {
  if (!holds) kiln_raise(KILN_INVALID_MODEL, "the file is damaged: %s", complaint);
}

static kiln_bytes take_last(kiln_bytes *source, uint64_t count) {
  expect_intact(count <= source->bytes, "it is cut short");
  source->bytes -= count;
  return (kiln_bytes){source->data + source->bytes, count};
}

static uint64_t little_endian(kiln_bytes bytes) {
  uint64_t number = 0;
  memcpy(&number, bytes.data, bytes.bytes);
  return number;
}

/* Takes a block's offset and size from `handle`, and gives its records. A block ends with a table
   for binary search and that table's length; its kind of compression and its checksum follow. */
static kiln_bytes take_block(const tf_checkpoint *checkpoint, kiln_bytes *handle) {
  kiln_bytes rest = checkpoint->index;
  kiln_span_take(&rest, kiln_span_take_varint(handle));
  kiln_bytes block = kiln_span_take(&rest, kiln_span_take_varint(handle));
  uint8_t compression = kiln_span_take(&rest, 1).data[0];
  uint64_t checksum = little_endian(kiln_span_take(&rest, sizeof(uint32_t)));
  expect_intact(checksum == tf_checksum((kiln_bytes){block.data, block.bytes + 1}),
                "a block does not match its checksum");
  if (compression != UNCOMPRESSED) kiln_raise(KILN_UNSUPPORTED, "the index is compressed");
  uint64_t table_length = little_endian(take_last(&block, sizeof(uint32_t)));
  take_last(&block, table_length * sizeof(uint32_t));
  return block;
}

/* Gives the record's value. Its key starts as the one before did. */
static kiln_bytes take_record(kiln_bytes *block, kiln_text *key) {
  uint64_t shared_bytes = kiln_span_take_varint(block);
  uint64_t own_bytes = kiln_span_take_varint(block);
  uint64_t value_bytes = kiln_span_take_varint(block);
  kiln_bytes own = kiln_span_take(block, own_bytes);
  expect_intact(shared_bytes <= key->length && shared_bytes + own_bytes <= MAX_KEY_BYTES,
                "a key has an impossible length");
  key->length = shared_bytes;
  kiln_text_append(key, own.data, own.bytes);
  return kiln_span_take(block, value_bytes);
}

static void read_entries(tf_checkpoint *checkpoint, kiln_bytes block) {
  kiln_text key = {checkpoint->arena};
  while (block.bytes > 0) {
    kiln_bytes value = take_record(&block, &key);
    void **entry = kiln_map_slot(&checkpoint->entries, kiln_text_string(&key), key.length);
    expect_intact(*entry == NULL, "a key is repeated");
    *entry = kiln_arena_copy(checkpoint->arena, &value, 1, sizeof value);
  }
}

static void read_index(void *context) {
  tf_checkpoint *checkpoint = context;
  kiln_bytes footer = take_last(&checkpoint->index, FOOTER_BYTES);
  expect_intact(little_endian(take_last(&footer, sizeof(uint64_t))) == TABLE_MAGIC,
                "it does not end as an index does");
  take_block(checkpoint, &footer); /* Filters, which a bundle does not have. */
  kiln_bytes handles = take_block(checkpoint, &footer);
  kiln_text key = {checkpoint->arena};
  while (handles.bytes > 0) {
    kiln_bytes handle = take_record(&handles, &key);
    read_entries(checkpoint, take_block(checkpoint, &handle));
  }

  const kiln_bytes *entry = kiln_map_find_name(&checkpoint->entries, "");
  expect_intact(entry != NULL, "it has no header");
  const Kiln__TfBundleHeader *header =
      kiln_protobuf_unpack(checkpoint->arena, &kiln__tf_bundle_header__descriptor, *entry);
  if (header->is_big_endian) kiln_raise(KILN_UNSUPPORTED, "the checkpoint is big-endian");
  checkpoint->shard_count = header->shard_count;
}

static kiln_buffer *map_file(kiln_file_set *files, const char *path) {
  kiln_buffer *file = kiln_file_set_add(files, strrchr(path, '/'), path);
  kiln_refuse_lfs_pointer(file, path);
  return file;
}

static const char *shard_path(const tf_checkpoint *checkpoint, int shard) {
  return kiln_format(checkpoint->arena, "%s.data-%05d-of-%05d", checkpoint->prefix, shard,
                     checkpoint->shard_count);
}

tf_checkpoint *tf_checkpoint_open(kiln_arena *arena, kiln_file_set *files, const char *prefix) {
  const char *path = kiln_format(arena, "%s.index", prefix);
  tf_checkpoint *checkpoint = KILN_NEW(arena, tf_checkpoint);
  *checkpoint = (tf_checkpoint){arena, files, prefix, kiln_span_of(map_file(files, path)), {arena}};
  kiln_raise_if_error(kiln_error_in(kiln_attempt(read_index, checkpoint), "%s", path));
  return checkpoint;
}

void tf_checkpoint_map_shards(const tf_checkpoint *checkpoint) {
  for (int shard = 0; shard < checkpoint->shard_count; shard++) {
    map_file(checkpoint->files, shard_path(checkpoint, shard));
  }
}

/* The checksum of strings covers each length as 32 bits, and not as it is stored. */
static kiln_bytes with_plain_lengths(kiln_arena *arena, kiln_bytes content, int64_t count) {
  kiln_text plain = {arena};
  for (int64_t i = 0; i < count; i++) {
    uint32_t length = (uint32_t)kiln_span_take_varint(&content);
    kiln_text_append(&plain, &length, sizeof length);
  }
  kiln_text_append(&plain, content.data, content.bytes);
  return (kiln_bytes){(const uint8_t *)plain.bytes, plain.length};
}

kiln_tensor tf_checkpoint_read(tf_checkpoint *checkpoint, kiln_vocabulary *vocabulary,
                               const char *key) {
  kiln_arena *arena = checkpoint->arena;
  const kiln_bytes *source = kiln_map_find_name(&checkpoint->entries, key);
  if (source == NULL) kiln_raise(KILN_INVALID_MODEL, "the checkpoint has no tensor \"%s\"", key);
  const Kiln__TfBundleEntry *entry =
      kiln_protobuf_unpack(arena, &kiln__tf_bundle_entry__descriptor, *source);
  if (entry->n_slices > 0) {
    kiln_raise(KILN_UNSUPPORTED, "the checkpoint holds \"%s\" in partitions", key);
  }

  const char *path = shard_path(checkpoint, entry->shard);
  kiln_buffer *shard = map_file(checkpoint->files, path);
  kiln_bytes whole = kiln_span_of(shard);
  if (entry->offset > whole.bytes || entry->size > whole.bytes - entry->offset) {
    kiln_raise(KILN_INVALID_MODEL,
               "%s is cut short: it has %zu bytes, but \"%s\" needs %" PRIu64 " from byte %" PRIu64,
               path, whole.bytes, key, entry->size, entry->offset);
  }
  kiln_bytes content = {whole.data + entry->offset, entry->size};
  kiln_bytes checked = content;
  kiln_tensor tensor;
  if (tf_dtype(entry->type) == KILN_STRING) { /* The lengths have a checksum of their own. */
    tensor = tf_unpack_strings(arena, vocabulary, entry->shape, content, sizeof(uint32_t));
    checked = with_plain_lengths(arena, content, kiln_tensor_count(&tensor));
  } else {
    tensor = tf_tensor_view(arena, entry->type, entry->shape, content, shard);
  }
  if (tf_checksum(checked) != entry->checksum) {
    kiln_raise(KILN_INVALID_MODEL, "%s is damaged: \"%s\" does not match its checksum", path, key);
  }
  kiln_buffer_evict(shard, content.data, content.bytes);
  return tensor;
}
