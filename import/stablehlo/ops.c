#include "import/stablehlo/ops.h"

#include "import/stablehlo/scope.h"

enum { MAX_REFUSALS = 100 };

static const char COMPOSITE_ATTRIBUTES[] = "composite_attributes decomposition name version";

#define HLO_FAMILY(name, kind) extern const hlo_op hlo_##name##_ops[];
#include "import/stablehlo/families.def"

static const struct {
  const hlo_op *ops; /* Ends with a NULL name. */
  hlo_family_kind kind;
} families[] = {
#define HLO_FAMILY(name, kind) {hlo_##name##_ops, kind},
#include "import/stablehlo/families.def"
};

static hlo_found_op find_row(const char *name, bool is_target) {
  for (int i = 0; i < KILN_COUNT_OF(families); i++) {
    for (const hlo_op *op = families[i].ops; op->name != NULL; op++) {
      if ((op->name[0] == '@') == is_target && strcmp(op->name + is_target, name) == 0) {
        return (hlo_found_op){op, families[i].kind};
      }
    }
  }
  return (hlo_found_op){NULL};
}

static bool is_named(const hlo_instruction *instruction, const char *name) {
  return strcmp(instruction->name, name) == 0;
}

/* The target of a custom call, or the name of a composite; else NULL. */
static const char *target_of(const hlo_instruction *instruction) {
  const hlo_attribute *target = NULL;
  if (is_named(instruction, "custom_call")) {
    target = hlo_find_attribute(instruction, HLO_CUSTOM_CALL_ATTRIBUTES, "call_target_name");
  } else if (is_named(instruction, "composite")) {
    target = hlo_find_attribute(instruction, COMPOSITE_ATTRIBUTES, "name");
  }
  return target == NULL ? NULL : hlo_as_string(target);
}

hlo_found_op hlo_find_op(const hlo_instruction *instruction) {
  if (instruction->version > HLO_NEWEST_OP_VERSION) return (hlo_found_op){NULL};
  const char *target = target_of(instruction);
  hlo_found_op found = target == NULL ? (hlo_found_op){NULL} : find_row(target, true);
  return found.op != NULL ? found : find_row(instruction->name, false);
}

static const hlo_attribute *callee_name(const hlo_instruction *instruction) {
  if (is_named(instruction, "call")) return hlo_find_attribute(instruction, "callee", "callee");
  if (is_named(instruction, "composite")) {
    return hlo_find_attribute(instruction, COMPOSITE_ATTRIBUTES, "decomposition");
  }
  if (!is_named(instruction, "custom_call")) return NULL;
  return hlo_first_item(
      hlo_find_attribute(instruction, HLO_CUSTOM_CALL_ATTRIBUTES, "called_computations"));
}

static const hlo_block *function_named(const hlo_program *program, const hlo_attribute *name) {
  hlo_expect(name != NULL, "the name of a function to call");
  const char *text = hlo_as_string(name);
  const hlo_block *function = kiln_map_find_name(&program->functions, text);
  if (function == NULL) kiln_raise(KILN_INVALID_MODEL, "there is no function \"%.96s\"", text);
  return function;
}

const hlo_block *hlo_callee(const hlo_node *node) {
  return function_named(&node->scope->import->program, callee_name(node->instruction));
}

static bool is_quantized(const hlo_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    if (values->items[i]->type->quantization != NULL) return true;
  }
  return false;
}

/* If Kiln lacks this form of an op, the words that go before its name in an error; else NULL. */
static const char *lacking_form(const hlo_instruction *instruction) {
  /* A body is built for the types of its tensors, and would take codes for plain integers. */
  bool has_quantized_body = instruction->regions.count > 0 && !is_named(instruction, "while") &&
                            is_quantized(&instruction->regions.items[0]->arguments);
  if (has_quantized_body) return "quantized stablehlo.";
  bool has_further_factors =
      is_named(instruction, "dot_general") && instruction->operands.count > 2;
  return has_further_factors ? "block-scaled or sparse stablehlo." : NULL;
}

bool hlo_is_supported(const hlo_instruction *instruction) {
  for (int i = 0; i < instruction->results.count; i++) {
    if (instruction->results.items[i]->type->refusal != NULL) return false;
  }
  return hlo_find_op(instruction).op != NULL && lacking_form(instruction) == NULL;
}

/* Refusals */

typedef struct survey {
  const hlo_program *program;
  kiln_text names;
  kiln_map named;
  kiln_map seen_blocks;
  KILN_LIST(const hlo_block *) blocks;
} survey;

static void note(survey *work, const char *kind, const char *name) {
  if (work->named.count >= MAX_REFUSALS) return;
  const char *refusal = kiln_format(work->names.arena, "%s%.96s", kind, name);
  void **slot = kiln_map_name_slot(&work->named, refusal);
  if (*slot != NULL) return;
  *slot = work;
  kiln_text_print(&work->names, "%s%s", work->names.length == 0 ? "" : ", ", refusal);
}

static void note_types(survey *work, const hlo_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    const char *refusal = values->items[i]->type->refusal;
    if (refusal != NULL) note(work, "the type ", refusal);
  }
}

static void add_block(survey *work, const hlo_block *block) {
  void **slot = kiln_map_slot(&work->seen_blocks, (const void *)&block, sizeof block);
  if (*slot == NULL) KILN_APPEND(work->names.arena, &work->blocks, block);
  *slot = work;
}

static void survey_instruction(survey *work, const hlo_instruction *instruction) {
  const char *dialect = instruction->version > 0 ? "stablehlo." : "";
  const char *form = lacking_form(instruction);
  if (form != NULL) note(work, form, instruction->name);
  if (hlo_find_op(instruction).op == NULL && !is_named(instruction, "return")) {
    const char *target = target_of(instruction);
    note(work, target != NULL ? "the custom call " : dialect,
         target != NULL ? target : instruction->name);
  }
  note_types(work, &instruction->results);
  for (int i = 0; i < instruction->regions.count; i++) {
    add_block(work, instruction->regions.items[i]);
  }
  const hlo_attribute *callee = callee_name(instruction);
  if (callee != NULL) add_block(work, function_named(work->program, callee));
}

void hlo_refuse(const hlo_program *program) {
  kiln_arena *arena = program->functions.arena;
  survey work = {program, {arena}, {arena}, {arena}};
  add_block(&work, program->main);
  for (int next = 0; next < work.blocks.count; next++) {
    const hlo_block *block = work.blocks.items[next];
    note_types(&work, &block->arguments);
    for (int i = 0; i < block->instructions.count; i++) {
      survey_instruction(&work, block->instructions.items[i]);
    }
  }
  if (work.names.length == 0) hlo_damaged("a function returns before its end");
  kiln_raise(KILN_UNSUPPORTED, "the model uses what Kiln does not support: %s",
             kiln_text_string(&work.names));
}
