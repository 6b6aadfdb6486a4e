// The parent's side: it starts workers, logs what they report, and blames the current candidate when one dies or
// stalls.
#include "tune/worker.h"

#include "runner/report.h"
#include "support/text.h"
#include "tune/measure.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Starting CUDA, drawing inputs and running the reference get this many times a candidate's time limit.
enum { SETUP_FACTOR = 10, SHORTEST_SETUP_SECONDS = 120 };
enum { MOST_KILLS = 3 };

typedef struct {
  int pipe; // In each process, its own end.
  pid_t process;
  void *data;
} Child;

// Returns the status of `waitpid`.
static int end_child(Child *child) {
  int status = 0;
  if (child->process <= 0) return status;
  kill(child->process, SIGKILL);
  waitpid(child->process, &status, 0);
  close(child->pipe);
  child->process = 0;
  return status;
}

static void release_child(void *child) {
  end_child(child);
}

// `body` gets the Child.
static Child *start_child(Job *job, void (*body)(Job *job, void *child), void *data) {
  int ends[2];
  if (pipe(ends)) fail(job, NOWHERE, "cannot start a worker: %s", strerror(errno));
  fflush(NULL);
  pid_t parent = getpid();
  Child *child = NEW_WITH(job->arena, Child, ends[0], fork(), data);
  if (child->process == 0) {
    // A worker must not keep the GPU busy after its sweep was killed.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent) _Exit(1);
    // What kernels print must not end up in a JSON report.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    child->pipe = ends[1];
    Job own = {arena_create()};
    if (!job_try(&own, body, child)) send_message(child->pipe, with_text((Message){MESSAGE_ERROR}, own.error));
    fflush(stdout);
    _Exit(0);
  }
  int cause = errno;
  close(ends[1]);
  if (child->process < 0) {
    close(ends[0]);
    fail(job, NOWHERE, "cannot start a worker: %s", strerror(cause));
  }
  arena_defer(job->arena, release_child, child);
  return child;
}

typedef enum { RECEIVED, STALLED, ENDED } Reception;

// With 0 seconds it waits for ever.
static Reception receive(const Child *child, double seconds, Message *message) {
  struct pollfd wanted = {child->pipe, POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&wanted, 1, seconds > 0 ? (int)(seconds * 1000) : -1)) == 0) return STALLED;
  return read(child->pipe, message, sizeof *message) == sizeof *message ? RECEIVED : ENDED;
}

static void tell_machine(Job *job, void *data) {
  const Child *child = data;
  const DeviceInfo *info = open_session(job, child->data)->info;
  Message message = {MESSAGE_MACHINE, .capability = info->capability, .driver = info->driver_version};
  send_message(child->pipe, with_text(message, info->name));
}

Machine probe_machine(Job *job, const DeviceOptions *options) {
  Child *child = start_child(job, tell_machine, (void *)options);
  Message message;
  if (receive(child, SHORTEST_SETUP_SECONDS, &message) != RECEIVED) fail(job, NOWHERE, "the device does not answer");
  if (message.kind == MESSAGE_ERROR) fail_verbatim(job, message.text);
  end_child(child);
  return (Machine){arena_string(job->arena, message.text), NULL, message.capability, message.driver};
}

typedef struct {
  Sweep *sweep;
  Log *log;
  Blob bundle;
  size_t total, done;
  int kills;
} Supervisor;

static void work(Job *job, void *data) {
  const Child *child = data;
  const Supervisor *supervisor = child->data;
  measure_pending(job, supervisor->sweep, supervisor->bundle, child->pipe);
}

static void take_result(Job *job, Supervisor *supervisor, const Message *message) {
  Sweep *sweep = supervisor->sweep;
  const Task *task = sweep->tasks.items[message->task];
  const Config *config = &task->configs.items[message->config];
  bool first = config->results[message->workload].status == STATUS_UNKNOWN;
  apply_result(job->arena, sweep, message);
  log_result(job, supervisor->log, sweep, task, config, message->workload);
  sweep->measured += first;
  supervisor->done += first;
  show_progress("tuning", supervisor->done, supervisor->total);
}

static void record_failure(Job *job, Supervisor *supervisor, Message current, Status status, const char *reason) {
  if (current.kind != MESSAGE_STARTING) fail(job, NOWHERE, "the worker failed outside any candidate: %s", reason);
  current = with_text(current, reason);
  current.status = status;
  const Task *task = supervisor->sweep->tasks.items[current.task];
  if (task->configs.items[current.config].is_default &&
      task->configs.items[current.config].candidate.variant->reference)
    fail(job, NOWHERE, "the reference of %s fails: %s", subject_title(job->arena, task->subject), reason);
  take_result(job, supervisor, &current);
}

static double time_limit_of(const Sweep *sweep, const Message *current) {
  double limit = sweep->options->device.time_limit;
  if (!limit || current->kind == MESSAGE_STARTING) return limit;
  return fmax(SETUP_FACTOR * limit, SHORTEST_SETUP_SECONDS);
}

// Follows one worker to its end.
static void supervise(Job *job, Supervisor *supervisor) {
  Child *child = start_child(job, work, supervisor);
  Message current = {MESSAGE_SETTING_UP}, message;
  Reception reception = RECEIVED;
  while ((reception = receive(child, time_limit_of(supervisor->sweep, &current), &message)) == RECEIVED &&
         message.kind != MESSAGE_ERROR) {
    if (message.kind == MESSAGE_RESULT) take_result(job, supervisor, &message);
    current = message;
  }
  int status = end_child(child);
  // No kernel sends SIGKILL: it comes from a user or from the system, and must not disqualify a candidate for good.
  if (reception == ENDED && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && current.kind != MESSAGE_RESULT) {
    if (++supervisor->kills > MOST_KILLS) fail(job, NOWHERE, "workers keep being killed; is the host out of memory?");
    return;
  }
  if (reception == RECEIVED && current.kind != MESSAGE_STARTING) fail_verbatim(job, message.text);
  if (reception == RECEIVED)
    record_failure(job, supervisor, current, STATUS_FAULT, message.text);
  else if (reception == STALLED)
    record_failure(job, supervisor, current, STATUS_HANG,
                   arena_format(job->arena, "still running after %g s", time_limit_of(supervisor->sweep, &current)));
  else if (current.kind != MESSAGE_RESULT)
    record_failure(job, supervisor, current, STATUS_FAULT,
                   arena_format(job->arena, "its process ended: %s",
                                WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited"));
}

void measure_sweep(Job *job, Sweep *sweep, Log *log, Blob bundle) {
  Supervisor supervisor = {sweep, log, bundle, pending_results(sweep)};
  while (pending_results(sweep))
    supervise(job, &supervisor);
  clear_progress();
}
