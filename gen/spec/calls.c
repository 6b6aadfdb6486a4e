// A variant's steps that call another operator.
#include "spec/reader.h"
#include "support/file.h"
#include "support/paths.h"
#include "support/text.h"

// An operator that is still being read is one of this call's callers.
static void refuse_cycle(Job *job, const OperatorReader *reader, const char *file, Location where) {
  const char *chain = path_name(path_folder(job->arena, file));
  size_t depth = 0;
  for (; reader->op; reader = reader->caller) {
    chain = arena_format(job->arena, "%s -> %s", reader->op->name, chain);
    if (same_text(reader->op->files.items[0], file))
      fail(job, where, "an operator cannot call itself, directly or through others: %s", chain);
    check_count(job, ++depth, MOST_CALLEES, "calls, one inside another,", where);
  }
}

// A copy of a shipped operator still finds the neighbours that it calls, as it does their files.
static const char *operator_folder(Job *job, const OperatorReader *reader, const Yaml *name) {
  const char *text = yaml_text(job, name);
  if (reader->op && after_prefix(text, "../")) {
    const char *file = resolve_path(job, reader->op, path_join(job->arena, text, "op.yaml"), name->where);
    if (probe_file(job, file)) return path_folder(job->arena, file);
  }
  return find_operator(job, text, path_folder(job->arena, name->where.source->path), reader->templates, name->where);
}

const Operator *load_operator(Job *job, OperatorReader *reader, const Yaml *name) {
  Arena *arena = job->arena;
  const char *folder = operator_folder(job, reader, name);
  const char *file = real_path(arena, path_join(arena, folder, "op.yaml"));
  FOR_EACH (known, reader->loaded) {
    if (same_text((*known)->files.items[0], file)) return *known;
  }
  refuse_cycle(job, reader, file, name->where);
  const Operator *op = read_operator_for(job, reader, folder, name->where);
  PUSH(arena, reader->loaded, op);
  return op;
}

static Definitions read_call_constants(Job *job, const Operator *op, const Operator *callee, const Yaml *with) {
  Strings names = NAMES_OF(job->arena, callee->constants);
  Definitions constants = {0};
  YamlEntries entries = yaml_entries(job, with);
  FOR_EACH (entry, entries) {
    if (FIND_NAMED(callee->arguments, entry->key->text))
      fail(job, entry->key->where, "'%s' is an argument of %s, so it belongs under 'args'", entry->key->text,
           callee->name);
    const char *name = match_name(job, entry->key->text, entry->key->where, names, callee->name, "constant");
    if (FIND_NAMED(constants, name)) fail(job, entry->key->where, "duplicate key '%s'", entry->key->text);
    PUSH(job->arena, constants, (Definition){name, entry->key->where, read_expression(job, op, entry->value)});
  }
  return constants;
}

static LaunchValue read_call_value(Job *job, const Operator *op, const char *name, YamlEntry entry) {
  static const char WHAT[] = "a view of a workspace piece";
  LaunchValue result = {name, entry.key->where, .is_view = entry.value->kind == YAML_MAP};
  const Yaml *value = entry.value;
  if (result.is_view) {
    yaml_check_keys(job, entry.value, WHAT, "value shape strides");
    value = yaml_need(job, entry.value, "value", WHAT);
    yaml_need(job, entry.value, "shape", WHAT);
    read_view_layout(job, op, entry.value, &result);
  }
  result.value = read_expression(job, op, value);
  return result;
}

static void read_call_values(Job *job, const Operator *op, Launch *step, const Yaml *args) {
  const Operator *callee = step->call->op;
  Strings names = NAMES_OF(job->arena, callee->arguments);
  YamlEntries entries = yaml_entries(job, args);
  FOR_EACH (entry, entries) {
    const char *name = match_name(job, entry->key->text, entry->key->where, names, callee->name, "argument");
    if (FIND_NAMED(step->values, name)) fail(job, entry->key->where, "duplicate key '%s'", entry->key->text);
    PUSH(job->arena, step->values, read_call_value(job, op, name, *entry));
  }
}

// The name of one of the callee's variants stands for itself, whatever else the caller means by that word.
static const Expr *read_pinned_variant(Job *job, const Operator *op, const Operator *callee, const Yaml *node) {
  FOR_EACH (variant, callee->variants) {
    if (is_word(node, variant->name))
      return constant_expression(job, (Constant){CONSTANT_STRING, .string = variant->name}, node->where);
  }
  return read_expression(job, op, node);
}

Launch read_call(Job *job, OperatorReader *reader, const Yaml *node) {
  const Operator *op = reader->op;
  yaml_check_keys(job, node, "a call", "call with args when variant settings dependent");
  const Yaml *name = yaml_find(node, "call");
  Call *call = NEW_WITH(job->arena, Call, load_operator(job, reader, name));
  Launch step = {name->where, .call = call};
  call->constants = read_call_constants(job, op, call->op, yaml_find(node, "with"));
  read_call_values(job, op, &step, yaml_find(node, "args"));
  call->variant = read_pinned_variant(job, op, call->op, yaml_find(node, "variant"));
  YamlEntries settings = yaml_entries(job, yaml_find(node, "settings"));
  FOR_EACH (entry, settings) {
    if (!call->variant)
      fail(job, entry->key->where, "'settings' are those of one variant, so the call needs 'variant'");
    PUSH(job->arena, call->settings, read_definition(job, op, *entry));
  }
  step.when = read_key(job, op, node, "when");
  step.dependent = read_key(job, op, node, "dependent");
  return step;
}
