// Parsing and help for a command's options.
#include "cli/options.h"

#include "support/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

void fail_usage(Job *job, CommandLine *line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_vformat(job->arena, format, arguments);
  va_end(arguments);
  line->misused = true;
  fail(job, NOWHERE, "%s\nSee 'tilecast %s%s--help'.", message, line->command ? line->command->name : "",
       line->command ? " " : "");
}

// `spelling` is "--name" or "-x".
static const Option *find_option(Job *job, CommandLine *line, const char *spelling) {
  Strings known = {0};
  for (const Option *option = line->command->options; option->name; option++) {
    if (spelling[1] == '-' ? same_text(spelling + 2, option->name) : spelling[1] == option->letter) return option;
    PUSH(job->arena, known, arena_format(job->arena, "--%s", option->name));
  }
  fail_usage(job, line, "unknown option '%s'%s", spelling, did_you_mean(job->arena, spelling, known));
}

// Takes --name, --name=VALUE, --name VALUE, -x, -xVALUE and -x VALUE. Returns whether it used `next`.
static bool parse_option(Job *job, CommandLine *line, const char *word, const char *next) {
  bool is_long = word[1] == '-';
  size_t length = is_long ? strcspn(word, "=") : 2;
  const char *spelling = arena_substring(job->arena, word, length);
  const char *attached = word[length] ? word + length + is_long : NULL;
  const Option *option = find_option(job, line, spelling);
  const char *wanted = option->value;
  if (!wanted && attached) fail_usage(job, line, "%s takes no value", spelling);
  if (wanted && !attached && !next) fail_usage(job, line, "%s needs a value (%s)", spelling, wanted);
  PUSH(job->arena, line->given, (GivenOption){option->name, attached ? attached : next});
  return wanted && !attached;
}

static void check_complete(Job *job, CommandLine *line) {
  const Command *command = line->command;
  if (line->operands.count < (size_t)command->fewest_operands)
    fail_usage(job, line, "%s needs %s", command->name, command->operands);
  if (command->most_operands >= 0 && line->operands.count > (size_t)command->most_operands)
    fail_usage(job, line, "unexpected '%s'; %s takes %s", line->operands.items[command->most_operands], command->name,
               command->operands);
  for (const Option *option = command->options; option->name; option++)
    if (option->required && !option_given(line, option->name))
      fail_usage(job, line, "%s needs --%s %s", command->name, option->name, option->value);
}

void parse_command_line(Job *job, CommandLine *line, char **words) {
  bool only_operands = false;
  for (; *words; words++) {
    const char *word = *words;
    if (only_operands || word[0] != '-' || !word[1])
      PUSH(job->arena, line->operands, word);
    else if (same_text(word, "--"))
      only_operands = true;
    else if (same_text(word, "--help") || same_text(word, "-h"))
      line->wants_help = true;
    else
      words += parse_option(job, line, word, words[1]);
  }
  if (!line->wants_help) check_complete(job, line);
}

static const char *option_synopsis(Arena *arena, const Option *option) {
  const char *letter = option->letter ? arena_format(arena, "-%c,", option->letter) : "";
  return arena_format(arena, "%3s --%s %s", letter, option->name, option->value ? option->value : "");
}

void print_command_help(FILE *stream, Arena *arena, const Command *command) {
  size_t width = 0;
  fprintf(stream, "usage: tilecast %s %s", command->name, command->operands);
  for (const Option *option = command->options; option->name; option++) {
    if (option->required && option->letter)
      fprintf(stream, " -%c %s", option->letter, option->value);
    else if (option->required)
      fprintf(stream, " --%s %s", option->name, option->value);
    size_t length = strlen(option_synopsis(arena, option));
    if (length > width) width = length;
  }
  fprintf(stream, " [OPTIONS]\n\n%s\n\n", command->summary);
  for (const Option *option = command->options; option->name; option++)
    fprintf(stream, "  %-*s  %s\n", (int)width, option_synopsis(arena, option), option->help);
}

Strings option_values(Job *job, const CommandLine *line, const char *name) {
  Strings values = {0};
  FOR_EACH (option, line->given)
    if (same_text(option->name, name)) PUSH(job->arena, values, option->value);
  return values;
}

bool option_given(const CommandLine *line, const char *name) {
  return FIND_NAMED(line->given, name);
}

Strings option_list(Job *job, const CommandLine *line, const char *name) {
  return split_text(job->arena, join_text(job->arena, option_values(job, line, name), ","), ", ");
}

const char *option_text(const CommandLine *line, const char *name, const char *otherwise) {
  FOR_EACH (option, line->given)
    if (same_text(option->name, name)) otherwise = option->value;
  return otherwise;
}

bool parse_integer(const char *text, int64_t *value) {
  char *end = NULL;
  errno = 0;
  *value = strtoll(text, &end, 10);
  return end != text && !*end && !errno;
}

int64_t option_integer(Job *job, CommandLine *line, const char *name, int64_t lowest, int64_t highest,
                       int64_t otherwise) {
  const char *text = option_text(line, name, NULL);
  if (!text) return otherwise;
  int64_t value = 0;
  if (!parse_integer(text, &value) || value < lowest || value > highest)
    fail_usage(job, line, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", name, lowest, highest,
               text);
  return value;
}
