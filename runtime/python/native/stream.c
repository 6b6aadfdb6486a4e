// Finds a launch's stream: `stream=`, or else the one that the libraries of all its tensors are working on.
#include "native.h"

#define ADVICE "pass 'stream', and order that stream with the work on each tensor"

bool read_given_stream(Call *call) {
  PyObject *given = call->objects[KEYWORD_STREAM];
  if (!given) return true;
  call->call.stream = PyLong_AsVoidPtr(given);
  return !PyErr_Occurred() || refuse(call->kernel, "'stream' must be a CUDA stream's handle as an integer");
}

bool needs_stream(const Call *call, const tilecast_tensor *tensor) {
  bool on_gpu = tensor->device.type == TILECAST_CUDA || tensor->device.type == TILECAST_CUDA_MANAGED;
  return on_gpu && call->purpose != ASK && !call->objects[KEYWORD_STREAM] && !call->kernel->owner->simulator;
}

static bool agree_on_stream(Call *call, const char *name, void *stream) {
  if (call->stream_owner && stream != call->call.stream)
    return refuse(call->kernel, "the libraries of '%s' and '%s' are on different streams; " ADVICE, call->stream_owner,
                  name);
  call->stream_owner = name;
  call->call.stream = stream;
  return true;
}

bool take_exchange_stream(Call *call, const DLPackExchange *exchange, const char *name, const tilecast_tensor *tensor) {
  if (call->asked == exchange) return true;
  call->asked = exchange;
  void *stream = NULL;
  return exchange->current_stream(TILECAST_CUDA, tensor->device.id, &stream) == 0 &&
         agree_on_stream(call, name, stream);
}

bool take_told_stream(Call *call, PyObject *told, const char *name) {
  if (told == Py_None) return refuse(call->kernel, "the library of '%s' does not tell its stream; " ADVICE, name);
  void *stream = PyLong_AsVoidPtr(told);
  return !PyErr_Occurred() && agree_on_stream(call, name, stream);
}
