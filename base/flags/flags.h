/* The flags of one session. */
#ifndef KILN_BASE_FLAGS_FLAGS_H
#define KILN_BASE_FLAGS_FLAGS_H

#include <stdint.h>

#include "base/arena.h"
#include "base/flags/choices.h"

typedef enum kiln_auto_jit {
  KILN_AUTO_JIT_OFF,
  KILN_AUTO_JIT_ON,
  KILN_AUTO_JIT_FUSIBLE,
} kiln_auto_jit;

typedef enum kiln_contractions {
  KILN_CONTRACTIONS_AUTO,
  KILN_CONTRACTIONS_JIT,
  KILN_CONTRACTIONS_ONEDNN,
} kiln_contractions;

typedef enum kiln_weight_format {
  KILN_WEIGHTS_ORIGINAL,
  KILN_WEIGHTS_F16,
  KILN_WEIGHTS_INT8,
  KILN_WEIGHTS_INT4,
} kiln_weight_format;

typedef KILN_LIST(const char *) kiln_flag_list;

typedef struct kiln_named_size {
  const char *name;
  int64_t size;
} kiln_named_size;

typedef KILN_LIST(kiln_named_size) kiln_named_size_list;

#define KILN_FLAG_TYPE_BOOLEAN bool
#define KILN_FLAG_TYPE_INTEGER int64_t /* Never negative. "none" is INT64_MAX. */
#define KILN_FLAG_TYPE_STRING const char *
#define KILN_FLAG_TYPE_LIST kiln_flag_list
#define KILN_FLAG_TYPE_SIZES kiln_named_size_list
#define KILN_FLAG_TYPE_CHOICES kiln_choice_list
#define KILN_FLAG_TYPE_AUTO_JIT kiln_auto_jit
#define KILN_FLAG_TYPE_CONTRACTIONS kiln_contractions
#define KILN_FLAG_TYPE_WEIGHTS kiln_weight_format

enum {
#define KILN_FLAG(name, kind, default_text, help) KILN_FLAG_POSITION_##name,
#include "base/flags/flags.def"
  KILN_FLAG_COUNT
};

/* Each flag's value as it was written, in the order of kiln_flag_at. */
typedef struct kiln_flag_texts {
  const char *items[KILN_FLAG_COUNT];
} kiln_flag_texts;

typedef struct kiln_flags {
#define KILN_FLAG(name, kind, default_text, help) KILN_FLAG_TYPE_##kind name;
#include "base/flags/flags.def"
  kiln_flag_texts texts;
  bool is_given[KILN_FLAG_COUNT]; /* The others have their defaults. */
} kiln_flags;

/* Both keep strings in `arena`, and raise. `text` holds flags, or names a file of them. */
kiln_flags kiln_flags_default(kiln_arena *arena);
void kiln_flags_parse(kiln_arena *arena, const char *text, kiln_flags *flags);

/* `text` must last as long as the flags. Raises. */
void kiln_flags_set(kiln_arena *arena, int position, const char *text, kiln_flags *flags);

/* Whether a compiled program depends on the flag, and so keeps its value. The others say how a
   program runs or when it is compiled, or describe the machine. */
bool kiln_flag_shapes_programs(int position);

bool kiln_flag_list_has(const kiln_flag_list *names, const char *name);

/* The defaults, then the environment's KILN_FLAGS, then `text`, which may be NULL. */
kiln_flags kiln_flags_read(kiln_arena *arena, const char *text);

#endif
