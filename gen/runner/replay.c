// Matches a file's tensors to a kernel, and turns results back into a file's tensors.
#include "runner/replay.h"

#include "support/text.h"

const char *recorded_kernel(Job *job, const Session *session, const TensorFile *file, Strings kernels) {
  if (kernels.count == 1) return kernels.items[0];
  const StoredNote *note = FIND_NAMED(file->notes, KERNEL_NOTE);
  if (note) return note->value;
  if (tilecast_kernel_count(session->bundle) != 1)
    fail(job, NOWHERE, "%s does not name its kernel; give one with --kernel", file->path);
  return tilecast_describe_kernel(tilecast_kernel_at(session->bundle, 0))->name;
}

Example *recorded_example(Job *job, const Session *session, const char *kernel, const TensorFile *file,
                          Strings assignments, Eligibilities *variants) {
  Subjects subjects = session_subjects(job, session, (Strings){&kernel, 1});
  const char *refusal = NULL;
  FOR_EACH (subject, subjects) {
    Example *example = example_of_file(job, *subject, file, assignments);
    const char *reason = query_guards(job, session, example, variants);
    if (variants->count && !reason) return example;
    if (!refusal) refusal = reason;
  }
  fail(job, NOWHERE, "%s: %s", file->path, refusal ? refusal : "no specialisation takes these tensors");
}

// A file's tensors are contiguous, whatever their layout was in the call.
static StoredTensor stored_operand(Arena *arena, const Operand *operand, const char *data) {
  size_t width = operand_width(operand);
  StoredTensor stored = {operand->name, operand->dtype, operand->rank, .data = data, .size = operand->count * width};
  memcpy(stored.shape, operand->shape, sizeof stored.shape);
  if (is_contiguous(operand)) return stored;
  char *packed = arena_allocate(arena, operand->count, width);
  pack_operand(operand, data, packed);
  stored.data = packed;
  return stored;
}

TensorFile collect_results(Trial *trial) {
  TensorFile file = {0};
  const char *slab = download_actual(trial);
  FOR_EACH (operand, trial->example->operands)
    if (operand->role != TILECAST_IN)
      PUSH(trial->job->arena, file.tensors, stored_operand(trial->job->arena, operand, slab + operand->start));
  return file;
}

TensorFile collect_recording(Trial *trial) {
  Arena *arena = trial->job->arena;
  const Example *example = trial->example;
  TensorFile file = collect_results(trial);
  FOR_EACH (result, file.tensors)
    result->name = arena_format(arena, EXPECTED_PREFIX "%s", result->name);
  FOR_EACH (operand, example->operands)
    if (operand->role != TILECAST_OUT) PUSH(arena, file.tensors, *operand->stored);
  FOR_EACH (note, example->file->notes)
    if (after_prefix(note->name, LAYOUT_PREFIX)) PUSH(arena, file.notes, *note);
  PUSH(arena, file.notes, (StoredNote){KERNEL_NOTE, example->subject->kernel_name});
  for (size_t i = 0; i < example->subject->signature->arguments.count; i++) {
    tilecast_value scalar = example->scalars[i];
    if (scalar.kind == TILECAST_ABSENT) continue;
    const char *text = scalar.kind == TILECAST_REAL ? real_text(arena, scalar.real)
                                                    : arena_format(arena, "%lld", (long long)scalar.integer);
    PUSH(arena, file.notes, (StoredNote){argument_at(example, i)->name, text});
  }
  return file;
}
