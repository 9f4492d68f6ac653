#include "import/stablehlo/program.h"

#include "graph/graph.h"

enum { MAX_TENSORS_IN_BLOCK = 1 << 22 };

/* The parts that a stored instruction has. */
enum {
  HAS_DICTIONARY = 1,
  HAS_RESULTS = 2,
  HAS_OPERANDS = 4,
  HAS_SUCCESSORS = 8,
  HAS_REGIONS = 16,
  HAS_USE_ORDERS = 32,
  HAS_PROPERTIES = 64,
};

/* Operands refer to values by number. Those of a region follow all those of the regions around it,
   up to the nearest one that is isolated, where they start again at 0. */
typedef struct region_reader {
  const hlo_file *file;
  const struct region_reader *outer; /* NULL if it is isolated. */
  int depth;
  hlo_block *block;
  uint64_t first_number;
  uint64_t end_number;
  hlo_value_list values; /* Those that have been defined so far. */
} region_reader;

static const hlo_value *new_value(region_reader *reader, const hlo_type *type) {
  hlo_value *value = KILN_NEW(reader->file->arena, hlo_value);
  *value = (hlo_value){type, reader->block, reader->block->tensor_count};
  reader->block->tensor_count += type->tensors.count;
  if (reader->block->tensor_count > MAX_TENSORS_IN_BLOCK) {
    kiln_raise(KILN_UNSUPPORTED, "a function has more than %d values", MAX_TENSORS_IN_BLOCK);
  }
  return value;
}

static void define(region_reader *reader, const hlo_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    KILN_APPEND(reader->file->arena, &reader->values, values->items[i]);
  }
}

static const hlo_value *take_operand(const region_reader *reader, kiln_bytes *source) {
  uint64_t number = hlo_take_number(source);
  while (reader->outer != NULL && number < reader->first_number) {
    reader = reader->outer;
  }
  int position = hlo_checked_position(number - reader->first_number, reader->values.count);
  return reader->values.items[position];
}

/* The order in which MLIR lists the uses of each value has no bearing on the results. */
static void skip_use_orders(kiln_bytes *source, int value_count) {
  for (int left = value_count > 1 ? hlo_take_count(source) : 1; left > 0; left--) {
    if (value_count > 1) hlo_take_number(source);
    bool is_in_pairs;
    for (uint64_t uses = hlo_take_flagged(source, &is_in_pairs); uses > 0; uses--) {
      hlo_take_number(source);
    }
  }
}

static void take_arguments(region_reader *reader, kiln_bytes *source) {
  const hlo_file *file = reader->file;
  hlo_value_list *arguments = &reader->block->arguments;
  for (int left = hlo_take_count(source); left > 0; left--) {
    bool has_location = true;
    uint64_t type = file->version >= HLO_HAS_OPTIONAL_LOCATIONS
                        ? hlo_take_flagged(source, &has_location)
                        : hlo_take_number(source);
    if (has_location) hlo_take_number(source);
    KILN_APPEND(file->arena, arguments, new_value(reader, hlo_type_at(file, type)));
  }
  define(reader, arguments);
  if (file->version >= HLO_HAS_USE_ORDERS && kiln_span_take(source, 1).data[0] != 0) {
    skip_use_orders(source, arguments->count);
  }
}

static const hlo_instruction *take_instruction(region_reader *reader, kiln_bytes *source);

static void take_block(region_reader *reader, kiln_bytes *source) {
  bool has_arguments;
  int count = hlo_checked_count(hlo_take_flagged(source, &has_arguments), source);
  if (has_arguments) take_arguments(reader, source);
  for (int i = 0; i < count; i++) {
    KILN_APPEND(reader->file->arena, &reader->block->instructions,
                take_instruction(reader, source));
  }
}

static const hlo_block *take_region(const region_reader *outer, kiln_bytes *source,
                                    bool is_isolated) {
  region_reader reader = {outer->file, is_isolated ? NULL : outer, outer->depth + 1,
                          KILN_NEW(outer->file->arena, hlo_block),
                          is_isolated ? 0 : outer->end_number};
  if (reader.depth > KILN_MAX_NESTING) {
    kiln_raise(KILN_UNSUPPORTED, "regions nest more than %d deep", KILN_MAX_NESTING);
  }
  uint64_t block_count = hlo_take_number(source);
  if (block_count > 1) hlo_damaged("a region has several blocks");
  if (block_count == 0) return reader.block;
  reader.end_number = reader.first_number + hlo_take_number(source);
  take_block(&reader, source);
  return reader.block;
}

static void take_regions(const region_reader *reader, kiln_bytes *source,
                         hlo_instruction *instruction) {
  bool is_isolated;
  int count = hlo_checked_count(hlo_take_flagged(source, &is_isolated), source);
  kiln_bytes section;
  if (is_isolated && count > 0 && reader->file->version >= HLO_HAS_REGION_SECTIONS) {
    section = hlo_take_section(reader->file, source, NULL);
    source = &section;
  }
  for (int i = 0; i < count; i++) {
    KILN_APPEND(reader->file->arena, &instruction->regions,
                take_region(reader, source, is_isolated));
  }
}

/* A VHLO op is named as in "vhlo.add_v1". */
static void set_name(kiln_arena *arena, hlo_instruction *instruction, const char *stored) {
  static const char PREFIX[] = "vhlo.";
  instruction->name = stored;
  const char *suffix = strrchr(stored, '_');
  if (strncmp(stored, PREFIX, strlen(PREFIX)) != 0 || suffix == NULL) return;
  if (suffix[1] != 'v' || suffix[2] < '1' || suffix[2] > '9' || suffix[3] != '\0') return;
  const char *name = stored + strlen(PREFIX);
  instruction->name = kiln_format(arena, "%.*s", (int)(suffix - name), name);
  instruction->version = suffix[2] - '0';
}

static const hlo_instruction *take_instruction(region_reader *reader, kiln_bytes *source) {
  const hlo_file *file = reader->file;
  hlo_instruction *instruction = KILN_NEW(file->arena, hlo_instruction);
  set_name(file->arena, instruction,
           file->op_names.items[hlo_take_position(source, file->op_names.count)]);
  int parts = kiln_span_take(source, 1).data[0];
  instruction->location = hlo_take_attribute(file, source);
  if (parts & HAS_DICTIONARY) instruction->dictionary = hlo_take_attribute(file, source);
  if (parts & HAS_PROPERTIES) {
    uint64_t position = hlo_take_number(source);
    if (instruction->version > 0) {
      instruction->properties =
          file->properties.items[hlo_checked_position(position, file->properties.count)];
    }
  }
  for (int left = parts & HAS_RESULTS ? hlo_take_count(source) : 0; left > 0; left--) {
    KILN_APPEND(file->arena, &instruction->results, new_value(reader, hlo_take_type(file, source)));
  }
  for (int left = parts & HAS_OPERANDS ? hlo_take_count(source) : 0; left > 0; left--) {
    hlo_value *operand = (hlo_value *)take_operand(reader, source);
    operand->last_user = instruction;
    KILN_APPEND(file->arena, &instruction->operands, operand);
  }
  if (parts & HAS_SUCCESSORS) hlo_damaged("an op branches to a block");
  if (parts & HAS_USE_ORDERS) skip_use_orders(source, instruction->results.count);
  if (parts & HAS_REGIONS) take_regions(reader, source, instruction);
  define(reader, &instruction->results);
  return instruction;
}

const hlo_attribute *hlo_find_attribute(const hlo_instruction *instruction, const char *names,
                                        const char *name) {
  kiln_bytes properties = instruction->properties;
  while (properties.bytes > 0 && names != NULL && *names != '\0') {
    const hlo_attribute *attribute = hlo_take_attribute(instruction->location->file, &properties);
    size_t length = strcspn(names, " ");
    if (length == strlen(name) && memcmp(names, name, length) == 0) return attribute;
    names += length + (names[length] == ' ');
  }
  return hlo_find_entry(instruction->dictionary, name);
}

const hlo_value_list *hlo_returned(const hlo_block *block) {
  int count = block->instructions.count;
  if (count == 0 || strcmp(block->instructions.items[count - 1]->name, "return") != 0) {
    hlo_damaged("a function or region does not end with a return");
  }
  return &block->instructions.items[count - 1]->operands;
}

static void add_function(hlo_program *program, const hlo_instruction *function) {
  const hlo_attribute *name = hlo_find_attribute(
      function, "arg_attrs function_type res_attrs sym_name sym_visibility", "sym_name");
  if (name == NULL || function->regions.count != 1) hlo_damaged("a function has no name or body");
  *kiln_map_name_slot(&program->functions, hlo_as_string(name)) =
      (void *)function->regions.items[0];
  program->main = function->regions.items[0];
}

hlo_program hlo_read_program(kiln_arena *arena, kiln_bytes bytes) {
  region_reader reader = {hlo_open(arena, bytes), .block = KILN_NEW(arena, hlo_block)};
  kiln_bytes source = reader.file->ops;
  take_block(&reader, &source);
  if (reader.block->instructions.count != 1 ||
      reader.block->instructions.items[0]->regions.count != 1) {
    hlo_damaged("it does not hold one module");
  }
  const hlo_block *module = reader.block->instructions.items[0]->regions.items[0];
  hlo_program program = {{arena}};
  for (int i = 0; i < module->instructions.count; i++) {
    const hlo_instruction *instruction = module->instructions.items[i];
    if (strcmp(instruction->name, "func") == 0) add_function(&program, instruction);
  }
  /* A lone function may have any name. */
  if (program.functions.count > 1) program.main = kiln_map_find_name(&program.functions, "main");
  if (program.main == NULL) kiln_raise(KILN_INVALID_MODEL, "the module has no function \"main\"");
  return program;
}
