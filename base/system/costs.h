/* What work costs on a kind of processor. Every entry is in cycles of one core.

   The lowering compares schedules by these, and the executor divides work among threads by their
   totals. costs.c says where each figure comes from. */
#ifndef KILN_BASE_SYSTEM_COSTS_H
#define KILN_BASE_SYSTEM_COSTS_H

/* An instruction of the loop IR, for each register of its result unless noted. */
typedef struct kiln_instruction_costs {
  double simple; /* Arithmetic, a shuffle or a load. */
  double store;
  double masked_store;
  double gathered_lane; /* One lane of a gather or a scatter. */
  double divide;        /* Or a square root. Integers pay it for each lane. */
  double look_up;
  double call;          /* One call of the C library. */
  double branch;        /* Entering a body once. */
  double carried_value; /* What a loop waits in each trip for the values that it carries. */
  double chain_stall;   /* What a maths function on one register waits, per cycle of work. */
} kiln_instruction_costs;

/* A GEMM microkernel, for one vector of sums and one panel row unless noted. */
typedef struct kiln_microkernel_costs {
  double multiply_add;
  double multiply_add_latency;
  double load;
  double listed_multiply_add; /* It loads a position, and reads the left operand out of order. */

  /* Bytes, where they are multiplied in saturating pairs. */
  double narrow_bytes[3]; /* In bundles of 1, 2 and 4 panel rows that are summed in 16 bits. */
  double widened_bytes;
  double listed_bytes;

  /* What a tile pays besides, for each vector of its panel and each of its rows. */
  double tile_vector;
  double tile_row;
  double shallow_tile_vector; /* In place of both, if the depth is small. */
} kiln_microkernel_costs;

/* A whole convolution whose weights do not stay in cache. */
typedef struct kiln_convolution_costs {
  /* One product of two numbers. */
  double float_product;
  double word_product;
  double widened_byte_product;
  double saturating_byte_product;
  double fused_byte_product;

  /* One element of a Winograd transform, of the input or the output. */
  double transformed_float;
  double transformed_word;

  double weight_byte; /* Reading it from memory. */
} kiln_convolution_costs;

/* What decides whether a window's vectors run along its channels or along its rows. */
typedef struct kiln_window_costs {
  double term;           /* Folding one into a vector of totals. */
  double unaligned_load; /* A vector, which mostly lies in two cache lines. */
  double pixel;          /* Starting and finishing one vector of channels. */
  double planar_row;     /* Starting and finishing one row of a plane. */
  double transposed_element;
} kiln_window_costs;

/* One element of a stage that has no code yet. */
typedef struct kiln_element_costs {
  double memory;      /* Its loads and its store. */
  double node;        /* Each primitive. */
  double costly_node; /* More for each that has the trait KILN_COSTLY. */
  double product;     /* Each product of a contraction. */
  double window_tap;
  double weight; /* Each element of a contraction's right operand. */
} kiln_element_costs;

/* Starting a parallel loop and waiting for its end, on a server. */
typedef struct kiln_thread_costs {
  double barrier;
  double barrier_per_thread;
  double takeover; /* Taking work from another thread. */
} kiln_thread_costs;

typedef struct kiln_costs {
  kiln_instruction_costs instruction;
  kiln_microkernel_costs microkernel;
  kiln_convolution_costs convolution;
  kiln_window_costs window;
  kiln_element_costs element;
  kiln_thread_costs thread;
} kiln_costs;

/* Fitted on a core with 256-bit vectors. Every target uses these. */
extern const kiln_costs kiln_avx2_costs;

#endif
