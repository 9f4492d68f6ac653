/* A report as one page, which needs no other file. Its sources are in page/. */
#ifndef KILN_HOSTS_CLI_RENDER_HTML_H
#define KILN_HOSTS_CLI_RENDER_HTML_H

#include <jansson.h>

/* The report has the part KILN_REPORT_CODE, the "model", and perhaps a measured "profile". */
void write_html(const json_t *report, const char *path);

#endif
