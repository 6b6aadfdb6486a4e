// The tilecast command: finds the subcommand, runs it, and turns a failure into a message and an exit status.
#include "cli/commands.h"
#include "support/text.h"

#include <errno.h>

// In the order that help lists them.
static const Command *const COMMANDS[] = {
    &INIT_COMMAND, &NEW_COMMAND,   &BUILD_COMMAND, &INSPECT_COMMAND, &CHECK_COMMAND,
    &RUN_COMMAND,  &BENCH_COMMAND, &TUNE_COMMAND,  &COMPILE_COMMAND, &EMBED_COMMAND,
};

typedef struct {
  char **words; // After the program's name, up to a null.
  CommandLine line;
  int status;
} Invocation;

static void print_help(FILE *stream) {
  fputs("usage: tilecast COMMAND [ARGUMENTS]\n\nGenerates GPU kernels for a model from Triton-style templates.\n\n",
        stream);
  for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
    fprintf(stream, "  %-8s %s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
  fputs("\n'tilecast COMMAND --help' lists a command's options, and 'tilecast --version' gives the version.\n", stream);
}

static const Command *find_command(Job *job, CommandLine *line, const char *name) {
  Strings known = {0};
  for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
    if (same_text(name, COMMANDS[i]->name)) return COMMANDS[i];
    PUSH(job->arena, known, COMMANDS[i]->name);
  }
  fail_usage(job, line, "unknown command '%s'%s", name, did_you_mean(job->arena, name, known));
}

static int run_command(Job *job, CommandLine *line, char **words) {
  if (!words[0]) {
    print_help(stderr);
    return EXIT_BAD_USAGE;
  }
  bool asks_help = same_text(words[0], "help") || same_text(words[0], "--help") || same_text(words[0], "-h");
  if (same_text(words[0], "--version"))
    puts("tilecast " TILECAST_VERSION);
  else if (asks_help && !words[1])
    print_help(stdout);
  else if (asks_help)
    print_command_help(stdout, job->arena, find_command(job, line, words[1]));
  else {
    line->command = find_command(job, line, words[0]);
    parse_command_line(job, line, words + 1);
    if (!line->wants_help) return line->command->run(job, line);
    print_command_help(stdout, job->arena, line->command);
  }
  return 0;
}

static void invoke(Job *job, void *data) {
  Invocation *invocation = data;
  invocation->status = run_command(job, &invocation->line, invocation->words);
  if (fflush(stdout) || ferror(stdout)) fail(job, NOWHERE, "cannot write to standard output: %s", strerror(errno));
}

int main(int argc, char **argv) {
  Job job = {arena_create()};
  Invocation invocation = {argv + (argc > 0)};
  if (!job_try(&job, invoke, &invocation)) {
    fflush(stdout);
    fprintf(stderr, "%s\n", job.error);
    invocation.status = invocation.line.misused ? EXIT_BAD_USAGE : EXIT_BAD_INPUT;
  }
  arena_destroy(job.arena);
  return invocation.status;
}
