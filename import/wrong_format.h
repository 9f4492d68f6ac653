/* Files that people mistake for a model that Kiln reads. These raise, with what to do instead. */
#ifndef KILN_IMPORT_WRONG_FORMAT_H
#define KILN_IMPORT_WRONG_FORMAT_H

#include "base/tensor/buffer.h"
#include "base/text.h"

/* How much of a file is searched for what it is. */
enum { KILN_SNIFFED_BYTES = 512 };

/* Both return unless they know the file for something else. */
void kiln_refuse_foreign_format(const kiln_buffer *file, bool is_text);
void kiln_refuse_foreign_text(const kiln_text *text);

_Noreturn void kiln_refuse_folder(kiln_arena *arena, const char *path);

#endif
