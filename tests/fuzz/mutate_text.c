/* Changes text a word or a line at a time. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/text/text.h"
#include "tests/differential/generator.h"
#include "tests/fuzz/fuzzer.h"

enum { NEW_GRAPH_ODDS = 12, MAX_NEW_TERMS = 8, NPY_LENGTH_OFFSET = 8 };

typedef enum piece_kind { NUMBER, VALUE_NAME, WORD, MARK, LINE } piece_kind;
typedef KILN_LIST(kiln_bytes) span_list;

static bool is_in_word(uint8_t character) {
  return isalnum(character) || character == '_' || character == '.';
}

static piece_kind kind_of(uint8_t first) {
  if (isdigit(first)) return NUMBER;
  if (first == '%') return VALUE_NAME;
  return is_in_word(first) ? WORD : MARK;
}

static kiln_bytes take_piece(kiln_bytes *text, bool is_line) {
  size_t length = 1;
  if (is_line) {
    while (length < text->bytes && text->data[length - 1] != '\n') {
      length++;
    }
  } else if (kind_of(text->data[0]) != MARK) {
    while (length < text->bytes && is_in_word(text->data[length])) {
      length++;
    }
  }
  return kiln_span_take(text, length);
}

/* The elements of a long constant would otherwise get nearly every change. */
static kiln_bytes pick_piece(trial *test, kiln_bytes text, piece_kind kind) {
  span_list pieces = {0};
  bool is_in_literal = false;
  uint8_t previous = 0;
  while (text.bytes > 0) {
    kiln_bytes piece = take_piece(&text, kind == LINE);
    uint8_t first = piece.data[0];
    if (first == ',' || first == '}') is_in_literal &= first == ',';
    bool is_later_element = is_in_literal && previous != '{';
    if (first == '{' && previous == ']') is_in_literal = true;
    previous = first;
    if (kind == LINE || (kind_of(first) == kind && !is_later_element)) {
      KILN_APPEND(&test->arena, &pieces, piece);
    }
  }
  if (pieces.count == 0) kiln_raise(KILN_UNSUPPORTED, "no piece to choose");
  return pieces.items[random_between(&test->random, 0, pieces.count - 1)];
}

static kiln_bytes new_number(trial *test, kiln_bytes old) {
  const char *digits = kiln_format(&test->arena, "%.*s", (int)old.bytes, old.data);
  int64_t number = awkward_number(&test->random, strtoll(digits, NULL, 10));
  const char *text = kiln_format(&test->arena, "%" PRId64, number);
  return (kiln_bytes){(const uint8_t *)text, strlen(text)};
}

static void replace_everywhere(kiln_bytes text, kiln_bytes old, kiln_bytes new, kiln_text *mutant) {
  while (text.bytes > 0) {
    kiln_bytes piece = take_piece(&text, false);
    if (piece.bytes == old.bytes && memcmp(piece.data, old.data, old.bytes) == 0) piece = new;
    kiln_text_append(mutant, piece.data, piece.bytes);
  }
}

static void change_piece(trial *test, kiln_bytes text, kiln_bytes donor, kiln_text *mutant) {
  static const piece_kind KINDS[] = {NUMBER, NUMBER, NUMBER, VALUE_NAME, WORD, WORD, MARK, LINE};
  piece_kind kind = RANDOM_ITEM(&test->random, KINDS);
  kiln_bytes old = pick_piece(test, text, kind);
  kiln_bytes new = kind == NUMBER ? new_number(test, old)
                                  : pick_piece(test, kind == VALUE_NAME ? text : donor, kind);
  /* A size or a type seldom stands once. */
  if ((kind == NUMBER || kind == WORD) && random_one_in(&test->random, 2)) {
    replace_everywhere(text, old, new, mutant);
    return;
  }
  kiln_bytes before = kiln_span_take(&text, old.data - text.data);
  bool is_loose = kind == MARK || kind == LINE;
  if (!is_loose || random_one_in(&test->random, 2)) kiln_span_take(&text, old.bytes);
  if (is_loose && random_one_in(&test->random, 3)) new.bytes = 0;
  kiln_text_append(mutant, before.data, before.bytes);
  kiln_text_append(mutant, new.data, new.bytes);
  kiln_text_append(mutant, text.data, text.bytes);
}

void mutate_words(trial *test, kiln_text *mutant) {
  change_piece(test, test->input, test->donor, mutant);
}

static void destroy_graph(void *graph) {
  kiln_module_destroy(((generator *)graph)->module);
}

/* Generating raises if a constant is larger than the fuzzer lets an allocation be. */
static void write_random_graph(trial *test, kiln_text *text) {
  generator *graph = KILN_NEW(&test->arena, generator);
  kiln_arena_defer(&test->arena, destroy_graph, graph);
  int term_count = (int)random_between(&test->random, 1, MAX_NEW_TERMS);
  generate_graph(graph, TAME_NUMBERS, random_bits(&test->random), term_count);
  for (int i = 0; i < graph->outputs.count; i++) {
    const char *name = kiln_format(&graph->module->arena, "y%d", i);
    kiln_output(&graph->builder, name, graph->outputs.items[i]->value);
  }
  kiln_print_module(text, graph->module);
}

/* The graphs of the differential tests serve as ever new seeds. */
void mutate_text_ir(trial *test, kiln_text *mutant) {
  if (random_one_in(&test->random, NEW_GRAPH_ODDS)) {
    write_random_graph(test, mutant);
  } else {
    mutate_words(test, mutant);
  }
}

/* Takes a little-endian length of `width` bytes, and that many more. */
static kiln_bytes take_header(kiln_bytes *file, size_t width) {
  uint64_t length = 0;
  memcpy(&length, kiln_span_take(file, width).data, width);
  return kiln_span_take(file, length);
}

static void mutate_header(trial *test, size_t offset, size_t width, kiln_text *mutant) {
  kiln_bytes rest = test->input;
  kiln_bytes donor = test->donor;
  kiln_bytes start = kiln_span_take(&rest, offset);
  kiln_span_take(&donor, offset);
  kiln_text header = {&test->arena};
  change_piece(test, take_header(&rest, width), take_header(&donor, width), &header);
  kiln_text_append(mutant, start.data, start.bytes);
  kiln_text_append(mutant, &header.length, width);
  kiln_text_append(mutant, header.bytes, header.length);
  kiln_text_append(mutant, rest.data, rest.bytes);
}

void mutate_safetensors(trial *test, kiln_text *mutant) {
  mutate_header(test, 0, sizeof(uint64_t), mutant);
}

void mutate_npy(trial *test, kiln_text *mutant) {
  mutate_header(test, NPY_LENGTH_OFFSET, sizeof(uint16_t), mutant);
}
