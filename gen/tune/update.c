// Writes a sweep's results into a tuning file, and carries over the file's other entries and all of its comments.
#include "spec/comments.h"
#include "support/file.h"
#include "support/text.h"
#include "tune/tuning_file.h"

#define HEADING "# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold."
#define SIMULATOR_HEADING \
  "# Ranked by the simulator's instruction counts. These are no GPU timings, and no GPU uses them."

typedef struct {
  Tuning tuning;
  Strings first_comments, last_comments;
} Document;

// Comments

// A part of the file that a comment can belong to.
typedef struct {
  int line;
  Remarks *remarks;
} Part;
typedef VECTOR(Part) Parts;

static Parts list_parts(Arena *arena, const Tuning *tuning) {
  Parts parts = {0};
  FOR_EACH (kernel, tuning->kernels) {
    PUSH(arena, parts, (Part){kernel->where.line, &kernel->remarks});
    FOR_EACH (rule, kernel->rules)
      PUSH(arena, parts, (Part){rule->where.line, &rule->remarks});
    FOR_EACH (rule, kernel->rejections)
      PUSH(arena, parts, (Part){rule->where.line, &rule->remarks});
  }
  return parts;
}

// A comment on a line of its own belongs to the next part, and any other to the part that began last.
static Strings *place_of(Parts parts, const Comment *comment) {
  const Part *before = NULL, *after = NULL;
  FOR_EACH (part, parts) {
    if (part->line <= comment->line && (!before || part->line >= before->line)) before = part;
    if (part->line > comment->line && (!after || part->line < after->line)) after = part;
  }
  if (comment->trails && before) return &before->remarks->beside;
  return after ? &after->remarks->above : NULL;
}

static Document read_document(Job *job, const char *path) {
  const Yaml *root = yaml_read(job, path, NOWHERE);
  Document document = {parse_tuning(job, root)};
  int last_key_line = 0;
  FOR_EACH (entry, root->entries)
    if (is_word(entry->key, "kernels")) last_key_line = entry->key->where.line;
  Parts parts = list_parts(job->arena, &document.tuning);
  Comments comments = yaml_comments(job, root->where.source);
  FOR_EACH (comment, comments) {
    if (same_text(comment->text, HEADING) || same_text(comment->text, SIMULATOR_HEADING)) continue;
    Strings *place = comment->line <= last_key_line ? &document.first_comments : place_of(parts, comment);
    if (!place) place = &document.last_comments;
    PUSH(job->arena, *place, comment->text);
  }
  return document;
}

static void move_remarks(Arena *arena, Remarks from, Strings *to) {
  PUSH_ALL(arena, *to, from.above);
  PUSH_ALL(arena, *to, from.beside);
}

// Text

static const char *quoted_expression(Job *job, const Expr *expression) {
  return yaml_quote(job->arena, expression_text(job->arena, expression));
}

// "variant: batch, sweep: {warps: 4}"
static const char *candidate_text(Job *job, const TuningRule *rule) {
  Text text = {job->arena};
  text_format(&text, "variant: %s", rule->variant);
  FOR_EACH (setting, rule->settings) {
    const char *value = setting->value.kind == CONSTANT_STRING
                            ? quoted_expression(job, constant_expression(job, setting->value, NOWHERE))
                            : constant_text(job->arena, setting->value);
    text_format(&text, "%s%s: %s", setting == rule->settings.items ? ", sweep: {" : ", ", setting->name, value);
  }
  if (rule->settings.count) text_append(&text, "}");
  return text.data;
}

static void write_comments(Text *text, const char *indent, Strings comments) {
  FOR_EACH (comment, comments)
    text_format(text, "%s%s\n", indent, *comment);
}

static void end_line(Text *text, Remarks remarks) {
  FOR_EACH (comment, remarks.beside)
    text_format(text, "  %s", *comment);
  text_append(text, "\n");
}

static void write_rule(Job *job, Text *text, const TuningRule *rule) {
  write_comments(text, "      ", rule->remarks.above);
  text_append(text, "      - {");
  if (rule->when) text_format(text, "when: %s, ", quoted_expression(job, rule->when));
  text_append(text, candidate_text(job, rule));
  if (rule->source) text_format(text, ", source: %s", yaml_quote(job->arena, rule->source));
  if (rule->reference) text_format(text, ", reference: %s", yaml_quote(job->arena, rule->reference));
  if (rule->reason) text_format(text, ", reason: %s", yaml_quote(job->arena, rule->reason));
  text_append(text, "}");
  end_line(text, rule->remarks);
}

static void write_kernel(Job *job, Text *text, const TunedKernel *kernel) {
  write_comments(text, "  ", kernel->remarks.above);
  text_format(text, "  - kernel: %s", yaml_quote(job->arena, kernel->kernel));
  end_line(text, kernel->remarks);
  if (*kernel->specialisation)
    text_format(text, "    specialisation: %s\n", yaml_quote(job->arena, kernel->specialisation));
  text_append(text, kernel->rules.count ? "    rules:\n" : "    rules: []\n");
  FOR_EACH (rule, kernel->rules)
    write_rule(job, text, rule);
  if (kernel->rejections.count) text_append(text, "    rejected:\n");
  FOR_EACH (rule, kernel->rejections)
    write_rule(job, text, rule);
}

static void write_document(Job *job, const char *path, const Document *document) {
  Machine machine = document->tuning.machine;
  int version = 1;
  FOR_EACH (kernel, document->tuning.kernels)
    if (kernel->rejections.count) version = TUNING_VERSION;
  Text text = {job->arena};
  text_append(&text, HEADING "\n");
  if (is_simulator(machine)) text_append(&text, SIMULATOR_HEADING "\n");
  write_comments(&text, "", document->first_comments);
  text_format(&text, "version: %d\ngpu: %s\ncapability: %d\ndriver: %d\ntarget: %s\nkernels:\n", version,
              yaml_quote(job->arena, machine.gpu), machine.capability, machine.driver, machine.target);
  FOR_EACH (kernel, document->tuning.kernels)
    write_kernel(job, &text, kernel);
  write_comments(&text, "", document->last_comments);
  write_file(job, path, text.data, text.size);
}

// Merging

// A comment follows its candidate into the new rules, or else joins the `orphans`.
static void pass_on_remarks(Job *job, TuningRules old, TuningRules fresh, Strings *orphans) {
  FOR_EACH (rule, old) {
    if (!rule->remarks.above.count && !rule->remarks.beside.count) continue;
    TuningRule *successor = NULL;
    FOR_EACH (other, fresh) {
      bool is_free = !other->remarks.above.count && !other->remarks.beside.count;
      if (!successor && is_free && same_text(candidate_text(job, rule), candidate_text(job, other))) successor = other;
    }
    if (successor)
      successor->remarks = rule->remarks;
    else
      move_remarks(job->arena, rule->remarks, orphans);
  }
}

static void replace_entry(Job *job, const TunedKernel *old, TunedKernel *fresh) {
  PUSH_ALL(job->arena, fresh->remarks.above, old->remarks.above);
  PUSH_ALL(job->arena, fresh->remarks.beside, old->remarks.beside);
  pass_on_remarks(job, old->rejections, fresh->rejections, &fresh->remarks.above);
  if (fresh->rules.count)
    pass_on_remarks(job, old->rules, fresh->rules, &fresh->remarks.above);
  else
    fresh->rules = old->rules;
}

static TunedKernel *find_successor(TunedKernels kernels, const TunedKernel *old) {
  FOR_EACH (kernel, kernels)
    if (same_text(kernel->kernel, old->kernel) && same_text(kernel->specialisation, old->specialisation)) return kernel;
  return NULL;
}

// An entry that the spec has no use for loses its rules. Its rejections hold under any name, and stay.
static void drop_rules(Job *job, TunedKernel *kernel, Strings *orphans) {
  if (!kernel->rejections.count) move_remarks(job->arena, kernel->remarks, orphans);
  pass_on_remarks(job, kernel->rules, (TuningRules){0}, orphans);
  kernel->rules.count = 0;
}

void update_tuning_file(Job *job, const Plan *plan, const Tuning *tuning) {
  const char *path = tuning_path(job->arena, plan->spec->path, tuning->machine);
  Document document = is_file(path) ? read_document(job, path) : (Document){0};
  TunedKernels old = document.tuning.kernels, merged = {0};
  FOR_EACH (kernel, old) {
    TunedKernel *successor = find_successor(tuning->kernels, kernel);
    if (successor) replace_entry(job, kernel, successor);
  }
  FOR_EACH (kernel, old) {
    const TunedKernel *successor = find_successor(tuning->kernels, kernel);
    if (successor && !find_successor(merged, kernel)) PUSH(job->arena, merged, *successor);
    if (successor) continue;
    bool obsolete = is_obsolete(plan, kernel);
    if (obsolete) drop_rules(job, kernel, &document.last_comments);
    if (!obsolete || kernel->rejections.count) PUSH(job->arena, merged, *kernel);
  }
  FOR_EACH (kernel, tuning->kernels)
    if (!find_successor(merged, kernel)) PUSH(job->arena, merged, *kernel);
  document.tuning = (Tuning){tuning->machine, merged};
  write_document(job, path, &document);
}
