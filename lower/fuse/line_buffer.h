/* A window reads several rows of its input for each of its own, so the two cannot simply share a
   pipeline. But the stage that writes the input can run just ahead of the pipeline, into a line
   buffer, where a thread keeps only the rows that its next windows need. */
#ifndef KILN_LOWER_FUSE_LINE_BUFFER_H
#define KILN_LOWER_FUSE_LINE_BUFFER_H

#include "lower/fuse/fusion.h"

/* The leading axes of an image that give its rows: the batch and the height. */
enum { KILN_IMAGE_ROW_RANK = 2 };

/* Whether `reader` can take the result of `writer` from a line buffer, and that result is too large
 * to stay in cache otherwise. */
bool kiln_wants_line_buffer(const kiln_fusion *fusion, const kiln_stage *writer,
                            const kiln_stage *reader);

kiln_line_buffer kiln_describe_line_buffer(const kiln_stage *writer, const kiln_stage *reader);

#endif
