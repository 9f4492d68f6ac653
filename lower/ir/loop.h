/* The loop IR: SSA with structured loops and explicit vectors, one level above machine code.

   A bool is one bit in a register and never in memory. The 16-bit floats are only loaded, stored
   and cast. Offsets count elements of the type that is loaded or stored. */
#ifndef KILN_LOWER_IR_LOOP_H
#define KILN_LOWER_IR_LOOP_H

#include "lower/ir/schedule.h"

typedef enum kiln_instruction_kind {
  KILN_LOOP_CONSTANT,  /* `immediate`, in every lane. */
  KILN_LOOP_TASK,      /* The first task if `immediate` is 0, else the end of the tasks. */
  KILN_LOOP_SIZE,      /* The size argument at `immediate`. */
  KILN_LOOP_BUFFER,    /* The buffer argument at `immediate`. */
  KILN_LOOP_LOCAL,     /* A buffer of `immediate` bytes on the stack. */
  KILN_LOOP_PARAMETER, /* A loop's counter or carried value, or a result of a loop or branch. */
  KILN_LOOP_COMPUTE,   /* `op`, as the machine does it: the lowering guards divisions and shifts. */
  KILN_LOOP_FMA,       /* (a, b, c): a * b + c. */
  KILN_LOOP_LANE_DOT,  /* (sum, left, right, left, right..): a kiln_lane_dot `immediate`. */
  KILN_LOOP_CALL,      /* The C library's function for `op`, on scalars. */
  KILN_LOOP_SPLAT,     /* (scalar) */
  KILN_LOOP_PACK,      /* (one scalar for each lane) */
  KILN_LOOP_JOIN,      /* (low half, high half) */
  KILN_LOOP_EXTRACT,   /* (vector): as many lanes as the result has, from `immediate` on. */
  KILN_LOOP_SHUFFLE,   /* (low, high, a pack of i32 constants): those lanes of the two in a row. */
  KILN_LOOP_INTERLEAVE, /* (vectors..): the first lane of each, then the second, and so on. */
  KILN_LOOP_PERMUTE,    /* (32-bit vector, i32 vector): the lanes at those, modulo their count. */
  KILN_LOOP_ANY,        /* (bool vector) */
  KILN_LOOP_LOAD,       /* (buffer, offset, mask?). A vector of offsets gathers. */
  KILN_LOOP_LOOK_UP,    /* (buffer of KILN_TABLE_BYTES, vector of u8 offsets) */
  KILN_LOOP_STORE,      /* (buffer, offset, value, mask?) */
  KILN_LOOP_PREFETCH,   /* (buffer, offset in bytes), for writing if `immediate` is 1. */
  KILN_LOOP_FLUSH,      /* Denormals count as zero from here on if `immediate` is 1, until a 0. */
  KILN_LOOP_FENCE,      /* A hint that no instruction should be scheduled across it. */
  KILN_LOOP_FOR,        /* (begin, end, carried..), in steps of `immediate`. */
  KILN_LOOP_IF,         /* (condition), which is nearly always true if `immediate` is 1. */
  KILN_LOOP_EXIT,       /* (details..): the kernel returns `immediate`. */
} kiln_instruction_kind;

typedef struct kiln_instruction kiln_instruction;
typedef KILN_LIST(kiln_instruction *) kiln_instruction_list;

typedef struct kiln_loop_body {
  struct kiln_loop_body *parent;
  kiln_instruction *owner;
  kiln_instruction_list parameters; /* In a loop: the counter, then the carried values. */
  kiln_instruction_list instructions;
  kiln_instruction_list yields;
  int depth;
  bool is_closed;
  double frequency; /* How often it is expected to run. */
} kiln_loop_body;

struct kiln_instruction {
  kiln_instruction_kind kind;
  kiln_op op;
  kiln_dtype dtype;
  int lanes;
  int id;
  bool is_read;    /* For a buffer: the kernel loads from it. */
  bool is_written; /* For a buffer: the kernel stores to it. */
  kiln_scalar immediate;
  kiln_instruction_list operands;
  kiln_instruction_list results;
  kiln_loop_body *body;
  kiln_loop_body *bodies[2];
};

struct kiln_loop_kernel {
  const char *name;
  const char *text;
  kiln_loop_body body;
  int instruction_count;
  bool may_fuse; /* Any multiplication and addition may become an FMA, not only those that are one.
                  */
};

/* Appends to a kernel. Scalar operands of a vector operation are splatted. A pure instruction goes
   to the outermost body that has its operands, so invariants leave their loops. */
typedef struct kiln_loop_builder {
  kiln_arena *arena;
  const kiln_target *target;
  kiln_loop_kernel *kernel;
  kiln_loop_body *body;
  double cycles; /* An estimate for the whole kernel, good for comparing two schedules. */
} kiln_loop_builder;

kiln_loop_builder kiln_loop_start(kiln_arena *arena, const kiln_target *target, const char *name);

const char *kiln_loop_print(kiln_arena *arena, const kiln_loop_kernel *kernel);
const char *kiln_instruction_name(const kiln_instruction *instruction);

/* The kind that prints as `name`. Any other name is that of an op, and so of KILN_LOOP_COMPUTE. */
kiln_instruction_kind kiln_instruction_kind_named(const char *name);

kiln_instruction *kiln_emit_constant(kiln_loop_builder *loops, kiln_dtype dtype, kiln_scalar value);
kiln_instruction *kiln_emit_integer(kiln_loop_builder *loops, int64_t value);
kiln_instruction *kiln_emit_like(kiln_loop_builder *loops, const kiln_instruction *like,
                                 double value);

/* A task bound, size, buffer or local. */
kiln_instruction *kiln_emit_argument(kiln_loop_builder *loops, kiln_instruction_kind kind,
                                     int64_t immediate);

kiln_instruction *kiln_emit_unary(kiln_loop_builder *loops, kiln_op op, kiln_instruction *operand);
kiln_instruction *kiln_emit(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                            kiln_instruction *right);

/* A binary op whose right operand is a number. */
kiln_instruction *kiln_emit_immediate(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                                      double right);

/* The min or max (`op`) as one machine instruction: `left` unless `right` compares beyond it. */
kiln_instruction *kiln_emit_machine_min_max(kiln_loop_builder *loops, kiln_op op,
                                            kiln_instruction *left, kiln_instruction *right);

kiln_instruction *kiln_emit_select(kiln_loop_builder *loops, kiln_instruction *condition,
                                   kiln_instruction *if_true, kiln_instruction *if_false);
kiln_instruction *kiln_emit_fma(kiln_loop_builder *loops, kiln_instruction *left,
                                kiln_instruction *right, kiln_instruction *addend);

/* What each i32 lane of a lane dot's operands holds. */
typedef enum kiln_lane_dot {
  KILN_DOT_OF_BYTES, /* Four, unsigned on the left and signed on the right. */
  /* Likewise; and the products in each half of a lane, summed over all pairs, fit 16 bits. */
  KILN_DOT_OF_SMALL_BYTES,
  KILN_DOT_OF_WORDS, /* Two i16. */
} kiln_lane_dot;

/* Adds the products within each lane to `sum`, for `count` pairs of operands. */
kiln_instruction *kiln_emit_lane_dot(kiln_loop_builder *loops, kiln_lane_dot kind,
                                     kiln_instruction *sum, kiln_instruction *const *left,
                                     kiln_instruction *const *right, int count);

/* The same bits, in lanes of another width. */
kiln_instruction *kiln_emit_regroup(kiln_loop_builder *loops, kiln_instruction *vector,
                                    kiln_dtype dtype);

/* `op` is a cast or a bitcast. */
kiln_instruction *kiln_emit_convert(kiln_loop_builder *loops, kiln_op op, kiln_instruction *operand,
                                    kiln_dtype dtype);

/* Calls the C library once for each lane. `right` is NULL for a unary function. */
kiln_instruction *kiln_emit_call(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                                 kiln_instruction *right);

kiln_instruction *kiln_emit_splat(kiln_loop_builder *loops, kiln_instruction *value, int lanes);
kiln_instruction *kiln_emit_pack(kiln_loop_builder *loops, kiln_instruction *const *scalars,
                                 int lanes);
kiln_instruction *kiln_emit_join(kiln_loop_builder *loops, kiln_instruction *low,
                                 kiln_instruction *high);
kiln_instruction *kiln_emit_extract(kiln_loop_builder *loops, kiln_instruction *vector, int first,
                                    int lanes);
kiln_instruction *kiln_emit_shuffle(kiln_loop_builder *loops, kiln_instruction *low,
                                    kiln_instruction *high, const int64_t *positions, int lanes);
kiln_instruction *kiln_emit_interleave(kiln_loop_builder *loops, kiln_instruction *const *vectors,
                                       int count);
kiln_instruction *kiln_emit_permute(kiln_loop_builder *loops, kiln_instruction *vector,
                                    kiln_instruction *positions);
kiln_instruction *kiln_emit_any(kiln_loop_builder *loops, kiln_instruction *mask);
kiln_instruction *kiln_emit_all(kiln_loop_builder *loops, kiln_instruction *mask);

/* The same value, but what is computed from it stays in the current body, such as a rare one. */
kiln_instruction *kiln_emit_pinned(kiln_loop_builder *loops, kiln_instruction *value);

/* A NULL mask means all lanes. Lanes that a load masks off are zero. */
kiln_instruction *kiln_emit_load(kiln_loop_builder *loops, kiln_instruction *buffer,
                                 kiln_instruction *offset, kiln_dtype dtype, int lanes,
                                 kiln_instruction *mask);
kiln_instruction *kiln_emit_look_up(kiln_loop_builder *loops, kiln_instruction *table,
                                    kiln_instruction *indices);
/* The same load again, for one use, so that it can be that instruction's operand in memory. */
kiln_instruction *kiln_emit_reload(kiln_loop_builder *loops, const kiln_instruction *load);
void kiln_emit_store(kiln_loop_builder *loops, kiln_instruction *buffer, kiln_instruction *offset,
                     kiln_instruction *value, kiln_instruction *mask);
void kiln_emit_prefetch(kiln_loop_builder *loops, kiln_instruction *buffer,
                        kiln_instruction *byte_offset, bool for_writing);
void kiln_emit_fence(kiln_loop_builder *loops);
void kiln_emit_exit(kiln_loop_builder *loops, int code, kiln_instruction *const *details,
                    int count);

/* Starts or stops flushing, in one body and without nesting. A pure instruction that is emitted in
   between may still be placed before the start, and so keep its denormal numbers. */
void kiln_emit_flush(kiln_loop_builder *loops, bool starts);

/* Values that a loop carries. Opening the loop replaces the initial values in `values` with those
   of one iteration; closing it replaces the updated values with the final ones. */
typedef struct kiln_loop_values {
  kiln_instruction **values;
  int count;
} kiln_loop_values;

/* Returns the counter. `trips` is an estimate. */
kiln_instruction *kiln_open_for(kiln_loop_builder *loops, kiln_instruction *begin,
                                kiln_instruction *end, int64_t step, double trips,
                                kiln_loop_values carried);
void kiln_close_for(kiln_loop_builder *loops, kiln_loop_values carried);

/* Each branch gives a value, or both give NULL. Without values the else branch is optional. */
void kiln_open_if(kiln_loop_builder *loops, kiln_instruction *condition, double probability);
/* The then branch is the usual one, so it has the first claim on registers. */
void kiln_open_usual_if(kiln_loop_builder *loops, kiln_instruction *condition);
void kiln_open_else(kiln_loop_builder *loops, kiln_instruction *then_value);
kiln_instruction *kiln_close_if(kiln_loop_builder *loops, kiln_instruction *else_value);

enum { KILN_MAX_LANES = 64, KILN_TABLE_BYTES = UINT8_MAX + 1 };

#endif
