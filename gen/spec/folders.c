// Where operators and their files are found.
#include "spec/reader.h"
#include "spec/spec.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

#include <stdlib.h>

// Relative to the executable's folder: an installation or a wheel, a folder copied to another host, a build folder in
// the source tree.
static const char *const TEMPLATE_PLACES[] = {"../share/tilecast/templates", "templates", "../templates"};

const char *templates_folder(Job *job) {
  Arena *arena = job->arena;
  const char *chosen = getenv("TILECAST_TEMPLATES");
  if (chosen && *chosen) {
    if (!probe_folder(job, chosen)) fail(job, NOWHERE, "TILECAST_TEMPLATES is '%s', which is no folder", chosen);
    return real_path(arena, chosen);
  }
  const char *home = path_folder(arena, real_path(arena, "/proc/self/exe"));
  for (size_t i = 0; i < COUNT_OF(TEMPLATE_PLACES); i++) {
    const char *place = path_join(arena, home, TEMPLATE_PLACES[i]);
    if (probe_folder(job, place)) return real_path(arena, place);
  }
  fail(job, NOWHERE, "cannot find tilecast's templates folder from %s; set TILECAST_TEMPLATES to it", home);
}

static bool is_operator(Arena *arena, const char *folder) {
  return is_file(path_join(arena, folder, "op.yaml"));
}

// An operator lies in the templates folder, or in a family's folder there. A name that begins with _ is not offered.
Aliases shipped_operators(Job *job, const char *templates) {
  Arena *arena = job->arena;
  Aliases operators = {0};
  Strings entries = probe_names(job, templates);
  FOR_EACH (entry, entries) {
    const char *folder = path_join(arena, templates, *entry);
    if (**entry == '_' || !is_folder(folder)) continue;
    if (is_operator(arena, folder)) {
      PUSH(arena, operators, (Alias){*entry, *entry});
      continue;
    }
    Strings members = probe_names(job, folder);
    FOR_EACH (member, members) {
      if (is_operator(arena, path_join(arena, folder, *member)))
        PUSH(arena, operators, (Alias){*member, path_join(arena, *entry, *member)});
    }
  }
  return operators;
}

Aliases template_aliases(Job *job, const char *templates) {
  Aliases aliases = {0};
  const char *table = path_join(job->arena, templates, "moved.yaml");
  YamlEntries moves = yaml_entries(job, probe_file(job, table) ? yaml_read(job, table, NOWHERE) : NULL);
  FOR_EACH (move, moves)
    PUSH(job->arena, aliases, (Alias){yaml_text(job, move->key), yaml_text(job, move->value)});
  PUSH_ALL(job->arena, aliases, shipped_operators(job, templates));
  return aliases;
}

static const char *find_own_operator(Job *job, const char *path, Location where) {
  if (probe_file(job, path_join(job->arena, path, "op.yaml"))) return path;
  if (probe_file(job, path) && same_text(path_name(path), "op.yaml")) return path_folder(job->arena, path);
  fail(job, where, "%s is no operator: %s", path, is_folder(path) ? "it has no op.yaml" : "there is no such folder");
}

// A bare name is never the user's folder, or a later release that ships an operator of that name would change its
// meaning.
const char *find_operator(Job *job, const char *name, const char *base_folder, const char *templates, Location where) {
  Arena *arena = job->arena;
  const char *own = path_join(arena, base_folder, name);
  if (strchr(name, '/') || name[0] == '.') return find_own_operator(job, own, where);
  Aliases operators = shipped_operators(job, templates);
  const Alias *shipped = FIND_NAMED(operators, name);
  if (shipped) return path_join(arena, templates, shipped->path);
  if (is_operator(arena, own))
    fail(job, where, "no shipped operator is named '%s'; for the folder of that name, write './%s'", name, name);
  fail(job, where, "unknown operator '%s'%s", name,
       suggest_name(arena, name, NAMES_OF(arena, operators), "shipped operators"));
}

// The second place lets a copy of a shipped operator keep its references to its former neighbours. Both
// "../NAME/op.yaml" and "../../FAMILY/NAME/op.yaml" find the shipped file, wherever the copy lies.
const char *resolve_path(Job *job, const Operator *op, const char *path, Location where) {
  static const char UP[] = "../";
  Arena *arena = job->arena;
  const char *found = path_join(arena, path_folder(arena, where.source->path), path);
  const char *inside = path;
  while (after_prefix(inside, UP))
    inside += strlen(UP);
  if (!probe_file(job, found) && inside != path) {
    const char *shipped = path_join(arena, op->templates, expand_alias(arena, op->aliases, inside));
    if (probe_file(job, shipped)) found = shipped;
  }
  return real_path(arena, found);
}
