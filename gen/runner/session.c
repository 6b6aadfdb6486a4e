// Opens a device and a bundle, and ties their resources to an arena.
#include "runner/session.h"

#include "support/target.h"
#include "support/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void require(Job *job, tilecast_status status) {
  if (status != TILECAST_OK) fail(job, NOWHERE, "%s", tilecast_last_error());
}

static void close_bundle(void *bundle) {
  tilecast_close(bundle);
}

void keep_bundle(Arena *arena, tilecast_bundle *bundle) {
  arena_defer(arena, close_bundle, bundle);
}

static void close_session(void *data) {
  Session *session = data;
  if (session->broken) return;
  tilecast_close(session->bundle);
  if (session->stream) device_stream_destroy(session->device, session->stream);
  device_close(session->device);
}

static void print_from_kernel(void *user, const char *text) {
  (void)user;
  fputs(text, stdout);
}

Session *open_session(Job *job, const DeviceOptions *options) {
  Session *session = NEW(job->arena, Session);
  session->arena = job->arena;
  session->options = *options;
  arena_defer(job->arena, close_session, session);
  if (options->kind == DEVICE_CUDA || (options->kind == DEVICE_ANY && device_count_cuda() > 0)) {
    require(job, device_open_cuda(options->ordinal, &session->device));
  } else {
    // Unless a model is named, the simulated GPU is one of the target's own kind.
    bool follows_target = options->target && !options->gpu;
    int capability = follows_target ? find_target(job, options->target, NOWHERE)->capability : 0;
    tilecast_simulator_options simulator = {sizeof simulator,           options->seed,
                                            options->instruction_limit, capability,
                                            .print = print_from_kernel, .gpu = options->gpu};
    require(job, device_open_simulator(&simulator, &session->device));
  }
  session->info = device_info(session->device);
  require(job, device_stream_create(session->device, &session->stream));
  return session;
}

static void print_warning(void *user, const char *text) {
  (void)user;
  fprintf(stderr, "warning: %s\n", text);
}

// Loading lazily spares a sweep the code that it has already measured, and blames a failure on the right variant.
static tilecast_options bundle_options(const Session *session) {
  return (tilecast_options){sizeof(tilecast_options), session->info->simulator, session->options.target,
                            TILECAST_OPEN_LAZY, print_warning};
}

tilecast_status load_bundle_file(Session *session, const char *path) {
  tilecast_options options = bundle_options(session);
  return tilecast_open(path, &options, &session->bundle);
}

void load_bundle(Job *job, Session *session, Blob bundle) {
  tilecast_options options = bundle_options(session);
  require(job, tilecast_open_memory(bundle.data, bundle.size, &options, &session->bundle));
}

const tilecast_kernel *session_kernel(Job *job, const Session *session, const char *name) {
  const tilecast_kernel *kernel = NULL;
  require(job, tilecast_find_kernel(session->bundle, name, &kernel));
  return kernel;
}

typedef struct {
  Session *session;
  void *memory;
} Allocation;

static void release_allocation(void *data) {
  Allocation *allocation = data;
  if (!allocation->session->broken) device_free(allocation->session->device, allocation->memory);
}

char *session_allocate(Job *job, Session *session, size_t bytes) {
  Allocation *allocation = NEW(job->arena, Allocation);
  allocation->session = session;
  require(job, device_allocate(session->device, bytes, &allocation->memory));
  arena_defer(job->arena, release_allocation, allocation);
  return allocation->memory;
}

tilecast_status session_wait(Session *session) {
  double deadline = seconds_now() + session->options.time_limit;
  tilecast_status status = TILECAST_OK;
  for (bool idle = !session->options.time_limit; !idle && !status;) {
    status = device_stream_idle(session->device, session->stream, &idle);
    if (!status && !idle && seconds_now() > deadline) status = TILECAST_ERROR_LIMIT;
  }
  if (!status) status = device_synchronize(session->device);
  session->broken |= status && !is_simulated(session);
  return status;
}

Subjects session_subjects(Job *job, const Session *session, Strings names) {
  FOR_EACH (name, names)
    session_kernel(job, session, *name);
  Subjects subjects = {0};
  FOR_EACH (kernel, model_of_bundle(session->bundle)->kernels) {
    if (kernel->hidden || (names.count && find_name(names, kernel->name) < 0)) continue;
    for (size_t i = 0; i < kernel->specialisations.count; i++)
      PUSH(job->arena, subjects, decode_subject(job, kernel, i));
  }
  FOR_EACH (subject, subjects)
    if (session->folder) (*subject)->folder = session->folder;
  return subjects;
}
