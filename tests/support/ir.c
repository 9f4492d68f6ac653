#include "tests/support/ir.h"

#include <stdlib.h>

#include "graph/text/text.h"
#include "graph/verify.h"
#include "kernels/kernels.h"

static kiln_arena lasting;

static void release_lasting(void) {
  kiln_arena_release(&lasting);
}

static void destroy_module(void *module) {
  kiln_module_destroy(module);
}

kiln_module *empty_module(void) {
  if (lasting.cleanups == NULL) assert_int_equal(atexit(release_lasting), 0);
  kiln_module *module = NULL;
  expect_success(kiln_module_create(kiln_evaluate, &module));
  kiln_arena_defer(&lasting, destroy_module, module);
  return module;
}

kiln_module *parse_ir(const char *text) {
  kiln_module *module = empty_module();
  kiln_parse_module(module, text, strlen(text));
  return module;
}

const char *print_ir(const kiln_module *module) {
  kiln_text text = {&lasting};
  kiln_print_module(&text, module);
  return text.bytes;
}

static kiln_function *normalize(const kiln_function *function);

static void append_after_producers(const kiln_node *node, bool *is_placed, kiln_node_list *order) {
  if (is_placed[node->id]) return;
  is_placed[node->id] = true;
  for (int i = 0; i < node->operands.count; i++) {
    append_after_producers(kiln_operand(node, i)->node, is_placed, order);
  }
  for (int i = 0; i < node->after.count; i++) {
    append_after_producers(node->after.items[i]->node, is_placed, order);
  }
  kiln_node *copy = kiln_arena_copy(&lasting, node, 1, sizeof *node);
  copy->regions = (kiln_function_list){0};
  for (int i = 0; i < node->regions.count; i++) {
    kiln_function *region = normalize(node->regions.items[i]);
    region->name = kiln_op_name(node->op);
    KILN_APPEND(&lasting, &copy->regions, region);
  }
  KILN_APPEND(&lasting, order, copy);
}

/* A copy that is only good for printing, with the nodes in depth-first order from the outputs. */
static kiln_function *normalize(const kiln_function *function) {
  kiln_function *copy = KILN_NEW(&lasting, kiln_function);
  *copy = (kiln_function){function->module, function->name, .inputs = function->inputs,
                          .outputs = function->outputs};
  bool *is_placed = KILN_NEW_ARRAY(&lasting, bool, function->module->node_count);
  for (int i = 0; i < function->outputs.count; i++) {
    append_after_producers(function->outputs.items[i]->node, is_placed, &copy->nodes);
  }
  for (int i = 0; i < function->nodes.count; i++) {
    append_after_producers(function->nodes.items[i], is_placed, &copy->nodes);
  }
  return copy;
}

static const char *print_normalized(const kiln_module *module) {
  kiln_module copy = *module;
  copy.entries = (kiln_function_list){0};
  for (int i = 0; i < module->entries.count; i++) {
    KILN_APPEND(&lasting, &copy.entries, normalize(module->entries.items[i]));
  }
  return print_ir(&copy);
}

void expect_ir(kiln_module *module, const char *text) {
  kiln_verify(module);
  const char *actual = print_normalized(module);
  const char *expected = print_normalized(parse_ir(text));
  if (strcmp(actual, expected) == 0) return;
  print_error("expected:\n%s", expected);
  print_error("but got:\n%s", actual);
  fail();
}

void expect_pass(module_pass *pass, const char *before, const char *after) {
  kiln_module *module = parse_ir(before);
  kiln_verify(module);
  pass(module);
  expect_ir(module, after);
}

void expect_unchanged(module_pass *pass, const char *text) {
  expect_pass(pass, text, text);
}

static void parse_and_verify(void *text) {
  kiln_verify(parse_ir(text));
}

void expect_invalid_ir(const char *text, const char *part_of_message) {
  expect_error(kiln_attempt(parse_and_verify, (void *)text), part_of_message);
}
