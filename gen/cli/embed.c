// tilecast embed: a bundle becomes C source and a header of typed wrappers.
#include "build/bundle/embed.h"
#include "bundle/format.h"
#include "cli/commands.h"
#include "cli/pipeline.h"
#include "runner/session.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

static const Option OPTIONS[] = {
    {"output", 'o', "FILE", "the C source to write, which holds the bundle's bytes", true},
    {"header", 0, "FILE", "the header to write", true},
    {"name", 0, "NAME", "what every identifier begins with (default: the header's name)"},
    {0},
};

static int run_embed(Job *job, CommandLine *line) {
  const char *source_path = option_text(line, "output", NULL);
  const char *header_path = option_text(line, "header", NULL);
  const char *name = option_text(line, "name", path_stem(job->arena, header_path));
  if (same_text(source_path, header_path)) fail_usage(job, line, "the source and the header need files of their own");

  const Source *file = read_source(job, line->operands.items[0], MOST_BUNDLE_BYTES, NOWHERE);
  claim_output(job, source_path);
  claim_output(job, header_path);
  tilecast_bundle *bundle;
  if (tilecast_open_memory(file->text, file->size, NULL, &bundle) != TILECAST_OK)
    fail(job, NOWHERE, "%s: %s", file->path, tilecast_last_error());
  keep_bundle(job->arena, bundle);
  const char *header = embedding_header(job, bundle, file->size, name);
  const char *source = embedding_source(job, (Blob){file->text, file->size}, name);
  write_file(job, source_path, source, strlen(source));
  write_file(job, header_path, header, strlen(header));
  return 0;
}

const Command EMBED_COMMAND = {"embed", "BUNDLE", 1, 1, "Turn a bundle into C source with a header of typed wrappers",
                               OPTIONS, run_embed};
