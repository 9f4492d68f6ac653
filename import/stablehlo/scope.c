#include "import/stablehlo/scope.h"

#include "import/common/request.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/quantization.h"

enum {
  MAX_DEPTH = 128,           /* Of calls and regions together. */
  MAX_REGIONS_OF_ONE_OP = 4, /* The loops that a decomposition may nest. */
  MAX_TENSORS = 1 << 24,     /* Operands, results and arguments, once calls are inlined. */
};

hlo_type_list hlo_tensor_types(kiln_arena *arena, const hlo_value_list *values) {
  hlo_type_list types = {0};
  for (int i = 0; i < values->count; i++) {
    const hlo_type_list *tensors = &values->items[i]->type->tensors;
    for (int j = 0; j < tensors->count; j++) {
      KILN_APPEND(arena, &types, tensors->items[j]);
    }
  }
  return types;
}

static void count_tensors(hlo_import *import, int count) {
  import->built_tensors += count;
  if (import->built_tensors <= MAX_TENSORS) return;
  kiln_raise(KILN_UNSUPPORTED, "the model expands to more than %d values", MAX_TENSORS);
}

static kiln_value_list look_up(const hlo_scope *scope, const hlo_value_list *values) {
  kiln_value_list tensors = {0};
  for (int i = 0; i < values->count; i++) {
    const hlo_value *value = values->items[i];
    const hlo_scope *home = scope;
    while (home != NULL && home->block != value->block) {
      home = home->parent;
    }
    if (home == NULL) hlo_damaged("a function uses a value from outside it");
    count_tensors(scope->import, 1 + value->type->tensors.count);
    for (int j = 0; j < value->type->tensors.count; j++) {
      KILN_APPEND(kiln_scratch(&scope->region->builder), &tensors,
                  hlo_capture(scope->region, home->region, home->tensors[value->first_tensor + j]));
    }
  }
  return tensors;
}

static void bind(hlo_scope *scope, const hlo_value_list *values, kiln_value_list tensors) {
  kiln_builder *builder = &scope->region->builder;
  hlo_type_list types = hlo_tensor_types(kiln_scratch(builder), values);
  if (types.count != tensors.count) {
    kiln_raise(KILN_INVALID_MODEL, "expected %d values, but got %d", types.count, tensors.count);
  }
  for (int i = 0; i < types.count; i++) {
    kiln_value *tensor = hlo_as_declared(builder, tensors.items[i], types.items[i]);
    scope->tensors[values->items[0]->first_tensor + i] = kiln_abbreviate_sizes(builder, tensor);
  }
}

static kiln_origins origins_of(const hlo_scope *scope, const hlo_instruction *instruction) {
  kiln_module *module = kiln_builder_module(&scope->region->builder);
  const char *name = hlo_location_name(instruction->location);
  return kiln_origins_of(module, instruction->name,
                         kiln_format(&module->scratch, "%.200s", name == NULL ? "" : name));
}

/* XLA rounds after each op, and JAX relies on it, as when it draws random numbers. Kiln's own
   arithmetic stays in f32 until a cast. */
static void round_halves(kiln_builder *builder, kiln_value_list values) {
  for (int i = 0; i < values.count; i++) {
    kiln_dtype dtype = values.items[i]->type.dtype;
    if (!kiln_dtype_is_half(dtype)) continue;
    values.items[i] = kiln_cast(builder, kiln_cast(builder, values.items[i], KILN_F32), dtype);
  }
}

static void build_instruction(hlo_scope *scope, const hlo_instruction *instruction) {
  hlo_import *import = scope->import;
  kiln_builder *builder = &scope->region->builder;
  kiln_arena *scratch = kiln_scratch(builder);
  import->origins = (kiln_origins){0};
  kiln_limit_source_nodes(++import->built_nodes);
  kiln_limit_primitives(kiln_builder_module(builder));
  if (!hlo_is_supported(instruction)) hlo_refuse(&import->program);
  builder->provenance.origins = import->origins = origins_of(scope, instruction);

  hlo_found_op found = hlo_find_op(instruction);
  hlo_node node = {found.op,
                   instruction,
                   scope,
                   scope->region,
                   look_up(scope, &instruction->operands),
                   .result_types = hlo_tensor_types(scratch, &instruction->results)};
  if (found.kind == HLO_COMPUTES) {
    hlo_dequantize(builder, node.operands, hlo_tensor_types(scratch, &instruction->operands));
  }
  kiln_value *result = found.op->decompose(builder, &node);
  if (result != NULL) hlo_add_result(&node, result);
  if (found.kind == HLO_COMPUTES) {
    hlo_quantize(builder, node.results, node.result_types);
    if (!scope->is_in_body) round_halves(builder, node.results);
  }
  bind(scope, &instruction->results, node.results);
}

static void check_depth(const hlo_scope *scope) {
  if (scope->depth > MAX_DEPTH) {
    kiln_raise(KILN_UNSUPPORTED, "calls and regions nest more than %d deep", MAX_DEPTH);
  }
  int depth = 0;
  for (const kiln_region_builder *region = scope->region; region != NULL; region = region->outer) {
    if (++depth <= KILN_MAX_NESTING - MAX_REGIONS_OF_ONE_OP) continue;
    kiln_raise(KILN_UNSUPPORTED, "branches and loops nest more than %d deep", depth - 1);
  }
}

kiln_value_list hlo_build_block(hlo_scope *parent, kiln_region_builder *region,
                                const hlo_block *block, kiln_value_list arguments) {
  hlo_import *import = parent->import;
  kiln_builder *builder = &region->builder;
  hlo_scope scope = {import, parent, parent->depth + 1, region, block, parent->is_in_body};
  check_depth(&scope);
  count_tensors(import, 1 + block->arguments.count + block->tensor_count);
  scope.tensors = KILN_NEW_ARRAY(kiln_scratch(builder), kiln_value *, block->tensor_count);
  const hlo_value_list *returned = hlo_returned(block);
  kiln_origins caller = import->origins;
  bind(&scope, &block->arguments, arguments);
  for (int i = 0; i < block->instructions.count - 1; i++) {
    build_instruction(&scope, block->instructions.items[i]);
  }
  builder->provenance.origins = import->origins = caller;
  return look_up(&scope, returned);
}
