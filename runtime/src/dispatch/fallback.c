// A launch that falls back on a reference variant: a warning the first time, or in a strict bundle a refusal.
#include "dispatch/dispatch.h"

static void describe_fallback(Message *message, const Dispatch *outermost, Dispatch *dispatch, const char *verb) {
  message_add(message, "%s: this call %s the slow reference variant", outermost->bound.kernel->name, verb);
  if (dispatch != outermost) message_add(message, " of %s", dispatch->kernel->info.operator_name);
  message_add(message, ", since no other for %s can take it", dispatch->context->target->name);
  add_obstacles(message, dispatch, dispatch->variant);
  if (dispatch->variant->note && *dispatch->variant->note) message_add(message, "\n  %s", dispatch->variant->note);
}

static tilecast_status report_one(const Dispatch *outermost, Dispatch *dispatch) {
  const tilecast_bundle *bundle = dispatch->kernel->bundle;
  if (!dispatch->state->is_watched || dispatch->call->variant) return TILECAST_OK;
  Message message = {0};
  describe_fallback(&message, outermost, dispatch, bundle->strict ? "would take" : "takes");
  if (bundle->strict) return REFUSE(TILECAST_ERROR_NO_VARIANT, "%s", message.text);
  if (atomic_exchange(&dispatch->state->is_watched, false)) bundle->warn(bundle->user, message.text);
  return TILECAST_OK;
}

tilecast_status report_fallbacks(Dispatch *dispatch) {
  // Guards often leave out empty calls, and those cost nothing.
  size_t launches = 0;
  TRY(rehearse_launches(dispatch, &launches));
  if (!launches) return TILECAST_OK;
  TRY(report_one(dispatch, dispatch));
  for (size_t i = 0; i < dispatch->callees->count; i++)
    TRY(report_one(dispatch, &dispatch->callees->items[i].dispatch));
  return TILECAST_OK;
}
