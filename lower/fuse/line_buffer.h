/* A window reads several rows of its input for each of its own, so the two cannot simply share a
   pipeline. But the stage that makes the input can feed the pipeline: it runs just ahead, and a
   thread keeps only the rows that its next windows need. */
#ifndef KILN_LOWER_FUSE_LINE_BUFFER_H
#define KILN_LOWER_FUSE_LINE_BUFFER_H

#include "lower/fuse/fusion.h"

/* The leading axes of an image that give its rows: the batch and the height. */
enum { KILN_IMAGE_ROW_RANK = 2 };

/* Whether `feeder` can feed `reader`, and its result is too large to stay in cache otherwise. */
bool kiln_wants_line_buffer(const kiln_fusion *fusion, const kiln_stage *feeder,
                            const kiln_stage *reader);

kiln_line_buffer kiln_describe_line_buffer(const kiln_stage *feeder, const kiln_stage *reader);

#endif
