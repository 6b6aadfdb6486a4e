// What a worker does: it checks and times the candidates that have no result yet, and tells its parent of each step.
#ifndef TILECAST_TUNE_MEASURE_H
#define TILECAST_TUNE_MEASURE_H

#include "tune/sweep.h"

typedef enum {
  MESSAGE_SETTING_UP, // What happens next is no candidate's fault.
  MESSAGE_STARTING,   // What happens next is this candidate's.
  MESSAGE_RESULT,
  MESSAGE_MACHINE, // `text` is the GPU's name.
  MESSAGE_ERROR,   // The worker ends with `text`.
} MessageKind;

// Small enough for a pipe to deliver it whole.
typedef struct {
  MessageKind kind;
  size_t task, workload, config;
  Status status;
  double time; // NaN if it was not timed.
  int capability, driver;
  char text[2048];
} Message;

// The text may be null.
Message with_text(Message message, const char *text);
void send_message(int pipe, Message message);
// Both sides keep their copy of the sweep current with this.
void apply_result(Arena *arena, Sweep *sweep, const Message *message);
// The results that this shard still lacks. Close winners that await more rounds count as one for each workload.
size_t pending_results(const Sweep *sweep);

// Returns when all is measured, or when the GPU cannot go on.
void measure_pending(Job *job, Sweep *sweep, Blob bundle, int pipe);

#endif
