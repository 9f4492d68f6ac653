/* --contraction_choices: which contractions an entry reaches, and what it changes. */
#include "base/system/cpu.h"
#include "tests/support/lowering.h"
#include "tests/support/passes.h"
#include "tests/support/session.h"

#define TEXT(...) kiln_format(&empty_module()->arena, __VA_ARGS__)

#define DOT_KEY "dot:f32:nx2000:2000x96:nx96"
static const char DOT[] =
    "%x = input f32[n,2000]; %w = constant f32[2000,96]{2}; %y = dot %x, %w dtype=f32; return %y";

static const kiln_schedule *lower_with(const char *choices, const char *model) {
  kiln_module *module = after_optimizing(model);
  kiln_flags flags = kiln_flags_read(&module->arena, TEXT("--contraction_choices=%s", choices));
  return lower_entry(module, kiln_target_named("avx2"), &flags);
}

static int panel_width(const char *choices) {
  const kiln_schedule *schedule = lower_with(choices, DOT);
  for (int i = 0; i < schedule->buffers.count; i++) {
    int width = schedule->buffers.items[i].layout.width;
    if (width > 0) return width;
  }
  return 0;
}

static void an_entry_reaches_its_own_key_alone(void **state) {
  assert_int_equal(panel_width(DOT_KEY "/vectors=6"), 48);
  assert_int_equal(panel_width("*/vectors=6," DOT_KEY "/vectors=1"), 8);
  assert_int_equal(panel_width("dot:f32:nx2000:2000x97:nx97/vectors=6"), panel_width(""));
}

static void a_form_is_taken_where_it_is_possible(void **state) {
  const char *convolution =
      "%%x = input f32[1,20,20,64]; %%w = %s; %%y = convolution %%x, %%w dtype=f32 groups=1 "
      "strides=[1,1] dilations=[1,1] offsets=[0,0] shape=[18,18]; return %%y";
  const char *model = TEXT(convolution, constant_text("f32[3,3,64,64]", 576, 64, small_tenths));
  assert_string_equal(summarize(lower_with("*/form=direct", model)), "contract");
  assert_non_null(strstr(summarize(lower_with("*/form=winograd2", model)), "winograd"));
  const char *counting = TEXT(convolution, "constant f32[3,3,64,64]{1}");
  assert_string_equal(summarize(lower_with("*/form=winograd4", counting)), "contract");
}

static void a_chosen_tile_keeps_a_convolution_off_planes(void **state) {
  const char *stem =
      "%p = input f32[1,3,64,64]; %x = transpose %p axes=[0,2,3,1]; %w = constant f32[3,3,3,16]{2};"
      "%y = convolution %x, %w dtype=f32 groups=1 strides=[1,1] dilations=[1,1] offsets=[0,0] "
      "shape=[62,62]; %r = transpose %y axes=[0,3,1,2]; return %r";
  assert_string_equal(summarize(lower_with("*/form=direct", stem)), "planar");
  assert_non_null(strstr(summarize(lower_with("*/vectors=1", stem)), "contract"));
}

static void note_warning(void *context, kiln_log_level level, const char *message) {
  if (level == KILN_LOG_WARNING) *(const char **)context = TEXT("%s", message);
}

static kiln_session *open_logged(const char *flags, const char **out_warning) {
  *out_warning = "";
  return open_with(
      DOT, (kiln_session_options){sizeof(kiln_session_options), .flags = flags, .log = note_warning,
                                  .log_context = (void *)out_warning});
}

static void every_choice_gives_the_same_product(void **state) {
  static const char *const choices[] = {"rows=1",    "rows=9999",   "band=1",     "band=9999",
                                        "band=none", "depth=whole", "vectors=99", "form=onednn"};
  kiln_array input = make_matrix(KILN_F32, 301, 2000, small_number);
  kiln_array *expected = NULL;
  for (int i = 0; i < KILN_COUNT_OF(choices); i++) {
    const char *warning;
    kiln_session *session =
        open_logged(TEXT("--contraction_choices=" DOT_KEY "/%s", choices[i]), &warning);
    kiln_array *found;
    expect_success(kiln_session_run(session, NULL, &input, 1, &found));
    kiln_session_destroy(session);
    assert_string_equal(warning, "");
    if (expected != NULL) assert_memory_equal(found->data, expected->data, sizeof(float[301][96]));
    kiln_array_destroy(expected);
    expected = found;
  }
  kiln_array_destroy(expected);
}

static void groups_keep_their_bands(void **state) {
  const char *model =
      "%x = input i32[1,3,4]; %w = constant i32[2,2,2]{1,2,3,4,5,6,7,8}; %y = convolution %x, %w "
      "dtype=i32 groups=2 strides=[1] dilations=[1] offsets=[0] shape=[2]; return y = %y";
  kiln_session *session = open_session(model, "--contraction_choices=*/band=none");
  expect_run(session, "x=i32[1,3,4]{1,0,0,1,0,1,1,0,1,1,1,1}", "y=i32[1,2,2]{8,10,15,16}");
  kiln_session_destroy(session);
}

static void expect_placement(const char *flags, int onednn_ops, const char *part_of_warning) {
  const char *warning;
  kiln_session *session = open_logged(flags, &warning);
  assert_int_equal(stat_of(session, "onednn_ops"), onednn_ops);
  assert_non_null(strstr(warning, part_of_warning));
  assert_int_equal(*warning == '\0', *part_of_warning == '\0');
  kiln_session_destroy(session);
}

static void entries_that_do_not_apply_are_ignored_with_a_warning(void **state) {
  const char *on_onednn = "--contraction_choices=" DOT_KEY "/form=onednn";
  kiln_cpu_name own = kiln_cpu_identify();
  expect_placement(TEXT("%s --tuned_on='%s'", on_onednn, own.text), 1, "");
  expect_placement(TEXT("%s --tuned_on=Other-1-1", on_onednn), 0, "tuned on Other-1-1");
  expect_placement("--contraction_choices=dot:f32:1x1/form=onednn", 0,
                   "no contraction dot:f32:1x1");
}

static void read_flags(void *text) {
  kiln_flags_read(&empty_module()->arena, text);
}

static void a_malformed_entry_is_an_error(void **state) {
  static const char *const entries[] = {"dot",       "/rows=1",      "*/rows=0",
                                        "*/rows=1x", "*/rows=99999", "*/form=fast"};
  for (int i = 0; i < KILN_COUNT_OF(entries); i++) {
    expect_error(kiln_attempt(read_flags, (void *)TEXT("--contraction_choices=%s", entries[i])),
                 "expected KEY/CHOICE");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_entry_reaches_its_own_key_alone),
      cmocka_unit_test(a_form_is_taken_where_it_is_possible),
      cmocka_unit_test(a_chosen_tile_keeps_a_convolution_off_planes),
      cmocka_unit_test(every_choice_gives_the_same_product),
      cmocka_unit_test(groups_keep_their_bands),
      cmocka_unit_test(entries_that_do_not_apply_are_ignored_with_a_warning),
      cmocka_unit_test(a_malformed_entry_is_an_error),
  };
  return RUN_TESTS(tests);
}
