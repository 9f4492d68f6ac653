/* Reading sizes: queries, substitution, evaluation and printing. */
#include "ops/size/size.h"

#include <inttypes.h>

#include "base/integer.h"
#include "ops/size/polynomial.h"

bool kiln_size_is_constant(const kiln_size *size, int64_t *out_value) {
  if (size->weight > 0) return false;
  if (out_value != NULL) *out_value = size->term_count == 0 ? 0 : size->terms[0].coefficient;
  return true;
}

bool kiln_size_is(const kiln_size *size, int64_t value) {
  int64_t constant;
  return kiln_size_is_constant(size, &constant) && constant == value;
}

const kiln_atom *kiln_size_as_atom(const kiln_size *size) {
  if (size->term_count != 1) return NULL;
  const kiln_term *term = &size->terms[0];
  return term->coefficient == 1 && term->degree == 1 ? term->atoms[0] : NULL;
}

int kiln_size_as_symbol(const kiln_size *size) {
  const kiln_atom *atom = kiln_size_as_atom(size);
  return atom != NULL && atom->kind == KILN_ATOM_SYMBOL ? atom->symbol : -1;
}

bool kiln_size_is_multiple(const kiln_size *size, int64_t positive_factor) {
  for (int i = 0; i < size->term_count; i++) {
    if (size->terms[i].coefficient % positive_factor != 0) return false;
  }
  return true;
}

void kiln_size_visit_symbols(const kiln_size *size, kiln_symbol_visitor *visit, void *context) {
  for (int i = 0; i < size->term_count; i++) {
    for (int j = 0; j < size->terms[i].degree; j++) {
      const kiln_atom *atom = size->terms[i].atoms[j];
      if (atom->kind == KILN_ATOM_SYMBOL) {
        visit(context, atom->symbol);
      } else {
        kiln_size_visit_symbols(atom->left, visit, context);
        kiln_size_visit_symbols(atom->right, visit, context);
      }
    }
  }
}

static bool hides(const kiln_atom *atom, const kiln_size *symbol) {
  return atom->kind != KILN_ATOM_SYMBOL &&
         (kiln_size_mentions(atom->left, symbol) || kiln_size_mentions(atom->right, symbol));
}

bool kiln_size_mentions(const kiln_size *size, const kiln_size *symbol) {
  const kiln_atom *wanted = kiln_size_as_atom(symbol);
  for (int i = 0; i < size->term_count; i++) {
    for (int j = 0; j < size->terms[i].degree; j++) {
      const kiln_atom *atom = size->terms[i].atoms[j];
      if (atom == wanted || hides(atom, symbol)) return true;
    }
  }
  return false;
}

const kiln_size *kiln_size_slope(const kiln_size *size, const kiln_size *symbol) {
  const kiln_atom *wanted = kiln_size_as_atom(symbol);
  kiln_polynomial slope;
  slope.count = 0;
  for (int i = 0; i < size->term_count; i++) {
    const kiln_term *term = &size->terms[i];
    kiln_term others = {.coefficient = term->coefficient};
    for (int j = 0; j < term->degree; j++) {
      if (hides(term->atoms[j], symbol)) return NULL;
      if (term->atoms[j] != wanted) others.atoms[others.degree++] = term->atoms[j];
    }
    int64_t power = term->degree - others.degree;
    if (power > 1) return NULL;
    if (power == 1) kiln_polynomial_add(&slope, &others);
  }
  return kiln_polynomial_intern(size->pool, &slope);
}

static const struct {
  const char *name;
  kiln_size_function *build;
} atom_kinds[] = {
    [KILN_ATOM_FLOOR_DIVIDE] = {"floor", kiln_size_floor_divide},
    [KILN_ATOM_MIN] = {"min", kiln_size_min},
    [KILN_ATOM_MAX] = {"max", kiln_size_max},
    [KILN_ATOM_BROADCAST] = {"broadcast", kiln_size_broadcast},
};

kiln_size_function *kiln_atom_function(kiln_atom_kind kind) {
  return atom_kinds[kind].build;
}

kiln_size_function *kiln_size_function_named(const char *name) {
  for (int kind = KILN_ATOM_SYMBOL + 1; kind < KILN_COUNT_OF(atom_kinds); kind++) {
    if (strcmp(atom_kinds[kind].name, name) == 0) return atom_kinds[kind].build;
  }
  return NULL;
}

static const kiln_size *substitute_atom(kiln_size_pool *pool, const kiln_atom *atom,
                                        const kiln_size *const *replacements) {
  if (atom->kind != KILN_ATOM_SYMBOL) {
    const kiln_size *left = kiln_size_substitute(pool, atom->left, replacements);
    const kiln_size *right = kiln_size_substitute(pool, atom->right, replacements);
    return atom_kinds[atom->kind].build(left, right);
  }
  const kiln_size *replacement = replacements[atom->symbol];
  return replacement != NULL ? replacement : pool->symbols.items[atom->symbol];
}

const kiln_size *kiln_size_substitute(kiln_size_pool *pool, const kiln_size *size,
                                      const kiln_size *const *replacements) {
  const kiln_size *sum = kiln_size_constant(pool, 0);
  for (int i = 0; i < size->term_count; i++) {
    const kiln_term *term = &size->terms[i];
    const kiln_size *product = kiln_size_constant(pool, term->coefficient);
    for (int j = 0; j < term->degree; j++) {
      product = kiln_size_multiply(product, substitute_atom(pool, term->atoms[j], replacements));
    }
    sum = kiln_size_add(sum, product);
  }
  return sum;
}

int64_t kiln_atom_apply(kiln_atom_kind kind, int64_t left, int64_t right) {
  switch (kind) {
    case KILN_ATOM_FLOOR_DIVIDE:
      if (right == 0) return 0;
      if (right == -1) return (int64_t)(0 - (uint64_t)left);
      return left / right - (left % right != 0 && (left < 0) != (right < 0));
    case KILN_ATOM_MIN:
      return kiln_smaller(left, right);
    case KILN_ATOM_MAX:
      return kiln_larger(left, right);
    default:
      return left == 1 ? right : left;
  }
}

static bool evaluate_atom(const kiln_atom *atom, const int64_t *symbols, int64_t *out_value) {
  if (atom->kind == KILN_ATOM_SYMBOL) {
    *out_value = symbols[atom->symbol];
    return true;
  }
  int64_t left;
  int64_t right;
  if (!kiln_size_evaluate(atom->left, symbols, &left)) return false;
  if (!kiln_size_evaluate(atom->right, symbols, &right)) return false;
  *out_value = kiln_atom_apply(atom->kind, left, right);
  return true;
}

bool kiln_size_evaluate(const kiln_size *size, const int64_t *symbols, int64_t *out_value) {
  int64_t sum = 0;
  for (int i = 0; i < size->term_count; i++) {
    int64_t product = size->terms[i].coefficient;
    for (int j = 0; j < size->terms[i].degree; j++) {
      int64_t factor;
      if (!evaluate_atom(size->terms[i].atoms[j], symbols, &factor)) return false;
      if (__builtin_mul_overflow(product, factor, &product)) return false;
    }
    if (__builtin_add_overflow(sum, product, &sum)) return false;
  }
  *out_value = sum;
  return true;
}

static void print_atom(kiln_text *text, const kiln_atom *atom, const char *const *symbol_names) {
  if (atom->kind != KILN_ATOM_SYMBOL) {
    kiln_text_print(text, "%s(", atom_kinds[atom->kind].name);
    kiln_size_print(text, atom->left, symbol_names);
    kiln_text_print(text, ", ");
    kiln_size_print(text, atom->right, symbol_names);
    kiln_text_print(text, ")");
    return;
  }
  const char *name = symbol_names == NULL ? atom->name : symbol_names[atom->symbol];
  if (name == NULL) {
    kiln_text_print(text, "s%d", atom->symbol);
  } else {
    kiln_text_print(text, "%s", name);
  }
}

static void print_term(kiln_text *text, const kiln_term *term, const char *const *symbol_names) {
  bool shows_coefficient = term->degree == 0 || (term->coefficient != 1 && term->coefficient != -1);
  if (shows_coefficient) kiln_text_print(text, "%" PRId64, term->coefficient);
  if (!shows_coefficient && term->coefficient < 0) kiln_text_print(text, "-");
  for (int i = 0; i < term->degree; i++) {
    if (i > 0 || shows_coefficient) kiln_text_print(text, "*");
    print_atom(text, term->atoms[i], symbol_names);
  }
}

void kiln_size_print(kiln_text *text, const kiln_size *size, const char *const *symbol_names) {
  if (size->term_count == 0) kiln_text_print(text, "0");
  for (int i = 0; i < size->term_count; i++) {
    if (i > 0 && size->terms[i].coefficient > 0) kiln_text_print(text, "+");
    print_term(text, &size->terms[i], symbol_names);
  }
}

const char *kiln_size_text(kiln_arena *arena, const kiln_size *size) {
  kiln_text text = {arena};
  kiln_size_print(&text, size, NULL);
  return text.bytes;
}
