/* The numbers of a kernel: those of its constants that could be arguments at no cost. */
#ifndef KILN_LOWER_PIPELINE_KERNEL_NUMBERS_H
#define KILN_LOWER_PIPELINE_KERNEL_NUMBERS_H

#include "lower/ir/loop.h"

typedef struct kiln_number {
  kiln_instruction *user;
  int position; /* Among the user's operands. */
  /* For an index, the body of the innermost loop in which it would take a register. Else NULL. */
  const kiln_loop_body *inner_loop;
} kiln_number;

typedef KILN_LIST(kiln_number) kiln_number_list;

kiln_number_list kiln_find_numbers(kiln_arena *arena, const kiln_loop_kernel *kernel);

/* An integer's value, or a float's bits. */
int64_t kiln_number_value(const kiln_number *number);

/* The kernel's text, with 0 for each number. */
const char *kiln_text_without_numbers(kiln_arena *arena, const kiln_loop_kernel *kernel,
                                      const kiln_number_list *numbers);

enum { KILN_NO_ARGUMENT = -1 };

/* Makes the kernel add size arguments to the values of its numbers. `arguments` is by number, and
   counts from the kernel's size argument at `first_position`. */
void kiln_add_to_numbers(kiln_loop_builder *loops, const kiln_number_list *numbers,
                         const int *arguments, int first_position);

#endif
