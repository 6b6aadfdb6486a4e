// tilecast build: a model spec becomes a bundle.
#include "cli/commands.h"
#include "cli/pipeline.h"
#include "cli/remarks.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

#include <inttypes.h>

static const Option OPTIONS[] = {
    {"output", 'o', "BUNDLE", "the file to write; an old one stays whole unless the build succeeds", true},
    TARGET_OPTION,
    KERNEL_OPTION,
    JOBS_OPTION,
    PTX_ONLY_OPTION,
    {"no-examples", 0, NULL, "leave out what `check`, `bench` and `run` need, for a quicker build"},
    {"remarks", 0, NULL, "say how wide each access is, what is pipelined and why not, and what spills"},
    {"emit", 0, "ir,passes,llvm,ptx", "also write these forms of every compiled kernel"},
    {"emit-dir", 0, "FOLDER", "where --emit writes (default: the bundle's name, ending in .emit)"},
    {"depfile", 0, "FILE", "write every file that was read, as a Make rule"},
    {"depfile-folders", 0, NULL, "name there too the folders where a new file would change the build"},
    {"paths", 0, "FILE", "write every path that was read or looked for, for a cache"},
    {"quiet", 'q', NULL, "print only warnings and errors"},
    {0},
};

static void append_make_path(Text *text, const char *path) {
  for (; *path; path++) {
    if (strchr(" \t#", *path)) text_append(text, "\\");
    if (*path == '$') text_append(text, "$");
    text_write(text, path, 1);
  }
}

static Strings files_read(Job *job) {
  Strings files = {0};
  for (const PathUse *use = job->paths; use; use = use->earlier)
    if (use->role == PATH_READ) push_unique(job->arena, &files, real_path(job->arena, use->path));
  return files;
}

// A folder's date changes when a file appears in it, so it stands for the files that were looked for there in vain.
// Those above the output are left out: building changes them, so the rule would never be up to date.
static void add_searched_folders(Job *job, Strings *sources, const char *output) {
  const char *location = output_location(job->arena, output);
  for (const PathUse *use = job->paths; use; use = use->earlier) {
    if (use->role != PATH_PROBED || use->inode) continue;
    const char *folder = path_folder(job->arena, use->path);
    while (!is_folder(folder))
      folder = path_folder(job->arena, folder);
    folder = real_path(job->arena, folder);
    if (!after_prefix(location, arena_format(job->arena, "%s/", folder))) push_unique(job->arena, sources, folder);
  }
}

static void write_depfile(Job *job, const char *path, const char *output, Strings files) {
  Text rule = {job->arena};
  append_make_path(&rule, output);
  text_append(&rule, ":");
  FOR_EACH (file, files) {
    text_append(&rule, " \\\n  ");
    append_make_path(&rule, *file);
  }
  text_append(&rule, "\n");
  write_file(job, path, rule.data, rule.size);
}

// "ROLE INODE CHANGED PATH" for each use, with a zero byte after it.
static void write_paths(Job *job, const char *path) {
  static const char *const ROLES[] = {[PATH_PROBED] = "probed", [PATH_READ] = "read", [PATH_LISTED] = "listed"};
  Text text = {job->arena};
  for (const PathUse *use = job->paths; use; use = use->earlier) {
    if (use->role == PATH_CLAIMED) continue;
    text_format(&text, "%s %" PRIu64 " %" PRId64 " %s", ROLES[use->role], use->inode, use->changed, use->path);
    text_write(&text, "", 1);
  }
  write_file(job, path, text.data, text.size);
}

static const char *counted(Arena *arena, size_t count, const char *noun) {
  return arena_format(arena, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

static void print_summary(Job *job, const Plan *plan, const char *output, size_t bytes) {
  enum { KIB = 1024 };
  size_t kernels = 0, variants = 0;
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->hidden) continue;
    kernels++;
    FOR_EACH (instance, (*kernel)->instances) {
      FOR_EACH (candidate, (*instance)->candidates)
        variants += !candidate->error && !has_target(plan->dropped, candidate->target);
    }
  }
  Strings targets = {0};
  Targets built = built_targets(job->arena, plan);
  FOR_EACH (target, built)
    PUSH(job->arena, targets, (*target)->name);
  fprintf(stderr, "%s: %s, %s for %s, %zu KiB\n", output, counted(job->arena, kernels, "kernel"),
          counted(job->arena, variants, "variant"), join_text(job->arena, targets, targets.count > 2 ? ", " : " and "),
          (bytes + KIB - 1) / KIB);
  if (plan->options.emit_folder) fprintf(stderr, "%s: the forms that --emit named\n", plan->options.emit_folder);
}

static int run_build(Job *job, CommandLine *line) {
  Arena *arena = job->arena;
  const char *output = option_text(line, "output", NULL);
  const char *depfile = option_text(line, "depfile", NULL);
  const char *folder = path_folder(arena, output);
  BuildOptions options = build_options(job, line);
  options.no_examples = option_given(line, "no-examples");
  options.progress = !option_given(line, "quiet");
  options.remarks = option_given(line, "remarks");
  choose_dumps(job, line, &options);
  if (option_given(line, "emit"))
    options.emit_folder = option_text(
        line, "emit-dir", path_join(arena, folder, arena_format(arena, "%s.emit", path_stem(arena, output))));
  else if (option_given(line, "emit-dir"))
    fail_usage(job, line, "--emit-dir needs --emit");
  if (option_given(line, "depfile-folders") && !depfile) fail_usage(job, line, "--depfile-folders needs --depfile");
  // Found out now, not after the compilations.
  if (!is_folder(folder)) fail(job, NOWHERE, "cannot write %s: there is no folder %s", output, folder);
  if (is_folder(output)) fail(job, NOWHERE, "cannot write %s: it is a folder", output);

  Plan *plan = plan_spec(job, read_spec(job, line->operands.items[0], templates_folder(job)), &options);
  Blob bundle = finish_plan(job, plan);
  const char *paths = option_text(line, "paths", NULL);
  claim_output(job, output);
  if (depfile) claim_output(job, depfile);
  if (paths) claim_output(job, paths);
  if (depfile) {
    Strings sources = files_read(job);
    if (option_given(line, "depfile-folders")) add_searched_folders(job, &sources, output);
    write_depfile(job, depfile, output, sources);
  }
  if (paths) write_paths(job, paths);
  write_file(job, output, bundle.data, bundle.size);
  if (options.remarks) print_plan_remarks(arena, plan);
  if (options.progress) print_summary(job, plan, output, bundle.size);
  return 0;
}

const Command BUILD_COMMAND = {"build", "SPEC",   1, 1, "Generate a bundle of kernels from a model spec",
                               OPTIONS, run_build};
