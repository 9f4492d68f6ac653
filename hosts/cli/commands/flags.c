/* kiln flags */
#include <argp.h>
#include <string.h>

#include "hosts/cli/commands/commands.h"
#include "hosts/cli/support/support.h"

enum { HELP_COLUMNS = 76 };

static void print_wrapped(const char *text) {
  while (*text != '\0') {
    size_t length = strlen(text);
    const char *space = length > HELP_COLUMNS ? memrchr(text, ' ', HELP_COLUMNS + 1) : NULL;
    if (space != NULL) length = space - text;
    printf("    %.*s\n", (int)length, text);
    text += length + (space != NULL);
  }
}

void flags_command(int argument_count, char **argument_list) {
  const struct argp parser = {.doc = "Lists the flags that commands and KILN_FLAGS accept."};
  argp_parse(&parser, argument_count, argument_list, 0, NULL, NULL);
  const kiln_flag *flag = NULL;
  for (size_t i = 0; (flag = kiln_flag_at(i)) != NULL; i++) {
    printf("--%s=%s (%s)\n", flag->name, flag->default_value, flag->type);
    print_wrapped(flag->help);
  }
}
