/* Random graphs, run through a session under several flags, against the same graphs run as they are
   written. KILN_SEED and KILN_SEED_COUNT choose the graphs. A failure is cut down to the fewest
   terms and outputs that show it, and printed as text. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"
#include "graph/text/text.h"
#include "tests/differential/generator.h"
#include "tests/differential/interpreter.h"
#include "tests/support/passes.h"
#include "tests/support/session.h"

enum { USUAL_SEED_COUNT = 200, MOST_TERMS = 14, ALL_OUTPUTS = -1 };

typedef struct trial {
  uint64_t seed;
  int term_count;
  int only_output;
  const char *flags;
  number_kind numbers;

  generator graph;
  const char *text;
  kiln_session *session;
  int run;
} trial;

/* Productions that give up leave nodes behind, which would only clutter a report. */
static void drop_unused_nodes(kiln_function *function) {
  bool *is_used = KILN_NEW_ARRAY(&function->module->arena, bool, function->module->node_count);
  for (int i = 0; i < function->outputs.count; i++) {
    is_used[function->outputs.items[i]->node->id] = true;
  }
  kiln_node_list *nodes = &function->nodes;
  int first_kept = nodes->count;
  for (int i = nodes->count - 1; i >= 0; i--) {
    kiln_node *node = nodes->items[i];
    if (!is_used[node->id] && node->op != KILN_OP_INPUT) continue;
    nodes->items[--first_kept] = node;
    for (int j = 0; j < node->operands.count; j++) {
      is_used[kiln_operand(node, j)->node->id] = true;
    }
    for (int j = 0; j < node->regions.count; j++) {
      drop_unused_nodes(node->regions.items[j]);
    }
  }
  *nodes = (kiln_node_list){nodes->items + first_kept, nodes->count - first_kept};
}

static void write_graph(trial *test) {
  generator *graph = &test->graph;
  generate_graph(graph, test->numbers, test->seed, test->term_count);
  kiln_arena *arena = &graph->module->arena;
  if (test->only_output != ALL_OUTPUTS && test->only_output < graph->outputs.count) {
    graph->outputs = (term_list){&graph->outputs.items[test->only_output], 1};
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    kiln_output(&graph->builder, kiln_format(arena, "y%d", i), graph->outputs.items[i]->value);
  }
  drop_unused_nodes(graph->builder.function);
  kiln_text text = {arena};
  kiln_print_module(&text, graph->module);
  test->text = kiln_text_string(&text);
  if (test->numbers == ARBITRARY_NUMBERS) widen_halves(graph->module);
}

static const char *element_text(kiln_arena *arena, kiln_dtype dtype, kiln_scalar element) {
  return kiln_dtype_is(dtype, KILN_KIND_FLOAT) ? kiln_format(arena, "%.17g", element.real)
                                               : kiln_format(arena, "%" PRId64, element.integer);
}

static void compare(kiln_arena *arena, bounds known, const kiln_tensor *expected,
                    const kiln_array *actual) {
  kiln_dtype dtype = expected->dtype;
  bool has_type = actual->dtype == dtype && actual->rank == expected->rank;
  for (int axis = 0; has_type && axis < expected->rank; axis++) {
    has_type = actual->shape[axis] == expected->extents[axis];
  }
  if (!has_type) kiln_raise(KILN_INTERNAL, "%s has the wrong type", actual->name);
  int64_t count = kiln_tensor_count(expected);
  size_t bytes = kiln_dtype_bytes(dtype);
  for (int64_t i = 0; i < count; i++) {
    kiln_scalar wanted = kiln_scalar_load(dtype, (const char *)expected->data + i * bytes);
    kiln_scalar found = kiln_scalar_load(dtype, (const char *)actual->data + i * bytes);
    if (bounds_allow(dtype, known, wanted, found)) continue;
    kiln_raise(KILN_INTERNAL, "element %" PRId64 " of %s is %s, and should be within %g of %s", i,
               actual->name, element_text(arena, dtype, found), known.error,
               element_text(arena, dtype, wanted));
  }
}

static void destroy_array(void *array) {
  kiln_array_destroy(array);
}

typedef struct mapping {
  char *start;
  size_t bytes;
} mapping;

static void unmap(void *resource) {
  const mapping *pages = resource;
  munmap(pages->start, pages->bytes);
}

/* A read-only copy with one end against a page that cannot be read. No sanitizer sees generated
   code, so this is what shows its stray accesses. */
static const void *guarded_copy(kiln_arena *arena, const kiln_tensor *tensor, bool guards_end) {
  size_t page = getpagesize();
  size_t bytes = kiln_tensor_bytes(tensor);
  size_t room = kiln_round_up((int64_t)bytes, (int64_t)page);
  mapping *pages = KILN_NEW(arena, mapping);
  pages->bytes = room + 2 * page;
  pages->start = mmap(NULL, pages->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages->start == MAP_FAILED) kiln_raise_status(kiln_out_of_memory());
  kiln_arena_defer(arena, unmap, pages);
  char *inside = pages->start + page;
  char *copy = guards_end ? inside + room - bytes : inside;
  mprotect(inside, room, PROT_WRITE);
  memcpy(copy, tensor->data, bytes);
  mprotect(inside, room, PROT_READ);
  return copy;
}

static void run_both_ways(trial *test) {
  const generator *graph = &test->graph;
  kiln_arena *arena = &graph->module->arena;
  const int64_t *symbols = graph->symbols[test->run];
  kiln_tensor *tensors = KILN_NEW_ARRAY(arena, kiln_tensor, graph->inputs.count);
  kiln_array *inputs = KILN_NEW_ARRAY(arena, kiln_array, graph->inputs.count);
  random_source random = {test->seed * RUN_COUNT + test->run};
  for (int i = 0; i < graph->inputs.count; i++) {
    kiln_tensor *tensor = &tensors[i];
    const term *input = graph->inputs.items[i];
    if (input->is_twin) {
      *tensor = tensors[i - 1];
    } else {
      *tensor = new_tensor(arena, &input->value->type, symbols);
      fill_tensor(graph, &random, input->known, tensor);
    }
    const void *data = guarded_copy(arena, tensor, test->run > 0);
    inputs[i] = (kiln_array){NULL, tensor->dtype, tensor->rank, tensor->extents, data};
  }
  const kiln_tensor *expected = interpret(arena, graph->builder.function, tensors, symbols);

  kiln_array **outputs = KILN_NEW_ARRAY(arena, kiln_array *, graph->outputs.count);
  kiln_raise_if_error(kiln_session_run(test->session, NULL, inputs, graph->inputs.count, outputs));
  for (int i = 0; i < graph->outputs.count; i++) {
    kiln_arena_defer(arena, destroy_array, outputs[i]);
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    compare(arena, graph->outputs.items[i]->known, &expected[i], outputs[i]);
  }
}

static void run_trial(void *context) {
  trial *test = context;
  write_graph(test);
  /* With lazy compilation, a cluster that fails to compile would quietly run op by op. */
  const char *flags =
      kiln_format(&test->graph.module->arena, "--enable_lazy_compilation=false %s", test->flags);
  static const int thread_counts[] = {1, 2, 3, 1, 2, 3, 16};
  int thread_count = thread_counts[test->seed % KILN_COUNT_OF(thread_counts)];
  kiln_session_options options = {sizeof options, .threads = thread_count, .flags = flags};
  kiln_raise_if_error(
      kiln_session_create_from_bytes(test->text, strlen(test->text), &options, &test->session));
  for (test->run = 0; test->run < RUN_COUNT; test->run++) {
    run_both_ways(test);
  }
}

static void clear(trial *test) {
  kiln_session_destroy(test->session);
  if (test->graph.module != NULL) kiln_module_destroy(test->graph.module);
  *test = (trial){test->seed, test->term_count, test->only_output, test->flags, test->numbers};
}

/* Leaves the graph of a failed trial for the report. */
static kiln_status *attempt(trial *test) {
  clear(test);
  return kiln_attempt(run_trial, test);
}

static bool fails(trial *test) {
  kiln_status *status = attempt(test);
  bool has_failed = status != NULL;
  kiln_status_destroy(status);
  return has_failed;
}

static void shrink(trial *test) {
  int all_terms = test->term_count;
  for (test->term_count = 1; !fails(test) && test->term_count < all_terms;) {
    test->term_count++;
  }
  for (test->only_output = test->graph.outputs.count - 1;
       test->only_output != ALL_OUTPUTS && !fails(test);) {
    test->only_output--;
  }
}

/* As the teardown, this also runs after a crash. */
static int report_unfinished_trial(void **state) {
  trial *test = *state;
  if (test->graph.module == NULL) return 0;
  print_error("KILN_SEED=%" PRIu64 " with %s, in the run with", test->seed, test->flags);
  for (int i = 0; i < test->graph.module->sizes.symbols.count && test->run < RUN_COUNT; i++) {
    print_error(" %c=%" PRId64, 'a' + i, test->graph.symbols[test->run][i]);
  }
  kiln_text text = {&test->graph.module->arena};
  kiln_print_module_abridged(&text, test->graph.module);
  fprintf(stderr, "\n%s", kiln_text_string(&text));
  clear(test);
  return 0;
}

/* Seeds take turns at the sets of flags. Gives the number of runs that were split. */
static int64_t check_seeds(trial *test, number_kind numbers, const char *const *flag_sets,
                           int flag_set_count) {
  int64_t replicated_runs = 0;
  seed_range seeds = chosen_seeds(USUAL_SEED_COUNT);
  for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
    random_source random = {~seed};
    *test = (trial){seed, (int)random_between(&random, 2, MOST_TERMS), ALL_OUTPUTS,
                    flag_sets[seed % flag_set_count], numbers};
    kiln_status *status = attempt(test);
    if (status != NULL) {
      print_error("%s\nCut down to the graph below:\n", kiln_status_message(status));
      kiln_status_destroy(status);
      shrink(test);
      expect_success(attempt(test));
      fail_msg("the failure did not happen again");
    }
    replicated_runs += stat_of(test->session, "replicated_runs");
    clear(test);
  }
  return replicated_runs;
}

static void optimized_graphs_agree(void **state) {
  static const char *const flag_sets[] = {"--auto_jit=-1"};
  check_seeds(*state, TAME_NUMBERS, flag_sets, KILN_COUNT_OF(flag_sets));
}

static void compiled_graphs_agree(void **state) {
  static const char *const flag_sets[] = {
      "--target_cpu=host",
      "--target_cpu=avx2 --contractions=jit --tile_vectors=3",
      "--target_cpu=avx512 --contractions=jit",
      "--target_cpu=generic --contractions=jit",
      "--target_cpu=avx2",
      "--contraction_choices=*/band=5,*/rows=3,*/form=winograd2",
      "--contraction_choices=*/band=none,*/vectors=1,*/depth=whole,*/form=winograd4",
      "--target_cpu=avx2 --contractions=onednn",
      "--target_cpu=avx512 --max_cluster_size=4",
      "--contractions=jit --disable_constant_folding",
      "--typical_sizes=a:1,b:2147483647,c:3",
      "--typical_sizes=a:100000,b:1,c:2147483647 --target_cpu=avx2",
  };
  check_seeds(*state, TAME_NUMBERS, flag_sets, KILN_COUNT_OF(flag_sets));
}

static void arbitrary_floats_agree_to_the_bit(void **state) {
  static const char *const flag_sets[] = {
      "--target_cpu=host",   "--target_cpu=avx2 --max_cluster_size=4",
      "--target_cpu=avx512", "--target_cpu=generic --disable_constant_folding",
      "--auto_jit=-1",
  };
  check_seeds(*state, ARBITRARY_NUMBERS, flag_sets, KILN_COUNT_OF(flag_sets));
}

/* Whatever the proof lets through must give the same results in parts. */
static void replicated_graphs_agree(void **state) {
  static const char *const flag_sets[] = {"--replicas=3 --auto_jit=-1"};
  int64_t replicated_runs = check_seeds(*state, TAME_NUMBERS, flag_sets, KILN_COUNT_OF(flag_sets));
  seed_range seeds = chosen_seeds(USUAL_SEED_COUNT);
  assert_true(replicated_runs > 0 || seeds.end - seeds.first < USUAL_SEED_COUNT);
}

/* An argument chooses one of the tests. */
int main(int argc, char **argv) {
  static trial current;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_prestate_setup_teardown(optimized_graphs_agree, NULL,
                                               report_unfinished_trial, &current),
      cmocka_unit_test_prestate_setup_teardown(compiled_graphs_agree, NULL, report_unfinished_trial,
                                               &current),
      cmocka_unit_test_prestate_setup_teardown(arbitrary_floats_agree_to_the_bit, NULL,
                                               report_unfinished_trial, &current),
      cmocka_unit_test_prestate_setup_teardown(replicated_graphs_agree, NULL,
                                               report_unfinished_trial, &current),
  };
  cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
