#include "tests/support/onnx.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "import/onnx/schema.pb-c.h"

enum { MAX_ITEMS = 32, ELEMENT_F32 = 1, OPSET = 19 };

typedef KILN_LIST(char *) word_list;

#define NEW_MESSAGE(arena, Type, NAME)                                                         \
  ((Kiln__Onnx##Type *)kiln_arena_copy(arena, &(Kiln__Onnx##Type)KILN__ONNX_##NAME##__INIT, 1, \
                                       sizeof(Kiln__Onnx##Type)))

#define ADD(arena, message, field, item)                                                  \
  do {                                                                                    \
    if ((message)->field == NULL) {                                                       \
      (message)->field = kiln_arena_allocate(arena, MAX_ITEMS, sizeof *(message)->field); \
    }                                                                                     \
    (message)->field[(message)->n_##field++] = item;                                      \
  } while (0)

static word_list split(kiln_arena *arena, const char *text, const char *separators) {
  char *rest = (char *)kiln_format(arena, "%s", text);
  word_list words = {0};
  for (char *word; (word = strtok_r(rest, separators, &rest)) != NULL;) {
    KILN_APPEND(arena, &words, word);
  }
  return words;
}

static Kiln__OnnxDeclaration *make_declaration(kiln_arena *arena, word_list words) {
  Kiln__OnnxTensorType *tensor = NEW_MESSAGE(arena, TensorType, TENSOR_TYPE);
  tensor->has_element_type = true;
  tensor->element_type = ELEMENT_F32;
  tensor->shape = NEW_MESSAGE(arena, Shape, SHAPE);
  for (int i = 2; i < words.count; i++) {
    Kiln__OnnxDimension *dimension = NEW_MESSAGE(arena, Dimension, DIMENSION);
    dimension->has_extent = isdigit(*words.items[i]);
    dimension->extent = strtol(words.items[i], NULL, 10);
    if (!dimension->has_extent) dimension->name = words.items[i];
    ADD(arena, tensor->shape, dimensions, dimension);
  }
  if (*words.items[words.count - 1] == '?') tensor->shape = NULL;
  Kiln__OnnxDeclaration *declaration = NEW_MESSAGE(arena, Declaration, DECLARATION);
  declaration->name = words.items[1];
  declaration->type = NEW_MESSAGE(arena, Type, TYPE);
  declaration->type->tensor = tensor;
  return declaration;
}

static Kiln__OnnxTensor *make_external(kiln_arena *arena, word_list words) {
  Kiln__OnnxTensor *tensor = NEW_MESSAGE(arena, Tensor, TENSOR);
  tensor->name = words.items[1];
  tensor->has_element_type = tensor->has_is_external = tensor->is_external = true;
  tensor->element_type = ELEMENT_F32;
  for (int i = 2; i < words.count; i++) {
    ADD(arena, tensor, extents, strtol(words.items[i], NULL, 10));
  }
  Kiln__OnnxEntry *entry = NEW_MESSAGE(arena, Entry, ENTRY);
  entry->key = "location";
  entry->value = words.items[1];
  ADD(arena, tensor, external, entry);
  return tensor;
}

static Kiln__OnnxNode *make_node(kiln_arena *arena, word_list words) {
  Kiln__OnnxNode *node = NEW_MESSAGE(arena, Node, NODE);
  word_list parts = split(arena, words.items[0], ".");
  node->op = parts.items[parts.count - 1];
  if (parts.count > 1) node->domain = parts.items[0];
  int i = 1;
  for (; *words.items[i] != '>'; i++) {
    ADD(arena, node, inputs, words.items[i]);
  }
  for (i++; i < words.count; i++) {
    ADD(arena, node, outputs, words.items[i]);
  }
  return node;
}

static void add_line(kiln_arena *arena, Kiln__OnnxGraph *graph, word_list words) {
  const char *keyword = words.items[0];
  if (strcmp(keyword, "input") == 0) {
    ADD(arena, graph, inputs, make_declaration(arena, words));
  } else if (strcmp(keyword, "output") == 0) {
    ADD(arena, graph, outputs, make_declaration(arena, words));
  } else if (strcmp(keyword, "value") == 0) {
    ADD(arena, graph, others, make_declaration(arena, words));
  } else if (strcmp(keyword, "external") == 0) {
    ADD(arena, graph, initializers, make_external(arena, words));
  } else {
    ADD(arena, graph, nodes, make_node(arena, words));
  }
}

kiln_file make_onnx_model(const char *lines) {
  /* Kiln's schema leaves out the field ir_version, which other readers need. */
  static const uint8_t ir_version[] = {1 << 3, 10};
  kiln_arena arena = {0};
  Kiln__OnnxModel *model = NEW_MESSAGE(&arena, Model, MODEL);
  Kiln__OnnxOpset *opset = NEW_MESSAGE(&arena, Opset, OPSET);
  opset->has_version = true;
  opset->version = OPSET;
  ADD(&arena, model, opsets, opset);
  model->graph = NEW_MESSAGE(&arena, Graph, GRAPH);
  word_list list = split(&arena, lines, ";");
  for (int i = 0; i < list.count; i++) {
    add_line(&arena, model->graph, split(&arena, list.items[i], " "));
  }
  size_t byte_count = sizeof ir_version + kiln__onnx_model__get_packed_size(model);
  uint8_t *bytes = malloc(byte_count);
  memcpy(bytes, ir_version, sizeof ir_version);
  kiln__onnx_model__pack(model, bytes + sizeof ir_version);
  kiln_arena_release(&arena);
  return (kiln_file){"model", bytes, byte_count};
}
