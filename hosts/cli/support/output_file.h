/* The files that the command writes. If it is killed, a plain file is either as it was or whole. */
#ifndef KILN_HOSTS_CLI_SUPPORT_OUTPUT_FILE_H
#define KILN_HOSTS_CLI_SUPPORT_OUTPUT_FILE_H

#include <stdio.h>

/* A file to write, or the standard output for "-". Only one may be open at a time. Closing it fails
   if any write did. */
FILE *open_output(const char *path);
void close_output(FILE *file, const char *path);

#endif
