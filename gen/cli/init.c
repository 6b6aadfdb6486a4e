// tilecast init: a Hugging Face config becomes a model spec.
#include "init/init.h"

#include "cli/commands.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

static const Option OPTIONS[] = {
    {"output", 'o', "SPEC", "the file to write (default: standard output)"},
    {"set", 0, "NAME=VALUE", "settle a value, or replace a key of the config; may be repeated"},
    {"tp", 0, "RANKS", "write the MoE layer of one rank, of so many that split each expert"},
    {"ep", 0, "RANKS", "write the MoE layer of one rank, of so many that share out the experts"},
    {"force", 'f', NULL, "replace the file if it holds something else"},
    {0},
};

// A spec that is already there may have been edited.
static void check_replaceable(Job *job, const char *path, const char *text) {
  if (!is_file(path)) return;
  const Source *old = read_source(job, path, SIZE_MAX / 2, NOWHERE);
  if (old->size && !same_text(old->text, text)) fail(job, NOWHERE, "%s already exists; --force replaces it", path);
}

// --tp and --ep are short for settings of those names.
static Strings settings_of(Job *job, CommandLine *line) {
  enum { MOST_RANKS = 1024 };
  static const char *const NAMES[] = {"tp", "ep"};
  Strings settings = option_values(job, line, "set");
  for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
    int ranks = (int)option_integer(job, line, NAMES[i], 1, MOST_RANKS, 0);
    if (ranks) PUSH(job->arena, settings, arena_format(job->arena, "%s=%d", NAMES[i], ranks));
  }
  return settings;
}

static int run_init(Job *job, CommandLine *line) {
  const char *path = line->operands.items[0];
  const char *output = option_text(line, "output", NULL);
  if (is_folder(path)) path = path_join(job->arena, path, "config.json");
  const Source *config = read_text_file(job, same_text(path, "-") ? "/dev/stdin" : path, NOWHERE);
  DraftSpec draft = draft_spec(job, config, templates_folder(job), settings_of(job, line));
  if (output) claim_output(job, output);
  if (output && !option_given(line, "force")) check_replaceable(job, output, draft.text);
  FOR_EACH (note, draft.notes)
    fprintf(stderr, "note: %s\n", *note);
  if (output)
    write_file(job, output, draft.text, strlen(draft.text));
  else
    fputs(draft.text, stdout);
  return 0;
}

const Command INIT_COMMAND = {"init",  "CONFIG.json", 1, 1, "Write a model spec from a Hugging Face config",
                              OPTIONS, run_init};
