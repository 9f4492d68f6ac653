/* A report's graphs in Graphviz's language. */
#ifndef KILN_HOSTS_CLI_RENDER_GRAPHVIZ_H
#define KILN_HOSTS_CLI_RENDER_GRAPHVIZ_H

#include <jansson.h>

/* The report has the part KILN_REPORT_GRAPH, the "model", and perhaps a measured "profile". */
void write_dot(const json_t *report, const char *path);

#endif
