/* The layers of a model repeat, but with scales, zero points or widths of their own. Compiling each
   would take several times as long as compiling one of each kind. */
#include "lower/pipeline/kernel_sharing.h"

#include "lower/pipeline/kernel_numbers.h"

enum {
  /* Half of the general registers. With more, an inner loop would reload its addresses. */
  MAX_ARGUMENTS_IN_LOOP = 7,
  MAX_FAMILIES_TRIED = 8,
};

/* Numbers share an argument if, in every member, they differ from the first member's alike. */
typedef struct passing {
  int *arguments;         /* By number: KILN_NO_ARGUMENT if it is the same in all members. */
  KILN_LIST(int) numbers; /* By argument: the first that takes it. */
} passing;

typedef struct family {
  kiln_loop_builder loops; /* Of the first member's kernel. */
  kiln_number_list numbers;
  const int64_t *values; /* Of the first member's numbers. */
  passing passed;
  struct family
      *earlier; /* One with the same text, which this one's first member could not join. */
} family;

struct kiln_families {
  kiln_arena *arena;
  kiln_arena *scratch;
  kiln_map by_text; /* The latest, by its text without numbers. */
  kiln_map by_kernel;
};

kiln_families *kiln_families_create(kiln_arena *arena) {
  kiln_families families = {arena, kiln_arena_within(arena), {arena}, {arena}};
  return kiln_arena_copy(arena, &families, 1, sizeof families);
}

static void **family_slot(kiln_families *families, const kiln_loop_kernel *kernel) {
  return kiln_map_slot(&families->by_kernel, (const void *)&kernel, sizeof(void *));
}

/* Joining */

/* How the numbers would be passed if the family also had a member with these values. */
static passing passing_with(kiln_arena *arena, const family *relatives, const int64_t *values) {
  passing passed = {KILN_NEW_ARRAY(arena, int, relatives->numbers.count)};
  kiln_map known = {arena};
  for (int i = 0; i < relatives->numbers.count; i++) {
    /* Numbers share an argument if they did so far, and differ from the first member's alike. */
    int64_t argument_so_far = relatives->passed.arguments[i];
    int64_t difference = values[i] - relatives->values[i];
    const int64_t key[] = {argument_so_far, difference};
    passed.arguments[i] = KILN_NO_ARGUMENT;
    if (argument_so_far == KILN_NO_ARGUMENT && difference == 0) continue;
    void **argument = kiln_map_slot(&known, key, sizeof key);
    if (*argument == NULL) {
      passed.arguments[i] = passed.numbers.count;
      KILN_APPEND(arena, &passed.numbers, i);
      *argument = &passed.arguments[i];
    }
    passed.arguments[i] = *(const int *)*argument;
  }
  return passed;
}

/* The numbers of one inner loop are neighbours in the list. */
static bool fits_in_registers(kiln_arena *arena, const kiln_number_list *numbers,
                              const passing *passed) {
  const kiln_loop_body **counted_in =
      KILN_NEW_ARRAY(arena, const kiln_loop_body *, passed->numbers.count);
  const kiln_loop_body *counted_loop = NULL;
  int count = 0;
  for (int i = 0; i < numbers->count; i++) {
    const kiln_loop_body *loop = numbers->items[i].inner_loop;
    int argument = passed->arguments[i];
    if (loop == NULL || argument == KILN_NO_ARGUMENT || counted_in[argument] == loop) continue;
    count = loop == counted_loop ? count + 1 : 1;
    if (count > MAX_ARGUMENTS_IN_LOOP) return false;
    counted_loop = loop;
    counted_in[argument] = loop;
  }
  return true;
}

/* Arguments only ever split, so a family changes a few times, whatever its size. */
static bool try_to_join(const kiln_families *families, family *relatives, const int64_t *values) {
  passing passed = passing_with(families->scratch, relatives, values);
  if (!fits_in_registers(families->scratch, &relatives->numbers, &passed)) return false;
  size_t bytes = relatives->numbers.count * sizeof(int);
  if (memcmp(passed.arguments, relatives->passed.arguments, bytes) != 0) {
    relatives->passed = passing_with(families->arena, relatives, values);
  }
  return true;
}

static family *find_family(const kiln_families *families, family *latest, const int64_t *values) {
  family *candidate = latest;
  for (int tried = 0; candidate != NULL && tried < MAX_FAMILIES_TRIED; tried++) {
    if (try_to_join(families, candidate, values)) return candidate;
    candidate = candidate->earlier;
  }
  return NULL;
}

static family *start_family(kiln_families *families, const kiln_loop_builder *loops,
                            const int64_t *values, family *earlier) {
  family *fresh = KILN_NEW(families->arena, family);
  *fresh = (family){*loops, kiln_find_numbers(families->arena, loops->kernel), values,
                    .earlier = earlier};
  fresh->passed.arguments = KILN_NEW_ARRAY(families->arena, int, fresh->numbers.count);
  for (int i = 0; i < fresh->numbers.count; i++) {
    fresh->passed.arguments[i] = KILN_NO_ARGUMENT;
  }
  *family_slot(families, loops->kernel) = fresh;
  return fresh;
}

void kiln_join_family(kiln_families *families, const kiln_loop_builder *loops,
                      kiln_kernel_call *call) {
  kiln_number_list numbers = kiln_find_numbers(families->scratch, loops->kernel);
  int64_t *values = KILN_NEW_ARRAY(families->arena, int64_t, numbers.count);
  for (int i = 0; i < numbers.count; i++) {
    values[i] = kiln_number_value(&numbers.items[i]);
  }
  const char *text = kiln_text_without_numbers(families->scratch, loops->kernel, &numbers);
  void **latest = kiln_map_name_slot(&families->by_text, text);
  family *relatives = find_family(families, *latest, values);
  if (relatives == NULL) {
    relatives = *latest = start_family(families, loops, values, *latest);
  } else {
    kiln_arena_release(loops->arena);
  }
  kiln_arena_release(families->scratch);
  call->kernel = relatives->loops.kernel;
  call->numbers = values;
}

/* Completing */

static void complete_kernel(family *relatives, int first_position) {
  kiln_loop_builder *loops = &relatives->loops;
  kiln_add_to_numbers(loops, &relatives->numbers, relatives->passed.arguments, first_position);
  loops->kernel->text = kiln_loop_print(loops->arena, loops->kernel);
}

static void complete_call(kiln_families *families, kiln_module *module, kiln_kernel_call *call) {
  family *relatives = *family_slot(families, call->kernel);
  if (call->kernel->text == NULL) complete_kernel(relatives, call->sizes.count);
  for (int i = 0; i < relatives->passed.numbers.count; i++) {
    int number = relatives->passed.numbers.items[i];
    int64_t difference = call->numbers[number] - relatives->values[number];
    KILN_APPEND(&module->arena, &call->sizes, kiln_size_constant(&module->sizes, difference));
  }
  call->numbers = NULL;
}

void kiln_complete_calls(kiln_families *families, kiln_module *module, kiln_schedule *schedule) {
  for (int i = 0; i < schedule->pipelines.count; i++) {
    kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      complete_call(families, module, &pipeline->calls.items[j]);
    }
  }
}
