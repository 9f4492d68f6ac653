/* Each command parses its own arguments, of which the first is its name. */
#ifndef KILN_HOSTS_CLI_COMMANDS_COMMANDS_H
#define KILN_HOSTS_CLI_COMMANDS_COMMANDS_H

void run_command(int argument_count, char **argument_list);
void explain_command(int argument_count, char **argument_list);
void bench_command(int argument_count, char **argument_list);
void tune_command(int argument_count, char **argument_list);
void compile_command(int argument_count, char **argument_list);
void flags_command(int argument_count, char **argument_list);

#endif
