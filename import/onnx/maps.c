#include "import/onnx/maps.h"

#include "import/onnx/ops.h"

static bool lists(const kiln_name_list *names, const char *name) {
  for (int i = 0; i < names->count; i++) {
    if (strcmp(names->items[i], name) == 0) return true;
  }
  return false;
}

static _Noreturn void refuse_use(void) {
  kiln_raise(KILN_UNSUPPORTED, "a map can only go straight to a DictVectorizer");
}

static const onnx_attribute *vocabulary_of(const onnx_step *step) {
  if (step->op != onnx_find_op(ONNX_CLASSICAL, "DictVectorizer")) refuse_use();
  for (int i = 0; i < step->attributes.count; i++) {
    const onnx_attribute *keys = &step->attributes.items[i];
    if (keys->count == 0) continue;
    if (keys->texts != NULL && strcmp(keys->name, "string_vocabulary") == 0) return keys;
    if (keys->integers != NULL && strcmp(keys->name, "int64_vocabulary") == 0) return keys;
  }
  kiln_raise(KILN_INVALID_MODEL, "its DictVectorizer has no vocabulary");
}

static bool are_equal(const onnx_attribute *first, const onnx_attribute *second) {
  if (first->count != second->count || strcmp(first->name, second->name) != 0) return false;
  for (int i = 0; i < first->count; i++) {
    bool is_same = first->texts != NULL ? strcmp(first->texts[i], second->texts[i]) == 0
                                        : first->integers[i] == second->integers[i];
    if (!is_same) return false;
  }
  return true;
}

const onnx_attribute *onnx_keys_of_input(const onnx_graph *graph, const char *input) {
  const onnx_attribute *found = NULL;
  for (int i = 0; i < graph->steps.count; i++) {
    const onnx_step *step = &graph->steps.items[i];
    if (!lists(&step->needs, input)) continue;
    const onnx_attribute *keys = vocabulary_of(step);
    if (found != NULL && !are_equal(found, keys)) {
      kiln_raise(KILN_UNSUPPORTED, "the DictVectorizers of one map must have one vocabulary");
    }
    found = keys;
  }
  if (found == NULL || lists(&graph->outputs, input)) refuse_use();
  return found;
}
