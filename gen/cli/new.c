// tilecast new: copies an operator to start from, and writes a spec for it.
#include "cli/commands.h"
#include "spec/spec.h"
#include "support/file.h"
#include "support/text.h"

#include <ctype.h>

static const Option OPTIONS[] = {
    {"from", 0, "OP", "copy this shipped operator or folder, not the small starter"},
    {0},
};

static const char SPEC_FILE[] = "spec.yaml";

// Relative to `root`. Links are followed, so the depth is limited.
static void list_files(Job *job, const char *root, const char *folder, int depth, Strings *files) {
  enum { DEEPEST = 8 };
  if (depth > DEEPEST) fail(job, NOWHERE, "%s has folders nested more than %d deep", root, DEEPEST);
  Strings names = list_folder(job->arena, path_join(job->arena, root, folder));
  FOR_EACH (name, names) {
    if (same_text(*name, "__pycache__")) continue; // pip makes one beside an installed operator's Python files.
    const char *relative = path_join(job->arena, folder, *name);
    const char *path = path_join(job->arena, root, relative);
    if (is_folder(path))
      list_files(job, root, relative, depth + 1, files);
    else if (is_file(path))
      PUSH(job->arena, *files, relative);
  }
}

static void copy_files(Job *job, const char *from, const char *to) {
  enum { LARGEST_FILE = 1 << 30 };
  Strings files = {0};
  list_files(job, from, ".", 0, &files);
  FOR_EACH (file, files) {
    const Source *source = read_source(job, path_join(job->arena, from, *file), LARGEST_FILE, NOWHERE);
    const char *path = path_join(job->arena, to, *file);
    make_folder(job, path_folder(job->arena, path));
    write_file(job, path, source->text, source->size);
  }
}

// The folder's name, made fit to name a kernel.
static const char *kernel_name(Arena *arena, const char *folder) {
  enum { LONGEST = 64 };
  const char *name = keep_alphanumeric(arena, path_name(folder), '_');
  return arena_format(arena, "%s%.*s", isdigit((unsigned char)name[0]) ? "_" : "", LONGEST, name);
}

static Constant example_value(const ConstantRule *rule) {
  if (rule->example.kind != CONSTANT_NONE) return rule->example;
  if (rule->values.count) return rule->values.items[0];
  if (rule->lowest.kind != CONSTANT_NONE) return rule->lowest;
  if (rule->kind == CONSTANT_STRING) return (Constant){CONSTANT_STRING, .string = ""};
  if (rule->kind == CONSTANT_DTYPE) return (Constant){CONSTANT_DTYPE, .dtype = DTYPE_F32};
  return rule->kind == CONSTANT_FLOAT ? real_constant(1) : (Constant){rule->kind, .integer = 1};
}

static void write_spec(Job *job, const Operator *op, const char *name, const char *path) {
  Arena *arena = job->arena;
  Text spec = {arena};
  text_format(&spec,
              "# Binds the operator in this folder to a model's constants.\nversion: %d\nmodel: %s\nkernels:\n  %s:\n  "
              "  op: .\n",
              SPEC_VERSION, yaml_quote(arena, name), yaml_quote(arena, name));
  if (op->constants.count) text_append(&spec, "    with:\n");
  FOR_EACH (rule, op->constants) {
    Constant example = example_value(rule);
    bool has_example = rule->example.kind != CONSTANT_NONE;
    if (rule->derived && !has_example) continue;
    Constants values = rule->defaults.count && !has_example ? rule->defaults : (Constants){&example, 1};
    text_format(&spec, "      %s: %s\n", rule->name, values_text(arena, values));
  }
  write_file(job, path, spec.data, spec.size);
}

// For the reader to paste into a shell.
static const char *shell_word(Arena *arena, const char *text) {
  if (!text[strcspn(text, " \t\n\"'\\$`&|;<>()*?[]{}#~!")]) return text;
  Text word = {arena};
  text_append(&word, "'");
  for (; *text; text++) {
    if (*text == '\'')
      text_append(&word, "'\\''");
    else
      text_write(&word, text, 1);
  }
  text_append(&word, "'");
  return word.data;
}

static int run_new(Job *job, CommandLine *line) {
  Arena *arena = job->arena;
  const char *folder = line->operands.items[0];
  const char *templates = templates_folder(job);
  if (!*folder) fail_usage(job, line, "the folder's name is empty");
  const char *source = find_operator(job, option_text(line, "from", "starter"), ".", templates, NOWHERE);
  const Operator *op = read_operator(job, source, templates, NOWHERE);
  if (is_file(folder) || list_folder(arena, folder).count)
    fail(job, NOWHERE, "%s already exists and is not an empty folder", folder);
  copy_files(job, source, folder);
  folder = real_path(arena, folder);
  const char *name = kernel_name(arena, folder);
  const char *spec = path_join(arena, folder, SPEC_FILE);
  if (!is_file(spec)) write_spec(job, op, name, spec);

  const char *given = line->operands.items[0];
  spec = shell_word(arena, arena_format(arena, "%s%s%s", given, given[strlen(given) - 1] == '/' ? "" : "/", SPEC_FILE));
  printf("Wrote %s in %s. Next:\n  tilecast check %s\n  tilecast build %s -o %s.tcb\n",
         join_text(arena, list_folder(arena, folder), ", "), given, spec, spec, name);
  return 0;
}

const Command NEW_COMMAND = {"new",   "DIR",  1, 1, "Start an operator of your own, with a spec that builds it",
                             OPTIONS, run_new};
