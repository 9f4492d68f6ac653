/* Text files as editors and shells save them. */
#ifndef KILN_BASE_FILES_ENCODING_H
#define KILN_BASE_FILES_ENCODING_H

#include "base/tensor/buffer.h"
#include "base/text.h"

/* Whether it starts with the byte order mark of UTF-16, in which PowerShell writes. */
bool kiln_is_utf16(const kiln_buffer *file);

/* A copy in UTF-8, with no byte order mark. Raises. */
kiln_text kiln_decode_text(kiln_arena *arena, const kiln_buffer *file);

#endif
