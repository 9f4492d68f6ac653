/* Transposes in registers. A vector that runs along the rows of a transpose's result would load
   each lane by itself, from a cache line of its own. A *sheet* is a vector that holds several such
   rows, so its operand can be loaded one contiguous column at a time, and turned with a few
   shuffles. */
#ifndef KILN_LOWER_EMIT_SHEETS_H
#define KILN_LOWER_EMIT_SHEETS_H

#include "lower/emit/nest.h"

/* Emits a nest that `has_sheets`. Tasks with too few rows or columns for one take single rows. */
void kiln_emit_sheets(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                      kiln_vector_body *body);

/* The side of a sheet, which is no more than a register has floats. */
int kiln_sheet_side(const kiln_target *target);

/* A lane's place in a sheet. */
typedef struct kiln_sheet {
  const kiln_size *row;
  const kiln_size *column;
} kiln_sheet;

/* Makes a sheet the current vector. */
kiln_sheet kiln_enter_sheet(kiln_emitter *emitter);

/* Where the sheet with this number starts, along `count` positions that fill at least one. The
   last sheet starts early enough to be whole. */
const kiln_size *kiln_start_of_sheet(kiln_emitter *emitter, const kiln_size *number,
                                     const kiln_size *count);

/* Whether the vector is a sheet without a mask, and `offset` varies with the place in it, but not
   with gathered indices. The next two functions take only such offsets. */
bool kiln_follows_sheet(kiln_emitter *emitter, const kiln_size *offset);

kiln_instruction *kiln_load_sheet(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                                  const kiln_size *offset);
void kiln_store_sheet(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                      const kiln_size *offset, kiln_instruction *value);

#endif
