// Finds built-ins by name. Most of `tl` and `tc` is not here but written in the language, under templates/language.
#include "compiler/frontend/interpreter.h"

static const Builtin *const TABLES[] = {PYTHON_BUILTINS,     SHAPE_BUILTINS,      VALUE_BUILTINS, MEMORY_BUILTINS,
                                        COLLECTIVE_BUILTINS, DOT_BUILTINS,        PTX_BUILTINS,   GROUP_BUILTINS,
                                        PARTITION_BUILTINS,  DESCRIPTOR_BUILTINS, CLASS_BUILTINS};

static const char *name_under(const Builtin *builtin, const char *prefix) {
  const char *name = after_prefix(builtin->name, prefix);
  return name && !strchr(name, '.') ? name : NULL;
}

const Builtin *find_builtin(const char *prefix, const char *name) {
  for (size_t i = 0; i < COUNT_OF(TABLES); i++)
    for (const Builtin *builtin = TABLES[i]; builtin->name; builtin++) {
      const char *own = name_under(builtin, prefix);
      if (own && same_text(own, name)) return builtin;
    }
  return NULL;
}

void list_builtins(Arena *arena, const char *prefix, Strings *names) {
  for (size_t i = 0; i < COUNT_OF(TABLES); i++)
    for (const Builtin *builtin = TABLES[i]; builtin->name; builtin++)
      if (name_under(builtin, prefix)) PUSH(arena, *names, name_under(builtin, prefix));
}

void require_thread_level(Interpreter *self, const char *name) {
  if (!self->builder.per_thread) FAIL(self, "%s is for thread code; call it from a function under @tc.thread", name);
}
