/* Emits one stage's loops. An index is a shape of size expressions, one for each axis, over the
   emitter's own symbols: loop counters, the lane of a vector, size arguments and gathered values.
   The size algebra then cancels what views do to an index, and tells how a load's lanes lie. */
#ifndef KILN_LOWER_EMIT_EMITTER_H
#define KILN_LOWER_EMIT_EMITTER_H

#include "lower/fuse/fusion.h"
#include "lower/ir/loop.h"

typedef kiln_shape kiln_index;

/* A kernel under construction, and the call that gives it its arguments. */
typedef struct kiln_kernel_builder {
  kiln_loop_builder loops;
  kiln_arena *call_arena;
  kiln_kernel_call call;
  kiln_instruction_list buffers; /* The argument for each of the call's buffers. */
  bool strides_across_lines;     /* Some load takes each lane from a cache line of its own. */
} kiln_kernel_builder;

/* The vector that elements are emitted for. */
typedef struct kiln_vector {
  int lanes;
  const kiln_size *lane;  /* A symbol, or 0 if there is one lane. */
  kiln_instruction *mask; /* NULL if all lanes are active. At least one always is. */
  int sheet_side;         /* If not 0, the lanes are the rows of a sheet: see sheets.h. */
} kiln_vector;

/* What one of the emitter's symbols stands for, and a typical value of it for cost estimates. */
typedef struct kiln_binding {
  kiln_instruction *value;
  int64_t typical;
} kiln_binding;

/* How much of a stage treats denormal numbers as zero: see denormals.h. */
typedef enum kiln_flush_scope {
  KILN_FLUSH_NOTHING,
  KILN_FLUSH_PRODUCTS,
  KILN_FLUSH_STAGE,
} kiln_flush_scope;

typedef struct kiln_emitter {
  kiln_kernel_builder *kernel;
  kiln_loop_builder *loops;
  const kiln_fusion *fusion;
  const kiln_stage *stage;
  kiln_arena *scratch;
  kiln_size_pool indices;
  KILN_LIST(kiln_binding) bindings; /* By symbol. */
  kiln_map arguments;               /* The symbol for each size that is an argument. */
  kiln_map sizes;                   /* What has been emitted for each size. */
  kiln_map elements;                /* Likewise for each value at each index. */
  kiln_vector vector;
  kiln_flush_scope flush_scope;
  /* Set inside the branches with which a gather tries loading neighbours. A gather in there does
     not branch again, since each level would double the code. */
  bool is_trying_neighbours;
  kiln_instruction *anchor_element; /* While an epilogue is emitted. */
  kiln_instruction
      *stand_in_element; /* What the template gives a stand_in for the index in hand. */
  /* If set, vector accesses prefetch what lies this many elements on. An epilogue jumps between
     rows, which the hardware prefetcher cannot predict. */
  const kiln_size *lookahead;

  /* Tasks are the positions along the first `task_rank` axes of the stage's domain. */
  int task_rank;
  const kiln_size *first_task;
  const kiln_size *end_task;
  const kiln_size *row_part; /* If the nest cuts rows into parts, the one in hand. */
} kiln_emitter;

/* `scratch` need only last until the stage is emitted. */
kiln_emitter *kiln_emitter_create(kiln_arena *scratch, kiln_kernel_builder *kernel,
                                  const kiln_fusion *fusion, const kiln_stage *stage);

/* Sizes */

const kiln_size *kiln_fixed_index(kiln_emitter *emitter, int64_t value);

/* A new symbol for a value of the kernel. */
const kiln_size *kiln_bind(kiln_emitter *emitter, kiln_instruction *value, kiln_bounds bounds,
                           int64_t typical);

/* A size or shape of the model, in the emitter's symbols. */
const kiln_size *kiln_index_of_size(kiln_emitter *emitter, const kiln_size *size);
kiln_shape kiln_index_shape(kiln_emitter *emitter, const kiln_shape *shape);

/* Passes a size as an argument even if it is constant, so kernels that differ in it are equal. */
const kiln_size *kiln_index_argument(kiln_emitter *emitter, const kiln_size *size);

/* A new symbol for a uniform size that is known to be from 0 up to `limit`. Expressions over the
   symbol are simpler than those over the size, and have tighter bounds. */
const kiln_size *kiln_index_symbol(kiln_emitter *emitter, const kiln_size *size,
                                   const kiln_size *limit);

/* The same uniform size, but what is computed from it stays in the current body. */
const kiln_size *kiln_pinned_index(kiln_emitter *emitter, const kiln_size *size);

/* The length of the chunk at `start`, when `extent` is cut into chunks of `length`. */
const kiln_size *kiln_chunk_length(kiln_emitter *emitter, const kiln_size *extent,
                                   const kiln_size *start, int64_t length);

int64_t kiln_index_guess(const kiln_emitter *emitter, const kiln_size *size);

/* Whether all lanes have the same value. */
bool kiln_is_uniform(const kiln_emitter *emitter, const kiln_size *size);

/* `offset`, with an expression in the place of a vector's `lane`. */
const kiln_size *kiln_replace_lane(kiln_emitter *emitter, const kiln_size *offset,
                                   const kiln_size *lane, const kiln_size *replacement);

kiln_instruction *kiln_emit_size(kiln_emitter *emitter, const kiln_size *size);

/* left < right: a constant if that is known, and a scalar if all lanes agree. */
kiln_instruction *kiln_emit_less(kiln_emitter *emitter, const kiln_size *left,
                                 const kiln_size *right);

/* Indices. The shapes here are in the emitter's symbols: see kiln_index_shape. */

const kiln_size *kiln_flat_index(kiln_emitter *emitter, const kiln_shape *shape,
                                 const kiln_index *index);

/* Likewise for the axes from `begin` up to `end` alone. */
const kiln_size *kiln_flatten_axes(kiln_emitter *emitter, const kiln_shape *shape, int begin,
                                   int end, const kiln_index *index);

/* Sets the axes from `begin` up to `end` of `index` from a row-major position within them. */
void kiln_unflatten(kiln_emitter *emitter, const kiln_shape *shape, int begin, int end,
                    const kiln_size *position, kiln_index *index);

/* The index in `to` of the element that has `index` in `from`. */
kiln_index kiln_reshape_index(kiln_emitter *emitter, const kiln_shape *from,
                              const kiln_index *index, const kiln_shape *to);

/* Loops */

typedef struct kiln_counted_loop {
  const kiln_size *counter;
  kiln_loop_values carried;
  bool is_emitted; /* False for one trip, whose body is emitted without a loop. */
} kiln_counted_loop;

kiln_counted_loop kiln_open_loop(kiln_emitter *emitter, const kiln_size *begin,
                                 const kiln_size *end, kiln_loop_values carried);
void kiln_close_loop(kiln_emitter *emitter, const kiln_counted_loop *loop);

/* Rows that are counted across *runs* of one length, such as the matrices of a batch. */
typedef struct kiln_runs {
  kiln_counted_loop loop;
  /* The rows of the run in hand, counted from its start. */
  const kiln_size *first;
  const kiln_size *end;
} kiln_runs;

/* Opens a loop over the runs that the rows from `begin` up to `end` reach into. */
kiln_runs kiln_open_runs(kiln_emitter *emitter, const kiln_size *begin, const kiln_size *end,
                         const kiln_size *length);

/* Covers `count` positions from `start` with vectors. The body is emitted for the whole vectors and
   for a masked remainder, or once for each of a few scalars:

     kiln_sweep sweep = {start, count, lanes};
     while (kiln_sweep_next(emitter, &sweep)) { ... sweep.position ... } */
typedef struct kiln_sweep {
  const kiln_size *start;
  const kiln_size *count;
  int lanes;
  kiln_loop_values carried;
  /* The remainder may start early enough to fill a vector, and then needs no mask. */
  bool may_overlap;
  const kiln_size *position;
  int part;
  int unrolled;
  kiln_counted_loop loop;
  kiln_vector outer;
} kiln_sweep;

bool kiln_sweep_next(kiln_emitter *emitter, kiln_sweep *sweep);

/* A vector with no mask. */
kiln_vector kiln_whole_vector(kiln_emitter *emitter, int lanes);

/* Memory, for the current vector. Values are in their register types. */

kiln_instruction *kiln_buffer_argument(kiln_emitter *emitter, int buffer);
kiln_instruction *kiln_load(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                            const kiln_size *offset);
void kiln_store(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                const kiln_size *offset, kiln_instruction *value);

#endif
