/* The entry function: a module's inputs and outputs. */
#include "import/stablehlo/stablehlo.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "import/stablehlo/exported.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/scope.h"

/* Calling `main` */

typedef struct main_call {
  hlo_import import;
  kiln_region_builder *region;
  kiln_value_list arguments;
  kiln_value_list results;
} main_call;

static main_call read_module(kiln_region_builder *region, kiln_bytes artifact, kiln_buffer *file) {
  main_call call = {{hlo_read_program(kiln_scratch(&region->builder), artifact), file}, region};
  const hlo_value_list *arguments = &call.import.program.main->arguments;
  for (int i = 0; i < arguments->count; i++) {
    if (arguments->items[i]->type->refusal != NULL) hlo_refuse(&call.import.program);
  }
  return call;
}

static hlo_type_list argument_types(const main_call *call) {
  return hlo_tensor_types(kiln_scratch(&call->region->builder),
                          &call->import.program.main->arguments);
}

static void add_argument(main_call *call, kiln_value *argument) {
  KILN_APPEND(kiln_scratch(&call->region->builder), &call->arguments, argument);
}

/* A module for several platforms first takes the position of the one that it runs on. */
static void add_platform_argument(main_call *call, const kiln_name_list *platforms) {
  if (platforms->count < 2) return;
  kiln_scalar position = {.integer = 0};
  for (int i = 0; i < platforms->count; i++) {
    if (strcasecmp(platforms->items[i], "cpu") == 0) position.integer = i;
  }
  hlo_type_list types = argument_types(call);
  hlo_expect(types.count > 0 && kiln_dtype_is(types.items[0]->dtype, KILN_KIND_INTEGER),
             "the platform as the first argument");
  add_argument(call, kiln_scalar_constant(&call->region->builder, types.items[0]->dtype, position));
}

static void build_main(void *context) {
  main_call *call = context;
  hlo_scope root = {&call->import, .region = call->region};
  call->results = hlo_build_block(&root, call->region, call->import.program.main, call->arguments);
}

static kiln_value_list call_main(main_call *call) {
  kiln_provenance provenance = call->region->builder.provenance;
  kiln_status *status = kiln_attempt(build_main, call);
  if (status != NULL) kiln_raise_status(kiln_error_at_origin(status, call->import.origins));
  call->region->builder.provenance = provenance;
  return call->results;
}

kiln_value_list kiln_call_stablehlo(kiln_region_builder *region, const kiln_stablehlo_call *module,
                                    kiln_value_list arguments) {
  hlo_check_convention(module->convention);
  main_call call = read_module(region, module->artifact, module->file);
  add_platform_argument(&call, &module->platforms);
  for (int i = 0; i < arguments.count; i++) {
    add_argument(&call, arguments.items[i]);
  }
  return call_main(&call);
}

/* Inputs */

static kiln_value *add_input(kiln_builder *builder, const kiln_type *type) {
  const char *name = kiln_format(kiln_scratch(builder), "arg%d", builder->function->inputs.count);
  kiln_tensor described;
  if (kiln_shape_is_static(&type->shape)) {
    kiln_raise_if_error(kiln_type_evaluate(type, NULL, &described));
  }
  return kiln_input(builder, name, type);
}

static const kiln_size *unnamed_size(kiln_builder *builder) {
  return kiln_size_symbol(kiln_builder_sizes(builder), NULL, 0, KILN_MAX_DIMENSION);
}

static void add_declared_inputs(main_call *call) {
  kiln_builder *builder = &call->region->builder;
  hlo_type_list types = argument_types(call);
  for (int i = 0; i < types.count; i++) {
    const hlo_type *declared = types.items[i];
    if (!declared->has_rank) kiln_raise(KILN_UNSUPPORTED, "argument %d has no declared rank", i);
    kiln_type type = {declared->dtype};
    for (int axis = 0; axis < declared->extents.count; axis++) {
      int64_t extent = declared->extents.items[axis];
      kiln_shape_append(&type.shape,
                        extent < 0 ? unnamed_size(builder) : kiln_fixed_size(builder, extent));
    }
    add_argument(call, add_input(builder, &type));
  }
}

static bool is_identifier(const char *text) {
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_') {
    length++;
  }
  return length > 0 && text[length] == '\0';
}

/* JAX's dimension variables are at least 1. The module itself checks a size that is an expression
   of them. */
static const kiln_size *exported_size(kiln_builder *builder, kiln_map *variables,
                                      const char *text) {
  if (!is_identifier(text)) return unnamed_size(builder);
  if (isdigit((unsigned char)text[0])) return kiln_fixed_size(builder, strtoll(text, NULL, 10));
  void **slot = kiln_map_name_slot(variables, text);
  if (*slot == NULL) {
    const char *name = kiln_format(&kiln_builder_module(builder)->arena, "%s", text);
    *slot = (void *)kiln_size_symbol(kiln_builder_sizes(builder), name, 1, KILN_MAX_DIMENSION);
  }
  return *slot;
}

static void add_exported_inputs(main_call *call, const hlo_exported *exported) {
  kiln_builder *builder = &call->region->builder;
  kiln_map variables = {kiln_scratch(builder)};
  add_platform_argument(call, &exported->platforms);
  for (int i = 0; i < exported->arguments.count; i++) {
    const hlo_exported_argument *argument = &exported->arguments.items[i];
    if (argument->dtype == KILN_NO_DTYPE) {
      kiln_raise(KILN_UNSUPPORTED, "argument %d has a type that Kiln does not support", i);
    }
    kiln_type type = {argument->dtype};
    for (int axis = 0; axis < argument->sizes.count; axis++) {
      kiln_shape_append(&type.shape,
                        exported_size(builder, &variables, argument->sizes.items[axis]));
    }
    kiln_value *input = add_input(builder, &type);
    if (argument->is_used) add_argument(call, input);
  }
}

/* The entry */

bool kiln_is_stablehlo(const kiln_buffer *file) {
  return kiln_buffer_starts_with(file, HLO_MAGIC) || hlo_is_exported(kiln_span_of(file));
}

void kiln_import_stablehlo(kiln_module *module, kiln_buffer *file,
                           const kiln_import_request *request) {
  if (request->mutable_weights.count > 0) {
    kiln_raise(KILN_INVALID_ARGUMENT,
               "StableHLO's constants have no names, so none can be mutable; export the weights as "
               "arguments");
  }
  kiln_region_builder region = {{kiln_function_create(module, "main"), .fold = kiln_fold_known}};
  main_call call;
  if (kiln_buffer_starts_with(file, HLO_MAGIC)) {
    call = read_module(&region, kiln_span_of(file), file);
    add_declared_inputs(&call);
  } else {
    hlo_exported exported = hlo_read_exported(&module->scratch, kiln_span_of(file));
    call = read_module(&region, exported.artifact, file);
    add_exported_inputs(&call, &exported);
  }
  kiln_value_list results = call_main(&call);
  if (results.count == 0) kiln_raise(KILN_INVALID_MODEL, "the model has no outputs");
  for (int i = 0; i < results.count; i++) {
    kiln_output(&region.builder, kiln_format(&module->scratch, "result%d", i), results.items[i]);
  }
  kiln_keep_outputs(region.builder.function, &request->outputs);
  KILN_APPEND(&module->arena, &module->entries, region.builder.function);
}
