/* Reads and prints the parts of a session's JSON report. */
#ifndef KILN_HOSTS_CLI_JOB_REPORT_H
#define KILN_HOSTS_CLI_JOB_REPORT_H

#include <jansson.h>

#include "kiln/kiln.h"

/* The caller releases the result with json_decref. */
json_t *read_report(kiln_session *session, unsigned parts);

/* The most in one run. */
size_t count_threads(kiln_session *session);

/* "" and 0 for a key that is absent. */
const char *text_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);

/* Bytes that are not UTF-8 become \xNN, as in the report. */
json_t *make_json_text(const char *text);

void print_json(const json_t *value);

/* As "1 kernel" or "2 kernels". */
void print_count(size_t count, const char *noun);

/* The source "ops" of a kernel or step by type, as "MatMul, 2 Add". The caller frees it. */
char *count_origins(const json_t *step);

/* "" if it has none. */
const char *first_origin_name(const json_t *step);

/* Both of those, after a space. */
void print_origins(const json_t *step);

#endif
