// What a traced launch leaves behind: the lines and loops that it ran, and its first read of unwritten scratch memory.
#include "sim/check/global.h"

#include <string.h>

// Scratch memory

enum { WIDEST_OF_A_THREAD = 16 };

void sim_trace_access(Warp *warp, const uint8_t *host, uint32_t size, bool reads, bool writes) {
  SimScratch *scratch = warp->machine->launch->scratch;
  size_t offset = (uintptr_t)host - (uintptr_t)scratch->base;
  if (offset >= scratch->size || size > scratch->size - offset) return;
  bool by_thread = size <= WIDEST_OF_A_THREAD;
  bool is_first = by_thread ? !scratch->by_thread : !scratch->first_read[0];
  const uint8_t *unwritten = reads && is_first ? memchr(scratch->written + offset, 0, size) : NULL;
  if (unwritten) {
    const SimEntry *entry = warp->machine->entry;
    const uint8_t *byte = host + (unwritten - (scratch->written + offset));
    const SimRegion *region = sim_region_at(warp->machine->launch, byte);
    SimResult words = {SIM_OK};
    sim_say_origin(&words, entry->module, &entry->origins[warp->op - entry->ops]);
    sim_say(&words, " reads byte %zu of the workspace '%s', which nothing wrote",
            (size_t)(byte - (const uint8_t *)region->base), region->name);
    memcpy(scratch->first_read, words.message, sizeof words.message);
    scratch->by_thread = by_thread;
  }
  if (writes) memset(scratch->written + offset, 1, size);
}

// Lines and loops

size_t sim_mark_count(const SimEntry *entry) {
  return entry->op_count;
}

static const char *file_of(const SimEntry *entry, SourcePoint point) {
  for (size_t i = 0; point.line && i < entry->module->files.count; i++)
    if (entry->module->files.items[i].number == point.file) return entry->module->files.items[i].path;
  return NULL;
}

static bool is_global_access(const Op *op) {
  return op->space == SPACE_GLOBAL && op->flow == FLOW_PLAIN && op->slots > 2;
}

// The op at which the loop begins that `latch` ends, or null. A loop may also fall through into its beginning.
static const Op *header_of(const SimEntry *entry, const Op *latch) {
  if (latch->flow == FLOW_BRANCH && entry->ops[latch->operands[0]].rank <= latch->rank)
    return &entry->ops[latch->operands[0]];
  bool falls_through = latch + 1 < entry->ops + entry->op_count && (latch->flow < FLOW_BRANCH || latch->guarded);
  return falls_through && latch[1].joins && latch[1].rank < latch->rank ? latch + 1 : NULL;
}

// The loop's last conditional branch, which has the line of its `for` or `while`. Null for a wait on an mbarrier, which
// may well succeed at once.
static const Op *test_of(const SimEntry *entry, const Op *header, const Op *latch) {
  if (header->flow == FLOW_POLL && latch->rank - header->rank <= 2) return NULL;
  if (latch->flow == FLOW_BRANCH && latch->guarded) return latch;
  const Op *test = NULL;
  for (const Op *op = entry->ops; op < entry->ops + entry->op_count; op++) {
    bool is_inside = op->rank >= header->rank && op->rank <= latch->rank;
    if (is_inside && op->flow == FLOW_BRANCH && op->guarded && (!test || op->rank > test->rank)) test = op;
  }
  return test;
}

void sim_report_marks(const SimEntry *entry, const uint8_t *marks, SimMarkReport *report, void *context) {
  for (const Op *op = entry->ops; op < entry->ops + entry->op_count; op++) {
    SourcePoint point = entry->origins[op - entry->ops].point;
    if (file_of(entry, point) && op->flow < FLOW_BRANCH)
      report(context, file_of(entry, point), point.line, is_global_access(op) ? SIM_CODE_ACCESS : SIM_CODE_OTHER,
             marks[op - entry->ops] & SIM_MARK_RAN);
    const Op *header = header_of(entry, op);
    const Op *test = header && marks[header - entry->ops] ? test_of(entry, header, op) : NULL;
    if (!test) continue;
    point = entry->origins[test - entry->ops].point;
    if (file_of(entry, point))
      report(context, file_of(entry, point), point.line, SIM_CODE_LOOP, marks[header - entry->ops] & SIM_MARK_REPEATED);
  }
}
