// Gathers the simulator's marks, which are by instruction, and turns them into lines of the templates.
#include "check/coverage.h"

#include "support/text.h"

#include <stdlib.h>

static TracedModule *find_module(const Coverage *coverage, uint32_t index) {
  FOR_EACH (module, coverage->modules)
    if (module->index == index) return module;
  return NULL;
}

static bool has_module(ModuleIndices modules, uint32_t index) {
  FOR_EACH (module, modules)
    if (*module == index) return true;
  return false;
}

bool add_coverage(Coverage *coverage, const Trial *trial, ModuleIndices *launched) {
  bool is_new = false;
  FOR_EACH (traced, trial->traced) {
    size_t count = sim_mark_count(traced->entry);
    if (!has_module(*launched, traced->index)) PUSH(coverage->arena, *launched, traced->index);
    if (!find_module(coverage, traced->index))
      PUSH(coverage->arena, coverage->modules,
           (TracedModule){traced->index, traced->entry, NEW_ARRAY(coverage->arena, uint8_t, count)});
    uint8_t *marks = find_module(coverage, traced->index)->marks;
    for (size_t i = 0; i < count; i++) {
      is_new |= traced->marks[i] & ~marks[i];
      marks[i] |= traced->marks[i];
    }
  }
  coverage->additions += is_new;
  return is_new;
}

// A line may stand for many instructions and loops, as it does in a function that is called twice. One is enough.
typedef struct {
  const char *file;
  uint32_t number;
  bool has[SIM_CODE_KINDS], done[SIM_CODE_KINDS];
} Line;

typedef struct {
  Arena *arena;
  VECTOR(Line) lines;
} Lines;

static void note_code(void *context, const char *file, uint32_t number, SimCodeKind kind, bool done) {
  Lines *all = context;
  size_t index = all->lines.count;
  while (index && (all->lines.items[index - 1].number != number || all->lines.items[index - 1].file != file))
    index--;
  if (!index) {
    PUSH(all->arena, all->lines, (Line){file, number});
    index = all->lines.count;
  }
  all->lines.items[index - 1].has[kind] = true;
  all->lines.items[index - 1].done[kind] |= done;
}

static int by_place(const void *left, const void *right) {
  const Line *first = left, *second = right;
  int order = strcmp(first->file, second->file);
  return order ? order : (int)first->number - (int)second->number;
}

// A load or a store whose mask was always off has not run, though its addresses were computed.
static bool is_unreached(const Line *line) {
  SimCodeKind kind = line->has[SIM_CODE_ACCESS] ? SIM_CODE_ACCESS : SIM_CODE_OTHER;
  return line->has[kind] && !line->done[kind];
}

// "route.tl:12-15, 40; scan.tl:7". A range passes over the lines that have no code.
static const char *unreached_lines(const Lines *all) {
  Text text = {all->arena};
  const char *file = NULL;
  const Line *end = all->lines.items + all->lines.count;
  for (const Line *line = all->lines.items; line < end; line++) {
    if (!is_unreached(line)) continue;
    if (line->file != file) text_format(&text, "%s%s:", file ? "; " : "", line->file);
    text_format(&text, "%s%u", line->file == file ? ", " : "", line->number);
    file = line->file;
    const Line *first = line;
    while (line + 1 < end && line[1].file == file && is_unreached(line + 1))
      line++;
    if (line > first) text_format(&text, "-%u", line->number);
  }
  return text_string(&text);
}

static void describe_module(Arena *arena, const TracedModule *module, Strings *gaps) {
  Lines all = {arena};
  sim_report_marks(module->entry, module->marks, note_code, &all);
  if (!all.lines.count) return;
  qsort(all.lines.items, all.lines.count, sizeof(Line), by_place);
  FOR_EACH (line, all.lines)
    if (line->has[SIM_CODE_LOOP] && !line->done[SIM_CODE_LOOP])
      push_unique(arena, gaps, arena_format(arena, "the loop at %s:%u never ran twice", line->file, line->number));
  const char *lines = unreached_lines(&all);
  if (*lines) push_unique(arena, gaps, arena_format(arena, "%s never ran", lines));
}

// No example's tensors overlap, and the build adds such launches by itself, with the same source as their twins.
static bool is_for_overlaps(const BundleLaunch *launch) {
  return launch->condition.text && strstr(launch->condition.text, "overlaps(");
}

Strings describe_gaps(Arena *arena, const Coverage *coverage, const Session *session, const Subject *subject,
                      const char *variant, ModuleIndices launched) {
  const BundleModule *modules = model_of_bundle(session->bundle)->modules.items;
  Strings gaps = {0};
  if (!launched.count) {
    PUSH(arena, gaps, "every example that ran was empty, and nothing was launched");
    return gaps;
  }
  FOR_EACH (index, launched)
    describe_module(arena, find_module(coverage, *index), &gaps);
  // The target in use is that of a module that has run.
  FOR_EACH (each, subject->signature->variants) {
    if (each->target != modules[launched.items[0]].target || !same_text(each->name, variant)) continue;
    FOR_EACH (launch, each->launches)
      if (!launch->is_call && !is_for_overlaps(launch) && !find_module(coverage, launch->module))
        push_unique(arena, &gaps, arena_format(arena, "a launch of %s never ran", modules[launch->module].entry));
  }
  return gaps;
}
