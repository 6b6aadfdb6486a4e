// The command line of one command: its options as a table, from which parsing and help both come.
#ifndef TILECAST_CLI_OPTIONS_H
#define TILECAST_CLI_OPTIONS_H

#include "support/job.h"

#include <stdint.h>
#include <stdio.h>

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

typedef struct {
  const char *name;  // "output" for --output. A null name ends a table.
  char letter;       // 'o' for -o, or 0.
  const char *value; // What help calls its value, as in "FILE"; null for a flag.
  const char *help;
  bool required;
} Option;

typedef struct {
  const char *name, *value;
} GivenOption;

typedef struct Command Command;

typedef struct {
  const Command *command;
  Strings operands;
  VECTOR(GivenOption) given; // In order.
  bool wants_help;
  bool misused; // Set by `fail_usage`.
} CommandLine;

struct Command {
  const char *name;
  const char *operands;               // For help, as in "BUNDLE KERNEL [NAME=VALUE...]".
  int fewest_operands, most_operands; // -1 for any number.
  const char *summary;
  const Option *options;
  // Returns the exit status. After `fail` the message is printed and the status is 1; after `fail_usage` it is 2.
  int (*run)(Job *job, CommandLine *line);
};

// Fills `line`, whose command is set, from the words after the command's name, which a null follows.
void parse_command_line(Job *job, CommandLine *line, char **words);
void print_command_help(FILE *stream, Arena *arena, const Command *command);

__attribute__((format(printf, 3, 4))) _Noreturn void fail_usage(Job *job, CommandLine *line, const char *format, ...);

bool option_given(const CommandLine *line, const char *name);
// Every value of an option that may be repeated.
Strings option_values(Job *job, const CommandLine *line, const char *name);
// The same, with each value split at its commas.
Strings option_list(Job *job, const CommandLine *line, const char *name);
// The last value, or `otherwise`.
const char *option_text(const CommandLine *line, const char *name, const char *otherwise);
int64_t option_integer(Job *job, CommandLine *line, const char *name, int64_t lowest, int64_t highest,
                       int64_t otherwise);
// Whether the whole text is a decimal integer.
bool parse_integer(const char *text, int64_t *value);

#endif
