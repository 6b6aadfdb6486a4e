// Recognises a model's family by its model_type, its architectures or the keys that only its configs have.
#include "init/family.h"

#include <ctype.h>

// Qwen3MoeForCausalLM and qwen3_moe both give qwen3moe.
static const char *plain_name(Arena *arena, const char *name) {
  Text plain = {arena};
  for (const char *each = name; *each; each++) {
    if (each != name && strncmp(each, "For", 3) == 0 && isupper((unsigned char)each[3])) break;
    if (*each != '_' && *each != '-') text_format(&plain, "%c", tolower((unsigned char)*each));
  }
  return text_string(&plain);
}

static Family find_by_name(Job *job, YamlList families, const char *key, const Yaml *names) {
  YamlList items = yaml_items(job, names);
  FOR_EACH (name, items) {
    const char *wanted = plain_name(job->arena, yaml_text(job, *name));
    FOR_EACH (family, families) {
      YamlList members = yaml_items(job, yaml_find(*family, "names"));
      FOR_EACH (member, members) {
        if (same_text(plain_name(job->arena, yaml_text(job, *member)), wanted))
          return (Family){*family, arena_format(job->arena, "%s %s", key, (*name)->text)};
      }
    }
  }
  return (Family){0};
}

static Family find_by_marks(Job *job, YamlList families, const Yaml *root) {
  FOR_EACH (family, families) {
    YamlList marks = yaml_items(job, yaml_find(*family, "marks"));
    Strings present = {0};
    FOR_EACH (mark, marks) {
      if (yaml_find(root, yaml_text(job, *mark))) PUSH(job->arena, present, (*mark)->text);
    }
    if (marks.count && present.count == marks.count)
      return (Family){*family, arena_format(job->arena, "the format with %s", join_text(job->arena, present, ", "))};
  }
  return (Family){0};
}

Families find_families(ConfigKeys *keys, YamlList families) {
  Job *job = keys->job;
  const Yaml *setting = find_setting(keys, "model_type");
  if (setting) {
    Family named = find_by_name(job, families, "model_type", setting);
    if (!named.rules) fail(job, setting->where, "families.yaml has no family named '%s'", setting->text);
    mark_understood(keys, setting);
    return (Families){named};
  }
  // The outermost name decides, since a text_config may borrow the type of an older model.
  FOR_EACH (section, keys->sections) {
    Family by_type = find_by_name(job, families, "model_type", yaml_find(*section, "model_type"));
    Family by_class = find_by_name(job, families, "architecture", yaml_find(*section, "architectures"));
    if (by_type.rules && by_class.rules != by_type.rules) return (Families){by_type, by_class};
    if (by_class.rules) return (Families){by_type.rules ? by_type : by_class};
  }
  const Yaml *root = keys->sections.items[0];
  if (yaml_find(root, "model_type") || yaml_find(root, "architectures")) return (Families){0};
  return (Families){find_by_marks(job, families, root)};
}
