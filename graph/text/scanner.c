#include "graph/text/scanner.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_QUOTED_CHARACTERS = 32 };

static const char byte_order_mark[] = "\xEF\xBB\xBF";

static bool starts_with(const kiln_scanner *scanner, const char *prefix) {
  size_t length = strlen(prefix);
  return (size_t)(scanner->end - scanner->next) >= length &&
         memcmp(scanner->next, prefix, length) == 0;
}

kiln_scanner kiln_scanner_start(kiln_arena *arena, const char *text, size_t length) {
  kiln_scanner scanner = {arena, text, text + length, .line = 1};
  if (starts_with(&scanner, byte_order_mark)) scanner.next += strlen(byte_order_mark);
  return scanner;
}

/* <ctype.h> follows the host's locale, and the text form must not. */
bool kiln_is_digit(char character) {
  return character >= '0' && character <= '9';
}

static bool is_letter(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         character == '_';
}

static bool continues_word(char character) {
  return is_letter(character) || kiln_is_digit(character) || character == '.';
}

bool kiln_is_word(const char *name) {
  const char *rest = name;
  while (continues_word(*rest)) {
    rest++;
  }
  return is_letter(name[0]) && *rest == '\0';
}

char kiln_scan_peek(kiln_scanner *scanner) {
  bool in_comment = false;
  for (; scanner->next < scanner->end; scanner->next++) {
    char character = *scanner->next;
    if (character == '\n' && scanner->open_lists == 0) return character;
    if (character == '\n') {
      scanner->line++;
      in_comment = false;
    } else if (character == '#') {
      in_comment = true;
    } else if (!in_comment && character != ' ' && character != '\t' && character != '\r') {
      return character;
    }
  }
  return '\0';
}

bool kiln_scan_at_word(kiln_scanner *scanner) {
  return is_letter(kiln_scan_peek(scanner));
}

bool kiln_scan_at_end(kiln_scanner *scanner) {
  kiln_scan_peek(scanner);
  return scanner->next == scanner->end;
}

static const char *end_of_word(const kiln_scanner *scanner, const char *from) {
  while (from < scanner->end && continues_word(*from)) {
    from++;
  }
  return from;
}

bool kiln_scan_accept(kiln_scanner *scanner, const char *token) {
  if (kiln_scan_peek(scanner) != token[0] || !starts_with(scanner, token)) return false;
  const char *after = scanner->next + strlen(token);
  if (is_letter(token[0]) && end_of_word(scanner, after) != after) return false;
  if (token[0] == '\n') scanner->line++;
  scanner->next = after;
  return true;
}

static const char *describe_next(kiln_scanner *scanner) {
  if (kiln_scan_at_end(scanner)) return "the end of the text";
  unsigned char first = *scanner->next;
  if (first == '\n') return "the end of the line";
  if (first < ' ' || first > '~') return kiln_format(scanner->arena, "the byte 0x%02x", first);
  ptrdiff_t length = end_of_word(scanner, scanner->next + 1) - scanner->next;
  if (length > MAX_QUOTED_CHARACTERS) length = MAX_QUOTED_CHARACTERS;
  return kiln_format(scanner->arena, "`%.*s`", (int)length, scanner->next);
}

void kiln_scan_fail(kiln_scanner *scanner, const char *expected) {
  kiln_raise(KILN_INVALID_MODEL, "expected %s, but got %s", expected, describe_next(scanner));
}

void kiln_scan_expect(kiln_scanner *scanner, const char *token) {
  if (kiln_scan_accept(scanner, token)) return;
  kiln_scan_fail(scanner, kiln_format(scanner->arena, "`%s`", token));
}

static const char *take_until(kiln_scanner *scanner, const char *until, const char *what) {
  if (until == scanner->next) kiln_scan_fail(scanner, what);
  kiln_text text = {scanner->arena};
  kiln_text_append(&text, scanner->next, until - scanner->next);
  scanner->next = until;
  return text.bytes;
}

const char *kiln_scan_word(kiln_scanner *scanner, const char *what) {
  kiln_scan_peek(scanner);
  return take_until(scanner, end_of_word(scanner, scanner->next), what);
}

static char take_quoted_character(kiln_scanner *scanner) {
  if (scanner->next == scanner->end || *scanner->next == '\n' || *scanner->next == '\0') {
    kiln_scan_fail(scanner, "a closing quote");
  }
  return *scanner->next++;
}

static char take_escaped_character(kiln_scanner *scanner) {
  char kind = take_quoted_character(scanner);
  if (kind == '"' || kind == '\\') return kind;
  if (kind == 'x') {
    char digits[3] = {0};
    digits[0] = take_quoted_character(scanner);
    digits[1] = take_quoted_character(scanner);
    long code = strtol(digits, NULL, 16);
    if (strspn(digits, "0123456789abcdefABCDEF") == 2 && code != 0) return (char)code;
  }
  kiln_raise(KILN_INVALID_MODEL, "a string may escape only \\\", \\\\ and \\x01 to \\xff");
}

const char *kiln_scan_name(kiln_scanner *scanner, const char *what) {
  if (!kiln_scan_accept(scanner, "\"")) return kiln_scan_word(scanner, what);
  kiln_text text = {scanner->arena};
  for (char next = take_quoted_character(scanner); next != '"';
       next = take_quoted_character(scanner)) {
    if (next == '\\') next = take_escaped_character(scanner);
    kiln_text_append(&text, &next, 1);
  }
  return kiln_text_string(&text);
}

static bool is_sign_at(const kiln_scanner *scanner, const char *position) {
  return position < scanner->end && (*position == '-' || *position == '+');
}

const char *kiln_scan_number(kiln_scanner *scanner) {
  kiln_scan_peek(scanner);
  const char *until = end_of_word(scanner, scanner->next + is_sign_at(scanner, scanner->next));
  bool ends_in_exponent = until > scanner->next && (until[-1] == 'e' || until[-1] == 'E');
  if (ends_in_exponent && is_sign_at(scanner, until)) until = end_of_word(scanner, until + 1);
  return take_until(scanner, until, "a number");
}

int64_t kiln_scan_integer(kiln_scanner *scanner) {
  const char *number = kiln_scan_number(scanner);
  char *rest;
  errno = 0;
  int64_t integer = strtoll(number, &rest, 10);
  if (errno == 0 && *rest == '\0') return integer;
  kiln_raise(KILN_INVALID_MODEL, "expected a 64-bit integer, but got `%.*s`", MAX_QUOTED_CHARACTERS,
             number);
}

bool kiln_scan_list(kiln_scanner *scanner, const char *brackets, int64_t position) {
  if (position == 0) {
    kiln_scan_expect(scanner, (const char[]){brackets[0], '\0'});
    scanner->open_lists++;
  }
  if (kiln_scan_accept(scanner, &brackets[1])) {
    scanner->open_lists--;
    return false;
  }
  if (position > 0 && !kiln_scan_accept(scanner, ",")) {
    kiln_scan_fail(scanner, kiln_format(scanner->arena, "`,` or `%s`", &brackets[1]));
  }
  return true;
}
