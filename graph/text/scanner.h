/* Reads the words, numbers, strings and punctuation of the text form. Each call first skips blanks
   and comments. An `accept` call reads nothing unless it matches; the others raise. */
#ifndef KILN_GRAPH_TEXT_SCANNER_H
#define KILN_GRAPH_TEXT_SCANNER_H

#include "base/text.h"

typedef struct kiln_scanner {
  kiln_arena *arena; /* Holds the strings that are read. */
  const char *next;  /* The text need not end in a NUL. */
  const char *end;
  int64_t line;
  int open_lists; /* Inside a list, a line break is a blank. */
} kiln_scanner;

kiln_scanner kiln_scanner_start(kiln_arena *arena, const char *text, size_t length);

/* Whether `name` can be written without quotes. */
bool kiln_is_word(const char *name);
bool kiln_is_digit(char character);

/* The next character, or NUL at the end. */
char kiln_scan_peek(kiln_scanner *scanner);
bool kiln_scan_at_word(kiln_scanner *scanner);
bool kiln_scan_at_end(kiln_scanner *scanner);

/* `token` is punctuation or a whole word. */
bool kiln_scan_accept(kiln_scanner *scanner, const char *token);
void kiln_scan_expect(kiln_scanner *scanner, const char *token);
_Noreturn void kiln_scan_fail(kiln_scanner *scanner, const char *expected);

/* `what` says what is expected, for the error. A name is a word or a quoted string. */
const char *kiln_scan_word(kiln_scanner *scanner, const char *what);
const char *kiln_scan_name(kiln_scanner *scanner, const char *what);

/* All that could be one number of any type, such as `-1.5e+3`, `0x7f` or `nan`. */
const char *kiln_scan_number(kiln_scanner *scanner);
int64_t kiln_scan_integer(kiln_scanner *scanner);

/* Steps through a list between the two `brackets`, such as "[]". Call it before each item, with
   the item's position; it returns false once the list is closed. */
bool kiln_scan_list(kiln_scanner *scanner, const char *brackets, int64_t position);

#endif
