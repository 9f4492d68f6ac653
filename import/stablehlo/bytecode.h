/* MLIR's bytecode, up to version 6: its numbers, its sections, and the tables that ops refer to.
   Nothing is copied, so all that is read lasts only as long as the file and the arena. */
#ifndef KILN_IMPORT_STABLEHLO_BYTECODE_H
#define KILN_IMPORT_STABLEHLO_BYTECODE_H

#include "import/common/protobuf.h"

#define HLO_MAGIC "ML\xefR"

/* The versions of the bytecode that changed its layout. */
enum {
  HLO_HAS_DIALECT_VERSIONS = 1,
  HLO_HAS_REGION_SECTIONS = 2,
  HLO_HAS_USE_ORDERS = 3,
  HLO_HAS_OPTIONAL_LOCATIONS = 4,
  HLO_HAS_PROPERTIES = 5,
  HLO_NEWEST_BYTECODE = 6,
};

typedef enum hlo_dialect {
  HLO_OTHER_DIALECT,
  HLO_BUILTIN,
  HLO_VHLO,
} hlo_dialect;

typedef struct hlo_file hlo_file;

/* An attribute or a type. Each dialect has its own encoding, which starts with a code. */
typedef struct hlo_encoded {
  const hlo_file *file;
  hlo_dialect dialect;
  kiln_bytes bytes;
  const struct hlo_type *type; /* A type, once it has been decoded. */
} hlo_encoded;

typedef KILN_LIST(hlo_encoded) hlo_encoded_list;

struct hlo_file {
  kiln_arena *arena;
  const uint8_t *start;
  uint64_t version; /* Of the bytecode. */
  KILN_LIST(const char *) strings;
  KILN_LIST(const char *) op_names; /* Such as "vhlo.add_v1". */
  hlo_encoded_list attributes;
  hlo_encoded_list types;
  KILN_LIST(kiln_bytes) properties;
  kiln_bytes ops;
};

/* Raises unless this is a portable artifact of a version that Kiln reads. */
const hlo_file *hlo_open(kiln_arena *arena, kiln_bytes bytes);

_Noreturn void hlo_damaged(const char *problem);

/* These take from the front of `source`, and raise if it is too short. */

uint64_t hlo_take_number(kiln_bytes *source);
int64_t hlo_take_signed(kiln_bytes *source);

/* A number with a flag in its lowest bit. */
uint64_t hlo_take_flagged(kiln_bytes *source, bool *out_flag);

/* The length of a list whose items take a byte or more each. */
int hlo_take_count(kiln_bytes *source);
int hlo_checked_count(uint64_t count, const kiln_bytes *rest);

/* A position in a table of `count` entries. */
int hlo_take_position(kiln_bytes *source, int count);
int hlo_checked_position(uint64_t position, int count);

/* `out_id` may be NULL. */
kiln_bytes hlo_take_section(const hlo_file *file, kiln_bytes *source, int *out_id);

#endif
