// Starts a Python interpreter on templates/_tools/functions.py, and exchanges tensors with it.
//
// A request and its reply are each one line of JSON on a socket. The tensors lie densely in a memory file that both
// processes map.
#include "runner/python.h"

#include "spec/spec.h"
#include "support/file.h"
#include "support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TENSOR_ALIGNMENT = 64 };

struct Python {
  const char *program;
  pid_t process; // 0 once it has ended.
  int socket, memory;
};

// The process

static void stop_python(void *data) {
  Python *python = data;
  close(python->socket);
  close(python->memory);
  if (!python->process) return;
  kill(python->process, SIGKILL);
  waitpid(python->process, NULL, 0);
}

static Python *start_python(Job *job, Arena *arena) {
  const char *chosen = getenv("TILECAST_PYTHON");
  const char *script = path_join(job->arena, templates_folder(job), "_tools/functions.py");
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    fail(job, NOWHERE, "cannot make a socket for Python: %s", strerror(errno));
  Python *python = NEW_WITH(arena, Python, chosen && *chosen ? chosen : "python3", .socket = ends[0],
                            .memory = memfd_create("tensors", 0));
  arena_defer(arena, stop_python, python);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // What the function prints must not end up in a JSON report.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  fcntl(ends[1], F_SETFD, 0);
  const char *const words[] = {python->program,
                               "-u",
                               script,
                               arena_format(job->arena, "%d", ends[1]),
                               arena_format(job->arena, "%d", python->memory),
                               NULL};
  pid_t process = 0;
  int cause = posix_spawnp(&process, words[0], &actions, NULL, (char *const *)words, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  fcntl(python->memory, F_SETFD, FD_CLOEXEC);
  if (cause)
    fail(job, NOWHERE, "the operator has a Python function, but %s cannot run: %s; set TILECAST_PYTHON to a Python",
         python->program, strerror(cause));
  python->process = process;
  return python;
}

static _Noreturn void fail_ended(Job *job, Python *python, const PythonFunction *function) {
  int status = 0;
  waitpid(python->process, &status, 0);
  python->process = 0;
  const char *how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                        : arena_format(job->arena, "exit status %d", WEXITSTATUS(status));
  fail(job, NOWHERE, "%s ended while it ran %s:%s (%s)", python->program, function->file, function->name, how);
}

static const json_t *exchange(Job *job, Python *python, const PythonFunction *function, const json_t *request) {
  const char *line = arena_format(job->arena, "%s\n", json_to_text(job->arena, request, JSON_COMPACT));
  fflush(stdout);
  while (*line) {
    ssize_t sent = TEMP_FAILURE_RETRY(send(python->socket, line, strlen(line), MSG_NOSIGNAL));
    if (sent < 0) fail_ended(job, python, function);
    line += sent;
  }
  Text reply = {job->arena};
  while (!reply.size || reply.data[reply.size - 1] != '\n') {
    char piece[BUFSIZ];
    ssize_t received = TEMP_FAILURE_RETRY(read(python->socket, piece, sizeof piece));
    if (received <= 0) fail_ended(job, python, function);
    text_write(&reply, piece, (size_t)received);
  }
  return json_keep(job->arena, json_loads(reply.data, 0, NULL));
}

// The request

// JSON has no infinity, so a float travels as text.
static json_t *real_json(Arena *arena, double real) {
  return json_pack("{ss}", "real", arena_format(arena, "%.17g", real));
}

static json_t *constant_json(Arena *arena, Constant constant) {
  switch (constant.kind) {
  case CONSTANT_BOOL: return json_boolean(constant.integer);
  case CONSTANT_INTEGER: return json_integer(constant.integer);
  case CONSTANT_FLOAT: return real_json(arena, constant.real);
  case CONSTANT_STRING: return json_any_text(constant.string);
  case CONSTANT_DTYPE: return json_pack("{ss}", "dtype", DTYPE_TABLE[constant.dtype].framework);
  default: return json_null();
  }
}

static json_t *scalar_json(Arena *arena, const BundleArgument *argument, tilecast_value given) {
  if (argument->presence == TILECAST_UNUSED) return json_null();
  if (argument->kind == TILECAST_REAL) return real_json(arena, given.kind ? given.real : argument->default_real);
  int64_t integer = given.kind ? given.integer : argument->default_integer;
  return argument->dtype.code == TILECAST_BOOL ? json_boolean(integer) : json_integer(integer);
}

static void add_scope(Arena *arena, json_t *values, const ExprScope *scope) {
  if (scope->parent) add_scope(arena, values, scope->parent);
  FOR_EACH (symbol, scope->symbols)
    json_object_set_new(values, symbol->name, constant_json(arena, symbol->constant));
}

// Everything that has a name and is no tensor. A tensor's name has null, for where it is absent.
static json_t *values_json(Arena *arena, const Example *example) {
  const BundleSpecialisation *signature = example->subject->signature;
  json_t *values = json_pack("{sI}", SEED_ARGUMENT, (json_int_t)example->seed);
  add_scope(arena, values, example->scope);
  FOR_EACH (operand, example->operands)
    for (size_t i = 0; i < signature->dimensions.count; i++) {
      int axis = axis_of_dimension(argument_at(example, operand->argument), i);
      if (axis >= 0)
        json_object_set_new(values, signature->dimensions.items[i].name, json_integer(operand->shape[axis]));
    }
  for (size_t i = 0; i < signature->arguments.count; i++) {
    const BundleArgument *argument = argument_at(example, i);
    json_t *value = is_scalar_kind(argument->kind) ? scalar_json(arena, argument, example->scalars[i]) : json_null();
    json_object_set_new(values, argument->name, value);
  }
  return values;
}

static json_t *tensor_json(const Example *example, const Operand *operand, size_t offset) {
  static const char *const ROLES[] = {[TILECAST_IN] = "in", [TILECAST_OUT] = "out", [TILECAST_IN_PLACE] = "in_place"};
  const BundleArgument *argument = argument_at(example, operand->argument);
  const DTypeInfo *dtype = find_dtype_info(operand->dtype);
  json_t *shape = json_array();
  for (int axis = 0; axis < operand->rank; axis++)
    json_array_append_new(shape, json_integer(operand->shape[axis]));
  return json_pack("{ss sI sb ss ss? so sI sI}", "name", argument->name, "position", (json_int_t)operand->argument,
                   "is_item", argument->kind == TILECAST_LIST, "role", ROLES[operand->role], "dtype",
                   dtype ? dtype->framework : NULL, "shape", shape, "offset", (json_int_t)offset, "bytes",
                   (json_int_t)dense_bytes(operand));
}

// Tensors

typedef struct {
  char *bytes;
  size_t size;
} Mapping;

static void unmap(void *data) {
  const Mapping *mapping = data;
  munmap(mapping->bytes, mapping->size);
}

// It goes with the job's arena. The file never shrinks, since a function may keep a tensor that lies in it.
static char *map_memory(Job *job, const Python *python, size_t size) {
  bool has_room = lseek(python->memory, 0, SEEK_END) >= (off_t)size || ftruncate(python->memory, (off_t)size) == 0;
  char *bytes = has_room ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, python->memory, 0) : MAP_FAILED;
  if (bytes == MAP_FAILED) fail(job, NOWHERE, "cannot share %zu bytes with Python: %s", size, strerror(errno));
  arena_defer(job->arena, unmap, NEW_WITH(job->arena, Mapping, bytes, size));
  return bytes;
}

// Where each operand lies in the memory file, and then where the last one ends.
static size_t *dense_offsets(Arena *arena, const Example *example) {
  size_t *offsets = NEW_ARRAY(arena, size_t, example->operands.count + 1);
  for (size_t i = 0; i < example->operands.count; i++)
    offsets[i + 1] = offsets[i] + (dense_bytes(&example->operands.items[i]) / TENSOR_ALIGNMENT + 1) * TENSOR_ALIGNMENT;
  return offsets;
}

static Outcome call_python(Trial *trial, const PythonFunction *function, bool prepares) {
  Job *job = trial->job;
  Session *session = trial->session;
  const Example *example = trial->example;
  if (!session->python || !session->python->process) session->python = start_python(job, session->arena);
  const size_t *offsets = dense_offsets(job->arena, example);
  size_t size = offsets[example->operands.count] + TENSOR_ALIGNMENT;
  char *memory = map_memory(job, session->python, size);
  char *results = prepares ? trial->initial : trial->actual;

  json_t *tensors = json_array();
  const char *folder = path_join(job->arena, example->subject->folder, example->subject->op);
  json_t *request = json_keep(
      job->arena, json_pack("{ss so so ss sb si sI so so}", "library", function->library, "path",
                            json_any_text(path_join(job->arena, folder, function->file)), "source",
                            json_any_text(function->source), "function", function->name, "prepares", prepares, "gpu",
                            is_simulated(session) ? -1 : session->options.ordinal, "bytes", (json_int_t)size, "values",
                            values_json(job->arena, example), "tensors", tensors));
  for (size_t i = 0; i < example->operands.count; i++) {
    const Operand *operand = &example->operands.items[i];
    json_array_append_new(tensors, tensor_json(example, operand, offsets[i]));
    download_operand(trial, operand, operand->role == TILECAST_IN ? trial->inputs : results, memory + offsets[i]);
  }

  const json_t *reply = exchange(job, session->python, function, request);
  if (*json_text_at(reply, "mistake")) fail(job, NOWHERE, "%s", json_text_at(reply, "mistake"));
  trial->has_raised = *json_text_at(reply, "raised");
  if (trial->has_raised) return (Outcome){STATUS_FAULT, json_text_at(reply, "raised")};
  trial->reference_sets_all = !prepares && json_is_true(json_object_get(reply, "sets_all"));
  for (size_t i = 0; i < example->operands.count; i++) {
    const Operand *operand = &example->operands.items[i];
    if (operand->role == (prepares ? TILECAST_OUT : TILECAST_IN)) continue;
    upload_operand(trial, operand, operand->role == TILECAST_IN ? trial->inputs : results, memory + offsets[i],
                   operand->count);
  }
  return (Outcome){STATUS_OK};
}

// Libraries refuse many reductions and reshapes of empty tensors, and without results there is nothing to ask.
static bool has_results(const Example *example) {
  FOR_EACH (operand, example->operands)
    if (operand->role != TILECAST_IN && operand->count) return true;
  return false;
}

Outcome call_python_reference(Trial *trial) {
  if (!has_results(trial->example)) return (Outcome){STATUS_OK};
  return call_python(trial, trial->example->subject->python_reference, false);
}

Outcome call_python_preparer(Trial *trial, const PythonFunction *function) {
  return call_python(trial, function, true);
}
