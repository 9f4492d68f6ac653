/* Sessions of text models, used through the public API. Arrays are written as text, as in
   "x=f32[2]{1,2} n=i64[]{3}", where one element fills an array. */
#ifndef KILN_TESTS_SUPPORT_SESSION_H
#define KILN_TESTS_SUPPORT_SESSION_H

#include "base/text.h"
#include "tests/support/test.h"

enum { MAX_TEST_ARRAYS = 8, MAX_ARRAYS_TEXT = 1024 };

typedef struct arrays_text {
  char text[MAX_ARRAYS_TEXT];
} arrays_text;

/* Compilation is strict unless the flags say otherwise. */
kiln_status *try_open(const char *model, kiln_session_options options, kiln_session **out_session);
kiln_session *open_with(const char *model, kiln_session_options options);
kiln_session *open_session(const char *model, const char *flags);

/* Writes the model and a compiled file of it into `folder`, and gives the latter's path. */
const char *compile_in(kiln_arena *arena, const char *folder, const char *model,
                       kiln_session_options options);

/* Calls `check` with the model compiled, then op by op, and each way through a compiled file too.
 */
void check_both_ways(const char *model, kiln_session_options options,
                     void (*check)(kiln_session *session));

/* These three assert nothing, so any thread may call them. `out_outputs` may be NULL. */
kiln_status *try_run(kiln_session *session, kiln_run_options options, const char *inputs,
                     arrays_text *out_outputs);
kiln_status *try_assign(kiln_session *session, const char *values);
kiln_status *try_read_variables(kiln_session *session, arrays_text *out_values);

void expect_run(kiln_session *session, const char *inputs, const char *outputs);
void expect_call(kiln_session *session, const char *signature, const char *inputs,
                 const char *outputs);
void expect_run_error(kiln_session *session, const char *inputs, const char *part_of_message);
void expect_variables(kiln_session *session, const char *values);

int64_t stat_of(kiln_session *session, const char *name);

/* A new, empty folder, and its removal with the files in it. */
char *make_test_folder(void);
void remove_test_folder(char *folder);

#endif
