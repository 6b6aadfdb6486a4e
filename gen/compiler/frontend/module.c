// Imports and module-level names. A name is evaluated when a kernel first reaches it, so host code never is.
#include "compiler/frontend/interpreter.h"
#include "support/file.h"
#include "support/paths.h"

enum { LARGEST_SOURCE = 16 << 20 };

// The modules that are part of the language: their built-ins, and their file under templates/language.
static const struct LanguageModule {
  const char *name, *builtins, *file;
} LANGUAGE_MODULES[] = {
    {"builtins", ""},
    {"collections", "collections."},
    {"math", "math.", "python_math.tl"},
    {"os", "os.", "os.tl"},
    {"tilecast", NULL, "host.tl"},
    {"tilecast.language", "tc.", "thread.tl"},
    {"triton", NULL, "host.tl"},
    {"triton.language", "tl.", "tile.tl"},
    {"triton.language.core", "tl.", "tile.tl"},
    {"triton.language.standard", "tl.", "tile.tl"},
    {"triton.language.random", "tl.", "tile.tl"},
    {"triton.language.math", "tl.", "tile.tl"},
    {"triton.language.target_info", NULL, "target_info.tl"},
    {"triton.language.extra"},
    {"triton.language.extra.libdevice", NULL, "libdevice.tl"},
    {"triton.language.extra.cuda", NULL, "cuda.tl"},
    {"triton.language.extra.cuda.libdevice", NULL, "libdevice.tl"},
    {"torch._inductor.runtime"},
    {"torch._inductor.runtime.triton_helpers", NULL, "inductor.tl"},
};

static Module *add_module(Interpreter *self, Module module) {
  Module *added = arena_copy(self->arena, &module, sizeof module);
  PUSH(self->arena, self->modules, added);
  return added;
}

// As in Python, CR and CR LF both end a line, inside strings too.
static const Source *with_plain_line_ends(Arena *arena, const Source *stored) {
  if (!memchr(stored->text, '\r', stored->size)) return stored;
  char *text = NEW_ARRAY(arena, char, stored->size + 1);
  size_t size = 0;
  for (size_t i = 0; i < stored->size; i++) {
    char byte = stored->text[i];
    if (byte == '\r' && stored->text[i + 1] == '\n') continue;
    text[size++] = byte == '\r' ? (char)'\n' : byte;
  }
  return NEW_WITH(arena, Source, stored->path, text, size);
}

static void read_module(Interpreter *self, Module *module, const char *path, Location wanted_at) {
  module->source = with_plain_line_ends(self->arena, read_source(self->builder.job, path, LARGEST_SOURCE, wanted_at));
  module->definitions = parse_module(self->builder.job, module->source);
}

Module *load_template(Interpreter *self, const char *name, const char *path, Location wanted_at) {
  FOR_EACH (module, self->modules)
    if ((*module)->source && same_text((*module)->source->path, path)) return *module;
  Module module = {name};
  read_module(self, &module, path, wanted_at);
  return add_module(self, module);
}

static const char *find_language_file(Interpreter *self, const char *file) {
  FOR_EACH (folder, self->builder.kernel->request->import_folders) {
    const char *path = arena_format(self->arena, "%s/language/%s", *folder, file);
    if (probe_file(self->builder.job, path)) return path;
  }
  FAIL(self, "cannot find language/%s in the templates folder; the installation is incomplete", file);
}

static Module *find_language_module(Interpreter *self, const char *name) {
  const char *inner = after_prefix(name, "tilecast.language.");
  if (inner) name = arena_format(self->arena, "triton.language.%s", inner);
  FOR_EACH (module, self->modules)
    if (*name != '.' && (*module)->part_of_language && same_text((*module)->name, name)) return *module;
  const struct LanguageModule *row = FIND_ROW(LANGUAGE_MODULES, name);
  if (!row) return NULL;
  Module module = {row->name, .builtins = row->builtins, .part_of_language = true};
  if (row->file) read_module(self, &module, find_language_file(self, row->file), self->builder.at);
  return add_module(self, module);
}

static Module *find_in_folder(Interpreter *self, const char *folder, const char *dotted, const char *name) {
  static const char *const ENDINGS[] = {".tl", "/__init__.tl", "/__init__.py", ".py"};
  char *stem = arena_format(self->arena, "%s/%s", folder, dotted);
  for (char *dot = stem + strlen(folder); (dot = strchr(dot, '.'));)
    *dot = '/';
  for (size_t i = 0; i < COUNT_OF(ENDINGS); i++) {
    const char *path = arena_format(self->arena, "%s%s", stem, ENDINGS[i]);
    if (!probe_file(self->builder.job, path)) continue;
    Module *module = load_template(self, name, path, self->builder.at);
    if (*ENDINGS[i] == '/') module->folder = stem;
    return module;
  }
  return probe_folder(self->builder.job, stem) ? add_module(self, (Module){name, stem}) : NULL;
}

// A module that cannot be found is an error only once a kernel needs something from it.
Module *import_module(Interpreter *self, const Module *importer, const char *name) {
  Module *module = find_language_module(self, name);
  if (module) return module;
  size_t dots = strspn(name, ".");
  const char *folder = path_folder(self->arena, importer->source->path);
  for (size_t up = 1; up < dots; up++)
    folder = path_join(self->arena, folder, "..");
  module = find_in_folder(self, folder, name + dots, name);
  if (module && dots) module->part_of_language |= importer->part_of_language;
  const CompileRequest *request = self->builder.kernel->request;
  if (!module && !dots) module = find_in_folder(self, path_folder(self->arena, request->path), name, name);
  const char *path = join_text(self->arena, split_text(self->arena, name, "."), "/");
  const char *expanded = expand_alias(self->arena, request->import_aliases, path);
  FOR_EACH (searched, request->import_folders)
    if (!module && !dots) module = find_in_folder(self, *searched, expanded, name);
  return module ? module : add_module(self, (Module){name, .missing = true});
}

static Object module_object(Module *module) {
  return (Object){OBJECT_MODULE, .module = module};
}

static Object define(Interpreter *self, Module *module, const Definition *definition) {
  set_location(self, definition->at);
  switch (definition->kind) {
  case DEFINITION_FUNCTION:
    return function_object(self->arena, (Function){definition->name, definition->level, module, definition});
  case DEFINITION_AGGREGATE: return define_aggregate(self, module, definition);
  case DEFINITION_VALUE: return eval(self, definition->value);
  case DEFINITION_IMPORT: {
    Object imported = module_object(import_module(self, module, definition->module));
    return definition->member ? get_attribute(self, imported, definition->member) : imported;
  }
  default:
    if (definition->unparsed) fail_to_parse(self->builder.job, definition);
    FAIL(self, "classes are not supported, but for those under @triton.aggregate; a namedtuple holds fields too");
  }
}

typedef struct {
  Interpreter *self;
  Module *module;
  const Definition *definition;
  const Condition *condition;
  Object result;
} Trial;

static void run_trial(Job *job, void *data) {
  (void)job;
  Trial *trial = data;
  Interpreter *self = trial->self;
  if (trial->condition)
    trial->result = bool_object(expect_truth(self, eval(self, trial->condition->test), "this test"));
  else
    trial->result = define(self, trial->module, trial->definition);
}

// Host code may not be something that we can evaluate, and then the interpreter must be as it was.
static bool attempt(Trial *trial) {
  Interpreter *self = trial->self, before = *self;
  if (job_try_quietly(self->builder.job, run_trial, trial)) return true;
  self->frame = before.frame;
  self->builder = before.builder;
  self->depth = before.depth;
  self->reachable = before.reachable;
  self->builder.job->error = NULL;
  take_step(self);
  return false;
}

typedef enum { RULED_OUT, POSSIBLE, CERTAIN } Standing;

static Standing standing_of(Interpreter *self, Module *module, const Definition *definition) {
  Standing standing = CERTAIN;
  for (const Condition *condition = definition->condition; condition; condition = condition->outer) {
    Trial trial = {self, module, definition, condition};
    if (!condition->test || !attempt(&trial))
      standing = POSSIBLE;
    else if (trial.result.integer != condition->holds)
      return RULED_OUT;
  }
  return standing;
}

static bool imports_triton(const Definition *definition) {
  return definition->kind == DEFINITION_IMPORT &&
         (same_text(definition->module, "triton") || after_prefix(definition->module, "triton."));
}

// The last definition that holds. Where host code would decide, Triton is taken to be there; nothing else is guessed.
static const Definition *choose_definition(Interpreter *self, Module *module, const char *name, bool fallback) {
  const Definition *possible = NULL, *rival = NULL;
  take_glances(self, module->definitions.count);
  for (size_t i = module->definitions.count; i-- > 0;) {
    const Definition *definition = &module->definitions.items[i];
    if (definition->fallback != fallback || !same_text(definition->name, name)) continue;
    Standing standing = standing_of(self, module, definition);
    if (standing == RULED_OUT) continue;
    if (imports_triton(definition)) return definition;
    if (possible)
      rival = definition;
    else
      possible = definition;
    if (standing == CERTAIN) break;
  }
  if (rival)
    fail(self->builder.job, possible->at,
         "whether '%s' is this or the one on line %d depends on host code, which tilecast does not run; "
         "capture the kernel, or give `compile` the deciding variable with -D",
         name, rival->at.line);
  return possible;
}

static bool find_given(Interpreter *self, const Module *module, const char *name, Object *member) {
  const Binding *given = FIND_NAMED(self->builder.kernel->request->globals, name);
  if (!given || module->part_of_language || !FIND_NAMED(module->definitions, name)) return false;
  *member = constant_object(self->arena, given->constant);
  return true;
}

static bool find_definition(Interpreter *self, Module *module, const char *name, Object *member) {
  if (find_given(self, module, name, member)) return true;
  Trial trial = {self, module, choose_definition(self, module, name, false)};
  const Definition *fallback = choose_definition(self, module, name, true);
  if (!trial.definition && !fallback) return false;
  if (trial.definition && fallback && attempt(&trial))
    *member = trial.result;
  else
    *member = define(self, module, fallback ? fallback : trial.definition);
  return true;
}

static bool find_starred(Interpreter *self, Module *module, const char *name, Object *member) {
  take_step(self);
  FOR_EACH (star, module->definitions)
    if (same_text(star->name, "*") && find_member(self, import_module(self, module, star->module), name, member))
      return true;
  return false;
}

static bool find_submodule(Interpreter *self, const Module *module, const char *name, Object *member) {
  const char *dotted = arena_format(self->arena, "%s.%s", module->name, name);
  Module *inner =
      module->folder ? find_in_folder(self, module->folder, name, dotted) : find_language_module(self, dotted);
  if (inner) *member = module_object(inner);
  return inner;
}

static bool find_provided(Interpreter *self, const Module *module, const char *name, Object *member) {
  const Builtin *builtin = module->builtins ? find_builtin(module->builtins, name) : NULL;
  DType dtype;
  if (builtin)
    *member = function_object(self->arena, (Function){builtin->name, .builtin = builtin});
  else if (module->builtins && same_text(module->builtins, "tl.") && find_language_dtype(name, &dtype))
    *member = type_object(self->arena, scalar_type(dtype));
  else
    return false;
  return true;
}

// Whether the name is being defined further up, as in a package that imports its own submodule.
static bool is_being_defined(const Interpreter *self, const Module *module, const char *name) {
  for (const Frame *frame = self->frame; frame; frame = frame->caller)
    if (frame->module == module && frame->defining && same_text(frame->defining, name)) return true;
  return false;
}

bool find_member(Interpreter *self, Module *module, const char *name, Object *member) {
  const Variable *cached = variable_named(self, module->members, name);
  if (cached) {
    *member = cached->object;
    return true;
  }
  // A submodule of the language hides what the library imports for itself, as `tl.math` hides Python's `math`.
  bool found = find_provided(self, module, name, member) ||
               (module->part_of_language && find_submodule(self, module, name, member));
  if (!found && !is_being_defined(self, module, name)) {
    enter_frame(self, module, LEVEL_HOST)->defining = name;
    found = find_definition(self, module, name, member) || find_starred(self, module, name, member);
    leave_frame(self);
  }
  found = found || find_submodule(self, module, name, member);
  if (found) PUSH(self->arena, module->members, (Variable){name, *member});
  return found;
}

void list_members(Interpreter *self, const Module *module, Strings *names) {
  if (module->builtins) list_builtins(self->arena, module->builtins, names);
  for (DType dtype = 0; module->builtins && same_text(module->builtins, "tl.") && dtype < DTYPE_COUNT; dtype++)
    PUSH(self->arena, *names, language_dtype_name(dtype));
  FOR_EACH (definition, module->definitions) {
    if (!same_text(definition->name, "*"))
      PUSH(self->arena, *names, definition->name);
    else if (module->part_of_language)
      list_members(self, import_module(self, module, definition->module), names);
  }
}

Object library_member(Interpreter *self, const char *name) {
  return get_attribute(self, module_object(find_language_module(self, "triton.language")), name);
}

Object call_library(Interpreter *self, const char *name, const Object *arguments, size_t count) {
  return call_with(self, library_member(self, name), arguments, count);
}
