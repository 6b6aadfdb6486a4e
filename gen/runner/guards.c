// Asks the runtime whether it takes an example, and which variants could serve it. Nothing runs.
#include "runner/trial.h"

typedef struct {
  Arena *arena;
  Eligibilities variants;
} Answers;

// Tuned variants may share a name, and then their code.
static void note_verdict(void *user, const tilecast_verdict *verdict) {
  Answers *answers = user;
  Eligibility *known = FIND_NAMED(answers->variants, verdict->variant);
  if (known) {
    known->holds |= verdict->holds != 0;
    known->chosen |= verdict->chosen != 0;
    return;
  }
  PUSH(answers->arena, answers->variants,
       (Eligibility){arena_string(answers->arena, verdict->variant), verdict->holds, verdict->chosen});
}

const char *query_guards(Job *job, const Session *session, Example *example, Eligibilities *variants) {
  const tilecast_kernel *kernel = session_kernel(job, session, example->subject->kernel_name);
  *variants = (Eligibilities){0};
  const char *refusal = place_example(job, example, kernel, session->info->location);
  if (refusal) return refusal;
  tilecast_call call = example_call(job->arena, example, session->info->location, NULL);
  tilecast_choice choice = {sizeof choice};
  tilecast_status status = tilecast_choose(kernel, &call, &choice);
  if (status != TILECAST_ERROR_ARGUMENT && status != TILECAST_ERROR_NO_VARIANT) require(job, status);
  if (status == TILECAST_OK && choice.specialisation != example->subject->specialisation) return NULL;
  if (status != TILECAST_OK) refusal = arena_string(job->arena, tilecast_last_error());
  Answers answers = {job->arena};
  status = tilecast_explain(kernel, &call, note_verdict, &answers);
  if (!refusal) require(job, status);
  *variants = answers.variants;
  return refusal;
}
