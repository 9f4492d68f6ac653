/* Errors, memory and printing. The command ends at its first error, so none of these fails. */
#ifndef KILN_HOSTS_CLI_SUPPORT_SUPPORT_H
#define KILN_HOSTS_CLI_SUPPORT_SUPPORT_H

#include <stdio.h>

#include "kiln/kiln.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* EXIT_FAILURE is for a model, an input, a flag's value or a file. */
enum { EXIT_USAGE = 2 };

PRINTF_LIKE _Noreturn void fail(const char *format, ...);
void check(kiln_status *status);

/* The caller frees what these give. `allocate` zeroes it. */
void *allocate(size_t count, size_t item_bytes);
PRINTF_LIKE char *format_text(const char *format, ...);
void *reallocate(void *items, size_t count, size_t item_bytes);

/* Adds to the end of an allocated string, or of NULL. */
__attribute__((format(printf, 2, 3))) void append_text(char **text, const char *format, ...);

/* Escapes control characters, so that a name from a model cannot drive the terminal. */
void print_name(FILE *stream, const char *name);

/* The value of an option, which must lie in the range. */
int64_t parse_integer(const char *option, const char *text, int64_t least, int64_t most);
double parse_seconds(const char *option, const char *text);

typedef struct string_list {
  const char **items; /* The caller frees the list; it does not own the strings. */
  size_t count;
} string_list;

void push_string(string_list *list, const char *item);

#endif
