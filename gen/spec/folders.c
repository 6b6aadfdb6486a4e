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

Strings shipped_operators(Arena *arena, const char *templates) {
  Strings entries = list_folder(arena, templates), names = {0};
  FOR_EACH (entry, entries) {
    if (is_operator(arena, path_join(arena, templates, *entry))) PUSH(arena, names, *entry);
  }
  return names;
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
  note_path(job, PATH_LISTED, templates);
  Strings names = shipped_operators(arena, templates);
  int index = find_name(names, name);
  if (index >= 0 && names.count) return path_join(arena, templates, names.items[index]);
  if (is_operator(arena, own))
    fail(job, where, "no shipped operator is named '%s'; for the folder of that name, write './%s'", name, name);
  fail(job, where, "unknown operator '%s'%s", name, suggest_name(arena, name, names, "shipped operators"));
}

// The second place lets a copy of a shipped operator keep its references to its former neighbours.
const char *resolve_path(Job *job, const char *templates, const char *path, Location where) {
  static const char UP[] = "../";
  const char *found = path_join(job->arena, path_folder(job->arena, where.source->path), path);
  if (!probe_file(job, found) && strncmp(path, UP, strlen(UP)) == 0) {
    const char *shipped = path_join(job->arena, templates, path + strlen(UP));
    if (probe_file(job, shipped)) found = shipped;
  }
  return real_path(job->arena, found);
}
