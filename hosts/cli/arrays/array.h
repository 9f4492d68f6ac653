/* Arrays that the command makes, reads and shows. */
#ifndef KILN_HOSTS_CLI_ARRAYS_ARRAY_H
#define KILN_HOSTS_CLI_ARRAYS_ARRAY_H

#include <stdio.h>

#include "kiln/kiln.h"

enum { MAX_RANK = 64 }; /* NumPy's limit. */

/* Zeros or empty strings, with copies of the name and shape. Release it with free_array. */
kiln_array make_array(const char *name, kiln_dtype dtype, int rank, const int64_t *shape);
void free_array(const kiln_array *array);

/* A zeroed list is empty. It owns its arrays. */
typedef struct array_list {
  kiln_array *arrays;
  size_t count;
} array_list;

void push_array(array_list *list, kiln_array array);
void free_arrays(const array_list *list);

size_t count_elements(const kiln_array *array);
bool is_float(kiln_dtype dtype);
bool types_agree(const kiln_array *left, const kiln_array *right);

/* 0 between equal infinities and between two NaNs, and infinite between a NaN and a number. */
double distance_between(double left, double right);

/* The elements that are not exactly the same, in two arrays whose types agree. */
size_t count_differing(const kiln_array *left, const kiln_array *right);

/* These two take numbers only. Exact, but for 64-bit integers beyond 2^53. */
double read_element(const kiln_array *array, size_t index);

/* The value must be one that the type holds as a normal number, or zero. */
void write_element(const kiln_array *array, size_t index, double value);

/* As "f32[2,3]". The caller frees it. */
char *format_type(const kiln_array *array);

/* As "name: f32[2,3]". */
void print_type(FILE *stream, const kiln_array *array);

/* The first few, each after a space. */
void print_elements(const kiln_array *array);

#endif
